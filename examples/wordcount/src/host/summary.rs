//! The shards' results, merged for printing.

use std::fmt;

use serde::Serialize;
use wordcount::{TOP, Tally, rank};

use super::shards::Part;

#[derive(Serialize)]
pub struct Summary {
    words: u64,
    distinct: u64,
    top: Vec<(String, u64)>,
    seconds: f64,
    units: Vec<Unit>,
}

#[derive(Serialize)]
struct Unit {
    name: String,
    tasks: u64,
    words: u64,
    distinct: u64,
}

impl Summary {
    pub fn new(parts: Vec<Part>, seconds: f64) -> Self {
        let (mut units, mut leaders) = (Vec::new(), Vec::new());
        for Part { owner, batches, tally: Tally { words, distinct, top }, .. } in parts {
            units.push(Unit { name: owner, tasks: batches, words, distinct });
            leaders.extend(top);
        }
        leaders.sort_by(|one, other| rank(&one.0, one.1).cmp(&rank(&other.0, other.1)));
        Self {
            words: units.iter().map(|unit| unit.words).sum(),
            distinct: units.iter().map(|unit| unit.distinct).sum(),
            top: leaders.iter().take(TOP).map(|(word, count)| (spell(word), *count)).collect(),
            seconds,
            units,
        }
    }
}

/// Writes each byte that is not UTF-8 as `\xNN`.
fn spell(word: &[u8]) -> String {
    let mut text = String::new();
    for chunk in word.utf8_chunks() {
        text.push_str(chunk.valid());
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { words, distinct, top, seconds, units } = self;
        writeln!(f, "{words} words, {distinct} distinct, in {seconds:.4} s\n")?;
        for (word, count) in top {
            write!(f, "{count:>12}  ")?;
            // A terminal would obey control characters.
            word.chars().try_for_each(|letter| match letter.is_control() {
                true => write!(f, "{}", letter.escape_unicode()),
                false => write!(f, "{letter}"),
            })?;
            writeln!(f)?;
        }
        let width = units.iter().map(|unit| unit.name.len()).max().unwrap_or(0);
        write!(f, "\n{:width$}  {:>9}  {:>12}  {:>10}", "unit", "tasks", "words", "distinct")?;
        for Unit { name, tasks, words, distinct } in units {
            write!(f, "\n{name:width$}  {tasks:>9}  {words:>12}  {distinct:>10}")?;
        }
        Ok(())
    }
}

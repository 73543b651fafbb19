//! Writing a graph in Graphviz's DOT language.

use std::io::{self, BufWriter, Write};

use foldhash::HashSet;

use super::Graph;
use super::order::Patches;

impl Graph<'_> {
    /// Writes the tasks and the edges, those that follow from data too, as DOT. Graphviz draws that,
    /// and `codelet run` runs it with a stock kernel for each task.
    ///
    /// A task's `cost` is its [estimate](Self::estimate) in microseconds. Names that repeat get a
    /// number. A procedure is one task, since its subgraph is made as it runs.
    pub fn write_dot(&self, out: impl Write) -> io::Result<()> {
        let (tasks, mut out) = (&self.tasks, BufWriter::new(out));
        tasks.check_whole().map_err(io::Error::other)?;
        let mut names =
            Vec::from_iter((0..tasks.len() as u32).map(|task| quoted(&tasks.name(task))));
        let mut taken = HashSet::default();
        writeln!(out, "digraph {{")?;
        for (name, task) in names.iter_mut().zip(0..) {
            while !taken.insert(name.clone()) {
                *name += &format!(" #{task}");
            }
            match (tasks.record(task).is_silent(), tasks.estimate_of(task)) {
                (true, _) => writeln!(out, "  \"{name}\" [cost=0, shape=point]")?,
                (_, Some(nanos)) => writeln!(out, "  \"{name}\" [cost={}]", nanos / 1e3)?,
                (_, None) => writeln!(out, "  \"{name}\"")?,
            }
        }

        let mut edges = tasks.edges.clone();
        Patches::of(tasks).for_each_edge(tasks, |from, to| edges.push([from, to]));
        edges.sort_unstable();
        edges.dedup();
        for edge in edges {
            let [from, to] = edge.map(|task| &names[task as usize]);
            writeln!(out, "  \"{from}\" -> \"{to}\"")?;
        }
        writeln!(out, "}}")?;
        out.flush()
    }
}

/// What goes between the quotes. DOT cannot say that an odd backslash comes before a quote or a
/// line's end, so that one is doubled. Nor has it a NUL, or a CR that is not a line's end.
fn quoted(name: &str) -> String {
    let (mut text, mut is_escaping) = (String::new(), false);
    for letter in name.chars() {
        if is_escaping && matches!(letter, '"' | '\n') {
            text.push('\\');
        }
        match letter {
            '"' => text.push_str("\\\""),
            '\0' | '\r' => text.push(char::REPLACEMENT_CHARACTER),
            _ => text.push(letter),
        }
        is_escaping = letter == '\\' && !is_escaping;
    }
    text.extend(is_escaping.then_some('\\'));
    text
}

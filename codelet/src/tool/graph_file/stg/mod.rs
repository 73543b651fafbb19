//! The Standard Task Graph Set format.
//!
//! The first line counts the tasks, less an entry and an exit dummy. Each task then has a line
//! `NUMBER TIME COUNT PREDECESSOR...`. In the variant with communication costs that line ends at
//! `COUNT`, and as many lines `PREDECESSOR COST` follow. A task's line has three fields or more,
//! so neither layout can be taken for the other.

mod fields;
#[cfg(test)]
mod tests;

use foldhash::HashMap;

use self::fields::Fields;
use super::error::{Cause, Excerpt, Result};
use super::{Draft, Edges, Names, Source, limits, parse_cost};

const DUMMY_TASKS: usize = 2;

pub(super) fn read(source: &mut Source) -> Result<Draft> {
    let mut fields = Fields::new(source);
    let declared = fields.require_integer("the task count")?.saturating_add(DUMMY_TASKS);
    if declared > limits::TASKS {
        return Err(fields.fault(Cause::TooManyTasks));
    }
    if fields.advance()? {
        return Err(fields.unexpected("the task count alone on its line"));
    }
    let (tasks, costs, edges) = Default::default();
    let mut reader = Reader { fields, last: declared - 1, tasks, costs, edges };
    while reader.fields.next_line() {
        reader.task()?;
    }

    let Reader { fields, tasks, costs, mut edges, .. } = reader;
    if costs.len() < declared {
        return Err(fields.fault(Cause::MissingTasks { found: costs.len(), declared }));
    }
    if fields.ends_inside_a_column() {
        return Err(fields.fault(Cause::CutOff("the rest of the last number")));
    }
    edges.map_tails(|number| tasks.position(number).expect("every number in range was read"));
    Ok(Draft { names: Names::from_numbers(tasks.numbers), costs, edges, wiring: None })
}

struct Reader<'s, 'a> {
    fields: Fields<'s, 'a>,
    /// The number of the exit dummy.
    last: usize,
    tasks: Tasks,
    costs: Vec<f64>,
    /// From a task's number to a task's position in the file.
    edges: Edges,
}

impl Reader<'_, '_> {
    fn task(&mut self) -> Result<()> {
        let (fields, last) = (&mut self.fields, self.last);
        let number = fields.require_integer("a task number")?;
        if number > last {
            return Err(fields.fault(Cause::TaskOutOfRange { task: fields.excerpt(), last }));
        }
        let task = number as u32;
        // A number that the file's end cuts short may look like a repeat, so this comes first.
        fields.require("a processing time")?;
        if !self.tasks.insert(task) {
            return Err(fields.fault(Cause::RepeatedTask(task)));
        }
        self.costs.push(parse_cost(fields.text()).ok_or_else(|| {
            let task = Excerpt::of(task.to_string());
            fields.fault(Cause::BadCost { task, cost: fields.excerpt() })
        })?);

        let declared = fields.require_integer("a predecessor count")?;
        let line = fields.line();
        let mut found = self.predecessors_on_this_line(task)?;
        if found == 0 {
            found = self.predecessors_on_their_own_lines(task, declared)?;
        }
        if found < declared && self.fields.at_end_of_file() {
            Err(self.fields.fault(Cause::CutOff("a predecessor")))
        } else if found != declared {
            Err(Cause::PredecessorCount { task, declared, found }.at(line))
        } else {
            Ok(())
        }
    }

    fn predecessors_on_this_line(&mut self, task: u32) -> Result<usize> {
        let mut found = 0;
        while self.fields.advance()? {
            self.predecessor(task)?;
            found += 1;
        }
        Ok(found)
    }

    fn predecessors_on_their_own_lines(&mut self, task: u32, declared: usize) -> Result<usize> {
        const COST: &str = "a communication cost";
        let line = self.fields.line();
        let mut found = 0;
        while found < declared && self.fields.next_line() {
            self.fields.advance()?;
            self.predecessor(task)?;
            self.fields.require(COST)?;
            parse_cost(self.fields.text()).ok_or_else(|| self.fields.unexpected(COST))?;
            if self.fields.advance()? {
                // A third field makes this the next task's line.
                return Err(Cause::PredecessorCount { task, declared, found }.at(line));
            }
            found += 1;
        }
        Ok(found)
    }

    /// Takes the current field as a predecessor of `task`, the task read last.
    fn predecessor(&mut self, task: u32) -> Result<()> {
        let (fields, last) = (&self.fields, self.last);
        let number = fields.integer("a predecessor")?;
        if number > last {
            let predecessor = fields.excerpt();
            return Err(fields.fault(Cause::UnknownPredecessor { task, predecessor, last }));
        }
        let position = self.costs.len() as u32 - 1;
        self.edges.connect(&[number as u32], &[position], fields.line())
    }
}

/// The task numbers read so far. Its size follows the file's, whatever the header declares.
#[derive(Default)]
struct Tasks {
    numbers: Vec<u32>,
    /// The position of each task whose number is not its position.
    displaced: HashMap<u32, u32>,
}

impl Tasks {
    fn position(&self, number: u32) -> Option<u32> {
        if self.numbers.get(number as usize) == Some(&number) {
            return Some(number);
        }
        self.displaced.get(&number).copied()
    }

    /// Returns whether `number` is new.
    fn insert(&mut self, number: u32) -> bool {
        if self.position(number).is_some() {
            return false;
        }
        let position = self.numbers.len() as u32;
        if number != position {
            self.displaced.insert(number, position);
        }
        self.numbers.push(number);
        true
    }
}

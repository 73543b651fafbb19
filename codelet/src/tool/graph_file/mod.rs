//! Reads a task graph from a Graphviz DOT or Standard Task Graph file.
//!
//! A reader streams the text into a [`Draft`] whose tasks are numbered as the file introduces
//! them; [`order`] then finds cycles and renumbers the tasks.

mod dot;
mod edges;
mod error;
mod limits;
mod names;
mod order;
mod predecessors;
mod source;
mod stg;
#[cfg(test)]
mod tests;
mod wiring;

use std::io::Read;
use std::path::Path;

use codelet_host::description::Limited;

use self::edges::Edges;
use self::error::{Cause, Result};
pub use self::error::{Excerpt, ReadError};
pub use self::names::Names;
pub use self::predecessors::Predecessors;
use self::source::Source;
pub use self::wiring::{Note, Wire, Wiring};

/// An acyclic task graph in which every predecessor has a lower number than its task.
#[derive(Debug)]
pub struct GraphFile {
    pub names: Names,
    /// None is negative, and their sum is finite.
    pub costs: Vec<f64>,
    pub predecessors: Predecessors,
    /// `None` unless a node names a kernel.
    pub wiring: Option<Wiring>,
}

impl GraphFile {
    /// The number of tasks.
    pub fn len(&self) -> usize {
        self.costs.len()
    }

    /// The number of distinct pairs of a task and one of its predecessors.
    pub fn edges(&self) -> usize {
        self.predecessors.total()
    }

    /// The greatest sum of costs along a path.
    pub fn critical_path(&self) -> f64 {
        let mut finishes = Vec::with_capacity(self.len());
        for (task, cost) in self.costs.iter().enumerate() {
            let waits = self.predecessors.of(task).iter().map(|&before| finishes[before as usize]);
            finishes.push(waits.fold(0.0, f64::max) + cost);
        }
        finishes.into_iter().fold(0.0, f64::max)
    }
}

/// Reads the graph at `path` in one pass, so `path` may name a pipe.
pub fn read(path: &Path) -> Result<GraphFile, ReadError> {
    let file = Limited::open(path, limits::FILE_BYTES);
    let mut file = file.map_err(|error| Cause::Io(error).in_file(path))?;
    read_from(path, &mut file)
}

/// For what is found wrong with a file once it has been read.
pub fn refusal(path: &Path, line: Option<u64>, cause: String) -> ReadError {
    match line {
        Some(line) => Cause::Meaning(cause).at(line).in_file(path),
        None => Cause::Meaning(cause).in_file(path),
    }
}

pub fn read_from(path: &Path, input: &mut dyn Read) -> Result<GraphFile, ReadError> {
    let mut source = Source::new(input);
    let draft = read_draft(path, &mut source);
    // A failed read looks like the end of the file to the readers, so it outranks their verdict.
    source.finish().map_err(|error| Cause::Io(error).in_file(path))?;
    draft.and_then(order::arrange).map_err(|fault| fault.in_file(path))
}

fn read_draft(path: &Path, source: &mut Source) -> Result<Draft> {
    source.skip_to_content();
    let first = source.peek().ok_or(Cause::Empty)?;
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let draft = match (extension.to_str(), first.to_ascii_lowercase()) {
        (Some("stg"), _) => stg::read(source),
        (Some("dot" | "gv"), _) => dot::read(source),
        (_, b'0'..=b'9') => stg::read(source),
        // `digraph`, `graph`, `strict`, or a comment.
        (_, b'd' | b'g' | b's' | b'/') => dot::read(source),
        _ => Err(Cause::UnknownFormat.at(source.line())),
    }?;
    if !draft.costs.iter().sum::<f64>().is_finite() {
        return Err(Cause::CostOverflow.into());
    }
    Ok(draft)
}

/// A graph as its file gives it: edges may repeat, point backwards and form cycles.
struct Draft {
    names: Names,
    costs: Vec<f64>,
    edges: Edges,
    wiring: Option<Wiring>,
}

/// A finite number that is not negative, or `None`.
fn parse_cost(text: &[u8]) -> Option<f64> {
    let cost: f64 = str::from_utf8(text).ok()?.trim().parse().ok()?;
    // `abs` turns -0 into 0.
    (cost.is_finite() && cost >= 0.0).then_some(cost.abs())
}

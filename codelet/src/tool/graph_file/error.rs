//! Why a graph file is refused, and how its text is shown in a message.

use std::path::Path;
use std::{fmt, io};

pub use codelet_host::description::Excerpt;
use codelet_host::description::printable;

use super::limits;

pub type Result<T, E = Fault> = std::result::Result<T, E>;

/// Displays as `FILE:LINE: cause`, or `FILE: cause` where no line is at fault.
#[derive(Debug, thiserror::Error)]
pub struct ReadError {
    file: String,
    fault: Fault,
}

impl fmt::Display for ReadError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { file, fault: Fault { line, cause } } = self;
        match line {
            Some(line) => write!(f, "{file}:{line}: {cause}"),
            None => write!(f, "{file}: {cause}"),
        }
    }
}

/// A cause and its line. The box keeps results, and so the parser's frames, small.
#[derive(Debug)]
pub struct Fault {
    line: Option<u64>,
    cause: Box<Cause>,
}

impl Fault {
    pub fn in_file(self, path: &Path) -> ReadError {
        ReadError { file: printable(path.to_string_lossy().chars()), fault: self }
    }
}

impl From<Cause> for Fault {
    fn from(cause: Cause) -> Self {
        Self { line: None, cause: Box::new(cause) }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Cause {
    #[error("{0}")]
    Io(io::Error),
    #[error("the file is empty, or holds only comments")]
    Empty,
    #[error("unknown format: a DOT file starts with `digraph`, an STG file with its task count")]
    UnknownFormat,
    #[error("expected {expected}, found `{found}`")]
    Unexpected { expected: &'static str, found: Excerpt },
    #[error("the file is cut off: expected {0}")]
    CutOff(&'static str),
    #[error("the cost of task `{task}` is `{cost}`; it must be a finite number, zero or more")]
    BadCost { task: Excerpt, cost: Excerpt },
    #[error("the sum of the costs overflows; scale them down")]
    CostOverflow,
    #[error("the graph has a cycle: {0}")]
    Cycle(String),

    #[error("the graph is undirected; dependencies need `digraph` and `->`")]
    Undirected,
    #[error("`--` is an undirected edge; write `->`")]
    UndirectedEdge,
    #[error("a second graph starts here; put each graph in a file of its own")]
    SecondGraph,
    #[error("the file is cut off, or the {0} that starts here is never closed")]
    Unclosed(&'static str),
    #[error("`{0}` is neither a DOT numeral nor a name; put it in double quotes")]
    BadNumeral(Excerpt),
    #[error("the name `{0}` is not UTF-8; save the file as UTF-8")]
    NameEncoding(Excerpt),
    #[error("{0}")]
    Meaning(String),

    #[error("the file is cut off: it has {found} of {declared} tasks, counting the two dummies")]
    MissingTasks { found: usize, declared: usize },
    #[error("task {task} is out of range: the task count allows 0 to {last}")]
    TaskOutOfRange { task: Excerpt, last: usize },
    #[error("task {0} is repeated")]
    RepeatedTask(u32),
    #[error("task {task} has the unknown predecessor {predecessor}: tasks run from 0 to {last}")]
    UnknownPredecessor { task: u32, predecessor: Excerpt, last: usize },
    #[error("task {task} has a predecessor count of {declared}, but lists {found}")]
    PredecessorCount { task: u32, declared: usize, found: usize },
    #[error("expected {0}, found the end of the line")]
    ShortLine(&'static str),

    #[error("more than the limit of {} tasks", limits::TASKS)]
    TooManyTasks,
    #[error("more than the limit of {} edges", limits::EDGES)]
    TooManyEdges,
    #[error("more than the limit of {} edges with ports", limits::WIRES)]
    TooManyWires,
    #[error("a node has more than the limit of {} attributes", limits::ATTRIBUTES)]
    TooManyAttributes,
    #[error(
        "the first `kernel` follows more than {} attributes and ports; move its node to the top",
        limits::BEFORE_KERNEL
    )]
    LateKernel,
    #[error("subgraphs are nested deeper than the limit of {}", limits::NESTING)]
    TooDeep,
    #[error("a token is longer than the limit of {} bytes", limits::TOKEN_BYTES)]
    TokenTooLong,
    #[error("the names add up to more than the limit of {} bytes", limits::NAME_BYTES)]
    NamesTooLong,
}

impl Cause {
    #[cold]
    pub fn at(self, line: u64) -> Fault {
        Fault { line: Some(line), cause: Box::new(self) }
    }

    pub fn in_file(self, path: &Path) -> ReadError {
        Fault::from(self).in_file(path)
    }
}

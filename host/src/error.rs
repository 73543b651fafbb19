//! What can go wrong, and who is at fault.

/// Why a universe did not start, or a graph did not run to its end.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The placement cannot be used.
    #[error("{0}")]
    Placement(String),

    /// A tool that a board needs is not installed.
    #[error("{what} is not installed: run `{install}`")]
    Missing {
        /// The tool.
        what: String,
        /// The command that installs it.
        install: String,
    },

    /// The graph's edges form a cycle. Nothing ran.
    #[error("the graph has a cycle: {}", route(path))]
    Cycle {
        /// The names of the tasks on it, ending with the first again.
        path: Vec<String>,
    },

    /// A task cannot run as it was given. Nothing ran.
    #[error("task {task} cannot run: {cause}")]
    BadTask {
        /// Its name.
        task: String,
        /// What is wrong with it.
        cause: String,
    },

    /// A task panicked, returned an error, or lost its unit. Tasks not yet started were skipped.
    #[error("task {task} failed on {unit}: {cause}")]
    TaskFailed {
        /// Its name.
        task: String,
        /// Where it ran.
        unit: String,
        /// What it said, or what happened to it.
        cause: String,
    },

    /// The run was stopped from outside. Tasks not yet started were skipped.
    #[error("the run was cancelled{}", if *at_deadline { " at its deadline" } else { "" })]
    Cancelled {
        /// Whether its deadline passed, rather than a [`Cancel`](crate::Cancel) being used.
        at_deadline: bool,
    },

    /// An array's image could not be built or started, or is not this program's.
    #[error("{board}: {cause}")]
    Board {
        /// The kind of array, such as `qemu-riscv64` or `process`.
        board: String,
        /// What happened.
        cause: String,
    },

    /// A task tried to run a graph, which would have it wait on the runtime.
    #[error("a task cannot wait for a graph: use `Graph::compose`, or mark the task as `blocking`")]
    WaitInTask,

    /// A call on an object failed, or named a plane that is not there.
    #[error(transparent)]
    Call(#[from] codelet_objects::CallError),

    /// The operating system refused a resource.
    #[error("{0}")]
    System(String),
}

impl Error {
    /// Whether the request was at fault, rather than the work. Commands then exit with status 2.
    pub fn is_bad_input(&self) -> bool {
        use Error::{BadTask, Cycle, Missing, Placement};
        matches!(self, Placement(_) | Missing { .. } | Cycle { .. } | BadTask { .. })
    }
}

fn route(path: &[String]) -> String {
    const SHOWN: usize = 10;
    match path.len().checked_sub(2 * SHOWN) {
        Some(hidden @ 1..) => {
            let (head, tail) = (&path[..SHOWN], &path[SHOWN + hidden..]);
            format!("{} -> ({hidden} more) -> {}", head.join(" -> "), tail.join(" -> "))
        }
        _ => path.join(" -> "),
    }
}

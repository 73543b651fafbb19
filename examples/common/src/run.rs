//! Running either a graph or its serial baseline, and reporting both alike.

use std::{fmt, ops::Deref, time::Instant};

use codelet::{Report, cli};
use serde::{Serialize, Serializer};

/// The options of every command, and `--serial`.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
#[group(skip)]
pub struct Options {
    /// Call the same kernels in a plain loop, with no runtime, as a baseline
    #[arg(long, conflicts_with_all = ["on", "trace", "report", "dot"])]
    pub serial: bool,
    #[command(flatten)]
    common: cli::Options,
}

impl Deref for Options {
    type Target = cli::Options;

    fn deref(&self) -> &cli::Options {
        &self.common
    }
}

/// How the work went. In JSON it has a [`Report`]'s fields either way.
pub enum Run {
    Graph(Report),
    Serial { seconds: f64 },
}

impl Run {
    /// Times a baseline.
    pub fn serial<T>(work: impl FnOnce() -> T) -> (T, Self) {
        let start = Instant::now();
        let result = work();
        (result, Self::Serial { seconds: start.elapsed().as_secs_f64() })
    }

    pub fn seconds(&self) -> f64 {
        match *self {
            Self::Graph(Report { seconds, .. }) | Self::Serial { seconds } => seconds,
        }
    }

    /// The tasks that all the units ran.
    pub fn tasks(&self) -> u64 {
        match self {
            Self::Graph(report) => report.units.iter().map(|unit| unit.tasks).sum(),
            Self::Serial { .. } => 0,
        }
    }
}

impl Serialize for Run {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self {
            Self::Graph(report) => report.serialize(serializer),
            Self::Serial { seconds } => {
                serde_json::json!({"seconds": seconds, "units": [], "subsystems": [], "links": []})
                    .serialize(serializer)
            }
        }
    }
}

/// The last lines of a summary.
impl fmt::Display for Run {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (tasks, seconds) = (self.tasks(), self.seconds());
        match self {
            Self::Graph(report) => {
                write!(f, "run       {tasks} tasks in {seconds:.4} s\n\n{report}")
            }
            Self::Serial { .. } => write!(f, "run       serial, in {seconds:.4} s"),
        }
    }
}

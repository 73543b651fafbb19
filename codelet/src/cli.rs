//! The options, output and exit statuses that the tool and the examples share.

use std::collections::VecDeque;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::PathBuf;
use std::prelude::rust_2024::*;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{format, thread};

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::{CallError, Error, Graph, Placement, Progress, Report, Trace};

/// The options of every command that runs a graph. Flatten them into a clap parser.
#[derive(Clone, Debug, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Options {
    /// Where to run, such as threads:2 or threads:1,qemu-riscv64:4
    #[arg(long, value_name = "SPEC", default_value_t)]
    pub on: Placement,

    /// Print one JSON object instead of a summary
    #[arg(long)]
    pub json: bool,

    /// Write the last run's timeline, for Perfetto
    #[arg(long, value_name = "FILE")]
    pub trace: Option<PathBuf>,
}

/// Why a command did not succeed.
#[derive(Debug)]
pub struct Failure {
    message: String,
    status: u8,
}

impl Failure {
    /// The work failed: status 1.
    pub fn failed(cause: impl Display) -> Self {
        Self { message: cause.to_string(), status: 1 }
    }

    /// The input or the usage was bad: status 2.
    pub fn bad_input(cause: impl Display) -> Self {
        Self { message: cause.to_string(), status: 2 }
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        if error.is_bad_input() { Self::bad_input(error) } else { Self::failed(error) }
    }
}

impl From<CallError> for Failure {
    fn from(error: CallError) -> Self {
        Self::failed(error)
    }
}

/// Runs a command, prints its failure on stderr, and gives its exit status.
pub fn main(command: impl FnOnce() -> Result<(), Failure>) -> ExitCode {
    let Err(Failure { message, status }) = command() else { return ExitCode::SUCCESS };
    // With stderr closed, there is still the status.
    let _ = writeln!(io::stderr(), "error: {message}");
    status.into()
}

impl Options {
    /// Runs a graph. A terminal gets a progress bar if that takes long.
    pub fn run(&self, graph: &mut Graph<'_>) -> Result<Report, Failure> {
        self.repeat(graph, 1, |_| ())
    }

    /// Like [`run`](Self::run), `runs` times and at least once, with a call of `before_last`.
    /// Returns the report with the median time among the last thousand.
    pub fn repeat<'env>(
        &self,
        graph: &mut Graph<'env>,
        runs: u64,
        mut before_last: impl FnMut(&mut Graph<'env>),
    ) -> Result<Report, Failure> {
        const KEPT: usize = 1000;
        let unwritable =
            |cause| format!("cannot write {:?}: {cause}", self.trace.as_ref().unwrap());
        let file = self.trace.as_ref().map(File::create).transpose();
        let file = file.map_err(|cause| Failure::bad_input(unwritable(cause)))?;

        let (runs, mut reports, mut trace) = (runs.max(1), VecDeque::new(), Trace::default());
        let outcome = with_bar(graph.progress(), runs.saturating_mul(graph.len() as u64), || {
            (1..=runs).try_for_each(|run| {
                if run == runs {
                    before_last(graph);
                }
                let is_traced = file.is_some() && run == runs;
                reports.truncate(KEPT - 1);
                let report = if is_traced { graph.run_traced(&mut trace) } else { graph.run() };
                report.map(|report| reports.push_front(report))
            })
        });
        let written = file.map(|file| trace.write(file)).transpose();
        outcome?;
        written.map_err(|cause| Failure::failed(unwritable(cause)))?;

        let mut reports = Vec::from(reports);
        reports.sort_by(|one, other| one.seconds.total_cmp(&other.seconds));
        Ok(reports.swap_remove((reports.len() - 1) / 2))
    }

    /// Prints a command's result on stdout, as JSON if that was asked for.
    pub fn print(&self, summary: &(impl Serialize + Display)) -> Result<(), Failure> {
        let text = match self.json {
            true => serde_json::to_string(summary).map_err(Failure::failed)?,
            false => summary.to_string(),
        };
        match writeln!(io::stdout(), "{text}") {
            Err(cause) if cause.kind() != ErrorKind::BrokenPipe => {
                Err(Failure::failed(format_args!("cannot write the result: {cause}")))
            }
            _ => Ok(()),
        }
    }
}

fn with_bar<T>(progress: Progress, tasks: u64, work: impl FnOnce() -> T) -> T {
    if !io::stderr().is_terminal() {
        return work();
    }
    thread::scope(|scope| {
        let (_working, done) = mpsc::channel::<()>();
        scope.spawn(move || {
            let outlasts = |millis| {
                done.recv_timeout(Duration::from_millis(millis)) == Err(RecvTimeoutError::Timeout)
            };
            if !outlasts(400) {
                return;
            }
            let style = |text| ProgressStyle::with_template(text).expect("the template is valid");
            let bar = ProgressBar::new(tasks)
                .with_style(style("{wide_bar} {pos}/{len} tasks, {eta} left"));
            while outlasts(100) {
                // Loops and procedures run more tasks than their graph has.
                if progress.tasks() > tasks {
                    bar.set_style(style("{spinner} {pos} tasks, {elapsed}"));
                }
                bar.set_position(progress.tasks());
            }
            bar.finish_and_clear();
        });
        work()
    })
}

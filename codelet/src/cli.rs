//! The options, output and exit statuses that the tool and the examples share.

mod output;

use std::collections::VecDeque;
use std::fmt::Display;
use std::io::{self, ErrorKind, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::prelude::rust_2024::*;
use std::process::ExitCode;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, thread};

use indicatif::{ProgressBar, ProgressStyle};
use serde::Serialize;

use crate::{Error, Graph, Placement, Progress, Report, Trace};
pub use output::{Output, Written};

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

    /// Write a web page on the last run: its timeline, critical path, and where the time went
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,

    /// Write the graph, for Graphviz or `codelet run`
    #[arg(long, value_name = "FILE")]
    pub dot: Option<PathBuf>,
}

/// Why a command did not succeed. `?` makes one of any error.
///
/// ```
/// use std::process::ExitCode;
///
/// use codelet::{Placement, cli};
///
/// assert_eq!(cli::main(|| Ok(drop(std::fs::read("")?))), ExitCode::from(1));
/// assert_eq!(cli::main(|| Ok(drop("threads:0".parse::<Placement>()?))), ExitCode::from(2));
/// ```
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

/// For `?`, with any error or text. The work has failed, unless the runtime has found bad input.
impl<E: Into<Box<dyn std::error::Error>>> From<E> for Failure {
    fn from(error: E) -> Self {
        let error = error.into();
        let is_bad_input = error.downcast_ref().is_some_and(Error::is_bad_input);
        if is_bad_input { Self::bad_input(error) } else { Self::failed(error) }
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
        self.check_outputs()?;
        if let Some(path) = &self.dot {
            Output::new(path)?.write(|out| graph.write_dot(out))?.keep()?;
        }
        let (runs, mut reports) = (runs.max(1), VecDeque::new());
        self.traced_to(None, |mut trace| {
            with_bar(graph.progress(), runs.saturating_mul(graph.len() as u64), || {
                for run in 1..=runs {
                    if run == runs {
                        before_last(graph);
                    }
                    reports.truncate(KEPT - 1);
                    reports.push_front(match trace.as_mut().filter(|_| run == runs) {
                        Some(trace) => graph.run_traced(trace)?,
                        None => graph.run()?,
                    });
                }
                Ok(())
            })
        })?;

        let mut reports = Vec::from(reports);
        reports.sort_by(|one, other| one.seconds.total_cmp(&other.seconds));
        Ok(reports.swap_remove((reports.len() - 1) / 2))
    }

    /// For a program that runs no graph: gives `work` a trace to fill if one is wanted, and writes
    /// what that has, even after a failure.
    pub fn traced<T>(
        &self,
        work: impl FnOnce(Option<&mut Trace>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.check_outputs()?;
        self.traced_to(self.dot.as_deref(), work)
    }

    fn check_outputs(&self) -> Result<(), Failure> {
        let paths = [&self.trace, &self.report, &self.dot].into_iter().flatten();
        Output::all(paths.map(|path| &**path)).map(drop)
    }

    fn traced_to<T>(
        &self,
        dot: Option<&Path>,
        work: impl FnOnce(Option<&mut Trace>) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        type Writer = fn(&Trace, &mut dyn Write) -> io::Result<()>;
        let files: [(_, Writer); 3] = [
            (self.trace.as_deref(), |trace, out| trace.write(out)),
            (self.report.as_deref(), |trace, out| trace.write_page(&title(), out)),
            (dot, |trace, out| trace.write_dot(out)),
        ];
        let mut trace = Trace::default();
        let outcome = work(files.iter().any(|(path, _)| path.is_some()).then_some(&mut trace));
        if outcome.is_err() && trace.is_empty() {
            return outcome;
        }
        let mut files = files.into_iter().filter_map(|(path, write)| Some((path?, write)));
        let written = files.try_for_each(|(path, write)| {
            Output::new(path)?.write(|out| write(&trace, out))?.keep()
        });
        outcome.and_then(|value| written.map(|()| value))
    }

    /// Prints a command's result on stdout, as JSON if that was asked for.
    pub fn print(&self, summary: &(impl Serialize + Display)) -> Result<(), Failure> {
        print(self.json, summary)
    }
}

/// Like [`Options::print`], for a command that runs no graph.
pub fn print(as_json: bool, summary: &(impl Serialize + Display)) -> Result<(), Failure> {
    let text = match as_json {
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

/// The command line, without the program's directory.
fn title() -> String {
    let mut words = env::args_os();
    let program = words.next().and_then(|path| Some(Path::new(&path).file_name()?.into()));
    let words = program.into_iter().chain(words).map(|word| word.to_string_lossy().into_owned());
    Vec::from_iter(words).join(" ")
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

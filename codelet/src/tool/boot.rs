//! `codelet boot`: Cargo's runner for a board's target.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clap::Parser;
use codelet::__private::boards::{Harness, Test};
use codelet::cli::Failure;
use libtest_mimic::Trial;

#[derive(clap::Args)]
pub struct Arguments {
    /// An image of tests or a standalone program, which Cargo gives
    image: PathBuf,

    /// What `cargo test` takes after `--`, and `--timeout SECONDS` and `--cores COUNT`
    #[arg(trailing_var_arg = true, allow_hyphen_values = true)]
    options: Vec<OsString>,
}

/// Runs an image's tests, each on a fresh board
#[derive(Parser)]
#[command(name = "codelet boot IMAGE", no_binary_name = true)]
struct Options {
    /// Fail what takes longer than this [default: 60 for a test, and no limit for a program]
    #[arg(long, value_name = "SECONDS")]
    timeout: Option<u64>,

    /// How many cores run each test [default: 4, or as many as the board has]
    #[arg(long, value_name = "COUNT")]
    cores: Option<usize>,

    #[command(flatten)]
    tests: libtest_mimic::Arguments,
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    let Options { timeout, cores, tests: options } = Options::parse_from(&arguments.options);
    let harness = Arc::new(Harness::open(&arguments.image, cores)?);
    let tests = harness.tests()?;
    if let [program] = &tests[..]
        && program.name.is_empty()
    {
        let timeout = timeout.map_or(Duration::MAX, Duration::from_secs);
        return harness.run(program, timeout).map_err(Failure::failed);
    }
    let trial = |test: Test| {
        let (harness, timeout) = (harness.clone(), Duration::from_secs(timeout.unwrap_or(60)));
        Trial::test(test.name.clone(), move || Ok(harness.run(&test, timeout)?))
    };
    match libtest_mimic::run(&options, tests.into_iter().map(trial).collect()).num_failed {
        0 => Ok(()),
        failed => Err(Failure::failed(format_args!("{failed} of the tests failed"))),
    }
}

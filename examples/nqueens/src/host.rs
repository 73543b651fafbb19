//! The `nqueens` command.

use std::{fmt, process::ExitCode};

use clap::Parser;
use codelet::{
    Universe,
    cli::{self, Failure},
};
use example_common::{Options, Run};
use nqueens::{Board, count, count_serially};
use serde::Serialize;

/// Counts the ways to put N queens on an N x N board so that none attacks another.
#[derive(Parser)]
struct Args {
    /// Rows of the board
    #[arg(default_value_t = 12, value_parser = clap::value_parser!(u32).range(0..=Board::MAX_SIZE.into()))]
    n: u32,
    #[command(flatten)]
    options: Options,
}

pub fn main() -> ExitCode {
    cli::main(|| run(&Args::parse()))
}

fn run(&Args { n, ref options }: &Args) -> Result<(), Failure> {
    let board = Board::empty(n);
    let (solutions, run) = match options.serial {
        true => Run::serial(|| count_serially(board)),
        false => count_on_units(board, options)?,
    };
    options.print(&Summary { n, solutions, run })
}

fn count_on_units(board: Board, options: &cli::Options) -> Result<(u64, Run), Failure> {
    let universe = Universe::start(&nqueens::IMAGE, options.on.clone())?;
    let mut graph = universe.graph();
    let solutions = graph.add(count::task(board));
    let report = options.run(&mut graph)?;
    Ok((graph.value(solutions), Run::Graph(report)))
}

#[derive(Serialize)]
struct Summary {
    n: u32,
    solutions: u64,
    #[serde(flatten)]
    run: Run,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { n, solutions, run } = self;
        write!(f, "board     {n} x {n}\nsolutions {solutions}\n{run}")
    }
}

//! The `lu` command.

mod graph;
mod numerics;
mod serial;

use std::process::ExitCode;

use clap::Parser;
use codelet::{
    Universe,
    cli::{self, Failure},
};
use example_common::{Options, Run, memory};
use factorisation::{Input, Summary, check_tile, least_tile, row_count};

const DEFAULT_TILE: usize = 64;

/// Factors a square matrix as P A = L U with partial pivoting, tile by tile, in a dataflow graph.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    input: Input,
    /// Columns of a tile [default: 64, or what fits the units' local memory]
    #[arg(long, value_name = "N", value_parser = row_count())]
    tile: Option<usize>,
    #[command(flatten)]
    options: Options,
}

pub fn main() -> ExitCode {
    cli::main(|| run(&Args::parse()))
}

fn run(Args { input, tile, options }: &Args) -> Result<(), Failure> {
    let a = input.load(numerics::generate)?;
    let n = a.order();
    let start = || Universe::start(&lu::IMAGE, options.on.clone());
    let universe = (!options.serial).then(start).transpose()?;
    let room = universe.as_ref().map_or(usize::MAX, memory::room);
    // A `gemm` takes three tiles.
    let tile = tile.unwrap_or(DEFAULT_TILE.min((room / 3).isqrt()).max(least_tile(n)));
    let tile = check_tile(n, tile).map_err(Failure::bad_input)?;

    let (mut factors, mut pivots) = (a.clone(), vec![0; n]);
    let run = match &universe {
        Some(universe) => {
            let mut graph = graph::build(universe, &mut factors, &mut pivots, tile, room);
            Run::Graph(options.run(&mut graph)?)
        }
        None => Run::serial(|| serial::factor(&mut factors, &mut pivots, tile)).1,
    };
    numerics::check(&factors).map_err(Failure::failed)?;
    options.print(&Summary {
        n,
        logdet: numerics::log_determinant(&factors),
        residual: numerics::relative_residual(a, factors, &pivots),
        tile,
        tasks: run.tasks(),
        gflops: 2.0 * (n as f64).powi(3) / 3e9 / run.seconds(),
        run,
    })
}

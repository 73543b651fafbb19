//! The `cholesky` command.

mod graph;
mod numerics;
mod tiling;

use std::process::ExitCode;

use clap::Parser;
use codelet::{
    Report, Universe,
    cli::{self, Failure},
};
use example_common::Run;
use factorisation::{Input, Summary, row_count};
use matrix_market::Matrix;
use tiling::Tiling;

/// Factors a symmetric positive definite matrix as L L^T, tile by tile, in a dataflow graph.
#[derive(Parser)]
struct Args {
    #[command(flatten)]
    input: Input,
    /// Rows of a tile
    #[arg(long, value_name = "N", default_value_t = 64, value_parser = row_count())]
    tile: usize,
    #[command(flatten)]
    options: cli::Options,
}

pub fn main() -> ExitCode {
    cli::main(|| run(&Args::parse()))
}

fn run(args: &Args) -> Result<(), Failure> {
    let a = args.input.load(numerics::generate)?;
    let n = a.order();
    let tiling = Tiling::new(n, args.tile).map_err(Failure::bad_input)?;
    numerics::check_symmetric(&a).map_err(Failure::failed)?;

    let (l, tasks, report) = factor(&a, tiling, &args.options)?;
    if let Some(row) = numerics::first_vanishing_pivot(&a, &l) {
        return Err(Failure::failed(format_args!(
            "not positive definite to working precision: \
             the pivot of row {}, from potrf({}), is within rounding error of zero",
            row + 1,
            row / tiling.side()
        )));
    }
    args.options.print(&Summary {
        n,
        logdet: numerics::log_determinant(&l),
        residual: numerics::relative_residual(a, l),
        tile: tiling.side(),
        tasks: tasks as u64,
        gflops: (n as f64).powi(3) / 3e9 / report.seconds,
        run: Run::Graph(report),
    })?;
    Ok(())
}

/// Returns L, the number of tasks, and the runtime's account of them.
fn factor(
    a: &Matrix,
    tiling: Tiling,
    options: &cli::Options,
) -> Result<(Matrix, usize, Report), Failure> {
    let universe = Universe::start(&cholesky::IMAGE, options.on.clone())?;
    let mut graph = universe.graph();
    let tiles = graph.buffers(tiling.split(a), tiling.tile_len());
    let tasks = graph::add_factorisation(&mut graph, tiling, tiles);
    let report = options.run(&mut graph)?;
    Ok((tiling.join(|index| graph.get(tiles.at(index))), tasks, report))
}

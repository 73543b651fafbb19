//! The options that name a matrix, and the limits on its size.

use std::path::PathBuf;

use clap::builder::RangedU64ValueParser;
use codelet::cli::Failure;
use matrix_market::Matrix;

/// The matrix and its factors are dense: 2 GiB each at this order.
const MAX_ORDER: usize = 16_384;

/// Tasks grow as the cube of this: 256 tiles a side make millions.
const MAX_TILES_PER_SIDE: usize = 256;

/// A file, or the size and seed of a matrix to generate.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Input {
    /// A Matrix Market file; without one, a matrix is generated
    #[arg(conflicts_with_all = ["size", "seed"])]
    file: Option<PathBuf>,
    /// Rows of the generated matrix
    #[arg(long, value_name = "N", default_value_t = 512, value_parser = row_count())]
    size: usize,
    /// Seed of the generated matrix
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
}

impl Input {
    /// Reads the file, or calls `generate` with the size and the seed.
    pub fn load(&self, generate: impl FnOnce(usize, u64) -> Matrix) -> Result<Matrix, Failure> {
        match &self.file {
            Some(path) => matrix_market::read(path, MAX_ORDER).map_err(Failure::bad_input),
            None => Ok(generate(self.size, self.seed)),
        }
    }
}

/// Parses the rows of a matrix or of a tile.
pub fn row_count() -> RangedU64ValueParser<usize> {
    (1..=MAX_ORDER as u64).into()
}

/// The smallest tile for a matrix of this order.
pub fn least_tile(order: usize) -> usize {
    order.div_ceil(MAX_TILES_PER_SIDE)
}

/// The rows of a tile: `side`, or all of a matrix that is smaller than that.
pub fn check_tile(order: usize, side: usize) -> Result<usize, String> {
    let least = least_tile(order);
    if side < least {
        return Err(format!(
            "--tile {side} cuts {order} rows into more than the limit of \
             {MAX_TILES_PER_SIDE} tiles a side; use --tile {least} or more"
        ));
    }
    Ok(side.min(order))
}

//! Reads a square, real matrix in the Matrix Market exchange format into dense storage.
//!
//! ```
//! let file = "%%MatrixMarket matrix coordinate real symmetric\n2 2 2\n1 1 4\n2 1 -1\n";
//! let matrix = matrix_market::parse(file.as_bytes(), 1000)?;
//! assert_eq!(matrix.values(), [4.0, -1.0, -1.0, 0.0]);
//! # Ok::<(), matrix_market::Error>(())
//! ```
//!
//! As in SciPy, repeated entries are summed, and an entry above the diagonal of a symmetric file
//! is mirrored like one below it. A pair that such a file gives on both sides is refused: summing
//! would double what is usually a full matrix under the wrong banner.

mod entries;
mod error;
mod header;
mod lines;
mod matrix;

use std::{fs::File, io::Read, path::Path};

pub use error::Error;
use header::Header;
use lines::Lines;
pub use matrix::{Matrix, lower_triangle};

/// Reads the file at `path`. Errors read `FILE:LINE: cause`.
///
/// A matrix of more than `max_order` rows is refused before anything is allocated for it.
pub fn read(path: &Path, max_order: usize) -> Result<Matrix, Error> {
    let file = File::open(path).map_err(Error::new);
    file.and_then(|file| parse(file, max_order)).map_err(|error| error.in_file(path))
}

/// Like [`read`], from any source of bytes.
pub fn parse(source: impl Read, max_order: usize) -> Result<Matrix, Error> {
    let mut lines = Lines::new(source);
    Header::read(&mut lines, max_order)
        .and_then(|header| entries::read(&mut lines, &header))
        .map_err(|error| error.on_line(lines.number()))
}

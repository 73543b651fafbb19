//! A tiled LU factorisation with partial pivoting, P A = L U. For three columns of tiles the graph is:
//!
//! ```text
//! panel(0) --> update(0,1) --> panel(1) --> update(1,2) --> panel(2) --> reorder(0), reorder(1)
//!        \                                 /
//!         +--------> update(0,2) ---------+
//! ```
//!
//! `panel(1)` does not wait for `update(0,2)`: that look-ahead follows from what each task uses.
//!
//! Each is a procedure, which takes its columns as handles and spawns kernels on parts that fit a
//! unit. A panel that is too large is factored by halves, down to single columns if need be, so a
//! pivot is always the largest entry of its whole column.
//!
//! ```text
//!  update:   swap  swap  swap       panel:   getrf   or   panel(left half)
//!               \   |   /                                 update(left half, right half)
//!                 trsm                                    panel(right half)
//!               /   |   \                                 reorder(left half)
//!            gemm  gemm  gemm
//! ```
//!
//! The matrix is stored column by column, so **a row of a grid or a tile is a column of the matrix**.
//! `pivots[i]` is how far below row `i` the row is that was swapped with it. That holds for any part
//! of the matrix that starts on the diagonal, so no kernel needs to know where it is.

#![no_std]

mod arithmetic;
mod kernels;
mod procedures;

pub use kernels::{gemm, getrf, swap, trsm};
pub use procedures::{panel, reorder, update};

codelet::image!(panel, update, reorder, getrf, swap, trsm, gemm);

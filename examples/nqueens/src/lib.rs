//! Counts the ways to put N queens on an N × N board so that none attacks another. The graph is
//! one task, and the rest is spawned as it runs:
//!
//! ```text
//!                      count(empty board)
//!                    /         |          \            one for each safe square
//!             count(a1)    count(b1)    count(c1)      of the next row
//!              /  |  \      /  |  \      /  |  \
//!                ...          ...          ...
//!                 |            |            |
//!      0 ------> add -------> add -------> add ------> the count of the empty board
//! ```
//!
//! There is no cut-off depth: the runtime turns a spawn into a call while no unit lacks work.

#![no_std]

mod board;

pub use board::Board;
use codelet::{Frame, Later};

/// The ways to fill the rest of the board.
#[codelet::kernel]
pub fn count(board: Board, frame: &mut Frame) -> Later<u64> {
    let mut total = Later::from(u64::from(board.is_full()));
    for next in board.successors() {
        let below = frame.spawn(count::task(next));
        total = frame.spawn(add::task(total, below));
    }
    total
}

#[codelet::kernel]
pub fn add(one: u64, other: u64) -> u64 {
    one + other
}

codelet::image!(count, add);

/// [`count()`] by plain recursion.
pub fn count_serially(board: Board) -> u64 {
    board.successors().map(count_serially).fold(board.is_full().into(), add)
}

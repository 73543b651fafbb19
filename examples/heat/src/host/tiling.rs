//! How the plate is cut into tiles, and which cells each tile's task reads.

use std::ops::Range;

/// A graph holds at least two tasks for each tile.
const MAX_TILES_PER_SIDE: usize = 512;

/// Rows and columns of a grid, whose first are those of the rim.
pub type Rectangle = (Range<usize>, Range<usize>);

#[derive(Clone, Copy)]
pub struct Tiling {
    size: usize,
    side: usize,
}

impl Tiling {
    /// Tiles of the `wanted` side, or else ones that suit units with `room` for so many values.
    pub fn new(size: usize, wanted: Option<usize>, room: usize) -> Result<Self, String> {
        let least = size.div_ceil(MAX_TILES_PER_SIDE);
        // A task has two tiles and their halos. With room for two tasks, a unit fetches ahead.
        let fitting = (room / 4).isqrt() - 2;
        let side =
            wanted.unwrap_or_else(|| size.div_ceil(4).clamp(64, 256).min(fitting).max(least));
        if side < least {
            return Err(format!(
                "--tile {side} cuts {size} rows into more than the limit of \
                 {MAX_TILES_PER_SIDE} tiles a side; use --tile {least} or more"
            ));
        }
        Ok(Self { size, side: side.min(size).max(1) })
    }

    pub fn side(self) -> usize {
        self.side
    }

    pub fn count(self) -> usize {
        self.size.div_ceil(self.side).pow(2)
    }

    /// Each tile. Those at the bottom and on the right may be smaller.
    pub fn tiles(self) -> impl Iterator<Item = Rectangle> {
        let Self { size, side } = self;
        let cuts = move || (1..=size).step_by(side).map(move |at| at..(at + side).min(size + 1));
        cuts().flat_map(move |rows| cuts().map(move |columns| (rows.clone(), columns)))
    }
}

/// A tile, and its halos above, below, on the left and on the right.
pub fn with_halos((rows, columns): &Rectangle) -> [Rectangle; 5] {
    [
        (rows.clone(), columns.clone()),
        (rows.start - 1..rows.start, columns.clone()),
        (rows.end..rows.end + 1, columns.clone()),
        (rows.clone(), columns.start - 1..columns.start),
        (rows.clone(), columns.end..columns.end + 1),
    ]
}

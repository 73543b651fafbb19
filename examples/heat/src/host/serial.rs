//! The baseline: the same kernel on the same tiles, in a plain loop.

use codelet::{Tile, TileMut, TileOut};
use heat::step;

use super::plate::Plate;
use super::tiling::{Tiling, with_halos};

/// Advances `plates[0]`, and leaves the result in `plates[steps % 2]`.
pub fn advance(plates: &mut [Plate; 2], tiling: Tiling, steps: u64) {
    let width = plates[0].width();
    let [mut old, mut new] = plates.each_mut().map(|plate| &mut plate.values[..]);
    for _ in 0..steps {
        let (from, mut to) = (Tile::new(old, width), TileMut::new(new, width));
        for tile in tiling.tiles() {
            let [centre, above, below, left, right] =
                with_halos(&tile).map(|(rows, columns)| from.tile(rows, columns));
            step(centre, above, below, left, right, TileOut::new(to.tile_mut(tile.0, tile.1)));
        }
        (old, new) = (new, old);
    }
}

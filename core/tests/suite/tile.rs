//! Tiles: rows with other tasks' items between them.

use std::panic::{AssertUnwindSafe, catch_unwind};

use codelet_core::tile::{Tile, TileMut};

/// Three rows of four.
fn grid() -> [u32; 12] {
    std::array::from_fn(|at| (at / 4 * 10 + at % 4) as u32)
}

fn rows(tile: Tile<'_, u32>) -> Vec<&[u32]> {
    tile.iter().collect()
}

#[test]
fn every_tile_has_just_its_own_items_and_is_a_slice_if_they_have_no_gap() {
    let (items, ranges) =
        (grid(), |len| (0..=len).flat_map(move |start| (start..=len).map(move |end| start..end)));
    for (rows, columns) in
        ranges(3).flat_map(|rows| ranges(4).map(move |columns| (rows.clone(), columns)))
    {
        let tile = Tile::new(&items, 4).tile(rows.clone(), columns.clone());
        let expected = Vec::from_iter(rows.clone().map(|row| &items[4 * row..][columns.clone()]));
        assert_eq!((tile.rows(), tile.columns(), tile.stride()), (rows.len(), columns.len(), 4));
        assert_eq!(self::rows(tile), expected);
        assert!((0..rows.len()).map(|row| &tile[row]).eq(expected.iter().copied()));
        let is_packed = rows.len() <= 1 || columns.len() == 4;
        assert_eq!(tile.as_slice().map(Vec::from), is_packed.then(|| expected.concat()));
    }
}

#[test]
fn a_tile_of_a_tile_counts_from_its_corner() {
    let items = grid();
    let tile = Tile::new(&items, 4).tile(1.., 1..).tile(..=1, 1..3);
    assert_eq!(rows(tile), [[12, 13], [22, 23]]);
    assert_eq!(tile.as_ptr(), &raw const items[6]);
}

#[test]
fn the_parts_of_a_split_are_written_side_by_side() {
    let mut items = grid();
    let (left, right) = TileMut::new(&mut items, 4).split_at_column(1);
    let (top, bottom) = right.split_at_row(2);
    std::thread::scope(|scope| {
        for (mut part, mark) in [(left, 100), (top, 200), (bottom, 300)] {
            scope.spawn(move || {
                let rows: Vec<_> = part.iter_mut().collect();
                rows.into_iter().flatten().for_each(|item| *item += mark);
            });
        }
    });
    assert_eq!(items, [100, 201, 202, 203, 110, 211, 212, 213, 120, 321, 322, 323]);
}

#[test]
fn changes_to_a_tile_leave_the_items_between_its_rows() {
    let mut items = grid();
    let mut whole = TileMut::new(&mut items, 4);
    let mut tile = whole.tile_mut(.., 1..3);
    tile.swap_rows(0, 2);
    tile.swap_rows(1, 1);
    tile[1][0] = 7;
    assert_eq!(rows(tile.as_tile()), [[21, 22], [7, 12], [1, 2]]);
    assert_eq!(tile.into_slice(), None);
    assert_eq!(whole.into_slice().unwrap(), [0, 21, 22, 3, 10, 7, 12, 13, 20, 1, 2, 23]);
}

#[test]
fn reaching_outside_a_tile_panics_even_within_its_grid() {
    let misuses: [fn(TileMut<'_, u32>); 9] = [
        |tile| _ = tile[2].len(),
        |mut tile| tile[0][2] = 0,
        |mut tile| _ = tile.tile_mut(..3, ..),
        |tile| _ = tile.as_tile().tile(.., 1..=2),
        |tile| _ = tile.as_tile().tile(..=usize::MAX, ..),
        |tile| _ = tile.split_at_row(3),
        |tile| _ = tile.split_at_column(3),
        |mut tile| tile.swap_rows(0, 2),
        |mut tile| tile.swap_rows(2, 2),
    ];
    for (index, misuse) in misuses.into_iter().enumerate() {
        let mut items = grid();
        let mut whole = TileMut::new(&mut items, 4);
        let outcome = catch_unwind(AssertUnwindSafe(|| misuse(whole.tile_mut(..2, ..2))));
        assert!(outcome.is_err(), "misuse {index}");
    }
}

#[test]
#[should_panic = "12 items are not rows of 5"]
fn a_slice_must_be_whole_rows() {
    Tile::new(&grid(), 5);
}

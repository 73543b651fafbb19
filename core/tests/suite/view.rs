//! Write-only room never shows what it held.

use codelet_core::tile::TileMut;
use codelet_core::view::{Out, TileOut, merge};
use zerocopy::IntoBytes;

#[test]
fn what_an_out_is_not_given_becomes_zero() {
    let after = |kernel: fn(Out<'_, u16>)| {
        let mut items = [9; 3];
        kernel(Out::new(&mut items));
        items
    };
    assert_eq!(after(|_| ()), [0, 0, 0]);
    assert_eq!(after(|out| out.zeroed()[1] += 4), [0, 4, 0]);
    assert_eq!(after(|out| out.fill_from([5])[2] += 1), [5, 0, 1]);
    assert_eq!(after(|out| _ = out.fill_from(1..)), [1, 2, 3]);
    assert_eq!(after(|out| _ = out.split_at(1).1.fill_from([7])), [0, 7, 0]);
}

#[test]
fn what_a_tile_out_is_not_given_becomes_zero_and_its_neighbours_stay() {
    let after = |kernel: fn(TileOut<'_, u16>)| {
        let mut items = [9; 6];
        kernel(TileOut::new(TileMut::new(&mut items, 3).tile_mut(.., 1..)));
        items
    };
    assert_eq!(after(|out| assert_eq!((out.rows(), out.columns()), (2, 2))), [9, 0, 0, 9, 0, 0]);
    assert_eq!(after(|out| out.zeroed()[1][0] += 4), [9, 0, 0, 9, 4, 0]);
    let filled = after(|out| _ = out.fill_rows(|row, out| _ = out.fill_from(1..2 + row as u16)));
    assert_eq!(filled, [9, 1, 0, 9, 1, 2]);
}

#[test]
fn a_sums_room_is_added_item_by_item() {
    let mut totals = [255_u16, 1];
    merge::<u16>(totals.as_mut_bytes(), [1_u16, 2].as_bytes());
    assert_eq!(totals, [256, 3]);
}

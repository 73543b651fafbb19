//! Making a kernel's parameters from its loans.

use std::ptr::NonNull;

use codelet_core::area::Area;
use codelet_core::buffer::{Buffer, Grid, Handle, Mode, Read};
use codelet_core::loan::{Arguments, BadArguments, Inputs, Loan, Outputs, Rows};
use codelet_core::tile::{Tile, TileMut};
use codelet_core::view::{Out, Scratch, Sum, TileOut};

type Items = [u32; 16];

fn numbered() -> Items {
    std::array::from_fn(|at| at as u32)
}

/// As four rows of four.
fn rows(items: &mut Items) -> Rows {
    Rows::packed(NonNull::from(items).cast(), 4, 16)
}

fn row(top: u64) -> Area {
    Area { top, bottom: top + 1, left: 0, right: 16 }
}

/// Lends parts of some numbered items, which do not overlap, and returns those items.
fn lend(parts: &[(Mode, Area)], kernel: impl FnOnce(Arguments<'_>)) -> Items {
    let mut items = numbered();
    let rows = rows(&mut items);
    let lender =
        |index: usize| parts.get(index).map(|&(mode, area)| Loan { rows: rows.part(area), mode });
    // SAFETY: the parts are apart, and nothing else uses the items meanwhile.
    kernel(unsafe { Arguments::new(parts.len(), &lender) });
    items
}

#[test]
fn a_loan_is_written_only_if_its_mode_allows_and_a_passed_one_is_never_seen() {
    for mode in (0..8).map(Mode::from_bits) {
        let is_written = matches!(mode, Mode::Write | Mode::Overwrite | Mode::Sum | Mode::Scratch);
        lend(&[(mode, row(1))], |mut loans| {
            let reads = [
                loans.reborrow().take::<&[u32]>().is_ok(),
                loans.reborrow().take::<Tile<u32>>().is_ok(),
            ];
            assert_eq!(reads, [is_written || mode == Mode::Read; 2], "{mode:?}");
            let writes = [
                loans.reborrow().take::<&mut [u32]>().is_ok(),
                loans.reborrow().take::<TileMut<u32>>().is_ok(),
                loans.reborrow().take::<Out<u32>>().map(drop).is_ok(),
                loans.reborrow().take::<TileOut<u32>>().map(drop).is_ok(),
                loans.reborrow().take::<Sum<u32>>().is_ok(),
                loans.reborrow().take::<Scratch<u32>>().is_ok(),
            ];
            assert_eq!(writes, [is_written; 6], "{mode:?}");
        });
    }
}

#[test]
fn a_loan_must_be_whole_aligned_items_and_a_slice_has_no_gaps() {
    let (unaligned, ragged) = (Area { left: 2, right: 6, ..row(0) }, Area::of(1, 6));
    lend(
        &[unaligned, ragged, Area::of(2, 12), Area::of(2, 8), Area::of(2, 16)]
            .map(|area| (Mode::Read, area)),
        |mut loans| {
            assert!(loans.take::<Tile<u32>>().is_err());
            assert!(loans.take::<Tile<u32>>().is_err());
            assert!(loans.take::<Tile<[u32; 3]>>().is_err(), "its stride is not whole items");
            assert_eq!(loans.take::<&[u32]>(), Err(BadArguments));
            assert_eq!(loans.take::<&[u32]>(), Ok(&numbered()[..8]));
        },
    );
}

#[test]
fn tiles_whose_rows_interleave_are_in_use_at_once() {
    let column = |left| Area { left, right: left + 4, ..Area::of(3, 0) };
    let parts = [(Mode::Write, column(0)), (Mode::Read, column(4)), (Mode::Overwrite, column(8))];
    let items = lend(&parts, |mut loans| {
        let (mut sums, terms, out): (TileMut<u32>, Tile<u32>, TileOut<u32>) =
            (loans.take().unwrap(), loans.take().unwrap(), loans.take().unwrap());
        out.fill_rows(|row, out| sums[row][0] += out.fill_from([terms[row][0] * 10])[0]);
    });
    assert_eq!(items, [10, 1, 10, 3, 54, 5, 50, 7, 98, 9, 90, 11, 12, 13, 14, 15]);
}

#[test]
fn each_list_runs_to_its_own_end() {
    let (end, read, write) = ((Mode::End, Area::default()), Mode::Read, Mode::Write);
    let parts = [(read, row(0)), (read, row(1)), end, end, (write, row(2)), (write, row(3)), end];
    let items = lend(&parts, |mut loans| {
        let (from, none, mut to): (Inputs<u32>, Inputs<u32>, Outputs<u32>) =
            (loans.take().unwrap(), loans.take().unwrap(), loans.take().unwrap());
        assert_eq!((from.len(), none.is_empty(), to.len(), loans.finish()), (2, true, 2, Ok(())));
        for _ in 0..2 {
            let rows: Vec<_> = to.iter_mut().collect();
            rows.into_iter().zip(from.iter()).for_each(|(to, from)| to[0] += from[1]);
        }
    });
    assert_eq!([items[8], items[12]], [10, 22]);
}

#[test]
fn too_few_loans_too_many_and_a_list_with_no_end_are_refused() {
    assert_eq!(Arguments::none().take::<&[u32]>(), Err(BadArguments));
    lend(&[(Mode::Read, row(0))], |mut loans| {
        assert!(loans.reborrow().take::<Inputs<u32>>().is_err());
        assert_eq!(loans.finish(), Err(BadArguments));
    });
}

#[test]
fn a_handle_names_its_loan_and_counts_from_its_corner() {
    let tile = Area { top: 1, bottom: 4, left: 4, right: 12 };
    lend(&[(Mode::PassWrite, row(0)), (Mode::PassRead, tile)], |mut loans| {
        let (buffer, grid): (Buffer<u32>, Read<Grid<u32>>) =
            (loans.take().unwrap(), loans.take().unwrap());
        let parts = [buffer.part(), grid.part()].map(|part| (part.key.index, part.area));
        assert_eq!(parts, [(0, Area::of(1, 16)), (1, Area::of(3, 8))]);
    });
}

#[test]
fn copying_and_clearing_rows_leaves_the_gaps() {
    let (mut from, mut to) = (numbered(), [9; 16]);
    let (source, target) = (rows(&mut from), rows(&mut to));
    let middle = Area { top: 0, bottom: 2, left: 4, right: 12 };
    // SAFETY: all these rows lie within the two arrays, and no copy is within one.
    unsafe {
        source.part(Area { top: 2, bottom: 4, left: 8, right: 16 }).copy_to(target.part(middle));
        source.part(Area::of(2, 16)).copy_to(target.part(Area { top: 2, ..Area::of(4, 16) }));
        target.part(Area { top: 1, bottom: 4, left: 8, right: 12 }).clear();
    }
    assert_eq!(to, [9, 10, 11, 9, 9, 14, 0, 9, 0, 1, 0, 3, 4, 5, 0, 7]);
}

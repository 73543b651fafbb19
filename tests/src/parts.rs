//! Kernels that take ranges and tiles in every mode. Each item that they write depends on every
//! item that they read, and on its position.

use core::num::Wrapping;

use codelet::{
    Context, Frame, Grid, Inputs, Out, Outputs, Read, Scratch, Sum, Tile, TileMut, TileOut,
};

use crate::objects::Latch;

/// Sums of these cannot overflow.
pub type Item = Wrapping<u32>;

struct Mixer(u32);

impl Mixer {
    fn of<'a>(seed: u32, rows: impl IntoIterator<Item = &'a [Item]>) -> Self {
        let mut mixer = Self(seed);
        rows.into_iter().flatten().for_each(|&item| _ = mixer.mix(item));
        mixer
    }

    fn mix(&mut self, item: Item) -> Item {
        self.0 = (self.0.rotate_left(13) ^ item.0).wrapping_mul(0x9E37_79B1).wrapping_add(1);
        Wrapping(self.0)
    }

    fn stir(&mut self, items: &mut [Item]) {
        items.iter_mut().for_each(|item| *item = self.mix(*item));
    }
}

#[codelet::kernel]
pub fn blend(seed: u32, from: Tile<Item>, mut to: TileMut<Item>) {
    let mut mixer = Mixer::of(seed, from.iter());
    to.iter_mut().for_each(|row| mixer.stir(row));
}

/// Leaves out the last item of every other row.
#[codelet::kernel]
pub fn paint(seed: u32, from: Tile<Item>, to: TileOut<Item>) {
    let mut mixer = Mixer::of(seed, from.iter());
    to.fill_rows(|index, row| {
        let count = row.len().saturating_sub(index % 2);
        row.fill_from((0..count).map(|_| mixer.mix(Wrapping(0))));
    });
}

#[codelet::kernel]
pub fn spread(seed: u32, from: Inputs<Item>, mut room: Scratch<Item>, mut to: Outputs<Item>) {
    let mut mixer = Mixer::of(seed, from.iter());
    // What this leaves behind would show in a later task's room.
    mixer.stir(&mut room);
    to.iter_mut().for_each(|row| mixer.stir(row));
}

#[codelet::kernel]
pub fn tally(seed: u32, mut one: Sum<Item>, from: Tile<Item>, mut other: Sum<Item>) {
    let mut mixer = Mixer::of(seed, from.iter());
    mixer.stir(&mut one);
    mixer.stir(&mut other);
}

/// Does the work of one unit in a [`tour()`].
pub fn visit(stop: u32, from: Tile<Item>, to: TileMut<Item>, room: &mut [Item], sum: &mut [Item]) {
    let mut mixer = Mixer::of(stop, from.iter());
    mixer.stir(room);
    mixer.stir(sum);
    blend(mixer.0, from, to);
}

/// Passes its task on `stops` times, so that all that it has written must follow it.
#[codelet::kernel]
pub fn tour(
    stops: u32,
    from: Tile<Item>,
    to: TileMut<Item>,
    mut room: Scratch<Item>,
    mut sum: Sum<Item>,
    unit: &mut Context,
) {
    visit(stops, from, to, &mut room, &mut sum);
    if stops > 0 {
        unit.delegate::<tour>((unit.unit() + 1) % unit.units(), (stops - 1,));
    }
}

/// The rows and columns of the grid that [`halve()`] makes.
pub const DRAFT: [usize; 2] = [9, 7];

/// Paints a grid of its own, and blends that into the top and the bottom of `to`.
#[codelet::kernel]
pub fn halve(seed: u32, from: Read<Grid<Item>>, to: Grid<Item>, frame: &mut Frame) {
    let (draft, middle) = (frame.grid(DRAFT[0], DRAFT[1]), to.rows() / 2);
    frame.spawn(paint::task(seed, *from, draft));
    frame.spawn(blend::task(seed, draft, to.tile(..middle, ..)));
    frame.spawn(blend::task(seed, draft, to.tile(middle.., ..)));
}

#[codelet::value]
#[derive(Clone, Copy)]
pub enum Mishap {
    /// An error, with nothing written.
    Refusal,
    /// An error, after the tile has been written.
    Blot,
    /// The end of the unit's process or board, after the tile has been written.
    Crash,
}

/// Does nothing if `gate` is zero.
#[codelet::kernel]
pub fn spoil(mishap: Mishap, gate: &[u32], mut tile: TileMut<Item>) -> Result<(), &'static str> {
    if gate[0] == 0 {
        return Ok(());
    }
    if !matches!(mishap, Mishap::Refusal) {
        tile.iter_mut().for_each(|row| row.fill(Wrapping(0xBAD)));
    }
    if matches!(mishap, Mishap::Crash) {
        #[cfg(not(target_os = "none"))]
        std::process::exit(3);
        #[cfg(target_os = "none")]
        panic!("spoilt");
    }
    Err("spoilt")
}

/// Writes `0..count`, as far as that fits.
#[codelet::kernel]
pub fn count_up(count: u32, to: Out<u32>) {
    to.fill_from(0..count);
}

#[codelet::kernel]
pub fn neglect(_range: Out<u32>, _tile: TileOut<u32>) {}

#[codelet::kernel]
pub fn sum_of(tile: Tile<u32>) -> u64 {
    tile.iter().flatten().map(|&item| u64::from(item)).sum()
}

#[codelet::kernel]
pub fn add_to(from: &[u32], to: &mut [u32]) {
    to.iter_mut().zip(from).for_each(|(to, from)| *to += from);
}

/// Sets each item to one more than the item at the same place in `around`, less its border.
#[codelet::kernel]
pub fn step_inside(around: Tile<u32>, to: TileOut<u32>) {
    to.fill_rows(|row, to| _ = to.fill_from(around[row + 1][1..].iter().map(|item| item + 1)));
}

#[codelet::kernel]
pub fn contribute(term: f32, mut totals: Sum<f32>) {
    totals.iter_mut().for_each(|total| *total += term);
}

/// Adds one to each item of `tile` and of `totals`, once it is past the latch.
#[codelet::kernel]
pub fn linger(latch: Latch, mut tile: TileMut<u32>, mut totals: Sum<f32>) {
    latch.pass();
    tile.iter_mut().flatten().for_each(|item| *item += 1);
    totals.fill(1.0);
}

/// Notes when it ran, in nanoseconds.
#[codelet::kernel]
pub fn clock_in(_input: &[u32], time: &mut [u64], unit: &mut Context) {
    time[0] = unit.now().as_nanos() as u64;
}

/// Returns how many of its arguments lie in local memory, and the size of that.
#[codelet::kernel]
pub fn survey(
    tile: Tile<u32>,
    inputs: Inputs<u32>,
    mut outputs: Outputs<u32>,
    out: Out<u32>,
    room: Scratch<u32>,
    sum: Sum<u32>,
    unit: &mut Context,
) -> (u32, u32) {
    let local = unit.local_memory();
    let is_local = |items: &[u32]| {
        local.start <= items.as_ptr().addr() && items.as_ptr_range().end.addr() <= local.end
    };
    let mut count = u32::from(tile.iter().all(is_local));
    for (input, output) in inputs.iter().zip(outputs.iter_mut()) {
        output.copy_from_slice(input);
        count += u32::from(is_local(input)) + u32::from(is_local(output));
    }
    count += [&*out.zeroed(), &room, &sum].into_iter().filter(|it| is_local(it)).count() as u32;
    (count, local.len() as u32)
}

/// An item with the greatest alignment that there can be.
#[derive(Clone, Copy, zerocopy::FromBytes, zerocopy::IntoBytes, zerocopy::Immutable)]
#[repr(C, align(128))]
pub struct Line(pub [u8; 128]);

/// The bytes come first, to push the lines off their alignment.
#[codelet::kernel]
pub fn align(bytes: &[u8], room: Scratch<Line>, one: &[Line], many: &mut [Line]) {
    for line in many {
        line.0[0] += bytes[0] + one[0].0[0] + room[0].0[0];
    }
}

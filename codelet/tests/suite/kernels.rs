//! An image for the tool to drive. This test binary is its program.

use codelet::{Buffer, Frame, Inputs, Later, Out, Outputs, Scratch, Sum, Tile};

/// Multiplies each item.
#[codelet::kernel]
pub fn scale(by: f32, from: &[f32], to: Out<f32>) {
    to.fill_from(from.iter().map(|item| by * item));
}

#[codelet::kernel]
pub fn shift(by: f32, items: &mut [f32]) {
    items.iter_mut().for_each(|item| *item += by);
}

#[codelet::kernel]
pub fn largest(items: &[f32]) -> Result<f32, &'static str> {
    items.iter().copied().reduce(f32::max).ok_or("there are no items")
}

#[codelet::kernel]
pub fn add_rows(rows: Tile<f32>, mut totals: Sum<f32>, room: Scratch<u8>) -> usize {
    rows.iter().for_each(|row| totals.iter_mut().zip(row).for_each(|(total, it)| *total += it));
    room.len()
}

#[codelet::kernel]
pub fn deal(from: Inputs<f32>, mut to: Outputs<f32>) {
    to.iter_mut().flatten().zip(from.iter().flatten()).for_each(|(to, from)| *to = *from);
}

#[codelet::kernel]
pub fn shift_halves(items: Buffer<f32>, frame: &mut Frame) -> Later<u8> {
    let (left, right) = items.split_at(items.len() / 2);
    frame.spawn(shift::task(10.0, left));
    frame.spawn(shift::task(20.0, right));
    2.into()
}

#[codelet::kernel]
pub fn count(pairs: &[[u16; 2]]) -> u32 {
    pairs.len() as u32
}

#[codelet::kernel]
pub fn add_pairs(pairs: &[[u16; 2]], mut total: Sum<[u16; 2]>) {
    pairs.iter().for_each(|pair| total[0] = [0, 1].map(|at| total[0][at] + pair[at]));
}

#[codelet::value]
pub enum Step {
    Reset,
    Times { factor: i64 },
}

pub struct Total(i64);

#[codelet::object]
impl Total {
    pub fn new() -> Self {
        Self(0)
    }

    pub fn parse(text: &str) -> Result<Self, std::num::ParseIntError> {
        text.parse().map(Self)
    }

    pub fn add(&mut self, terms: &[i16], more: i64) -> i64 {
        self.0 += terms.iter().map(|&term| i64::from(term)).sum::<i64>() + more;
        self.0
    }

    pub fn apply(&mut self, step: Step) {
        self.0 *= if let Step::Times { factor } = step { factor } else { 0 };
    }

    pub fn meet(&self, _other: TotalHandle) {}

    pub fn spell(self, times: usize) -> String {
        self.0.to_string().repeat(times)
    }
}

codelet::image!(scale, shift, largest, add_rows, deal, shift_halves, count, add_pairs, Total);

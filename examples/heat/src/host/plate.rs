//! The temperatures: how they start, and what is reported of them.

/// That of the rim, and at first of most cells. Around zero, the edge of the warmth would be
/// subnormal numbers, which are slow.
pub const COLD: f64 = 20.0;
pub const HOT: f64 = 100.0;

/// The row, column and radius of each hot disc, in sixteenths of the side. They have no symmetry,
/// which could hide a halo taken from the wrong side.
const DISCS: [[usize; 3]; 3] = [[5, 5, 3], [11, 10, 2], [4, 13, 1]];

/// A square of cells within a rim that stays cold, so that every tile has four halos.
#[derive(Clone)]
pub struct Plate {
    size: usize,
    /// Row by row, with the rim.
    pub values: Vec<f64>,
}

impl Plate {
    pub fn new(size: usize) -> Self {
        let mut values = vec![COLD; (size + 2) * (size + 2)];
        for (row, values) in values.chunks_mut(size + 2).skip(1).take(size).enumerate() {
            for (column, value) in values[1..=size].iter_mut().enumerate() {
                let square = |cell: usize, centre| (16 * cell + 8).abs_diff(centre * size).pow(2);
                let is_within = |&[y, x, radius]: &[usize; 3]| {
                    square(row, y) + square(column, x) <= (radius * size).pow(2)
                };
                if DISCS.iter().any(is_within) {
                    *value = HOT;
                }
            }
        }
        Self { size, values }
    }

    /// The cells along a side.
    pub fn size(&self) -> usize {
        self.size
    }

    /// The same, with the rim.
    pub fn width(&self) -> usize {
        self.size + 2
    }

    /// Row by row, without the rim.
    pub fn cells(&self) -> impl Iterator<Item = f64> {
        let rows = self.values.chunks(self.width()).skip(1).take(self.size);
        rows.flat_map(|row| &row[1..=self.size]).copied()
    }

    /// FNV-1a of the cells' little-endian bytes.
    pub fn checksum(&self) -> u64 {
        let mix = |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3);
        self.cells().flat_map(f64::to_le_bytes).fold(0xcbf2_9ce4_8422_2325, mix)
    }

    pub fn mean(&self) -> f64 {
        match self.size {
            0 => COLD,
            size => self.cells().sum::<f64>() / (size * size) as f64,
        }
    }
}

//! A board that is filled row by row.

/// Three sets of squares in the next row, with a bit for each column.
#[codelet::value]
#[derive(Clone, Copy, Debug)]
pub struct Board {
    /// Those with no queen above them.
    open: u32,
    /// Those attacked along the diagonals that run down to the left, and to the right.
    left: u32,
    right: u32,
}

impl Board {
    /// The largest board whose count is known, and so known to fit in 64 bits.
    pub const MAX_SIZE: u32 = 27;

    /// # Panics
    /// If `size` is past [`MAX_SIZE`](Self::MAX_SIZE).
    pub fn empty(size: u32) -> Self {
        assert!(size <= Self::MAX_SIZE);
        Self { open: (1 << size) - 1, left: 0, right: 0 }
    }

    #[inline]
    pub fn is_full(self) -> bool {
        self.open == 0
    }

    /// The boards with one more queen, on a safe square of the next row.
    #[inline]
    pub fn successors(self) -> impl Iterator<Item = Self> {
        let Self { open, left, right } = self;
        let mut safe = open & !(left | right);
        core::iter::from_fn(move || {
            let queen = safe.isolate_lowest_one();
            safe ^= queen;
            (queen != 0).then_some(Self {
                open: open ^ queen,
                left: (left | queen) << 1,
                right: (right | queen) >> 1,
            })
        })
    }
}

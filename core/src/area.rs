//! Rectangles of bytes. Every part of a buffer is one: a range is a rectangle of one row.

use serde::{Deserialize, Serialize};

/// Rows `top..bottom`, and in each the bytes `left..right`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[allow(missing_docs)]
pub struct Area {
    pub top: u64,
    pub bottom: u64,
    pub left: u64,
    pub right: u64,
}

impl Area {
    /// The rectangle of this size at the origin.
    #[inline]
    pub const fn of(rows: u64, row_bytes: u64) -> Self {
        Self { top: 0, bottom: rows, left: 0, right: row_bytes }
    }

    /// Its height.
    #[inline]
    pub fn rows(self) -> u64 {
        self.bottom - self.top
    }

    /// Its width.
    #[inline]
    pub fn row_bytes(self) -> u64 {
        self.right - self.left
    }

    /// Its size.
    #[inline]
    pub fn bytes(self) -> u64 {
        self.rows().saturating_mul(self.row_bytes())
    }

    /// Whether `other` is a rectangle, and lies within this one.
    #[inline]
    pub fn contains(self, other: Self) -> bool {
        [self.top, other.top, other.bottom, self.bottom].is_sorted()
            && [self.left, other.left, other.right, self.right].is_sorted()
    }

    /// The bytes that are in both, if there are any.
    #[inline]
    pub fn meet(self, other: Self) -> Option<Self> {
        let (top, bottom) = (self.top.max(other.top), self.bottom.min(other.bottom));
        let (left, right) = (self.left.max(other.left), self.right.min(other.right));
        (top < bottom && left < right).then_some(Self { top, bottom, left, right })
    }

    /// What is left without `hole`, as at most four rectangles.
    pub fn minus(self, hole: Self) -> impl Iterator<Item = Self> {
        let pieces = match self.meet(hole) {
            None => [self, Self::default(), Self::default(), Self::default()],
            Some(hole) => [
                Self { bottom: hole.top, ..self },
                Self { left: self.left, right: hole.left, ..hole },
                Self { left: hole.right, right: self.right, ..hole },
                Self { top: hole.bottom, ..self },
            ],
        };
        pieces.into_iter().filter(|piece| piece.bytes() > 0)
    }

    /// The same bytes, counting from the corner of an area that contains them.
    #[inline]
    pub fn from_corner_of(self, Self { top, left, .. }: Self) -> Self {
        Self {
            top: self.top - top,
            bottom: self.bottom - top,
            left: self.left - left,
            right: self.right - left,
        }
    }

    /// The part that `inner` names, counting from this one's corner, unless it sticks out.
    #[inline]
    pub fn part(self, inner: Self) -> Option<Self> {
        Self::of(self.rows(), self.row_bytes()).contains(inner).then(|| Self {
            top: self.top + inner.top,
            bottom: self.top + inner.bottom,
            left: self.left + inner.left,
            right: self.left + inner.right,
        })
    }
}

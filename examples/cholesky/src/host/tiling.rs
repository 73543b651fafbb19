//! The lower triangle of a matrix as square tiles, laid end to end.

use matrix_market::{Matrix, lower_triangle};

/// How a matrix is cut. The last tiles are padded with the identity, which is its own factor, so
/// that every kernel sees full tiles.
#[derive(Clone, Copy, Debug)]
pub struct Tiling {
    order: usize,
    side: usize,
}

impl Tiling {
    /// Tiles of `side` rows, or one tile if the matrix is smaller than that.
    pub fn new(order: usize, side: usize) -> Result<Self, String> {
        Ok(Self { order, side: factorisation::check_tile(order, side)? })
    }

    /// The rows, and columns, in a tile.
    pub fn side(self) -> usize {
        self.side
    }

    pub fn tile_len(self) -> usize {
        self.side * self.side
    }

    pub fn tiles_per_side(self) -> usize {
        self.order.div_ceil(self.side)
    }

    /// The place of tile `(i, j)`, `j <= i`, in the order of [`lower_triangle`].
    pub fn index(self, i: usize, j: usize) -> usize {
        j * self.tiles_per_side() - j * (j + 1) / 2 + i
    }

    /// Copies the lower triangle of `matrix` into tiles.
    pub fn split(self, matrix: &Matrix) -> Vec<f64> {
        let last = self.tiles_per_side() - 1;
        let mut tiles = vec![0.0; (self.index(last, last) + 1) * self.tile_len()];
        for ((i, j), tile) in lower_triangle(last + 1).zip(tiles.chunks_mut(self.tile_len())) {
            for (offset, (row, column)) in self.cells(i, j) {
                tile[offset] =
                    if row < self.order { matrix[(row, column)] } else { f64::from(row == column) };
            }
        }
        tiles
    }

    /// The lower triangular matrix whose tiles `tile_at` gives by [`index`](Self::index).
    pub fn join<'a>(self, tile_at: impl Fn(usize) -> &'a [f64]) -> Matrix {
        let mut matrix = Matrix::zeros(self.order);
        for (i, j) in lower_triangle(self.tiles_per_side()) {
            let tile = tile_at(self.index(i, j));
            for (offset, position) in self.cells(i, j).filter(|&(_, (row, _))| row < self.order) {
                matrix[position] = tile[offset];
            }
        }
        matrix
    }

    /// Each offset in tile `(i, j)` that is on or below the diagonal, and its place in the matrix.
    fn cells(self, i: usize, j: usize) -> impl Iterator<Item = (usize, (usize, usize))> {
        let side = self.side;
        (0..side)
            .flat_map(move |x| (0..side).map(move |y| (x * side + y, (i * side + y, j * side + x))))
            .filter(|(_, (row, column))| row >= column)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ragged_tiles_are_padded_with_the_identity_and_join_again() {
        let mut matrix = Matrix::zeros(3);
        matrix.values_mut().copy_from_slice(&[2.0, 3.0, 4.0, 3.0, 5.0, 6.0, 4.0, 6.0, 7.0]);
        let tiling = Tiling::new(3, 2).unwrap();

        let tiles = tiling.split(&matrix);
        let (tiles, _) = tiles.as_chunks::<4>();
        assert_eq!(tiles, [[2.0, 3.0, 0.0, 5.0], [4.0, 0.0, 6.0, 0.0], [7.0, 0.0, 0.0, 1.0]]);

        let joined = tiling.join(|index| &tiles[index]);
        assert_eq!(joined.values(), [2.0, 3.0, 4.0, 0.0, 5.0, 6.0, 0.0, 0.0, 7.0]);
    }

    #[test]
    fn a_tile_is_no_larger_than_the_matrix() {
        assert_eq!(Tiling::new(5, 64).unwrap().side(), 5);
    }

    #[test]
    fn the_tile_that_the_error_suggests_is_accepted() {
        assert!(Tiling::new(513, 2).unwrap_err().ends_with("use --tile 3 or more"));
        assert_eq!(Tiling::new(513, 3).unwrap().tiles_per_side(), 171);
    }
}

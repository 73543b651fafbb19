//! The lines of data that follow the header.

use std::io::Read;

use crate::{
    Error, Matrix,
    error::bail,
    header::{Field, Format, Header, Symmetry},
    lines::{Lines, quote, words},
    lower_triangle,
};

pub fn read(lines: &mut Lines<impl Read>, header: &Header) -> Result<Matrix, Error> {
    let &Header { format, field, symmetry, order, entries } = header;
    let mut matrix = Matrix::zeros(order);
    let mut array_positions = (0..order).flat_map(|column| {
        (symmetry.first_stored_row(column)..order).map(move |row| (row, column))
    });
    for found in 0..entries {
        let Some(line) = lines.next_data()? else {
            bail!("the file is cut off: it ends after {found} of {entries} entries");
        };
        let (position, value) = match format {
            Format::Coordinate => {
                let [row, column, value] = words(line, ["ROW", "COLUMN", "VALUE"])?;
                ((parse_index(row, "row", order)?, parse_index(column, "column", order)?), value)
            }
            Format::Array => {
                let [value] = words(line, ["VALUE"])?;
                (array_positions.next().expect("the header counted these positions"), value)
            }
        };
        add(&mut matrix, symmetry, position, parse_value(value, field)?)?;
    }
    if lines.next_data()?.is_some() {
        bail!("too many entries: the header calls for {entries}");
    }
    match symmetry {
        Symmetry::General => {}
        Symmetry::Symmetric => mirror(&mut matrix, 1.0),
        Symmetry::Skew => mirror(&mut matrix, -1.0),
    }
    Ok(matrix)
}

/// Entries stay on the side where the file put them, so that a pair given on both sides shows.
fn add(
    matrix: &mut Matrix,
    symmetry: Symmetry,
    (row, column): (usize, usize),
    value: f64,
) -> Result<(), Error> {
    if value == 0.0 {
        return Ok(());
    }
    let (i, j) = (row + 1, column + 1);
    if symmetry == Symmetry::Skew && row == column {
        bail!("entry ({i}, {j}) is on the diagonal, which is zero in a skew-symmetric matrix");
    }
    if symmetry != Symmetry::General && row != column && matrix[(column, row)] != 0.0 {
        bail!(
            "entries ({j}, {i}) and ({i}, {j}) are both given; \
             keep one triangle, or declare the matrix general"
        );
    }
    let sum = &mut matrix[(row, column)];
    *sum += value;
    if !sum.is_finite() {
        bail!("the sum of the repeated entries ({i}, {j}) is not finite");
    }
    Ok(())
}

/// Fills in each pair across the diagonal, of which [`add`] has let at most one be set.
fn mirror(matrix: &mut Matrix, sign: f64) {
    for (row, column) in lower_triangle(matrix.order()).filter(|(row, column)| row != column) {
        let lower = matrix[(row, column)] + sign * matrix[(column, row)];
        matrix[(row, column)] = lower;
        matrix[(column, row)] = sign * lower;
    }
}

fn parse_index(word: &str, axis: &str, order: usize) -> Result<usize, Error> {
    match word.parse::<i128>() {
        Ok(index) if (1..=order as i128).contains(&index) => Ok(index as usize - 1),
        Ok(index) => bail!("{axis} index {index} is out of range: indices run from 1 to {order}"),
        Err(_) => bail!("{axis} index {} is not an integer from 1 to {order}", quote(word)),
    }
}

fn parse_value(word: &str, field: Field) -> Result<f64, Error> {
    // Fortran writes the exponent of a double with a D.
    let Ok(value) = word.parse::<f64>().or_else(|_| word.replace(['D', 'd'], "e").parse()) else {
        bail!("{} is not a number such as -1234.5 or 1.5e-3", quote(word));
    };
    if !value.is_finite() {
        bail!("{} is not finite in double precision", quote(word));
    }
    if field == Field::Integer && value.fract() != 0.0 {
        bail!("{} is not an integer, as the banner says that all values are", quote(word));
    }
    Ok(value)
}

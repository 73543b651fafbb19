//! The banner and the size line.

use std::io::Read;

use crate::{
    Error,
    error::bail,
    lines::{Lines, quote, words},
};

const BANNER: [&str; 5] = ["%%MatrixMarket", "matrix", "FORMAT", "FIELD", "SYMMETRY"];

pub struct Header {
    pub format: Format,
    pub field: Field,
    pub symmetry: Symmetry,
    pub order: usize,
    /// How many lines of data follow.
    pub entries: usize,
}

#[derive(Clone, Copy)]
pub enum Format {
    Coordinate,
    Array,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Field {
    Real,
    Integer,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Symmetry {
    General,
    Symmetric,
    Skew,
}

impl Symmetry {
    /// The first row of `column` that an array file stores.
    pub fn first_stored_row(self, column: usize) -> usize {
        match self {
            Self::General => 0,
            Self::Symmetric => column,
            Self::Skew => column + 1,
        }
    }
}

impl Header {
    pub fn read(lines: &mut Lines<impl Read>, max_order: usize) -> Result<Self, Error> {
        let Some(banner) = lines.next_text()? else { bail!("the file is empty") };
        let (format, field, symmetry) = parse_banner(banner)?;
        let Some(size) = lines.next_data()? else { bail!("the file ends before the size line") };
        let (order, entries) = match format {
            Format::Coordinate => {
                let [rows, columns, entries] = words(size, ["ROWS", "COLUMNS", "ENTRIES"])?;
                (parse_order(rows, columns, max_order)?, parse_count(entries, "entries")?)
            }
            Format::Array => {
                let [rows, columns] = words(size, ["ROWS", "COLUMNS"])?;
                let order = parse_order(rows, columns, max_order)?;
                (order, (0..order).map(|column| order - symmetry.first_stored_row(column)).sum())
            }
        };
        Ok(Self { format, field, symmetry, order, entries })
    }
}

fn parse_banner(line: &str) -> Result<(Format, Field, Symmetry), Error> {
    let banner = line.to_ascii_lowercase();
    // Writers that pass the banner through printf lose one of its two percent signs.
    if !banner.trim_start_matches('%').starts_with("matrixmarket") {
        bail!(
            "not an uncompressed Matrix Market file: expected \"{}\", found {}",
            BANNER.join(" "),
            quote(line)
        );
    }
    if banner.contains('\r') {
        bail!("lines end in a bare carriage return; save the file with LF or CRLF line endings");
    }
    let [_, object, format, field, symmetry] = words(&banner, BANNER)?;
    if object != "matrix" {
        bail!("the file holds a {}, not a matrix", quote(object));
    }
    let format = match format {
        "coordinate" => Format::Coordinate,
        "array" => Format::Array,
        _ => bail!("unknown format {}; expected coordinate or array", quote(format)),
    };
    let field = match field {
        "real" | "double" => Field::Real,
        "integer" | "unsigned-integer" => Field::Integer,
        "pattern" => bail!("a pattern matrix has no values; the field must be real or integer"),
        "complex" => bail!("complex matrices are not supported; the field must be real or integer"),
        _ => bail!("unknown field {}; expected real or integer", quote(field)),
    };
    let symmetry = match symmetry {
        "general" => Symmetry::General,
        "symmetric" | "hermitian" => Symmetry::Symmetric,
        "skew-symmetric" => Symmetry::Skew,
        _ => bail!(
            "unknown symmetry {}; expected general, symmetric or skew-symmetric",
            quote(symmetry)
        ),
    };
    Ok((format, field, symmetry))
}

fn parse_order(rows: &str, columns: &str, max_order: usize) -> Result<usize, Error> {
    let (rows, columns) = (parse_count(rows, "rows")?, parse_count(columns, "columns")?);
    if rows != columns {
        bail!("the matrix is {rows} x {columns}, not square");
    }
    if rows == 0 {
        bail!("the matrix has no rows");
    }
    if rows > max_order {
        bail!("the matrix has {rows} rows, past the limit of {max_order}");
    }
    Ok(rows)
}

fn parse_count(word: &str, what: &str) -> Result<usize, Error> {
    word.parse().or_else(|cause| bail!("{} is not a valid number of {what}: {cause}", quote(word)))
}

//! A buffer's contents outside the graph: in a raw file, in NumPy's `.npy`, or as JSON.

use std::path::Path;

use codelet_host::description::Limited;
use serde_json::Value;

use crate::tool::graph_file::Excerpt;
use crate::tool::image::{Items, Type};

const LONGEST_FILE: u64 = 16 << 30;

const MAGIC: &[u8] = b"\x93NUMPY";
/// Formats whose bytes are not their items, and would be misread as such.
const NOT_RAW: &[&str] = &[
    "csv", "tsv", "txt", "json", "npz", "mat", "wav", "flac", "png", "jpg", "jpeg", "bmp", "pgm",
    "ppm", "gz",
];

pub struct Array {
    /// In items, with the last dimension varying fastest.
    pub shape: Vec<u64>,
    /// `None` if they are all zero.
    pub bytes: Option<Vec<u8>>,
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let own = path.extension().unwrap_or_default();
    extensions.iter().any(|extension| own.eq_ignore_ascii_case(extension))
}

/// The type of the numbers in an item, and how many there are.
fn numbers(items: &Items) -> Result<(Type, u64), String> {
    let refusal = || format!("`{}` is not made of one type of number: use a raw file", items.name);
    let number = Type::number(&items.number).ok_or_else(refusal)?;
    let lanes = (items.size / number.size() as u64).max(1);
    Ok((number, lanes))
}

/// NumPy's name for a type of number, without its byte order.
fn code(number: &Type) -> String {
    format!("{}{}", &number.to_string()[..1], number.size())
}

fn product(shape: &[u64]) -> Option<u64> {
    shape.iter().try_fold(1, |product: u64, &length| product.checked_mul(length))
}

impl Array {
    /// Zeros, from a size such as `1000` or `30x40`; or else a JSON array.
    pub fn parse(text: &str, items: &Items) -> Result<Self, String> {
        let lengths = text.split(['x', 'X']).map(|length| length.trim().parse().ok());
        if let Some(shape) = lengths.collect() {
            return Ok(Self { shape, bytes: None });
        }
        match serde_json::from_str(text) {
            Ok(value @ Value::Array(_)) => Self::from_json(&value, items),
            _ => Err(format!(
                "expected a size such as `1000` or `30x40`, or a JSON array, found `{}`",
                Excerpt::of(text)
            )),
        }
    }

    fn from_json(value: &Value, items: &Items) -> Result<Self, String> {
        let ((number, lanes), mut shape, mut level) = (numbers(items)?, Vec::new(), vec![value]);
        while let Some(Value::Array(first)) = level.first() {
            shape.push(first.len() as u64);
            let rows = level.iter().map(|it| it.as_array().filter(|it| it.len() == first.len()));
            let rows = rows.collect::<Option<Vec<_>>>().ok_or("its rows differ in length")?;
            level = rows.into_iter().flatten().collect();
        }
        let bytes = level.iter().map(|value| number.plain(value)).collect::<Result<Vec<_>, _>>()?;
        Self::of_numbers(shape, lanes, bytes.concat(), items)
    }

    /// `shape` counts numbers, of which an item has `lanes`.
    fn of_numbers(
        mut shape: Vec<u64>,
        lanes: u64,
        bytes: Vec<u8>,
        items: &Items,
    ) -> Result<Self, String> {
        let last = shape.pop().unwrap_or(1);
        if !last.is_multiple_of(lanes) {
            return Err(format!("rows of {last} numbers are not rows of `{}`", items.name));
        }
        shape.extend((lanes == 1 || last != lanes || shape.is_empty()).then_some(last / lanes));
        Ok(Self { shape, bytes: Some(bytes) })
    }

    pub fn read(path: &Path, items: &Items) -> Result<Self, String> {
        let read = || {
            let bytes =
                Limited::read_whole(path, LONGEST_FILE).map_err(|cause| cause.to_string())?;
            let (size, Items { name, size: each, .. }) = (bytes.len() as u64, items);
            if bytes.starts_with(MAGIC) || has_extension(path, &["npy"]) {
                Self::from_npy(bytes, items)
            } else if *each > 1 && has_extension(path, NOT_RAW) {
                Err(format!("give it as `.npy`, or as raw bytes of `{name}` with another name"))
            } else if size.is_multiple_of(*each) {
                Ok(Self { shape: vec![size / each], bytes: Some(bytes) })
            } else {
                Err(format!("its {size} bytes are no whole number of `{name}`, which takes {each}"))
            }
        };
        read().map_err(|cause| format!("cannot read {path:?}: {cause}"))
    }

    fn from_npy(mut file: Vec<u8>, items: &Items) -> Result<Self, String> {
        let (number, lanes) = numbers(items)?;
        let Header { start, descr, is_fortran, shape } =
            Header::of(&file).ok_or("it is not a `.npy` file of plain numbers, or is cut off")?;
        let (order, found) = descr.split_at_checked(1).unwrap_or_default();
        if found != code(&number) {
            let (found, wanted) = (Excerpt::of(&descr), code(&number));
            return Err(format!(
                "it holds `{found}`, and the kernel takes {number}: convert it with `.astype(\"{wanted}\")`"
            ));
        }
        if is_fortran && shape.iter().filter(|&&length| length > 1).count() > 1 {
            return Err("it is in Fortran order: save `numpy.ascontiguousarray(array)`".into());
        }
        file.drain(..start);
        let size = product(&shape).and_then(|count| count.checked_mul(number.size() as u64));
        if size != Some(file.len() as u64) {
            let (found, cut) =
                (file.len(), if size < Some(file.len() as u64) { "" } else { ": is it cut off?" });
            return Err(format!(
                "its shape {shape:?} does not match its {found} bytes of data{cut}"
            ));
        }
        if order == ">" {
            file.chunks_mut(number.size()).for_each(<[u8]>::reverse);
        }
        Self::of_numbers(shape, lanes, file, items)
    }

    /// Its rows, and the bytes of each, unless that is more than can be counted.
    pub fn extent(shape: &[u64], items: &Items, has_rows: bool) -> Option<(u64, u64)> {
        let (rows, row) = shape.split_at(if has_rows { shape.len().saturating_sub(1) } else { 0 });
        Some((product(rows)?, product(row)?.checked_mul(items.size)?))
    }
}

struct Header {
    /// Where the data does.
    start: usize,
    descr: String,
    is_fortran: bool,
    shape: Vec<u64>,
}

impl Header {
    /// After the magic, the version and a length comes a Python dictionary with three keys.
    fn of(file: &[u8]) -> Option<Self> {
        let (length, rest) = match *file.strip_prefix(MAGIC)? {
            [1, _, a, b, ref rest @ ..] => (u32::from_le_bytes([a, b, 0, 0]), rest),
            [2 | 3, _, a, b, c, d, ref rest @ ..] => (u32::from_le_bytes([a, b, c, d]), rest),
            _ => return None,
        };
        let text = str::from_utf8(rest.get(..length as usize)?).ok()?;
        let start = file.len() - rest.len() + text.len();
        let text = text.replace(char::is_whitespace, "").replace('"', "'");
        let between = |open: &str, close| Some(text.split_once(open)?.1.split_once(close)?.0);
        let lengths = between("'shape':(", ')')?.split_terminator(',');
        Some(Self {
            start,
            descr: between("'descr':'", '\'')?.into(),
            is_fortran: between("'fortran_order':", 'e')
                .filter(|it| ["Tru", "Fals"].contains(it))?
                == "Tru",
            shape: lengths.map(|length| length.parse().ok()).collect::<Option<_>>()?,
        })
    }
}

/// What comes before the bytes in a file with this name.
pub fn header(path: &Path, shape: &[u64], items: &Items) -> Result<Vec<u8>, String> {
    if !has_extension(path, &["npy"]) {
        return Ok(Vec::new());
    }
    let (number, lanes) =
        numbers(items).map_err(|cause| format!("cannot write {path:?}: {cause}"))?;
    let lengths = shape.iter().chain((lanes > 1).then_some(&lanes));
    let (code, shape) = (code(&number), String::from_iter(lengths.map(|it| format!("{it}, "))));
    let text = format!("{{'descr': '<{code}', 'fortran_order': False, 'shape': ({shape}), }}");
    // The data is aligned to 64 bytes.
    let width = (MAGIC.len() + 4 + text.len() + 1).next_multiple_of(64) - MAGIC.len() - 4;
    let length = u16::try_from(width).map_err(|_| format!("{path:?} has too many dimensions"))?;
    let text = format!("{text:0$}\n", width - 1);
    Ok([MAGIC, &[1, 0], &length.to_le_bytes(), text.as_bytes()].concat())
}

/// Nested arrays of numbers. An item that is no number is its bytes.
pub fn to_json(bytes: &[u8], shape: &[u64], items: &Items) -> Value {
    let byte = || (Type::number("u8").expect("it is a number"), items.size);
    let (number, lanes) = numbers(items).unwrap_or_else(|_| byte());
    let mut values = Vec::from_iter(bytes.chunks(number.size()).map(|it| number.show_plain(it)));
    let inner = shape.iter().skip(1).chain((lanes > 1).then_some(&lanes));
    for &length in inner.rev() {
        values = values.chunks(length.max(1) as usize).map(Value::from).collect();
    }
    values.into()
}

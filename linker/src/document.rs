//! Small TOML files with a format version, whose errors name the line and the key. Board, machine
//! and key files are such.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;

use serde::Deserialize;
use serde::de::DeserializeOwned;
use toml::Spanned;

/// The only format that is read.
pub const FORMAT: u32 = 1;
const LONGEST: u64 = 256 << 10;

/// A file's text.
pub struct Document(String);

/// What every format has.
#[derive(Deserialize)]
struct Header {
    format: Option<Spanned<u32>>,
}

impl Document {
    /// Reads UTF-8, or UTF-16 that has a byte-order mark.
    pub fn read(file: impl Read) -> Result<Self, String> {
        let mut text = String::new();
        let mut decoder = encoding_rs_io::DecodeReaderBytes::new(file).take(LONGEST + 1);
        match decoder.read_to_string(&mut text).map_err(|cause| cause.to_string())? as u64 {
            ..=LONGEST => Ok(Self(text)),
            _ => Err(format!("it is longer than {LONGEST} bytes")),
        }
    }

    /// The same, from a path.
    pub fn open(path: &Path) -> Result<Self, String> {
        Self::read(File::open(path).map_err(|cause| cause.to_string())?)
    }

    /// Refuses another format, whose other keys would only confuse.
    pub fn check_format(&self) -> Result<(), String> {
        match self.parse::<Header>()?.format {
            None => Err(format!("it must open with `format = {FORMAT}`")),
            Some(format) if *format.get_ref() != FORMAT => {
                Err(self.blame(format.span(), format!("this version reads only format {FORMAT}")))
            }
            Some(_) => Ok(()),
        }
    }

    /// Its keys, as a `T`.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<T, String> {
        toml::from_str(&self.0)
            .map_err(|cause| self.blame(cause.span().unwrap_or_default(), cause.message()))
    }

    /// Says that `cause` is wrong with the text at `span`.
    pub fn blame(&self, span: Range<usize>, cause: impl Display) -> String {
        let (before, after) = self.0.split_at(self.0.floor_char_boundary(span.start));
        let (number, mut cause) = (1 + before.matches('\n').count(), cause.to_string());
        if self.0.lines().nth(number - 1).is_some_and(|line| line.contains('\u{a0}')) {
            cause += " (the line has a no-break space)";
        }
        let line = before.rsplit('\n').next().unwrap_or_default();
        let key = match line.trim_end().strip_suffix('=') {
            // It may be in an inline table.
            Some(key) => key.rsplit([',', '{']).next(),
            None if !line.trim().is_empty() => line.split_once('=').map(|(key, _)| key),
            None if cause.contains('`') => None,
            None => after.lines().next().and_then(|line| Some(line.split_once('=')?.0)),
        };
        match key.filter(|key| !cause.contains(&format!("`{}`", key.trim()))) {
            Some(key) => format!("line {number}: `{}`: {cause}", key.trim().escape_debug()),
            None => format!("line {number}: {cause}"),
        }
    }
}

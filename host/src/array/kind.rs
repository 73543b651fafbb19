//! The kinds of array: those that are built in, and those that a board file describes.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use bytesize::ByteSize;
use codelet_core::job::ALIGN;
use codelet_linker::MemoryMap;
use serde::Deserialize;
use toml::Spanned;

use crate::Error;

/// A kind of array.
#[derive(Debug)]
pub struct Kind {
    /// What its units' names start with.
    pub name: String,
    /// How a placement names it.
    pub written: String,
    /// The built-in kind that it is, or is made from.
    pub base: &'static str,
    /// The bytes of its window.
    pub(super) window: u64,
    /// Those of them that are for tasks' buffers.
    pub buffer_bytes: usize,
    /// The size of each unit's local memory, or 0.
    pub local_bytes: usize,
    /// `None` for processes.
    pub(super) board: Option<Board>,
}

#[derive(Debug)]
pub struct Board {
    pub memory: MemoryMap,
    pub target: &'static str,
    pub emulator: &'static str,
    /// The command that installs the emulator.
    pub install: &'static str,
}

const BUILT_IN: [&str; 2] = ["process", "qemu-riscv64"];

const FORMAT: u32 = 1;
const LONGEST_FILE: u64 = 64 << 10;
const LEAST_MEMORY: u64 = 4 << 10;
const MOST_LOCAL: u64 = 8 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct BoardFile {
    format: Spanned<u32>,
    base: Spanned<String>,
    buffer_memory: Option<Spanned<ByteSize>>,
    local_memory: Option<Spanned<ByteSize>>,
}

impl Kind {
    /// The kind that a placement names: a built-in one, a file, or one in `boards/`.
    pub fn find(name: &str) -> Result<Self, String> {
        if let Some(kind) = Self::built_in(name) {
            return Ok(kind);
        }
        let is_path = name.to_ascii_lowercase().ends_with(".toml");
        let path = if is_path {
            PathBuf::from(name)
        } else {
            PathBuf::from(format!("boards/{name}.toml"))
        };
        if !is_path && !path.is_file() {
            return Err(format!(
                "the kinds of unit are threads, {}, and board files",
                BUILT_IN.join(", ")
            ));
        }
        let kind = Self::read(&path).map_err(|cause| format!("{}: {cause}", path.display()))?;
        Ok(Self { written: name.into(), ..kind })
    }

    fn built_in(name: &str) -> Option<Self> {
        let base = BUILT_IN.into_iter().find(|&known| known == name)?;
        let board = (base != "process").then_some(Board {
            memory: codelet_linker::QEMU_RISCV64,
            target: "riscv64gc-unknown-none-elf",
            emulator: "qemu-system-riscv64",
            install: "apt-get install qemu-system-misc",
        });
        let (window, buffer_bytes) =
            board.as_ref().map_or((3 << 30, 1 << 30), |board| (board.memory.window, 256 << 20));
        Some(Self {
            name: base.into(),
            written: base.into(),
            base,
            window,
            buffer_bytes,
            local_bytes: 0,
            board,
        })
    }

    fn read(path: &Path) -> Result<Self, String> {
        let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
        if name == "threads" || name == "host" {
            return Err(format!("a board cannot be named `{name}`"));
        }
        let mut text = String::new();
        let decoder = |file| encoding_rs_io::DecodeReaderBytes::new(file).take(LONGEST_FILE + 1);
        let size = File::open(path).and_then(|file| decoder(file).read_to_string(&mut text));
        if size.map_err(|cause| cause.to_string())? as u64 > LONGEST_FILE {
            return Err(format!("a board file has at most {LONGEST_FILE} bytes"));
        }
        let file: BoardFile =
            toml::from_str(&text).map_err(|cause| cause.to_string().trim_end().to_owned())?;
        let at = |span: std::ops::Range<usize>, cause: String| {
            format!("line {}: {cause}", 1 + text[..span.start].matches('\n').count())
        };
        if *file.format.get_ref() != FORMAT {
            return Err(at(
                file.format.span(),
                format!("this version reads only `format = {FORMAT}`"),
            ));
        }
        let unknown = || at(file.base.span(), format!("`base` is one of {}", BUILT_IN.join(", ")));
        let base = Self::built_in(file.base.get_ref()).ok_or_else(unknown)?;
        let size = |key: &str, size: Option<Spanned<ByteSize>>, most: u64| match size {
            Some(size) if !(LEAST_MEMORY..=most).contains(&size.get_ref().0) => Err(at(
                size.span(),
                format!("`{key}` is from {} to {}", ByteSize(LEAST_MEMORY), ByteSize(most)),
            )),
            size => Ok(size.map(|size| size.get_ref().0 as usize / ALIGN * ALIGN)),
        };
        // The rest of the window is for mailboxes and calls.
        let buffer_bytes = size("buffer-memory", file.buffer_memory, base.window / 8 * 7)?;
        let local_bytes = size("local-memory", file.local_memory, MOST_LOCAL)?.unwrap_or(0);
        Ok(Self {
            name,
            buffer_bytes: buffer_bytes.unwrap_or(base.buffer_bytes),
            local_bytes,
            ..base
        })
    }

    pub fn is_process(&self) -> bool {
        self.board.is_none()
    }

    pub(super) fn error(&self, cause: impl ToString) -> Error {
        Error::Board { board: self.name.clone(), cause: cause.to_string() }
    }
}

//! The kernel's attributes, with errors that name them.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

/// What is in a directory, in order. A class whose driver is not loaded has nothing.
pub fn list(directory: impl AsRef<Path>) -> Vec<PathBuf> {
    let entries = fs::read_dir(directory).into_iter().flatten().flatten();
    let mut paths = Vec::from_iter(entries.map(|entry| entry.path()));
    paths.sort();
    paths
}

pub fn read(path: &Path) -> io::Result<String> {
    let text = fs::read_to_string(path).map_err(|cause| blame("read", path, cause))?;
    Ok(text.trim_end().into())
}

/// It returns when the kernel has acted on it.
pub fn write(path: &Path, text: &str) -> io::Result<()> {
    let written =
        File::options().write(true).open(path).and_then(|mut it| it.write(text.as_bytes()));
    written.map(drop).map_err(|cause| blame(&format!("write `{text}` to"), path, cause))
}

pub fn blame(verb: &str, path: &Path, cause: io::Error) -> io::Error {
    let advice = match cause.kind() {
        ErrorKind::PermissionDenied => ": run as root, or have udev give it to your user",
        _ => "",
    };
    io::Error::new(cause.kind(), format!("cannot {verb} {}: {cause}{advice}", path.display()))
}

//! Files that a command writes, which appear whole or not at all.

use std::collections::HashSet;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::prelude::rust_2024::*;

use tempfile::{Builder, NamedTempFile};

use super::Failure;

/// A file that can be written. What is there stays until it is [kept](Written::keep).
pub struct Output(PathBuf);

/// An [`Output`]'s contents, under another name. Dropping it removes them.
#[must_use = "it does not replace the file until it is kept"]
pub struct Written<'a>(&'a Path, Option<(NamedTempFile, PathBuf)>);

impl Output {
    /// Checks the path, so that no work is done for a result that has nowhere to go.
    pub fn new(path: &Path) -> Result<Self, Failure> {
        Ok(Self::all([path])?.remove(0))
    }

    /// The same for several, no two of which may be one file.
    pub fn all<'a>(paths: impl IntoIterator<Item = &'a Path>) -> Result<Vec<Self>, Failure> {
        let mut seen = HashSet::new();
        let open = |path: &Path| {
            let output = Self(path.into());
            let draft =
                output.draft().map_err(|cause| Failure::bad_input(unwritable(path, cause)))?;
            match draft.is_none_or(|(_, place)| seen.insert(place)) {
                true => Ok(output),
                false => Err(Failure::bad_input(format_args!("{path:?} would be written twice"))),
            }
        };
        paths.into_iter().map(open).collect()
    }

    /// A new file, and the path that it is to have. `None` for a pipe, a device, or an open file.
    fn draft(&self) -> io::Result<Option<(NamedTempFile, PathBuf)>> {
        let old = fs::metadata(&self.0).ok();
        if old.as_ref().is_some_and(|old| old.is_dir())
            || self.0.as_os_str().as_encoded_bytes().ends_with(b"/")
        {
            return Err(io::ErrorKind::IsADirectory.into());
        }
        let is_open =
            ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"].map(|it| self.0.starts_with(it));
        if old.as_ref().is_some_and(|old| !old.is_file() || is_open.contains(&true)) {
            return Ok(None);
        }
        // A link stays one.
        let path = fs::canonicalize(&self.0).or_else(|_| std::path::absolute(&self.0))?;
        let mut builder = Builder::new();
        builder.prefix(".codelet-").permissions(Permissions::from_mode(0o666));
        // Its own errors would name the draft.
        let directory = fs::canonicalize(path.parent().unwrap_or(&path))?;
        let draft = builder.tempfile_in(directory).map_err(|cause| cause.kind())?;
        if let Some(old) = old {
            // Renaming would replace even a file that is read-only.
            File::options().write(true).open(&path)?;
            draft.as_file().set_permissions(old.permissions())?;
        }
        Ok(Some((draft, path)))
    }

    /// Has `write` make the contents.
    pub fn write(
        &self,
        write: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> Result<Written<'_>, Failure> {
        let written = self.draft().and_then(|draft| {
            match &draft {
                Some((draft, _)) => write(&mut draft.as_file()),
                None => write(&mut File::options().append(true).open(&self.0)?),
            }?;
            Ok(Written(&self.0, draft))
        });
        written.map_err(|cause| Failure::failed(unwritable(&self.0, cause)))
    }
}

impl Written<'_> {
    /// Puts it in its place.
    pub fn keep(self) -> Result<(), Failure> {
        let kept = self.1.map(|(draft, path)| draft.persist(path)).transpose();
        kept.map(drop).map_err(|cause| Failure::failed(unwritable(self.0, cause.error)))
    }
}

fn unwritable(path: &Path, cause: io::Error) -> String {
    std::format!("cannot write {path:?}: {cause}")
}

//! The one secret that a lab's machines share.

use std::fs::{self, File, OpenOptions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::{fmt, io};

use codelet_linker::document::{Document, FORMAT};
use serde::{Deserialize, Serialize};

use super::tls::{self, Credentials};
use crate::Error;

/// The seed of an Ed25519 key pair.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Secret(#[serde(with = "hex")] pub [u8; 32]);

#[derive(Deserialize)]
struct Versioned {
    #[serde(rename = "format")]
    _format: u32,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct KeyFile {
    #[serde(rename = "format")]
    _format: u32,
    secret: Secret,
}

/// What both ends of a link must hold. Nothing else is trusted.
#[derive(Clone)]
pub struct Key {
    pub(super) secret: Secret,
    pub(super) credentials: Arc<Credentials>,
}

impl Key {
    /// A new key, which is in no file.
    pub fn generate() -> io::Result<Self> {
        tls::random().map(Secret).map(Self::from_secret)
    }

    pub(super) fn from_secret(secret: Secret) -> Self {
        Self { secret, credentials: Arc::new(Credentials::new(&secret.0)) }
    }

    /// Writes a new key to a file that only its owner can read. It never replaces one.
    pub fn create(path: &Path) -> Result<Self, Error> {
        let key = Self::generate().map_err(|cause| Error::System(cause.to_string()))?;
        let text = format!(
            "# A codelet key. Whoever can read it can use every node that has it.\n\
             format = {FORMAT}\nsecret = \"{}\"\n",
            hex::encode(key.secret.0)
        );
        let unwritable = |cause: io::Error| match cause.kind() {
            ErrorKind::AlreadyExists => format!("{path:?} exists, and a key is never overwritten"),
            _ => format!("cannot write {path:?}: {cause}"),
        };
        let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(path);
        let mut file = file.map_err(|cause| Error::Placement(unwritable(cause)))?;
        file.write_all(text.as_bytes()).and_then(|()| file.sync_all()).map_err(|cause| {
            // Half a key would only stand in the way of a whole one.
            let _ = fs::remove_file(path);
            Error::System(unwritable(cause))
        })?;
        Ok(key)
    }

    /// Reads a key, unless its file is open to other users.
    pub fn read(path: &Path) -> Result<Self, Error> {
        let refusal = |cause| Error::Placement(format!("cannot use the key {path:?}: {cause}"));
        read_secret(path).map(Self::from_secret).map_err(refusal)
    }
}

fn read_secret(path: &Path) -> Result<Secret, String> {
    let file = File::open(path).map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => "there is no such file; `codelet key new` writes one".into(),
        _ => cause.to_string(),
    })?;
    let mode = file.metadata().map_err(|cause| cause.to_string())?.permissions().mode() & 0o777;
    let document = Document::read(file)?;
    // A parser's message may quote the secret.
    let damaged = |_| "it is not as `codelet key new` wrote it".to_owned();
    document.parse::<Versioned>().map_err(damaged)?;
    document.check_format()?;
    let KeyFile { secret, .. } = document.parse().map_err(damaged)?;
    match mode & 0o077 {
        0 => Ok(secret),
        _ => Err(format!("its mode is {mode:o}, which lets other users in: `chmod 600` it")),
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Key").finish_non_exhaustive()
    }
}

//! Reading other people's files, up to a size.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

/// A file that is refused if it is too long: at once if it has a size, and a pipe when it gets there.
pub struct Limited {
    file: File,
    read: u64,
    limit: u64,
}

impl Limited {
    pub fn open(path: &Path, limit: u64) -> io::Result<Self> {
        let limited = Self { file: File::open(path)?, read: 0, limit };
        limited.check(limited.file.metadata()?.len()).map(|()| limited)
    }

    pub fn read_whole(path: &Path, limit: u64) -> io::Result<Vec<u8>> {
        let (mut limited, mut bytes) = (Self::open(path, limit)?, Vec::new());
        bytes.try_reserve_exact(limited.file.metadata()?.len() as usize)?;
        limited.read_to_end(&mut bytes).map(|_| bytes)
    }

    fn check(&self, size: u64) -> io::Result<()> {
        let cause = || format!("it is longer than the limit of {} bytes", self.limit);
        if size <= self.limit {
            Ok(())
        } else {
            Err(io::Error::new(ErrorKind::FileTooLarge, cause()))
        }
    }
}

impl Read for Limited {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.file.read(buffer)?;
        self.read += count as u64;
        self.check(self.read).map(|()| count)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stream_with_no_end_is_refused_at_the_limit() {
        let error = Limited::read_whole("/dev/zero".as_ref(), 1000).unwrap_err();
        assert_eq!(error.to_string(), "it is longer than the limit of 1000 bytes");
    }
}

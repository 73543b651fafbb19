//! Keeps a plane of any kind busy for exactly as long as a test likes.

use core::sync::atomic::{AtomicU32, Ordering::SeqCst};

/// The address, as its plane sees it, of two words that the test shares with that plane. On
/// another machine it may be the number of a file that has them.
#[codelet::value]
#[derive(Clone, Copy)]
pub struct Latch(pub u64);

impl Latch {
    /// Sets the first word, and returns once the second is set.
    pub fn pass(self) {
        #[cfg(not(target_os = "none"))]
        if self.0 & filed::MARK != 0 {
            return self.pass_in_file();
        }
        // SAFETY: the test keeps the words until its plane is done with them.
        let [is_reached, is_open] = unsafe { self.words() };
        is_reached.store(1, SeqCst);
        while is_open.load(SeqCst) == 0 {
            #[cfg(not(target_os = "none"))]
            std::thread::sleep(core::time::Duration::from_micros(100));
        }
    }

    /// # Safety
    /// The address is this address space's, and the words are still there.
    pub unsafe fn words<'a>(self) -> &'a [AtomicU32; 2] {
        // SAFETY: the caller's.
        unsafe { &*core::ptr::with_exposed_provenance(self.0 as usize) }
    }
}

#[cfg(not(target_os = "none"))]
mod filed {
    use std::fs::File;
    use std::os::unix::fs::FileExt;
    use std::path::PathBuf;

    use super::Latch;

    /// No address has this bit.
    pub const MARK: u64 = 1 << 63;

    impl Latch {
        /// A latch, and the file that it needs.
        pub fn in_file(number: u64) -> (Self, PathBuf) {
            let name = std::format!("codelet-latch-{:x}", number | MARK);
            (Self(number | MARK), std::env::temp_dir().join(name))
        }

        /// Whether a word in a file is set.
        pub fn is_set(file: &File, at: u64) -> bool {
            let mut byte = [0];
            file.read_exact_at(&mut byte, at).unwrap();
            byte != [0]
        }

        pub(super) fn pass_in_file(self) {
            let file =
                File::options().read(true).write(true).open(Self::in_file(self.0).1).unwrap();
            file.write_all_at(&[1], 0).unwrap();
            while !Self::is_set(&file, 4) {
                std::thread::sleep(core::time::Duration::from_micros(100));
            }
        }
    }
}

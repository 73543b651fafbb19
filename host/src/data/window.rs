//! Memory that is shared with child processes, and has no name in the file system.

use std::fs::File;
use std::io;
use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use codelet_objects::Block;
use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};

/// The only memory that the host shares with an array.
#[derive(Clone)]
pub struct Window(Arc<MmapRaw>);

impl Window {
    /// Makes a file of `size` bytes that cannot shrink, and maps `part` of it.
    pub fn new(size: u64, part: Range<u64>) -> io::Result<(File, Self)> {
        let file = memory_file("codelet-ram")?;
        file.set_len(size)?;
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
        let mut options = MmapOptions::new();
        let map =
            options.offset(part.start).len((part.end - part.start) as usize).map_raw(&file)?;
        Ok((file, Self(Arc::new(map))))
    }

    /// Maps all of a file that `new` has made.
    pub fn open(file: &File) -> io::Result<Self> {
        Ok(Self(Arc::new(MmapRaw::map_raw(file)?)))
    }

    /// Zeroes `size` bytes at word `at`, and makes a block of them.
    ///
    /// # Safety
    /// Nothing else uses those bytes until `owner` is dropped. `at` is even.
    pub unsafe fn block(&self, at: usize, size: usize, owner: impl Send + Sync + 'static) -> Block {
        let start = NonNull::from(&self[at..at + size.div_ceil(4)]).cast::<u8>();
        // SAFETY: the bytes are within the mapping, which the block keeps, and are the caller's.
        unsafe {
            start.write_bytes(0, size);
            Block::new(NonNull::slice_from_raw_parts(start, size), Box::new((owner, self.clone())))
        }
    }
}

impl Deref for Window {
    type Target = [AtomicU32];

    #[inline]
    fn deref(&self) -> &[AtomicU32] {
        // SAFETY: the mapping is page-aligned and lives as long as `self`, its file is sealed
        // against shrinking, and atomics may change under us.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 4) }
    }
}

pub fn memory_file(name: &str) -> io::Result<File> {
    Ok(memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?.into())
}

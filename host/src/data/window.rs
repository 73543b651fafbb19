//! Memory that is shared with an array: a file that has no name, or a device's.

use std::fs::File;
use std::io;
use std::mem::ManuallyDrop;
use std::ops::{Deref, Range};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use codelet_objects::Block;
use memmap2::{MmapMut, MmapOptions, MmapRaw};
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, memfd_create};

/// The only memory that the host shares with an array.
#[derive(Clone)]
pub struct Window {
    map: Arc<MmapRaw>,
    /// Whether it takes only [aligned](super::copy) accesses, and so cannot be lent as a slice.
    pub is_device: bool,
}

impl Window {
    /// Makes a file of `size` bytes that cannot shrink, and maps `part` of it.
    pub fn new(size: u64, part: Range<u64>) -> io::Result<(File, Self)> {
        let file = memory_file("codelet-ram")?;
        file.set_len(size)?;
        fcntl_add_seals(&file, SealFlags::SHRINK | SealFlags::SEAL)?;
        let mut options = MmapOptions::new();
        let map =
            options.offset(part.start).len((part.end - part.start) as usize).map_raw(&file)?;
        Ok((file, Self { map: Arc::new(map), is_device: false }))
    }

    /// Maps all of a file that `new` has made.
    pub fn open(file: &File) -> io::Result<Self> {
        Ok(Self { map: Arc::new(MmapRaw::map_raw(file)?), is_device: false })
    }

    /// Takes a device's memory, from the start of a page.
    pub fn of_device(map: MmapRaw) -> Self {
        Self { map: Arc::new(map), is_device: true }
    }

    /// Swaps the memory for a private copy, at the same address, so that it can be used afresh. A
    /// store that another thread makes meanwhile may be lost, but the units have stopped, so only
    /// what they wrote still matters.
    pub fn retire(&self) {
        let (place, size) = (self.map.as_mut_ptr().cast::<libc::c_void>(), self.map.len());
        let copy = MmapMut::map_anon(size).expect("there is memory for a copy of the window");
        let mut copy = ManuallyDrop::new(copy);
        for (bytes, word) in copy.as_chunks_mut().0.iter_mut().zip(self.iter()) {
            *bytes = word.load(Relaxed).to_ne_bytes();
        }
        let (copy, flags) = (copy.as_mut_ptr(), libc::MREMAP_MAYMOVE | libc::MREMAP_FIXED);
        // SAFETY: the copy takes the mapping's place in one step, and so stays `self`'s to unmap.
        let moved = unsafe { libc::mremap(copy.cast(), size, size, flags, place) };
        assert_eq!(moved, place, "cannot retire a window: {}", io::Error::last_os_error());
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
        // SAFETY: the mapping is page-aligned and lives as long as `self`, its file cannot
        // shrink, and atomics may change under us.
        unsafe { std::slice::from_raw_parts(self.map.as_ptr().cast(), self.map.len() / 4) }
    }
}

pub fn memory_file(name: &str) -> io::Result<File> {
    Ok(memfd_create(name, MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING)?.into())
}

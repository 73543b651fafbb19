//! A UIO device: its memories, which are found by their physical addresses, and its interrupt.

use std::fs::{File, TryLockError};
use std::io::{self, Read, Write};
use std::ops::Range;
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use codelet_linker::board::Store;
use memmap2::{MmapOptions, MmapRaw};

use super::sysfs;
use crate::data::Window;

const CLASS: &str = "/sys/class/uio";

/// It is this program's alone until it is dropped.
pub struct Device {
    pub path: PathBuf,
    file: File,
    /// Each map's physical addresses.
    maps: Vec<Range<u64>>,
}

/// A store to a device's register.
pub struct Register {
    map: MmapRaw,
    offset: usize,
    value: u32,
}

fn maps(device: &Path) -> io::Result<Vec<Range<u64>>> {
    let range = |map: PathBuf| {
        let number = |attribute| {
            let text = sysfs::read(&map.join(attribute))?;
            u64::from_str_radix(text.trim_start_matches("0x"), 16).map_err(io::Error::other)
        };
        let start = number("addr")?;
        Ok(start..start.saturating_add(number("size")?))
    };
    // There are at most five, so their names sort as their numbers do.
    sysfs::list(device.join("maps")).into_iter().map(range).collect()
}

impl Device {
    /// Opens the one that has a map at `origin`.
    pub fn claim(origin: u64) -> io::Result<Self> {
        for directory in sysfs::list(CLASS) {
            let maps = maps(&directory)?;
            if !maps.iter().any(|map| map.start == origin) {
                continue;
            }
            let path = Path::new("/dev").join(directory.file_name().unwrap_or_default());
            let file = File::options().read(true).write(true).open(&path);
            let file = file.map_err(|cause| sysfs::blame("open", &path, cause))?;
            return match file.try_lock() {
                Ok(()) => Ok(Self { path, file, maps }),
                Err(TryLockError::Error(cause)) => Err(sysfs::blame("lock", &path, cause)),
                Err(TryLockError::WouldBlock) => {
                    Err(io::Error::other(format!("another universe is using {}", path.display())))
                }
            };
        }
        Err(io::Error::other(format!(
            "no UIO device has a map at {origin:#x}, for the window: check the device tree, and \
             `modprobe uio_pdrv_genirq of_id=generic-uio`"
        )))
    }

    /// Maps from the start of the map that has `addresses` to their end.
    fn map(&self, addresses: Range<u64>, what: &str) -> io::Result<MmapRaw> {
        let Range { start, end } = addresses;
        let index = self.maps.iter().position(|map| map.start <= start && end <= map.end);
        let index = index.ok_or_else(|| {
            let path = self.path.display();
            io::Error::other(format!("no map of {path} has {what}, from {start:#x} to {end:#x}"))
        })?;
        // SAFETY: it only reads a setting.
        let page = unsafe { libc::sysconf(libc::_SC_PAGESIZE) };
        // The offset is no place in the file: it says which map is meant.
        let (offset, size) = (index as u64 * page as u64, end - self.maps[index].start);
        let map = MmapOptions::new().offset(offset).len(size as usize).map_raw(&self.file);
        map.map_err(|cause| sysfs::blame("map", &self.path, cause))
    }

    /// `origin` is the one that it was claimed by.
    pub fn window(&self, origin: u64, size: u64) -> io::Result<Window> {
        self.map(origin..origin.saturating_add(size), "the window").map(Window::of_device)
    }

    pub fn registers(&self, stores: impl Iterator<Item = Store>) -> io::Result<Vec<Register>> {
        let register = |Store { address, value }| {
            let map = self.map(address..address.saturating_add(4), "a doorbell's register")?;
            Ok(Register { offset: map.len() - 4, map, value })
        };
        stores.map(register).collect()
    }

    /// The driver disables it each time that it comes.
    pub fn enable_interrupt(&self) -> io::Result<()> {
        (&self.file).write_all(&1_u32.to_ne_bytes()).map_err(|cause| {
            sysfs::blame("enable the interrupt that the device tree must give", &self.path, cause)
        })
    }

    /// For a device that is readable.
    pub fn take_interrupt(&self) -> io::Result<()> {
        (&self.file).read_exact(&mut [0; 4])
    }
}

impl AsFd for Device {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.file.as_fd()
    }
}

impl Drop for Device {
    fn drop(&mut self) {
        // Closing would not end the lock while a register is mapped.
        let _ = self.file.unlock();
    }
}

impl Register {
    /// Makes the store, once every earlier access has ended.
    pub fn store(&self) {
        await_stores();
        // SAFETY: it is within the mapping, and the board's file has been checked for its alignment.
        unsafe { self.map.as_mut_ptr().add(self.offset).cast::<u32>().write_volatile(self.value) }
    }
}

/// Rust's fences order only what the application cores see of each other, and a doorbell must not
/// overtake its mail on the way to another.
pub fn await_stores() {
    // SAFETY: a barrier changes no state.
    #[cfg(any(target_arch = "aarch64", target_arch = "arm"))]
    unsafe {
        std::arch::asm!("dsb sy", options(nostack, preserves_flags))
    };
}

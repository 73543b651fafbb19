//! Rectangles of a buffer in memory of their own, and packing any rows to be sent.

use std::ptr::NonNull;

use codelet_core::area::Area;
use codelet_core::loan::Rows;

use super::spares;
use crate::graph::Room;

/// A packed copy of an area of a buffer. Once it is shared it never changes.
pub struct Blob {
    pub area: Area,
    rows: Rows,
    room: Room,
}

// SAFETY: `rows` points into the room, which it owns, and they are written only through `&mut`.
unsafe impl Send for Blob {}
// SAFETY: as above.
unsafe impl Sync for Blob {}

const MISFIT: &str = "another machine sent data that does not fit its description";

impl Blob {
    pub fn zeroed(area: Area) -> Result<Self, String> {
        Self::new(area, |old| old.fill(0))
    }

    /// For a caller who will write all of it. Until then it may have another stock's bytes.
    pub fn unwritten(area: Area) -> Result<Self, String> {
        Self::new(area, |_| ())
    }

    fn new(area: Area, erase: impl FnOnce(&mut [u8])) -> Result<Self, String> {
        let mut room = Room::new(area.contains(area).then(|| area.bytes()).ok_or(MISFIT)?);
        match spares::take(room.size) {
            Some(spare) => {
                room = spare;
                erase(room.bytes());
            }
            None => room.fill()?,
        }
        let rows = Rows::packed(room.rows().start, area.rows() as usize, area.row_bytes() as usize);
        Ok(Self { area, rows, room })
    }

    pub fn of(area: Area, bytes: &[u8]) -> Result<Self, String> {
        let mut blob = Self::unwritten(area)?;
        blob.unpack(area, bytes).map(|()| blob)
    }

    /// Where it keeps an area of its buffer. They can be written while it is borrowed mutably.
    pub fn rows(&self, area: Area) -> Result<Rows, String> {
        let rows = self.area.contains(area).then(|| self.rows.part(area.from_corner_of(self.area)));
        Ok(rows.ok_or(MISFIT)?)
    }

    pub fn pack(&self, area: Area, bytes: &mut Vec<u8>) -> Result<(), String> {
        // SAFETY: they are its own, and nothing writes them while it is shared.
        self.rows(area).map(|rows| unsafe { pack(rows, bytes) })
    }

    pub fn pack_all(&self, bytes: &mut Vec<u8>) {
        self.pack(self.area, bytes).expect("it has its own area");
    }

    pub fn unpack(&mut self, area: Area, bytes: &[u8]) -> Result<(), String> {
        // SAFETY: they are its own, and it is borrowed mutably.
        unsafe { unpack(bytes, self.rows(area)?) }
    }

    pub fn copy_from(&mut self, other: &Self, area: Area) -> Result<(), String> {
        // SAFETY: each has its own rows, and this is borrowed mutably.
        unsafe { other.rows(area)?.copy_to(self.rows(area)?) };
        Ok(())
    }
}

impl Drop for Blob {
    fn drop(&mut self) {
        spares::keep(std::mem::replace(&mut self.room, Room::new(0)));
    }
}

/// Adds rows to `bytes`.
///
/// # Safety
/// They can be read.
pub unsafe fn pack(rows: Rows, bytes: &mut Vec<u8>) {
    bytes.reserve(rows.count * rows.bytes);
    // SAFETY: the caller's.
    (0..rows.count).for_each(|row| bytes.extend_from_slice(unsafe { rows.row(row).as_ref() }));
}

/// Fills rows from what [`pack`] made.
///
/// # Safety
/// They can be written.
pub unsafe fn unpack(bytes: &[u8], rows: Rows) -> Result<(), String> {
    (bytes.len() as u64 == rows.area().bytes()).then_some(()).ok_or(MISFIT)?;
    // SAFETY: the bytes are that many, and only read. The caller vouches for the rows.
    unsafe { Rows::packed(NonNull::from(bytes).cast(), rows.count, rows.bytes).copy_to(rows) };
    Ok(())
}

//! One plane's objects. Only that plane touches them, so they need no lock.

use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::any::Any;

use super::Erased;
use crate::bytes::Bytes;
use crate::message::Address;
use crate::pointer::{MAX_REGION, MAX_REGIONS};
use crate::{CallError, Fault, sys};

struct Entry {
    /// Never 0, so that the default address names nothing.
    generation: u32,
    holds: u32,
    /// `None` while the entry is free.
    object: Option<Erased>,
}

/// Stands for an object whose method panicked.
struct Poison(String);

/// Stands for the region of this generation.
struct Deed(u32);

#[derive(Default)]
pub struct Objects {
    entries: Vec<Entry>,
    free: Vec<u32>,
    regions: BTreeMap<u32, Bytes>,
    last_region: u32,
    is_cleared: bool,
    /// How many calls have come.
    pub served: u64,
    /// The object that a method is changing.
    pub in_use: Option<Address>,
}

impl Objects {
    /// Makes sure that `insert` finds room for an object of this size.
    pub fn reserve(&mut self, size: usize) -> Result<(), CallError> {
        let is_full = self.free.is_empty() && self.entries.len() == self.entries.capacity();
        let growth = if is_full { 2 * size_of_val(&self.entries[..]) } else { 0 };
        sys::admit(size + growth)?;
        if is_full {
            let room = self.entries.try_reserve(1);
            let room = room.and_then(|()| self.free.try_reserve(self.entries.capacity()));
            room.map_err(|_| sys::heap_full(size + growth))?;
        }
        Ok(())
    }

    /// Keeps an object, with one hold on it.
    pub fn insert(&mut self, object: Erased) -> Address {
        let index = self.free.pop().unwrap_or_else(|| {
            self.entries.push(Entry { generation: 1, holds: 0, object: None });
            self.entries.len() as u32 - 1
        });
        let entry = &mut self.entries[index as usize];
        (entry.holds, entry.object) = (1, Some(object));
        Address { index, generation: entry.generation }
    }

    #[inline]
    fn entry(&mut self, address: Address) -> Option<&mut Entry> {
        let entry = self.entries.get_mut(address.index as usize)?;
        (entry.generation == address.generation && entry.object.is_some()).then_some(entry)
    }

    /// Fails if an object is gone.
    pub fn check(&mut self, address: Address) -> Result<(), CallError> {
        let is_cleared = self.is_cleared;
        let object = self.entry(address).and_then(|entry| entry.object.as_mut());
        let object = object.ok_or(if is_cleared { CallError::Closed } else { CallError::Stale })?;
        match object.get() {
            Some(Poison(cause)) => Err(CallError::Poisoned { cause: cause.clone() }),
            None => Ok(()),
        }
    }

    #[inline(always)]
    pub fn get_as<T: Any>(&mut self, address: Address) -> Option<&mut T> {
        self.entry(address)?.object.as_mut()?.get()
    }

    /// Why `get_as` found nothing.
    #[cold]
    pub fn absence(&mut self, address: Address) -> Fault {
        sys::in_runtime(|| self.check(address).err().unwrap_or_else(CallError::malformed).into())
    }

    /// Takes an object away, so that every handle to it is stale.
    pub fn remove(&mut self, address: Address) -> Option<Erased> {
        let entry = self.entry(address)?;
        let mut object = entry.object.take()?;
        // An entry whose generations have run out is never used again.
        if let Some(next) = entry.generation.checked_add(1) {
            entry.generation = next;
            self.free.push(address.index);
        }
        if let Some(Deed(generation)) = object.get() {
            self.regions.remove(generation);
        }
        Some(object)
    }

    pub fn hold(&mut self, address: Address) {
        if let Some(entry) = self.entry(address) {
            entry.holds = entry.holds.saturating_add(1);
        }
    }

    pub fn release(&mut self, address: Address) {
        let Some(entry) = self.entry(address) else { return };
        entry.holds -= 1;
        if entry.holds == 0 {
            destroy(self.remove(address));
        }
    }

    /// Takes away an object that may be half changed, and keeps the reason for its later callers.
    fn replace(&mut self, cause: &CallError) -> Option<Erased> {
        let address = self.in_use.take()?;
        self.entry(address)?.object.replace(Erased::new(Poison(cause.to_string())))
    }

    /// Drops the object in use, whose method has panicked.
    pub fn poison(&mut self, cause: &CallError) {
        destroy(self.replace(cause));
    }

    /// Leaves the object in use to the abandoned frames that borrow it.
    #[cold]
    pub fn abandon(&mut self, cause: &CallError) {
        core::mem::forget(self.replace(cause));
    }

    pub fn clear(&mut self) {
        self.is_cleared = true;
        for index in 0..self.entries.len() as u32 {
            let generation = self.entries[index as usize].generation;
            destroy(self.remove(Address { index, generation }));
        }
    }

    pub fn allocate(&mut self, size: u64) -> Result<Address, CallError> {
        if size > MAX_REGION || self.last_region == MAX_REGIONS {
            return Err(CallError::invalid(format_args!(
                "a plane makes at most {MAX_REGIONS} regions, of at most {MAX_REGION} bytes each"
            )));
        }
        self.reserve(size as usize)?;
        let mut bytes = Bytes::default();
        bytes.grow(size as usize)?;
        self.last_region += 1;
        sys::in_runtime(|| self.regions.insert(self.last_region, bytes));
        Ok(self.insert(Erased::new(Deed(self.last_region))))
    }

    pub fn region_of(&mut self, address: Address) -> Result<u32, Fault> {
        let generation = self.get_as::<Deed>(address).map(|deed| deed.0);
        generation.ok_or_else(|| self.absence(address))
    }

    pub fn range(&mut self, region: u32, start: u64, size: u64) -> Result<&mut [u8], CallError> {
        let bytes = self.regions.get_mut(&region).ok_or(CallError::Dangling)?.as_mut_slice();
        let (end, size) = (start.saturating_add(size), bytes.len() as u64);
        if end > size {
            return Err(CallError::OutOfBounds { start, end, size });
        }
        Ok(&mut bytes[start as usize..end as usize])
    }
}

impl Drop for Objects {
    fn drop(&mut self) {
        self.clear();
    }
}

fn destroy(object: Option<Erased>) {
    if let Err(cause) = sys::catch(|| drop(object)) {
        sys::warn(format_args!("dropping an object {cause}"));
    }
}

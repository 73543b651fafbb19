//! One plane's objects. Only that plane touches them, so they need no lock.

mod holds;

use alloc::boxed::Box;
use alloc::collections::BTreeMap;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::any::Any;

use super::Erased;
use super::published::Publication;
use crate::bytes::Bytes;
use crate::epoch::Life;
use crate::handle::Holder;
use crate::message::Address;
use crate::pointer::{MAX_REGION, MAX_REGIONS};
use crate::rejoin::News;
use crate::{CallError, Fault, sys};

struct Entry {
    /// Never 0, so that the default address names nothing.
    generation: u32,
    holds: u32,
    /// How many of them are those of, or from, each system that can end alone.
    mortal_holds: Vec<(Holder, u32)>,
    /// `None` while the entry is free.
    object: Option<Erased>,
}

/// Stands for an object whose method never returned.
struct Poison {
    cause: String,
    /// The object, if that method shares it for good, and cannot have changed it.
    remains: Option<&'static dyn Any>,
}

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
    /// The object that a method has borrowed, and whether that cannot change it.
    pub in_use: Option<(Address, bool)>,
    /// Whose calls are being served, and the owner's own address space.
    pub caller: Life,
    pub own: Life,
    /// `None` unless the plane outlives its universes.
    pub published: Option<Vec<Publication>>,
    /// The other systems that can end alone, each in its first life that has not ended.
    pub mortals: Vec<Life>,
    /// What the owner has yet to act on.
    pub news: Vec<News>,
    /// Hears of each region's generation before it is used.
    on_region: Option<Box<dyn Fn(u32)>>,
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

    /// Keeps an object, with one hold on it, which is the caller's.
    pub fn insert(&mut self, object: Erased) -> Address {
        let index = self.free.pop().unwrap_or_else(|| {
            self.entries.push(Entry {
                generation: 1,
                holds: 0,
                mortal_holds: Vec::new(),
                object: None,
            });
            self.entries.len() as u32 - 1
        });
        let entry = &mut self.entries[index as usize];
        (entry.holds, entry.object) = (0, Some(object));
        let address = Address { index, generation: entry.generation };
        self.hold(address, self.caller);
        address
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
            Some(Poison { cause, .. }) => Err(CallError::Poisoned { cause: cause.clone() }),
            None => Ok(()),
        }
    }

    #[inline(always)]
    pub fn get_as<T: Any>(&mut self, address: Address) -> Option<&mut T> {
        self.entry(address)?.object.as_mut()?.get()
    }

    /// What `&self` methods can still use of an object that `get_as` does not find.
    #[cold]
    pub fn remains<T: Any>(&mut self, address: Address) -> Option<&'static T> {
        self.get_as::<Poison>(address)?.remains?.downcast_ref()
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
        entry.mortal_holds = Vec::new();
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

    /// Takes away an object that may be half changed, and keeps the reason for its later callers.
    fn replace(&mut self, address: Address, cause: &CallError) -> Option<Erased> {
        self.entry(address)?
            .object
            .replace(Erased::new(Poison { cause: cause.to_string(), remains: None }))
    }

    /// Drops the object in use, whose method has panicked.
    pub fn poison(&mut self, cause: &CallError) {
        destroy(self.in_use.take().and_then(|(address, _)| self.replace(address, cause)));
    }

    /// Leaves the object in use to its abandoned method, whose borrow never ends. Others may go on
    /// sharing one that is steady.
    #[cold]
    pub fn abandon(&mut self, cause: &CallError) {
        let Some((address, is_steady)) = self.in_use.take() else { return };
        let known = self.get_as::<Poison>(address).map(|poison| poison.remains);
        let remains = known.unwrap_or_else(|| self.replace(address, cause).map(Erased::leak));
        if let Some(poison) = self.get_as::<Poison>(address) {
            poison.remains = remains.filter(|_| is_steady);
        }
    }

    pub fn count(&self) -> usize {
        self.entries.iter().filter(|entry| entry.object.is_some()).count()
    }

    /// Numbers regions from after `last`, so that no pointer of an earlier life's reaches one.
    pub fn count_regions_from(&mut self, last: u32, on_region: Box<dyn Fn(u32)>) {
        (self.last_region, self.on_region) = (last.min(MAX_REGIONS), Some(on_region));
    }

    /// Returns the last region's number, which is at least `least` from now on.
    pub fn skip_regions_to(&mut self, least: u32) -> u32 {
        self.last_region = self.last_region.max(least.min(MAX_REGIONS));
        self.last_region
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
        self.on_region.iter().for_each(|on_region| on_region(self.last_region));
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

#[cfg(test)]
mod tests {
    use super::{Erased, Objects};
    use crate::CallError;

    #[test]
    fn a_place_whose_generations_have_run_out_is_never_used_again() {
        let mut objects = Objects::default();
        let first = objects.insert(Erased::new(()));
        objects.remove(first);
        objects.entries[0].generation = u32::MAX - 1;
        let addresses = [(); 3].map(|()| {
            let address = objects.insert(Erased::new(()));
            objects.remove(address);
            address
        });
        let places = addresses.map(|address| (address.index, address.generation));
        assert_eq!(places, [(0, u32::MAX - 1), (0, u32::MAX), (1, 1)]);
        objects.insert(Erased::new(()));
        for old in addresses.into_iter().chain([first]) {
            assert_eq!(objects.check(old), Err(CallError::Stale));
        }
    }
}

//! Which bytes of a unit's local memory hold what. It keeps tiles for as long as there is room.

use crate::job::{ALIGN, MAX_STAGED, Place};

/// Names some rows of a copy in the window. Those never change, so a tile is never out of date.
pub type Tag = (Place, u64, u64);

/// One bit for the job in hand, and another for the next.
pub type Pin = u8;

struct Item {
    at: usize,
    size: usize,
    /// `None` unless it holds those rows.
    tag: Option<Tag>,
    pins: Pin,
    last_used: u64,
}

pub struct Stash {
    size: usize,
    /// In the order of their addresses.
    items: heapless::Vec<Item, { 4 * MAX_STAGED }>,
    clock: u64,
}

impl Stash {
    pub const fn new(size: usize) -> Self {
        Self { size, items: heapless::Vec::new(), clock: 0 }
    }

    /// Pins the item with this tag, and returns its offset. One that is to be written must be in
    /// no other use.
    pub fn find(&mut self, tag: Tag, pin: Pin, is_written: bool) -> Option<usize> {
        let is_it = |item: &&mut Item| item.tag == Some(tag) && !(is_written && item.pins != 0);
        let item = self.items.iter_mut().find(is_it)?;
        self.clock += 1;
        (item.pins, item.last_used) = (item.pins | pin, self.clock);
        item.tag.take_if(|_| is_written);
        Some(item.at)
    }

    /// Pins `size` bytes, and returns their offset. The least recently used items make room.
    pub fn allocate(&mut self, size: usize, pin: Pin) -> Option<usize> {
        let size = size.max(1).checked_next_multiple_of(ALIGN)?;
        loop {
            let starts = [0].into_iter().chain(self.items.iter().map(|item| item.at + item.size));
            let ends = self.items.iter().map(|item| item.at).chain([self.size]);
            let gap = starts.zip(ends).enumerate().find(|(_, (at, end))| end - at >= size);
            if let Some((index, (at, _))) = gap {
                self.clock += 1;
                let item = Item { at, size, tag: None, pins: pin, last_used: self.clock };
                if self.items.insert(index, item).is_ok() {
                    return Some(at);
                }
            }
            let free = self.items.iter().enumerate().filter(|(_, item)| item.pins == 0);
            let (oldest, _) = free.min_by_key(|(_, item)| item.last_used)?;
            self.items.remove(oldest);
        }
    }

    /// The bytes that are not pinned.
    pub fn room(&self) -> usize {
        let pinned = self.items.iter().filter(|item| item.pins != 0);
        self.size - pinned.map(|item| item.size).sum::<usize>()
    }

    /// Says what the item at this offset holds.
    pub fn name(&mut self, at: usize, tag: Tag) {
        self.items.iter_mut().filter(|item| item.at == at).for_each(|item| item.tag = Some(tag));
    }

    pub fn release(&mut self, pin: Pin) {
        self.items.iter_mut().for_each(|item| item.pins &= !pin);
        self.items.retain(|item| item.pins != 0 || item.tag.is_some());
    }

    /// Forgets all that is not pinned, since it may be in the way of a large item.
    pub fn empty(&mut self) {
        self.items.retain(|item| item.pins != 0);
    }
}

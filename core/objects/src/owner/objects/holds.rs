//! Who holds each object. The last hold's end drops it.

use alloc::vec::Vec;

use super::{Objects, destroy};
use crate::epoch::{Epoch, Life};
use crate::handle::Holder;
use crate::message::Address;
use crate::sys;

impl Objects {
    /// Registers a hold for the caller, or for one that the caller is sending a handle to. A holder
    /// that has ended gets none.
    pub fn hold(&mut self, address: Address, life: Life) {
        let (holder, has_ended) = (self.holder(life), self.has_ended(life));
        let is_mortal = self.is_mortal(holder);
        let Some(entry) = self.entry(address).filter(|_| !has_ended) else { return };
        entry.holds = entry.holds.saturating_add(1);
        match entry.mortal_holds.iter_mut().find(|(other, _)| *other == holder) {
            Some((_, holds)) => *holds = holds.saturating_add(1),
            None if is_mortal => sys::in_runtime(|| {
                entry.mortal_holds.reserve_exact(1);
                entry.mortal_holds.push((holder, 1));
            }),
            None => {}
        }
    }

    /// Undoes a `hold` of the same caller's.
    pub fn release(&mut self, address: Address, life: Life) {
        self.release_for(address, self.holder(life));
    }

    /// Makes a hold that `sender` registered its holder's own.
    pub fn accept(&mut self, address: Address, life: Life, sender: Life) {
        self.hold(address, life);
        self.release_for(address, Holder { life, sender: Some(sender) });
    }

    /// Ends the holds that `sender` registered, and that their holder has not accepted.
    pub fn settle(&mut self, life: Life, sender: Life) {
        for index in 0..self.entries.len() {
            self.end_holds_at(index, |holder| holder == Holder { life, sender: Some(sender) });
        }
    }

    /// Ends the holds of a system's lives before `next`, and returns whether that life can begin.
    pub fn bury_before(&mut self, next: Life) -> bool {
        let is_over = |life: Life| life.system == next.system && next.epoch.is_after(life.epoch);
        self.mortals.iter_mut().filter(|life| is_over(**life)).for_each(|life| *life = next);
        for index in 0..self.entries.len() {
            // Dropping an object is a user's code.
            _ = sys::guard(|| self.end_holds_at(index, |holder| is_over(holder.life)));
        }
        self.mortals.contains(&next)
    }

    /// Each holder that a sender which has ended may have sent a handle to, and that sender.
    pub fn doubts(&self) -> Vec<(Life, Life)> {
        let mut doubts = Vec::new();
        for (holder, _) in self.entries.iter().flat_map(|entry| &entry.mortal_holds) {
            let doubt = holder.sender.filter(|&it| self.has_ended(it)).map(|it| (holder.life, it));
            doubts.extend(doubt.filter(|doubt| !doubts.contains(doubt)));
        }
        doubts
    }

    fn holder(&self, life: Life) -> Holder {
        let is_sender = self.caller.system != 0 && ![life, self.own].contains(&self.caller);
        Holder { life, sender: is_sender.then_some(self.caller) }
    }

    fn living(&self, life: Life) -> Option<Epoch> {
        self.mortals.iter().find(|it| it.system == life.system).map(|it| it.epoch)
    }

    fn has_ended(&self, life: Life) -> bool {
        self.living(life).is_some_and(|living| living.is_after(life.epoch))
    }

    fn is_mortal(&self, holder: Holder) -> bool {
        holder.sender.is_some() || self.living(holder.life).is_some()
    }

    fn release_for(&mut self, address: Address, holder: Holder) {
        let is_mortal = self.is_mortal(holder);
        let Some(entry) = self.entry(address) else { return };
        match entry.mortal_holds.iter().position(|(other, _)| *other == holder) {
            Some(at) if entry.mortal_holds[at].1 > 1 => entry.mortal_holds[at].1 -= 1,
            Some(at) => _ = entry.mortal_holds.swap_remove(at),
            // It went with its holder.
            None if is_mortal => return,
            None => {}
        }
        self.end_holds(address, 1);
    }

    fn end_holds_at(&mut self, index: usize, is_over: impl Fn(Holder) -> bool) {
        let entry = &mut self.entries[index];
        let ended = entry.mortal_holds.extract_if(.., |(holder, _)| is_over(*holder));
        let holds = ended.fold(0, |sum: u32, (_, holds)| sum.saturating_add(holds));
        let address = Address { index: index as u32, generation: entry.generation };
        self.end_holds(address, holds);
    }

    fn end_holds(&mut self, address: Address, holds: u32) {
        let Some(entry) = self.entry(address) else { return };
        entry.holds = entry.holds.saturating_sub(holds);
        if entry.holds == 0 {
            destroy(self.remove(address));
        }
    }
}

//! The part of a window that is set aside for calls.
//!
//! ```text
//! | charter | each system's standing | a channel for each caller and owner ...
//!
//! a channel: | caller's line | owner's line | ring of calls | ring of replies |
//! a line:    | is polling | knocks | has a complaint | epoch | its complement |
//! ```
//!
//! A channel joins a system to a plane of another, when either is *inside*, that is, runs behind
//! this window. The host stands for all the systems outside.

use alloc::vec::Vec;
use core::ops::Range;

use codelet_core::memory::{LINE, Memory};
use codelet_core::window::{Layout, Mailbox};
use serde::{Deserialize, Serialize};

use crate::{Epoch, Roster};

/// What the host tells the systems behind a window.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Charter {
    /// The universe.
    pub roster: Roster,
    /// The systems inside. Their planes are the window's units, in order.
    pub inside: Range<u16>,
    /// Each system's epoch when this machine started. Those that are left out were in their first.
    pub births: Vec<Epoch>,
    /// Whether all ends have the operating system's barrier, so that only sleepers fence.
    pub has_barrier: bool,
}

/// Where one channel lies.
#[derive(Clone, Copy, Debug)]
pub struct Channel {
    /// The calling system.
    pub caller: u16,
    /// The plane that it calls.
    pub owner: u16,
    at: usize,
    slots: u32,
}

impl Channel {
    fn words(slots: u32) -> usize {
        2 * (LINE + Mailbox::words(slots))
    }

    /// The line that an end writes, and the ring that it sends on.
    pub(super) fn end(self, is_caller: bool) -> (usize, Mailbox) {
        let side = usize::from(!is_caller);
        let ring = self.at + 2 * LINE + side * Mailbox::words(self.slots);
        (self.at + side * LINE, Mailbox::new(ring, self.slots))
    }
}

impl Charter {
    /// The words that the charter and its channels take.
    pub fn words(&self) -> usize {
        self.head_words() + self.pairs().count() * Channel::words(self.roster.slots)
    }

    /// Writes the charter and empties its channels, whatever the memory held.
    pub fn format(&self, memory: &(impl Memory + ?Sized), layout: Layout) {
        let bytes = self.encode();
        memory.write(layout.calls(), &[bytes.len() as u32]);
        memory.copy_in(layout.calls() + 1, &bytes);
        memory.publish(self.news(layout), 0);
        for system in 0..self.roster.systems.len() as u16 {
            let birth = self.births.get(usize::from(system)).copied().unwrap_or_default();
            self.set_standing(memory, layout, system, (birth, false));
        }
        for (line, ring) in
            self.channels(layout).flat_map(|channel| [true, false].map(|end| channel.end(end)))
        {
            memory.write(line, &super::mail::FIRST_LINE);
            ring.format(memory, 0);
        }
    }

    /// Sets which life a system is in, and whether that has ended, and tells no one.
    pub fn set_standing(
        &self,
        memory: &(impl Memory + ?Sized),
        layout: Layout,
        system: u16,
        (epoch, has_ended): (Epoch, bool),
    ) {
        memory.publish(self.news(layout) + 1 + usize::from(system), epoch.0 | u32::from(has_ended));
    }

    /// Reads the charter that the host has written.
    pub fn read(memory: &(impl Memory + ?Sized), layout: Layout) -> Option<Self> {
        let [size] = memory.read(layout.calls());
        let mut bytes =
            alloc::vec![0; (size < layout.call_words.saturating_mul(4)).then_some(size)? as usize];
        memory.copy_out(layout.calls() + 1, &mut bytes);
        postcard::from_bytes(&bytes).ok()
    }

    /// The planes inside.
    pub fn units(&self) -> Range<u16> {
        self.roster.planes_of(self.inside.start).start
            ..self.roster.planes_of(self.inside.end - 1).end
    }

    /// Every channel.
    pub fn channels(&self, layout: Layout) -> impl Iterator<Item = Channel> {
        let (slots, first) = (self.roster.slots, layout.calls() + self.head_words());
        let places = (first..).step_by(Channel::words(slots));
        self.pairs().zip(places).map(move |((caller, owner), at)| Channel {
            caller,
            owner,
            at,
            slots,
        })
    }

    /// The word that counts the news. Each system's epoch follows it, plus 1 if that life has ended.
    pub(super) fn news(&self, layout: Layout) -> usize {
        layout.calls() + self.text_words()
    }

    fn pairs(&self) -> impl Iterator<Item = (u16, u16)> {
        (0..self.roster.systems.len() as u16).flat_map(move |caller| {
            let is_joined = move |&(_, home): &(u16, u16)| {
                home != caller && (self.inside.contains(&caller) || self.inside.contains(&home))
            };
            (0..).zip(self.roster.homes()).filter(is_joined).map(move |(owner, _)| (caller, owner))
        })
    }

    fn encode(&self) -> Vec<u8> {
        postcard::to_vec(self).expect("a charter can be encoded")
    }

    fn text_words(&self) -> usize {
        (1 + self.encode().len().div_ceil(4)).next_multiple_of(LINE)
    }

    fn head_words(&self) -> usize {
        self.text_words() + (1 + self.roster.systems.len()).next_multiple_of(LINE)
    }
}

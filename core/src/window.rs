//! The layout of the window: the only memory that the host shares with an array.
//!
//! ```text
//! | settings | identity | a presence for each endpoint | a ring for each pair | calls | jobs ...
//! ```
//!
//! Settings and identity open with the magic number and the version, and never move, so that any
//! two versions can tell that they differ.

use zerocopy::IntoBytes;

use crate::kernel::{Fingerprint, Image};
use crate::memory::{LINE, Memory};
use crate::package::{self, Endpoint};
use crate::ring::Ring;
use crate::sleep::Presence;

/// The version of the protocol.
pub const VERSION: u32 = 1;

/// The most units behind one window.
pub const MAX_UNITS: usize = 16;

const MAGIC: u32 = u32::from_le_bytes(*b"cdlt");
const SETTINGS: usize = 0;
const IDENTITY: usize = LINE;
const PRESENCES: usize = 2 * LINE;

/// The most calls that the host has outstanding with one unit.
pub const DEPTH: usize = 4;

/// Even if every outstanding call is delegated to one unit, none waits for a slot.
const SLOTS: u32 = (MAX_UNITS * DEPTH) as u32;

/// A ring of packages.
pub type Mailbox = Ring<{ package::WORDS }, true>;

/// What the host tells the firmware, from which the rest of the layout follows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layout {
    /// How many units serve.
    pub units: usize,
    /// How often an idle unit polls before it sleeps.
    pub polls: u32,
    /// The words that are set aside for calls on objects.
    pub call_words: u32,
    /// The bytes of each unit's local memory, or 0.
    pub local: u32,
}

impl Layout {
    /// Prepares a window, whatever it held, before the firmware starts.
    pub fn format(self, memory: &(impl Memory + ?Sized)) {
        memory.publish(IDENTITY, 0);
        for source in self.endpoints() {
            memory.publish(self.presence(source).at, 0);
            memory.publish(heartbeat_at(source), 0);
            memory.publish(self.keepsake(source), 0);
            for destination in self.endpoints() {
                self.mailbox(source, destination).format(memory, 0);
            }
        }
        let Self { units, polls, call_words, local } = self;
        memory.write(SETTINGS + 1, &[VERSION, units as u32, polls, call_words, local]);
        memory.publish(SETTINGS, MAGIC);
    }

    /// Leaves a window as if no host had prepared it.
    pub fn erase(memory: &(impl Memory + ?Sized)) {
        memory.publish(SETTINGS, 0);
    }

    /// Reads the settings, if a host of this version wrote them.
    pub fn read(memory: &(impl Memory + ?Sized)) -> Option<Self> {
        let is_formatted = memory.observe(SETTINGS) == MAGIC;
        let [version, units, polls, call_words, local] = memory.read(SETTINGS + 1);
        let layout = Self { units: units as usize, polls, call_words, local };
        let is_valid = is_formatted && version == VERSION && layout.units <= MAX_UNITS;
        (is_valid && layout.jobs() < memory.words()).then_some(layout)
    }

    /// The host, then each unit.
    pub fn endpoints(self) -> impl Iterator<Item = Endpoint> {
        (0..=self.units as u16).map(Endpoint)
    }

    /// Where an endpoint shows whether it sleeps.
    pub fn presence(self, endpoint: Endpoint) -> Presence {
        Presence { at: presence_at(endpoint) }
    }

    /// The one word of a unit's that the host hands on to the unit that takes its place.
    pub fn keepsake(self, endpoint: Endpoint) -> usize {
        presence_at(endpoint) + 2
    }

    /// The ring from one endpoint to another.
    pub fn mailbox(self, source: Endpoint, destination: Endpoint) -> Mailbox {
        let index = usize::from(destination.0) * (self.units + 1) + usize::from(source.0);
        Ring::new(self.mailbox_at(index), SLOTS)
    }

    /// Where the space for jobs starts. Before the first job, it holds the fingerprints.
    pub fn jobs(self) -> usize {
        self.calls().saturating_add(self.call_words as usize)
    }

    /// Where the words for calls on objects start.
    pub fn calls(self) -> usize {
        self.mailbox_at((self.units + 1).pow(2))
    }

    fn mailbox_at(self, index: usize) -> usize {
        PRESENCES + (self.units + 1) * LINE + index * Mailbox::words(SLOTS)
    }
}

const fn presence_at(endpoint: Endpoint) -> usize {
    PRESENCES + endpoint.0 as usize * LINE
}

/// It shares a line with the presence, which has the same writer.
pub(crate) const fn heartbeat_at(endpoint: Endpoint) -> usize {
    presence_at(endpoint) + 1
}

/// What the firmware tells the host when it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Identity {
    /// Its protocol's version. If that differs from the host's, nothing else can be read.
    pub version: u32,
    functions: u32,
}

impl Identity {
    /// Publishes this firmware's version and, if the host has the same, its fingerprints.
    pub fn publish(memory: &(impl Memory + ?Sized), layout: Option<Layout>, image: &Image) {
        if let Some(layout) = layout {
            for (index, function) in image.functions.iter().enumerate() {
                let hashes = [function.fingerprint, Fingerprint::of(function.name).0];
                memory.copy_in(layout.jobs() + 4 * index, hashes.as_bytes());
            }
        }
        memory.write(IDENTITY + 1, &[VERSION, image.functions.len() as u32]);
        memory.publish(IDENTITY, MAGIC);
    }

    /// Reads the identity, once the firmware has published it.
    pub fn read(memory: &(impl Memory + ?Sized)) -> Option<Self> {
        (memory.observe(IDENTITY) == MAGIC).then(|| {
            let [version, functions] = memory.read(IDENTITY + 1);
            Self { version, functions }
        })
    }

    /// For each entry of the firmware's function table: its fingerprint, and that of its name.
    pub fn fingerprints(
        self,
        memory: &(impl Memory + ?Sized),
        layout: Layout,
    ) -> impl Iterator<Item = [u64; 2]> {
        (layout.jobs()..memory.words() - 3)
            .step_by(4)
            .take(self.functions as usize)
            .map(|at| zerocopy::transmute!(memory.read::<4>(at)))
    }
}

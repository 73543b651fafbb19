//! A window with junk in it, as its host reads it: the identity, the packages, and the checks.

#![no_main]

use std::sync::Arc;
use std::sync::atomic::AtomicU32;

use codelet_core::mailbox::{Bells, Doorbell, Port};
use codelet_core::memory::{LINE, Memory};
use codelet_core::package::{Endpoint, Package, WORDS};
use codelet_core::window::{Identity, Layout};
use codelet_objects::link::{Charter, Switchboard};
use codelet_objects::{Roster, SystemEntry};

struct Deaf;

impl Doorbell for Deaf {
    fn ring(&self, _: Endpoint) {}
}

libfuzzer_sys::fuzz_target!(|input: ([u32; WORDS], Vec<(u16, u32)>)| {
    let (words, stores) = input;
    let system = |name: &str| SystemEntry {
        name: name.into(),
        planes: vec![name.into()],
        has_fixed_heaps: false,
    };
    let systems = ["host", "guest"].map(system).into();
    let roster = Roster { systems, slots: 2, functions: vec![1] };
    let charter = Charter { roster, inside: 1..2, births: Vec::new(), has_barrier: false };
    let layout = Layout { units: 1, polls: 0, call_words: charter.words() as u32, local: 0 };
    let memory = Arc::<[AtomicU32]>::from_iter((0..layout.jobs() + LINE).map(|_| 0.into()));
    charter.format(&*memory, layout);
    layout.format(&*memory);
    let host = Port::open(memory.clone(), layout, Endpoint::HOST, Deaf);
    let board = Switchboard::new(charter, Bells::new(memory.clone(), layout, Deaf));
    let unit = layout.mailbox(Endpoint::unit(0), Endpoint::HOST).sender(&*memory);
    assert!(unit.send(&*memory, &words));

    stores.iter().for_each(|&(at, word)| memory.publish(usize::from(at) % memory.len(), word));
    if let Ok(Some(package)) = host.receive() {
        assert_eq!(Package::decode(&package.encode()), Some(package));
    }
    Identity::read(&*memory).map(|identity| identity.fingerprints(&*memory, layout).count());
    Layout::read(&*memory).and_then(|layout| Charter::read(&*memory, layout));
    assert!(host.is_intact() & board.is_intact() || !stores.is_empty());
});

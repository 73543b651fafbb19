//! A peer that sends whatever it likes, with good checksums. `fuzz/` runs this too.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use codelet_objects::link::{Client, Lane, Slot, Small, client_on};
use codelet_objects::{Directory, Owner, Roster, Setup, SystemEntry};

use crate::ledger::{IMAGE, Ledger, site};

/// Gives what it has been told to, and throws away what it is sent.
#[derive(Clone, Default)]
struct Script(Arc<Mutex<VecDeque<Slot>>>);

impl Lane for Script {
    fn send(&self, slot: &Slot, _: bool) -> bool {
        let bytes = Vec::from_iter(slot.iter().flat_map(|word| word.to_le_bytes()));
        // An owner catches its own panics, and gives them as the call's error.
        assert!(!String::from_utf8_lossy(&bytes).contains("panicked at"));
        true
    }

    fn has_room(&self) -> bool {
        true
    }

    fn receive(&self, slot: &mut Slot) -> bool {
        self.0.lock().unwrap().pop_front().map(|next| *slot = next).is_some()
    }

    fn has_mail(&self) -> bool {
        !self.0.lock().unwrap().is_empty()
    }

    fn notify(&self) {}

    fn post(&self, small: &Small, _: bool) -> bool {
        self.send(&small.slot, false)
    }

    fn set_polling(&self, _: bool) {}

    fn into_client(self: Box<Self>) -> Box<dyn Client> {
        client_on(self)
    }
}

/// Has a peer send slots to a host that has an object, and calls in flight to that peer. Each is a
/// byte that says whether it is among the replies or the calls, and then its words.
///
/// # Panics
/// If that harms the host, or a call outlives the peer.
pub fn withstand(input: &[u8]) {
    let system = |name: &str| SystemEntry {
        name: name.into(),
        planes: vec![name.into()],
        has_fixed_heaps: name != "host",
    };
    let functions = IMAGE.functions.iter().map(|function| function.fingerprint).collect();
    let scripts = [(); 2].map(|()| Script::default());
    let (host, mut inboxes) = Directory::new(Setup {
        roster: Roster { systems: ["host", "peer"].map(system).into(), slots: 8, functions },
        system: 0,
        image: &IMAGE,
        lane: &mut |caller, _| Box::new(scripts[usize::from(caller)].clone()),
        bell: &mut |_| Box::new(|| ()),
        allocator: Box::new(|_, _| None),
    });
    let mut owner = Owner::new(inboxes.remove(0), site());
    let [own, peer] = ["host", "peer"].map(|name| host.context(name).unwrap());
    let _entered = own.enter();
    let (_near, far) = (Ledger::open_on(&own, 1), Ledger::open_on(&peer, 1));
    let (mut bytes, mut handle) = (far.replace(&[2]), far.copy_to(own.clone()));

    for [side, words @ ..] in input.as_chunks::<{ 1 + size_of::<Slot>() }>().0 {
        let slot = std::array::from_fn(|at| u32::from_le_bytes(words.as_chunks().0[at]));
        scripts[usize::from(side & 1)].0.lock().unwrap().push_back(slot);
        host.pump(1);
        assert!((0..100).any(|_| !owner.poll()), "it never came to rest");
    }
    host.lose(1, "it was hostile");
    assert!(bytes.try_take().is_some() && handle.try_take().is_some());
    let mut after = Ledger::open_on(&own, 3).push(4);
    while owner.poll() {}
    assert_eq!(after.try_take(), Some(Ok(vec![3, 4])));
}

#[test]
fn no_calls_or_replies_harm_their_receiver() {
    let mut rng = fastrand::Rng::with_seed(8);
    for _ in 0..if cfg!(miri) { 3 } else { 300 } {
        let mut input = Vec::new();
        for _ in 0..12 {
            // Mostly what is there: a container, a function and a flag or two, an object, a size.
            let flags = (0..rng.u32(..3)).fold(0, |flags, _| flags | 1 << rng.u32(17..32));
            let size = if rng.u8(..8) == 0 { rng.u32(..200) } else { rng.u32(..24) };
            let head = [rng.u32(..4), flags | rng.u32(..24), rng.u32(..2), 1, size];
            input.push(rng.u8(..));
            input.extend(head.into_iter().flat_map(u32::to_le_bytes));
            input.extend((0..40).map(|_| rng.u8(..4) / 2 * rng.u8(..10)));
        }
        withstand(&input);
    }
}

#[test]
#[cfg_attr(miri, ignore = "it is slow")]
fn no_mix_of_flags_harms_its_receiver() {
    const FLAGS: [u32; 7] = [17, 18, 19, 28, 29, 30, 31];
    for (mix, container) in (0..1 << FLAGS.len()).flat_map(|mix| [0, 1, 2].map(|it| (mix, it))) {
        let flags = (0..).zip(FLAGS).map(|(at, bit)| (mix >> at & 1) << bit).sum();
        for (side, size) in
            [0, 1].into_iter().flat_map(|side| [0, 8, u32::MAX].map(|it| (side, it)))
        {
            // The first answers the constructor, so that the calls on its object go out.
            let input = [[0, 0, 0, 1, 0], [container, flags, 0, 1, size]].map(|head: [u32; 5]| {
                let slot: Slot = std::array::from_fn(|at| *head.get(at).unwrap_or(&0));
                [vec![side], slot.map(u32::to_le_bytes).concat()].concat()
            });
            withstand(&input.concat());
        }
    }
}

//! Ports and their doorbells.

use std::cell::RefCell;
use std::collections::VecDeque;

use codelet_core::mailbox::{Malformed, Port};
use codelet_core::memory::Memory;
use codelet_core::package::{Body, CHUNK, Endpoint, Package, Reply, WORDS};
use codelet_core::window::{DEPTH, Layout, MAX_UNITS};

use crate::cached::on_many_machines;
use crate::support::{Bell, HOST, package, zeroed};

const LAYOUT: Layout = Layout { units: 2, polls: 0, call_words: 0, local: 0 };
const UNITS: [Endpoint; 2] = [Endpoint::unit(0), Endpoint::unit(1)];

pub type Silence = Bell<fn(Endpoint)>;

pub fn open<M: Memory + ?Sized>(
    memory: &M,
    layout: Layout,
    endpoint: Endpoint,
) -> Port<&M, Silence> {
    Port::open(memory, layout, endpoint, Bell(drop))
}

#[test]
fn each_senders_packages_arrive_whole_and_in_order_through_caches() {
    on_many_machines(LAYOUT.jobs(), |rng, memories: &[_; 3]| {
        LAYOUT.format(&memories[0]);
        let ports = [0, 1, 2].map(|index| open(&memories[index], LAYOUT, Endpoint(index as u16)));
        let mut in_flight: [[VecDeque<Package>; 3]; 3] = Default::default();
        for step in 0..2000 {
            let (from, to) = (rng.usize(..3), rng.usize(..3));
            let (queues, port) = (&mut in_flight[to], &ports[to]);
            // Spells in which the mailboxes mostly fill, and mostly empty.
            if rng.u8(..10) < [9, 1][step as usize / 1000] {
                let body = Body::Log((0..rng.usize(..=CHUNK)).map(|_| rng.u8(..)).collect());
                let package = package(ports[from].endpoint, port.endpoint, step, body);
                let has_room = queues[from].len() < MAX_UNITS * DEPTH;
                assert_eq!(ports[from].send(&package), has_room);
                queues[from].extend(has_room.then_some(package));
            } else if let Some(package) = port.receive().unwrap() {
                assert_eq!(queues[usize::from(package.source.0)].pop_front(), Some(package));
            } else {
                assert!(queues.iter().all(VecDeque::is_empty));
            }
        }
    });
}

#[test]
fn a_doorbell_rings_once_for_each_sleep_through_caches() {
    on_many_machines(LAYOUT.jobs(), |_, [near, far]| {
        LAYOUT.format(near);
        let rings = RefCell::new(Vec::new());
        let host = Port::open(near, LAYOUT, HOST, Bell(|to| rings.borrow_mut().push(to)));
        let unit = open(far, LAYOUT, UNITS[1]);
        let send = || assert!(host.send(&package(HOST, UNITS[1], 0, Body::Done)));
        for _ in 0..3 {
            send();
            unit.sleep(|| false, || panic!("it slept with mail waiting"));
            assert_eq!(rings.take(), []);
            unit.receive().unwrap().unwrap();

            unit.sleep(|| false, || (0..2).for_each(|_| send()));
            assert_eq!(rings.take(), [UNITS[1]]);
            assert_eq!(std::iter::from_fn(|| unit.receive().unwrap()).count(), 2);
        }
    });
}

#[test]
fn a_talkative_peer_starves_no_other() {
    let memory = &zeroed(LAYOUT.jobs())[..];
    for (unit, count) in UNITS.into_iter().zip([4, 2]) {
        let port = open(memory, LAYOUT, unit);
        (0..count).for_each(|_| assert!(port.send(&package(unit, HOST, 0, Body::Done))));
    }
    let host = open(memory, LAYOUT, HOST);
    let sources = std::iter::from_fn(|| host.receive().unwrap()).map(|package| package.source);
    assert_eq!(Vec::from_iter(sources), [0, 1, 0, 1, 0, 0].map(Endpoint::unit));
}

#[test]
fn a_malformed_package_is_blamed_on_the_mailboxs_sender() {
    let memory = &zeroed(LAYOUT.jobs())[..];
    let (host, sender) =
        (open(memory, LAYOUT, HOST), LAYOUT.mailbox(UNITS[1], HOST).sender(memory));
    let good = package(UNITS[1], HOST, 0, Body::Done);
    for words in [
        [0; WORDS],
        Package { source: UNITS[0], ..good.clone() }.encode(),
        Package { destination: UNITS[0], ..good.clone() }.encode(),
        Package { reply: Reply { to: Endpoint::unit(2), slot: 0 }, ..good.clone() }.encode(),
    ] {
        assert!(sender.send(memory, &words));
        assert_eq!(host.receive(), Err(Malformed(UNITS[1])));
    }
    assert!(sender.send(memory, &good.encode()));
    assert_eq!(host.receive(), Ok(Some(good)));
}

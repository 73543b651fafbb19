//! What one core can check.

use codelet_core::buffer::Mode;
use codelet_core::job::{Entry, Job, Place};
use codelet_core::kernel::Fingerprint;
use codelet_core::package::{Body, Costs, Endpoint, Invocation, Package, Reply};
use codelet_core::ring::Ring;
use codelet_core::window::Layout;

use crate::zeroed;

pub fn a_ring_keeps_its_order_as_its_counts_wrap() {
    let (ring, memory) = (Ring::<2>::new(0, 4), &zeroed(Ring::<2>::words(4))[..]);
    ring.format(memory, u32::MAX - 5);
    let (sender, receiver) = (ring.sender(memory), ring.receiver(memory));
    for round in 0..4 {
        (0..4).for_each(|number| sender.send(memory, [round, number]).unwrap());
        assert_eq!(sender.send(memory, [round, 4]), Err([round, 4]));
        (0..4).for_each(|number| assert_eq!(receiver.receive(memory), Some([round, number])));
        assert_eq!(receiver.receive(memory), None);
    }
}

pub fn a_package_has_the_same_words_on_every_target() {
    let package = Package {
        source: Endpoint::unit(2),
        destination: Endpoint::HOST,
        generation: 7,
        reply: Reply { to: Endpoint(1), slot: 9 },
        body: Body::Spent(Costs { nanos: 5 << 32 | 4, staged: 3, staged_early: 2 }),
    };
    let words = package.encode();
    assert_eq!(words[..8], [5, 3, 7, 1 << 16 | 9, 4, 5, 3, 2]);
    assert_eq!(Package::decode(&words), Some(package));
}

pub fn a_fingerprint_is_the_same_on_every_target() {
    // The published FNV-1a hash of this word.
    assert_eq!(Fingerprint::of(core::hint::black_box("foobar")).0, 0x8594_4171_f739_67e8);
    codelet::info!("usize has {} bits", usize::BITS);
}

pub fn a_job_that_would_wrap_an_address_is_refused() {
    let layout = Layout { units: 0, polls: 0, call_words: 0, local: 0 };
    let (first, most) = (layout.jobs() as u32, u32::MAX);
    let memory = &zeroed(layout.jobs() + 256)[..];
    let check = |(job, loans, pieces, body)| {
        let call = Invocation { job, loans, pieces, body, ..Invocation::default() };
        Job::checked(memory, layout, call)
    };
    let wrapping =
        [(most, 0, 0, 0), (first, most / 11 + 1, 0, 0), (first, 1, most, 0), (first, 0, 0, most)];
    assert!(wrapping.into_iter().all(|call| check(call).is_none()));

    let job = check((first, 1, 0, 0)).unwrap();
    for (rows, row_bytes, stride, is_inside) in [
        (2, 8, 8, true),
        (1, 1 << 32, 0, false),
        (3, 1, 1 << 31, false),
        ((1 << 32) + 1, 1, 1, false),
    ] {
        let place = Place { at: 4 * first, stride, serial: 1 };
        job.set_entry(memory, 0, Entry { mode: Mode::Read, rows, row_bytes, place, source: place });
        assert_eq!(job.entry(memory, layout, 0).is_some(), is_inside, "{rows} of {row_bytes}");
    }
}

pub fn a_ring_of_another_capacity_is_refused() {
    Ring::<1>::new(0, core::hint::black_box(3));
}

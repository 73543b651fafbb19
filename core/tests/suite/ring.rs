//! The queue between one sender and one receiver.

use std::collections::VecDeque;

use codelet_core::memory::{LINE, Memory};
use codelet_core::ring::{Ring, SHORT, Spoilt};
use codelet_core::window::Mailbox;

use crate::cached::on_many_machines;
use crate::support::zeroed;

#[test]
fn zeroed_memory_is_an_empty_ring_and_a_full_one_gives_the_message_back() {
    let (ring, memory) = (Ring::<2>::new(0, 4), &zeroed(Ring::<2>::words(4))[..]);
    let (sender, receiver) = (ring.sender(memory), ring.receiver(memory));
    assert_eq!(receiver.receive(memory), None);
    (0..4).for_each(|number| sender.send(memory, [number, 7]).unwrap());
    assert_eq!(sender.send(memory, [4, 7]), Err([4, 7]));
    assert_eq!(receiver.receive(memory), Some([0, 7]));
    assert_eq!([5, 6].map(|number| sender.send(memory, [number, 7])), [Ok(()), Err([6, 7])]);
    let rest: Vec<_> = std::iter::from_fn(|| receiver.receive(memory)).collect();
    assert_eq!(rest, [1, 2, 3, 5].map(|number| [number, 7]));
}

#[test]
fn a_ring_is_a_bounded_queue_through_caches_and_as_its_counts_wrap() {
    for (slots, count) in [(1, u32::MAX), (2, 0), (4, u32::MAX - 1), (16, u32::MAX - 40)] {
        on_many_machines(LINE + Ring::<15>::words(slots), |rng, [near, far]| {
            let (ring, mut queue) = (Ring::<15>::new(LINE, slots), VecDeque::new());
            ring.format(near, count);
            let (sender, receiver) = (ring.sender(near), ring.receiver(far));
            for step in 0..400 {
                // Spells in which it mostly fills, and mostly empties.
                if rng.u8(..4) < [3, 1][step / 50 % 2] {
                    let message = [(); 15].map(|()| rng.u32(..));
                    let has_room = queue.len() < slots as usize;
                    assert_eq!(sender.send(near, message).is_ok(), has_room);
                    queue.extend(has_room.then_some(message));
                } else {
                    assert_eq!(receiver.receive(far), queue.pop_front());
                }
                assert_eq!(ring.has_message(far), !queue.is_empty());
            }
        });
    }
}

#[test]
fn junk_from_the_other_side_steers_neither_end_out_of_its_ring() {
    let (words, mut rng) = (Ring::<3>::words(8), fastrand::Rng::with_seed(1));
    let (ring, memory) = (Ring::<3>::new(LINE, 8), &zeroed(LINE + words + LINE)[..]);
    let (sender, receiver) = (ring.sender(memory), ring.receiver(memory));
    for step in 0..10_000 {
        let junk = if rng.bool() { rng.u32(..) } else { rng.u32(..=step) };
        memory.publish(LINE + if rng.bool() { 0 } else { rng.usize(..words) }, junk);
        _ = (
            sender.send(memory, [u32::MAX; 3]),
            receiver.receive(memory),
            ring.has_message(memory),
        );
    }
    assert_eq!([0, LINE + words].map(|at| memory.read(at)), [[0; LINE]; 2]);
}

#[test]
fn a_sealed_message_with_any_bit_flipped_or_any_run_cleared_is_never_received() {
    let (ring, memory) = (Mailbox::new(0, 1), &zeroed(Mailbox::words(1))[..]);
    let mut rng = fastrand::Rng::with_seed(2);
    for words in [SHORT, 15] {
        let flips = (0..=words).flat_map(|at| (0..32).map(move |bit| (at..at + 1, Some(1 << bit))));
        let runs = (0..=words).flat_map(|at| (at..=words).map(move |end| (at..end + 1, None)));
        for (spoilt, flip) in [(0..0, None)].into_iter().chain(flips).chain(runs) {
            ring.format(memory, u32::MAX);
            let (sender, receiver) = (ring.sender(memory), ring.receiver(memory));
            let (sent, mut message) = ([(); 15].map(|()| rng.u32(1..)), [0; 15]);
            assert!(match words {
                SHORT => sender.send_short(memory, &sent),
                _ => sender.send(memory, &sent),
            });
            for at in spoilt.clone().map(|at| LINE + at) {
                memory.publish(at, flip.map_or(0, |bit| memory.observe(at) ^ bit));
            }
            match receiver.receive(memory, &mut message) {
                Ok(true) => assert_eq!(message[..words], sent[..words], "{spoilt:?}"),
                Ok(false) => assert!(spoilt.contains(&0)),
                Err(Spoilt) => assert!(!spoilt.is_empty()),
            }
        }
    }
}

#[test]
#[should_panic = "a ring's capacity is a power of two"]
fn other_capacities_are_refused() {
    Ring::<1>::new(0, 3);
}

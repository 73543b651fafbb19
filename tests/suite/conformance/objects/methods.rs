//! What an object's `impl` can have, and what a call can carry.

use std::array;

use codelet::{CallError, Universe};
use codelet_tests::data::Particle;
use codelet_tests::objects::{Counter, Probe, Shape, digest};
use fastrand::Rng;

use crate::support::{Barrier, Reports, is_abroad, start_with_two_slots};

conformance!(
    every_kind_of_constructor_and_receiver_works,
    slices_strings_own_types_and_results_arrive_whole,
    values_move_within_an_address_space_without_being_encoded,
    a_shared_buffer_is_lent_where_it_lies_until_the_answer,
);
conformance!(by_placement: values_of_every_size_around_a_slot_and_a_ring_arrive_whole);

fn every_kind_of_constructor_and_receiver_works(universe: &Universe) {
    for plane in universe.planes() {
        let counters = [
            Counter::new_on(&plane, 10),
            Counter::sum_of_on(&plane, &[3, 7], 10),
            Counter::parse_on(&plane, "30"),
        ];
        for (counter, count) in counters.into_iter().zip([10, 20, 30]) {
            assert_eq!(counter.owner(), plane.name());
            let twin = counter.clone();
            let calls = [counter.get(), twin.add(2), counter.get(), counter.finish(3)];
            assert_eq!(calls.map(|call| call.wait().unwrap() - count), [0, 2, 2, 5]);

            // This takes the place that has just been given up.
            let successor = Counter::new_on(&plane, 0);
            assert_eq!(twin.add(1).wait(), Err(CallError::Stale));
            drop(twin);
            assert_eq!(successor.get().wait(), Ok(0));
        }
    }
}

fn slices_strings_own_types_and_results_arrive_whole(universe: &Universe) {
    let particles = [Particle { position: -1.5, speed: 2.0, bounces: -3, colour: [4, 5] }; 2];
    let path =
        Shape::Path { name: "道".into(), corners: vec![(-1, 2); 30], colour: Some([1, 2, 3]) };
    for probe in universe.planes().map(Probe::new_on) {
        let list =
            probe.list("né", -4, &particles, "owned".into(), &vec![1, 2, 3], u32::MAX as usize);
        let expected = format!("\"né\" -4 {particles:?} \"owned\" [1, 2, 3] {}", u32::MAX as usize);
        assert_eq!(list.wait(), Ok(expected));
        let list = probe.list("", 0, &[], String::new(), &[], 0);
        assert_eq!(list.wait().unwrap(), "\"\" 0 [] \"\" [] 0");

        for shape in [Shape::Point, Shape::Circle(0.25), path.clone()] {
            assert_eq!(probe.check(shape.clone(), true).wait(), Ok(Ok(shape.clone())));
            let refusal = Err((shape.clone(), "it is bad".into()));
            assert_eq!(probe.check(shape, false).wait(), Ok(refusal));
        }
        let words = array::from_fn(|index| u64::MAX - index as u64);
        assert_eq!(probe.reverse(words).wait(), Ok(array::from_fn(|index| words[31 - index])));
    }
}

fn values_move_within_an_address_space_without_being_encoded(universe: &Universe) {
    let reports = Reports::new(universe);
    for plane in universe.planes() {
        reports.agent(&plane).bounce_off_near_planes();
        reports.expect("Ok(true)");
    }
}

/// A message's first slot holds 40 bytes and its others 60, so a ring of two holds 100.
fn values_of_every_size_around_a_slot_and_a_ring_arrive_whole(placement: &str) {
    let (universe, mut rng) = (start_with_two_slots(placement), Rng::with_seed(1));
    for probe in universe.planes().map(Probe::new_on) {
        let sizes = (0..=2).chain(31..=42).chain(87..=102).chain([159, 160, 1000]);
        // All are under way before any is taken, so that they follow one another in the ring.
        let calls = Vec::from_iter(sizes.map(|size| {
            let text = String::from_iter((0..size).map(|_| rng.alphanumeric()));
            (probe.echo(text.clone()), probe.copy(text.as_bytes()), text)
        }));
        for (echo, copy, text) in calls {
            assert_eq!(echo.wait().unwrap(), text);
            assert_eq!(copy.wait().unwrap(), text.as_bytes());
        }
    }
}

fn a_shared_buffer_is_lent_where_it_lies_until_the_answer(universe: &Universe) {
    let probes = Vec::from_iter(universe.planes().map(Probe::new_on));
    for (plane, probe) in universe.planes().zip(&probes).filter(|(plane, _)| !is_abroad(plane)) {
        let [mut one, other] = [(); 2].map(|()| plane.share::<u64>(1000).unwrap());
        // Two address spaces can agree only on distances.
        let there = [&one, &other].map(|shared| probe.address_of(shared).wait().unwrap());
        let here = [&one, &other].map(|shared| shared.as_ptr().addr() as u64);
        assert_eq!(there[1].wrapping_sub(there[0]), here[1].wrapping_sub(here[0]));

        assert_eq!(*one, [0; 1000]);
        one.get_mut().unwrap().iter_mut().zip(0..).for_each(|(word, index)| *word = index);
        let barrier = Barrier::stop(&plane);
        let call = probe.digest(&one);
        assert!(one.get_mut().is_none());
        barrier.open();
        assert_eq!(call.wait(), Ok(digest(&one)));
        assert!(one.get_mut().is_some());

        // A plane that cannot reach it gets a copy.
        for stranger in [&probes[0], &probes[probes.len() - 1]] {
            assert_eq!(stranger.digest(&one).wait(), Ok(digest(&one)));
        }
    }
}

//! Calls between address spaces: large values, and what cannot be sent.

use std::thread;

use codelet_tests::objects::{Counter, CounterHandle, Probe};
use fastrand::Rng;

use crate::support::{Reports, assert_usable, start, try_start};

const EVERY_KIND: &str = "threads:1,process:2,qemu-riscv64:2";

#[test]
fn a_placement_is_made_of_systems_spaces_and_planes() {
    for (placement, expected) in [
        ("threads:2", "host: [threads/0, threads/1]"),
        ("process:1", "host: [host/0]; process/0: [process/0]"),
        (
            EVERY_KIND,
            "host: [threads/0]; process/0: [process/0]; process/1: [process/1]; \
             qemu-riscv64/0-1: [qemu-riscv64/0, qemu-riscv64/1]",
        ),
    ] {
        let universe = start(placement);
        let systems = universe.systems().map(|system| {
            let spaces =
                system.spaces().map(|space| format!("{:?}", Vec::from_iter(space.planes())));
            format!("{}: {}", system.name(), String::from_iter(spaces))
        });
        assert_eq!(Vec::from_iter(systems).join("; "), expected);
    }
    let error = start("threads:2").context("threads/2").unwrap_err();
    assert_eq!(error.to_string(), "there is no \"threads/2\", only threads/0, threads/1");
}

#[test]
fn values_on_each_side_of_the_usual_ring_arrive_whole() {
    const RING: usize = 40 + 255 * 60;
    let (universe, mut rng) = (start(EVERY_KIND), Rng::with_seed(2));
    for probe in universe.planes().map(Probe::new_on) {
        // A length takes two bytes more.
        for size in [RING - 3, RING - 2, RING - 1, RING + 58, RING + 59, 5 * RING] {
            let text = String::from_iter((0..size).map(|_| rng.alphanumeric()));
            assert!(probe.echo(text.clone()).wait().unwrap() == text, "{size} bytes");
        }
    }
}

#[test]
fn sixty_four_mebibytes_pass_to_a_process_and_back() {
    let (universe, mut rng) = (start("process:1"), Rng::with_seed(3));
    // Its length is prime, so no slot can stand in for a neighbour.
    let piece = String::from_iter((0..100_003).map(|_| rng.alphanumeric()));
    let mut text = piece.repeat(700);
    text.truncate(64 << 20);
    let probe = Probe::new_on(universe.context("process/0").unwrap());
    assert!(probe.echo(text.clone()).wait().unwrap() == text);
}

#[test]
fn sixty_four_mebibytes_pass_from_one_process_to_another_and_back() {
    let universe = start("process:2");
    let [from, to] = ["process/0", "process/1"].map(|name| universe.context(name).unwrap());
    let reports = Reports::new(&universe);
    reports.agent(&from).bounce_text(Probe::new_on(to), 64 << 20);
    reports.expect("Ok(true)");
}

#[test]
fn many_program_threads_make_objects_and_run_graphs_in_one_universe() {
    let universe = start(EVERY_KIND);
    let work = |seed| {
        let mut rng = Rng::with_seed(seed);
        for _ in 0..20 {
            let plane = rng.choice(universe.planes()).unwrap();
            let (counter, calls) = (Counter::new_on(plane, 0), rng.u64(..100));
            (0..calls).for_each(|count| drop(counter.step(count)));
            assert_eq!(counter.finish(0).wait(), Ok(calls));
        }
        assert_usable(&universe);
    };
    thread::scope(|scope| (0..6).for_each(|seed| _ = scope.spawn(move || work(seed))));
}

#[test]
fn a_handle_cannot_leave_its_universe() {
    let [universe, other] = ["process:1", "threads:1"].map(start);
    let agent = Reports::new(&universe).agent(&universe.context("process/0").unwrap());
    let mut call = agent.add_to(Counter::new_on(other.context("threads/0").unwrap(), 5), 1);
    let error = call.try_take().unwrap().unwrap_err().to_string();
    assert_eq!(error, "a value cannot be encoded: is it another universe's handle?");
    let (counter, term): (CounterHandle, u64) = call.take_arguments().unwrap();
    assert_eq!(counter.add(term).wait(), Ok(6));
}

#[test]
fn methods_are_matched_by_signature_and_an_unlisted_object_is_refused_everywhere() {
    codelet::image!(Counter);
    let universe = try_start(&IMAGE, EVERY_KIND).unwrap();
    for plane in universe.planes() {
        assert_eq!(Counter::new_on(&plane, 1).add(2).wait(), Ok(3));
        let error = Probe::new_on(&plane).ready().wait().unwrap_err();
        assert_eq!(error.to_string(), "`Probe::new` is not listed in `image!`");
    }
}

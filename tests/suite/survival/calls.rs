//! Objects, handles and pointers across the death and the return of a system.

use codelet::{CallError, Pending};
use codelet_tests::objects::{Counter, Probe, Witness};

use super::{KINDS, loss, process_of, restart};
use crate::support::{Barrier, Journal, Reports, assert_usable, start_prebuilt};

#[test]
fn a_process_that_is_killed_takes_no_other_with_it() {
    let universe = start_prebuilt("process:3");
    let planes = Vec::from_iter(universe.planes().skip(1));
    let counters = Vec::from_iter(planes.iter().map(|plane| Counter::new_on(plane, 7)));
    // The first is the one that introduces the image.
    for (round, victim) in [1, 0].into_iter().enumerate() {
        let barrier = Barrier::stop(&planes[2]);
        let waiting = counters[2].add(1);
        restart(&planes[victim]);
        drop(barrier);
        assert_eq!(waiting.wait(), Ok(8 + round as u64));
        let cause = format!("process/{victim} ended (signal: 9 (SIGKILL))");
        assert_eq!(loss(counters[victim].get().wait()), (cause, false));
        assert_usable(&universe);
    }
}

#[test]
fn a_unit_restarts_a_hundred_times_and_nothing_of_an_old_life_reaches_a_new_one() {
    for kind in KINDS {
        let universe = start_prebuilt(&format!("{kind}:1"));
        let plane = universe.planes().last().unwrap();
        let mut old = Vec::new();
        for life in 0..100 {
            // It has the place and the generation that its forerunners had.
            let (counter, region) = (Counter::new_on(&plane, life), plane.allocate::<u64>(1));
            let pointer = region.pointer().wait().unwrap();
            for (counter, pointer) in &old[old.len().saturating_sub(3)..] {
                assert!(!loss(codelet_tests::objects::CounterHandle::add(counter, 1000).wait()).1);
                assert_eq!(universe.write(*pointer, &[1]).wait(), Err(CallError::Dangling));
            }
            assert_eq!(counter.get().wait(), Ok(life));
            assert_eq!(universe.read(pointer, 1).wait(), Ok(vec![0]));

            // The rings are left with calls that were never read, the last of them in part.
            process_of(&plane).freeze();
            let unread = Vec::from_iter((0..life % 7).map(|_| counter.add(1000)));
            let long = universe.write(pointer, &[0; 4000]);
            restart(&plane);
            unread.into_iter().for_each(|call| assert!(loss(call.wait()).1));
            assert!(loss(long.wait()).1);
            old.push((counter, pointer));
        }
        assert_usable(&universe);
    }
}

/// The host rings a hart that is silent, and so may start it while hart 0 is still setting up.
#[test]
fn every_hart_of_a_board_comes_back_from_each_restart() {
    let universe = start_prebuilt("qemu-riscv64:8");
    let harts = Vec::from_iter(universe.planes().skip(1));
    for life in 0..20 {
        restart(&harts[7]);
        harts
            .iter()
            .for_each(|hart| assert_eq!(Counter::new_on(hart, life).get().wait(), Ok(life)));
    }
}

#[test]
fn every_system_reaches_one_that_has_restarted_and_is_reached_by_it() {
    let universe = start_prebuilt("threads:1,process:2,qemu-riscv64:2,process:1");
    let (planes, reports) = (Vec::from_iter(universe.planes()), Reports::new(&universe));
    for victim in ["process/1", "qemu-riscv64/1", "process/2", "process/0", "qemu-riscv64/0"] {
        let victim = universe.context(victim).unwrap();
        let old = Counter::new_on(&victim, 0);
        assert_eq!(old.get().wait(), Ok(0));
        restart(&victim);
        let (new, newcomer) = (Counter::new_on(&victim, 0), reports.agent(&victim));
        for (plane, calls) in planes.iter().zip(1..) {
            let agent = reports.agent(plane);
            agent.add_to(new.clone(), 1);
            reports.expect(&format!("Ok({calls})"));
            assert_eq!(agent.make_counter(victim.clone(), 5).wait().unwrap().get().wait(), Ok(5));
            newcomer.add_to(Counter::new_on(plane, 10), 1);
            reports.expect("Ok(11)");
            agent.add_to(old.clone(), 1000);
            let report = reports.take(1).remove(0);
            assert!(
                report.starts_with("Err(Lost") && report.contains("may_have_run: false"),
                "{report}"
            );
        }
        assert_eq!(new.get().wait(), Ok(planes.len() as u64));
    }
}

#[test]
fn the_holds_of_a_system_that_dies_end_and_no_others() {
    let universe = start_prebuilt("threads:1,process:2,qemu-riscv64:1");
    let reports = Reports::new(&universe);
    for holder in ["process/0", "qemu-riscv64/0"].map(|name| universe.context(name).unwrap()) {
        let owners = Vec::from_iter(universe.planes().filter(|plane| *plane != holder));
        let mut kept = Vec::new();
        for owner in &owners {
            let agents = [(); 3].map(|()| reports.agent(&holder));
            // One that it was given, one that it made, and one that the program has too.
            let made = agents[1].make_witness(owner.clone(), "made").wait().unwrap();
            let (given, shared) =
                (Witness::new_on(owner, "given"), Witness::new_on(owner, "shared"));
            let swaps = agents
                .iter()
                .zip([given, made, shared.clone()])
                .map(|(agent, witness)| agent.swap(Some(witness)));
            assert!(
                Vec::from_iter(swaps)
                    .into_iter()
                    .map(Pending::wait)
                    .all(|old| old.unwrap().is_none())
            );
            assert_eq!(Journal::of(owner).take(), ["new made", "new given", "new shared"]);
            kept.push((agents, shared));
        }
        restart(&holder);
        for (owner, (_, shared)) in owners.iter().zip(kept) {
            let mut dropped = Journal::of(owner).wait(2);
            dropped.sort();
            assert_eq!(dropped, ["drop given", "drop made"]);
            shared.see(1);
            drop(shared);
            assert_eq!(Journal::of(owner).wait(2), ["shared1", "drop shared"]);
        }
    }
}

#[test]
fn a_shared_buffer_outlives_its_board_and_a_new_one_is_lent_in_place() {
    let universe = start_prebuilt("qemu-riscv64:1");
    let hart = universe.planes().last().unwrap();
    let mut old = hart.share::<u64>(64).unwrap();
    old.get_mut().unwrap().fill(3);
    restart(&hart);
    assert_eq!(
        Probe::new_on(&hart).digest(&old).wait(),
        Ok(codelet_tests::objects::digest(&[3; 64]))
    );
    // It sees the words change.
    Barrier::stop(&hart);
}

#[test]
fn a_message_past_the_limit_is_refused_before_it_is_copied() {
    // Its pages are never touched.
    let bytes = vec![0; (1 << 30) + 1];
    let universe = start_prebuilt("threads:1,process:1");
    for plane in universe.planes() {
        let peak = crate::support::peak_bytes(|| {
            let error = Probe::new_on(&plane).copy(&bytes).wait().unwrap_err();
            assert!(error.to_string().contains("more than the limit of 1073741824"), "{error}");
        });
        assert!(peak < 1 << 20, "{peak}");
    }
}

//! Arrays that restart, hosts that restart and images that differ, in a universe of several machines.

use codelet::{CallError, Plane, Universe};
use codelet_tests::objects::{Counter, Probe};

use super::{loss, restarts};
use crate::support::{Lab, Process, Reports, is_hart, try_start, wait_until};

/// Kills what runs a plane, and waits until the host has heard of its next life.
fn restart(universe: &Universe, plane: &Plane) {
    let id_of = |plane: &Plane| Process::of(Probe::new_on(plane).process().wait().unwrap());
    let before = restarts(plane);
    match is_hart(plane) {
        true => id_of(&universe.context("a/threads/0").unwrap()).children()[0].kill(),
        false => id_of(plane).kill(),
    }
    wait_until("it has been started again", || restarts(plane) > before);
}

#[test]
fn a_restarted_array_and_every_plane_of_other_machines_reach_each_other() {
    let lab = Lab::of("process:1+threads:1,qemu-riscv64:1+process:1");
    let universe = lab.start();
    let (planes, reports) = (Vec::from_iter(universe.planes()), Reports::new(&universe));
    let reaches = |caller: &Plane, owner: &Plane| {
        let agent = reports.agent(caller);
        // Its machine may hear of a restart a moment after the host.
        wait_until("it reaches the new life", || {
            agent.add_to(Counter::new_on(owner, 6), 1);
            let report = reports.take(1).remove(0);
            assert!(report == "Ok(7)" || report.starts_with("Err(Lost"), "{report}");
            report == "Ok(7)"
        });
    };
    for victim in ["a/qemu-riscv64/0", "process/0", "b/process/0", "a/qemu-riscv64/0"] {
        let victim = universe.context(victim).unwrap();
        let old = Counter::new_on(&victim, 0);
        assert_eq!(old.get().wait(), Ok(0));
        restart(&universe, &victim);
        // It has the place and the generation of the old one.
        let new = Counter::new_on(&victim, 0);
        assert!(!loss(old.add(1000).wait()).1);
        planes.iter().for_each(|plane| {
            [(plane, &victim), (&victim, plane)].into_iter().for_each(|(a, b)| reaches(a, b))
        });
        assert_eq!(new.get().wait(), Ok(0));
    }

    // A machine that joins again is told of the lives that began before it did.
    let (node, hart) =
        ["b/host/0", "a/qemu-riscv64/0"].map(|it| universe.context(it).unwrap()).into();
    Process::of(Probe::new_on(&node).process().wait().unwrap()).kill();
    wait_until("it has joined again", || restarts(&node) > 0);
    reaches(&node, &hart);
    reaches(&hart, &universe.context("b/process/0").unwrap());
}

/// `ci/soak` asks for a hundred lives.
#[test]
fn a_node_serves_one_host_after_another_and_refuses_the_handles_of_each_last_one() {
    let (lab, mut old) = (Lab::of("+threads:1"), None);
    for life in 0..super::soak::setting("SOAK_HOSTS", 3) {
        let universe = lab.start();
        let counter = Counter::new_on(universe.context("a/threads/0").unwrap(), life);
        if let Some(old) = old.replace(counter.clone()) {
            assert_eq!(old.add(1000).wait(), Err(CallError::Closed));
        }
        assert_eq!(counter.get().wait(), Ok(life));
    }
}

#[test]
fn a_machine_whose_kernel_has_another_signature_is_refused_with_both_signatures() {
    #[codelet::kernel]
    fn increment(_counts: &mut [u64]) {}
    codelet::image!(increment);
    let lab = Lab::of("+threads:1");
    let error = try_start(&IMAGE, &lab.file).err().unwrap().to_string();
    let cause = "a: the image has no `increment` with the host's signature\n  \
                 the host has `increment(_counts: &mut [u64])`\n  \
                 the image has `increment(counts: &mut [u32])`";
    assert!(error.ends_with(cause), "{error}");
}

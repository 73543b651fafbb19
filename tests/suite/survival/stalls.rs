//! Explaining a universe that gets nowhere, and ending one.

use std::thread;

use codelet::{Limit, Snapshot, UnitActivity};
use codelet_tests::data::increment;
use codelet_tests::objects::Counter;
use codelet_tests::stalls::stall;
use rustix::process::Signal;

use crate::support::{Barrier, Scenario, prebuilt, start_prebuilt, wait_until};

#[test]
fn a_snapshot_says_who_waits_for_what() {
    let universe = start_prebuilt("threads:1,process:1");
    assert_eq!(universe.snapshot().to_string(), "everything is idle");
    let plane = universe.context("process/0").unwrap();
    let (counter, barrier, limit) =
        (Counter::new_on(&plane, 0), &Barrier::on(&plane), Limit::new(1));
    assert_eq!(universe.snapshot().planes[1].objects, Some(2));

    let mut graph = universe.graph();
    let runs = graph.buffer(vec![0; 2]);
    let (stuck, next) =
        (graph.add(stall::task(barrier.latch, u32::MAX, runs)), graph.add(increment::task(runs)));
    graph.pin(stuck, "process/0");
    graph.limit(stuck, &limit);
    let (limit, counter) = (&limit, &counter);
    let outer = graph.procedure(move |inner| {
        barrier.await_arrival();
        let (limited, caller) = (inner.add(|| ()), inner.add(|| counter.add(1).wait().map(drop)));
        inner.limit(limited, limit);
        inner.blocking(caller);
        inner.name(limited, "limited");
        inner.name(caller, "caller");
    });
    graph.pin(outer, "threads");
    [(stuck, "stuck"), (next, "next"), (outer, "outer")]
        .into_iter()
        .for_each(|(task, name)| graph.name(task, name));
    let expected = "process/0 has task stuck\n\
        task caller waits for its own code, as a blocking or a communication task\n\
        task limited waits for a permit\n\
        task next waits for task stuck\n\
        task outer waits for its subgraph\n\
        process/0 has calls to answer: 1 in flight, 0 held, 1 awaited";
    thread::scope(|scope| {
        scope.spawn(|| {
            let mut snapshot = universe.snapshot();
            wait_until("all are waiting", || {
                snapshot = universe.snapshot();
                snapshot.waits.len() == 4
                    && snapshot.planes[1].waiters == 1
                    && snapshot.subsystems[0].units[0].state == UnitActivity::Idle
            });
            barrier.open();
            assert_eq!(snapshot.to_string(), expected);
            assert_eq!((snapshot.frames, snapshot.planes[1].objects), (2, None));
            let text = serde_json::to_string(&snapshot).unwrap();
            assert_eq!(serde_json::from_str::<Snapshot>(&text).unwrap(), snapshot);
        });
        graph.run().unwrap();
    });
}

#[test]
fn a_stuck_run_or_call_is_reported_unasked() {
    let report = |name| {
        let scenario = Scenario::start_after("export CODELET_STALL=0.1", name, "process:1");
        scenario.skip_to("[process/0] info: hanging");
        scenario
    };
    let scenario = report("queue-behind-a-hang");
    scenario.skip_to("  process/0 has task 0 (hang), task 2 (increment)");
    scenario.expect("  process/0 has 1 in its ready queue");
    scenario.expect("  task 1 (increment) waits for task 0 (hang)");
    report("lose-calls").skip_to("  process/0 has calls to answer: 2 in flight, 2 held, 1 awaited");
}

#[test]
fn ctrl_c_ends_a_stuck_program_and_all_its_units() {
    let scenario = Scenario::start("outlive-a-hang", &prebuilt("process:2,qemu-riscv64:1"));
    scenario.skip_to_ending("info: hanging");
    let children = scenario.process().children();
    assert_eq!(children.len(), 3);
    children[0].freeze();
    // Their memory has no name, so it goes with the last of them.
    for process in children.iter().chain([&scenario.process()]) {
        let maps = process.read("maps");
        let shared = maps.lines().filter(|line| line.split(' ').nth(1) == Some("rw-s"));
        assert!(shared.clone().all(|line| line.ends_with("(deleted)")), "{maps}");
    }
    scenario.process().signal(Signal::INT);
    assert_eq!(scenario.finish().0, None);
    wait_until("they have ended", || children.iter().all(|child| child.has_ended()));
}

//! Units that stop without ending. Each case takes seconds of waiting, so all run at once.

use std::thread;
use std::time::Duration;

use codelet::{CallError, Error};
use codelet_tests::objects::Counter;
use codelet_tests::stalls::{stall_once, stall_with_effects};
use rustix::process::Signal;

use super::graphs::surround;
use super::{KINDS, loss, process_of};
use crate::support::{Barrier, Reports, Scenario, prebuilt, start_prebuilt};

/// Longer than a frozen unit is given.
const LONG: Duration = Duration::from_secs(5);

#[test]
fn a_frozen_unit_is_noticed_and_a_busy_one_is_left_alone() {
    let cases: [fn(&str); 6] = [
        a_call_to_a_unit_that_froze_in_its_sleep_fails,
        another_units_call_to_a_frozen_one_fails,
        a_frozen_units_task_runs_again,
        a_deadline_waits_for_a_frozen_unit_only_until_it_is_noticed,
        a_long_method_is_left_alone,
        with_no_heartbeats_a_unit_can_be_stopped_for_long,
    ];
    thread::scope(|scope| {
        for kind in KINDS {
            cases.into_iter().for_each(|case| _ = scope.spawn(move || case(kind)));
        }
        for board in
            ["qemu-riscv32", "qemu-icicle", "qemu-cortex-m7", "qemu-cortex-m4", "qemu-cortex-m0"]
        {
            scope.spawn(|| a_call_to_a_unit_that_froze_in_its_sleep_fails(board));
        }
    });
}

fn froze(kind: &str) -> String {
    format!("{kind}/0 froze, with no sign of life for 3.5 s")
}

fn a_call_to_a_unit_that_froze_in_its_sleep_fails(kind: &str) {
    let universe = start_prebuilt(&format!("{kind}:1"));
    let plane = universe.planes().last().unwrap();
    let (counter, process) = (Counter::new_on(&plane, 0), process_of(&plane));
    counter.ready().wait().unwrap();
    crate::support::wait_until("it sleeps", || process.threads().all(|thread| thread.is_asleep()));
    process.freeze();
    let mut call = counter.add(1);
    assert_eq!(call.wait_timeout(Duration::from_millis(10)), Err(CallError::TimedOut));
    assert_eq!(loss(call.wait()), (froze(kind), true));
    assert!(process.has_ended());
    assert_eq!(Counter::new_on(&plane, 5).get().wait(), Ok(5));
}

fn another_units_call_to_a_frozen_one_fails(kind: &str) {
    // Between processes of one entry, the host sees nothing of the call.
    let universe =
        start_prebuilt(if kind == "process" { "process:2" } else { "qemu-riscv64:1,process:1" });
    let [owner, caller] = [1, 2].map(|index| universe.planes().nth(index).unwrap());
    let reports = Reports::new(&universe);
    let agent = reports.agent(&caller);
    agent.swap(Some(codelet_tests::objects::Witness::new_on(&owner, "w"))).wait().unwrap();
    process_of(&owner).freeze();
    agent.show_kept(1);
    let lost = CallError::Lost {
        plane: owner.name().into(),
        cause: "it has ended".into(),
        may_have_run: true,
    };
    reports.expect(&format!("Err({lost:?})"));
}

fn a_frozen_units_task_runs_again(kind: &str) {
    let universe = start_prebuilt(&format!("{kind}:1"));
    let plane = universe.planes().last().unwrap();
    let (barrier, mut graph) = (Barrier::on(&plane), universe.graph());
    let data =
        surround(&mut graph, |graph, data| graph.add(stall_once::task(barrier.latch, 1, data)));
    thread::scope(|scope| {
        scope.spawn(|| (barrier.await_arrival(), process_of(&plane).freeze()));
        graph.run().unwrap();
    });
    assert_eq!(graph.get(data), [3; 1000]);
}

fn a_deadline_waits_for_a_frozen_unit_only_until_it_is_noticed(kind: &str) {
    let universe = start_prebuilt(&format!("{kind}:1"));
    let plane = universe.planes().last().unwrap();
    let (barrier, mut graph) = (Barrier::on(&plane), universe.graph());
    let runs = graph.buffer(vec![0; 2]);
    graph.add(stall_with_effects::task(barrier.latch, u32::MAX, runs));
    let outcome = thread::scope(|scope| {
        scope.spawn(|| (barrier.await_arrival(), process_of(&plane).freeze()));
        graph.run_for(Duration::from_secs(3))
    });
    assert_eq!(outcome.unwrap_err(), Error::Cancelled { at_deadline: true });
    assert_eq!(graph.get(runs), [0; 2]);
}

fn a_long_method_is_left_alone(kind: &str) {
    let universe = start_prebuilt(&format!("{kind}:2"));
    let plane = universe.planes().last().unwrap();
    let counter = Counter::new_on(&plane, 0);
    counter.ready().wait().unwrap();
    let (barrier, call) = (Barrier::stop(&plane), counter.add(1));
    thread::sleep(LONG);
    drop(barrier);
    assert_eq!(call.wait(), Ok(1));
}

fn with_no_heartbeats_a_unit_can_be_stopped_for_long(kind: &str) {
    let placement = prebuilt(&format!("{kind}:1"));
    let mut scenario = Scenario::start_after("export CODELET_HEARTBEATS=off", "count", &placement);
    scenario.expect("counted 1");
    let unit = scenario.only_child();
    unit.freeze();
    scenario.nudge();
    thread::sleep(LONG);
    unit.signal(Signal::CONT);
    scenario.expect("counted 2");
    assert_eq!(scenario.only_child(), unit);
}

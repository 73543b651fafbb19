//! What can be seen only from outside a program: logs, kills, idleness and memory.

use codelet_tests::faults::EXCUSE;
use rustix::process::Signal;

use crate::support::{Process, Scenario, prebuilt_board, wait_until};

/// What the `log` scenario prints at `info` and above.
fn logs_from(source: &str) -> Vec<String> {
    let lines = ["info: -7 and 1.5".into(), format!("warn: {EXCUSE}"), "error: an error".into()];
    // More than a mailbox holds.
    let lines = lines.into_iter().chain((0..200).map(|line| format!("info: line {line}")));
    lines.map(|line| format!("[{source}] {line}")).collect()
}

#[track_caller]
fn assert_logs(setup: &str, placement: &str, lines: &[String]) {
    let expected = [lines, &["stopped".into()]].concat();
    assert_eq!(Scenario::start_after(setup, "log", placement).finish(), (Some(0), expected));
}

#[test]
fn logs_reach_stderr_whole_and_in_order() {
    assert_logs(":", prebuilt_board(), &logs_from("qemu-riscv64/0"));
    assert_logs(":", "threads:1", &logs_from("main"));
}

#[test]
fn the_environment_sets_the_least_level_that_is_logged() {
    assert_logs("export CODELET_LOG=WARN", prebuilt_board(), &logs_from("qemu-riscv64/0")[1..3]);
    let all = [vec!["[main] debug: a detail".into()], logs_from("main")].concat();
    assert_logs("export CODELET_LOG=debug", "threads:1", &all);
}

fn start_hanging() -> Scenario {
    let scenario = Scenario::start("outlive-a-hang", prebuilt_board());
    scenario.expect("[qemu-riscv64/0] info: hanging");
    scenario
}

#[test]
fn a_task_whose_qemu_keeps_ending_is_given_up_and_the_next_run_has_another() {
    for (signal, status) in
        [(Signal::KILL, "signal: 9 (SIGKILL)"), (Signal::TERM, "exit status: 0")]
    {
        let scenario = Scenario::start("outlive-a-hang", prebuilt_board());
        for _ in 0..4 {
            scenario.expect("[qemu-riscv64/0] info: hanging");
            scenario.qemu().signal(signal);
        }
        let failure = scenario.next_line().unwrap();
        let start = format!("task 0 (hang) failed on qemu-riscv64/0: QEMU ended ({status})");
        assert!(failure.starts_with(&start), "{failure}");
        assert!(failure.ends_with(": outcome unknown, and given up after 4 tries"), "{failure}");
        scenario.expect("left [1, 2]");
        scenario.expect("counted 1");
        assert_eq!(scenario.finish().0, Some(0));
    }
}

#[test]
fn killing_an_idle_qemu_fails_nothing() {
    let mut scenario = Scenario::start("count", prebuilt_board());
    scenario.expect("counted 1");
    let qemu = scenario.qemu();
    qemu.kill();
    wait_until("the host has reaped it", || !scenario.process().children().contains(&qemu));
    scenario.nudge();
    scenario.expect("counted 2");
}

#[test]
fn killing_the_host_leaves_no_qemu() {
    let scenario = start_hanging();
    let qemu = scenario.qemu();
    scenario.process().kill();
    wait_until("QEMU has ended", || qemu.has_ended());
}

#[test]
fn killing_the_host_leaves_no_process_busy_or_idle() {
    let scenario = Scenario::start("give-up", "process:3");
    scenario.expect("[process/2] info: hanging");
    let children = scenario.process().children();
    assert_eq!(children.len(), 3);
    scenario.process().kill();
    wait_until("they have ended", || children.iter().all(|child| child.has_ended()));
}

#[test]
fn killing_an_owner_fails_its_calls_and_says_which_may_have_run() {
    for (placement, plane, name) in
        [("process:1", "process/0", "process/0"), (prebuilt_board(), "qemu-riscv64/0", "QEMU")]
    {
        let scenario = Scenario::start("lose-calls", placement);
        scenario.expect_all(["called", &format!("[{plane}] info: hanging")]);
        scenario.only_child().kill();
        for fate in ["outcome unknown", "never started", "never started", "never started"] {
            scenario
                .expect(&format!("{plane} is lost ({name} ended (signal: 9 (SIGKILL))): {fate}"));
        }
        scenario.expect("counted 1");
        assert_eq!(scenario.finish(), (Some(0), vec!["stopped".into()]));
    }
}

/// A placement for each kind of plane, and the name of its last.
fn every_kind_of_plane() -> [(&'static str, &'static str); 4] {
    [
        ("threads:1", "threads/0"),
        ("threads:2", "threads/1"),
        ("process:2", "process/1"),
        (prebuilt_board(), "qemu-riscv64/0"),
    ]
}

#[test]
fn dropping_a_universe_runs_the_calls_and_then_drops_the_objects_that_are_left() {
    for (placement, plane) in every_kind_of_plane() {
        let lines = (0..20).map(|number| format!("call {number}")).chain(["dropped".into()]);
        let lines = lines.map(|line| format!("[{plane}] info: {line}")).chain(["stopped".into()]);
        assert_eq!(Scenario::start("leave-calls", placement).finish(), (Some(0), lines.collect()));
    }
}

#[test]
fn dropping_a_universe_does_not_wait_for_a_call_that_has_timed_out() {
    // All at once, since each takes a second to give up.
    let scenarios = every_kind_of_plane().map(|(placement, plane)| {
        let mut scenario = Scenario::start("give-up", placement);
        scenario.expect(&format!("[{plane}] info: hanging"));
        scenario.nudge();
        (scenario, plane)
    });
    for (scenario, plane) in scenarios {
        scenario.expect("Err(TimedOut)");
        scenario.expect(&format!("[main] warn: leaving {plane} in a call that timed out"));
        scenario.skip_to("stopped");
        assert_eq!(scenario.process().children(), []);
        assert_eq!(scenario.finish(), (Some(0), vec![]));
    }
}

#[test]
fn a_failure_that_no_one_takes_is_logged() {
    for (placement, _) in every_kind_of_plane() {
        let (status, lines) = Scenario::start("ignore-a-failure", placement).finish();
        let warning = "warn: a call whose result was dropped has failed: \
                       `Counter::parse` failed: cannot parse integer from empty string";
        // Whichever thread reads the reply says so.
        let lines = lines.iter().map(|line| line.rsplit("] ").next().unwrap());
        assert_eq!((status, Vec::from_iter(lines)), (Some(0), vec![warning, "stopped"]));
    }
}

#[test]
fn dropping_a_universe_leaves_no_child_and_no_thread() {
    let scenario = Scenario::start("log", &format!("threads:3,process:2,{}", prebuilt_board()));
    scenario.skip_to("stopped");
    assert_eq!(scenario.process().children(), []);
    wait_until("one thread is left", || scenario.process().threads().count() == 1);
}

#[test]
fn idle_threads_and_harts_use_no_cpu_and_wake_for_the_next_run() {
    let harts = prebuilt_board().replacen(":1", ":4", 1);
    for placement in [format!("threads:3,{harts}"), harts] {
        let mut scenario = Scenario::start("count", &placement);
        scenario.expect("counted 1");
        let processes = [scenario.process(), scenario.qemu()];
        // One that polls with pauses may be seen asleep, but not time after time.
        let mut streak = 0;
        wait_until("every thread stays asleep", || {
            let are_asleep =
                processes.into_iter().flat_map(Process::threads).all(Process::is_asleep);
            streak = if are_asleep { streak + 1 } else { 0 };
            streak == 100
        });
        scenario.nudge();
        scenario.expect("counted 2");
    }
}

#[test]
fn a_million_tasks_run_in_under_100_megabytes() {
    for name in ["million-closures", "million-kernels"] {
        let scenario = Scenario::start(name, "threads:2");
        scenario.expect("ran 1000000");
        let peak = scenario.process().peak_resident_bytes();
        assert!(peak < 100_000_000, "{name} took {peak} bytes");
    }
}

#[test]
fn the_default_placement_keeps_within_a_cgroups_quota() {
    let cores = rustix::thread::sched_getaffinity(None).unwrap().count() as usize;
    assert!(cores > 1, "a quota shows only where there are more cores than it allows");
    let hierarchies = [
        ("0::/job", "mkdir job; touch cgroup.controllers job/cgroup.controllers", "job/cpu.max"),
        (
            "1:cpu:/job",
            "mkdir -p cpu/job; echo 100000 >cpu/job/cpu.cfs_period_us",
            "cpu/job/cpu.cfs_quota_us",
        ),
    ];
    for (membership, make, file) in hierarchies {
        for quota in [1, cores] {
            // In a mount namespace of its own, the scenario sees a cgroup that is only files.
            let period = if file.ends_with("max") { " 100000" } else { "" };
            let setup = format!(
                "exec unshare --map-root-user --mount sh -ec 'mount -t tmpfs none /sys/fs/cgroup; \
                 cd /sys/fs/cgroup; {make}; echo {quota}00000{period} >{file}; echo {membership} >own; \
                 mount --bind own /proc/$$/cgroup; exec \"$@\"' sh \"$@\""
            );
            let planes = Vec::from_iter((0..quota).map(|thread| format!("threads/{thread}")));
            Scenario::start_after(&setup, "list-planes", "default")
                .expect(&format!("[{}]", planes.join(", ")));
        }
    }
}

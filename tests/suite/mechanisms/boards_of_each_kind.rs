//! What each architecture's own code must do, on every built-in board and on a user's.

use std::fs;
use std::path::Path;
use std::time::Duration;

use codelet::{Blocks, Error, Graph, Universe};
use codelet_tests::faults::{TRAPS, leap, overflow, trap};
use codelet_tests::machines::dwell;
use codelet_tests::native::add_in_tcm;
use codelet_tests::objects::{Gauge, Probe, Witness};

use crate::support::{
    Lab, Process, Scenario, assert_usable, failure, prebuilt, start, try_start, unit_names,
    wait_until,
};

macro_rules! on_each_board {
    ($($name:ident = $placement:literal,)*) => {$(
        #[test]
        fn $name() {
            survives_and_explains_its_faults(&start(&prebuilt($placement)));
        }
    )*};
}

on_each_board! {
    riscv64 = "qemu-riscv64:2",
    riscv32 = "qemu-riscv32:2",
    icicle = "qemu-icicle:2",
    cortex_m7 = "qemu-cortex-m7:1",
    cortex_m4 = "qemu-cortex-m4:1",
    cortex_m0 = "qemu-cortex-m0:1",
}

fn survives_and_explains_its_faults(universe: &Universe) {
    let probe = Probe::new_on(universe.planes().last().unwrap());
    let refusal = probe.hoard(1 << 30).wait().unwrap_err().to_string();
    assert!(refusal.contains(&(1 << 30).to_string()), "{refusal}");
    let probe = Probe::new_on(universe.planes().last().unwrap());
    assert_eq!(probe.echo("still here".into()).wait().unwrap(), "still here");

    for (kind, name) in (0..).zip(TRAPS) {
        let line = line_of_fault(universe, name, |graph| {
            let data = graph.buffer(vec![0]);
            graph.add(trap::task(kind, data));
        });
        assert!(line.ends_with(&format!("// {name}")), "{name}: {line}");
    }
    // It is found as the function makes its frame, or in the call.
    let line = line_of_fault(universe, "stack overflow", |it| _ = it.add(overflow::task(u64::MAX)));
    assert!(["overflow", "frame"].iter().any(|word| line.contains(word)), "{line}");
    let line = line_of_fault(universe, "stack overflow", |graph| _ = graph.add(leap::task()));
    assert!(["far()", "frame"].iter().any(|word| line.contains(word)), "{line}");
    assert_usable(universe);
}

/// The text of the line that a task's failure names.
#[track_caller]
fn line_of_fault(universe: &Universe, name: &str, add: impl Fn(&mut Graph<'_>)) -> &'static str {
    let mut graph = universe.graph();
    add(&mut graph);
    let (_, _, cause) = failure(graph.run());
    let line = cause.rsplit_once("src/faults.rs:").filter(|_| cause.starts_with(name));
    let line: usize = line.and_then(|(_, line)| line.parse().ok()).expect(&cause);
    include_str!("../../src/faults.rs").lines().nth(line - 1).unwrap()
}

/// One of each way in which a timer is kept.
const TIMERS: [&str; 3] = ["qemu-riscv32:1", "qemu-icicle:1", "qemu-cortex-m0:1"];

#[test]
fn a_long_kernel_keeps_its_heart_beating_even_after_a_long_sleep() {
    let universe = start(&prebuilt(&TIMERS.join(",")));
    // Long enough for the timers to stop.
    std::thread::sleep(Duration::from_millis(600));
    let mut graph = universe.graph();
    for unit in unit_names(&universe) {
        // A second longer than a host bears silence.
        let task = graph.add(dwell::task(4_500_000));
        graph.pin(task, &unit);
    }
    assert!(graph.run().unwrap().seconds >= 4.4);
}

#[test]
fn an_idle_board_stays_asleep_and_wakes_for_the_next_run() {
    for placement in TIMERS {
        let mut scenario = Scenario::start("count", &prebuilt(placement));
        scenario.expect("counted 1");
        let mut streak = 0;
        wait_until("every thread stays asleep", || {
            streak = if scenario.qemu().threads().all(Process::is_asleep) { streak + 1 } else { 0 };
            streak == 100
        });
        scenario.nudge();
        scenario.expect("counted 2");
    }
}

#[test]
fn a_stream_from_a_board_that_is_lost_ends_with_an_error() {
    let universe = start(&prebuilt("qemu-cortex-m4:1"));
    let (plane, (outlet, mut blocks)) =
        (universe.planes().last().unwrap(), Blocks::open(&universe, 4).unwrap());
    let gauge = Gauge::new_on(&plane, outlet);
    gauge.burst(1);
    assert!(blocks.next().unwrap().is_ok());
    Witness::new_on(&plane, "a").explode().wait().unwrap_err();
    drop(gauge);
    assert!(blocks.next().unwrap().is_err() && blocks.next().is_none());
}

/// Runs the kernel twice, and returns the addresses of its code and of its data.
fn add_twice(universe: &Universe) -> [u64; 2] {
    let mut graph = universe.graph();
    let task = graph.add(add_in_tcm::task(7));
    let totals = [(); 2].map(|()| graph.run().map(|_| graph.value(task).0));
    assert_eq!(totals, [Ok(1007), Ok(1014)]);
    graph.value(task).1
}

#[test]
fn code_and_data_go_in_a_named_memory_or_else_in_ram() {
    for (placement, memory) in [
        ("qemu-cortex-m7:1", 0x003c_0000..0x0040_0000),
        ("qemu-cortex-m4:1", 0x2000_0000..0x2040_0000),
        ("qemu-riscv32:1", 0x8000_0000..0x9800_0000),
    ] {
        let addresses = add_twice(&start(&prebuilt(placement)));
        assert!(addresses.iter().all(|address| memory.contains(address)), "{addresses:x?}");
    }
}

#[test]
fn a_users_own_board_is_one_file() {
    let universe = start("boards/pocket.toml:1");
    assert!(add_twice(&universe).iter().all(|address| address >> 16 == 0x2030));
    assert_usable(&universe);
    // Far more calls than its queues hold.
    let probe = Probe::new_on(universe.context("pocket/0").unwrap());
    let replies = Vec::from_iter((0..100).map(|word| probe.digest(&[word])));
    assert!(replies.into_iter().all(|reply| reply.wait().is_ok()));
}

#[test]
fn a_boards_queue_limits_the_universe_from_a_node_too() {
    // Its window has no room for queues of the default length.
    let lab = Lab::of("threads:1+boards/pocket.toml:1");
    let universe = lab.start();
    let probe = Probe::new_on(universe.context("a/pocket/0").unwrap());
    let replies = Vec::from_iter((0..100).map(|word| probe.digest(&[word])));
    assert!(replies.into_iter().all(|reply| reply.wait().is_ok()));
}

#[test]
fn an_image_for_another_board_is_refused() {
    for (board, other, cause) in [
        ("qemu-cortex-m7", "qemu-cortex-m4", "it was linked for another board"),
        ("qemu-riscv32", "qemu-riscv64", "it is not an ELF file for 32-bit RISC-V"),
    ] {
        let placement = prebuilt(&format!("{other}:1")).replacen(other, board, 1);
        let error = try_start(&codelet_tests::IMAGE, &placement).err().unwrap();
        assert!(matches!(&error, Error::Placement(text) if text.contains(cause)), "{error}");
    }
}

#[test]
fn each_mistake_in_a_board_is_named_with_its_line() {
    let good = fs::read_to_string("boards/pocket.toml").unwrap();
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("mistaken.toml");
    for (right, wrong, cause) in [
        ("thumbv7em-none-eabihf", "aarch64-unknown-none", "`target` is one of"),
        ("cores = 1", "cores = 2", "`cores` is from 1 to 1"),
        ("25_000_000", "25", "`clock` is from 32000 to"),
        ("\"16 KiB\"", "\"1 MiB\"", "`stack` is from 512 B to 64.0 KiB"),
        ("queue = 4", "queue = 1", "`queue` is from 2 to 4096"),
        ("0x2030_0000", "0x2001_0000", "overlaps"),
        ("0x2030_0000", "0x2030_0004", "must start and end at multiples of 128"),
        ("0x2030_0000", "0xFFFF_8000", "ends beyond the target's addresses"),
        ("tcm =", "'t c m' =", "must be named with small letters"),
        ("0x2100_1000", "0x2200_0000", "the window must lie within `qemu.ram`"),
        ("tcm = { origin", "tcm = { start", "unknown field `start`"),
    ] {
        fs::write(&path, good.replacen(right, wrong, 1)).unwrap();
        let error = format!("{}:1", path.display()).parse::<codelet::Placement>().unwrap_err();
        let line = 1 + good.lines().position(|line| line.contains(right)).unwrap();
        // Either of two memories may be blamed for an overlap.
        let place = if cause == "overlaps" { "line ".into() } else { format!("line {line}") };
        assert!([&place, cause].iter().all(|part| error.to_string().contains(part)), "{error}");
    }
}

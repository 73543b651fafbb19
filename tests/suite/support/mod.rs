//! What the tests share.

#[allow(unsafe_code)]
mod allocations;
#[allow(unsafe_code)]
mod barrier;
mod lab;
mod links;
pub mod patchwork;
mod planes;
mod scenario;
mod timeline;
mod waiting;

use std::collections::BTreeMap;
use std::ops::Deref;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex, PoisonError};

use codelet::__private::boards::{Build, Kind};
use codelet::{Error, Graph, Image, Placement, Report, SubsystemReport, Universe};
use codelet_tests::IMAGE;
use codelet_tests::data::increment;

pub use allocations::{allocations, peak_bytes};
pub use barrier::Barrier;
pub use lab::{Lab, machine_file, node};
pub use links::{MODES, links, start_prebuilt, start_with};
pub use planes::{Journal, Reports, is_abroad, is_hart, kind_of, pairs};
pub use scenario::{Process, Scenario};
pub use timeline::run_with_timeline;
use waiting::Watchdog;
pub use waiting::{Meeting, PATIENCE, eventually, wait_for, wait_until};

/// A universe that fails the tests if it is not dropped in time.
pub struct Watched {
    universe: Universe,
    /// Last, so that it also watches the universe stop.
    _watchdog: Watchdog,
}

impl Deref for Watched {
    type Target = Universe;

    fn deref(&self) -> &Universe {
        &self.universe
    }
}

/// Starts a universe with the suite's image.
#[track_caller]
pub fn start(placement: &str) -> Watched {
    try_start(&IMAGE, placement).unwrap_or_else(|error| panic!("{error}"))
}

/// Starts a universe in which each address space has only two calls in flight to each plane.
pub fn start_with_two_slots(placement: &str) -> Watched {
    watch(&IMAGE, placement.parse::<Placement>().unwrap().with_queue(2)).unwrap()
}

/// Starts a universe whose managers steal below this many ready tasks for each idle unit.
pub fn start_stealing_below(threshold: usize, placement: &str) -> Watched {
    let placement = placement.parse::<Placement>().unwrap();
    watch(&IMAGE, placement.with_steal_threshold(threshold)).unwrap()
}

pub fn try_start(image: &'static Image, placement: &str) -> Result<Watched, Error> {
    watch(image, placement.parse()?)
}

pub fn watch(image: &'static Image, placement: Placement) -> Result<Watched, Error> {
    let starting = Watchdog::new(waiting::BUILD_TIME);
    let universe = Universe::start(image, placement)?;
    drop(starting);
    Ok(Watched { universe, _watchdog: Watchdog::new(2 * waiting::PATIENCE) })
}

/// Names the suite's firmware for each board of a placement, which then starts without cargo.
pub fn prebuilt(placement: &str) -> String {
    static FIRMWARE: Mutex<BTreeMap<String, PathBuf>> = Mutex::new(BTreeMap::new());
    let build = |board: &str| {
        let _watchdog = Watchdog::new(waiting::BUILD_TIME);
        let built = Build::Quick.run(&Kind::find(board).unwrap(), IMAGE.project.unwrap().into());
        built.unwrap_or_else(|error| panic!("{error}"))
    };
    let entries = placement.split(',').map(|entry| match entry.split_once(':') {
        Some((board, _)) if board.starts_with("qemu") => {
            let mut built = FIRMWARE.lock().unwrap_or_else(PoisonError::into_inner);
            format!(
                "{entry}={}",
                built.entry(board.into()).or_insert_with(|| build(board)).display()
            )
        }
        _ => entry.into(),
    });
    Vec::from_iter(entries).join(",")
}

/// A placement of one hart that needs no build tools.
pub fn prebuilt_board() -> &'static str {
    static PLACEMENT: LazyLock<String> = LazyLock::new(|| prebuilt("qemu-riscv64:1"));
    &PLACEMENT
}

/// Gives each task of the graph a cluster of its own in its first run, as long tasks have.
pub fn plan_exactly(graph: &mut Graph<'_>, any_task: codelet::TaskId) {
    // Tasks without an estimate get the mean of the others'.
    graph.estimate(any_task, std::time::Duration::from_millis(1));
}

pub fn tasks_run(report: &Report) -> u64 {
    report.units.iter().map(|unit| unit.tasks).sum()
}

pub fn total(report: &Report, count: impl Fn(&SubsystemReport) -> u64) -> u64 {
    report.subsystems.iter().map(count).sum()
}

/// The task, the unit and the cause of a run that must have failed.
#[track_caller]
pub fn failure(outcome: Result<Report, Error>) -> (String, String, String) {
    match outcome {
        Err(Error::TaskFailed { task, unit, cause }) => (task, unit, cause),
        other => panic!("expected a task to fail, and got {other:?}"),
    }
}

/// The units that can run kernels.
pub fn unit_names(universe: &Universe) -> Vec<String> {
    universe.graph().run().unwrap().units.iter().map(|unit| unit.name.to_string()).collect()
}

/// Runs enough tasks to need every subsystem of a universe that has been through something.
#[track_caller]
pub fn assert_usable(universe: &Universe) {
    let mut graph = universe.graph();
    let counts = graph.buffers(vec![0; 40], 1);
    for count in counts.iter().chain(counts.iter()) {
        graph.add(increment::task(count));
    }
    assert_eq!(tasks_run(&graph.run().unwrap()), 80);
    assert!(counts.iter().all(|count| graph.get(count) == [2]));
}

/// A message without the place of the panic in it, which it must have if it tells of one.
#[track_caller]
pub fn unplaced(message: impl ToString) -> String {
    let message = message.to_string();
    let Some((before, rest)) = message.split_once("panicked") else { return message };
    let (place, after) = rest.split_at(rest.find(": ").unwrap_or(rest.len()));
    let line = place.strip_prefix(" at ").and_then(|place| place.split_once(".rs:"));
    assert!(line.is_some(), "no source line in {message:?}");
    format!("{before}panicked{after}")
}

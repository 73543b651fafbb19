//! `codelet-tests SCENARIO PLACEMENT`, for tests that need a process of their own: to read its
//! stderr, change its environment, measure it or kill it. A scenario reports on stderr, so that its
//! lines keep their order among the logs.

use std::process::ExitCode;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Duration;
use std::{env, io, mem};

use codelet::{Error, Placement, Plane, Universe};
use codelet_tests::IMAGE;
use codelet_tests::data::increment;
use codelet_tests::faults::{chatter, hang};
use codelet_tests::objects::{Counter, Crier};

pub fn main() -> ExitCode {
    let arguments: Vec<_> = env::args().skip(1).collect();
    let [scenario, placement] = &arguments[..] else { panic!("give a scenario and a placement") };
    let scenario = match scenario.as_str() {
        "count" => count,
        "log" => log,
        "list-planes" => list_planes,
        "outlive-a-hang" => outlive_a_hang,
        "queue-behind-a-hang" => queue_behind_a_hang,
        "leave-calls" => leave_calls,
        "give-up" => give_up,
        "lose-calls" => lose_calls,
        "ignore-a-failure" => ignore_a_failure,
        "million-closures" => million_closures,
        "million-kernels" => million_kernels,
        _ => panic!("there is no scenario `{scenario}`"),
    };
    codelet::cli::main(|| {
        let placement =
            if placement == "default" { Placement::default() } else { placement.parse()? };
        scenario(&Universe::start(&IMAGE, placement)?)?;
        eprintln!("stopped");
        // So that a test can look at what is left.
        await_line();
        Ok(())
    })
}

/// Returns whether there was one.
fn await_line() -> bool {
    io::stdin().lines().next().is_some()
}

/// Runs a task, and again for each line on stdin.
fn count(universe: &Universe) -> Result<(), Error> {
    let mut graph = universe.graph();
    let count = graph.buffer(vec![0]);
    graph.add(increment::task(count));
    loop {
        graph.run()?;
        eprintln!("counted {}", graph.get(count)[0]);
        if !await_line() {
            return Ok(());
        }
    }
}

fn list_planes(universe: &Universe) -> Result<(), Error> {
    eprintln!("{:?}", Vec::from_iter(universe.planes()));
    Ok(())
}

fn log(universe: &Universe) -> Result<(), Error> {
    let mut graph = universe.graph();
    graph.add(chatter::task(200));
    graph.run().map(drop)
}

/// Runs a task that ends only with its board, and then counts.
fn outlive_a_hang(universe: &Universe) -> Result<(), Error> {
    let mut graph = universe.graph();
    let data = graph.buffer(vec![1, 2]);
    graph.add(hang::task(data));
    eprintln!("{}", graph.run().expect_err("the task never ends"));
    eprintln!("left {:?}", graph.get(data));
    count(universe)
}

fn queue_behind_a_hang(universe: &Universe) -> Result<(), Error> {
    let mut graph = universe.graph();
    let data = graph.buffers(vec![0; 3], 1);
    let stuck = graph.add(hang::task(data.at(0)));
    graph.priority(stuck, 2);
    let tasks = Vec::from_iter(data.iter().map(|data| graph.add(increment::task(data))));
    graph.priority(tasks[1], 1);
    graph.run().map(drop)
}

fn last_plane(universe: &Universe) -> Plane {
    universe.planes().last().expect("there is always one")
}

/// Ends with calls outstanding, and a handle that is never dropped.
fn leave_calls(universe: &Universe) -> Result<(), Error> {
    let crier = Crier::new_on(last_plane(universe));
    (0..20).for_each(|number| drop(crier.cry(number)));
    mem::forget(crier);
    Ok(())
}

/// After a line on stdin, stops waiting for a call that never ends.
fn give_up(universe: &Universe) -> Result<(), Error> {
    let mut call = Crier::hanging_on(last_plane(universe)).ready();
    await_line();
    eprintln!("{:?}", call.wait_timeout(Duration::from_millis(1)));
    Ok(())
}

/// Makes calls that end only with their plane: one in flight, and two held. Then it counts.
fn lose_calls(universe: &Universe) -> Result<(), Error> {
    let crier = Crier::new_on(last_plane(universe));
    crier.ready().wait()?;
    // Dropping it would add a warning about its constructor.
    let unborn = mem::ManuallyDrop::new(Crier::hanging_on(last_plane(universe)));
    let held = [unborn.cry(0), crier.cry(1)];
    let sent = crier.unordered().cry(2);
    eprintln!("called");
    for call in [sent].into_iter().chain(held) {
        eprintln!("{}", call.wait().expect_err("the plane never answers"));
    }
    eprintln!("{}", crier.cry(3).wait().expect_err("the plane has ended"));
    count(universe)
}

fn ignore_a_failure(universe: &Universe) -> Result<(), Error> {
    Counter::parse_on(last_plane(universe), "").add(1);
    Ok(())
}

const SIDE: usize = 1000;

/// A wavefront, in which each cell waits for the one above it and the one to its left.
fn million_closures(universe: &Universe) -> Result<(), Error> {
    let runs = AtomicU32::new(0);
    let mut graph = universe.graph();
    let mut row = [None; SIDE];
    for column in (0..SIDE).cycle().take(SIDE * SIDE) {
        let task = graph.add(|| _ = runs.fetch_add(1, Relaxed));
        let left = column.checked_sub(1).and_then(|left| row[left]);
        for before in [row[column].replace(task), left].into_iter().flatten() {
            graph.edge(before, task);
        }
    }
    graph.run()?;
    eprintln!("ran {}", runs.load(Relaxed));
    Ok(())
}

/// A thousand chains, whose edges follow from their buffers.
fn million_kernels(universe: &Universe) -> Result<(), Error> {
    let mut graph = universe.graph();
    let counts = graph.buffers(vec![0; SIDE], 1);
    for index in 0..SIDE * SIDE {
        graph.add(increment::task(counts.at(index % SIDE)));
    }
    graph.run()?;
    eprintln!("ran {}", counts.iter().map(|count| graph.get(count)[0]).sum::<u32>());
    Ok(())
}

//! Where data is made, how it moves, and who releases the tasks that wait for it.

use std::time::Duration;

use codelet::{Graph, Grid, Placement, Trace, Universe};
use codelet_proxy::Proxy;
use codelet_tests::IMAGE;
use codelet_tests::data::{absorb, fill, gather};
use codelet_tests::faults::{EXCUSE, refuse};
use codelet_tests::machines::{dwell, keep, succeed};

use super::{moved, process_of, subsystem};
use crate::support::{Lab, eventually, failure, machine_file, node, start, start_stealing_below};

const SIZE: usize = 5000;

/// Has `a` and `b` take turns to change a buffer by the other's. Returns what both should hold.
fn rally(graph: &mut Graph<'_>, buffers: [codelet::Buffer<u8>; 2], turns: usize) -> [Vec<u8>; 2] {
    let mut expected = [vec![0; SIZE], vec![0; SIZE]];
    for turn in 0..turns {
        let (own, other) = (turn % 2, 1 - turn % 2);
        let task = graph.add(gather::task(turn as u64, buffers[other], [], buffers[own]));
        graph.pin(task, ["a", "b"][own]);
        let theirs = expected[other].clone();
        absorb(turn as u64, [&theirs[..]], &mut expected[own]);
    }
    expected
}

#[test]
fn data_goes_from_node_to_node() {
    let (lab, turns) = (Lab::of("+threads:1+threads:1"), 40);
    let universe = lab.start();
    let mut graph = universe.graph();
    let buffers = [(); 2].map(|()| graph.zeroed(SIZE));
    let expected = rally(&mut graph, buffers, turns);
    let report = graph.run().unwrap();
    assert_eq!(moved(&report), [("a", "b", 20 * SIZE as u64), ("b", "a", 19 * SIZE as u64)]);
    assert_eq!(buffers.map(|buffer| graph.get(buffer).to_vec()), expected);
    assert_eq!(["a", "b"].map(|name| subsystem(&report, name).tasks), [20, 20]);
}

#[test]
fn a_node_releases_its_own_tasks() {
    let lab = Lab::of("+threads:1");
    let (universe, mut places) = (lab.start(), [0]);
    eventually("a chain was at its node before its first task ended", |pause| {
        let mut graph = universe.graph();
        let place = graph.lend_mut(&mut places);
        let first = graph.add(dwell::task(pause.as_micros() as u64));
        (0..100).for_each(|_| _ = graph.add(keep::task(first, place)));
        // Each waits for the first, and all but one for the one before.
        subsystem(&graph.run().unwrap(), "a").releases == 199
    });
    assert_eq!(places, [process_of(&universe, "a")]);
}

#[test]
fn data_that_comes_before_its_job_is_kept() {
    let nodes = [node("threads:1"), node("threads:1")];
    // `b` dials `a`, so only the host's letters to `b` are late.
    let proxy = Proxy::to(nodes[1].address()).unwrap();
    let file = machine_file("silence-timeout = '60s'", &[nodes[0].address(), proxy.address()]);
    let universe = start(&file);
    proxy.set_delay(Duration::from_millis(200));
    let mut graph = universe.graph();
    let buffers = [(); 2].map(|()| graph.zeroed(SIZE));
    let expected = rally(&mut graph, buffers, 2);
    assert_eq!(moved(&graph.run().unwrap()), [("a", "b", SIZE as u64)]);
    assert_eq!(buffers.map(|buffer| graph.get(buffer).to_vec()), expected);
}

/// The machine on which each of a grid's tiles is written, row by row.
fn homes(universe: &Universe, distribute: impl Fn(&mut Graph<'_>, Grid<u8>)) -> Vec<usize> {
    let processes = ["host", "a", "b", "c"].map(|machine| process_of(universe, machine));
    let mut graph = universe.graph();
    let (seed, grid) = (graph.grid(vec![6], 1), graph.zeroed_grid(60, 80));
    distribute(&mut graph, grid);
    let tile = |at: usize| grid.tile(at / 4 * 20..at / 4 * 20 + 20, at % 4 * 20..at % 4 * 20 + 20);
    let tasks = Vec::from_iter((0..12).map(|at| graph.add(succeed::task(seed, tile(at)))));
    let report = graph.run().unwrap();
    // Only the seed has been sent: the zeros were made where they belong.
    assert_eq!(report.links.iter().map(|link| link.bytes).sum::<u64>(), 12);
    assert!((0..60).all(|row| graph.get(grid)[row] == [7; 80]));
    let machine = |task| processes.iter().position(|&it| it == graph.value(task)).unwrap();
    tasks.into_iter().map(machine).collect()
}

#[test]
fn tiles_are_made_on_their_homes() {
    let lab = Lab::of("threads:1+threads:1+threads:1+threads:1");
    let universe = start_stealing_below(0, &lab.file);
    assert_eq!(universe.machines(), 4);
    let cyclic = homes(&universe, |graph, grid| graph.distribute(grid, [20, 20]));
    assert_eq!(cyclic, [0, 1, 0, 1, 2, 3, 2, 3, 0, 1, 0, 1]);
    let columns = homes(&universe, |graph, grid| graph.distribute(grid, [60, 20]));
    assert_eq!(columns, [0, 1, 2, 3, 0, 1, 2, 3, 0, 1, 2, 3]);
    let mapped = homes(&universe, |graph, grid| {
        graph.distribute_with(grid, [20, 40], |row, column| 7 * row + column)
    });
    assert_eq!(mapped, [0, 0, 1, 1, 3, 3, 0, 0, 2, 2, 3, 3]);
}

#[test]
fn a_copy_is_sent_once_unless_there_is_no_room_to_keep_it() {
    for (cache, sends) in [(1 << 20, 0), (0, 3)] {
        let lab = Lab::of("+threads:1");
        let placement = lab.file.parse::<Placement>().unwrap().with_cache(cache);
        let universe = Universe::start(&IMAGE, placement).unwrap();
        let mut graph = universe.graph();
        let (input, out) = (graph.buffer(vec![1; SIZE]), graph.zeroed(SIZE));
        (0..3).for_each(|seed| _ = graph.add(gather::task(seed, input, [], out)));
        let mut sent =
            || graph.run().unwrap().links.iter().map(|it| it.bytes).sum::<u64>() / SIZE as u64;
        assert_eq!([sent(), sent()], [sends.max(1), sends]);
    }
}

#[test]
fn a_failure_leaves_what_the_tasks_before_it_wrote() {
    let lab = Lab::of("+threads:1+threads:1");
    let universe = lab.start();
    let mut graph = universe.graph();
    let (gate, buffers) = (graph.buffer(vec![1]), [(); 2].map(|()| graph.zeroed(SIZE)));
    let mut expected = rally(&mut graph, buffers, 4);
    let last = graph.add(fill::task(1, buffers[1]));
    let culprit = graph.add(refuse::task(gate));
    let after = graph.add(fill::task(2, buffers[1]));
    graph.edge(last, culprit);
    graph.edge(culprit, after);
    graph.pin(culprit, "b/threads/0");
    graph.pin(after, "a");
    graph.add(gather::task(3, buffers[1], [], buffers[0]));

    fill(1, &mut expected[1]);
    assert_eq!(failure(graph.run()), ("5 (refuse)".into(), "b/threads/0".into(), EXCUSE.into()));
    assert_eq!(buffers.map(|buffer| graph.get(buffer).to_vec()), expected);
}

#[test]
fn a_trace_has_every_machines_tasks() {
    let lab = Lab::of("+threads:1+threads:1");
    let universe = lab.start();
    let (mut graph, mut trace, mut text) = (universe.graph(), Trace::default(), Vec::new());
    for turn in 0..6 {
        let task = graph.add(dwell::task(1000));
        graph.pin(task, ["a", "b"][turn % 2]);
    }
    let buffers = [(); 2].map(|()| graph.zeroed(SIZE));
    rally(&mut graph, buffers, 2);
    graph.run_traced(&mut trace).unwrap();
    trace.write(&mut text).unwrap();
    let text = String::from_utf8(text).unwrap();
    for name in
        ["a/threads/0", "b/threads/0", "0 (dwell)", "5 (dwell)", &format!("\"bytes\":{SIZE}")]
    {
        assert!(text.contains(name), "no {name} in {text}");
    }
}

#[test]
fn a_map_that_panics_fails_the_run() {
    let lab = Lab::of("+threads:1");
    let universe = lab.start();
    let mut graph = universe.graph();
    let buffer = graph.zeroed(SIZE);
    graph.distribute_with(buffer, [1, 100], |_, _| panic!("no home"));
    graph.add(fill::task(1, buffer));
    let (_, _, cause) = failure(graph.run());
    assert!(
        cause.starts_with("its buffer's map panicked") && cause.ends_with("no home"),
        "{cause}"
    );
}

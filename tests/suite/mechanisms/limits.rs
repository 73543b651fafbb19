//! Limits on how many tasks are under way, and tasks that block.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::thread;

use codelet::{Graph, Limit};
use codelet_tests::objects::Counter;

use crate::support::{Meeting, assert_usable, failure, start, tasks_run, unplaced, wait_until};

/// Fails whoever is one too many.
struct Room {
    size: usize,
    inside: AtomicUsize,
}

impl Room {
    fn of(size: usize) -> Self {
        Self { size, inside: AtomicUsize::new(0) }
    }

    fn enter(&self) {
        assert!(self.inside.fetch_add(1, SeqCst) < self.size, "it is full");
    }

    fn leave(&self) {
        self.inside.fetch_sub(1, SeqCst);
    }
}

#[test]
fn a_limit_is_reached_and_never_passed_across_graphs_and_universes() {
    let (universes, limit) = (["threads:4", "threads:2"].map(start), &Limit::new(2));
    // Each task ends only when another has been let in after it, or none is left.
    let (room, started) = (&Room::of(2), &AtomicUsize::new(0));
    thread::scope(|scope| {
        for universe in [0, 0, 1].map(|index| &*universes[index]) {
            scope.spawn(move || {
                let mut graph = universe.graph();
                let task = graph.instances(30, |_| {
                    || {
                        room.enter();
                        let own = started.fetch_add(1, SeqCst) + 1;
                        wait_until("another starts", || started.load(SeqCst) > own.min(89));
                        room.leave();
                    }
                });
                graph.limit(task, limit);
                graph.run().unwrap();
            });
        }
    });
    assert_eq!(started.load(SeqCst), 90);
}

#[test]
fn a_permit_is_held_over_a_whole_subgraph_and_no_unit_waits_for_one() {
    fn visit<'env>(graph: &mut Graph<'env>, room: &'env Room) {
        let enter = graph.add(|| room.enter());
        // Its frame has ended before the task that this spawns.
        let leave = graph.procedure(move |inner| _ = inner.add(|| room.leave()));
        graph.blocking(enter);
        graph.edge(enter, leave);
    }
    for universe in ["threads:1", "threads:3"].map(start) {
        let (limit, room) = (&Limit::new(1), &Room::of(1));
        let mut graph = universe.graph();
        for _ in 0..5 {
            let mut body = universe.graph();
            visit(&mut body, room);
            let tasks = [
                graph.repeat(2, body),
                graph.procedure(move |inner| visit(inner, room)),
                graph.stream(1, 0..2, (), move |frame, _| visit(frame, room)),
            ];
            tasks.into_iter().for_each(|task| graph.limit(task, limit));
            // Nothing follows it in its frame, yet it must stay for its permit.
            graph.procedure(move |middle| {
                let task = middle.procedure(move |inner| visit(inner, room));
                middle.limit(task, limit);
            });
        }
        assert_eq!(tasks_run(&graph.run().unwrap()), 5 * (5 + 6 * 3));
    }
}

#[test]
fn tasks_that_name_limits_in_any_order_never_deadlock() {
    let (universe, limits) = (start("threads:4"), [(); 3].map(|()| Limit::new(1)));
    let (rooms, mut graph) = (&[(); 3].map(|()| Room::of(1)), universe.graph());
    for own in (0..300).map(|index| [index % 3, (index + 1) % 3]) {
        let task = graph.add(move || {
            own.iter().for_each(|&room| rooms[room].enter());
            thread::yield_now();
            own.iter().for_each(|&room| rooms[room].leave());
        });
        // Naming one twice takes one permit.
        own.iter().chain(&own).for_each(|&limit| graph.limit(task, &limits[limit]));
    }
    assert_eq!(tasks_run(&graph.run().unwrap()), 300);
}

#[test]
fn permits_come_back_however_their_holders_fail() {
    type Build = fn(&mut Graph<'_>, &Limit) -> codelet::TaskId;
    let cases: [(Build, &str); 5] = [
        (|graph, _| graph.add(|| Err("no")), "no"),
        (|graph, _| graph.add(|| assert!(std::hint::black_box(false), "no")), "panicked: no"),
        (|graph, _| graph.procedure(|inner| _ = inner.add(|| Err("no"))), "no"),
        (
            |graph, _| {
                let task = graph.add(|| Err("no"));
                (graph.blocking(task), task).1
            },
            "no",
        ),
        (
            |graph, limit| {
                let limit = limit.clone();
                graph.stream(1, 0.., (), move |frame, _: u32| {
                    let limit = limit.clone();
                    frame.procedure(move |inner| {
                        let task = inner.add(|| ());
                        inner.limit(task, &limit);
                    });
                })
            },
            "a task that encloses it has the same limit, so it could wait for ever",
        ),
    ];
    let (universe, limit, meeting) = (start("threads:3"), Limit::new(2), Meeting::of(2));
    for (build, expected) in cases {
        let mut graph = universe.graph();
        for _ in 0..10 {
            let task = build(&mut graph, &limit);
            graph.limit(task, &limit);
        }
        assert_eq!(unplaced(failure(graph.run()).2), expected);

        let mut graph = universe.graph();
        let both = graph.instances(2, |_| || meeting.attend());
        graph.limit(both, &limit);
        graph.run().unwrap();
    }
}

#[test]
fn blocking_tasks_hold_up_no_unit_and_can_wait_on_the_runtime() {
    for universe in ["threads:1", "threads:2", "process:1"].map(start) {
        let (meeting, has_run) = (Meeting::of(20), AtomicBool::new(false));
        let counter = Counter::new_on(universe.planes().last().unwrap(), 0);
        let mut graph = universe.graph();
        let waiting = graph.instances(20, |_| {
            || {
                meeting.attend();
                wait_until("a unit has got on", || has_run.load(SeqCst));
                assert_usable(&universe);
                counter.add(1).wait().map(drop)
            }
        });
        graph.blocking(waiting);
        graph.priority(waiting, 1);
        graph.add(|| has_run.store(true, SeqCst));
        assert_eq!(tasks_run(&graph.run().unwrap()), 21);
        assert_eq!(counter.add(0).wait().unwrap(), 20);
    }
}

#[test]
fn a_task_that_waits_for_one_permit_keeps_no_other_from_a_subgraph() {
    let (universe, limits) = (start("threads:1"), [Limit::new(1), Limit::new(1)]);
    // Permits are taken in the order of their addresses, so both are tried.
    for [outer, inner] in [[0, 1], [1, 0]].map(|order| order.map(|index| &limits[index])) {
        let mut graph = universe.graph();
        let procedure = graph.procedure(|subgraph| {
            let task = subgraph.add(|| ());
            subgraph.limit(task, inner);
            subgraph.priority(task, -5);
        });
        graph.limit(procedure, outer);
        graph.priority(procedure, 1);
        let both = graph.add(|| ());
        limits.iter().for_each(|limit| graph.limit(both, limit));
        assert_eq!(graph.run_for(crate::support::PATIENCE).unwrap().units[0].tasks, 3);
    }
}

#[test]
fn limits_that_are_nested_in_a_circle_fail_the_run_only_if_no_permit_is_left() {
    let universe = start("threads:3");
    for (count, permits) in [(2, 1), (3, 1), (2, 2), (3, 2)] {
        let (limits, meeting) =
            (Vec::from_iter((0..count).map(|_| Limit::new(permits))), &Meeting::of(count));
        let mut graph = universe.graph();
        for (index, outer) in limits.iter().enumerate() {
            let inner = &limits[(index + 1) % count];
            let procedure = graph.procedure(move |subgraph| {
                meeting.attend();
                let tasks = subgraph.instances(50, |_| || ());
                subgraph.limit(tasks, inner);
            });
            graph.limit(procedure, outer);
        }
        match permits {
            1 => assert_eq!(
                failure(graph.run()).2,
                "it would wait for ever, since limits are nested in opposite orders"
            ),
            _ => assert_eq!(tasks_run(&graph.run().unwrap()), 51 * count as u64),
        }
        let mut later = universe.graph();
        let task = later.add(|| ());
        limits.iter().for_each(|limit| later.limit(task, limit));
        later.run().unwrap();
    }
}

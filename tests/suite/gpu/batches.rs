//! What a GPU runs by itself.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::task::Poll;
use std::time::Duration;

use codelet::{Error, Report};
use codelet_tests::data::increment;
use codelet_tests::faults::{EXCUSE, explode, refuse};
use codelet_tests::parts::{add_to, step_inside};
use codelet_tests::stalls::{await_cancellation, pass_and_count};

use crate::support::{
    Barrier, assert_usable, failure, links, run_with_timeline, start_prebuilt, tasks_run,
};

super::on_cuda!(
    buffers_stay_in_the_gpu_from_task_to_task_and_from_run_to_run,
    instances_run_side_by_side_on_a_blocks_threads,
    pinned_tasks_and_closures_take_turns_at_a_buffer,
    a_batch_does_not_wait_for_what_waits_for_it,
    random_graphs_split_among_places_give_the_serial_result,
    a_task_that_fails_is_named_and_what_came_before_it_is_kept,
    a_batch_is_cancelled_and_then_runs_again,
    a_batch_goes_on_beside_a_block_that_is_stuck,
);

/// The bytes that went to the GPU, and those that came back.
fn traffic(report: &Report) -> [usize; 2] {
    let links = links(report);
    [true, false].map(|is_upload| {
        links.iter().filter(|it| (it.0 == "host") == is_upload).map(|it| it.2).sum()
    })
}

fn buffers_stay_in_the_gpu_from_task_to_task_and_from_run_to_run() {
    // Larger than the staging room, and cut into tiles that each follow nine others.
    const SIDE: usize = 1202;
    let universe = start_prebuilt("cuda:4");
    let mut graph = universe.graph();
    let grids = [0, 0].map(|start: u32| graph.grid(vec![start; SIDE * SIDE], SIDE));
    for [from, to] in [grids, [grids[1], grids[0]]] {
        for (top, left) in (0..144).map(|tile| (tile / 12 * 100, tile % 12 * 100)) {
            let inside = to.tile(top + 1..top + 101, left + 1..left + 101);
            graph.add(step_inside::task(from.tile(top..top + 102, left..left + 102), inside));
        }
    }
    assert_eq!(traffic(&graph.run().unwrap()), [2 * 4 * SIDE * SIDE, 0]);
    let report = graph.run().unwrap();
    assert_eq!((traffic(&report), tasks_run(&report)), ([0, 0], 288));
    // Only the whole batch's end passes through a manager of the host's.
    assert!(report.subsystems.iter().all(|manager| manager.releases == 0), "{report}");

    graph.get_mut(grids[0].tile(5..6, 7..9))[0].fill(100);
    assert_eq!(traffic(&graph.run().unwrap()), [8, 0]);
    let expected = |row: usize, column: usize| match (row, column) {
        _ if [row, column].iter().any(|at| at % (SIDE - 1) == 0) => 0,
        (5, 7 | 8) => 102,
        _ => 6,
    };
    for (row, items) in graph.get(grids[0]).iter().enumerate() {
        assert!(
            items.iter().copied().eq((0..SIDE).map(|column| expected(row, column))),
            "row {row}"
        );
    }
}

fn instances_run_side_by_side_on_a_blocks_threads() {
    let universe = start_prebuilt("cuda:1");
    let barriers = [(); 3].map(|()| Barrier::on(&universe.planes().last().unwrap()));
    let mut graph = universe.graph();
    let counts = graph.buffer(vec![0; 3]);
    let task =
        graph.instances(3, |it| pass_and_count::task(barriers[it.index()].latch, it.part(counts)));
    graph.pin(task, "cuda");
    std::thread::scope(|scope| {
        scope.spawn(|| {
            barriers.iter().for_each(Barrier::await_arrival);
            barriers.iter().for_each(Barrier::open);
        });
        assert_eq!(tasks_run(&graph.run().unwrap()), 3);
    });
    assert_eq!(graph.get(counts), [1; 3]);

    let mut graph = universe.graph();
    let counts = graph.buffers(vec![0; 700], 1);
    counts.iter().chain(counts.iter()).for_each(|count| _ = graph.add(increment::task(count)));
    let spans = run_with_timeline(&mut graph);
    assert!((0..700).all(|task| spans[task].end <= spans[700 + task].start));
    assert!(counts.iter().all(|count| graph.get(count) == [2]));
}

fn pinned_tasks_and_closures_take_turns_at_a_buffer() {
    let universe = start_prebuilt("threads:2,process:1,cuda:2");
    let (mut graph, mut body) = (universe.graph(), universe.graph());
    let (counts, ones) = (graph.buffer(vec![0; 999]), graph.buffer(vec![1; 999]));
    for place in ["cuda", "process", "cuda", "cuda/1", "cuda", "threads"] {
        let task = body.instances(7, |it| add_to::task(it.part(ones), it.part(counts)));
        body.pin(task, place);
    }
    body.add_with(counts.range(500..).write(), |counts| counts.iter_mut().for_each(|it| *it *= 2));
    graph.repeat(3, body);
    let report = graph.run().unwrap();
    assert_eq!(graph.get(counts), [vec![18; 500], vec![84; 499]].concat());
    assert_eq!(report.subsystems.iter().find(|it| it.name.starts_with("cuda")).unwrap().tasks, 84);
}

fn a_batch_does_not_wait_for_what_waits_for_it() {
    let (universe, has_asked) = (start_prebuilt("cuda:2"), &AtomicBool::new(false));
    let mut graph = universe.graph();
    let [question, answer] = [0, 0].map(|start| graph.buffer(vec![start]));
    graph.add_with(question.write(), |question| question[0] = 10);
    graph.communicate(
        answer.write(),
        |_| (),
        |(), _| if has_asked.load(SeqCst) { Poll::Ready(()) } else { Poll::Pending },
    );
    [question, answer].into_iter().for_each(|buffer| _ = graph.add(increment::task(buffer)));
    graph.add_with(question.read(), |_| has_asked.store(true, SeqCst));
    graph.run().unwrap();
    assert_eq!([graph.get(question), graph.get(answer)], [[11], [1]]);
}

fn random_graphs_split_among_places_give_the_serial_result() {
    let universe = start_prebuilt("threads:2,cuda:3");
    for seed in 0..12 {
        let (mut random, mut graph) = (fastrand::Rng::with_seed(seed), universe.graph());
        let mut expected = [(); 2].map(|()| Vec::from_iter(0..24));
        let buffers = expected.clone().map(|items| graph.buffer(items));
        let mut steps = Vec::new();
        for _ in 0..60 {
            let (to, length) = (random.usize(..2), random.usize(1..4));
            let [read, written] = [(); 2].map(|()| random.usize(..=24 - length));
            let (read, written) = (read..read + length, written..written + length);
            let (from, own) =
                (buffers[1 - to].range(read.clone()), buffers[to].range(written.clone()));
            let task = graph.add(add_to::task(from, own));
            graph.pin(
                task,
                ["threads", "cuda/0", "cuda", "cuda", "cuda", "cuda"][random.usize(..6)],
            );
            steps.push((to, read.zip(written)));
        }
        for _ in 0..2 {
            graph.run().unwrap();
            for (to, pairs) in steps.clone() {
                pairs.for_each(|(read, written)| expected[to][written] += expected[1 - to][read]);
            }
        }
        assert_eq!(buffers.map(|buffer| graph.get(buffer)), expected, "seed {seed}");
    }
}

#[test]
#[ignore = "`gpu` runs it behind the stand-in, which has 256 MiB"]
fn a_full_gpu_sends_buffers_home_and_refuses_what_cannot_fit() {
    let universe = start_prebuilt("cuda:1");
    let build = |mebibytes: usize| {
        let mut graph = universe.graph();
        let counts = graph.buffer(vec![0; mebibytes << 18]);
        graph.add(increment::task(counts.range(..2)));
        (graph, counts)
    };
    let mut graphs = [100; 3].map(build);
    for _ in 0..2 {
        graphs.iter_mut().for_each(|(graph, _)| _ = graph.run().unwrap());
    }
    let (.., cause) = failure(build(300).0.run());
    assert!(cause.ends_with("the GPU has no room for them: never started"), "{cause}");
    for (mut graph, counts) in graphs {
        graph.run().unwrap();
        assert_eq!(graph.get(counts.range(..3)), [3, 3, 0]);
    }
}

fn a_task_that_fails_is_named_and_what_came_before_it_is_kept() {
    let universe = start_prebuilt("cuda:2");
    // By itself, and in a lane.
    for (panics, count) in [(false, 1), (false, 6), (true, 1), (true, 6)] {
        let mut graph = universe.graph();
        let [gates, before, after] = [(); 3].map(|()| graph.buffer(vec![0; count]));
        let first = graph.add(increment::task(before));
        let culprit = match panics {
            true => graph.instances(count, |it| explode::task(it.part(gates))),
            false => graph.instances(count, |it| refuse::task(it.part(gates))),
        };
        let last = graph.add(increment::task(after));
        graph.name(culprit, "it");
        graph.edge(first, culprit);
        graph.edge(culprit, last);
        graph.run().unwrap();

        graph.get_mut(gates)[count * 2 / 3] = 1;
        let (task, _, cause) = failure(graph.run());
        assert!(
            task == if count == 1 { "it" } else { "it[4]" } && cause.ends_with(EXCUSE),
            "{task}: {cause}"
        );
        graph.get_mut(gates).fill(0);
        graph.run().unwrap();
        assert_eq!([graph.get(before), graph.get(after)], [vec![3; count], vec![2; count]]);
    }
}

fn a_batch_is_cancelled_and_then_runs_again() {
    let universe = start_prebuilt("cuda:3");
    let barrier = Barrier::on(&universe.planes().last().unwrap());
    barrier.open();
    let mut graph = universe.graph();
    let (endless, counts) =
        (graph.add(await_cancellation::task(barrier.latch)), graph.buffer(vec![0; 50]));
    let dependants = graph.instances(50, |it| increment::task(it.part(counts)));
    graph.edge(endless, dependants);
    for millis in [0, 1, 5, 50] {
        let outcome = graph.run_for(Duration::from_millis(millis));
        assert_eq!(outcome.unwrap_err(), Error::Cancelled { at_deadline: true });
    }
    assert_eq!(graph.get(counts), [0; 50]);
    assert_usable(&universe);
}

fn a_batch_goes_on_beside_a_block_that_is_stuck() {
    let universe = start_prebuilt("cuda:2");
    for plane in universe.planes().skip(1) {
        let _stopped = Barrier::stop(&plane);
        assert_usable(&universe);
    }
}

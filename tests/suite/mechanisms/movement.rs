//! What crosses each link, to the byte, and what happens when an array's memory is full.

use std::time::Duration;

use codelet::{Access, Buffer, Error, Graph, TaskId, Work};
use codelet_tests::data::increment;
use codelet_tests::parts::{add_to, clock_in, count_up, step_inside, sum_of};

use crate::support::patchwork::{self, Trouble};
use crate::support::{MODES, links, start, start_with, total, wait_until};

const HOST: &str = "host";
const ONE: &str = "process/0";
const OTHER: &str = "process/1";
const TWO_ARRAYS: &str = "process:1,process:1";

fn add_at<'env, W>(graph: &mut Graph<'env>, place: &str, work: W) -> W::Task
where
    W: Work<'env, Task: Into<TaskId> + Copy>,
{
    let task = graph.add(work);
    graph.pin(task, place);
    task
}

#[test]
fn what_is_on_an_array_stays_there_across_runs_until_the_program_needs_it() {
    let universe = start("process:1");
    let mut graph = universe.graph();
    let (terms, totals) = (graph.buffer(vec![1; 1000]), graph.buffer(vec![0; 500]));
    graph.add(add_to::task(terms, totals));
    assert_eq!(links(&graph.run().unwrap()), [(HOST, ONE, 6000)]);
    // Part of a larger copy is there too.
    graph.add(add_to::task(terms.range(300..400), totals.range(..100)));
    graph.run().unwrap();
    let report = graph.run().unwrap();
    assert_eq!(links(&report), [], "the unit joins the pieces itself");

    // Looking leaves the copy valid, and writing spoils only what is written.
    assert_eq!(graph.get(totals)[99..101], [5, 3]);
    graph.get_mut(terms.range(..10)).fill(2);
    let report = graph.run().unwrap();
    assert_eq!(links(&report), [(HOST, ONE, 40), (ONE, ONE, 3960)]);
    assert_eq!([9, 10, 100].map(|index| graph.get(totals)[index]), [8, 7, 4]);
}

#[test]
fn parts_of_up_to_128_bytes_travel_with_their_task() {
    let universe = start("process:1");
    for (len, expected) in [(32, &[(HOST, ONE, 128), (ONE, HOST, 128)][..]), (33, &[])] {
        let mut graph = universe.graph();
        let counts = graph.zeroed(len);
        graph.add(increment::task(counts));
        graph.run().unwrap();
        assert_eq!(links(&graph.run().unwrap()), expected);
        assert_eq!(graph.get(counts), vec![2; len]);
    }
}

#[test]
fn a_buffer_is_filled_where_it_lives_and_goes_from_array_to_array_without_the_host() {
    for mode in MODES {
        let universe = start_with(TWO_ARRAYS, |placement| placement.with_communication(mode));
        let mut graph = universe.graph();
        let numbers = graph.zeroed(100_000);
        add_at(&mut graph, ONE, count_up::task(100_000, numbers));
        let [whole, again, half] = [numbers, numbers, numbers.range(..50_000)]
            .map(|part| add_at(&mut graph, OTHER, sum_of::task(part.into())));
        graph.edge(whole, half);
        let report = graph.run().unwrap();
        assert_eq!(links(&report), [(ONE, OTHER, 400_000)]);
        let sums = [whole, again, half].map(|sum| graph.value(sum));
        assert_eq!(sums, [4_999_950_000, 4_999_950_000, 1_249_975_000]);

        assert!(report.to_string().ends_with("process/0 -> process/1: 390.6 KiB in 1 transfer"));
        let link = serde_json::json!({"from": ONE, "to": OTHER, "transfers": 1, "bytes": 400_000});
        assert_eq!(serde_json::to_value(&report).unwrap()["links"], serde_json::json!([link]));
    }
}

#[test]
fn only_halos_cross_between_arrays_in_a_loop() {
    const SIDE: usize = 40;
    let universe = start(TWO_ARRAYS);
    let (mut graph, mut body) = (universe.graph(), universe.graph());
    let grids = [(); 2].map(|()| graph.zeroed_grid(SIDE + 2, 2 * SIDE + 2));
    for [from, to] in [grids, [grids[1], grids[0]]] {
        for (left, place) in [(0, ONE), (SIDE, OTHER)] {
            let around = from.tile(.., left..left + SIDE + 2);
            let inside = to.tile(1..=SIDE, left + 1..=left + SIDE);
            add_at(&mut body, place, step_inside::task(around, inside));
        }
    }
    // Long enough for old copies to get in the way, if they are kept for their unchanging borders.
    graph.repeat(40, body);
    graph.run().unwrap();
    let report = graph.run().unwrap();
    let between = Vec::from_iter(links(&report).into_iter().filter(|(from, to, _)| from != to));
    assert_eq!(between, [(ONE, OTHER, 80 * 4 * SIDE), (OTHER, ONE, 80 * 4 * SIDE)]);
    let inside = graph.get(grids[0].tile(1..=SIDE, 1..=2 * SIDE));
    assert!(inside.iter().flatten().all(|&item| item == 160));
}

#[test]
fn a_thread_fetches_only_what_it_reads_and_lent_buffers_come_home() {
    let universe = start("threads:1,process:1");
    let (mut outer, mut inner) = (vec![1; 100], vec![2; 200]);
    let mut graph = universe.graph();
    let (own, lent) = (graph.zeroed(1000), graph.lend_mut(&mut outer));
    add_at(&mut graph, ONE, count_up::task(1000, own));
    add_at(&mut graph, ONE, increment::task(lent));
    let sum = add_at(&mut graph, "threads", sum_of::task(own.range(10..13).into()));
    add_at(&mut graph, "threads", count_up::task(0, own.range(500..)));
    // Passing it on moves nothing.
    let mut loan = Some(&mut inner[..]);
    graph.procedure_with(own.read().passed(), move |graph, ()| {
        let lent = graph.lend_mut(loan.take().unwrap());
        add_at(graph, ONE, add_to::task(own.range(..200), lent));
    });
    assert_eq!(links(&graph.run().unwrap()), [(HOST, ONE, 1200), (ONE, HOST, 1200 + 12)]);
    assert_eq!((graph.value(sum), &graph.get(own)[499..501]), (33, &[499, 0][..]));
    drop(graph);
    assert_eq!((outer, inner), (vec![2; 100], Vec::from_iter(2..202)));
}

#[test]
fn a_task_starts_where_most_of_its_bytes_were_written() {
    let universe = start_with(TWO_ARRAYS, |placement| placement.with_steal_threshold(0));
    for [near, far] in [[ONE, OTHER], [OTHER, ONE]] {
        let mut graph = universe.graph();
        let [large, small] = [1000, 100].map(|len| graph.zeroed(len));
        add_at(&mut graph, near, count_up::task(1000, large));
        add_at(&mut graph, far, count_up::task(100, small));
        (0..6).for_each(|_| _ = graph.add(add_to::task(small, large)));
        assert_eq!(links(&graph.run().unwrap()), [(far, near, 400)]);

        let mut graph = universe.graph();
        let whole = graph.zeroed(1000);
        add_at(&mut graph, near, count_up::task(1000, whole));
        graph.add(increment::task(whole.range(100..)));
        assert_eq!(links(&graph.run().unwrap()), []);
    }
}

#[test]
fn a_thief_takes_the_task_whose_bytes_it_has() {
    for resident in 0..3 {
        let universe = start("threads:1,process:1");
        let mut graph = universe.graph();
        let (inputs, times) = (graph.buffers(vec![0; 3000], 1000), graph.zeroed(3));
        add_at(&mut graph, ONE, count_up::task(0, inputs.at(resident)));
        let grants = (Vec::from_iter(inputs.iter().map(Buffer::read)), times.write());
        // A procedure's tasks all become ready at the thread that spawned them.
        graph.procedure_with(grants.passed(), move |inner, ()| {
            let (progress, gate) = (inner.progress(), inner.add(|| ()));
            let busy = inner.add(move || wait_until("all are stolen", || progress.tasks() >= 5));
            inner.estimate(busy, Duration::from_secs(1));
            inner.edge(gate, busy);
            for (input, time) in inputs.iter().zip(times.chunks(1)) {
                let task = inner.add(clock_in::task(input, time));
                inner.estimate(task, Duration::ZERO);
                inner.edge(gate, task);
            }
        });
        assert_eq!(total(&graph.run().unwrap(), |subsystem| subsystem.steals), 3);
        assert_eq!((0..3).min_by_key(|&index| graph.get(times)[index]), Some(resident));
    }
}

#[test]
fn a_working_set_larger_than_the_array_evicts_what_was_used_least_recently() {
    let (universe, array) = (start("process-tiny:1"), "process-tiny/0");
    let mut graph = universe.graph();
    let (terms, totals) = (graph.buffer(vec![1; 512]), graph.buffers(vec![0; 40 * 512], 512));
    // The terms are the oldest copy, and must stay though no job is holding them.
    let tasks = Vec::from_iter(totals.iter().zip(0..).map(|(total, index)| match index % 4 {
        0 => graph.add(add_to::task(terms, total)),
        _ => graph.add(increment::task(total)),
    }));
    tasks.windows(2).for_each(|pair| graph.edge(pair[0], pair[1]));
    let report = graph.run().unwrap();
    let evictions = total(&report, |subsystem| subsystem.evictions) as usize;
    assert!((33..=35).contains(&evictions), "{evictions}");
    assert_eq!(links(&report), [(HOST, array, 41 * 2048), (array, HOST, evictions * 2048)]);
    graph.run().unwrap();
    assert!(totals.iter().all(|total| graph.get(total) == [2; 512]));

    // A graph that is gone leaves its room, with nothing to evict.
    drop(graph);
    let mut graph = universe.graph();
    let all = graph.zeroed(3900);
    graph.add(increment::task(all));
    assert_eq!(total(&graph.run().unwrap(), |subsystem| subsystem.evictions), 0);
    // There is no room for the old copy beside the new.
    graph.run().unwrap();
    assert_eq!(graph.get(all), [2; 3900]);
}

#[test]
fn a_task_that_cannot_fit_is_refused_with_its_bytes_and_one_that_just_fits_runs() {
    for (kind, memory, room) in
        [("process-tiny", "buffer", 16384), ("process-local", "local", 12288)]
    {
        let universe = start(&format!("{kind}:1"));
        let run = |bytes: usize| {
            let mut graph = universe.graph();
            let counts = graph.zeroed(bytes / 4);
            graph.add(increment::task(counts));
            graph.run().map(|_| assert!(graph.get(counts).iter().all(|&count| count == 1)))
        };
        let Err(Error::BadTask { task, cause }) = run(20_480) else { panic!("it was not refused") };
        let needed: usize = cause.split(' ').nth(2).unwrap().parse().unwrap();
        let expected = format!(
            "it needs {needed} bytes of {memory} memory, and {kind} has {room}: add `threads:1` to \
             the placement"
        );
        assert_eq!([task, cause], ["0 (increment)", &expected]);
        let most = room - (needed - 20_480);
        assert!((room - 1024..room).contains(&most));
        (0..2).for_each(|_| run(most).unwrap());
        assert!(matches!(run(most + 4), Err(Error::BadTask { .. })));
    }
}

#[test]
fn a_buffer_that_is_cut_into_very_many_pieces_is_joined_again() {
    let universe = start(TWO_ARRAYS);
    let mut graph = universe.graph();
    let counts = graph.zeroed(150 * 80);
    add_at(&mut graph, ONE, increment::task(counts));
    // Holes in one copy, then many copies, then a look at many pieces of one.
    for place in [OTHER, ONE] {
        for piece in counts.chunks(40).step_by(2) {
            add_at(&mut graph, place, increment::task(piece));
        }
        add_at(&mut graph, place, increment::task(counts));
    }
    for run in 1..3 {
        graph.run().unwrap();
        assert!(counts.chunks(40).step_by(2).all(|piece| graph.get(piece) == [5 * run; 40]));
        assert!(counts.chunks(40).skip(1).step_by(2).all(|it| graph.get(it) == [3 * run; 40]));
    }
}

/// Both modes get the same graphs, and so must give the same results.
fn check_random_parts(placement: &str, seeds: u64) {
    use Trouble::{Crash, CrashInTraffic, Error, None};
    for mode in MODES {
        let universe = start_with(placement, |placement| placement.with_communication(mode));
        let troubles = [None, Error, Crash, None, CrashInTraffic, None, None, None];
        let checks = (100..100 + seeds).zip(troubles.into_iter().cycle());
        let reports = checks.flat_map(|(seed, it)| patchwork::check(&universe, seed, 40, it));
        let evictions = reports.map(|report| total(&report, |subsystem| subsystem.evictions));
        assert!(evictions.sum::<u64>() > 20);
    }
}

#[test]
fn random_parts_survive_eviction_on_one_process() {
    check_random_parts("process-tiny:1", 8);
}

#[test]
fn random_parts_survive_eviction_on_processes_and_threads() {
    check_random_parts("threads:1,process-tiny:8,process-local:1", 8);
}

#[test]
fn random_parts_survive_eviction_on_two_boards() {
    check_random_parts("qemu-tiny:5,qemu-local:1", 8);
}

#[test]
fn runs_that_overlap_evict_each_others_data() {
    let universe = start("threads:1,process-tiny:2,process-tiny:2");
    std::thread::scope(|scope| {
        for first in [200, 300, 400] {
            let check = |seed| _ = patchwork::check(&universe, seed, 30, Trouble::Error);
            scope.spawn(move || (first..first + 4).for_each(check));
        }
    });
}

//! Graphs within graphs: composition, loops, and what they may use.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::time::Duration;

use codelet::{Access, Buffer, Cell, Error, Graph, with};
use codelet_tests::data::increment;
use codelet_tests::procedures::plus;

use crate::support::{
    Meeting, allocations, failure, plan_exactly, start, tasks_run, unplaced, wait_until,
};

fn append(graph: &mut Graph<'_>, log: Cell<String>, letter: char) {
    graph.add_with(log.write(), move |log| log.push(letter));
}

#[test]
fn composed_graphs_nest_and_are_ordered_by_what_they_use() {
    let universe = start("threads:3");
    let [mut outer, mut middle, mut inner] = [(); 3].map(|()| universe.graph());
    let (log, rounds) = (outer.cell(String::new()), middle.cell(0));
    let five = outer.add(plus::task(2, 3));
    append(&mut inner, log, 'i');
    let six = inner.add(plus::task(five, 1));
    inner.add_with((six, rounds.write()), |(six, rounds)| *rounds += six);
    append(&mut middle, log, '(');
    middle.repeat(2, inner);
    middle.repeat(3, universe.graph());
    middle.add_with((rounds.read(), log.write()), |(rounds, log)| *log += &format!("{rounds})"));
    append(&mut outer, log, '<');
    outer.repeat(2, middle);
    append(&mut outer, log, '>');
    outer.run().unwrap();
    outer.run().unwrap();
    assert_eq!(outer.get(log), "<(ii12)(ii24)><(ii36)(ii48)>");
}

#[test]
fn a_borrowed_graph_keeps_its_state_and_runs_alone_or_within_others() {
    let universe = start("threads:2");
    let mut body = universe.graph();
    let count = body.buffer(vec![0]);
    body.add(increment::task(count));
    for (times, expected) in [(3, 4), (0, 6), (1, 10)] {
        let mut graph = universe.graph();
        graph.repeat(times, &mut body);
        graph.run().unwrap();
        drop(graph);
        body.run().unwrap();
        assert_eq!(body.get(count), [expected]);
        // The plan must not outlast the graph that it is of.
        if times == 3 {
            body.add(increment::task(count));
        }
    }
}

#[test]
fn composed_graphs_that_only_read_or_that_write_apart_run_together() {
    let (universe, meeting) = (start("threads:2"), &Meeting::of(2));
    let mut graph = universe.graph();
    let (shared, halves) = (graph.cell(7), graph.buffer(vec![0; 2]));
    for half in halves.chunks(1) {
        let mut inner = universe.graph();
        inner.add_with((shared.read(), half.write()), |(shared, half)| {
            meeting.attend();
            half[0] = *shared;
        });
        graph.compose(inner);
    }
    graph.run().unwrap();
    assert_eq!(graph.get(halves), [7, 7]);
}

#[test]
fn a_loop_that_has_failed_starts_again_from_its_first_round() {
    let universe = start("threads:2");
    let (mut graph, mut body) = (universe.graph(), universe.graph());
    let count = graph.cell(0);
    let step = body.add_with(count.write(), |count| {
        *count += 1;
        if *count == 3 { Err("as planned") } else { Ok(()) }
    });
    body.name(step, "step");
    let repeat = graph.repeat(5, body);
    graph.name(repeat, "loop");
    let (task, _, cause) = failure(graph.run());
    assert_eq!(
        ([task, cause], *graph.get(count)),
        (["loop/step", "as planned"].map(String::from), 3)
    );
    assert_eq!((tasks_run(&graph.run().unwrap()), *graph.get(count)), (6, 8));

    graph.repeat_while(count.read(), |count| panic!("at {count}"), universe.graph());
    assert_eq!(unplaced(failure(graph.run()).2), "panicked: at 13");
}

#[test]
fn a_subgraph_is_refused_what_it_was_not_granted() {
    type Misuse = fn(&mut Graph<'_>, Buffer<u32>);
    fn write(counts: Buffer<u32>) -> impl Fn(&mut Graph<'_>) + Copy {
        move |inner| _ = inner.add(increment::task(counts))
    }
    let misuses: [Misuse; 6] = [
        |graph, counts| _ = graph.procedure(write(counts)),
        |graph, counts| _ = graph.procedure_with(counts.read(), move |it, _| write(counts)(it)),
        |graph, counts| {
            graph.procedure_with(counts.range(..1).write(), move |it, _| write(counts)(it));
        },
        // The middle one cannot grant more than it has.
        |graph, counts| {
            graph.procedure_with(counts.read().passed(), move |middle, ()| {
                middle.procedure_with(counts.write(), move |it, _| write(counts)(it));
            });
        },
        |graph, counts| _ = graph.stream(2, 0..3, counts.read(), move |it, _| write(counts)(it)),
        // A handle that has outlived its frame.
        |graph, _| {
            let kept = graph.cell(None);
            graph.procedure_with(kept.write(), |inner, kept| *kept = Some(inner.buffer(vec![0])));
            graph.procedure_with(kept.read(), |inner, kept| write(kept.unwrap())(inner));
        },
    ];
    let universe = start("threads:2");
    for misuse in misuses {
        let mut graph = universe.graph();
        let counts = graph.buffer(vec![0; 2]);
        misuse(&mut graph, counts);
        let cause = failure(graph.run()).2;
        assert!(cause.ends_with("buffer, cell or result beyond what it was given"), "{cause}");
        assert_eq!(graph.get(counts), [0, 0]);
    }
}

#[test]
fn a_graph_that_names_anothers_data_runs_only_within_that_one() {
    let (universe, other) = (start("threads:1"), start("threads:1"));
    let (mut owner, mut body) = (universe.graph(), universe.graph());
    let count = owner.buffer(vec![0]);
    body.add(increment::task(count));
    assert!(matches!(body.run(), Err(Error::BadTask { .. })));
    let mut stranger = universe.graph();
    stranger.compose(&mut body);
    assert!(matches!(stranger.run(), Err(Error::BadTask { .. })));
    drop(stranger);
    owner.compose(body);
    owner.run().unwrap();
    assert_eq!(owner.get(count), [1]);

    let mut graph = universe.graph();
    graph.compose(other.graph());
    assert_eq!(unplaced(failure(graph.run()).2), "panicked: the graph is another universe's");
}

#[test]
fn a_loops_body_is_planned_once() {
    const TASKS: usize = 1000;
    let universe = start("threads:1");
    let [few, many] = [1, 21].map(|rounds| {
        let (mut graph, mut body) = (universe.graph(), universe.graph());
        let tasks = [(); TASKS].map(|()| body.add(|| ()));
        // This keeps it from being clustered, and so planned again when it proves quick.
        body.priority(tasks[0], 1);
        graph.repeat(rounds, body);
        let before = allocations().1;
        assert_eq!(tasks_run(&graph.run().unwrap()), rounds * TASKS as u64 + 1);
        allocations().1 - before
    });
    assert!(many < 2 * few, "{few} bytes for one round, and {many} for 21");
}

#[test]
fn a_long_task_strands_nothing_in_a_clustered_subgraph() {
    const TASKS: usize = 300;
    fn fill<'env>(graph: &mut Graph<'env>, ended: &'env AtomicUsize) {
        let long = graph.add(|| {
            wait_until("all the others end", || ended.load(SeqCst) % TASKS == TASKS - 1);
            ended.fetch_add(1, SeqCst);
        });
        (1..TASKS).for_each(|_| _ = graph.add(|| _ = ended.fetch_add(1, SeqCst)));
        graph.estimate(long, Duration::from_nanos(20));
    }
    // Two long tasks at once leave one thread, which must look after both frames.
    let (universe, ended) = (start("threads:3"), &[(); 2].map(|()| AtomicUsize::new(0)));
    for _ in 0..10 {
        let (mut graph, mut body) = (universe.graph(), universe.graph());
        fill(&mut body, &ended[0]);
        graph.repeat(2, body);
        graph.procedure(|inner| fill(inner, &ended[1]));
        assert_eq!(tasks_run(&graph.run().unwrap()), 3 * TASKS as u64 + 2);
        assert_eq!(ended.each_ref().map(|ended| ended.swap(0, SeqCst)), [2 * TASKS, TASKS]);
    }
}

#[test]
fn instances_run_together_after_their_edge_and_before_their_dependants() {
    let (universe, meeting, ended) = (start("threads:3"), &Meeting::of(3), &AtomicUsize::new(0));
    let mut graph = universe.graph();
    let after = graph.add(|| assert_eq!(ended.swap(0, SeqCst), 4));
    let (parts, bad) = (graph.zeroed::<u8>(3), graph.cell(9));
    let task = graph.instances(3, |instance| {
        with((instance.part(parts).write(), bad.read()), move |(_, &bad)| {
            assert!(ended.load(SeqCst) > 0, "too early");
            meeting.attend();
            ended.fetch_add(1, SeqCst);
            if instance.index() == bad { Err("as planned") } else { Ok(()) }
        })
    });
    let before = graph.add(|| ended.store(1, SeqCst));
    graph.edge(before, task);
    graph.edge(task, after);
    graph.name(task, "part");
    plan_exactly(&mut graph, task);
    assert_eq!((tasks_run(&graph.run().unwrap()), ended.load(SeqCst)), (5, 0));
    *graph.get_mut(bad) = 1;
    assert_eq!((&*failure(graph.run()).0, ended.load(SeqCst)), ("part[1]", 4));
}

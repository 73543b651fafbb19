//! What a program is told when it is at fault.

use codelet::{Error, Graph, Image, Universe};
use codelet_tests::IMAGE;
use codelet_tests::data::{exchange, gather, increment, unpack};
use codelet_tests::faults::refuse;
use codelet_tests::units::unlisted;

use crate::support::{assert_usable, failure, start, try_start, unplaced};

/// Builds a graph that must be refused each time, before any task starts. Returns the message.
#[track_caller]
fn refusal<'env>(universe: &'env Universe, build: impl FnOnce(&mut Graph<'env>)) -> String {
    let mut graph = universe.graph();
    let count = graph.buffer(vec![0]);
    graph.add(increment::task(count));
    build(&mut graph);
    let error = graph.run().unwrap_err();
    assert_eq!(graph.run().unwrap_err(), error);
    assert!(matches!(error, Error::BadTask { .. } | Error::Cycle { .. }) && error.is_bad_input());
    assert_eq!(graph.get(count), [0]);
    assert_usable(universe);
    error.to_string()
}

#[test]
fn a_cycle_is_refused_with_its_path() {
    let universe = start("threads:2");
    let ring = |length: usize| {
        refusal(&universe, |graph| {
            let tasks: Vec<_> = (0..length).map(|_| graph.add(|| ())).collect();
            (0..length).for_each(|index| graph.edge(tasks[index], tasks[(index + 1) % length]));
            graph.name(tasks[0], "a");
        })
    };
    assert_eq!(ring(1), "the graph has a cycle: a -> a");
    assert_eq!(ring(3), "the graph has a cycle: a -> 2 -> 3 -> a");
    assert_eq!(
        ring(100),
        "the graph has a cycle: a -> 2 -> 3 -> 4 -> 5 -> 6 -> 7 -> 8 -> 9 -> 10 -> (81 more) -> \
         92 -> 93 -> 94 -> 95 -> 96 -> 97 -> 98 -> 99 -> 100 -> a"
    );
}

#[test]
fn an_edge_against_the_order_of_a_buffer_is_a_cycle_even_after_a_run() {
    let universe = start("threads:2");
    let mut graph = universe.graph();
    let count = graph.buffer(vec![0]);
    let [first, second] = [(); 2].map(|()| graph.add(increment::task(count)));
    graph.run().unwrap();
    graph.edge(second, first);
    let path = ["0 (increment)", "1 (increment)", "0 (increment)"].map(String::from).into();
    assert_eq!(graph.run().unwrap_err(), Error::Cycle { path });
}

#[test]
fn a_buffer_cannot_be_written_and_also_used_by_one_task() {
    let universe = start("threads:1");
    let twice =
        |task: &str, add: fn(&mut Graph<'_>, [codelet::Buffer<u8>; 2]) -> codelet::TaskId| {
            let message = refusal(&universe, |graph| {
                let buffers = [(); 2].map(|()| graph.buffer(vec![0]));
                add(graph, buffers);
            });
            let cause = "it is given one buffer twice, at least once as `&mut`";
            assert_eq!(message, format!("task {task} cannot run: {cause}"));
        };
    twice("1 (exchange)", |graph, [a, _]| graph.add(exchange::task(a, 0, a)));
    twice("1 (gather)", |graph, [a, b]| graph.add(gather::task(0, a, [b, b], b)));
    twice("1", |graph, [a, _]| graph.add_with((a.read(), a.write()), |_| ()));
}

#[test]
fn a_buffer_lent_for_reading_cannot_be_written() {
    let universe = start("threads:1");
    let message = refusal(&universe, |graph| {
        let count = graph.lend(&[0]);
        graph.add(increment::task(count));
    });
    let cause = "it writes a buffer that was lent only for reading";
    assert_eq!(message, format!("task 1 (increment) cannot run: {cause}"));
}

#[test]
fn handles_from_another_graph_are_refused() {
    let universe = start("threads:1");
    let mut other = universe.graph();
    let (buffer, task) = (other.buffer(vec![0]), other.add(|| ()));
    assert_eq!(
        refusal(&universe, |graph| _ = graph.add(increment::task(buffer))),
        "task 1 (increment) cannot run: one of its buffers belongs to another graph"
    );
    let misuses: [fn(&mut Graph<'_>, _, _); 4] = [
        |graph, own, foreign| graph.edge(own, foreign),
        |graph, own, foreign| graph.edge(foreign, own),
        |graph, _, foreign| graph.name(foreign, "foreign"),
        |graph, _, foreign| graph.estimate(foreign, std::time::Duration::ZERO),
    ];
    for misuse in misuses {
        let message = refusal(&universe, |graph| {
            let own = graph.add(|| ());
            misuse(graph, own, task);
        });
        let cause = "its id was given to a graph that it does not belong to";
        assert_eq!(message, format!("task of another graph cannot run: {cause}"));
    }
}

#[test]
fn a_kernel_must_be_in_the_image() {
    assert_eq!(
        refusal(&start("threads:1"), |graph| _ = graph.add(unlisted::task())),
        "task 1 cannot run: kernel `unlisted` is not listed in `image!`"
    );
}

#[test]
fn only_a_delegation_limits_the_size_of_values() {
    #[codelet::kernel]
    fn hand_on(extra: Option<u8>, _out: &mut [u8], unit: &mut codelet::Context) {
        unit.delegate::<unpack>(0, ([[1; 32]; 15], [2; 31], extra));
    }
    codelet::image!(hand_on, unpack);
    let universe = try_start(&IMAGE, "threads:1").unwrap();
    let mut graph = universe.graph();
    let out = graph.buffer(vec![0; 512]);
    graph.add(unpack::task([[0; 32]; 15], [0; 31], Some(3), out));
    graph.add(hand_on::task(None, out));
    graph.run().unwrap();
    assert_eq!(graph.get(out)[509..], [2, 2, 3]);

    graph.add(hand_on::task(Some(0), out));
    let cause = "cannot delegate `unpack` to unit 0: its plain arguments take more than 512 bytes";
    assert_eq!(failure(graph.run()).2, cause);
}

#[test]
fn work_that_no_board_can_run_asks_for_a_thread() {
    const ADVICE: &str = ": add `threads:1` to the placement";
    let universe = start("qemu-riscv64:1");
    let message = refusal(&universe, |graph| {
        let gate = graph.buffer(vec![0; 1 << 26]);
        graph.add(refuse::task(gate));
    });
    assert!(message.starts_with("task 1 (refuse) cannot run: it needs 2684"), "{message}");
    assert!(message.ends_with(ADVICE), "{message}");
}

#[test]
fn a_task_cannot_wait_for_a_graph_of_any_universe() {
    let (universe, other) = (start("threads:2"), start("threads:1"));
    let mut graph = universe.graph();
    for inner in [&*universe, &*other] {
        graph.add(|| assert_eq!(inner.graph().run().unwrap_err(), Error::WaitInTask));
    }
    graph.run().unwrap();
    assert!(!Error::WaitInTask.is_bad_input());
}

#[test]
fn a_failure_names_its_task_unit_and_cause() {
    let universe = start("threads:1");
    let mut graph = universe.graph();
    let task = graph.add(|| std::panic::panic_any(7));
    let error = graph.run().unwrap_err();
    assert_eq!(unplaced(&error), "task 0 failed on threads/0: panicked");
    assert!(!error.is_bad_input());

    graph.name_with(|_| panic!("a broken namer"));
    assert_eq!(failure(graph.run()).0, "0");
    graph.name_with(|index| format!("number {index}"));
    assert_eq!(failure(graph.run()).0, "number 0");
    graph.name(task, "its own");
    assert_eq!(failure(graph.run()).0, "its own");
}

#[test]
fn a_placement_that_cannot_be_used_says_why() {
    static EMPTY: Image = Image::EMPTY;
    let host = env!("CARGO_BIN_EXE_codelet-tests");
    for (image, placement, message) in [
        (
            &IMAGE,
            "threads:0",
            "cannot place on \"threads:0\": `threads` takes a count from 1 to 256, as in `threads:2`",
        ),
        (&EMPTY, "qemu-riscv64:1", "qemu-riscv64 runs an image, and this program has none"),
        (
            &IMAGE,
            "qemu-riscv64:1=absent.elf",
            "cannot use \"absent.elf\" as firmware: No such file or directory (os error 2)",
        ),
        (
            &IMAGE,
            &format!("qemu-riscv64:1={host}"),
            &format!("cannot use {host:?} as firmware: it is not an ELF file for 64-bit RISC-V"),
        ),
    ] {
        let error = try_start(image, placement).err().unwrap();
        assert_eq!(error, Error::Placement(message.into()));
        assert!(error.is_bad_input());
    }
}

#[test]
#[should_panic = "the handle belongs to another graph"]
fn reading_another_graphs_buffer_panics() {
    let universe = start("threads:1");
    let [mut one, mut other] = [(); 2].map(|()| universe.graph());
    one.buffer(vec![1_u8]);
    one.get(other.buffer(vec![2_u8]));
}

#[test]
#[should_panic = "the buffer was lent only for reading"]
fn changing_a_buffer_lent_for_reading_panics() {
    let universe = start("threads:1");
    let mut graph = universe.graph();
    let buffer = graph.lend(&[1_u8]);
    graph.get_mut(buffer);
}

#[test]
#[should_panic = "there is no buffer 2 among 2"]
fn a_piece_past_the_last_panics() {
    start("threads:1").graph().buffers(vec![0_u8; 4], 2).at(2);
}

#[test]
#[should_panic = "buffers cannot be cut to a length of 0"]
fn cutting_buffers_to_nothing_panics() {
    start("threads:1").graph().buffers(vec![0_u8; 4], 0);
}

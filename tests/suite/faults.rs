//! Firmware that crashes or does not match, and what a machine may lack.

use codelet::{Error, Kernel};
use codelet_tests::faults::{TRAPS, leap, overflow, trap};
use codelet_tests::units::{locate, unlisted};

use crate::support::{
    Scenario, assert_usable, failure, prebuilt, prebuilt_board, start, try_start, wait_until,
};

#[test]
fn a_hart_has_two_mebibytes_of_stack_and_an_overflow_is_caught() {
    let universe = start("qemu-riscv64:4");
    let recurse = |frames| {
        let mut graph = universe.graph();
        (0..4).for_each(|_| _ = graph.add(overflow::task(frames)));
        graph.run()
    };
    recurse(2048).unwrap();
    let (task, _, cause) = failure(recurse(u64::MAX));
    assert!(
        task.ends_with(" (overflow)") && cause.starts_with("stack overflow at pc 0x"),
        "{cause}"
    );
    assert_usable(&universe);
}

#[test]
fn a_frame_that_reaches_into_another_harts_stack_fails_its_own_task_and_no_other() {
    let universe = start("qemu-riscv64:4");
    let mut graph = universe.graph();
    let places = graph.buffers(vec![0; 3], 1);
    places.iter().for_each(|place| _ = graph.add(locate::task(20_000, place)));
    graph.add(leap::task());
    let (task, unit, cause) = failure(graph.run());
    assert_eq!([task, unit], ["3 (leap)", "qemu-riscv64/3"]);
    assert!(cause.starts_with("stack overflow at pc 0x"), "{cause}");
    assert_usable(&universe);
}

#[test]
fn a_trap_fails_its_task_and_leaves_its_buffer_as_it_was() {
    let universe = start("qemu-riscv64:2");
    for (kind, name) in (0..).zip(TRAPS) {
        let mut graph = universe.graph();
        let data = graph.buffer(vec![1, 2]);
        graph.add(trap::task(kind, data));
        let (task, unit, cause) = failure(graph.run());
        assert_eq!([task, unit], ["0 (trap)", "qemu-riscv64/0"]);
        assert!(cause.starts_with(name) && cause.contains(" at pc 0x8"), "{cause}");
        assert_eq!(graph.get(data), [1, 2]);
    }
    assert_usable(&universe);
}

#[test]
fn firmware_that_lacks_a_kernel_is_never_given_it() {
    codelet::image!(overflow, unlisted);
    let universe = try_start(&IMAGE, &prebuilt("threads:1,qemu-riscv64:2")).unwrap();
    let mut graph = universe.graph();
    let (progress, lacking) = (graph.progress(), [(); 20].map(|()| graph.add(unlisted::task())));
    (0..5).for_each(|_| _ = graph.add(overflow::task(0)));
    // While this keeps the thread, the board has to pass over more urgent tasks to find its own.
    let busy = graph.add(move || wait_until("the board has run five", || progress.tasks() >= 5));
    graph.priority(busy, 2);
    lacking.into_iter().for_each(|task| graph.priority(task, 1));
    let report = graph.run().unwrap();
    assert_eq!(Vec::from_iter(report.subsystems.iter().map(|manager| manager.tasks)), [21, 5]);

    graph.pin(lacking[0], "qemu-riscv64");
    let message = "task 0 (unlisted) cannot run: no image that it could run on has its kernel";
    assert_eq!(graph.run().unwrap_err().to_string(), message);

    let universe = try_start(&IMAGE, prebuilt_board()).unwrap();
    let mut graph = universe.graph();
    graph.add(unlisted::task());
    let advice = ": add `threads:1` to the placement";
    assert_eq!(graph.run().unwrap_err().to_string(), [message, advice].concat());
}

#[test]
fn firmware_whose_kernel_has_another_signature_is_refused_with_both_signatures() {
    #[codelet::kernel]
    fn increment(_counts: &mut [u64]) {}
    codelet::image!(overflow, increment);
    let program = format!("process:1={}", env!("CARGO_BIN_EXE_codelet-tests"));
    for (placement, board) in
        [(prebuilt("threads:1,qemu-riscv64:2"), "qemu-riscv64"), (program, "process")]
    {
        let error = try_start(&IMAGE, &placement).err().unwrap();
        let cause = "the image has no `increment` with the host's signature\n  \
                     the host has `increment(_counts: &mut [u64])`\n  \
                     the image has `increment(counts: &mut [u32])`";
        assert_eq!(error, Error::Board { board: board.into(), cause: cause.into() });
        assert!(!error.is_bad_input());
    }
}

#[test]
fn any_change_to_a_signature_changes_its_fingerprint() {
    macro_rules! fingerprint {
        ($($parameter:ty),*) => {{
            #[codelet::kernel]
            fn same_name($(_: $parameter),*) {}
            same_name::FUNCTION.fingerprint
        }};
    }
    let fingerprints = [
        fingerprint!(),
        fingerprint!(u32),
        fingerprint!(i32),
        fingerprint!(u32, i32),
        fingerprint!(i32, u32),
        fingerprint!(&[u32]),
        fingerprint!(&[f32]),
        fingerprint!(&mut [u32]),
        fingerprint!(codelet::Inputs<u32>),
    ];
    assert_eq!(std::collections::HashSet::from(fingerprints).len(), fingerprints.len());
    assert_eq!(fingerprint!(u32), fingerprints[1]);
}

#[track_caller]
fn assert_start_fails(setup: &str, placement: &str, status: i32, message: &str) {
    let outcome = Scenario::start_after(setup, "count", placement).finish();
    assert_eq!(outcome, (Some(status), vec![format!("error: {message}")]));
}

#[test]
fn a_missing_qemu_names_the_command_that_installs_it() {
    let message = "qemu-system-riscv64 is not installed: run `apt-get install qemu-system-misc`";
    assert_start_fails("export PATH=/nonexistent", prebuilt_board(), 2, message);
}

#[test]
fn a_missing_rust_target_names_the_command_that_installs_it() {
    // A directory of its own keeps the failed build from spoiling the other tests' firmware.
    let setup = format!(
        "export RUSTC='{}/suite/support/rustc-without-targets' CARGO_TARGET_DIR='{}/no-targets'",
        env!("CARGO_MANIFEST_DIR"),
        env!("CARGO_TARGET_TMPDIR"),
    );
    let message = "the Rust target riscv64gc-unknown-none-elf is not installed: \
                   run `rustup target add riscv64gc-unknown-none-elf`";
    assert_start_fails(&setup, "qemu-riscv64:1", 2, message);
}

#[test]
fn running_out_of_file_descriptors_is_an_error() {
    let message = "cannot make a doorbell: Too many open files (os error 24)";
    assert_start_fails("ulimit -n 12", &[prebuilt_board(); 16].join(","), 1, message);
}

//! What must hold wherever a graph runs or an object lives.
//!
//! A check is a `fn(&Universe)` that its file lists in `conformance!`. That makes a test for each
//! placement, named `CHECK::PLACEMENT`, so either half can be given to `cargo test` as a filter.
//! One that is listed after `by_placement:` is a `fn(&str)`, and starts its own universe.

/// The one list of placements. A `+` comes before each node's units.
macro_rules! conformance {
    ($($check:ident),* $(,)?) => {$(
        conformance!(@ $check, |placement| super::$check(&crate::support::start(placement)));
    )*};
    (by_placement: $($check:ident),* $(,)?) => {$(
        conformance!(@ $check, super::$check);
    )*};
    (@ $check:ident, $run:expr) => {
        conformance!(@ $check, $run;
            one_thread = "threads:1",
            two_threads = "threads:2",
            eight_threads = "threads:8",
            two_processes = "process:2",
            one_hart = "qemu-riscv64:1",
            four_harts = "qemu-riscv64:4",
            sixteen_harts = "qemu-riscv64:16",
            thread_and_harts = "threads:1,qemu-riscv64:4",
            two_boards = "qemu-riscv64:2,qemu-riscv64:3",
            every_kind = "threads:1,process:2,qemu-riscv64:2",
            small_memories = "threads:1,qemu-local:3",
            two_nodes = "threads:1+threads:1+threads:1",
            harts_on_a_node = "+qemu-riscv64:2",
            #[cfg(feature = "mpi")]
            #[ignore = "`machines::ranks` runs it under mpirun"]
            three_ranks = "mpi,threads:1",
            #[ignore = "`remote_core` runs it behind its stand-in"]
            remote_core = "qemu-remote-core:1",
            riscv32 = "qemu-riscv32:2",
            icicle = "qemu-icicle:4",
            cortex_m7 = "qemu-cortex-m7:1",
            cortex_m4 = "qemu-cortex-m4:1",
            cortex_m0 = "qemu-cortex-m0:1",
        );
    };
    (@ $check:ident, $run:expr; $($(#[$mark:meta])* $name:ident = $placement:literal,)*) => {
        mod $check {$(
            #[test]
            $(#[$mark])*
            fn $name() {
                let run: fn(&str) = $run;
                let lab = $placement.contains('+').then(|| crate::support::Lab::of($placement));
                let own = || crate::support::prebuilt($placement);
                run(&lab.as_ref().map_or_else(own, |lab| lab.file.clone()));
            }
        )*}
    };
}

mod control;
mod nesting;
mod procedures;
mod results;

mod arguments;
mod delegation;
mod failures;
mod model;
mod native;
mod objects;
mod outlets;
mod parts;
mod random;
mod reruns;

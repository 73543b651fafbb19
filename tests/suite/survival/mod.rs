//! Units that are killed, frozen, restarted or written over, with default settings.

mod calls;
mod freezes;
mod graphs;
mod machines;
#[allow(unsafe_code)]
mod scribbles;
mod soak;
mod soundness;
mod stalls;

use std::fs;
use std::ops::Range;

use codelet::{CallError, Plane};

use crate::support::{Process, wait_until};

/// The kinds of unit that can die alone.
const KINDS: [&str; 2] = ["process", "qemu-riscv64"];

/// The addresses and the inode of the window that a plane is behind.
fn window_of(plane: &Plane) -> (Range<usize>, String) {
    // It keeps the window mapped, even if that is given up meanwhile.
    let shared = plane.share::<u8>(1).unwrap();
    let address = shared.as_ptr().addr();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    let mut mappings = maps.lines().map(|line| {
        let fields = Vec::from_iter(line.split([' ', '-']).filter(|field| !field.is_empty()));
        let [start, end] = [0, 1].map(|at| usize::from_str_radix(fields[at], 16).unwrap());
        (start..end, line.split(' ').nth(4).unwrap().to_owned())
    });
    mappings.find(|(range, _)| range.contains(&address)).unwrap()
}

/// The process or the emulator that runs a plane, among those of all the tests.
fn process_of(plane: &Plane) -> Process {
    let (mut found, name) = (None, format!("codelet {}\0", plane.name()));
    wait_until("its process has started", || {
        let (_, inode) = window_of(plane);
        found = Process::own().children().into_iter().find(|child| {
            let command = child.read("cmdline");
            (command == name || command.starts_with("qemu"))
                && child.read("maps").lines().any(|line| line.split(' ').nth(4) == Some(&inode))
        });
        found.is_some()
    });
    found.unwrap()
}

fn restarts(plane: &Plane) -> u32 {
    let mut all = plane.directory().status(Default::default()).into_iter();
    all.find(|status| status.name == plane.name()).unwrap().restarts
}

/// Kills what runs a plane, and waits until the host has started another.
fn restart(plane: &Plane) {
    let before = restarts(plane);
    process_of(plane).kill();
    wait_until("it has been started again", || restarts(plane) > before);
}

/// The cause of a call's loss, and whether it may have run.
#[track_caller]
fn loss<T: std::fmt::Debug>(outcome: Result<T, CallError>) -> (String, bool) {
    match outcome {
        Err(CallError::Lost { cause, may_have_run, .. }) => (cause, may_have_run),
        other => panic!("expected a loss, and got {other:?}"),
    }
}

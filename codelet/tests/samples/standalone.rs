//! Firmware with no host, which checks its own graphs and objects.

#![no_std]
#![no_main]
#![allow(unsafe_code)]

extern crate alloc;

use alloc::boxed::Box;
use alloc::string::{String, ToString};
use alloc::vec::Vec;
use core::error::Error;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use codelet::{Context, Plane, Standalone};

#[codelet::kernel]
fn axpy(a: u32, x: &[u32], y: &mut [u32]) {
    y.iter_mut().zip(x).for_each(|(y, x)| *y += a * x);
}

#[codelet::kernel]
fn refuse(gate: &[u32]) -> Result<(), &'static str> {
    if gate[0] == 0 { Ok(()) } else { Err("the gate is shut") }
}

/// Ends only once every unit is running one.
#[codelet::kernel]
fn gather(unit: &mut Context) {
    static PRESENT: [AtomicU32; 16] = [const { AtomicU32::new(0) }; 16];
    PRESENT[unit.unit()].store(1, Relaxed);
    while PRESENT[..unit.units()].iter().any(|other| other.load(Relaxed) == 0) {}
}

pub struct Total(u32);

#[codelet::object]
impl Total {
    pub fn new(start: u32) -> Self {
        Self(start)
    }

    pub fn add(&mut self, values: &[u32]) -> (u32, String) {
        self.0 += values.iter().sum::<u32>();
        (self.0, Plane::current().unwrap().name().into())
    }
}

codelet::image!(axpy, refuse, gather, Total);
codelet::standalone!(IMAGE, main);

fn main(board: &Standalone) -> Result<(), Box<dyn Error>> {
    let (ones, mut sums) = ([1; 8], [0; 8]);
    let mut graph = board.graph::<12>();
    let (x, y) = (graph.lend(&ones), graph.lend_mut(&mut sums));
    // Each item is made from the one before, so the answer is right only in order.
    graph.add(axpy::task(1, x, y));
    (1..8).for_each(|at| _ = graph.add(axpy::task(2, y.range(at - 1..at), y.range(at..=at))));
    assert_eq!(graph.run()?.iter().sum::<u32>(), 8);
    assert_eq!(sums, [1, 3, 7, 15, 31, 63, 127, 255]);

    let mut graph = board.graph::<16>();
    board.planes().for_each(|_| _ = graph.add(gather::task()));
    assert!(graph.run()?.iter().all(|&tasks| tasks == 1));

    failures_and_mistakes_are_named(board);

    let totals = Vec::from_iter(board.planes().map(|plane| Total::new_on(plane, 10)));
    for (total, plane) in totals.iter().zip(board.planes()) {
        // More than a queue holds.
        (0..100).for_each(|_| _ = total.add(&[1]));
        assert_eq!(total.add(&sums).wait()?, (612, plane.name().into()));
    }
    let last = totals[totals.len() - 1].clone();
    let (sum, name) = totals[0].add(&[]).then(move |(sum, _)| last.add(&[sum])).wait()?;
    codelet::info!("{} units, and {} on {}", totals.len(), sum, name.as_str());
    #[cfg(target_arch = "riscv64")]
    if totals.len() == 15 {
        // SAFETY: the test device of `virt`. With no runner to tell, this ends QEMU with 42.
        unsafe { (0x10_0000 as *mut u32).write_volatile(42 << 16 | 0x3333) };
    }
    Ok(())
}

fn failures_and_mistakes_are_named(board: &Standalone) {
    let (mut gate, mut after) = ([1], [0]);
    let mut graph = board.graph::<2>();
    let (x, y) = (graph.lend_mut(&mut gate), graph.lend_mut(&mut after));
    let (first, second) = (graph.add(refuse::task(x)), graph.add(axpy::task(1, x, y)));
    graph.edge(first, second);
    assert_eq!(graph.run().unwrap_err().to_string(), "task 0 (refuse) failed: the gate is shut");
    graph.add(gather::task());
    assert_eq!(graph.run().unwrap_err().cause, "the graph has no room for more tasks");
    assert_eq!(after, [0]);

    let causes = [
        "it changes what another of its arguments also has",
        "its buffer is read-only",
        "its buffer is another graph's",
    ];
    for (mistake, cause) in causes.into_iter().enumerate() {
        let mut graph = board.graph::<1>();
        let (fixed, own) = (graph.lend(&gate), graph.lend_mut(&mut after));
        graph.add(axpy::task(1, own, [own, fixed, y][mistake]));
        assert_eq!(graph.run().unwrap_err().cause, cause);
    }
}

//! What the tasks compute, and the check that a run computed it.
//!
//! Every output depends on a salt that alternates between runs, and flows into a sink. So a task
//! that is skipped or runs early leaves or reads a value of the other salt, and the sinks show it.
//! Checking reads only them, which leaves the other outputs in the caches that the run put them in.
//! A factorisation works in place, so its tiles are all written before a run and all read after it.

#[allow(unsafe_code)]
pub mod cholesky;
mod skewed;

use std::cell::Cell;
use std::hint::black_box;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};

use serde::{Deserialize, Serialize};

use self::cholesky::Cholesky;
use self::skewed::Skewed;
use crate::contenders::Graph;
use crate::shape::{Pattern, Shape};

const SALTS: [u32; 2] = [0x9E37_79B9, 0x85EB_CA6B];

/// The digest of a correct run, for each salt.
pub type Digests = [u64; SALTS.len()];

/// Enough to build the same workload in another process.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Spec {
    /// Tasks of `steps` dependent multiply-adds.
    Rows { pattern: Pattern, width: u32, rows: u32, steps: u32 },
    /// Tasks that do only what the check needs.
    Wavefront { side: u32 },
    /// A stencil in which a few tasks take far more than `steps`.
    Skewed { width: u32, rows: u32, steps: u32 },
    /// A factorisation of a matrix of so many rows, which is a whole number of tiles.
    Cholesky { order: u32 },
}

/// Aligned so that no scheduler's writes land in a cache line that every task reads.
#[repr(align(128))]
pub struct Workload {
    pub shape: Shape,
    salt: AtomicU32,
    kernel: Kernel,
}

/// With a plain tag, which the shortest bodies need not decode.
#[repr(u8)]
enum Kernel {
    MultiplyAdd(MultiplyAdd),
    Empty(Empty),
    Skewed(Skewed),
    Cholesky(Cholesky),
}

/// The task body. It is never inlined, so that every contender runs the same machine code.
#[inline(never)]
pub extern "C" fn run_task(workload: &Workload, task: u32) {
    let seed = workload.salt.load(Relaxed) ^ task;
    match &workload.kernel {
        Kernel::MultiplyAdd(kernel) => kernel.run(task as usize, seed),
        Kernel::Empty(kernel) => kernel.run(task as usize, seed),
        Kernel::Skewed(kernel) => kernel.run(task as usize, seed),
        Kernel::Cholesky(kernel) => kernel.run(task as usize),
    }
}

impl Workload {
    pub fn new(spec: Spec) -> Self {
        let (kernel, shape) = match spec {
            Spec::Rows { pattern, width, rows, steps } => {
                let shape = Shape::rows(pattern, width, rows);
                (Kernel::MultiplyAdd(MultiplyAdd::new(&shape, steps)), shape)
            }
            Spec::Wavefront { side } => {
                (Kernel::Empty(Empty::new(side as usize)), Shape::wavefront(side))
            }
            Spec::Skewed { width, rows, steps } => {
                let shape = Shape::rows(Pattern::Stencil, width, rows);
                (Kernel::Skewed(Skewed::new(&shape, steps)), shape)
            }
            Spec::Cholesky { order } => {
                let kernel = Cholesky::new(order / cholesky::SIDE);
                let shape = kernel.shape();
                (Kernel::Cholesky(kernel), shape)
            }
        };
        Self { shape, salt: AtomicU32::new(0), kernel }
    }

    pub fn cholesky(&self) -> Option<&Cholesky> {
        match &self.kernel {
            Kernel::Cholesky(kernel) => Some(kernel),
            _ => None,
        }
    }

    pub fn run_serially(&self) {
        self.shape.tasks().for_each(|task| run_task(self, task));
    }

    pub fn serial_digests(&self) -> Digests {
        std::array::from_fn(|run| self.salted(run, &mut || Ok(()), |_| self.run_serially()).1)
    }

    /// Calls `execute` as run number `run`, and gives its result if it left the right outputs.
    /// Runs must be numbered consecutively.
    pub fn checked<T>(
        &self,
        run: usize,
        expected: &Digests,
        graph: &mut dyn Graph,
        execute: impl FnOnce(&mut dyn Graph) -> T,
    ) -> Option<T> {
        let (result, digest) = self.salted(run, graph, execute);
        (digest == expected[run % SALTS.len()]).then_some(result)
    }

    fn salted<T>(
        &self,
        run: usize,
        graph: &mut dyn Graph,
        execute: impl FnOnce(&mut dyn Graph) -> T,
    ) -> (T, u64) {
        let salt = SALTS[run % SALTS.len()];
        self.salt.store(salt, Relaxed);
        match &self.kernel {
            Kernel::MultiplyAdd(_) | Kernel::Empty(_) => {}
            Kernel::Skewed(kernel) => kernel.draw(run),
            Kernel::Cholesky(kernel) => kernel.fill(graph, salt),
        }
        let result = execute(graph);
        let sinks = self.shape.sinks().map(|task| task as usize);
        let digest = match &self.kernel {
            Kernel::MultiplyAdd(kernel) | Kernel::Skewed(Skewed { short: kernel, .. }) => {
                sinks.map(|task| kernel.outputs[task].0.load(Relaxed)).fold(0, mix)
            }
            Kernel::Empty(kernel) => {
                sinks.map(|task| kernel.outputs[task].load(Relaxed).into()).fold(0, mix)
            }
            Kernel::Cholesky(kernel) => kernel.digest(graph),
        };
        (result, digest)
    }
}

fn mix(digest: u64, output: u64) -> u64 {
    digest.wrapping_mul(31).wrapping_add(output)
}

/// An output with a cache line to itself, so that no schedule suffers false sharing.
#[repr(align(64))]
struct Line(AtomicU64);

struct MultiplyAdd {
    steps: u32,
    /// Hidden from the compiler, which would fold several steps into one.
    multiplier: u64,
    /// Hidden from the compiler, so that masking with it keeps a dependency and drops a value.
    zero: u64,
    /// Each task's predecessors, filled up with a constant output so that reading is branch-free.
    inputs: Vec<[u32; 3]>,
    outputs: Vec<Line>,
}

thread_local! {
    /// Chains a thread's tasks. Otherwise the CPU overlaps short ones, and one core beats two.
    static PREVIOUS_OUTPUT: Cell<u64> = const { Cell::new(0) };
}

impl MultiplyAdd {
    fn new(shape: &Shape, steps: u32) -> Self {
        let constant = shape.tasks().end;
        let inputs = shape.tasks().map(|task| {
            let (mut inputs, predecessors) = ([constant; 3], shape.predecessors(task));
            inputs[..predecessors.len()].copy_from_slice(predecessors);
            inputs
        });
        Self {
            steps,
            multiplier: black_box(6364136223846793005),
            zero: black_box(0),
            inputs: inputs.collect(),
            outputs: (0..=constant).map(|_| Line(AtomicU64::new(1))).collect(),
        }
    }

    #[inline(always)]
    fn run(&self, task: usize, seed: u32) {
        let [a, b, c] = self.inputs[task].map(|input| self.outputs[input as usize].0.load(Relaxed));
        let mut value = (a ^ b.rotate_left(21)).wrapping_add(c.rotate_left(42));
        value ^= PREVIOUS_OUTPUT.get() & self.zero;
        for _ in 0..self.steps {
            value = value.wrapping_mul(self.multiplier).wrapping_add(seed.into());
        }
        PREVIOUS_OUTPUT.set(value);
        self.outputs[task].0.store(value, Relaxed);
    }
}

/// Outputs are packed: with a cache line each, a million tasks would measure main memory.
struct Empty {
    side: usize,
    outputs: Vec<AtomicU32>,
}

impl Empty {
    fn new(side: usize) -> Self {
        // Not zero, so that the pages are resident before any memory is measured.
        Self { side, outputs: (0..side * side).map(|_| AtomicU32::new(1)).collect() }
    }

    #[inline(always)]
    fn run(&self, task: usize, seed: u32) {
        let back = |distance| {
            self.outputs.get(task.wrapping_sub(distance)).map_or(0, |output| output.load(Relaxed))
        };
        // A row's first task does not follow the task numbered before it.
        let left = if (task as u32).is_multiple_of(self.side as u32) { 0 } else { back(1) };
        let value = (back(self.side).rotate_left(5) ^ seed).wrapping_add(left);
        self.outputs[task].store(value, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SPECS: [Spec; 4] = [
        Spec::Rows { pattern: Pattern::Random, width: 4, rows: 16, steps: 1 },
        Spec::Wavefront { side: 8 },
        Spec::Skewed { width: 4, rows: 4, steps: 1 },
        Spec::Cholesky { order: 3 * cholesky::SIDE },
    ];

    /// Whether running `order` passes the check, after correct runs with both salts.
    fn passes(spec: Spec, order: impl IntoIterator<Item = u32>) -> bool {
        let workload = Workload::new(spec);
        let expected = workload.serial_digests();
        let execute =
            |_: &mut dyn Graph| order.into_iter().for_each(|task| run_task(&workload, task));
        workload.checked(SALTS.len(), &expected, &mut || Ok(()), execute).is_some()
    }

    #[test]
    fn another_topological_order_passes() {
        assert!(passes(SPECS[0], (0..64).map(|task| task ^ 3)));
        assert!(passes(SPECS[1], (0..64).map(|task| task % 8 * 8 + task / 8)));
        assert!(passes(SPECS[2], (0..16).map(|task| task ^ 3)));
        assert!(passes(SPECS[3], [0, 2, 5, 1, 4, 3, 6, 7, 8, 9]));
    }

    #[test]
    fn skipping_any_task_fails() {
        for spec in SPECS {
            let tasks = Workload::new(spec).shape.tasks();
            for skipped in tasks.clone() {
                assert!(!passes(spec, tasks.clone().filter(|&task| task != skipped)), "{skipped}");
            }
        }
    }

    #[test]
    fn running_any_task_just_before_a_predecessor_fails() {
        for spec in SPECS {
            let shape = Workload::new(spec).shape;
            for task in shape.tasks() {
                for &before in shape.predecessors(task) {
                    let mut order: Vec<_> = shape.tasks().collect();
                    order[before as usize..=task as usize].rotate_right(1);
                    assert!(!passes(spec, order), "{task} before {before}");
                }
            }
        }
    }
}

//! How long each kernel has been seen to take, on the threads and on each array.
//!
//! These are only hints, so a lost update does no harm.

use std::sync::atomic::{AtomicU32, AtomicU64, Ordering::Relaxed};

use super::Runtime;
use crate::clock::{self, Nanos};

/// An array is as good as a thread if it takes at most this many times as long.
pub const FAST: f32 = 1.5;

/// Shorter tasks cost a thread more to give to an array than to run.
pub const SHORTEST: f32 = 2_000.0;

/// An array that is left out for being slow is given another chance after this long.
const MEMORY: Nanos = 2_000_000_000;

/// A running mean in nanoseconds, or 0.
#[derive(Default)]
struct Mean(AtomicU32);

impl Mean {
    fn get(&self) -> Option<f32> {
        Some(f32::from_bits(self.0.load(Relaxed))).filter(|&nanos| nanos > 0.0)
    }

    fn set(&self, nanos: f32) {
        self.0.store(nanos.to_bits(), Relaxed);
    }

    /// One long sample is more likely a lost time slice than a change.
    fn add(&self, sample: Nanos) {
        let sample = sample.max(1) as f32;
        self.set(self.get().map_or(sample, |old| old + (sample.min(4.0 * old) - old) / 4.0));
    }
}

struct Array {
    /// For each function: its time in kernels, and when it last ran.
    kernels: Box<[(Mean, AtomicU64)]>,
    /// The rest of a job's time away.
    overhead: Mean,
    /// How many times as long as a thread it took over the last kernel that both have run, and when.
    slowness: (Mean, AtomicU64),
}

pub struct Paces {
    threads: Box<[Mean]>,
    arrays: Box<[Array]>,
}

impl Paces {
    pub fn new(functions: usize, arrays: usize) -> Self {
        fn blank<T: Default>(count: usize) -> Box<[T]> {
            (0..count).map(|_| T::default()).collect()
        }
        let array = |_| Array {
            kernels: blank(functions),
            overhead: Mean::default(),
            slowness: Default::default(),
        };
        Self { threads: blank(functions), arrays: (0..arrays).map(array).collect() }
    }

    pub fn on_thread(&self, function: usize) -> Option<f32> {
        self.threads[function].get()
    }

    pub fn on_array(&self, array: usize, function: usize, now: Nanos) -> Option<f32> {
        let Array { kernels, overhead, .. } = &self.arrays[array];
        let (mean, last) = &kernels[function];
        let kernel = mean.get().filter(|_| now.saturating_sub(last.load(Relaxed)) < MEMORY)?;
        Some(kernel + overhead.get().unwrap_or(0.0))
    }

    /// How many times as long as a thread an array takes over a kernel, or else took over another.
    pub fn slowness(&self, array: usize, function: usize, now: Nanos) -> Option<f32> {
        let (last, when) = &self.arrays[array].slowness;
        let paces = self.on_array(array, function, now).zip(self.on_thread(function));
        let other = || {
            last.get()
                .filter(|&last| last > FAST && now.saturating_sub(when.load(Relaxed)) < MEMORY)
        };
        paces.map(|(there, on_thread)| there / on_thread).or_else(other)
    }

    /// Notes that an array has taken at least this long over a kernel.
    pub fn record_slowness(&self, array: usize, function: usize, time: f32) {
        let (last, when) = &self.arrays[array].slowness;
        if let Some(on_thread) = self.on_thread(function) {
            last.set(time / on_thread);
            when.store(clock::now(), Relaxed);
        }
    }

    pub fn record_thread(&self, function: usize, spent: Nanos) {
        self.threads[function].add(spent);
    }

    pub fn record_array(
        &self,
        array: usize,
        function: usize,
        spent: Nanos,
        overhead: Option<Nanos>,
    ) {
        let (index, array, now) = (array, &self.arrays[array], clock::now());
        let (mean, last) = &array.kernels[function];
        match last.swap(now, Relaxed) {
            // The first run pays for cold code and pages.
            0 => return,
            then if now.saturating_sub(then) > MEMORY.saturating_add(spent) => {
                mean.set(spent.max(1) as f32)
            }
            _ => mean.add(spent),
        }
        overhead.inspect(|&overhead| array.overhead.add(overhead));
        self.on_array(index, function, now)
            .inspect(|&time| self.record_slowness(index, function, time));
    }
}

impl Runtime {
    /// Whether an array is to have its share of a kernel's tasks, in a graph of so many. It must
    /// first prove itself if the threads leave it no core, or if it is a board that would have very
    /// many to give back.
    pub(super) fn keeps_up(&self, array: usize, function: usize, tasks: usize, now: Nanos) -> bool {
        let is_safe_bet =
            self.spare_cores() > 0 && (self.arrays[array].kind.is_process() || tasks <= 256);
        let slowness = self.paces.slowness(array, function, now);
        slowness.map_or(is_safe_bet || self.steal_threshold == 0, |slowness| slowness <= FAST)
    }

    /// The same of every array and function, array by array.
    pub(super) fn verdicts(&self, tasks: usize) -> Vec<bool> {
        let (now, functions) = (clock::now(), self.image.functions.len());
        (0..self.arrays.len() * functions)
            .map(|at| self.keeps_up(at / functions, at % functions, tasks, now))
            .collect()
    }
}

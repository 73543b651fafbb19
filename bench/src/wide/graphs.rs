//! Graphs that are built, run once and freed.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use codelet::{Instance, Universe};

use super::check;
use crate::Result;

#[codelet::kernel]
pub fn add(one: u64, other: u64) -> u64 {
    one + other
}

#[codelet::kernel]
pub fn bump(count: &mut [u64]) {
    count[0] += 1;
}

#[codelet::kernel]
pub fn copy(from: &[u64], to: &mut [u64]) {
    to[0] = from[0];
}

#[codelet::kernel]
pub fn number(instance: Instance, part: &mut [u64]) {
    part.fill(instance.index() as u64);
}

#[codelet::kernel]
pub fn total(part: &[u64]) -> u64 {
    part.iter().sum()
}

pub fn closures_apart(universe: &Universe, tasks: usize) -> Result<()> {
    let mut marks = vec![false; tasks];
    let mut graph = universe.graph();
    marks.iter_mut().for_each(|mark| _ = graph.add(move || *mark = true));
    graph.run()?;
    drop(graph);
    check(marks.contains(&false), false)
}

pub fn closures_in_a_chain(universe: &Universe, tasks: usize) -> Result<()> {
    let mut graph = universe.graph();
    let count = graph.cell(0);
    (0..tasks).for_each(|_| _ = graph.add_with(count.write(), |count| *count += 1));
    graph.run()?;
    check(*graph.get(count), tasks)
}

pub fn fan_out_and_in(universe: &Universe, tasks: usize) -> Result<()> {
    let (count, seen) = (AtomicUsize::new(1), AtomicUsize::new(0));
    let mut graph = universe.graph();
    let first = graph.add(|| count.store(0, Relaxed));
    let last = graph.add(|| seen.store(count.load(Relaxed), Relaxed));
    for _ in 0..tasks {
        let task = graph.add(|| _ = count.fetch_add(1, Relaxed));
        graph.edge(first, task);
        graph.edge(task, last);
    }
    graph.run()?;
    check(seen.load(Relaxed), tasks)
}

pub fn kernels_in_chains(universe: &Universe, tasks: usize) -> Result<()> {
    const CHAINS: usize = 100;
    let mut graph = universe.graph();
    let counts = graph.buffers(vec![0; CHAINS], 1);
    (0..tasks).for_each(|task| _ = graph.add(bump::task(counts.at(task % CHAINS))));
    graph.run()?;
    check(counts.iter().map(|count| graph.get(count)[0]).sum(), tasks as u64)
}

/// Each writes its own item of another buffer, and one more task then changes what they read.
pub fn readers_of_one_buffer(universe: &Universe, tasks: usize) -> Result<()> {
    let mut graph = universe.graph();
    let (source, copies) = (graph.buffer(vec![1]), graph.zeroed(tasks));
    copies.chunks(1).for_each(|item| _ = graph.add(copy::task(source, item)));
    graph.add(bump::task(source));
    graph.run()?;
    check(total(graph.get(copies)), tasks as u64)
}

pub fn instances(universe: &Universe, count: usize) -> Result<()> {
    let mut graph = universe.graph();
    let (items, count) = (graph.zeroed(count), count as u64);
    graph.instances(count.try_into()?, |instance| number::task(instance, instance.part(items)));
    let part = |instance: Instance| total::task(instance.part(items));
    let sum = graph.reduce(count.try_into()?, part, add::task);
    graph.run()?;
    check(graph.value(sum), count * (count - 1) / 2)
}

pub fn loop_rounds(universe: &Universe, rounds: usize) -> Result<()> {
    let (mut graph, mut body) = (universe.graph(), universe.graph());
    let count = graph.cell(0);
    body.add_with(count.write(), |count| *count += 1);
    graph.repeat_while(count.read(), move |&count| count < rounds, body);
    graph.run()?;
    check(*graph.get(count), rounds)
}

pub fn stream_items(universe: &Universe, items: usize) -> Result<()> {
    let mut graph = universe.graph();
    let sum = graph.cell(0);
    graph.stream(4, 0..items, sum.write(), move |frame, item| {
        let double = frame.cell(0);
        frame.add_with(double.write(), move |double| *double = 2 * item);
        frame.add_with((double.read(), sum.write()), |(double, sum)| *sum += double);
    });
    graph.run()?;
    check(*graph.get(sum), items * (items - 1))
}

/// One graph of three tasks, again and again.
pub fn tiny_runs(universe: &Universe, runs: usize) -> Result<()> {
    let mut graph = universe.graph();
    let counts = graph.buffers(vec![0; 3], 1);
    counts.iter().for_each(|count| _ = graph.add(bump::task(count)));
    (0..runs).try_for_each(|_| graph.run().map(drop))?;
    check(graph.get(counts.at(2))[0], runs as u64)
}

//! rayon with an atomic counter for each node, continuing inline into one ready successor.

use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use rayon::{Scope, ThreadPoolBuilder};

use super::{Graph, Scheduler, Session};
use crate::Result;
use crate::workload::{Workload, run_task};

pub fn start(threads: usize, session: Session) -> Result<()> {
    // Driven from a worker, which saves two wake-ups a run.
    ThreadPoolBuilder::new().num_threads(threads).build()?.install(|| session(&CurrentPool));
    Ok(())
}

struct CurrentPool;

impl Scheduler for CurrentPool {
    fn build<'a>(&'a self, workload: &'a Workload) -> Box<dyn Graph + 'a> {
        let graph = CountedGraph::new(workload);
        Box::new(move || {
            rayon::scope(|scope| graph.sources.iter().for_each(|&task| graph.spawn(scope, task)));
            Ok(())
        })
    }
}

struct CountedGraph<'a> {
    workload: &'a Workload,
    sources: Vec<u32>,
    /// Where each task's successors start in `successors`, then the length of `successors`.
    offsets: Vec<u32>,
    successors: Vec<u32>,
    /// Unfinished predecessors. The last one to finish refills the counter for the next run.
    pending: Vec<AtomicU32>,
}

impl<'a> CountedGraph<'a> {
    fn new(workload: &'a Workload) -> Self {
        let shape = &workload.shape;
        let (_, edges) = shape.arrays();
        // A counting sort: each offset starts at the end of its list and moves back as that fills.
        let mut offsets = vec![0; shape.tasks().len() + 1];
        edges.iter().for_each(|&before| offsets[before as usize] += 1);
        (1..offsets.len()).for_each(|task| offsets[task] += offsets[task - 1]);
        let mut successors = vec![0; edges.len()];
        for task in shape.tasks().rev() {
            for &before in shape.predecessors(task) {
                offsets[before as usize] -= 1;
                successors[offsets[before as usize] as usize] = task;
            }
        }
        let degree = |task| shape.predecessors(task).len() as u32;
        let sources = shape.tasks().filter(|&task| degree(task) == 0).collect();
        let pending = shape.tasks().map(|task| AtomicU32::new(degree(task))).collect();
        Self { workload, sources, offsets, successors, pending }
    }

    fn spawn<'scope>(&'scope self, scope: &Scope<'scope>, first: u32) {
        scope.spawn(move |scope| {
            let mut next = Some(first);
            while let Some(task) = next.take() {
                run_task(self.workload, task);
                let [start, end] = [task, task + 1].map(|at| self.offsets[at as usize] as usize);
                for &successor in &self.successors[start..end] {
                    if self.arrive(successor) {
                        match next {
                            None => next = Some(successor),
                            Some(_) => self.spawn(scope, successor),
                        }
                    }
                }
            }
        });
    }

    /// Counts one finished predecessor of `task`, and says whether it was the last.
    fn arrive(&self, task: u32) -> bool {
        let pending = &self.pending[task as usize];
        let ready = pending.fetch_sub(1, AcqRel) == 1;
        if ready {
            pending.store(self.workload.shape.predecessors(task).len() as u32, Relaxed);
        }
        ready
    }
}

//! Building a graph.

#[allow(unsafe_code)]
mod access;
#[allow(unsafe_code)]
mod borrower;
mod calls;
#[allow(unsafe_code)]
mod closures;
#[allow(unsafe_code)]
mod data;
mod dot;
#[allow(unsafe_code)]
mod encoded;
#[allow(unsafe_code)]
mod firing;
#[allow(unsafe_code)]
mod machines;
mod names;
mod order;
mod rules;
mod shape;
#[allow(unsafe_code)]
mod spawned;
#[allow(unsafe_code)]
mod store;
#[allow(unsafe_code)]
mod stream;
#[allow(unsafe_code)]
mod subgraphs;
mod tasks;
mod work;

use std::time::{Duration, Instant};

use codelet_core::call::TaskId;
use codelet_core::kernel::Outcome;

pub use access::{Access, Cell, Data, Lends, Loan, Passed};
pub use data::Buffers;
pub use dot::Dot;
pub use firing::{Bytes, Room};
pub use rules::Rules;
pub use spawned::MAX_STEPS;
pub use store::Word;
pub use tasks::{Body, KernelCall, Record, Spare, Tasks};
pub use work::{Work, with};

use crate::runtime::{RunOptions, Schedule};
use crate::{Cancel, Error, Progress, Report, Trace, Universe};

/// Tasks, the data that they use, and the edges that order them.
///
/// A task runs after those that it has an [`edge`](Self::edge) from, and after every earlier task
/// whose data overlaps its own, unless both only read it. Closures may borrow for `'env`.
///
/// Building never fails. A mistake, such as a buffer from another graph, is returned by
/// [`run`](Self::run) before anything starts.
pub struct Graph<'env> {
    universe: &'env Universe,
    tasks: Tasks<'env>,
    schedule: Schedule,
    cancel: Option<Cancel>,
}

impl<'env> Graph<'env> {
    pub(crate) fn new(universe: &'env Universe, spare: Spare) -> Self {
        let tasks = Tasks::new(&universe.runtime, spare);
        Self { universe, tasks, schedule: Schedule::default(), cancel: None }
    }

    /// Adds a task: a kernel's call, or a closure, which only host threads run.
    #[inline]
    pub fn add<W: Work<'env>>(&mut self, work: W) -> W::Task {
        work.add_to(self)
    }

    /// Adds a closure that borrows buffers, cells or results, and so is ordered as a kernel is.
    pub fn add_with<A: Access + 'env, R: Outcome>(
        &mut self,
        access: A,
        body: impl FnMut(Loan<'_, A>) -> R + Send + 'env,
    ) -> TaskId {
        self.add(with(access, body))
    }

    /// Makes `after` wait for `before`.
    #[inline]
    pub fn edge(&mut self, before: impl Into<TaskId>, after: impl Into<TaskId>) {
        let (before, after) = (before.into(), after.into());
        if self.tasks.owns(before) && self.tasks.owns(after) {
            self.tasks.add_edge(before.index, after.index);
        }
    }

    /// Names the unnamed tasks on demand, from their [index](TaskId::index).
    pub fn name_with(&mut self, name: impl Fn(usize) -> String + Send + Sync + 'env) {
        self.tasks.names.set_default(Box::new(name));
    }

    /// How many tasks there are. Each instance counts, and so does the step that joins them.
    pub fn len(&self) -> usize {
        self.tasks.len()
    }

    /// Whether there are no tasks.
    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Lets another thread count the tasks that run from now on.
    pub fn progress(&self) -> Progress {
        Progress::new(self.universe.runtime.clone())
    }

    /// Has this graph's runs end with [`Error::Cancelled`] once `cancel` is cancelled. A graph that
    /// is composed into another heeds only the outermost's.
    pub fn cancel_on(&mut self, cancel: &Cancel) {
        self.cancel = Some(cancel.clone());
    }

    /// Runs every task once. A graph can be run again, and be added to between runs. Several threads
    /// can run graphs on one universe at once.
    ///
    /// The first task to fail stops the run: tasks that have not started are skipped, and this
    /// returns when those that have are over.
    pub fn run(&mut self) -> Result<Report, Error> {
        self.run_with(None, None)
    }

    /// Like [`run`](Self::run), and stops with [`Error::Cancelled`] at `deadline`.
    pub fn run_until(&mut self, deadline: Instant) -> Result<Report, Error> {
        self.run_with(Some(deadline), None)
    }

    /// Like [`run_until`](Self::run_until), counting from now.
    pub fn run_for(&mut self, time: Duration) -> Result<Report, Error> {
        self.run_with(Instant::now().checked_add(time), None)
    }

    /// Like [`run`](Self::run), and replaces `trace` with a timeline, even if a task fails.
    pub fn run_traced(&mut self, trace: &mut Trace) -> Result<Report, Error> {
        self.run_with(None, Some(trace))
    }

    fn run_with(
        &mut self,
        deadline: Option<Instant>,
        trace: Option<&mut Trace>,
    ) -> Result<Report, Error> {
        let options = RunOptions { cancel: self.cancel.as_ref(), deadline, trace };
        self.universe.run(&mut self.tasks, &mut self.schedule, options)
    }
}

impl Drop for Graph<'_> {
    fn drop(&mut self) {
        if !self.is_empty() {
            self.universe.keep(self.tasks.empty());
        }
    }
}

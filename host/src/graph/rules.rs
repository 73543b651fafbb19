//! What a program can say of a task beyond its edges: where, how soon, and beside what it runs.

use std::fmt::Display;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::time::Duration;

use codelet_core::call::TaskId;

use super::{Graph, Tasks};
use crate::runtime::{Limit, Pin, Schedule};

/// Those of one task. Few tasks have any.
#[derive(Default)]
pub struct Rules {
    pub pin: Option<Pin>,
    /// The name that it is pinned by, for the machine that it goes to.
    pub place: Option<Arc<str>>,
    pub priority: i8,
    pub is_blocking: bool,
    /// Whether its closure is called even when the run has failed, to end what it has begun.
    pub is_resumable: bool,
    /// In the order in which every task takes them.
    pub limits: Vec<Limit>,
    /// How many of those it holds.
    pub held: AtomicUsize,
}

impl Tasks<'_> {
    #[inline]
    pub fn has_rules(&self) -> bool {
        !self.rules.is_empty()
    }

    pub fn rules_of(&self, task: u32) -> Option<&Rules> {
        self.rules.get(&task)
    }

    pub(super) fn make_resumable(&mut self, task: TaskId) -> TaskId {
        self.rules.entry(task.index).or_default().is_resumable = true;
        task
    }
}

/// For a task of many instances, each of these holds for every instance.
impl Graph<'_> {
    /// Names a task, for errors and traces. Otherwise it goes by its index and its kernel.
    pub fn name(&mut self, task: impl Into<TaskId>, name: impl Display) {
        let members = self.members(task.into());
        let count =
            members.clone().filter(|&member| !self.tasks.record(member).is_silent()).count();
        for (index, member) in members.enumerate() {
            match count {
                ..=1 => self.tasks.names.set(member, &name),
                _ => self.tasks.names.set(member, format_args!("{name}[{index}]")),
            }
        }
    }

    /// Says how long a task should take, so that the critical path goes first. It is only a hint.
    pub fn estimate(&mut self, task: impl Into<TaskId>, time: Duration) {
        for member in self.members(task.into()) {
            let is_silent = self.tasks.record(member).is_silent();
            self.tasks.estimates.set(member, if is_silent { Duration::ZERO } else { time });
        }
        self.schedule = Schedule::default();
    }

    /// Runs a task only at `place`: a unit such as `process/1`, a subsystem such as
    /// `qemu-riscv64/0-3`, a kind such as `threads`, or a machine such as `rank1`. It is never run
    /// twice.
    pub fn pin(&mut self, task: impl Into<TaskId>, place: &str) {
        let (task, pin) = (task.into(), self.universe.runtime.pin(place));
        match pin {
            Ok(pin) => {
                let place = self.tasks.store.is_spread.then(|| Arc::from(place));
                self.rule(task, |rules| (rules.pin, rules.place) = (Some(pin), place.clone()));
            }
            Err(cause) if self.tasks.owns(task) => self.tasks.refuse(task.index, &cause),
            Err(_) => {}
        }
    }

    /// Has each manager start a task before those of lower priority, which is 0 by default. What it
    /// waits for, and its subgraph, are hurried too.
    pub fn priority(&mut self, task: impl Into<TaskId>, priority: i8) {
        self.rule(task.into(), |rules| rules.priority = priority);
    }

    /// Runs a task on a spare thread, so that it can sleep or wait without holding up a unit. It may
    /// even wait for a call, or run a graph.
    pub fn blocking(&mut self, task: impl Into<TaskId>) {
        self.rule(task.into(), |rules| rules.is_blocking = true);
    }

    /// Has a task hold one of `limit`'s permits from its start to its end, subgraph included. No
    /// unit waits for one.
    pub fn limit(&mut self, task: impl Into<TaskId>, limit: &Limit) {
        self.rule(task.into(), |rules| {
            if let Err(at) = rules.limits.binary_search_by_key(&limit.order(), Limit::order) {
                rules.limits.insert(at, limit.clone());
            }
        });
    }

    fn rule(&mut self, task: TaskId, change: impl Fn(&mut Rules)) {
        for member in self.members(task) {
            if !self.tasks.record(member).is_silent() {
                change(self.tasks.rules.entry(member).or_default());
            }
        }
        self.schedule = Schedule::default();
    }

    fn members(&mut self, task: TaskId) -> impl Iterator<Item = u32> + Clone + use<> {
        self.tasks.owns(task).then(|| self.tasks.members(task.index)).into_iter().flatten()
    }
}

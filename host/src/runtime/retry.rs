//! Finding another unit for a task whose own has been lost.

use std::sync::Arc;

use codelet_core::manager::Reach;

use super::{Run, Seat, Ticket, lock};
use crate::Error;

impl Ticket {
    /// Notes that its task has lost a unit, and returns how often that has happened.
    pub fn count_try(&self) -> u32 {
        let mut tries = lock(&self.run().tries);
        let tries = tries.entry(self.given.ready.id).or_default();
        *tries += 1;
        *tries
    }

    /// For a task that may have crashed its unit, and would then crash the program.
    pub fn keep_off_threads(&mut self) {
        self.given.reach.0 &= !Reach::THREADS.0;
    }
}

impl Seat {
    /// A thread that can run a ticket's task.
    pub fn thread_for(&self, ticket: &Ticket) -> Option<usize> {
        (self.runtime.has_threads && ticket.reach().meets(Reach::THREADS)).then_some(0)
    }

    /// Fails the runs that this array has done tasks for, but for those that are `spared`.
    pub fn fail_runs_served(&self, spared: &[*const Run], error: &Error) {
        let mut runs = Vec::new();
        self.runtime.frames.for_each(|frame| runs.push(frame.run.clone()));
        for run in runs.iter().filter(|run| !spared.contains(&Arc::as_ptr(run))) {
            if run.tasks[self.subsystem().units.clone()].iter().any(|count| count.get() > 0) {
                self.runtime.fail(run, error.clone());
            }
        }
    }

    /// Frees a slot of an array that is down, and queues its cluster for another subsystem. Gives the
    /// ticket back if there is none that can run it.
    pub fn pass_elsewhere(&mut self, mut ticket: Ticket) -> Result<(), Ticket> {
        let others = Reach(ticket.reach().0 & !self.subsystem().kind.0);
        let mut arrays = self.runtime.threads..self.runtime.subsystems.len();
        let array = || arrays.find(|&seat| others.meets(self.runtime.subsystems[seat].kind));
        let Some(seat) = self.thread_for(&ticket).or_else(array) else { return Err(ticket) };
        ticket.given.reach = others;
        self.free(ticket.slot());
        self.runtime.requeue(seat, ticket.given);
        Ok(())
    }
}

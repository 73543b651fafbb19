//! Stopping an array whose units have crashed, and starting it again.

use super::{Job, Notes, Service};
use crate::Error;
use crate::array::link::Link;
use codelet_core::job::Stage;
use std::time::Duration;

/// Why the units must be stopped.
pub(super) struct Loss {
    /// The slot whose job is to blame, if that is known.
    pub culprit: Option<usize>,
    pub cause: String,
}

impl<T: ToString> From<T> for Loss {
    fn from(cause: T) -> Self {
        Self { culprit: None, cause: cause.to_string() }
    }
}

impl Service<'_> {
    /// Stops the units, and fails the calls that they had. If one job is to blame, the others are
    /// queued again where they can be.
    pub(super) fn lose(&mut self, Loss { culprit, cause }: Loss) {
        let Some((Link { machine, port, switchboard, .. }, mut shelf)) = self.link.take() else {
            return;
        };
        drop(machine);
        if self.knocks.take().is_some() {
            // It is there once every array has started, unless the universe is closing instead.
            while self.exchange.get().is_none() && !self.seat.runtime.is_closing() {
                std::thread::sleep(Duration::from_millis(1));
            }
            self.exchange
                .get()
                .into_iter()
                .for_each(|exchange| exchange.lose(&switchboard, &cause));
        }
        // Transfers read what tickets lend, and the window has outlived its units.
        self.transfers.drain(..).for_each(|mut transfer| while !transfer.step() {});
        while self
            .jobs
            .iter()
            .flatten()
            .flat_map(|job| &job.cargo)
            .any(|cargo| !cargo.has_arrived())
        {
            std::thread::yield_now();
        }
        shelf.empty();
        self.notes.fill(Notes::default());
        self.unsent.clear();

        let stage = |job: &Job| {
            job.cargo.as_ref().map_or(Stage::Waiting, |cargo| cargo.job().stage(&*port.memory))
        };
        let jobs =
            self.jobs.iter_mut().enumerate().filter_map(|(slot, job)| Some((slot, job.take()?)));
        let mut jobs: Vec<_> = jobs.map(|(slot, job)| (slot, stage(&job), job.ticket)).collect();
        // A run keeps only its first error.
        jobs.sort_by_key(|&(slot, stage, _)| (Some(slot) != culprit, stage == Stage::Waiting));
        for (slot, stage, ticket) in jobs {
            match ticket {
                None => {}
                Some(ticket)
                    if culprit.is_some_and(|culprit| culprit != slot)
                        && stage <= ticket.latest_recall() =>
                {
                    self.seat.hand_back(ticket, None);
                }
                Some(ticket) => {
                    self.seat.fail(&ticket, self.unit_of(slot), cause.clone());
                    self.seat.withdraw(ticket);
                }
            }
            self.seat.free(slot);
        }
    }

    /// After a crash, starts the array again for tasks alone.
    pub(super) fn restart(&mut self) -> Result<(), Error> {
        if self.link.is_none() {
            let switchboard = &self.start()?.switchboard;
            let charter = &switchboard.charter;
            let others = (0..charter.roster.systems.len() as u16)
                .filter(|system| !charter.inside.contains(system));
            others.for_each(|system| switchboard.announce_loss(system));
        }
        Ok(())
    }
}

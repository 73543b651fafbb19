//! Stopping units that have crashed or frozen, and deciding what becomes of their jobs.

use std::os::unix::process::ExitStatusExt;
use std::sync::atomic::AtomicU32;

use codelet_core::job::Stage;
use codelet_core::package::Endpoint;
use codelet_core::window::{DEPTH, MAX_UNITS};
use rustix::process::Signal;

use super::{Job, Notes, Service};
use crate::array::link::Link;
use crate::array::shelf::Shelf;
use crate::runtime::Ticket;

/// How often a task is started on units that then die.
const MOST_TRIES: u32 = 4;

/// Why units must be stopped.
pub(super) struct Loss {
    /// The one at fault, if that is known. The rest go with it unless they are processes.
    pub unit: Option<usize>,
    pub blame: Blame,
    pub cause: String,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Blame {
    /// The job in this slot, which would only do the same again.
    Job(usize),
    /// A method, or other code that is no job's.
    Call,
    /// Any job that had started, so none may go on to a thread of the program's.
    Crash,
    /// Most likely nothing that they ran: they were killed or frozen.
    Outside,
    /// The window holds what no unit should have written, so nothing in it is believed.
    Corruption,
}

impl<T: ToString> From<T> for Loss {
    fn from(cause: T) -> Self {
        Self { unit: None, blame: Blame::Corruption, cause: cause.to_string() }
    }
}

impl Loss {
    /// For a link that has found one of its processes gone.
    pub(super) fn of_ended(link: &mut Link<'_>) -> Self {
        let ended = link.machine.first_ended();
        let kills = [Signal::KILL, Signal::TERM, Signal::INT, Signal::HUP]
            .map(|signal| Some(signal.as_raw()));
        // QEMU takes the last three as a request to exit.
        let is_killed = ended.is_some_and(|(_, status)| {
            kills.contains(&status.signal()) || status.success() && link.machine.stderr.is_some()
        });
        let blame = if is_killed { Blame::Outside } else { Blame::Crash };
        Self { unit: ended.map(|(member, _)| member), blame, cause: link.machine.epitaph() }
    }
}

impl Service<'_> {
    /// Stops the units, starts others in their place, and ends or queues again the jobs that they had.
    pub(super) fn lose(&mut self, mut loss: Loss) {
        let Some((link, _)) = &mut self.link else { return };
        let mut alone = loss.unit.filter(|_| self.blueprint.array.kind.is_process());
        link.machine.stop(alone);
        // A unit that halted says why only in its mail.
        if matches!(loss.blame, Blame::Crash | Blame::Outside)
            && let Err(reason) = self.read_last_mail(alone)
        {
            loss = reason;
            alone.take_if(|_| loss.unit.is_none());
        }
        // Replies that were sent in time still count.
        if loss.blame != Blame::Corruption
            && let Some(exchange) = self.await_exchange()
        {
            self.knocks
                .iter()
                .for_each(|(channel, _)| exchange.answer((channel.caller, channel.owner)));
        }
        let has_booted = self.has_booted(alone);
        self.restarts.note(has_booted);
        if let Some(unit) = alone
            && let Some(window) = self.replace_process(unit, &loss.cause)
        {
            self.notes[unit] = Notes::default();
            return self.settle(
                |job| job.sent.is_some() && job.holder == unit,
                &window,
                &loss,
                has_booted,
            );
        }
        let Some((mut link, shelf)) = self.link.take() else { return };
        link.machine.stop(None);
        if loss.blame == Blame::Corruption {
            self.distrust_results(&loss.cause);
        }
        // Before any job is given up, so that the program's next call goes to the new units.
        let successor = self.relaunch(link.switchboard, loss.cause.clone());
        self.bring_data_home(shelf);
        self.notes.fill(Notes::default());
        self.unsent.clear();
        self.settle(|_| true, &link.port.memory, &loss, has_booted);
        // If they fail too, they are tried again in time.
        let _ = successor.and_then(|successor| self.welcome(successor));
    }

    fn read_last_mail(&mut self, alone: Option<usize>) -> Result<(), Loss> {
        for unit in alone.map_or(0..self.notes.len(), |unit| unit..unit + 1) {
            // No mailbox holds more.
            for _ in 0..MAX_UNITS * DEPTH {
                let (link, _) = self.link.as_ref().expect("its units have only just stopped");
                let Some(package) = link.port.receive_from(Endpoint::unit(unit))? else { break };
                self.receive(package)?;
            }
        }
        Ok(())
    }

    /// Fails the runs whose earlier results may lie in the window. Those that have jobs here will
    /// fail in their names.
    fn distrust_results(&self, cause: &str) {
        let tickets = self.jobs.iter().flatten().flat_map(|job| &job.ticket);
        let spared = Vec::from_iter(tickets.map(|ticket| std::ptr::from_ref(ticket.run())));
        let error =
            self.blueprint.array.kind.error(format!("{cause}, so its results are in doubt"));
        self.seat.fail_runs_served(&spared, &error);
    }

    /// Transfers read what tickets lend, and the window has outlived its units.
    fn bring_data_home(&mut self, mut shelf: Shelf) {
        self.transfers.drain(..).for_each(|mut transfer| while !transfer.step() {});
        let cargoes = || self.jobs.iter().flatten().flat_map(|job| &job.cargo);
        while cargoes().any(|cargo| !cargo.has_arrived()) {
            std::thread::yield_now();
        }
        shelf.empty();
    }

    fn settle(
        &mut self,
        is_lost: impl Fn(&Job) -> bool,
        window: &[AtomicU32],
        loss: &Loss,
        has_booted: bool,
    ) {
        let stage = |job: &Job| match job.cargo.as_ref().filter(|_| job.sent.is_some()) {
            None => Stage::Waiting,
            Some(_) if loss.blame == Blame::Corruption => Stage::Committed,
            Some(cargo) => cargo.job().stage(window),
        };
        let jobs = (0..)
            .zip(&mut self.jobs)
            .filter_map(|(slot, job)| Some((slot, job.take_if(|job| is_lost(job))?)));
        let mut jobs = Vec::from_iter(jobs.map(|(slot, job)| (slot, stage(&job), job.ticket)));
        // A run keeps only its first error.
        jobs.sort_by_key(|&(slot, stage, _)| {
            (Blame::Job(slot) != loss.blame, stage == Stage::Waiting)
        });
        for (slot, stage, ticket) in jobs {
            if let Some(ticket) = ticket
                && let Err((ticket, cause)) = self.try_again(ticket, stage, loss, has_booted)
            {
                self.seat.fail(&ticket, self.unit_of(slot), cause);
                self.seat.withdraw(ticket);
            }
            self.seat.free(slot);
        }
    }

    /// Queues a task again, or says why it has failed.
    fn try_again(
        &mut self,
        mut ticket: Ticket,
        stage: Stage,
        Loss { blame, cause, .. }: &Loss,
        has_booted: bool,
    ) -> Result<(), (Ticket, String)> {
        let fate = if stage == Stage::Waiting { "never started" } else { "outcome unknown" };
        if *blame == Blame::Job(ticket.slot()) {
            return Err((ticket, cause.clone()));
        }
        // What it was to read may have been spoilt.
        if *blame == Blame::Corruption || stage > ticket.latest_recall() {
            return Err((ticket, format!("{cause}: {fate}")));
        }
        let is_suspect = stage > Stage::Waiting && matches!(blame, Blame::Crash | Blame::Outside);
        if is_suspect && *blame == Blame::Crash {
            ticket.keep_off_threads();
        }
        let mut thread = None;
        if (is_suspect || !has_booted) && ticket.count_try() >= MOST_TRIES {
            thread = self.seat.thread_for(&ticket);
            if thread.is_none() {
                return Err((
                    ticket,
                    format!("{cause}: {fate}, and given up after {MOST_TRIES} tries"),
                ));
            }
        }
        self.seat.hand_back(ticket, thread);
        Ok(())
    }
}

//! A job's way from the manager's queue to its unit.

use super::{Job, Loss, Service};
use crate::array::cargo::{self, Cargo};
use crate::array::shelf::Shelf;
use crate::clock::{self};
use crate::data::Transfer;
use crate::graph;
use crate::runtime::{Status, Ticket};
use codelet_core::manager::Reach;
use codelet_core::package::{Body, Endpoint, Invocation, Package, Reply};
use std::sync::atomic::Ordering;

impl Service<'_> {
    /// Takes turns of the manager, until no unit can be given more.
    pub(super) fn turn(&mut self, mut done: Option<Ticket>) {
        while let Some(ticket) = self.seat.turn(done.take(), true) {
            done = self.accept(ticket);
        }
        self.seat.top_up();
    }

    /// Makes a job of a ticket, or returns it to be handed in.
    fn accept(&mut self, mut ticket: Ticket) -> Option<Ticket> {
        if ticket.is_exit() {
            self.seat.exit(&mut ticket);
            return Some(ticket);
        }
        let graph::Body::Kernel(call) = ticket.tasks().record(ticket.task()).body else {
            return Some(ticket);
        };
        // One that takes buffers is never called by another, and so only says what comes next.
        let (function, spawns) = (
            call.function,
            call.traits.spawns && ticket.tasks().record(ticket.task()).loans().is_empty(),
        );
        if ticket.is_void() || !self.seat.take_permits(&mut ticket) {
            return Some(ticket);
        }
        if !self.is_worth_taking(&ticket, function) {
            self.seat.refuse(ticket);
            return None;
        }
        if self.link.is_none() {
            ticket = self.seat.pass_elsewhere(ticket).err()?;
            if let Err(error) = self.restart() {
                self.seat.runtime.fail(ticket.run(), error);
                return Some(ticket);
            }
        }
        if self.notes.len() > 1
            && let Some(unit) = cargo::unit_with_data(&ticket, self.seat.place())
        {
            self.seat.prefer(&mut ticket, unit);
        }
        self.generation = self.generation.wrapping_add(1);
        let (slot, ticket, generation) = (ticket.slot(), Some(ticket), self.generation);
        self.jobs[slot] = Some(Job { ticket, function, spawns, generation, ..Job::default() });
        self.unsent.push_back(slot);
        self.set_depth();
        None
    }

    /// Finds room for jobs in order, moves some data, and sends the jobs that have theirs. Returns
    /// whether there is more to do at once.
    pub(super) fn advance(&mut self) -> Result<bool, Loss> {
        if let Some((_, has_arrival)) = &self.proxy {
            // Acquire: pairs with `start_transfers`.
            has_arrival.swap(false, Ordering::Acquire);
        }
        // One that is unfinished goes back to the tail.
        let mut budget = Transfer::STEP;
        while let Some(mut transfer) = self.transfers.pop_front_if(|_| budget > 0) {
            budget = budget.saturating_sub(transfer.bytes());
            if !transfer.step() {
                self.seat.tallies().requeues.add(1);
                self.transfers.push_back(transfer);
            }
        }
        let (mut has_room, mut has_changed) = (true, false);
        for slot in std::mem::take(&mut self.unsent) {
            let is_void = self.job(slot).ticket.as_ref().is_some_and(Ticket::is_void);
            let mut misfit = None;
            if self.job(slot).cargo.is_none() && has_room && !is_void {
                has_room = self.load(slot).unwrap_or_else(|cause| (misfit = Some(cause), true).1);
            }
            match self.job(slot).cargo.as_ref().map(Cargo::has_arrived) {
                Some(true) if !is_void => self.send(slot)?,
                Some(false) => self.unsent.push_back(slot),
                None if !is_void && misfit.is_none() => self.unsent.push_back(slot),
                _ => {
                    let ticket = self.take_unsent(slot);
                    has_changed = true;
                    // The plan did not know how large the results that it awaits would be.
                    if misfit.is_some() && ticket.reach().meets(Reach::THREADS) {
                        self.seat.hand_back(ticket, Some(0));
                        self.seat.free(slot);
                        continue;
                    }
                    misfit
                        .into_iter()
                        .for_each(|cause| self.seat.fail(&ticket, self.unit_of(slot), cause));
                    self.seat.turn(Some(ticket), false);
                }
            }
        }
        Ok(has_changed || !self.transfers.is_empty())
    }

    /// Returns whether there was room.
    fn load(&mut self, slot: usize) -> Result<bool, String> {
        let unit = self.unit_of(slot);
        let is_only = self.jobs.iter().flatten().all(|job| job.cargo.is_none());
        let is_early = self.jobs_of(unit).any(|job| job.cargo.is_some());
        let (link, shelf) = self.link.as_mut().expect("jobs end with their link");
        let job = self.jobs[slot].as_mut().expect("it has a job");
        let (ticket, mut transfers) =
            (job.ticket.as_ref().expect("it has not been recalled"), Vec::new());
        let mut load = |shelf: &mut Shelf| {
            Cargo::load(
                ticket,
                unit,
                (&self.blueprint.array.kind, shelf, &link.port.memory),
                &mut transfers,
            )
        };
        job.cargo = load(shelf)?;
        if job.cargo.is_none() && is_only {
            // What it found there was in the way of the rest.
            shelf.empty();
            job.cargo = load(shelf)?;
        }
        let (is_loaded, tallies) = (job.cargo.is_some(), self.seat.tallies());
        tallies.evictions.add(std::mem::take(&mut shelf.evictions));
        tallies.prefetches.add(if is_early { transfers.len() as u64 } else { 0 });
        self.start_transfers(transfers);
        Ok(is_loaded)
    }

    fn start_transfers(&mut self, transfers: Vec<Transfer>) {
        let Some((proxy, has_arrival)) = &self.proxy else {
            return self.transfers.extend(transfers);
        };
        self.seat.tallies().proxied.add(transfers.len() as u64);
        for mut transfer in transfers {
            let (has_arrival, bell) = (has_arrival.clone(), self.bell.clone());
            proxy.follow(move || {
                if !transfer.step() {
                    return Status::Moving;
                }
                // Release: pairs with `advance`.
                has_arrival.store(true, Ordering::Release);
                bell.ring();
                Status::Ended
            });
        }
    }

    fn send(&mut self, slot: usize) -> Result<(), Loss> {
        let unit = self.unit_of(slot);
        let (is_alone, is_work_wanted) =
            (self.jobs_of(unit).all(|job| job.sent.is_none()), self.is_work_wanted());
        let (link, _) = self.link.as_ref().expect("jobs end with their link");
        let job = self.jobs[slot].as_mut().expect("it has a job");
        (job.sent, job.holder, job.is_alone) = (Some(clock::now()), unit, is_alone);
        let cargo = job.cargo.as_ref().expect("it has arrived");
        if job.spawns && is_work_wanted {
            cargo.job().ask_to_share(&*link.port.memory);
        }
        let function = link.functions[job.function].ok_or("the image has changed")?;
        self.post(slot, |call| Invocation { function, ..call })
    }

    /// Sends a job's call to the unit that is to hold it.
    pub(super) fn post(
        &self,
        slot: usize,
        complete: impl FnOnce(Invocation) -> Invocation,
    ) -> Result<(), Loss> {
        let ((link, _), job) =
            (self.link.as_ref().expect("jobs end with their link"), self.job(slot));
        let package = Package {
            source: Endpoint::HOST,
            destination: Endpoint::unit(job.holder),
            generation: job.generation,
            reply: Reply { to: Endpoint::HOST, slot: slot as u16 },
            body: Body::Call(complete(job.cargo.as_ref().expect("it has arrived").call)),
        };
        match link.port.send(&package) {
            true => Ok(()),
            false => Err("a unit's mailbox is full, though it has few calls".into()),
        }
    }
}

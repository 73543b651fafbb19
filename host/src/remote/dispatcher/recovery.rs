//! Going on without a machine that is lost.
//!
//! A run that had flights there, or waited for data from there, stands still until every other flight
//! of it has been answered. Those that needed the lost machine have then been skipped. All promises
//! are taken back, and made again in order: by the flights whose work stands, and by sending the rest.

use std::sync::Arc;

use super::{Dispatcher, Flight, Post, Stage, sending};
use crate::remote::consignment::why_not_repeated;
use crate::remote::inquest::Findings;
use crate::remote::letter::{Id, Letter, Outcome};
use crate::remote::mesh::{Haste, Link};

/// A task may be what ends its machines.
const MOST_LOSSES: u8 = 5;

impl Dispatcher {
    pub fn lose(&mut self, lost: &Arc<Link>) {
        for flight in self.flights.values_mut() {
            let mut is_touched = flight.is_on(lost);
            if is_touched {
                if let Stage::Away = flight.stage {
                    self.moved -= flight.come_back(&mut self.chooser, None);
                }
                // What it has written is lost with it.
                if matches!(flight.stage, Stage::Away | Stage::Answered(Outcome::Done { .. })) {
                    flight.stage = Stage::Lost;
                }
            }
            if let Some(trip) = &flight.trip {
                for (_, copy) in trip.copies.iter().filter(|(from, _)| Arc::ptr_eq(from, lost)) {
                    Letter::Stock(*copy, None).post(&trip.link, Haste::Soon);
                    is_touched = true;
                }
            }
            let run = flight.ticket.run().number();
            self.recovering.extend((is_touched && !self.recovering.contains(&run)).then_some(run));
        }
    }

    /// Takes up the runs that have come to a stand. Every lost machine has had its inquest.
    pub fn recover(&mut self, post: &mut Post<'_>) {
        for run in self.recovering.clone() {
            let own = || self.flights.iter().filter(|(_, it)| it.ticket.run().number() == run);
            if own().any(|(_, flight)| matches!(flight.stage, Stage::Away)) {
                continue;
            }
            let mut ids = Vec::from_iter(own().map(|(&id, _)| id));
            ids.sort_unstable();
            self.recovering.retain(|&other| other != run);
            // Every old stock is freed before a job of the same id goes.
            let mut lost = None;
            ids.iter().for_each(|&id| self.ground(id, &mut lost));
            for &id in &ids {
                let mut flight = self.flights.remove(&id).expect("none has landed");
                match &flight.trip {
                    Some(trip) => trip.promise(&flight.ticket),
                    None => self.launch(id, &mut flight, post),
                }
                self.flights.insert(id, flight);
            }
            ids.into_iter().for_each(|id| self.land(id));
        }
    }

    /// Leaves a flight its trip only if that has succeeded, on the work of others that have. One that
    /// has run and cannot go again fails its run. `lost` is the machine of the last that was lost.
    fn ground(&mut self, id: Id, lost: &mut Option<Arc<Link>>) {
        let is_grounded =
            |other| self.flights.get(other).is_some_and(|it: &Flight| it.trip.is_none());
        let is_baseless = self.flights[&id].before.iter().any(is_grounded);
        let flight = self.flights.get_mut(&id).expect("none has landed");
        sending::spoil(&flight.ticket);
        let calls: Option<fn(&Findings) -> bool> = match (&flight.stage, &mut flight.trip) {
            (Stage::Answered(Outcome::Done { .. }), Some(trip)) if !is_baseless => {
                return trip.marks.truncate(1);
            }
            (Stage::Answered(Outcome::Done { .. }), _) => Some(|it| it.have_others_called),
            (Stage::Lost, Some(trip)) => {
                (flight.losses, *lost) = (flight.losses + 1, Some(trip.link.clone()));
                Some(|it| it.has_called)
            }
            _ => None,
        };
        if let Some((calls, lost)) = calls.zip(lost.as_deref()) {
            let may_have_called = lost.verdict.get().is_none_or(calls);
            let is_hopeless =
                (flight.losses >= MOST_LOSSES).then_some("it has been lost too often");
            let reason = why_not_repeated(&self.runtime, &flight.ticket, may_have_called);
            let outcome = reason.or(is_hopeless).map(|reason| Outcome::lost(lost, reason));
            outcome.into_iter().for_each(|outcome| flight.end(&self.runtime, outcome));
        }
        (flight.trip, flight.stage) = (None, Stage::Grounded);
    }
}

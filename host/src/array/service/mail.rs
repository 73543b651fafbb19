//! Reading what the units say, and ending the jobs that they answer.

use super::{Blame, Job, Loss, Service};
use crate::array::link::MAX_MESSAGE;
use crate::clock::{self};
use crate::graph::MAX_STEPS;
use codelet_core::package::{Body, Invocation, Package};

/// The packages that are read in one step for each unit, so that a talkative one starves no other.
const MAIL_PER_UNIT: usize = 16;

/// What a unit has said of its call so far.
#[derive(Clone, Default)]
pub(super) struct Notes {
    message: Vec<u8>,
    steps: Vec<u8>,
}

impl Service<'_> {
    pub(super) fn read_mail(&mut self) -> Result<(), Loss> {
        for _ in 0..MAIL_PER_UNIT * self.notes.len() {
            let Some((link, _)) = &mut self.link else { break };
            match link.port.receive()? {
                Some(package) => self.receive(package)?,
                None if link.has_ended() => return Err(Loss::of_ended(link)),
                None => break,
            }
        }
        Ok(())
    }

    pub(super) fn receive(&mut self, package: Package) -> Result<(), Loss> {
        let stray = || format!("a unit sent a stray package: {package:?}");
        let (source, slot) =
            (package.source.as_unit().ok_or_else(stray)?, usize::from(package.reply.slot));
        let job = self.jobs.get_mut(slot).and_then(Option::as_mut);
        let job = job.filter(|job| job.sent.is_some() && job.generation == package.generation);
        let Notes { message, steps } = &mut self.notes[source];
        match (&package.body, job) {
            (Body::Spent(costs), job) => {
                self.seat.meter(source).add_costs(*costs);
                job.into_iter().for_each(|job| job.spent = job.spent.saturating_add(costs.nanos));
            }
            (Body::Text(text), _) => message.extend(text.iter().take(MAX_MESSAGE - message.len())),
            (Body::Steps(bytes), Some(_)) if steps.len() < MAX_STEPS => steps.extend(bytes),
            (Body::Steps(_), Some(_)) => {
                let cause = format!("its result and subgraph take more than {MAX_STEPS} bytes");
                return Err(Loss { unit: Some(source), blame: Blame::Job(slot), cause });
            }
            (&Body::Pass { unit, function, values }, Some(job)) if job.holder == source => {
                let is_there = (unit as usize) < self.blueprint.layout.units;
                job.holder = is_there.then_some(unit as usize).ok_or_else(stray)?;
                self.post(slot, |call| Invocation {
                    function,
                    values,
                    is_delegated: true,
                    ..call
                })?;
            }
            (Body::Log(bytes), _) => {
                let (link, _) = self.link.as_mut().expect("the package came through it");
                link.print_log(source, &self.seat.meter(source).name, bytes);
            }
            (Body::Done | Body::Failed, Some(_)) => {
                self.end(slot, source, package.body == Body::Done)
            }
            (Body::Halted, job) => {
                let cause = self.blueprint.program.explain(&String::from_utf8_lossy(message));
                let Some(job) = job else {
                    let cause = format!("{} {cause}", self.seat.meter(source).name);
                    return Err(Loss { unit: Some(source), blame: Blame::Call, cause });
                };
                job.ticket.iter().for_each(|ticket| self.seat.fail(ticket, source, cause.clone()));
                return Err(Loss { unit: Some(source), blame: Blame::Job(slot), cause });
            }
            (Body::Call(_) | Body::Pass { .. } | Body::Done | Body::Failed | Body::Steps(_), _) => {
                return Err(stray().into());
            }
        }
        Ok(())
    }

    /// Ends a job, which `source` has answered.
    #[allow(unsafe_code)]
    fn end(&mut self, slot: usize, source: usize, is_done: bool) {
        let Notes { message, steps } = std::mem::take(&mut self.notes[source]);
        let Some(Job {
            ticket,
            function,
            cargo: Some(cargo),
            sent: Some(sent),
            is_alone,
            spent,
            ..
        }) = self.jobs[slot].take()
        else {
            unreachable!("it was sent")
        };
        if is_done {
            self.learn(function, spent, is_alone.then(|| clock::now() - sent));
        }
        self.set_depth();
        let Some(mut ticket) = ticket else { return self.seat.free(slot) };
        let (_, shelf) = self.link.as_mut().expect("jobs end with their link");
        self.seat.count(&ticket, sent, spent);
        let outcome = match is_done {
            // SAFETY: the unit has answered, and this is the job's ticket.
            true => unsafe { cargo.commit(&ticket, shelf) },
            false => Err(String::from_utf8_lossy(&message).into_owned()),
        };
        drop(cargo);
        match outcome {
            Ok(()) => self.seat.conclude(&mut ticket, &steps),
            Err(cause) => self.seat.fail(&ticket, source, cause),
        }
        self.turn(Some(ticket));
    }
}

//! Stealing between machines.
//!
//! A machine with idle units says so to its *lifelines*, and says so again when that changes. One
//! that has more ready tasks than it could start before they were there sends some, with their data.
//! The answer brings back what they wrote, so only these two machines know of it.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use foldhash::HashMap;

use super::agent::Agent;
use super::consignment::{self, is_written, kernel_of};
use super::dispatcher::Post;
use super::letter::{Answer, Id, Job, Letter, Outcome};
use super::mesh::{Haste, Link};
use super::{Machine, NANOS_PER_BYTE};
use crate::clock::Nanos;
use crate::graph::{Body, Tasks};
use crate::runtime::{Seat, Ticket};

/// How long units are idle before their machine says so. Most such waits are for data on its way.
const FASTING: Nanos = 200_000;
/// How often a busy machine looks at its units, and at what it could lend. While no machine is
/// hungry it looks less and less often, since each look interrupts a task.
const GLANCE: Nanos = 500_000;
const RAREST_GLANCE: Nanos = 8_000_000;
/// What lending costs both machines, beside the way.
const OVERHEAD: f32 = 50_000.0;
/// Up to so many machines, each is every other's lifeline.
const FEW: usize = 8;

pub struct Lender {
    agent: Arc<Agent>,
    /// Each lifeline, what it was last told, and what it last said.
    lifelines: Vec<(Machine, u32, u32)>,
    /// Since when there have been idle units.
    idle_since: Option<Nanos>,
    /// How many tasks had run here when it last looked, and since when.
    standstill: (u64, Nanos),
    /// When a unit here or a lifeline was last seen to want work.
    last_want: Nanos,
    lent: HashMap<Id, (Ticket, Arc<Link>)>,
}

impl Lender {
    pub fn new(agent: Arc<Agent>) -> Self {
        let (own, workers) = (agent.abroad.mesh.own, Vec::from_iter(agent.abroad.atlas.workers()));
        // Beyond a few, they are the edges of a hypercube.
        let at =
            workers.iter().position(|&machine| machine == own).filter(|_| agent.runtime.steals());
        let is_lifeline = |other: usize| {
            at.is_some_and(|at| {
                other != at && (workers.len() <= FEW || (other ^ at).is_power_of_two())
            })
        };
        let lifelines = (0..workers.len()).filter(|&other| is_lifeline(other));
        let lifelines = lifelines.map(|other| (workers[other], 0, 0)).collect();
        let (idle_since, standstill, last_want, lent) = Default::default();
        Self { agent, lifelines, idle_since, standstill, last_want, lent }
    }

    pub fn is_busy(&self) -> bool {
        !self.lent.is_empty()
    }

    fn lifeline(&mut self, machine: Machine) -> Option<&mut (Machine, u32, u32)> {
        self.lifelines.iter_mut().find(|lifeline| lifeline.0 == machine)
    }

    pub fn hear(&mut self, from: Machine, hunger: u32) {
        self.lifeline(from).into_iter().for_each(|lifeline| lifeline.2 = hunger);
    }

    /// Notes that a machine has sent a job, and so takes this one to be that much less hungry.
    pub fn fed_by(&mut self, from: Machine) {
        self.lifeline(from).into_iter().for_each(|it| it.1 = it.1.saturating_sub(1));
    }

    /// Says how hungry this machine is, and feeds those that are. Returns when to look again.
    pub fn turn(&mut self, seat: &mut Seat, post: &mut Post<'_>) -> Option<Nanos> {
        let (links, ids, now) = (post.links, &mut *post.ids, post.now);
        self.lifelines.first()?;
        let (runtime, (running, ready)) = (&*self.agent.runtime, self.agent.load());
        let idle = if ready == 0 { runtime.idle_units() } else { 0 };
        self.idle_since = (idle > 0).then(|| self.idle_since.unwrap_or(now));
        let fast_end = self.idle_since.map(|since| since + FASTING);
        let hunger = if fast_end.is_some_and(|end| now >= end) { idle as u32 } else { 0 };
        for (machine, told, _) in self.lifelines.iter_mut().filter(|it| it.1 != hunger) {
            Letter::Hunger(hunger).post(&links[usize::from(*machine)], Haste::Soon);
            *told = hunger;
        }

        let tasks = runtime.tasks_run_here();
        if running == 0 || self.standstill.0 != tasks {
            self.standstill = (tasks, now);
        }
        for index in 0..self.lifelines.len() {
            let link = &links[usize::from(self.lifelines[index].0)];
            while self.lifelines[index].2 > 0
                && running > 0
                && self.lend(seat, link, ready, ids, now)
            {
                self.lifelines[index].2 -= 1;
            }
        }
        if idle > 0 || self.lifelines.iter().any(|lifeline| lifeline.2 > 0) {
            self.last_want = now;
        }
        let pause = (now.saturating_sub(self.last_want) / 2).clamp(GLANCE, RAREST_GLANCE);
        let glance = (running > 0).then_some(now + pause);
        fast_end.filter(|&end| end > now).into_iter().chain(glance).min()
    }

    /// `ready` jobs wait for room, beside the tasks in the managers' queues.
    fn lend(
        &mut self,
        seat: &mut Seat,
        link: &Arc<Link>,
        ready: usize,
        ids: &mut Id,
        now: Nanos,
    ) -> bool {
        let (runtime, stood) = (&*self.agent.runtime, (now - self.standstill.1) as f32);
        let is_worth_it = |tasks: &Tasks<'_>, task, queued: usize| {
            let (record, Body::Kernel(call)) = (tasks.record(task), tasks.record(task).body) else {
                return false;
            };
            let trips = |mode| u64::from(consignment::is_read(mode)) + u64::from(is_written(mode));
            let loans = record.loans().iter().filter(|word| trips(word.mode()) > 0);
            let bytes = loans.map(|&word| trips(word.mode()) * tasks.store.extent(word).1.bytes());
            let (way, effort) =
                (link.round_trip() as f32, OVERHEAD + bytes.sum::<u64>() as f32 * NANOS_PER_BYTE);
            let pace = runtime.paces.on_thread(call.function).unwrap_or(0.0).max(stood);
            // What a procedure will spawn is not known, so one that is cheap to send is sent.
            let pace = if call.traits.spawns { pace.max(way + 2.0 * OVERHEAD) } else { pace };
            let wait = pace * (queued + ready) as f32 / runtime.units_here() as f32;
            pace > effort && wait > way + effort && tasks.can_travel(task)
        };
        let Some(ticket) = seat.take_spare(is_worth_it) else { return false };
        *ids += 1;
        // SAFETY: the task is ready, and this is its ticket.
        let job = unsafe {
            let loans = kernel_of(&ticket).0.loans().iter();
            let loans =
                loans.map(|&word| consignment::whole_loan(&ticket, word)).collect::<Result<_, _>>();
            let loans = loans.expect("a job's data is all on its machine");
            consignment::job_of(runtime, &ticket, *ids, loans, |_| None)
        };
        Letter::Loot(Job { lineage: self.agent.lineage_of(ticket.run()), ..job })
            .ship(link, Haste::Soon);
        self.lent.insert(*ids, (ticket, link.clone()));
        self.agent.lent.store(self.lent.len() as u32, Relaxed);
        true
    }

    pub fn answer(&mut self, link: &Arc<Link>, answer: Answer) {
        let Answer { job, outcome, tally, may_have_called } = answer;
        self.agent.have_thieves_called.fetch_or(may_have_called, Relaxed);
        if self.lent.get(&job).is_some_and(|(_, thief)| Arc::ptr_eq(thief, link)) {
            self.agent.runtime.add_tally(&self.lent[&job].0, tally);
            self.end(job, outcome);
        }
    }

    fn end(&mut self, job: Id, outcome: Outcome) {
        let Some((ticket, link)) = self.lent.remove(&job) else { return };
        self.agent.lent.store(self.lent.len() as u32, Relaxed);
        let runtime = &self.agent.runtime;
        if let Outcome::Declined(_) = outcome {
            return runtime.keep_here(ticket);
        }
        let written =
            kernel_of(&ticket).0.loans().iter().copied().filter(|it| is_written(it.mode()));
        // SAFETY: the task was ready when it was lent.
        unsafe { consignment::settle(runtime, &ticket, &link.name, outcome, written) };
        runtime.release_late(ticket);
    }

    /// Has the jobs of failed runs stopped. Those that a lost machine had need no verdict.
    pub fn cancel(&mut self) {
        let is_over =
            |(ticket, link): &(Ticket, Arc<Link>)| ticket.is_void() && link.loss().is_some();
        let over = Vec::from_iter(self.lent.iter().filter(|it| is_over(it.1)).map(|(&job, _)| job));
        over.into_iter().for_each(|job| self.end(job, Outcome::Skipped));
        consignment::cancel(self.lent.values().map(|(ticket, link)| (ticket, link)), Letter::ship);
    }

    pub fn forget(&mut self, machine: Machine) {
        self.lifeline(machine).into_iter().for_each(|it| (it.1, it.2) = (0, 0));
        self.cancel();
    }

    /// Takes back the tasks that a lost machine had, or fails those that cannot run again.
    pub fn reclaim(&mut self, lost: (Machine, u32), has_called: bool) {
        let jobs = self.lent.iter().filter(|(_, (_, link))| (link.peer, link.epoch()) == lost);
        for job in Vec::from_iter(jobs.map(|(&job, _)| job)) {
            let (ticket, link) = &self.lent[&job];
            let reason = consignment::why_not_repeated(&self.agent.runtime, ticket, has_called);
            self.end(
                job,
                reason.map_or(Outcome::Declined(String::new()), |it| Outcome::lost(link, it)),
            );
        }
    }
}

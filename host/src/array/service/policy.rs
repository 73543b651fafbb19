//! Which tasks an array takes, and when it gives them back.
//!
//! An array must never make a run much slower than it would be without it. So it takes a task that
//! threads could run only if it is about as fast at it, or if they have enough else to do. And where
//! that proves wrong, a task is recalled for a unit that is idle.

use codelet_core::job::Stage;
use codelet_core::manager::Reach;
use codelet_core::window::DEPTH;

use super::{Job, Service};
use crate::clock::{self, Nanos};
use crate::runtime::{Appetite, FAST, SHORTEST, Ticket};

/// How long a job waits behind another before an idle unit gets it, and the least time between looks.
const PATIENCE: Nanos = 300_000;
/// The longest that a quick job is left alone. An emulator takes about half of this over new code.
const GRACE: Nanos = 2_000_000;
/// Before that, a job may keep an idle thread waiting for one part in so many of its run so far.
const WAIT_SHARE: u64 = 4;
/// How long threads may wait in all for an array's first jobs, before it is thought slow.
const EXCUSES: Nanos = 10_000_000;
/// How long an array steals nothing after it has refused a task.
const PAUSE: Nanos = 1_000_000;
/// Tasks up to this long are queued deeply, so that a unit never waits for the service thread.
const BRIEF: Nanos = 100_000;
/// Where threads leave it no core, an array tries new kernels for one part in so many of their time.
const TRIAL_SHARE: u64 = 40;
const BYTES_PER_NANO: f32 = 4.0;

#[derive(Default)]
pub struct Policy {
    /// When it steals again.
    pause_end: Nanos,
    /// How many tasks it has refused in a row.
    refusals: u32,
    /// How many tasks the threads had run when it last looked, and when it first saw that count.
    standstill: Option<(u64, Nanos)>,
    /// What it has spent on kernels whose pace it did not know.
    trials: Nanos,
    /// After a thread has had to wait for it, it takes nothing that it is slow at until then.
    disgrace_end: Nanos,
    /// How long threads have waited for jobs that were recalled, while it was cold or since it last
    /// ended one.
    excused: Nanos,
    /// When it next looks for the tasks of failed runs.
    next_pass: Nanos,
    /// Whether any kernel's pace has been learnt.
    is_warm: bool,
    pub is_brief: bool,
    depth: usize,
}

/// How long an idle thread waits for a board's job, which it could do in `on_thread`.
fn grace(age_of_run: Nanos, on_thread: Nanos) -> Nanos {
    (age_of_run / WAIT_SHARE).clamp(PATIENCE, GRACE).max(on_thread.saturating_mul(3))
}

impl Service<'_> {
    pub(super) fn is_worth_taking(&mut self, ticket: &Ticket, function: usize) -> bool {
        // With no stealing, what the plan says is final.
        if !ticket.reach().meets(Reach::THREADS) || self.seat.runtime.appetite() == Appetite::Own {
            return true;
        }
        let (now, tasks) = (clock::now(), self.seat.runtime.tasks_on_threads());
        self.policy.standstill.take_if(|(seen, _)| *seen != tasks);
        let stood = now - self.policy.standstill.get_or_insert((tasks, now)).1;
        let is_worth_it = self.would_help(ticket, function, now, stood as f32);
        self.policy.refusals = if is_worth_it { 0 } else { self.policy.refusals.saturating_add(1) };
        if !is_worth_it {
            self.policy.pause_end = now + PAUSE * u64::from(self.policy.refusals.min(8));
        }
        is_worth_it
    }

    /// `stood` is how long it is since a thread ended a task.
    fn would_help(&self, ticket: &Ticket, function: usize, now: Nanos, stood: f32) -> bool {
        let (runtime, array, (tasks, task)) =
            (&*self.seat.runtime, self.seat.array(), (ticket.tasks(), ticket.task()));
        // A unit that is still at a recalled job would only keep another waiting. While the array
        // is cold, so would the rest.
        let is_busy_in_vain = |job: &Job| job.ticket.is_none();
        if self.jobs_of(self.unit_of(ticket.slot())).any(is_busy_in_vain)
            || !self.policy.is_warm && self.jobs.iter().flatten().any(is_busy_in_vain)
        {
            return false;
        }
        let (in_hand, spare_cores) = (self.jobs.iter().flatten().count(), runtime.spare_cores());
        let (on_thread, estimate) = (runtime.paces.on_thread(function), tasks.estimate_of(task));
        let (here, slowness) = (
            runtime.paces.on_array(array, function, now),
            runtime.paces.slowness(array, function, now),
        );
        let patience =
            if spare_cores == 0 && on_thread.is_none() { 25 * GRACE } else { GRACE } as f32;
        let are_threads_stuck =
            [on_thread, here].into_iter().flatten().all(|time| stood > 3.0 * time)
                && stood > patience;

        // A trial that proves slow runs on even when recalled, and may take a core from the threads.
        if here.is_none() && spare_cores == 0 {
            let is_affordable =
                TRIAL_SHARE * (self.policy.trials + PAUSE) <= runtime.effort_so_far().busy;
            return in_hand == 0
                && (are_threads_stuck || is_affordable && on_thread >= Some(SHORTEST));
        }
        // Trying a board can hold a run up for a pause, so the threads must have several times that to do.
        let backlog = || on_thread.or(estimate).unwrap_or(0.0) * self.seat.backlog_per_thread();
        let is_short = || backlog() as Nanos + runtime.effort_so_far().busy < WAIT_SHARE * PAUSE;
        let is_process = self.blueprint.array.kind.is_process();
        if here.is_none() && !is_process && !are_threads_stuck && is_short() {
            return false;
        }
        let Some((on_thread, slowness)) = on_thread.zip(slowness) else {
            let is_harmless = is_process || estimate.is_some_and(|nanos| nanos <= GRACE as f32);
            let most = if is_harmless { self.blueprint.layout.units } else { spare_cores };
            let has_room = here.is_some() || in_hand < most;
            return has_room && (are_threads_stuck || spare_cores > 0 && slowness.is_none());
        };
        // The plan has sent it its own tasks for the sake of those that follow.
        let bytes =
            if self.seat.is_home_of(ticket) { 0 } else { tasks.missing(task, self.seat.place()) };
        let cost = on_thread * slowness + bytes as f32 / BYTES_PER_NANO;
        let queued = self.jobs_of(self.unit_of(ticket.slot())).count();
        cost <= FAST * on_thread
            || are_threads_stuck && in_hand < spare_cores.max(1)
            || on_thread >= SHORTEST
                && in_hand < spare_cores
                && now > self.policy.disgrace_end
                && 2.0 * cost * (queued + 1) as f32 <= on_thread * self.seat.backlog_per_thread()
    }

    /// Notes a job's time in kernels and, if it waited for no other, its whole time away.
    pub(super) fn learn(&mut self, function: usize, spent: Nanos, away: Option<Nanos>) {
        let (paces, array) = (&self.seat.runtime.paces, self.seat.array());
        if paces.on_array(array, function, clock::now()).is_none() {
            self.policy.trials =
                self.policy.trials.saturating_add(away.unwrap_or(spent).min(1 << 50));
        }
        paces.record_array(array, function, spent, away.map(|away| away.saturating_sub(spent)));
        self.policy.is_warm |= paces.on_array(array, function, clock::now()).is_some();
        (self.policy.is_brief, self.policy.pause_end) = (spent < BRIEF, 0);
        self.policy.excused *= u64::from(!self.policy.is_warm);
    }

    /// Sets how many jobs each unit may have. A procedure can last any time.
    pub(super) fn set_depth(&mut self) {
        let has_procedure = self.jobs.iter().flatten().any(|job| job.spawns);
        let depth = if has_procedure {
            1
        } else if self.policy.is_brief {
            DEPTH
        } else {
            // A unit looks for its next job as it starts one, before the host has heard of that.
            2 + usize::from(self.blueprint.array.kind.local_bytes > 0)
        };
        if std::mem::replace(&mut self.policy.depth, depth) != depth {
            self.seat.set_depth(depth);
        }
    }

    fn has_idle_unit(&self) -> bool {
        (0..self.blueprint.layout.units).any(|unit| self.jobs_of(unit).next().is_none())
    }

    pub(super) fn is_work_wanted(&self) -> bool {
        !self.seat.has_spare_work() && (self.has_idle_unit() || self.seat.has_idle_neighbour())
    }

    /// Recalls the jobs that should be elsewhere. Returns what the array can take, and when to look
    /// again.
    pub(super) fn review(&mut self, now: Nanos) -> (Appetite, Option<Nanos>) {
        let (mut alarm, has_idle_unit) = (None, self.has_idle_unit());
        let mut look_at = |time: Nanos| alarm = Some(time.min(alarm.unwrap_or(time)));
        for slot in 0..self.jobs.len() {
            if let Some(waited) = self.review_job(slot, now, has_idle_unit) {
                look_at(now + PATIENCE.max(waited / 8));
            }
        }
        // Jobs can keep their slots for ever, and a failed run must not wait for one.
        if self.seat.runtime.has_failing_run() && self.jobs.iter().any(Option::is_some) {
            if now >= self.policy.next_pass {
                self.seat.pass_on_void();
                // It sorts the whole queue, which may be another run's.
                self.policy.next_pass = now + (PAUSE / 10).max(10 * (clock::now() - now));
            }
            look_at(self.policy.next_pass.max(now + PAUSE));
        }
        // What holds the room that a job waits for may be slow, or another array's transfer.
        if let Some(&slot) = self.unsent.iter().rfind(|&&slot| self.job(slot).cargo.is_none()) {
            let suits_threads = self
                .job(slot)
                .ticket
                .as_ref()
                .is_some_and(|ticket| ticket.reach().meets(Reach::THREADS));
            let may_steal = self.seat.runtime.appetite() == Appetite::Any;
            if let Some(thread) =
                self.seat.runtime.idle_thread().filter(|_| suits_threads && may_steal)
            {
                let ticket = self.take_unsent(slot);
                self.seat.hand_back(ticket, Some(thread));
                self.seat.free(slot);
            }
            look_at(now + PAUSE);
        }
        let is_paused = now < self.policy.pause_end;
        if is_paused {
            look_at(self.policy.pause_end);
        }
        (
            if has_idle_unit && !is_paused { self.seat.runtime.appetite() } else { Appetite::Own },
            alarm,
        )
    }

    /// Returns how long the job has been away, if it is to be looked at again.
    fn review_job(&mut self, slot: usize, now: Nanos, has_idle_unit: bool) -> Option<Nanos> {
        let job = self.jobs[slot].as_ref()?;
        let (ticket, sent, window) =
            (job.ticket.as_ref()?, job.sent?, &*self.link.as_ref()?.0.port.memory);
        let (runtime, handshake, waited) =
            (&*self.seat.runtime, job.cargo.as_ref()?.job(), now.saturating_sub(sent));
        if ticket.is_void() {
            if job.is_kept || !handshake.recall(window, ticket.latest_recall()) {
                handshake.discourage(window);
                self.jobs[slot].as_mut()?.is_kept = true;
            } else {
                let ticket = self.jobs[slot].as_mut()?.ticket.take()?;
                self.seat.withdraw(ticket);
            }
            return None;
        }
        if job.spawns && self.is_work_wanted() {
            handshake.ask_to_share(window);
        }
        let has_others = runtime.units() > 1 && runtime.appetite() == Appetite::Any;
        let suits_threads = has_others && ticket.reach().meets(Reach::THREADS);
        let is_queued = self
            .jobs_of(self.unit_of(slot))
            .any(|other| other.sent.is_some_and(|other| other < sent));
        let can_move = is_queued && ticket.reach().unit().is_none() && has_others;
        // A process is as fast as a thread, so there would be nothing to gain.
        let can_restart = suits_threads && !job.is_kept && !self.blueprint.array.kind.is_process();
        let again = (can_move || can_restart || job.spawns && has_others).then_some(waited);
        if waited < PATIENCE {
            return again;
        }
        let on_thread = runtime
            .paces
            .on_thread(job.function)
            .into_iter()
            .chain(ticket.tasks().estimate_of(ticket.task()));
        let on_thread = on_thread.fold(0.0, f32::max) as Nanos;
        let is_overdue = can_restart && waited > grace(ticket.run().age(now), on_thread);
        let thread = suits_threads.then(|| runtime.idle_thread()).flatten();
        let (latest, to) = match thread {
            Some(_) if is_overdue => (ticket.latest_recall(), thread),
            _ if can_move && has_idle_unit => (Stage::Waiting, None),
            Some(_) if can_move => (Stage::Waiting, thread),
            None if can_move && let Some(array) = self.seat.idle_array(ticket.reach()) => {
                (Stage::Waiting, Some(array))
            }
            _ => return again,
        };
        if handshake.stage(window) > latest || !handshake.recall(window, latest) {
            self.jobs[slot].as_mut()?.is_kept |= is_overdue && thread.is_some();
            return again;
        }
        // A short run takes its jobs back before a cold array can show what it is worth.
        let is_excused = waited < GRACE || !self.policy.is_warm && runtime.spare_cores() > 0;
        if latest == Stage::Started && is_excused && self.policy.excused + waited < EXCUSES {
            self.policy.excused += waited;
        } else if latest == Stage::Started {
            runtime.paces.record_slowness(self.seat.array(), job.function, waited as f32);
            self.policy.disgrace_end = now + TRIAL_SHARE * waited;
        }
        let ticket = self.jobs[slot].as_mut()?.ticket.take()?;
        self.seat.tallies().recalls.add(1);
        self.seat.hand_back(ticket, to);
        None
    }
}

#[cfg(test)]
mod tests {
    use super::grace;

    #[test]
    fn a_thread_waits_for_a_board_in_proportion_to_the_run_and_the_task() {
        let micros = |age: u64, task: u64| grace(1000 * age, 1000 * task) / 1000;
        assert_eq!([0, 1000, 4000, 1_000_000].map(|age| micros(age, 10)), [300, 300, 1000, 2000]);
        assert_eq!([200, 5000].map(|task| micros(1000, task)), [600, 15_000]);
    }
}

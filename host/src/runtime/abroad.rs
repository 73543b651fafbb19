//! What the envoy needs of a runtime: its own seat's tickets, frames for jobs, and spare work.

use std::ptr::NonNull;
use std::sync::Arc;

use codelet_core::manager::{ClusterId, Dispatch, Reach, UnitState};
use codelet_core::sleep::{Activity, Lookout};

use super::schedule::Prepared;
use super::subsystem::{Accounts, Manager};
use super::{Pin, Run, Runtime, Seat, Ticket, lock};
use crate::Error;
use crate::array::Kind;
use crate::clock::Nanos;
use crate::graph::{Body, Tasks};
use crate::remote::{Abilities, Abroad, Lap, Tally};
use crate::trace::Recorder;

/// The envoy's kind. A cluster with no other reach is *bound*: only the dispatcher takes it.
pub const FAR: Reach = Reach::array(22);
/// Every subsystem of this machine.
pub const NEAR: Reach = Reach(Reach::ANYWHERE.0 & !FAR.0);

impl Runtime {
    /// # Panics
    /// If the universe has one machine.
    pub fn abroad(&self) -> &Arc<Abroad> {
        self.abroad.as_ref().expect("the universe has other machines")
    }

    pub fn has_machines(&self) -> bool {
        self.abroad.is_some()
    }

    /// The envoy's subsystem, and its meter, come last.
    pub(super) fn own_meters(&self) -> usize {
        self.meters.len() - usize::from(self.has_machines())
    }

    /// Every unit of the universe, by its index there.
    pub(super) fn unit_names(&self) -> Vec<Arc<str>> {
        match &self.abroad {
            Some(abroad) => abroad.atlas.machines.iter().flat_map(|it| it.planes.clone()).collect(),
            None => self.meters.iter().map(|meter| meter.name.clone()).collect(),
        }
    }

    /// Adds what jobs have done to the recording of a run, which has lasted for `time`.
    pub(super) fn trace_jobs(&self, run: &Run, recorder: &Recorder, time: [Nanos; 2]) {
        let Some(Abroad { atlas, .. }) = self.abroad.as_deref() else { return };
        let Tally { laps, passages, .. } = std::mem::take(&mut *lock(&run.abroad));
        let units = atlas.machines.iter().map(|machine| machine.planes.len()).sum();
        let spans = laps.into_iter().filter_map(|lap| lap.into_span(self.image, units, time));
        recorder.add(spans, passages.into_iter().filter_map(|it| it.into_event(atlas, time)));
    }

    pub fn units_here(&self) -> usize {
        self.own_meters() - usize::from(!self.has_threads)
    }

    pub fn tasks_run_here(&self) -> u64 {
        self.meters[..self.own_meters()].iter().map(|meter| meter.tasks.get()).sum()
    }

    pub fn steals(&self) -> bool {
        self.steal_threshold > 0
    }

    /// How many units want work. Beside threads, an array may be idle because it is slow.
    pub fn idle_units(&self) -> usize {
        let lookout = Lookout::new(self.lines.words());
        let is_idle = |&seat: &usize| {
            matches!(
                lookout.sight(self.lines.presence(seat)).activity(),
                Activity::Idle | Activity::Searching
            )
        };
        if self.has_threads {
            return (0..self.threads).filter(is_idle).count();
        }
        let arrays = self.subsystems[self.threads..][..self.arrays.len()].iter();
        let idle = arrays.map(|array| (array.turn(), array.units.len()));
        idle.map(|(turn, units)| (0..units).filter(|&unit| turn.load(unit) == 0).count()).sum()
    }

    /// Which of the host's functions, given by their fingerprints, some unit here can run.
    pub fn abilities(&self, functions: &[u64]) -> Abilities {
        let on_array = |own: usize| {
            self.arrays.iter().any(|it| it.functions.get().is_some_and(|has| has[own]))
        };
        let can_run = |&it: &u64| {
            self.image.index_of(it).is_some_and(|own| self.has_threads || on_array(own))
        };
        Abilities {
            functions: functions.iter().map(can_run).collect(),
            task_memory: self.task_memory(),
            largest_task: self.largest_task(),
        }
    }

    /// Roughly the most bytes that a task can take here, unless a thread can take any.
    fn largest_task(&self) -> Option<u64> {
        let room = |kind: &Kind| {
            if kind.local_bytes > 0 {
                kind.local_bytes.min(kind.buffer_bytes)
            } else {
                kind.buffer_bytes
            }
        };
        self.arrays.iter().map(|array| room(&array.kind) as u64).max().filter(|_| !self.has_threads)
    }

    /// Whether it has processes or boards, whose calls among themselves it does not see.
    pub fn has_own_arrays(&self) -> bool {
        !self.arrays.is_empty()
    }

    /// Reads the name of this machine, or of one of its units, subsystems or kinds.
    pub fn pin_here(&self, place: &str) -> Result<Pin, String> {
        let Some(abroad) = &self.abroad else { return self.pin_among_own(place) };
        match &abroad.atlas.machines[usize::from(abroad.mesh.own)].name {
            name if **name == *place => Ok(Pin::Among(NEAR)),
            name => self
                .pin_among_own(place)
                .or_else(|cause| self.pin_among_own(&format!("{name}/{place}")).map_err(|_| cause)),
        }
    }

    /// Reads the name of any machine, unit, subsystem or kind.
    pub fn pin(&self, place: &str) -> Result<Pin, String> {
        let is_far = || self.abroad.iter().any(|it| it.atlas.with_place(place).next().is_some());
        self.pin_here(place).or_else(|cause| is_far().then_some(Pin::Among(FAR)).ok_or(cause))
    }

    /// A run for one job.
    pub fn new_run(&self, is_traced: bool) -> Arc<Run> {
        let spans = is_traced.then(|| Arc::new(Recorder::new(self.meters.len())));
        Arc::new(Run::new(self.meters.len(), spans))
    }

    /// Starts a job's task as `run`. Whoever ends that calls `then`, with the task's result.
    pub fn host(
        &self,
        tasks: Tasks<'static>,
        run: &Arc<Run>,
        then: impl FnOnce(Result<Vec<u8>, Error>, &Run) + Send + 'static,
    ) {
        // Arrays steal from threads what they are good at.
        let threads = self.homes.partition_point(|&home| usize::from(home) < self.threads);
        let homes = if threads > 0 { &self.homes[..threads] } else { &self.homes };
        let seat = homes[tasks.store.graph as usize % homes.len()].into();
        match tasks.check().and_then(|()| Prepared::once(self, &tasks, seat, run.is_traced())) {
            Err(error) => {
                drop(tasks);
                self.finish(run);
                then(Err(error), run);
            }
            Ok(prepared) => self.open_guest(tasks, prepared, run, |tasks, run| {
                let place = tasks.result_word(0);
                // SAFETY: the run is over.
                let result = place.map(|word| unsafe { tasks.result(word) }.to_vec());
                let outcome = lock(&run.error).take().map_or(Ok(result.unwrap_or_default()), Err);
                move |run: &Run| then(outcome, run)
            }),
        }
    }

    /// What has been done for a job that is over. `first` is the index in the universe of this
    /// machine's first unit, and `offset` turns its clock into the host's.
    pub fn tally(&self, run: &Run, first: u32, offset: i64) -> Tally {
        let mut tally = std::mem::take(&mut *lock(&run.abroad));
        let counts = run.tasks[..self.own_meters()].iter().map(|count| count.get()).zip(first..);
        counts.filter(|it| it.0 > 0).for_each(|(tasks, unit)| tally.add_unit(unit, [tasks, 0]));
        let spans = run.spans.iter().flat_map(|recorder| recorder.take_spans());
        tally.laps.extend(spans.map(|span| Lap::of(span, first, offset)));
        tally.laps.iter_mut().for_each(Lap::leave_job);
        tally
    }

    /// For the envoy: adds what has been done for a ticket's task to its run.
    pub fn add_tally(&self, ticket: &Ticket, mut tally: Tally) {
        let far = tally.units.range(self.own_meters() as u32..).map(|(_, counts)| counts[0]);
        self.meters[self.own_meters()].tasks.add(far.sum(), true);
        if !tally.laps.is_empty() {
            let name = ticket.name();
            tally.laps.iter_mut().for_each(|lap| lap.enter(&name, ticket.id()));
        }
        ticket.run().add_tally(tally);
    }

    /// Releases the bound tasks that follow a ticket's, which has been sent.
    pub fn release_early(&self, ticket: &Ticket) {
        let envoy = &mut self.subsystems[self.subsystems.len() - 1].turn();
        ticket.early_successors().for_each(|next| envoy.arrive(next));
    }

    /// Hands in a ticket of the envoy's, and releases the rest.
    pub fn release_late(&self, ticket: Ticket) {
        self.release_some(&ticket, |next| !ticket.is_early(next));
    }

    /// Queues a task that another machine has declined, for this one alone.
    pub fn keep_here(&self, mut ticket: Ticket) {
        ticket.given.reach.0 &= NEAR.0;
        self.requeue(ticket.frame.plan.home(ticket.cluster()), ticket.given);
    }
}

impl Ticket {
    pub fn id(&self) -> ClusterId {
        self.frame.cluster(self.cluster())
    }

    pub fn priority(&self) -> i16 {
        self.frame.priority_of(self.cluster())
    }

    /// Where its task's result goes, if it has one.
    pub fn result_place(&self) -> Option<NonNull<u8>> {
        self.tasks().result_word(self.task()).map(|word| self.tasks().store.rows(word).start)
    }

    /// Whether a cluster is released when those before it have been sent. One with a limit is not,
    /// since it would hold a permit while it waited.
    fn is_early(&self, cluster: u32) -> bool {
        let plan = &self.frame.plan;
        let has_limit = || {
            let rules = self.tasks().rules_of(plan.tasks_of(cluster)[0]);
            rules.is_some_and(|rules| !rules.limits.is_empty())
        };
        plan.terms[cluster as usize].reach == FAR && !(self.frame.has_rules && has_limit())
    }

    pub fn early_successors(&self) -> impl Iterator<Item = ClusterId> {
        let successors = self.frame.plan.successors(self.cluster()).iter();
        successors.filter(|&&next| self.is_early(next)).map(|&next| self.frame.cluster(next))
    }

    /// Whether a task at the host waits for its end. An exit waits for other jobs too.
    pub fn has_late_successor(&self) -> bool {
        let plan = &self.frame.plan;
        let is_late = |&next: &u32| next != plan.exit() && !self.is_early(next);
        plan.successors(self.cluster()).iter().any(is_late)
            || self.rules().is_some_and(|it| !it.limits.is_empty())
    }
}

impl Seat {
    /// For the envoy: counts arrivals and, if it `has_room`, takes a bound task that is ready.
    pub fn take_bound(&mut self, has_room: bool) -> Option<Ticket> {
        self.set_depth(has_room.into());
        self.turn(None, has_room).inspect(|ticket| self.free(ticket.slot()))
    }

    /// For the envoy: takes a ready task for another machine. The least urgent is likely to be the
    /// largest part of a recursion. `is_worth_it` is also told how many are ready.
    pub fn take_spare(
        &mut self,
        is_worth_it: impl Fn(&Tasks<'_>, u32, usize) -> bool,
    ) -> Option<Ticket> {
        /// How many it looks through, and how many of the last of those it weighs.
        const CHOICE: [usize; 2] = [256, 4];
        let runtime = &*self.runtime;
        let others = runtime.subsystems[..self.index].iter();
        others.filter(|other| other.has_ready_for(FAR)).find_map(|other| {
            let mut own = Manager::new([UnitState::Idle].into(), 1, FAR, Accounts::default());
            let mut theirs = other.turn();
            let queued = theirs.ready_for(FAR);
            own.steal(&mut theirs, CHOICE[0]);
            let mut taken = Vec::from_iter(own.drain());
            let chosen = (0..taken.len()).rev().take(CHOICE[1]).find_map(|at| {
                let id = taken[at].1.id;
                let frame = runtime.frames.get(id.frame).filter(|it| !it.run.has_failed())?;
                // SAFETY: it is ready, and cannot be dispatched meanwhile.
                let (tasks, task) = (unsafe { frame.tasks() }, frame.plan.tasks_of(id.cluster)[0]);
                debug_assert!(matches!(tasks.record(task).body, Body::Kernel(_)));
                is_worth_it(tasks, task, queued).then_some((at, frame))
            });
            let chosen = chosen.map(|(at, frame)| (taken.swap_remove(at), frame));
            taken.into_iter().for_each(|(reach, ready)| theirs.queue(reach, ready));
            // SAFETY: it has just been taken from a ready queue.
            chosen.map(|((reach, ready), frame)| unsafe {
                Ticket::new(frame, Dispatch { slot: 0, ready, reach })
            })
        })
    }
}

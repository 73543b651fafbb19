//! The right to run one cluster, and so to touch its closures and data.

use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use codelet_core::context::Site;
use codelet_core::cursor::Cursor;
use codelet_core::job::Stage;
use codelet_core::manager::{Dispatch, Reach};
use codelet_objects::sys;
use smallvec::SmallVec;

use super::frame::{Caller, Contents, Frame, Standing};
use super::{Ending, Firing, Opening, Run, Runtime, Stop, lock};
use crate::Error;
use crate::clock::{self, Nanos};
use crate::graph::{Body, Rules, Tasks};
use crate::trace::{Recorder, Span};

/// A cluster that a manager has given to a unit. Handing it back releases its dependants.
pub struct Ticket {
    pub(super) frame: Arc<Frame>,
    cluster: u32,
    /// What the manager gave, which `frame` and `cluster` may since have moved on from.
    pub(super) given: Dispatch,
    /// The positions of the tasks that have not started.
    unstarted: std::ops::Range<u32>,
}

/// Who has a ticket.
#[derive(Clone, Copy)]
pub(super) struct Holder<'a> {
    pub runtime: &'a Arc<Runtime>,
    /// The subsystem that dispatched it.
    pub seat: usize,
    /// Whether this is that seat's thread, which will take a turn next.
    pub is_seated: bool,
    /// The index in the universe of the unit that it counts as run by.
    pub unit: usize,
}

impl Ticket {
    /// # Safety
    /// The counters of `frame` have made the cluster ready, and no other ticket is out for it.
    #[inline]
    pub(super) unsafe fn new(frame: Arc<Frame>, given: Dispatch) -> Self {
        let cluster = given.ready.id.cluster;
        Self { unstarted: frame.plan.positions(cluster), frame, cluster, given }
    }

    /// The cluster whose dependants this releases.
    #[inline]
    pub(super) fn cluster(&self) -> u32 {
        self.cluster
    }

    #[inline]
    pub fn slot(&self) -> usize {
        self.given.slot
    }

    pub fn reach(&self) -> Reach {
        self.given.reach
    }

    pub fn run(&self) -> &Run {
        &self.frame.run
    }

    #[inline]
    pub fn is_exit(&self) -> bool {
        self.cluster == self.frame.plan.exit()
    }

    /// Whether the run has failed, so that the tasks are to be skipped.
    #[inline]
    pub fn is_void(&self) -> bool {
        self.frame.run.has_failed()
    }

    #[inline]
    pub fn tasks(&self) -> &Tasks<'static> {
        assert!(!self.is_exit());
        // SAFETY: this is the ticket, and the reference borrows it.
        unsafe { self.frame.tasks() }
    }

    /// The last task that was started, if any was.
    pub(super) fn last_started(&self) -> Option<u32> {
        let first = self.frame.plan.positions(self.cluster).start;
        let position = self.unstarted.start.checked_sub(1).filter(|&position| position >= first)?;
        Some(self.frame.plan.order[position as usize])
    }

    /// The task that was started last, or else the first.
    pub fn task(&self) -> u32 {
        self.last_started().unwrap_or_else(|| self.frame.plan.tasks_of(self.cluster)[0])
    }

    #[inline]
    pub(super) fn rules(&self) -> Option<&Rules> {
        (self.frame.has_rules && !self.is_exit()).then(|| self.tasks().rules_of(self.task()))?
    }

    /// How far an array may have got with its task, for that to be run again.
    pub fn latest_recall(&self) -> Stage {
        if self.rules().is_some_and(|rules| rules.pin.is_some() || !rules.limits.is_empty()) {
            Stage::Waiting
        } else {
            Stage::Started
        }
    }

    #[inline]
    fn firing<'a>(&'a self, holder: Holder<'a>, site: &'a Site) -> Firing<'a> {
        let (runtime, seat, run, uncounted) =
            (&**holder.runtime, holder.seat, self.run(), Cell::new(0));
        Firing { runtime, site, tasks: self.tasks(), seat, run, uncounted }
    }

    /// Runs tasks on this thread until none is left, the frame halts, or one does not simply
    /// finish. Counts and traces them, and returns how the last ended.
    #[inline(always)]
    pub(super) fn fire(&mut self, holder: Holder<'_>, site: &Site, cursor: &Cursor) -> Ending {
        let (firing, Frame { plan, halt, run, .. }) = (self.firing(holder, site), &*self.frame);
        let (first, mut next) = (self.unstarted.start, self.unstarted.start);
        let (tasks, order) =
            (firing.tasks, &plan.order[first as usize..self.unstarted.end as usize]);
        // Shorter tasks would spend more on this than they save.
        let looks_ahead =
            self.frame.has_kernels && plan.is_coarse() && self.frame.grain.nanos() > 500.0;
        let start = run.spans.is_some().then(|| (clock::now(), Nanos::MAX));
        let ending = Stop::or_failure(sys::catch(|| {
            for (position, &task) in (first..).zip(order) {
                if !cursor.advance(position, halt) {
                    break;
                }
                next = position + 1;
                if looks_ahead {
                    tasks.prefetch(&order[(next - first) as usize..], task);
                }
                // SAFETY: the graph was checked and bound before it was planned. The task is this
                // ticket's unless the frame has halted. Every task that conflicts with it is
                // ordered with it by edges, which the plan and the counters keep.
                if let Some(stop) = unsafe { tasks.run(task, &firing) } {
                    return Some(stop);
                }
            }
            None
        }));
        let is_paused = ending.as_deref().is_some_and(Stop::is_pause);
        let count = (next - first).saturating_sub(firing.uncounted.get() + u32::from(is_paused));
        self.unstarted.start = next - u32::from(is_paused);
        self.count(holder, count, start);
        ending
    }

    /// Notes that so many tasks have run. Any trace has the current one, as ending now. It was
    /// given out at the first of `start`, and has taken no longer than the second.
    #[inline(always)]
    pub(super) fn count(
        &self,
        Holder { runtime, unit, is_seated, .. }: Holder<'_>,
        tasks: u32,
        start: Option<(Nanos, Nanos)>,
    ) {
        runtime.meters[unit].tasks.add(tasks.into(), is_seated);
        self.frame.run.tasks[unit].add(tasks.into(), is_seated);
        if let Some((spans, start)) = self.frame.run.spans.as_ref().zip(start).filter(|_| tasks > 0)
        {
            self.trace(spans, unit, start, runtime);
        }
    }

    #[cold]
    fn trace(
        &self,
        spans: &Recorder,
        unit: usize,
        (earliest, spent): (Nanos, Nanos),
        runtime: &Runtime,
    ) {
        let end = clock::now();
        let kind = match self.tasks().record(self.task()).body {
            Body::Kernel(call) => runtime.image.functions[call.function].name,
            _ => "closure",
        };
        let (start, cluster) = (end.saturating_sub(spent), Some(self.frame.cluster(self.cluster)));
        let start = start.max(earliest);
        spans.ran(Span { task: self.name(), kind, unit, start, end, earliest, cluster });
    }

    /// Ends a kernel's task that ran on an array, and wrote down `steps`.
    pub(super) fn conclude(&mut self, holder: Holder<'_>, steps: &[u8]) {
        let (site, task) = (holder.runtime.site(), self.task());
        // SAFETY: this is the task's ticket.
        let ending = unsafe { self.tasks().conclude(task, steps, &self.firing(holder, &site)) };
        Stop::or_failure(ending).into_iter().for_each(|stop| self.settle(holder, *stop));
    }

    /// Acts on how a task has stopped. Handing the ticket in then does the rest.
    #[cold]
    pub(super) fn settle(&mut self, holder: Holder<'_>, stop: Stop) {
        let until = match stop {
            Stop::Failed(cause) => return self.fail(holder.runtime, holder.unit, cause),
            Stop::Spawned(opening) => return self.spawn(holder, opening),
            Stop::Suspended(until) => (self.run().cut_short_on_failure(&until), until).1,
            Stop::Forked { until, fork } => {
                if let Some((opening, flight)) = fork {
                    self.open(holder, opening, self.as_caller(Some(flight)), false);
                }
                until
            }
            Stop::Unfinished => unreachable!("it is polled until it stops otherwise"),
        };
        until.arm(Resumer {
            runtime: holder.runtime.clone(),
            seat: holder.seat,
            given: self.given,
        });
        self.defer();
    }

    fn spawn(&mut self, holder: Holder<'_>, opening: Opening) {
        // If nothing here follows the task, its subgraph can answer to this frame's caller, and this
        // frame need not wait. So a procedure that ends by spawning itself takes constant memory.
        let plan = &self.frame.plan;
        let is_tail = plan.successors(self.cluster) == [plan.exit()]
            && !opening.needs_parent
            && self.rules().is_none_or(|rules| rules.limits.is_empty());
        match is_tail.then(|| self.frame.caller()).flatten() {
            Some((caller, _)) => {
                caller.open.fetch_add(1, Ordering::Relaxed);
                self.open(holder, opening, caller, true);
            }
            None => {
                self.open(holder, opening, self.as_caller(None), false);
                self.defer();
            }
        }
    }

    fn as_caller(&self, flight: Option<super::Flight>) -> Arc<Caller> {
        Arc::new(Caller {
            frame: self.frame.clone(),
            cluster: self.cluster,
            open: AtomicUsize::new(1),
            flight,
        })
    }

    fn open(&self, holder: Holder<'_>, opening: Opening, caller: Arc<Caller>, is_distant: bool) {
        let standing = Standing {
            parent: Some((&self.frame, self.cluster)),
            caller: Some(caller),
            is_distant,
        };
        holder.runtime.open(
            opening,
            &self.frame.run,
            standing,
            holder.is_seated.then_some(holder.seat),
        );
    }

    /// The tasks that enclose this one, from the nearest, and whether any are missing below each.
    fn callers(&self) -> impl Iterator<Item = (Arc<Caller>, bool)> {
        std::iter::successors(self.frame.caller(), |(caller, _)| caller.frame.caller())
    }

    pub fn name(&self) -> String {
        const MOST_OUTER: usize = 4;
        let mut name = self.tasks().name(self.task());
        for (depth, (caller, is_distant)) in self.callers().enumerate() {
            if depth == MOST_OUTER {
                return format!(".../{name}");
            }
            // SAFETY: a caller is not handed in before the frames that it waits for have ended.
            let outer =
                unsafe { caller.frame.tasks() }.name(caller.frame.plan.tasks_of(caller.cluster)[0]);
            name = format!("{outer}/{}{name}", if is_distant { ".../" } else { "" });
        }
        name
    }

    /// Fails the run in the name of the current task.
    #[cold]
    pub(super) fn fail(&self, runtime: &Runtime, unit: usize, cause: String) {
        let (task, unit) = (self.name(), runtime.meters[unit].name.to_string());
        runtime.fail(self.run(), Error::TaskFailed { task, unit, cause });
    }

    /// Takes the permits that its task needs. If it cannot, it is to be handed in.
    pub(super) fn take_permits(&mut self, holder: Holder<'_>) -> bool {
        let Some(Rules { limits, held, .. }) = self.rules() else { return true };
        let mut enclosing = Vec::new();
        for (caller, _) in self.callers().take_while(|_| !limits.is_empty()) {
            // SAFETY: as in `name`.
            let rules = unsafe { caller.frame.tasks() }
                .rules_of(caller.frame.plan.tasks_of(caller.cluster)[0]);
            let task = (Arc::as_ptr(&caller.frame).addr(), caller.cluster);
            enclosing.extend(
                rules.iter().flat_map(|rules| &rules.limits).map(|limit| (task, limit.clone())),
            );
        }
        let stop = limits[held.load(Ordering::Relaxed)..].iter().find_map(|limit| {
            let failure = |cause: &str| Some(Stop::Failed(cause.into()));
            if enclosing.iter().any(|(_, other)| other.order() == limit.order()) {
                return failure(
                    "a task that encloses it has the same limit, so it could wait for ever",
                );
            }
            let wait = limit.take().map(|()| held.fetch_add(1, Ordering::Relaxed)).err()?;
            if limit.closes_a_knot(&wait, &enclosing) && wait.end() {
                return failure(
                    "it would wait for ever, since limits are nested in opposite orders",
                );
            }
            Some(Stop::Suspended(wait))
        });
        let Some(stop) = stop else { return true };
        // It takes all or none, since a subgraph whose task holds another may need these.
        self.return_permits();
        self.settle(holder, stop);
        false
    }

    /// Called when it is handed in.
    #[inline]
    pub(super) fn return_permits(&self) {
        if self.frame.has_rules {
            self.leave_limits();
        }
    }

    #[inline(never)]
    fn leave_limits(&self) {
        if let Some(Rules { limits, held, .. }) = self.rules() {
            let held = held.swap(0, Ordering::Relaxed);
            limits.iter().enumerate().for_each(|(index, limit)| limit.leave(index < held));
        }
    }

    /// Leaves the dependants to be released by someone else. Nothing follows an exit.
    fn defer(&mut self) {
        self.cluster = self.frame.plan.exit();
        self.unstarted = self.frame.plan.positions(self.cluster);
    }

    /// Moves the cluster to a new ticket, so that this one's slot can be handed in.
    pub(super) fn detach(&mut self) -> Self {
        let detached =
            Self { frame: self.frame.clone(), unstarted: self.unstarted.clone(), ..*self };
        lock(&self.run().detached).insert(self.given.ready.id);
        self.defer();
        detached
    }

    /// For an exit's ticket: closes the frame. That ends the run or, if it is the last frame of a
    /// procedure, turns this into the ticket of that task, with nothing left to start.
    pub(super) fn exit(&mut self, Holder { runtime, unit, .. }: Holder<'_>) {
        assert!(self.is_exit());
        let Contents { holding, caller, .. } = runtime.shut(&self.frame);
        let Some(caller) = caller else { return runtime.end(self.run()) };
        let end = caller.frame.plan.positions(caller.cluster).end;
        // It is handed in below only if the caller has ended.
        let outer = Self {
            frame: caller.frame.clone(),
            cluster: caller.cluster,
            unstarted: end..end,
            ..*self
        };
        if let Err(cause) = sys::catch(|| drop(holding)) {
            outer.fail(runtime, unit, cause);
        }
        // AcqRel: pairs with itself, so that the last frame to end has seen what all did.
        match (caller.open.fetch_sub(1, Ordering::AcqRel), &caller.flight) {
            (1, Some(flight)) => flight.land(),
            (1, None) => *self = outer,
            _ => {}
        }
    }
}

/// Makes a suspended cluster ready again.
pub struct Resumer {
    runtime: Arc<Runtime>,
    seat: usize,
    pub(super) given: Dispatch,
}

impl Resumer {
    pub(super) fn resume(self) {
        self.runtime.requeue(self.seat, self.given);
    }
}

impl Runtime {
    /// Queues a cluster again, whose ticket has been given up.
    pub(super) fn requeue(&self, seat: usize, Dispatch { ready, reach, .. }: Dispatch) {
        self.subsystems[seat].turn().queue(reach, ready);
        self.wake(&[seat], false);
    }

    /// Hands in a ticket that has no slot.
    pub(super) fn release(&self, ticket: Ticket) {
        lock(&ticket.run().detached).remove(&ticket.given.ready.id);
        self.release_some(&ticket, |_| true);
    }

    /// The same, where only some of its dependants are still to be released.
    pub(super) fn release_some(&self, ticket: &Ticket, is_due: impl Fn(u32) -> bool) {
        ticket.return_permits();
        let (frame, mut mailed) = (&ticket.frame, Vec::new());
        // The frame may close as soon as the last has arrived.
        let successors = frame.plan.successors(ticket.cluster).iter().copied();
        for next in SmallVec::<u32, 8>::from_iter(successors.filter(|&next| is_due(next))) {
            let home = frame.plan.home(next);
            self.subsystems[home].turn().arrive(frame.cluster(next));
            mailed.extend((!mailed.contains(&home)).then_some(home));
        }
        self.wake(&mailed, false);
    }
}

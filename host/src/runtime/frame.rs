//! Frames: a graph's tasks and plan, while it runs.
//!
//! A frame is open from when its counters are given to the managers until its exit cluster runs.
//! It points to tasks that it may not own, and that may borrow. That is sound because only three
//! things follow the pointer: a ticket for one of its tasks, a thief who has a queue with one of
//! them locked, and the caller of [`Frame::hold`]. The exit waits for them all.

use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex};

use codelet_core::counter::Counter;
use codelet_core::cursor::Halt;
use codelet_core::manager::{ClusterId, FrameId};

use super::meter::Effort;
use super::schedule::{Prepared, Remains};
use super::subsystem::{Account, Manager};
use super::{Firing, Flight, Run, Runtime, Schedule, lock};
use crate::Error;
use crate::graph::Tasks;
use crate::plan::{Grain, Plan};
use crate::trace::Opened;

/// Each subsystem's counters for one plan.
pub type Counters = Vec<Vec<Counter>>;

/// A frame's tasks, which are dropped with this if it owns them.
pub(super) struct Holding {
    tasks: NonNull<Tasks<'static>>,
    is_owned: bool,
}

// SAFETY: a graph's closures and data are `Send`, and tickets give each to one thread at a time.
unsafe impl Send for Holding {}

impl Drop for Holding {
    fn drop(&mut self) {
        if self.is_owned {
            // SAFETY: `Opening::of_owned` leaked this box, and every ticket for its tasks is back.
            drop(unsafe { Box::from_raw(self.tasks.as_ptr()) });
        }
    }
}

/// A subgraph that is ready to run.
pub struct Opening {
    holding: Holding,
    prepared: Prepared,
    /// Whether it uses anything that the frame of the task that made it owns.
    pub(super) needs_parent: bool,
}

impl Opening {
    /// For the running task with this index, which has made `tasks`.
    ///
    /// # Safety
    /// What they borrow outlives the run, or the task. The task does not end before their frame
    /// has, and meanwhile nothing else uses what it has granted them.
    pub unsafe fn of_owned(
        mut tasks: Tasks<'_>,
        task: u32,
        firing: &Firing<'_>,
    ) -> Result<Self, Error> {
        let needs_parent = bind(&mut tasks, task, firing)?;
        let prepared =
            Prepared::once(firing.runtime, &tasks, firing.seat, firing.run.spans.is_some())?;
        let holding =
            Holding { tasks: NonNull::from(Box::leak(Box::new(tasks))).cast(), is_owned: true };
        Ok(Self { holding, prepared, needs_parent })
    }

    /// # Safety
    /// As for `of_owned`, and `tasks` are left alone until their frame has ended.
    pub unsafe fn of_borrowed(
        tasks: &mut Tasks<'_>,
        schedule: &mut Schedule,
        task: u32,
        firing: &Firing<'_>,
    ) -> Result<Self, Error> {
        bind(tasks, task, firing)?;
        let prepared = schedule.prepare(firing.runtime, tasks, firing.run.spans.is_some(), true)?;
        let holding = Holding { tasks: NonNull::from(tasks).cast(), is_owned: false };
        Ok(Self { holding, prepared, needs_parent: true })
    }
}

/// Finds what `tasks` use of outer graphs, and returns whether any of it is the running frame's.
fn bind(tasks: &mut Tasks<'_>, task: u32, firing: &Firing<'_>) -> Result<bool, Error> {
    let outer = firing.tasks;
    tasks.check()?;
    let refusal = |cause: &str| Error::BadTask { task: outer.name(task), cause: cause.into() };
    tasks.store.bind(&outer.store, outer.uses(task)).map_err(refusal)?;
    Ok(tasks.store.has_imports_from(outer.store.graph))
}

/// A task that waits for frames: the one that it spawned, and those that that one's last tasks did.
pub(super) struct Caller {
    pub frame: Arc<Frame>,
    pub cluster: u32,
    /// How many of them are open.
    pub open: AtomicUsize,
    /// Who hears of their end, unless the task simply ends with them.
    pub flight: Option<Flight>,
}

/// What a frame has until its exit.
pub(super) struct Contents {
    pub holding: Holding,
    /// `None` for the graph that the program runs.
    pub caller: Option<Arc<Caller>>,
    /// Whether frames between that and this one may have gone.
    is_distant: bool,
    round: u32,
    remains: Option<Arc<Mutex<Remains>>>,
    effort: Option<Effort>,
}

pub struct Frame {
    pub id: FrameId,
    pub plan: Arc<Plan>,
    pub grain: Grain,
    pub halt: Halt,
    pub run: Arc<Run>,
    pub has_rules: bool,
    pub has_kernels: bool,
    depth: u32,
    priority: i16,
    /// The frame with a coarse plan of the same tasks, whose place this has taken.
    replaces: Option<FrameId>,
    contents: Arc<Mutex<Option<Contents>>>,
    tasks: NonNull<Tasks<'static>>,
}

// SAFETY: as for `Holding`. All that threads read of the tasks together is plain data, and a namer
// that is `Sync`.
unsafe impl Send for Frame {}
// SAFETY: as above.
unsafe impl Sync for Frame {}

impl Frame {
    /// A frame for the same tasks, with an exact plan of them.
    pub(super) fn rest(&self, runtime: &Runtime, plan: Plan) -> Arc<Self> {
        let (run, contents, replaces) = (self.run.clone(), self.contents.clone(), Some(self.id));
        let (plan, grain, halt) = (Arc::new(plan), Grain::Exact, Halt::default());
        runtime.frames.register(|id| Self {
            id,
            plan,
            grain,
            halt,
            run,
            contents,
            replaces,
            ..*self
        })
    }

    /// # Safety
    /// A cluster of this frame other than its exit has been made ready, and is not handed in for as
    /// long as the reference lasts.
    #[inline]
    pub(super) unsafe fn tasks(&self) -> &Tasks<'static> {
        // SAFETY: the exit cannot run before that, so the frame is open.
        unsafe { self.tasks.as_ref() }
    }

    /// The task that waits for this frame, and whether there were others between.
    pub(super) fn caller(&self) -> Option<(Arc<Caller>, bool)> {
        let contents = lock(&self.contents);
        contents.as_ref().and_then(|contents| Some((contents.caller.clone()?, contents.is_distant)))
    }

    /// Calls `read` with the tasks, unless the frame has ended or another thread is doing the same.
    pub(super) fn hold(&self, read: impl FnOnce(&Tasks<'static>)) {
        if let Ok(contents) = self.contents.try_lock()
            && contents.is_some()
        {
            // SAFETY: the exit must take this lock.
            read(unsafe { self.tasks.as_ref() });
        }
    }

    #[inline]
    pub fn cluster(&self, cluster: u32) -> ClusterId {
        ClusterId { cluster, frame: self.id }
    }

    pub(super) fn priority_of(&self, cluster: u32) -> i16 {
        let own = self.plan.terms.get(cluster as usize).map_or(0, |terms| terms.priority);
        self.priority.saturating_add(own)
    }

    /// Gives a manager its share of the counters.
    pub(super) fn open_account(&self, manager: &mut Manager, counters: Vec<Counter>, round: u32) {
        let Self { id: frame, depth, priority, .. } = *self;
        manager.ledgers.open(Account {
            frame,
            plan: self.plan.clone(),
            counters,
            round,
            depth,
            priority,
        });
    }
}

/// Where a frame stands among the others of its run.
pub(super) struct Standing<'a> {
    /// The frame and the cluster that opened it.
    pub parent: Option<(&'a Frame, u32)>,
    pub caller: Option<Arc<Caller>>,
    pub is_distant: bool,
}

impl Runtime {
    /// Opens a frame for the caller's graph, and calls `wait`, which must return only once the run
    /// is over. `prepared` is of `tasks`, which import nothing.
    pub(super) fn run_root(
        &self,
        tasks: &mut Tasks<'_>,
        prepared: Prepared,
        run: &Arc<Run>,
        seat: Option<usize>,
        wait: impl FnOnce(),
    ) {
        let holding = Holding { tasks: NonNull::from(tasks).cast(), is_owned: false };
        super::or_abort(|| {
            let standing = Standing { parent: None, caller: None, is_distant: false };
            self.open(Opening { holding, prepared, needs_parent: false }, run, standing, seat);
            wait();
            assert!(run.is_over(), "the graph is borrowed until its run is over");
        });
    }

    /// Opens a frame for tasks that no one waits for, as all of `run`. Whoever ends that calls `look`,
    /// drops the tasks, and calls what `look` has returned.
    pub(super) fn open_guest<F: FnOnce(&Run)>(
        &self,
        tasks: Tasks<'static>,
        prepared: Prepared,
        run: &Arc<Run>,
        look: impl FnOnce(&Tasks<'static>, &Run) -> F + Send + 'static,
    ) {
        let tasks = NonNull::from(Box::leak(Box::new(tasks)));
        let [owner, holding] = [true, false].map(|is_owned| Holding { tasks, is_owned });
        *lock(&run.sequel) = Some(Box::new(move |run| {
            let owner = owner;
            // SAFETY: the holding keeps them, and the run is over.
            let then = look(unsafe { owner.tasks.as_ref() }, run);
            drop(owner);
            then(run);
        }));
        let standing = Standing { parent: None, caller: None, is_distant: false };
        self.open(Opening { holding, prepared, needs_parent: false }, run, standing, None);
    }

    /// Hands out a frame's counters, makes its roots ready, and wakes those who have some. `seat`
    /// is this thread's, if it is about to take a turn.
    pub(super) fn open(
        &self,
        opening: Opening,
        run: &Arc<Run>,
        standing: Standing<'_>,
        seat: Option<usize>,
    ) {
        let Opening {
            holding,
            prepared: Prepared { plan, grain, counters, round, remains, effort },
            ..
        } = opening;
        let Standing { parent, caller, is_distant } = standing;
        let (depth, priority) = parent.map_or((0, 0), |(parent, cluster)| {
            (parent.depth.saturating_add(1), parent.priority_of(cluster))
        });
        let (tasks, waiter) =
            (holding.tasks, caller.as_ref().map(|it| it.frame.cluster(it.cluster)));
        // SAFETY: the holding keeps them, and nothing has started.
        let (has_rules, has_kernels) =
            unsafe { (tasks.as_ref().has_rules(), tasks.as_ref().has_kernels) };
        let contents = Arc::new(Mutex::new(Some(Contents {
            holding,
            caller,
            is_distant,
            round,
            remains,
            effort,
        })));
        let (halt, run, replaces) = (Halt::default(), run.clone(), None);
        let frame = self.frames.register(|id| Frame {
            id,
            plan,
            grain,
            halt,
            run,
            has_rules,
            has_kernels,
            depth,
            priority,
            replaces,
            contents,
            tasks,
        });
        if let Some(spans) = &frame.run.spans {
            let parent = parent.map(|(parent, cluster)| parent.cluster(cluster));
            let (id, plan, at) = (frame.id, frame.plan.clone(), crate::clock::now());
            spans.opened(Opened { id, plan, parent, caller: waiter, at });
        }

        let is_watched =
            frame.plan.is_coarse() && (self.threads > 1 || self.has_arrays() && has_kernels);
        // A frame that is half open cannot be planned anew.
        let hold = is_watched.then(|| (lock(&frame.contents), self.watch(frame.id)));
        // Every account comes first, since an arrival that finds none is dropped.
        for (subsystem, counters) in self.subsystems.iter().zip(counters) {
            if !counters.is_empty() {
                frame.open_account(&mut subsystem.turn(), counters, round);
            }
        }
        let (home, mut mailed) = (|&root: &u32| frame.plan.home(root), Vec::new());
        for roots in frame.plan.roots.chunk_by(|one, other| home(one) == home(other)) {
            let (home, mut turn) = (home(&roots[0]), self.subsystems[home(&roots[0])].turn());
            roots.iter().for_each(|&root| turn.arrive(frame.cluster(root)));
            if Some(home) != seat && !mailed.contains(&home) {
                mailed.push(home);
            }
        }
        drop(hold);
        if is_watched || !mailed.is_empty() {
            self.wake(&mailed, is_watched);
        }
    }

    /// For a frame's exit: takes its counters back, and forgets it.
    pub(super) fn shut(&self, frame: &Frame) -> Contents {
        let contents = lock(&frame.contents).take().expect("a frame has one exit");
        if frame.plan.is_coarse() {
            self.unwatch(frame.id);
        }
        let take = |(&residents, subsystem): (&u32, &super::Subsystem)| {
            let account = (residents > 0).then(|| subsystem.turn().ledgers.close(frame.id));
            account.flatten().map(|account| account.counters).unwrap_or_default()
        };
        let counters = frame.plan.residents.iter().zip(&self.subsystems).map(take);
        match &contents.remains {
            None => counters.for_each(drop),
            Some(remains) => {
                let counters =
                    frame.replaces.is_none().then_some((counters.collect(), contents.round));
                let before = contents.effort.filter(|_| !frame.run.has_failed());
                *lock(remains) = Remains {
                    counters,
                    effort: before.map(|before| self.effort_so_far().since(before)),
                };
            }
        }
        for id in [frame.id].into_iter().chain(frame.replaces) {
            self.frames.remove(id);
        }
        // SAFETY: the holding keeps them.
        if let Err(cause) = unsafe { frame.tasks.as_ref() }.store.return_loans() {
            self.fail(&frame.run, Error::System(format!("cannot return a lent buffer: {cause}")));
        }
        contents
    }
}

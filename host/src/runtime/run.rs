//! What the frames of one call of `Graph::run` share, and how that is stopped.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::thread::{self, Thread};

use codelet_core::manager::ClusterId;
use crossbeam_utils::CachePadded;
use foldhash::{HashMap, HashSet};

use super::meter::Count;
use super::{Runtime, Suspension, lock};
use crate::Error;
use crate::clock::{self, Nanos};
use crate::remote::Tally;
use crate::trace::Recorder;

type Sequel = Box<dyn FnOnce(&Run) + Send>;

pub struct Run {
    has_failed: AtomicBool,
    pub(super) error: Mutex<Option<Error>>,
    is_over: AtomicBool,
    pub(super) spans: Option<Arc<Recorder>>,
    /// Each unit's.
    pub(super) tasks: Box<[CachePadded<Count>]>,
    /// Its tasks' waits that a failure ends. Many will be over.
    pub(super) waits: Mutex<Vec<Weak<Suspension>>>,
    /// Its clusters that are under way in no unit's slot.
    pub(super) detached: Mutex<HashSet<ClusterId>>,
    /// What other machines have done for it.
    pub(super) abroad: Mutex<Tally>,
    /// What is done at its end, if no thread waits for that.
    pub(super) sequel: Mutex<Option<Sequel>>,
    /// How many units each task has lost, if any.
    pub(super) tries: Mutex<HashMap<ClusterId, u32>>,
    caller: Thread,
    start: Nanos,
    /// Names it to other machines. It is given when that is first needed.
    number: OnceLock<u64>,
}

impl Run {
    pub(super) fn new(units: usize, spans: Option<Arc<Recorder>>) -> Self {
        let (has_failed, error, is_over, waits, abroad, sequel) = Default::default();
        let tasks = (0..units).map(|_| Default::default()).collect();
        Self {
            has_failed,
            error,
            is_over,
            spans,
            tasks,
            waits,
            abroad,
            sequel,
            detached: Mutex::default(),
            tries: Mutex::default(),
            caller: thread::current(),
            start: clock::now(),
            number: OnceLock::new(),
        }
    }

    pub fn number(&self) -> u64 {
        static RUNS: AtomicU64 = AtomicU64::new(0);
        *self.number.get_or_init(|| RUNS.fetch_add(1, Ordering::Relaxed))
    }

    pub fn is_traced(&self) -> bool {
        self.spans.is_some()
    }

    pub fn add_tally(&self, tally: Tally) {
        lock(&self.abroad).add(tally);
    }

    /// How long it has been going.
    pub fn age(&self, now: Nanos) -> Nanos {
        now.saturating_sub(self.start)
    }

    #[inline]
    pub fn has_failed(&self) -> bool {
        // Dependants learn of it through the release that follows, and others in their own time.
        self.has_failed.load(Ordering::Relaxed)
    }

    #[inline]
    pub(super) fn is_over(&self) -> bool {
        // Acquire: pairs with `Runtime::end`.
        self.is_over.load(Ordering::Acquire)
    }

    /// Has a wait end if the run fails.
    pub(super) fn cut_short_on_failure(&self, wait: &Arc<Suspension>) {
        let mut waits = lock(&self.waits);
        if waits.len() == waits.capacity() {
            waits.retain(|wait| wait.upgrade().is_some_and(|wait| !wait.is_over()));
            let len = waits.len();
            waits.reserve(len);
        }
        waits.push(Arc::downgrade(wait));
        drop(waits);
        // Either this sees the failure, or `fail` sees the wait.
        if self.has_failed() {
            wait.end();
        }
    }
}

impl Runtime {
    /// Fails a run, unless it has failed already. Tasks that have not started are skipped.
    #[cold]
    pub fn fail(&self, run: &Run, error: Error) {
        lock(&run.error).get_or_insert(error);
        if run.has_failed.swap(true, Ordering::Relaxed) {
            return;
        }
        self.failing.fetch_add(1, Ordering::Relaxed);
        self.frames.for_each(|frame| {
            if std::ptr::eq(&*frame.run, run) && frame.plan.is_coarse() {
                frame.halt.raise();
            }
        });
        let waits = std::mem::take(&mut *lock(&run.waits));
        waits.iter().filter_map(Weak::upgrade).for_each(|wait| _ = wait.end());
        // Release: pairs with `failures`.
        self.failures.fetch_add(1, Ordering::Release);
        self.subsystems[self.threads..].iter().for_each(|array| array.doorbell.ring());
    }

    /// How many runs have failed, so that an array knows when to look over its jobs.
    pub fn failures(&self) -> u32 {
        // Acquire: pairs with `fail`.
        self.failures.load(Ordering::Acquire)
    }

    /// Whether a run has failed, and has yet to end. It is as fresh as [`failures`](Self::failures).
    pub fn has_failing_run(&self) -> bool {
        self.failing.load(Ordering::Relaxed) != 0
    }

    /// From here on there is nothing for a failure to stop.
    pub fn finish(&self, run: &Run) {
        if run.has_failed.swap(true, Ordering::Relaxed) {
            self.failing.fetch_sub(1, Ordering::Relaxed);
        }
    }

    pub(super) fn end(&self, run: &Run) {
        self.finish(run);
        if let Some(sequel) = self.has_machines().then(|| lock(&run.sequel).take()).flatten() {
            return sequel(run);
        }
        // Release: pairs with `Run::is_over`, after which the caller uses what the tasks wrote.
        run.is_over.store(true, Ordering::Release);
        // The caller is at the first seat, or waits for it.
        self.subsystems[0].doorbell.ring();
        run.caller.unpark();
    }
}

/// Stops runs from any thread or task; see [`Graph::cancel_on`](crate::Graph::cancel_on). Clones
/// share one state, and once cancelled it stays so.
#[derive(Clone, Default)]
pub struct Cancel(Arc<Mutex<CancelState>>);

#[derive(Default)]
struct CancelState {
    is_cancelled: bool,
    runs: Vec<(Arc<Runtime>, Arc<Run>)>,
}

const CANCELLED: Error = Error::Cancelled { at_deadline: false };

impl Cancel {
    /// One that has not been cancelled.
    pub fn new() -> Self {
        Self::default()
    }

    /// Has tasks that have not started skipped. The runs return when the others have ended.
    pub fn cancel(&self) {
        let state = &mut *lock(&self.0);
        state.is_cancelled = true;
        state.runs.iter().for_each(|(runtime, run)| runtime.fail(run, CANCELLED));
    }

    /// Whether it has been cancelled. A long closure can ask now and then, and return early.
    pub fn is_cancelled(&self) -> bool {
        lock(&self.0).is_cancelled
    }

    pub(super) fn enlist(&self, runtime: &Arc<Runtime>, run: &Arc<Run>) {
        let state = &mut *lock(&self.0);
        state.runs.push((runtime.clone(), run.clone()));
        if state.is_cancelled {
            runtime.fail(run, CANCELLED);
        }
    }

    pub(super) fn discharge(&self, run: &Arc<Run>) {
        lock(&self.0).runs.retain(|(_, other)| !Arc::ptr_eq(run, other));
    }
}

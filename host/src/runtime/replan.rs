//! A plan is only a hint. When its clusters turn out long, the rest of its frame is planned exactly.
//!
//! A coarse cluster holds tasks that an idle thread could run, and holds back others that do not
//! need all of it. Idle threads count the time that they lose while the run falls behind its plan.
//! When that reaches what an exact plan costs, one of them makes it and moves the run over. So a
//! wrong plan costs a bounded time, and a right one costs no atomic update for each task.

use std::sync::atomic::Ordering;

use codelet_core::manager::{FrameId, Ledgers, UnitState};
use codelet_objects::sys;

use super::frame::Frame;
use super::subsystem::{Subsystem, Turn};
use super::{NO_FRAME, Runtime, Seat, lock};
use crate::clock::Nanos;
use crate::plan::Grain;

/// A unit's cursor from when it is given a cluster until it starts the first task.
pub const NOT_STARTED: u32 = u32::MAX;

/// How often an idle thread looks at the run's progress.
const GLANCE: Nanos = 10_000;
/// A run is behind if its tasks take this many times what was planned.
const BEHIND: f32 = 4.0;
/// To an array, a run is behind only if its tasks take this long.
const WORTH_SENDING: f32 = 5_000.0;
/// What moving a run over to a new plan costs.
const MOVE_COST: Nanos = 30_000;

/// One thread's account of the watched frame.
#[derive(Default)]
pub struct Watch {
    frame: FrameId,
    task_nanos: f32,
    patience: Nanos,
    can_help: bool,
    /// When this thread last looked while idle, and how many tasks had run.
    glance: Option<(Nanos, u64)>,
}

impl Watch {
    /// Starts a spell of idleness.
    pub fn resume(&mut self) {
        self.glance = None;
    }

    pub fn is_current(&self, runtime: &Runtime) -> bool {
        self.frame == runtime.watched.load(Ordering::Relaxed)
    }

    /// How long this thread may sleep, if it watches a frame.
    pub fn patience_left(&self) -> Option<Nanos> {
        (self.frame != NO_FRAME).then_some(self.patience.max(GLANCE))
    }
}

impl Seat {
    /// Called often while idle.
    pub(super) fn keep_watch(&mut self, now: Nanos) {
        let (runtime, watch) = (&*self.runtime, &mut self.watch);
        if !watch.is_current(runtime) {
            let (frame, is_array) = (
                runtime.frames.get(runtime.watched.load(Ordering::Relaxed)),
                self.index >= runtime.threads,
            );
            *watch = frame.map_or_else(Watch::default, |frame| Watch {
                frame: frame.id,
                task_nanos: frame.grain.nanos().max(if is_array {
                    WORTH_SENDING / BEHIND
                } else {
                    0.0
                }),
                patience: MOVE_COST + frame.plan.cost(),
                can_help: !is_array || frame.has_kernels,
                glance: None,
            });
        }
        if !watch.can_help || watch.glance.is_some_and(|(then, _)| now - then < GLANCE) {
            return;
        }
        let tasks = runtime.tasks_run();
        let Some((then, tasks_then)) = watch.glance.replace((now, tasks)) else { return };
        if (tasks - tasks_then) as f32 * watch.task_nanos * BEHIND < (now - then) as f32 {
            watch.patience = watch.patience.saturating_sub(now - then);
        }
        if watch.patience == 0
            && let Some(frame) = runtime.frames.get(watch.frame)
        {
            runtime.replan(&frame);
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Stage {
    Waiting,
    /// Stays with the unit of this subsystem, which may or may not have started it.
    Kept(u16),
    Done,
}

impl Runtime {
    /// Has idle seats keep an eye on a coarse frame, once those before it have ended.
    pub(super) fn watch(&self, frame: FrameId) {
        let mut coarse = lock(&self.coarse);
        coarse.push_back(frame);
        self.watched.store(coarse[0], Ordering::Relaxed);
    }

    /// Returns whether it was being watched, or waiting to be.
    pub(super) fn unwatch(&self, frame: FrameId) -> bool {
        let mut coarse = lock(&self.coarse);
        let Some(at) = coarse.iter().position(|&other| other == frame) else { return false };
        coarse.remove(at);
        self.watched.store(coarse.front().copied().unwrap_or(NO_FRAME), Ordering::Relaxed);
        true
    }

    fn replan(&self, old: &Frame) {
        old.hold(|tasks| {
            if !self.unwatch(old.id) {
                return;
            }
            // The others carry on meanwhile.
            let plan = self.plan(tasks, Grain::Exact, None).expect("threads can run it");
            let counters = plan.counters();
            let mut turns: Vec<_> = self.subsystems.iter().map(Subsystem::turn).collect();
            let Some(stages) = self.freeze(old, &mut turns) else { return };

            let new = old.rest(self, plan);
            let plan = &*new.plan;
            let mut counters = counters;
            let stage = |cluster| stages[plan.tasks_of(cluster)[0] as usize];
            for cluster in (0..plan.exit()).filter(|&cluster| stage(cluster) != Stage::Waiting) {
                // One dependency that never arrives keeps it from running again.
                let index = plan.clusters[cluster as usize].counter as usize;
                counters[plan.home(cluster)][index].depend();
            }
            for (turn, counters) in turns.iter_mut().zip(counters) {
                if !counters.is_empty() {
                    new.open_account(turn, counters, 1);
                }
            }
            let done = (0..plan.exit()).filter(|&cluster| stage(cluster) == Stage::Done);
            for &next in done.flat_map(|cluster| plan.successors(cluster)).chain(&plan.roots) {
                turns[plan.home(next)].arrive(new.cluster(next));
            }
            for cluster in 0..plan.exit() {
                if let Stage::Kept(seat) = stage(cluster) {
                    turns[usize::from(seat)].reassign(0, new.cluster(cluster));
                }
            }
            drop(turns);
            self.wake(&Vec::from_iter(0..self.subsystems.len()), true);
        });
    }

    /// Stops the frame for good, and returns each task's stage; or leaves it be, if it is ending.
    fn freeze(&self, old: &Frame, turns: &mut [Turn<'_>]) -> Option<Vec<Stage>> {
        let plan = &*old.plan;
        let mut is_released = |cluster: u32| {
            let ledger = turns[plan.home(cluster)].ledgers.get(old.id)?;
            let counter = ledger.counters[plan.clusters[cluster as usize].counter as usize];
            Some(counter.is_complete(ledger.round))
        };
        if old.run.has_failed() || is_released(plan.exit()) != Some(false) {
            return None;
        }
        let halted = old.halt.raise_everywhere(|| sys::heavy_fence(false));

        // A released cluster is done unless it is in a ready queue or on a unit.
        let mut stages = vec![Stage::Waiting; plan.order.len()];
        let mut mark =
            |tasks: &[u32], stage| tasks.iter().for_each(|&task| stages[task as usize] = stage);
        for cluster in (0..plan.exit()).filter(|&cluster| is_released(cluster) == Some(true)) {
            mark(plan.tasks_of(cluster), Stage::Done);
        }
        for (seat, turn) in turns.iter_mut().enumerate() {
            turn.ledgers.close(old.id);
            for (reach, ready) in Vec::from_iter(turn.drain()) {
                match ready.id.frame == old.id {
                    true => mark(plan.tasks_of(ready.id.cluster), Stage::Waiting),
                    false => turn.queue(reach, ready),
                }
            }
            if let UnitState::Running(running) = turn.slots()[0]
                && running.frame == old.id
            {
                let positions = plan.positions(running.cluster);
                let position = match self.meters[seat].cursor.after_halt(&halted) {
                    NOT_STARTED => positions.start,
                    position => position,
                };
                let rest = &plan.order[position as usize..positions.end as usize];
                mark(&rest[..1], Stage::Kept(seat as u16));
                mark(&rest[1..], Stage::Waiting);
            }
        }
        Some(stages)
    }
}

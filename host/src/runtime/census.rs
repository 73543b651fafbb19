//! Reading the managers' state arrays and the runs' waits, for a [`Snapshot`].

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

use codelet_core::manager::{ClusterId, Reach, UnitState};
use foldhash::{HashMap, HashSet};

use super::subsystem::Subsystem;
use super::{Run, Runtime, lock};
use crate::graph::Tasks;
use crate::snapshot::{Snapshot, SubsystemStatus, UnitActivity, UnitStatus, Wait};

const MOST_WAITS: usize = 64;

/// How many of one cluster's dependants are listed, so that a wide fan hides nothing else.
const MOST_DEPENDANTS: usize = 4;

impl Runtime {
    pub fn has_frames(&self) -> bool {
        let mut has_any = false;
        self.frames.for_each(|_| has_any = true);
        has_any
    }

    /// All of a snapshot but its planes.
    pub fn snapshot(&self) -> Snapshot {
        let mut running = Vec::new();
        let subsystems =
            self.subsystems.iter().map(|subsystem| self.status_of(subsystem, &mut running));
        let subsystems = subsystems.collect();
        let (mut frames, mut runs) = (0, HashMap::default());
        self.frames.for_each(|frame| {
            frames += 1;
            runs.entry(Arc::as_ptr(&frame.run)).or_insert_with(|| frame.run.clone());
        });
        let aside =
            Vec::from_iter(runs.values().flat_map(|run| self.waits_of(run)).take(MOST_WAITS / 2));
        Snapshot { subsystems, planes: Vec::new(), frames, waits: self.follow(running, aside) }
    }

    fn status_of(&self, subsystem: &Subsystem, running: &mut Vec<ClusterId>) -> SubsystemStatus {
        let turn = subsystem.turn();
        let (ready, slots) = (turn.ready(), turn.slots().to_vec());
        drop(turn);
        let units = self.meters[subsystem.units.clone()].iter().enumerate().map(|(unit, meter)| {
            let (mut state, mut tasks) = (UnitActivity::Idle, Vec::new());
            for &slot in slots[unit..].iter().step_by(subsystem.units.len()) {
                match slot {
                    UnitState::Running(id) => {
                        let position =
                            (subsystem.kind == Reach::THREADS).then(|| meter.cursor.glimpse());
                        tasks.extend(self.read_task(id, position, |tasks, task| tasks.name(task)));
                        running.push(id);
                        state = UnitActivity::Running;
                    }
                    UnitState::Finished(_) if state == UnitActivity::Idle => {
                        state = UnitActivity::Finished
                    }
                    UnitState::Finished(_) | UnitState::Idle => {}
                }
            }
            UnitStatus { name: meter.name.to_string(), state, tasks, tasks_run: meter.tasks.get() }
        });
        SubsystemStatus { name: subsystem.name.to_string(), ready, units: units.collect() }
    }

    /// Reads the task at `position` if the cluster has that, and otherwise its first. `None` for an
    /// exit, and once the frame has ended.
    fn read_task<T>(
        &self,
        id: ClusterId,
        position: Option<u32>,
        read: impl FnOnce(&Tasks<'_>, u32) -> T,
    ) -> Option<T> {
        let frame = self.frames.get(id.frame).filter(|frame| id.cluster < frame.plan.exit())?;
        let positions = frame.plan.positions(id.cluster);
        let position =
            position.filter(|position| positions.contains(position)).unwrap_or(positions.start);
        let (&task, mut outcome) = (frame.plan.order.get(position as usize)?, None);
        frame.hold(|tasks| outcome = Some(read(tasks, task)));
        outcome
    }

    /// A run's tasks that have started, and are in no slot.
    fn waits_of(&self, run: &Run) -> Vec<(ClusterId, String)> {
        let waits = Vec::from_iter(lock(&run.waits).iter().filter_map(Weak::upgrade));
        let suspended = waits.iter().filter_map(|wait| wait.cluster()).filter_map(|id| {
            let lacks_permit = self.read_task(id, None, |tasks, task| {
                tasks
                    .rules_of(task)
                    .is_some_and(|rules| rules.held.load(Relaxed) < rules.limits.len())
            });
            Some((
                id,
                if lacks_permit? { "a permit" } else { "a call, or an earlier item of its stream" },
            ))
        });
        let detached = Vec::from_iter(lock(&run.detached).iter().copied());
        let detached = detached
            .into_iter()
            .map(|id| (id, "its own code, as a blocking or a communication task"));
        detached.chain(suspended).take(MOST_WAITS).map(|(id, what)| (id, what.into())).collect()
    }

    /// Lists the waits that are known, and then those of whatever comes after them or the running.
    fn follow(&self, running: Vec<ClusterId>, known: Vec<(ClusterId, String)>) -> Vec<Wait> {
        let name = |id| self.read_task(id, None, |tasks, task| tasks.name(task));
        let running = running.into_iter().map(|id| (id, None));
        let mut queue = VecDeque::from_iter(
            running.chain(known.into_iter().map(|(id, what)| (id, Some(what)))),
        );
        let (mut waits, mut seen) = (Vec::new(), HashSet::default());
        while let Some((id, waits_for)) = queue.pop_front_if(|_| waits.len() < MOST_WAITS) {
            let Some((frame, task)) =
                seen.insert(id).then(|| self.frames.get(id.frame).zip(name(id))).flatten()
            else {
                continue;
            };
            let dependants = frame.plan.successors(id.cluster).iter().take(MOST_DEPENDANTS);
            queue.extend(
                dependants.map(|&next| (frame.cluster(next), Some(format!("task {task}")))),
            );
            let caller = frame.caller().map(|(caller, _)| caller.frame.cluster(caller.cluster));
            queue.extend(caller.map(|caller| (caller, Some("its subgraph".into()))));
            waits.extend(waits_for.map(|waits_for| Wait { task, waits_for }));
        }
        waits
    }
}

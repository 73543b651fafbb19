//! What a universe is doing at one moment: for `codelet status`, and to explain a stall.

use std::fmt;
use std::time::Duration;

use codelet_objects::{Directory, PlaneStatus};
use serde::{Deserialize, Serialize};

use crate::runtime::Runtime;

/// How long planes are given to count their objects.
const PATIENCE: Duration = Duration::from_millis(200);

/// What a universe is doing; see [`Universe::snapshot`](crate::Universe::snapshot). Nothing is
/// stopped for it, so its parts may be of slightly different moments.
///
/// It displays as a report of who waits for what.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Snapshot {
    /// The threads, then the arrays.
    pub subsystems: Vec<SubsystemStatus>,
    /// Every plane, and the host's calls to it.
    pub planes: Vec<PlaneStatus>,
    /// How many graphs and subgraphs are running.
    pub frames: usize,
    /// Tasks that wait, from those nearest to what is running. There are at most 64.
    pub waits: Vec<Wait>,
}

/// A manager and its units.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct SubsystemStatus {
    /// Such as `threads/1` or `qemu-riscv64/0-3`.
    pub name: String,
    /// The depth of its ready queue.
    pub ready: usize,
    /// Its state array.
    pub units: Vec<UnitStatus>,
}

/// One unit's entry of the state array.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct UnitStatus {
    /// Such as `qemu-riscv64/3`.
    pub name: String,
    /// What it is doing, as far as tasks go.
    pub state: UnitActivity,
    /// The tasks that it has been given. A unit behind a mailbox has a few queued.
    pub tasks: Vec<String>,
    /// How many it has run since the universe started.
    pub tasks_run: u64,
}

/// What a unit is doing, as far as tasks go.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum UnitActivity {
    /// It has none.
    Idle,
    /// It has some.
    Running,
    /// It has only some that were taken back, and has yet to let go of them.
    Finished,
}

/// A task that is on no unit, and in no ready queue.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Wait {
    /// Its name.
    pub task: String,
    /// Such as `task 3 (axpy)`, `a permit` or `its subgraph`.
    pub waits_for: String,
}

impl Snapshot {
    pub(crate) fn take(runtime: &Runtime, directory: &Directory) -> Self {
        let graphs = runtime.snapshot();
        Self { planes: directory.status(PATIENCE), ..graphs }
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut lines = Vec::new();
        for SubsystemStatus { name, ready, units } in &self.subsystems {
            for UnitStatus { name, state, tasks, .. } in units {
                lines.extend(match state {
                    UnitActivity::Idle => None,
                    UnitActivity::Running => {
                        Some(format!("{name} has task {}", tasks.join(", task ")))
                    }
                    UnitActivity::Finished => {
                        Some(format!("{name} is still in a task that was taken back"))
                    }
                });
            }
            lines.extend((*ready > 0).then(|| format!("{name} has {ready} in its ready queue")));
        }
        lines.extend(
            self.waits
                .iter()
                .map(|wait| format!("task {} waits for {}", wait.task, wait.waits_for)),
        );
        for plane in &self.planes {
            let PlaneStatus { name, calls_in_flight: sent, calls_held: held, waiters, .. } = plane;
            lines.extend(plane.lost.as_ref().map(|cause| format!("{name} is lost: {cause}")));
            lines.extend((sent + held > 0).then(|| {
                format!(
                    "{name} has calls to answer: {sent} in flight, {held} held, {waiters} awaited"
                )
            }));
        }
        f.write_str(&if lines.is_empty() { "everything is idle".into() } else { lines.join("\n") })
    }
}

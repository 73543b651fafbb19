//! What a run did.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use crate::runtime::Runtime;

/// What one run of a graph did. It displays as tables of the units, the managers and the links.
///
/// The tasks are this run's own. If other runs overlap it, the other counts include theirs.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Report {
    /// The wall time of the run, planning included.
    pub seconds: f64,
    /// Each compute unit: the threads, then each board's cores, then each other machine's.
    pub units: Vec<UnitReport>,
    /// Each manager: one for a thread, one for a board, and one for each other machine.
    pub subsystems: Vec<SubsystemReport>,
    /// Each link that data has crossed, in one direction.
    pub links: Vec<LinkReport>,
}

/// One compute unit's part in a run.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct UnitReport {
    /// Such as `threads/0` or `qemu-riscv64/3`.
    pub name: Arc<str>,
    /// The tasks that it ran.
    pub tasks: u64,
    /// For a thread, the time for which it had work. For a board's core, its time in kernels.
    pub busy_seconds: f64,
    /// The bytes that it moved into its local memory and out.
    pub staged_bytes: u64,
    /// Those of them that came while it ran an earlier task.
    pub staged_early_bytes: u64,
}

/// One manager's part in a run.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct SubsystemReport {
    /// Its units, such as `threads/0` or `qemu-riscv64/0-3`.
    pub name: Arc<str>,
    /// The tasks that its units ran.
    pub tasks: u64,
    /// The clusters that it took from other managers.
    pub steals: u64,
    /// How often it went to sleep.
    pub sleeps: u64,
    /// The arrivals that it logged for other managers to count.
    pub releases: u64,
    /// The tasks that it took back from its units, for others to run.
    pub recalls: u64,
    /// The transfers that it started for a unit that was still busy with an earlier task.
    pub prefetches: u64,
    /// How often it put an unfinished communication task back at the tail of its queue.
    pub requeues: u64,
    /// The communication tasks that it left to a proxy.
    pub proxied: u64,
    /// The copies that it gave up to make room.
    pub evictions: u64,
}

/// What moved from one memory to another in a run.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct LinkReport {
    /// `host`, or an array such as `process/0-1`. Among machines: one's name, or `program`.
    pub from: Arc<str>,
    /// The same. Both are one array where its manager put parts together within its memory.
    pub to: Arc<str>,
    /// The rectangles that were copied.
    pub transfers: u64,
    /// Their size.
    pub bytes: u64,
}

impl fmt::Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.units.iter().map(|unit| unit.name.len()).max().unwrap_or(0);
        write!(f, "{:width$}  {:>9}  {:>10}  {:>4}", "unit", "tasks", "busy", "use")?;
        for UnitReport { name, tasks, busy_seconds, .. } in &self.units {
            let busy = Duration::from_secs_f64(*busy_seconds);
            let percent = 100.0 * busy_seconds / self.seconds;
            write!(f, "\n{name:width$}  {tasks:>9}  {busy:>10.2?}  {percent:>3.0}%")?;
        }
        let width = self.subsystems.iter().map(|manager| manager.name.len()).max().unwrap_or(0);
        write!(f, "\n\n{:width$}  {:>9}  {:>7}  {:>7}", "manager", "tasks", "steals", "sleeps")?;
        for SubsystemReport { name, tasks, steals, sleeps, .. } in &self.subsystems {
            write!(f, "\n{name:width$}  {tasks:>9}  {steals:>7}  {sleeps:>7}")?;
        }
        for (index, LinkReport { from, to, transfers, bytes }) in self.links.iter().enumerate() {
            let plural = if *transfers == 1 { "" } else { "s" };
            let (gap, size) = (if index == 0 { "\n" } else { "" }, bytesize::ByteSize(*bytes));
            write!(f, "\n{gap}{from} -> {to}: {size} in {transfers} transfer{plural}")?;
        }
        Ok(())
    }
}

/// Lets another thread follow a universe's runs.
#[derive(Clone)]
pub struct Progress {
    runtime: Arc<Runtime>,
    before: u64,
}

impl Progress {
    pub(crate) fn new(runtime: Arc<Runtime>) -> Self {
        Self { before: runtime.tasks_run(), runtime }
    }

    /// The tasks that have run since this was made.
    pub fn tasks(&self) -> u64 {
        self.runtime.tasks_run() - self.before
    }
}

//! Counting what units and managers do, and turning two readings into a report.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use codelet_core::cursor::Cursor;
use codelet_core::package::Costs;

use super::{Run, Runtime, lock};
use crate::clock::{self, Nanos};
use crate::{LinkReport, Report, SubsystemReport, UnitReport};

/// A count that only grows, and that only one seat writes.
#[derive(Default)]
pub struct Tally(AtomicU64);

impl Tally {
    #[inline]
    pub fn add(&self, amount: u64) {
        self.0.store(self.get().wrapping_add(amount), Relaxed);
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.load(Relaxed)
    }
}

/// A unit's count of tasks, some of which end on other threads than its seat's.
#[derive(Default)]
pub struct Count(Tally, AtomicU64);

impl Count {
    #[inline]
    pub fn add(&self, amount: u64, is_seated: bool) {
        if is_seated { self.0.add(amount) } else { _ = self.1.fetch_add(amount, Relaxed) }
    }

    #[inline]
    pub fn get(&self) -> u64 {
        self.0.get() + self.1.load(Relaxed)
    }
}

/// What the threads have done.
#[derive(Clone, Copy)]
pub struct Effort {
    pub busy: Nanos,
    pub tasks: u64,
    pub releases: u64,
}

impl Effort {
    pub fn since(self, before: Self) -> Self {
        let (tasks, releases) = (self.tasks - before.tasks, self.releases - before.releases);
        Self { busy: time_between(before.busy, self.busy), tasks, releases }
    }
}

/// A spell is dated by the clock's last reading, so a later reading can be a little less.
fn time_between(before: Nanos, after: Nanos) -> Nanos {
    ((after.wrapping_sub(before) << 1) as i64 / 2).max(0) as Nanos
}

/// A subsystem's counts; see [`SubsystemReport`].
#[derive(Default)]
pub struct Tallies {
    pub steals: Tally,
    pub sleeps: Tally,
    pub releases: Tally,
    pub recalls: Tally,
    pub prefetches: Tally,
    pub requeues: Tally,
    pub proxied: Tally,
    pub evictions: Tally,
}

/// What others may read of a unit.
pub struct Meter {
    pub name: Arc<str>,
    pub cursor: Cursor,
    pub tasks: Count,
    staged: Tally,
    staged_early: Tally,
    /// Twice the busy time. During a spell of work it is odd, and lacks twice the time at which the
    /// spell ends. So one word gives a whole reading, and a busy thread never reads the clock.
    busy: Tally,
}

impl Meter {
    pub fn new(name: String) -> Self {
        let (cursor, tasks, staged, staged_early, busy) = Default::default();
        Self { name: name.into(), cursor, tasks, staged, staged_early, busy }
    }

    #[inline]
    pub fn start_work(&self, now: Nanos) {
        self.busy.add(1_u64.wrapping_sub(2 * now));
    }

    #[inline]
    pub fn stop_work(&self, now: Nanos) {
        self.busy.add(2 * now - 1);
    }

    pub fn add_work(&self, time: Nanos) {
        self.busy.add(time.wrapping_mul(2));
    }

    pub fn add_costs(&self, costs: Costs) {
        self.add_work(costs.nanos);
        self.staged.add(costs.staged.into());
        self.staged_early.add(costs.staged_early.into());
    }

    fn busy(&self, now: Nanos) -> Nanos {
        let word = self.busy.get();
        word.wrapping_add((word & 1) * 2 * now) / 2
    }
}

/// Every count at one time.
pub struct Reading {
    /// Each one's busy time, tasks, staged bytes and those staged early.
    units: Vec<[u64; 4]>,
    /// In the order of [`Tallies`].
    subsystems: Vec<[u64; 8]>,
    links: Vec<[u64; 2]>,
}

fn growth<const N: usize>(before: [u64; N], after: [u64; N]) -> [u64; N] {
    std::array::from_fn(|count| after[count].wrapping_sub(before[count]))
}

impl Runtime {
    pub fn tasks_run(&self) -> u64 {
        self.meters.iter().map(|meter| meter.tasks.get()).sum()
    }

    /// Each of this machine's units' busy time so far.
    pub fn busy_times(&self) -> impl Iterator<Item = Nanos> {
        let now = clock::now();
        self.meters[..self.own_meters()].iter().map(move |meter| meter.busy(now))
    }

    pub fn tasks_on_threads(&self) -> u64 {
        self.meters[..self.threads].iter().map(|meter| meter.tasks.get()).sum()
    }

    pub(super) fn read_meters(&self, now: Nanos) -> Reading {
        let subsystems = self.subsystems.iter().map(|subsystem| {
            let Tallies {
                steals,
                sleeps,
                releases,
                recalls,
                prefetches,
                requeues,
                proxied,
                evictions,
            } = &*subsystem.tallies;
            [steals, sleeps, releases, recalls, prefetches, requeues, proxied, evictions]
                .map(Tally::get)
        });
        let units = self.meters.iter().map(|meter| {
            [meter.busy(now), meter.tasks.get(), meter.staged.get(), meter.staged_early.get()]
        });
        Reading {
            units: units.collect(),
            subsystems: subsystems.collect(),
            links: self.traffic.read(),
        }
    }

    pub(super) fn effort(&self, reading: &Reading) -> Effort {
        let total = |count: usize| {
            reading.units[..self.threads].iter().fold(0, |sum, unit| unit[count].wrapping_add(sum))
        };
        let releases =
            reading.subsystems[..self.threads].iter().map(|&[_, _, releases, ..]| releases).sum();
        Effort { busy: total(0), tasks: total(1), releases }
    }

    pub fn effort_so_far(&self) -> Effort {
        self.effort(&self.read_meters(clock::now()))
    }

    pub(super) fn report(
        &self,
        run: &Run,
        before: &Reading,
        after: &Reading,
        time: Nanos,
    ) -> Report {
        let tally = lock(&run.abroad);
        let tasks = |unit: usize| run.tasks[unit].get() + tally.of_unit(unit)[0];
        let units = self.meters[..self.own_meters()].iter().enumerate().map(|(index, meter)| {
            let (before, after) = (before.units[index], after.units[index]);
            let [_, _, staged_bytes, staged_early_bytes] = growth(before, after);
            let busy_seconds = clock::seconds(time_between(before[0], after[0]).min(time));
            UnitReport {
                name: meter.name.clone(),
                tasks: tasks(index),
                busy_seconds,
                staged_bytes,
                staged_early_bytes,
            }
        });
        let own = &self.subsystems[..self.threads + self.arrays.len()];
        let subsystems = own.iter().enumerate().map(|(index, subsystem)| {
            let [steals, sleeps, releases, recalls, prefetches, requeues, proxied, evictions] =
                growth(before.subsystems[index], after.subsystems[index]);
            let (name, tasks) = (subsystem.name.clone(), subsystem.units.clone().map(tasks).sum());
            SubsystemReport {
                name,
                tasks,
                steals,
                sleeps,
                releases,
                recalls,
                prefetches,
                requeues,
                proxied,
                evictions,
            }
        });
        let name = |place: usize| {
            place.checked_sub(1).map_or_else(
                || "host".into(),
                |array| self.subsystems[self.threads + array].name.clone(),
            )
        };
        let links = before.links.iter().zip(&after.links).zip(1..).filter_map(
            |((&before, &after), link)| {
                let ([transfers, bytes], places) = (growth(before, after), self.traffic.places);
                (transfers > 0).then(|| LinkReport {
                    from: name(link / places),
                    to: name(link % places),
                    transfers,
                    bytes,
                })
            },
        );
        // A caller that is no unit is left out, unless it has had closures to run.
        let unlisted = usize::from(!self.has_threads && run.tasks[0].get() == 0);
        let mut report = Report {
            seconds: clock::seconds(time),
            units: units.skip(unlisted).collect(),
            subsystems: subsystems.skip(unlisted).collect(),
            links: links.collect(),
        };
        self.abroad.iter().for_each(|abroad| tally.report(&abroad.atlas, &mut report));
        report
    }
}

//! Counting and timing what is done for a job, on whichever machines, and adding it to a report.

use std::collections::BTreeMap;
use std::sync::Arc;

use codelet_core::kernel::Image;
use codelet_core::manager::ClusterId;
use serde::{Deserialize, Serialize};

use super::{Atlas, HOST, Machine};
use crate::clock::{self, Nanos};
use crate::trace::{Event, Span};
use crate::{LinkReport, Report, SubsystemReport, UnitReport};

/// What other machines have done for a job or a run.
#[derive(Default, Serialize, Deserialize)]
pub struct Tally {
    /// By each unit's index in the universe: its tasks, and its busy time.
    pub units: BTreeMap<u32, [u64; 2]>,
    /// The tasks that each machine has stolen.
    pub steals: BTreeMap<Machine, u64>,
    /// The dependencies that each machine has released for itself or for another.
    pub releases: BTreeMap<Machine, u64>,
    /// The transfers and the bytes from one machine to another. `None` is the program's own memory.
    pub links: BTreeMap<[Option<Machine>; 2], [u64; 2]>,
    pub laps: Vec<Lap>,
    pub passages: Vec<Passage>,
}

impl Tally {
    pub fn add_unit(&mut self, unit: u32, [tasks, busy]: [u64; 2]) {
        let sums = self.units.entry(unit).or_default();
        *sums = [sums[0].saturating_add(tasks), sums[1].saturating_add(busy)];
    }

    pub fn add_link(&mut self, ends: [Option<Machine>; 2], [transfers, bytes]: [u64; 2]) {
        let sums = self.links.entry(ends).or_default();
        *sums = [sums[0].saturating_add(transfers), sums[1].saturating_add(bytes)];
    }

    pub fn add(&mut self, Self { units, steals, releases, links, laps, passages }: Self) {
        units.into_iter().for_each(|(unit, counts)| self.add_unit(unit, counts));
        links.into_iter().for_each(|(ends, counts)| self.add_link(ends, counts));
        for (sums, counts) in [(&mut self.steals, steals), (&mut self.releases, releases)] {
            counts
                .into_iter()
                .for_each(|(machine, count)| *sums.entry(machine).or_default() += count);
        }
        self.laps.extend(laps);
        self.passages.extend(passages);
    }
}

impl Tally {
    /// A unit's tasks, and its busy time.
    pub fn of_unit(&self, unit: usize) -> [u64; 2] {
        self.units.get(&(unit as u32)).copied().unwrap_or_default()
    }

    /// Adds the other machines to the host's own report, each as one subsystem. What the host's agent
    /// has done goes to its first.
    pub fn report(&self, atlas: &Atlas, report: &mut Report) {
        let mut first = 0;
        for (profile, machine) in atlas.machines.iter().zip(0..) {
            let units = profile.planes.iter().zip(first..).skip(profile.has_idle_first.into());
            first += profile.planes.len();
            let [steals, releases] = [&self.steals, &self.releases]
                .map(|counts| counts.get(&machine).copied().unwrap_or(0));
            if machine == HOST {
                report.subsystems.iter_mut().take(1).for_each(|own| {
                    (own.steals, own.releases) = (own.steals + steals, own.releases + releases);
                });
                continue;
            }
            let (name, tasks) =
                (profile.name.clone(), units.clone().map(|it| self.of_unit(it.1)[0]).sum());
            report.subsystems.push(SubsystemReport {
                name,
                tasks,
                steals,
                releases,
                ..Default::default()
            });
            report.units.extend(units.map(|(name, unit)| {
                let ([tasks, busy], name) = (self.of_unit(unit), name.clone());
                let busy_seconds = clock::seconds(busy).min(report.seconds);
                UnitReport { name, tasks, busy_seconds, ..Default::default() }
            }));
        }
        let name = |end: Option<Machine>| -> Arc<str> {
            let machine = end.and_then(|it| atlas.machines.get(usize::from(it)));
            machine.map_or_else(|| "program".into(), |machine| machine.name.clone())
        };
        report.links.extend(self.links.iter().map(|(&[from, to], &[transfers, bytes])| {
            LinkReport { from: name(from), to: name(to), transfers, bytes }
        }));
    }
}

/// What follows the job's own task in the name of one of its tasks.
pub fn within(task: &str) -> String {
    let outer = task.starts_with(".../").then(|| format!("/{task}"));
    outer.unwrap_or_else(|| task.find('/').map_or("", |at| &task[at..]).into())
}

/// Data or a stolen task on its way between two machines, by the host's clock.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Passage {
    pub ends: [Machine; 2],
    /// `None` for a task.
    pub bytes: Option<u64>,
    pub time: [Nanos; 2],
}

impl Passage {
    pub fn into_event(self, atlas: &Atlas, run: [Nanos; 2]) -> Option<Event> {
        let [from, to] =
            self.ends.map(|end| Some(atlas.machines.get(usize::from(end))?.name.clone()));
        let ([start, end], from, to) =
            (self.time.map(|time| time.clamp(run[0], run[1])), from?, to?);
        Some(match self.bytes {
            Some(bytes) => Event::Transfer { from, to, bytes, time: start.min(end)..end },
            None => Event::Steal { from, to, tasks: 1, at: end },
        })
    }
}

/// One task's time on a unit, by the host's clock.
#[derive(Serialize, Deserialize)]
pub struct Lap {
    task: String,
    kind: String,
    /// Its index in the universe.
    unit: u32,
    time: [Nanos; 2],
    /// The place in the graph here of the job that it is, if it is one.
    #[serde(skip)]
    cluster: Option<ClusterId>,
}

impl Lap {
    pub fn of(Span { task, kind, unit, start, end, .. }: Span, first: u32, offset: i64) -> Self {
        let time = [start, end].map(|time| time.wrapping_add_signed(offset));
        Self { task, kind: kind.into(), unit: first + unit as u32, time, cluster: None }
    }

    /// Takes its job's task out of its name, since only the sender knows what that is called.
    pub fn leave_job(&mut self) {
        self.task = within(&self.task);
    }

    pub fn enter(&mut self, job: &str, cluster: ClusterId) {
        self.cluster = self.task.is_empty().then_some(cluster);
        self.task.insert_str(0, job);
    }

    /// Clocks are compared only to within a round trip, so it is kept within the run.
    pub fn into_span(self, image: &Image, units: usize, run: [Nanos; 2]) -> Option<Span> {
        let Self { task, kind, unit, time, cluster } = self;
        let kind = image.functions.iter().map(|it| it.name).find(|&name| name == kind)?;
        let [start, end] = time.map(|time| time.clamp(run[0], run[1]));
        let unit = Some(unit as usize).filter(|&unit| unit < units)?;
        Some(Span { task, kind, unit, start, end: end.max(start), earliest: start, cluster })
    }
}

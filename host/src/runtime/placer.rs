//! Who can run each task of an exact plan, and whose queue it starts in.
//!
//! A task goes where most of its bytes were last written, unless that subsystem has its share of
//! the level already. An array that has proved slow gets none that threads can run, and may steal.

use std::ops::Range;

use codelet_core::buffer::Mode;
use codelet_core::manager::{Reach, Terms};
use foldhash::HashMap;

use super::Runtime;
use super::abroad::{FAR, NEAR};
use crate::Error;
use crate::clock::{self, Nanos};
use crate::graph::{Body, Tasks, Word};
use crate::plan::{Grain, Placer, Plan};

/// Where the program has said that a task runs.
#[derive(Clone, Copy)]
pub enum Pin {
    Unit { subsystem: u16, unit: usize },
    Among(Reach),
}

impl Runtime {
    /// Reads the name of a unit, a subsystem or a kind of this machine's.
    pub(super) fn pin_among_own(&self, place: &str) -> Result<Pin, String> {
        let mut among = Reach::NOWHERE;
        for (subsystem, index) in self.subsystems.iter().zip(0..).filter(|it| it.0.kind != FAR) {
            let mut units = self.meters[subsystem.units.clone()].iter();
            if let Some(unit) = units.position(|meter| *meter.name == *place) {
                return Ok(Pin::Unit { subsystem: index, unit });
            }
            if *subsystem.name == *place
                || subsystem.name.rsplit_once('/').is_some_and(|(kind, _)| kind == place)
            {
                among = among | subsystem.kind;
            }
        }
        (among != Reach::NOWHERE)
            .then_some(Pin::Among(among))
            .ok_or_else(|| format!("it is pinned to {place:?}, and there is no such unit"))
    }

    /// Plans a graph for the whole machine, or with an exact grain to be kept at one seat.
    pub(super) fn plan(
        &self,
        tasks: &Tasks<'_>,
        grain: Grain,
        seat: Option<usize>,
    ) -> Result<Plan, Error> {
        let own = seat.filter(|&seat| seat > 0 || self.has_threads).map(|seat| [seat as u16]);
        let threads =
            &self.homes[..self.homes.partition_point(|&home| usize::from(home) < self.threads)];
        if grain != Grain::Exact || !(self.has_arrays() || tasks.has_rules()) {
            return tasks.plan(own.as_ref().map_or(threads, |own| own), grain, None);
        }
        let (loads, last_homes, mistake) = Default::default();
        let mut placer = Placing {
            runtime: self,
            tasks,
            is_kept: own.is_some(),
            now: clock::now(),
            level: 0,
            loads,
            last_homes,
            mistake,
        };
        let plan =
            tasks.plan(own.as_ref().map_or(&self.homes, |own| own), grain, Some(&mut placer))?;
        match placer.mistake {
            Some((task, cause)) => Err(Error::BadTask { task: tasks.name(task), cause }),
            None => Ok(plan),
        }
    }
}

struct Placing<'a, 'env> {
    runtime: &'a Runtime,
    tasks: &'a Tasks<'env>,
    /// Whether tasks stay at the home that they come with, if it can run them.
    is_kept: bool,
    now: Nanos,
    /// The first position of the level in hand, and how many of its tasks each subsystem has.
    level: u32,
    loads: HashMap<u16, u32>,
    /// Where each part was last written, or else first read.
    last_homes: HashMap<Word, u16>,
    mistake: Option<(u32, String)>,
}

impl Placing<'_, '_> {
    /// The subsystems that can run a task, and those of them that keep up with threads.
    fn reach(&self, task: u32, allowed: Reach) -> Result<(Reach, Reach), String> {
        let (runtime, tasks) = (self.runtime, self.tasks);
        let is_blocking = tasks.rules_of(task).is_some_and(|rules| rules.is_blocking);
        let call = match tasks.record(task).body {
            Body::Kernel(call) if !is_blocking => call,
            Body::Join => return Ok((NEAR, NEAR)),
            _ if allowed.meets(Reach::THREADS) => return Ok((Reach::THREADS, Reach::THREADS)),
            _ => return Err("only a host thread can run a closure or a blocking task".into()),
        };
        if tasks.store.is_spread {
            return self.reach_among_machines(task, call.function, allowed);
        }
        let has_threads = runtime.has_threads && allowed.meets(Reach::THREADS);
        let mut reach = if has_threads { Reach::THREADS } else { Reach::NOWHERE };
        let (mut fast, mut cause) = (reach, None);
        for (index, array) in runtime
            .arrays
            .iter()
            .enumerate()
            .filter(|(index, _)| allowed.meets(Reach::array(*index)))
        {
            match array.kind.admit(array.kind.pack(tasks, task, call.values.len(), |_, _, _| ())) {
                _ if !array.functions.get().is_some_and(|has| has[call.function]) => {}
                Err(shortage) => cause = Some((shortage, &array.kind)),
                Ok(()) => {
                    reach = reach | Reach::array(index);
                    if !has_threads || runtime.keeps_up(index, call.function, tasks.len(), self.now)
                    {
                        fast = fast | Reach::array(index);
                    }
                }
            }
        }
        let hint =
            if allowed.meets(Reach::THREADS) { ": add `threads:1` to the placement" } else { "" };
        match cause {
            _ if reach != Reach::NOWHERE && runtime.has_machines() && allowed.meets(FAR) => {
                Ok((reach | FAR, fast))
            }
            _ if reach != Reach::NOWHERE => Ok((reach, fast)),
            Some((shortage, kind)) => Err(shortage.describe(kind) + hint),
            None => Err(format!("no image that it could run on has its kernel{hint}")),
        }
    }

    /// A kernel is bound, and the dispatcher chooses its machine. A procedure that does not belong on
    /// one runs here, and its tasks are bound.
    fn reach_among_machines(
        &self,
        task: u32,
        function: usize,
        allowed: Reach,
    ) -> Result<(Reach, Reach), String> {
        let (abroad, tasks) = (self.runtime.abroad(), self.tasks);
        let can_run = |machine| abroad.can_run(machine, function);
        let can_run = match tasks.rules_of(task).and_then(|rules| rules.place.as_deref()) {
            Some(place) => abroad.atlas.with_place(place).any(can_run),
            None => abroad.atlas.workers().any(can_run),
        };
        match tasks.is_for_one_machine(task) {
            true if can_run => Ok((FAR, FAR)),
            true => Err("no image that it could run on has its kernel".into()),
            false if allowed.meets(Reach::THREADS) => Ok((Reach::THREADS, Reach::THREADS)),
            false => Err("only a host thread can run a procedure whose buffers overlap".into()),
        }
    }

    fn choose_home(&mut self, task: u32, level: Range<u32>, dealt: u16, among: Reach) -> u16 {
        let (runtime, store) = (self.runtime, &self.tasks.store);
        let is_among = |home: &u16| among.meets(runtime.subsystems[usize::from(*home)].kind);
        if is_among(&dealt) && (self.is_kept || !runtime.has_arrays()) {
            return dealt;
        }
        if std::mem::replace(&mut self.level, level.start) != level.start {
            self.loads.clear();
        }
        let homes = || {
            runtime
                .homes
                .chunk_by(u16::eq)
                .map(|units| (units[0], units.len()))
                .filter(|(home, _)| is_among(home))
        };
        let units: usize = homes().map(|(_, units)| units).sum();
        let loans = || self.tasks.uses(task).iter().filter(|word| word.mode().is_lent());
        let mut bytes_at: HashMap<u16, u64> = HashMap::default();
        for &word in loans() {
            let whole = || self.last_homes.get(&Word::whole(store.extent(word).0, Mode::Read));
            let planned = self.last_homes.get(&word.with_mode(Mode::Read)).or_else(whole);
            // An earlier run or an outer graph may have left it on an array.
            let keeper =
                || store.spot(word).residence.and_then(|(residence, area)| residence.keeper(area));
            if let Some(home) =
                planned.copied().or_else(|| Some((runtime.threads + keeper()? - 1) as u16))
            {
                // What is written would have to come back as well.
                let weight = 1 + u64::from(word.mode().writes());
                let bytes = bytes_at.entry(home).or_default();
                *bytes = bytes.saturating_add(store.extent(word).1.bytes().saturating_mul(weight));
            }
        }
        let merit = |&(home, own): &(u16, usize)| {
            let load = self.loads.get(&home).map_or(0, |&load| load as usize);
            let has_room = load < (level.len() * own).div_ceil(units);
            (has_room, bytes_at.get(&home), home == dealt, std::cmp::Reverse(load / own))
        };
        // With no threads, closures are for the caller's seat.
        let home = homes().max_by_key(merit).map_or(0, |(home, _)| home);
        *self.loads.entry(home).or_default() += 1;
        for word in loans() {
            let last = self.last_homes.entry(word.with_mode(Mode::Read)).or_insert(home);
            *last = if word.mode().writes() { home } else { *last };
        }
        home
    }
}

impl Placer for Placing<'_, '_> {
    fn place(&mut self, task: u32, level: Range<u32>, dealt: u16) -> (u16, Terms) {
        let rules = self.tasks.rules_of(task);
        let (pin, priority) = rules.map_or((None, 0), |rules| (rules.pin, rules.priority.into()));
        let allowed = match pin {
            Some(Pin::Unit { subsystem, .. }) => {
                self.runtime.subsystems[usize::from(subsystem)].kind
            }
            Some(Pin::Among(reach)) => reach,
            None => Reach::ANYWHERE,
        };
        let (reach, fast) = self.reach(task, allowed).unwrap_or_else(|cause| {
            self.mistake.get_or_insert((task, cause));
            (NEAR, NEAR)
        });
        if reach == FAR {
            return (self.runtime.subsystems.len() as u16 - 1, Terms { reach, priority });
        }
        let Some(Pin::Unit { subsystem, unit }) = pin else {
            return (
                self.choose_home(task, level, dealt, if self.is_kept { reach } else { fast }),
                Terms { reach, priority },
            );
        };
        let written = self.tasks.uses(task).iter().filter(|word| word.mode().writes());
        self.last_homes.extend(written.map(|word| (word.with_mode(Mode::Read), subsystem)));
        (subsystem, Terms { reach: Reach::pinned(unit), priority })
    }

    fn place_exit(&mut self, dealt: u16) -> (u16, Terms) {
        // Leaving a frame drops its closures, which is no job for an array's service thread.
        // Nor is fetching loans from other machines.
        let (home, reach) = match self.tasks.has_closures() || self.tasks.store.is_spread {
            true if usize::from(dealt) >= self.runtime.threads => (0, Reach::THREADS),
            true => (dealt, Reach::THREADS),
            false => (dealt, NEAR),
        };
        (home, Terms { reach, priority: 0 })
    }
}

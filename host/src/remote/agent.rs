//! A machine's manager of jobs: it keeps stocks, counts each job's as they come, and starts it.
//!
//! Whoever brings news takes its turn, be that the envoy or a unit that has ended a job. A job is
//! answered only once each of its stocks has come or is void, so the host can then free them.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use codelet_core::area::Area;
use codelet_objects::Directory;
use foldhash::HashMap;

use super::answers::Answers;
use super::bytes::Blob;
use super::guest::{Ending, Visit};
use super::letter::{Answer, Id, Job, Letter, Outcome, ship_stock};
use super::mesh::{Haste, Link};
use super::tally::Passage;
use super::{Abroad, HOST, Machine, Tally};
use crate::runtime::{Run, Runtime, lock};
use crate::{Error, clock};

/// Who sent a job, and its id there. The host's envoy numbers its jobs and its loot together.
type Name = (Machine, Id);

enum Waiter {
    Job(Id),
    Forward(Forward),
}

struct Forward {
    area: Option<Area>,
    to: Arc<Link>,
    copy: Id,
}

enum Shelf {
    Awaited(Vec<Waiter>),
    /// `None` if it is void.
    Come(Option<Arc<Blob>>),
}

struct Pending {
    job: Job,
    from: Arc<Link>,
    is_loot: bool,
    missing: usize,
    /// Whether it is to be skipped.
    is_void: bool,
    /// The stocks that came after it did.
    releases: u64,
    /// How it and its stocks came, if it is traced.
    passages: Vec<Passage>,
}

#[derive(Default)]
struct State {
    stocks: HashMap<Id, Shelf>,
    /// How stocks came, until a job has started that uses them.
    passages: HashMap<Id, Passage>,
    pending: HashMap<Name, Pending>,
    /// Void jobs first, then loot, then by priority and in the order sent.
    ready: BinaryHeap<(bool, bool, i16, Reverse<Name>)>,
    /// With the sender's id of its run.
    running: HashMap<Name, (Id, Arc<Run>)>,
    forwards: Vec<(Forward, Option<Arc<Blob>>)>,
    /// The stolen jobs that have not ended, with their lineages.
    loot: Vec<(Name, Vec<Machine>)>,
    has_stolen: bool,
    /// Each unit's busy time, when it was last reported.
    busy: Vec<u64>,
    /// Whether a thread is in `advance`.
    is_advancing: bool,
}

pub struct Agent {
    pub runtime: Arc<Runtime>,
    pub abroad: Arc<Abroad>,
    directory: Directory,
    units: usize,
    first_unit: u32,
    state: Mutex<State>,
    pub answers: Answers,
    /// How many tasks are with other machines, and so leave room for as many more jobs.
    pub lent: AtomicU32,
    /// What to add to this machine's clock, for the host's.
    pub clock_offset: AtomicI64,
    /// A thief may testify before its loot arrives, so this machine speaks for it.
    pub have_thieves_called: AtomicBool,
}

impl Agent {
    pub fn new(runtime: Arc<Runtime>, abroad: Arc<Abroad>, directory: Directory) -> Arc<Self> {
        let (own, atlas) = (abroad.mesh.own, &abroad.atlas);
        let (units, planes) = (atlas.machines[usize::from(own)].units(), atlas.planes_of(own));
        let state = Mutex::new(State { busy: vec![0; planes.len()], ..State::default() });
        let first_unit = planes.start as u32;
        let (answers, lent, clock_offset, have_thieves_called) = Default::default();
        Arc::new(Self {
            runtime,
            abroad,
            directory,
            units,
            first_unit,
            state,
            answers,
            lent,
            clock_offset,
            have_thieves_called,
        })
    }

    /// Whether this machine, or one that has stolen from it, may ever have made a call.
    pub fn may_have_called(&self) -> bool {
        self.directory.has_called()
            || self.runtime.has_own_arrays()
            || self.have_thieves_called.load(Relaxed)
    }

    /// How many jobs are running, and how many more are ready.
    pub fn load(&self) -> (usize, usize) {
        let state = lock(&self.state);
        (state.running.len(), state.ready.len())
    }

    pub fn is_busy(&self) -> bool {
        let state = lock(&self.state);
        !state.pending.is_empty() || !state.running.is_empty()
    }

    pub fn take_job(&self, from: &Arc<Link>, job: Job, is_loot: bool) -> Result<(), String> {
        let (state, name) = (&mut *lock(&self.state), (from.peer, job.id));
        let is_known = state.pending.contains_key(&name) || state.running.contains_key(&name);
        if is_known || is_loot && job.needs().next().is_some() || !is_loot && from.peer != HOST {
            return Err("it sent a job out of turn".into());
        }
        if is_loot {
            state.loot.push((name, job.lineage.clone()));
            state.has_stolen = true;
        }
        let (mut missing, mut is_void) = (0, false);
        for id in job.needs() {
            match state.shelf(id) {
                Shelf::Awaited(waiters) => (waiters.push(Waiter::Job(job.id)), missing += 1).1,
                Shelf::Come(blob) => is_void |= blob.is_none(),
            }
        }
        let passages = Vec::from_iter((is_loot && job.is_traced).then(|| self.passage(from, None)));
        let from = from.clone();
        state
            .pending
            .insert(name, Pending { job, from, is_loot, missing, is_void, releases: 0, passages });
        state.check(name);
        Ok(())
    }

    pub fn has_stolen(&self) -> bool {
        lock(&self.state).has_stolen
    }

    /// Whether it has a stolen part of a job of this machine's.
    pub fn has_loot_of(&self, machine: Machine) -> bool {
        lock(&self.state).loot.iter().any(|(_, lineage)| lineage.contains(&machine))
    }

    /// The machines whose jobs a task of this run is part of.
    pub fn lineage_of(&self, run: &Run) -> Vec<Machine> {
        let (state, own) = (lock(&self.state), self.abroad.mesh.own);
        let is_it =
            |name| state.running.get(name).is_some_and(|(_, other)| std::ptr::eq(&**other, run));
        let loot = state.loot.iter().filter(|(name, _)| is_it(name));
        loot.flat_map(|(_, lineage)| lineage)
            .copied()
            .filter(|&it| it != own)
            .chain([own])
            .collect()
    }

    pub fn forward(&self, stock: Id, area: Option<Area>, to: Arc<Link>, copy: Id) {
        let (state, forward) = (&mut *lock(&self.state), Forward { area, to, copy });
        match state.shelf(stock) {
            Shelf::Awaited(waiters) => waiters.push(Waiter::Forward(forward)),
            Shelf::Come(blob) => {
                let blob = blob.clone();
                state.forwards.push((forward, blob));
            }
        }
    }

    pub fn stock(&self, from: &Link, id: Id, blob: Option<Blob>) {
        let bytes = blob.as_ref().map(|blob| blob.area.bytes()).filter(|&bytes| bytes > 0);
        let state = &mut *lock(&self.state);
        if bytes.is_some() && from.peer != self.abroad.mesh.own {
            state.passages.insert(id, self.passage(from, bytes));
        }
        state.fill(id, blob);
    }

    /// That of something that has just come. When it left is only estimated.
    fn passage(&self, from: &Link, bytes: Option<u64>) -> Passage {
        let end = clock::now().wrapping_add_signed(self.clock_offset.load(Relaxed));
        let time = [end.saturating_sub(from.round_trip() / 2), end];
        Passage { ends: [from.peer, self.abroad.mesh.own], bytes, time }
    }

    pub fn free(&self, id: Id) {
        let mut state = lock(&self.state);
        let _freed = (state.stocks.remove(&id), state.passages.remove(&id));
        drop(state);
    }

    pub fn find(&self, id: Id) -> Option<Arc<Blob>> {
        lock(&self.state).find(id)
    }

    /// With no room for the smaller copy, the larger stays.
    pub fn trim(&self, id: Id, area: Area) -> Option<()> {
        let (old, mut new) =
            (self.find(id).filter(|old| old.area != area)?, Blob::unwritten(area).ok()?);
        new.copy_from(&old, area).ok()?;
        lock(&self.state).stocks.insert(id, Shelf::Come(Some(Arc::new(new)))).map(drop)
    }

    /// Stops a machine's jobs of one run, or of all.
    pub fn cancel(&self, from: Machine, run: Option<Id>) {
        let mut state = lock(&self.state);
        let is_meant = |name: &Name, own: Id| name.0 == from && run.is_none_or(|run| run == own);
        let State { pending, ready, running, .. } = &mut *state;
        pending.iter_mut().for_each(|(name, it)| it.is_void |= is_meant(name, it.job.run));
        let mut entries = std::mem::take(ready).into_vec();
        entries.iter_mut().for_each(|entry| entry.0 = pending[&entry.3.0].is_void);
        *ready = entries.into();
        let runs = running.iter().filter(|(name, (own, _))| is_meant(name, *own));
        let runs = Vec::from_iter(runs.map(|(_, (_, run))| run.clone()));
        drop(state);
        runs.iter().for_each(|run| self.runtime.fail(run, Error::Cancelled { at_deadline: false }));
    }

    /// Sends the stocks that have come, and starts the jobs that there is room for. It copies
    /// without the lock, and a thread that comes meanwhile leaves its share to this one.
    pub fn advance(self: &Arc<Self>) {
        // One more for each unit, so that none waits while the next job's data is put together.
        let room = || 2 * self.units.max(1) + self.lent.load(Relaxed) as usize;
        let mut state = lock(&self.state);
        if std::mem::replace(&mut state.is_advancing, true) {
            return;
        }
        loop {
            let forwards = std::mem::take(&mut state.forwards);
            let can_go = state.ready.peek().is_some_and(|&(is_void, is_loot, _, Reverse(name))| {
                is_void
                    || is_loot
                    || state.running.len() < room() + usize::from(state.is_late(name))
            });
            let next = can_go.then(|| state.start(&self.runtime));
            if forwards.is_empty() && next.is_none() {
                state.is_advancing = false;
                return;
            }
            drop(state);
            self.send(forwards);
            next.into_iter().for_each(|(pending, stocks, run)| self.start(pending, &stocks, &run));
            state = lock(&self.state);
        }
    }

    fn send(&self, forwards: Vec<(Forward, Option<Arc<Blob>>)>) {
        let mut left: HashMap<Machine, usize> = HashMap::default();
        forwards.iter().for_each(|(it, _)| *left.entry(it.to.peer).or_default() += 1);
        for (Forward { area, to, copy }, blob) in forwards {
            let left = left.entry(to.peer).and_modify(|left| *left -= 1).or_default();
            let haste = if *left == 0 { Haste::Now } else { Haste::Soon };
            let area = blob.as_ref().map(|blob| area.unwrap_or(blob.area));
            match blob.zip(area).filter(|(blob, area)| blob.area.contains(*area)) {
                Some((blob, area)) => ship_stock(&to, (copy, area), haste, |letter| {
                    blob.pack(area, letter).expect("it has the area");
                }),
                None => Letter::Stock(copy, None).post(&to, haste),
            }
        }
    }

    fn start(self: &Arc<Self>, pending: Pending, stocks: &HashMap<Id, Arc<Blob>>, run: &Arc<Run>) {
        let Pending { job, from, is_loot, is_void, releases, passages, .. } = pending;
        let promised = job.loans.iter().filter_map(|loan| loan.stock);
        let promised = Vec::from_iter(promised.chain(job.is_followed.then_some(job.id)));
        let (agent, id, is_awaited) = (self.clone(), job.id, job.is_awaited);
        let then = move |Ending { outcome, stocks }, run: &Run| {
            let mut tally =
                agent.runtime.tally(run, agent.first_unit, agent.clock_offset.load(Relaxed));
            let own = agent.abroad.mesh.own;
            tally.passages.extend(passages);
            tally.releases.extend((releases > 0).then_some((own, releases)));
            *tally.steals.entry(own).or_default() += u64::from(is_loot);
            let is_idle = agent.end((from.peer, id), stocks, &promised, &mut tally);
            // Others are waiting for the stocks, and perhaps no one for the answer.
            agent.advance();
            let may_have_called = agent.may_have_called();
            let answer = Answer { job: id, outcome, tally, may_have_called };
            if is_loot {
                Letter::Answer(answer).ship(&from, Haste::Now);
            } else {
                agent.answers.give(&from, answer, || is_awaited || agent.load() == (0, 0));
            }
            if is_idle || is_loot {
                agent.abroad.mesh.nudge();
            }
        };
        if is_void {
            self.runtime.finish(run);
            return then(Ending::of(Outcome::Skipped), run);
        }
        Visit::start(&self.runtime, job, &|id| stocks[&id].clone(), run, then);
    }

    /// Returns whether that was the last job that could run.
    fn end(&self, name: Name, made: Vec<(Id, Blob)>, promised: &[Id], tally: &mut Tally) -> bool {
        let state = &mut *lock(&self.state);
        state.running.remove(&name);
        state.loot.retain(|(other, _)| *other != name);
        made.into_iter().for_each(|(id, blob)| state.fill(id, Some(blob)));
        promised.iter().for_each(|&id| state.fill(id, None));
        let units = state.busy.iter_mut().zip(self.runtime.busy_times()).zip(self.first_unit..);
        for ((reported, busy), unit) in units.filter(|((reported, busy), _)| *busy > **reported) {
            tally.add_unit(unit, [0, busy - std::mem::replace(reported, busy)]);
        }
        state.running.is_empty() && state.ready.is_empty()
    }
}

impl State {
    fn shelf(&mut self, id: Id) -> &mut Shelf {
        self.stocks.entry(id).or_insert(Shelf::Awaited(Vec::new()))
    }

    fn find(&self, id: Id) -> Option<Arc<Blob>> {
        if let Shelf::Come(blob) = self.stocks.get(&id)? { blob.clone() } else { None }
    }

    /// A stock is kept whether or not its job has come. The first word of it stands.
    fn fill(&mut self, id: Id, blob: Option<Blob>) {
        let (shelf, blob) = (self.shelf(id), blob.map(Arc::new));
        let Shelf::Awaited(waiters) = shelf else { return };
        let waiters = std::mem::take(waiters);
        *shelf = Shelf::Come(blob.clone());
        for waiter in waiters {
            match waiter {
                Waiter::Forward(forward) => self.forwards.push((forward, blob.clone())),
                Waiter::Job(job) => {
                    let Some(it) = self.pending.get_mut(&(HOST, job)) else { continue };
                    (it.missing, it.releases) = (it.missing - 1, it.releases + 1);
                    it.is_void |= blob.is_none();
                    self.check((HOST, job));
                }
            }
        }
    }

    fn check(&mut self, name: Name) {
        let Pending { job, is_loot, missing, is_void, .. } = &self.pending[&name];
        if *missing == 0 {
            self.ready.push((*is_void, *is_loot, job.priority, Reverse(name)));
        }
    }

    /// Whether a job has been kept waiting for its stocks while one that was sent later has started.
    /// Other machines are then likely to be waiting for it in turn.
    fn is_late(&self, (from, id): Name) -> bool {
        self.running.keys().any(|&(other, later)| other == from && later > id)
    }

    /// Takes the most urgent ready job, with its stocks.
    fn start(&mut self, runtime: &Runtime) -> (Pending, HashMap<Id, Arc<Blob>>, Arc<Run>) {
        let (.., Reverse(name)) = self.ready.pop().expect("one is ready");
        let mut pending = self.pending.remove(&name).expect("it is pending until now");
        let stocks =
            pending.job.needs().map(|id| Some((id, self.find(id)?))).collect::<Option<_>>();
        pending.is_void |= stocks.is_none();
        pending.job.priority = pending.job.priority.saturating_add(self.is_late(name).into());
        let passages = pending.job.needs().filter_map(|id| self.passages.remove(&id));
        pending.passages.extend(passages.filter(|_| pending.job.is_traced));
        let run = runtime.new_run(pending.job.is_traced);
        self.running.insert(name, (pending.job.run, run.clone()));
        (pending, stocks.unwrap_or_default(), run)
    }
}

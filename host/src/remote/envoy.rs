//! The thread that serves a machine's links. It runs no task and no method, and never waits for
//! anything but news, so a machine that is alive always answers.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use foldhash::HashMap;

use super::agent::Agent;
use super::atlas::birth;
use super::bytes::Blob;
use super::dispatcher::{Dispatcher, Post};
use super::inquest::{Findings, Inquests, Notice};
use super::lender::Lender;
use super::letter::{Id, Letter};
use super::mesh::{self, Event, Haste, Link, Watch};
use super::pulse::Pulse;
use super::{Abroad, HOST, Machine, spares};
use crate::array::Exchange;
use crate::clock::{self, Nanos};
use crate::log::{Level, log};
use crate::runtime::{Appetite, Events, Seat, be_prompt, or_abort};

pub struct Envoy<'a> {
    seat: Seat,
    abroad: Arc<Abroad>,
    exchange: &'a Exchange,
    watch: RefCell<Watch>,
    agent: Arc<Agent>,
    /// It has work only at the host.
    dispatcher: Dispatcher,
    inquests: Inquests,
    /// The lost machines that it is to testify about, with their epochs.
    summonses: Vec<(Arc<Link>, u32)>,
    /// The last link to each machine that has come back.
    formers: HashMap<Machine, Arc<Link>>,
    lender: Lender,
    pulse: Pulse,
    /// The last id that it has given to a job or a stock.
    ids: Id,
    /// How many runs had failed when it last looked over its jobs.
    failures: u32,
    last_busy: Nanos,
}

impl Envoy<'_> {
    /// Serves until the universe closes or, elsewhere than at the host, the host is lost.
    pub fn run(seat: Seat, exchange: &OnceLock<Exchange>) {
        be_prompt();
        or_abort(|| {
            let (runtime, abroad) = (seat.runtime.clone(), seat.runtime.abroad().clone());
            let exchange = exchange.get().expect("it starts last");
            let agent = Agent::new(runtime.clone(), abroad.clone(), exchange.directory.clone());
            let mut envoy = Envoy {
                seat,
                exchange,
                watch: RefCell::new(Watch::new(abroad.mesh.clone())),
                dispatcher: Dispatcher::new(runtime.clone(), &abroad),
                inquests: Inquests::default(),
                summonses: Vec::new(),
                formers: HashMap::default(),
                lender: Lender::new(agent.clone()),
                pulse: Pulse::new(&abroad),
                agent,
                abroad,
                ids: 0,
                failures: 0,
                last_busy: 0,
            };
            while !runtime.is_closing() {
                envoy.step();
            }
            envoy.close();
            spares::free_all();
        });
    }

    fn step(&mut self) {
        for event in self.watch.get_mut().take_events() {
            self.attend(event);
        }
        self.agent.advance();
        self.testify();
        let failures = self.seat.runtime.failures();
        if std::mem::replace(&mut self.failures, failures) != failures {
            self.dispatcher.cancel();
            self.lender.cancel();
        }
        let (watch, now) = (self.watch.get_mut(), clock::now());
        let post = &mut Post { links: &watch.links, ids: &mut self.ids, now };
        if self.inquests.conclude(post.links) {
            self.dispatcher.recover(post);
        }
        let has_more = self.dispatcher.turn(&mut self.seat, post);
        let glance = self.lender.turn(&mut self.seat, post);
        let beat = self.pulse.turn(&watch.links, now);
        let answers_due = self.agent.answers.send_due(now, self.agent.load() != (0, 0));
        watch.flush();

        let is_busy = self.dispatcher.is_busy() || self.lender.is_busy() || self.agent.is_busy();
        if is_busy {
            self.last_busy = now;
        } else if now > self.last_busy + spares::LIFE {
            spares::free_all();
        }
        if has_more || watch.has_events() {
            return watch.wait(Some(Duration::ZERO), true);
        }
        let alarm = glance.into_iter().chain(answers_due).fold(beat, Nanos::min);
        let tidings = Tidings { watch: &self.watch, is_busy, alarm, has_waited: Cell::new(false) };
        self.seat.idle(Appetite::Own, &tidings, now);
        if !tidings.has_waited.get() {
            self.watch.get_mut().wait(Some(Duration::ZERO), true);
        }
    }

    fn attend(&mut self, event: Event) {
        match event {
            Event::Letter(link, bytes) => {
                let outcome =
                    Letter::decode(&bytes).ok_or_else(|| "it sent a malformed letter".into());
                let outcome = outcome.and_then(|(letter, rest)| self.read(&link, letter, rest));
                outcome.unwrap_or_else(|cause| link.cut(cause));
            }
            Event::News(key) => self.exchange.answer(mesh::ends(key)),
            Event::Cut(link) => self.lose(&link),
            Event::Rejoined(link) => {
                self.formers.insert(link.peer, self.watch.get_mut().replace(&link));
                self.pulse.restart(link.peer);
                let systems = self.abroad.atlas.systems_of(link.peer);
                self.exchange.rejoin(&link, systems, birth(link.epoch()));
                if self.is_host() {
                    log(Level::Info, Some(&link.name), "it has joined again");
                }
            }
        }
    }

    fn is_host(&self) -> bool {
        self.abroad.mesh.own == HOST
    }

    fn link(&mut self, machine: Machine) -> Result<Arc<Link>, String> {
        let link = self.watch.get_mut().links.get(usize::from(machine)).cloned();
        link.ok_or_else(|| format!("it named machine {machine}, and there is none"))
    }

    fn read(&mut self, from: &Arc<Link>, letter: Letter, rest: &[u8]) -> Result<(), String> {
        let agent = &self.agent;
        match letter {
            Letter::Job(job) => agent.take_job(from, job, false)?,
            Letter::Loot(job) => {
                agent.take_job(from, job, true)?;
                self.lender.fed_by(from.peer);
            }
            Letter::Forward { stock, area, to, copy } => {
                let to = self.link(to)?;
                self.agent.forward(stock, area, to, copy);
            }
            Letter::Stock(id, area) => {
                // A lack of room here is not the sender's fault, and fails only what needs the stock.
                let blob = area.map(|area| Blob::of(area, rest)).transpose();
                let report = |cause: &String| {
                    log(Level::Error, None, format_args!("data from {}: {cause}", from.name))
                };
                agent.stock(from, id, blob.inspect_err(report).unwrap_or_default());
            }
            Letter::Fetch(id, area) => {
                let mut bytes = Vec::new();
                agent
                    .find(id)
                    .ok_or("it asked for data that is not here")?
                    .pack(area, &mut bytes)?;
                from.answer(bytes);
            }
            Letter::Trim(id, area) => _ = agent.trim(id, area),
            Letter::Free(id) => agent.free(id),
            Letter::Answer(answer) => {
                let other = self.dispatcher.answer(from, answer);
                other.into_iter().for_each(|answer| self.lender.answer(from, answer));
            }
            Letter::Cancel(run) => agent.cancel(from.peer, Some(run)),
            Letter::Hunger(units) => self.lender.hear(from.peer, units),
            Letter::Ping(sent) => Letter::Pong(sent, clock::now()).post(from, Haste::Soon),
            Letter::Pong(sent, theirs) => {
                let offset = self.pulse.hear(from, sent, theirs);
                offset.inspect(|&offset| agent.clock_offset.store(offset, Relaxed));
            }
            Letter::Lost(Notice { machine, epoch, cause }) => {
                self.cut(from, (machine, epoch), format!("{} has lost it: {cause}", from.name))?;
            }
            Letter::Summons(Notice { machine, epoch, cause }) => {
                let link = self.cut(from, (machine, epoch), cause)?;
                let former = self.formers.get(&machine).filter(|former| former.epoch() == epoch);
                self.summonses.push((former.cloned().unwrap_or(link), epoch));
            }
            Letter::Witness(about, findings) => self.inquests.hear(from, about, findings),
            Letter::Verdict(about, findings) => self.lender.reclaim(about, findings.has_called),
            Letter::Lives(lives, cause) => self.exchange.hear(from, lives, &cause),
            Letter::Goodbye => self.seat.runtime.close(),
        }
        Ok(())
    }

    /// Cuts the link to a machine in an epoch, on another's word. One that is lost itself has none.
    fn cut(
        &mut self,
        on_word_of: &Link,
        (machine, epoch): (Machine, u32),
        cause: String,
    ) -> Result<Arc<Link>, String> {
        let link = self.link(machine)?;
        if link.epoch() == epoch && on_word_of.loss().is_none() && machine != self.abroad.mesh.own {
            link.cut(cause);
        }
        Ok(link)
    }

    /// A stolen job that was part of the lost machine's may yet make a call, until it has been stopped.
    fn testify(&mut self) {
        let is_due = |(link, _): &mut (Arc<Link>, u32)| !self.agent.has_loot_of(link.peer);
        for (link, epoch) in self.summonses.extract_if(.., is_due) {
            let links = &self.watch.get_mut().links;
            let is_caller =
                |link: &Arc<Link>| link.has_had_calls(self.abroad.atlas.systems_of(link.peer));
            let have_others_called = self.agent.may_have_called() || links.iter().any(is_caller);
            // What a link knew has gone with it, if the machine has come back twice since.
            let has_called = link.epoch() > epoch
                || is_caller(&link)
                || self.agent.has_stolen() && have_others_called;
            let testimony =
                Letter::Witness((link.peer, epoch), Findings { has_called, have_others_called });
            testimony.post(&links[0], Haste::Soon);
        }
    }

    fn lose(&mut self, link: &Arc<Link>) {
        let (cause, runtime) = (link.loss().unwrap_or_default(), &self.seat.runtime);
        if runtime.is_closing() {
            return;
        }
        if link.peer == HOST {
            log(Level::Error, None, format_args!("the host is lost: {cause}"));
            self.abroad.has_lost.store(true, Relaxed);
            return runtime.close();
        }
        // Every machine takes it for lost, or else none does.
        let links = &self.watch.get_mut().links;
        match self.abroad.mesh.own {
            HOST => self.inquests.open(link, links),
            _ => Letter::Lost(link.notice()).post(&links[0], Haste::Soon),
        }
        self.dispatcher.lose(link);
        self.lender.forget(link.peer);
        self.agent.cancel(link.peer, None);
        self.exchange.lose_systems(self.abroad.atlas.systems_of(link.peer), cause);
        if self.is_host() {
            log(Level::Warn, Some(&link.name), format_args!("it is lost: {cause}"));
            self.abroad.has_lost.store(true, Relaxed);
            self.abroad.on_loss.get().inspect(|recall| recall(link.peer));
        }
    }

    fn close(self) {
        let watch = self.watch.into_inner();
        if self.abroad.mesh.own == HOST {
            watch.links[1..].iter().for_each(|link| Letter::Goodbye.post(link, Haste::Now));
        }
        watch.links.iter().for_each(|link| self.agent.cancel(link.peer, None));
        watch.close();
    }
}

struct Tidings<'a> {
    watch: &'a RefCell<Watch>,
    is_busy: bool,
    alarm: Nanos,
    has_waited: Cell<bool>,
}

/// All that it waits for rings its bell, which stays ringing until it has been heard.
impl Events for Tidings<'_> {
    fn has_event(&self) -> bool {
        self.has_waited.get()
    }

    fn alarm(&self) -> Option<Nanos> {
        Some(self.alarm)
    }

    fn is_worth_spinning(&self) -> bool {
        false
    }

    fn block(&self, timeout: Option<Duration>) {
        self.watch.borrow_mut().wait(timeout, self.is_busy);
        self.has_waited.set(true);
    }
}

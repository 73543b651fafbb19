//! The thread that serves a machine's links. It runs no task and no method, and never waits for
//! anything but news, so a machine that is alive always answers.

use std::cell::{Cell, RefCell};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::agent::Agent;
use super::bytes::Blob;
use super::dispatcher::Dispatcher;
use super::lender::Lender;
use super::letter::{Id, Letter};
use super::mesh::{self, Event, Haste, Link, Watch};
use super::pulse::Pulse;
use super::{Abroad, HOST, Machine};
use crate::array::Exchange;
use crate::clock::{self, Nanos};
use crate::log::{Level, log};
use crate::runtime::{Appetite, Events, Seat, or_abort};

pub struct Envoy<'a> {
    seat: Seat,
    abroad: Arc<Abroad>,
    exchange: &'a Exchange,
    watch: RefCell<Watch>,
    agent: Arc<Agent>,
    /// It has work only at the host.
    dispatcher: Dispatcher,
    lender: Lender,
    pulse: Pulse,
    /// The last id that it has given to a job or a stock.
    ids: Id,
    /// How many runs had failed when it last looked over its jobs.
    failures: u32,
}

impl Envoy<'_> {
    /// Serves until the universe closes or, elsewhere than at the host, the host is lost.
    pub fn run(seat: Seat, exchange: &OnceLock<Exchange>) {
        or_abort(|| {
            let (runtime, abroad) = (seat.runtime.clone(), seat.runtime.abroad().clone());
            let agent = Agent::new(runtime.clone(), abroad.clone());
            let mut envoy = Envoy {
                seat,
                exchange: exchange.get().expect("it starts last"),
                watch: RefCell::new(Watch::new(abroad.mesh.clone())),
                dispatcher: Dispatcher::new(runtime.clone(), &abroad),
                lender: Lender::new(agent.clone()),
                pulse: Pulse::new(&abroad),
                agent,
                abroad,
                ids: 0,
                failures: 0,
            };
            while !runtime.is_closing() {
                envoy.step();
            }
            envoy.close();
        });
    }

    fn step(&mut self) {
        for event in self.watch.get_mut().take_events() {
            self.attend(event);
        }
        self.agent.advance();
        let failures = self.seat.runtime.failures();
        if std::mem::replace(&mut self.failures, failures) != failures {
            self.dispatcher.cancel();
            self.lender.cancel();
        }
        let (watch, now) = (self.watch.get_mut(), clock::now());
        let has_more = self.dispatcher.turn(&mut self.seat, &watch.links, &mut self.ids);
        let glance = self.lender.turn(&mut self.seat, &watch.links, &mut self.ids, now);
        let beat = self.pulse.turn(&watch.links, now);
        watch.flush();

        let is_busy = self.dispatcher.is_busy() || self.lender.is_busy() || self.agent.is_busy();
        if has_more || watch.has_events() {
            return watch.wait(Some(Duration::ZERO), true);
        }
        let alarm = glance.map_or(beat, |glance| glance.min(beat));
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
                self.watch.get_mut().replace(&link);
                self.pulse.restart(link.peer);
                self.exchange.rejoin(&self.abroad, &link);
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
            Letter::Job(job) => agent.take_job(from, job, false),
            Letter::Loot(job) => {
                agent.take_job(from, job, true);
                self.lender.fed_by(from.peer);
            }
            Letter::Forward { stock, area, to, copy } => {
                let to = self.link(to)?;
                self.agent.forward(stock, area, to, copy);
            }
            Letter::Stock(id, area) => {
                agent.stock(id, area.map(|area| Blob::of(area, rest)).transpose()?)
            }
            Letter::Fetch(id, area) => {
                let mut bytes = Vec::new();
                agent
                    .find(id)
                    .ok_or("it asked for data that is not here")?
                    .pack(area, &mut bytes)?;
                from.answer(bytes);
            }
            Letter::Trim(id, area) => agent.trim(id, area)?,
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
            Letter::Lost { machine, epoch, cause } => {
                let link = self.link(machine)?;
                let cause = if self.is_host() {
                    format!("{} has lost it: {cause}", from.name)
                } else {
                    cause
                };
                // A machine that is lost itself is no witness.
                if link.epoch() == epoch
                    && from.loss().is_none()
                    && link.peer != self.abroad.mesh.own
                {
                    link.cut(cause);
                }
            }
            Letter::Ended(systems, cause) => self.exchange.lose_systems(systems, &cause),
            Letter::Goodbye => self.seat.runtime.close(),
        }
        Ok(())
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
        let news = Letter::Lost { machine: link.peer, epoch: link.epoch(), cause: cause.into() };
        let links = &self.watch.get_mut().links;
        let told = if self.abroad.mesh.own == HOST { &links[1..] } else { &links[..1] };
        told.iter().for_each(|other| news.post(other, Haste::Soon));

        self.dispatcher.lose(link, cause);
        self.lender.lose(link, cause);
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

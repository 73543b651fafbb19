//! The host's end of one serial line: attaching, carrying bytes, and attaching again.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{ErrorKind, Read, Write};
use std::os::fd::AsFd;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use codelet_core::kernel::Image;
use codelet_objects::serial::{Answer, Lanes, Line, LinkLoss, Session, Terms};
use codelet_objects::{Epoch, Roster};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::device::{Device, Port};
use crate::Error;
use crate::array::{BOOT_TIME, Exchange, match_functions};
use crate::clock::now_as_duration as now;
use crate::log::{Level, log};
use crate::runtime::Bell;

/// The time between tries at a board that is lost.
const PAUSE: Duration = Duration::from_millis(500);

/// How another thread stops the one that serves a tether.
pub struct Stop {
    is_asked: AtomicBool,
    bell: Arc<Bell>,
}

impl Stop {
    pub fn ask(&self) {
        // Release: pairs with `Tether::is_stopping`.
        self.is_asked.store(true, Ordering::Release);
        self.bell.ring();
    }
}

/// Dropping it says goodbye to the board.
pub struct Tether {
    pub stop: Arc<Stop>,
    device: Device,
    /// `None` once it has failed.
    port: Option<Port>,
    line: Line,
    terms: Terms,
    image: &'static Image,
    patience: Option<Duration>,
}

impl Tether {
    /// Attaches to the board that is to be this system of the universe.
    pub fn open(
        device: Device,
        (roster, system): (Roster, u16),
        image: &'static Image,
        patience: Option<Duration>,
    ) -> Result<(Self, Lanes), Error> {
        let refusal = |cause| Error::Placement(format!("cannot open serial:{device}: {cause}"));
        let (port, bell) = (Some(device.open().map_err(refusal)?), Bell::new()?);
        let stop = Arc::new(Stop { is_asked: false.into(), bell: bell.clone() });
        let line = Line::of_host(Box::new(move || bell.ring()));
        let terms = Terms { roster, system, epoch: Epoch::default(), last_region: 0 };
        let mut tether = Self { stop, device, port, line, terms, image, patience };
        match tether.attach() {
            Ok(lanes) => Ok((tether, lanes)),
            Err(cause) => Err(Error::Board { board: format!("serial:{}", tether.device), cause }),
        }
    }

    /// Carries calls until it is stopped, and attaches again whenever the link is lost.
    pub fn serve(mut self, exchange: &Exchange) {
        let system = self.terms.system;
        while let Err(cause) = self.carry(exchange) {
            log(Level::Warn, None, format_args!("lost serial:{}: {cause}", self.device));
            exchange.lose_systems(system..system + 1, &cause);
            self.terms.epoch = self.terms.epoch.next();
            let Some(lanes) = self.attach_again() else { return };
            exchange.reattach(system, self.terms.epoch, lanes, &cause);
            log(Level::Info, None, "attached again");
        }
    }

    fn is_stopping(&self) -> bool {
        // Acquire: pairs with `Stop::ask`, before which the last calls were made.
        self.stop.is_asked.load(Ordering::Acquire)
    }

    fn carry(&mut self, exchange: &Exchange) -> Result<(), String> {
        let system = self.terms.system;
        let own = self.terms.roster.planes_of(system).start;
        while !self.is_stopping() {
            self.step(None)?;
            while let Some(plane) = self.line.session().and_then(Session::take_moved) {
                exchange.answer((if plane == own { 0 } else { system }, plane));
            }
        }
        Ok(())
    }

    fn attach_again(&mut self) -> Option<Lanes> {
        let mut last = String::new();
        while !self.is_stopping() {
            let cause = match self.attach() {
                Ok(lanes) => return Some(lanes),
                Err(cause) => cause,
            };
            self.leave();
            if cause != last && !self.is_stopping() {
                log(Level::Warn, None, format_args!("cannot attach again for now: {cause}"));
            }
            last = cause;
            let until = now() + PAUSE;
            while now() < until && !self.is_stopping() {
                wait(None, &self.stop.bell, Some(until));
            }
        }
        None
    }

    fn attach(&mut self) -> Result<Lanes, String> {
        if self.port.is_none() {
            self.port = Some(self.device.open()?);
        }
        let id = RandomState::new().hash_one(()) as u32;
        let session = self.line.call(id, self.patience, now());
        session.send_letter(&self.terms).map_err(|cause| cause.to_string())?;
        let lanes = session.open_lanes(self.terms.roster.homes().count());
        let deadline = now() + BOOT_TIME + self.patience.unwrap_or_default();
        while now() < deadline && !self.is_stopping() {
            if let Some(theirs) = self.step(Some(deadline))? {
                return match_functions(self.image, &theirs, |_| None).map(|_| lanes);
            }
        }
        Err(LinkLoss::Unanswered.to_string())
    }

    /// Waits for something to do, and moves bytes both ways. Gives the functions that a welcome lists.
    fn step(&mut self, deadline: Option<Duration>) -> Result<Option<Vec<[u64; 2]>>, String> {
        let mut port = &self.port.as_ref().ok_or("the port is closed")?.0;
        let alarm = self.line.alarm().into_iter().chain(deadline).min();
        wait(Some((port, self.line.is_backed_up())), &self.stop.bell, alarm);

        let (mut bytes, mut failure) = ([0; 4096], None);
        let mut size_of = |outcome: std::io::Result<usize>| match outcome {
            Ok(size @ 1..) => size,
            Err(it) if matches!(it.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) => 0,
            Ok(0) => (failure = Some("it has hung up".into()), 0).1,
            Err(cause) => (failure = Some(cause.to_string()), 0).1,
        };
        let size = size_of(port.read(&mut bytes));
        self.line.receive(&bytes[..size], now());
        let mut welcome = None;
        while let Some(answer) = self.line.session().and_then(Session::take_letter) {
            match answer.map_err(|cause| cause.to_string())? {
                Answer::Welcome(functions) => welcome = Some(functions),
                Answer::Refusal(cause) => return Err(format!("the board cannot join: {cause}")),
                Answer::Region(last) => self.terms.last_region = last,
            }
        }
        self.line.transmit(now(), |bytes| size_of(port.write(bytes)));
        if let Some(cause) = failure {
            self.port = None;
            return Err(format!("the port has failed: {cause}"));
        }
        self.line.take_loss().map_or(Ok(welcome), |loss| Err(loss.to_string()))
    }

    /// Sends what is left, and has the board end the session now rather than after its patience.
    fn leave(&mut self) {
        if self.line.session().is_some_and(Session::leave) {
            while self.step(None).is_ok() {}
        }
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        self.leave();
    }
}

/// Blocks until the bell rings, the time has come, or the port has bytes, or room that is wanted.
fn wait(port: Option<(&File, bool)>, bell: &Bell, until: Option<Duration>) {
    let port = port.map(|(port, wants_room)| {
        let room = if wants_room { PollFlags::OUT } else { PollFlags::empty() };
        PollFd::from_borrowed_fd(port.as_fd(), PollFlags::IN | room)
    });
    let mut files = Vec::from_iter(port.into_iter().chain([PollFd::new(bell, PollFlags::IN)]));
    let timeout = until.and_then(|until| Timespec::try_from(until.saturating_sub(now())).ok());
    // After a signal the caller looks round, and waits again.
    let _ = poll(&mut files, timeout.as_ref());
    bell.silence();
}

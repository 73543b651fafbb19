//! Starting units in the place of those that were lost.
//!
//! That happens at once, and the routes to them go straight from one life to the next. Only an array
//! that keeps failing to boot is left down, for ever longer.

use std::sync::Arc;
use std::time::Duration;

use codelet_core::memory::Memory;

use super::Service;
use crate::Error;
use crate::array::Exchange;
use crate::array::link::{Link, Switchboard};
use crate::clock::{self, Nanos};
use crate::data::Window;
use crate::log::{Level, log};

/// How many false starts in a row are followed by another try at once.
const QUICK_TRIES: u32 = 3;
const FIRST_PAUSE: Nanos = 100_000_000;
const LONGEST_PAUSE: Nanos = 60_000_000_000;

#[derive(Default)]
pub struct Restarts {
    /// How many times in a row units have ended before they could serve.
    false_starts: u32,
    /// While the array is down: its last window, and why that was given up.
    remains: Option<(Arc<Switchboard>, String)>,
    /// When it is then tried again.
    pub due: Nanos,
}

impl Restarts {
    pub fn note(&mut self, has_booted: bool) {
        self.false_starts = if has_booted { 0 } else { self.false_starts.saturating_add(1) };
    }

    fn pause(&self) -> Option<Nanos> {
        let doublings = self.false_starts.checked_sub(QUICK_TRIES)?;
        Some((FIRST_PAUSE << doublings.min(16)).min(LONGEST_PAUSE))
    }
}

impl<'a> Service<'a> {
    /// It is there once every array has started, unless the universe is closing instead.
    pub(super) fn await_exchange(&self) -> Option<&'a Exchange> {
        while self.exchange.get().is_none() && !self.seat.runtime.is_closing() {
            std::thread::sleep(Duration::from_millis(1));
        }
        self.exchange.get()
    }

    /// Starts one process again while the others go on, and gives their window.
    pub(super) fn replace_process(&mut self, unit: usize, cause: &str) -> Option<Window> {
        let exchange = self.await_exchange().filter(|_| self.restarts.pause().is_none())?;
        let (link, _) = self.link.as_mut()?;
        let system = link.switchboard.charter.inside.start + unit as u16;
        // First, since the new process reads its epoch as it starts.
        exchange.reopen(&link.switchboard, system..system + 1, cause);
        self.watch.expect_boot(link, unit);
        link.replace_process(unit).ok()?;
        log(Level::Debug, None, format_args!("{cause}, and has been started again"));
        Some(link.port.memory.clone())
    }

    /// Launches units in the place of those behind `old`, unless the array is to stay down for now.
    pub(super) fn relaunch(
        &mut self,
        old: Arc<Switchboard>,
        cause: String,
    ) -> Result<Link<'a>, Error> {
        let error = self.blueprint.array.kind.error(&cause);
        self.restarts.remains = Some((old, cause));
        if self.restarts.pause().is_some() {
            return Err(self.stay_down(error));
        }
        self.launch()
    }

    /// Tries an array that is down again, now.
    pub(super) fn restart(&mut self) -> Result<(), Error> {
        let link = self.launch()?;
        self.welcome(link)
    }

    fn launch(&mut self) -> Result<Link<'a>, Error> {
        let exchange = self.await_exchange().filter(|_| !self.seat.runtime.is_closing());
        let exchange = exchange.ok_or(codelet_objects::CallError::Closed)?;
        let (old, cause) = self.restarts.remains.take().expect("the array is down");
        let (layout, inside) = (self.blueprint.layout, old.charter.inside.clone());
        let launched = Link::launch(self.blueprint, |window| {
            exchange.prepare(window, layout, &old.charter);
            for at in layout.endpoints().map(|endpoint| layout.keepsake(endpoint)) {
                window.publish(at, old.bells.memory.observe(at));
            }
        });
        let board = launched.as_ref().map_or(old, |link| link.switchboard.clone());
        if launched.is_ok() {
            exchange.reopen(&board, inside, &cause);
            log(Level::Debug, None, format_args!("{cause}, and has been started again"));
        }
        self.restarts.remains = Some((board, cause));
        launched.map_err(|error| {
            self.restarts.note(false);
            self.stay_down(error)
        })
    }

    /// Waits for launched units to say what they have, and then gives them jobs.
    pub(super) fn welcome(&mut self, mut link: Link<'a>) -> Result<(), Error> {
        while let Err(error) = link.greet(self.blueprint) {
            self.restarts.note(false);
            link.machine.stop(None);
            let cause =
                if let Error::Board { cause, .. } = error { cause } else { error.to_string() };
            link = self.relaunch(link.switchboard, cause)?;
        }
        self.restarts.remains = None;
        self.install(link);
        Ok(())
    }

    fn stay_down(&mut self, error: Error) -> Error {
        self.restarts.due = clock::now() + self.restarts.pause().unwrap_or(FIRST_PAUSE);
        self.knocks.clear();
        if let Some(((board, cause), exchange)) =
            self.restarts.remains.as_ref().zip(self.exchange.get())
        {
            exchange.lose(board.charter.inside.clone(), cause);
        }
        if self.restarts.false_starts == QUICK_TRIES {
            log(Level::Warn, None, format_args!("cannot be started again for now: {error}"));
        }
        error
    }
}

//! Noticing units that have frozen, and windows that have been written over.
//!
//! The service thread looks twice a second, and only reads while nothing is outstanding.

mod vigil;

use codelet_core::heartbeat::Heart;
use codelet_core::memory::Memory;
use codelet_core::package::Endpoint;
use codelet_core::sleep::Lookout;

use super::{Blame, Loss, Service};
use crate::array::link::Link;
use crate::clock::{self, Nanos};
use vigil::{Health, Vigil};

#[derive(Default)]
pub struct Watch {
    vigil: Vigil,
    /// Whether the image has shown that it sends heartbeats.
    is_promised: bool,
}

fn presence(link: &Link<'_>, unit: usize) -> u32 {
    link.port.memory.observe(link.port.layout.presence(Endpoint::unit(unit)).at)
}

impl Watch {
    pub fn new(units: usize) -> Self {
        Self { vigil: Vigil::new(units), is_promised: false }
    }

    /// Notes that a unit is about to be started again.
    pub fn expect_boot(&mut self, link: &Link<'_>, unit: usize) {
        self.vigil.expect_boot(unit, presence(link, unit));
    }
}

impl Service<'_> {
    /// Whether this unit, or else the first, has got as far as serving.
    pub(super) fn has_booted(&self, unit: Option<usize>) -> bool {
        let unit = unit.unwrap_or(0);
        self.link
            .as_ref()
            .is_some_and(|(link, _)| self.watch.vigil.has_booted(unit, presence(link, unit)))
    }

    /// Returns when it is next to be called.
    #[inline]
    pub(super) fn keep_watch(&mut self, now: Nanos) -> Result<Nanos, Loss> {
        if self.link.is_none() {
            if now >= self.restarts.due {
                // If it fails, it has set another time.
                let _ = self.restart();
            }
            return Ok(self.restarts.due);
        }
        if self.watch.vigil.is_due(now) {
            self.look()?;
        }
        Ok(self.watch.vigil.next_look)
    }

    #[cold]
    fn look(&mut self) -> Result<(), Loss> {
        let Some((link, _)) = &mut self.link else { return Ok(()) };
        // A service thread that is never idle would not find out otherwise.
        link.wait(None, Some(Default::default()));
        if link.has_ended() {
            return Err(Loss::of_ended(link));
        }
        let is_intact = link.port.is_intact()
            && link.switchboard.is_intact()
            && self.exchange.get().is_none_or(|exchange| exchange.agrees_with(&link.switchboard));
        if self.watch.vigil.is_spoilt(!is_intact) {
            return Err("the shared memory has been written over".into());
        }
        let window = &*link.port.memory;
        // The first unit makes the promise before the host hears from the image.
        self.watch.is_promised |= Heart::of(0).beats(window) != 0;
        for unit in (0..link.port.layout.units).filter(|_| self.watch.is_promised) {
            let (endpoint, signs) =
                (Endpoint::unit(unit), [presence(link, unit), Heart::of(unit).beats(window)]);
            let is_asleep =
                Lookout::new(window).sight(link.port.layout.presence(endpoint)).sleep().is_some();
            let is_awaited = || {
                self.jobs.iter().flatten().any(|job| job.sent.is_some() && job.holder == unit)
                    || link
                        .switchboard
                        .has_mail_for(link.switchboard.charter.units().start + unit as u16)
            };
            match self.watch.vigil.judge(unit, signs, || is_asleep && !is_awaited()) {
                Health::Well => {}
                Health::Doubtful => link.port.ring(endpoint),
                Health::Frozen(silence) => {
                    let (name, seconds) = (&self.seat.meter(unit).name, clock::seconds(silence));
                    let cause = format!("{name} froze, with no sign of life for {seconds} s");
                    return Err(Loss { unit: Some(unit), blame: Blame::Outside, cause });
                }
            }
        }
        Ok(())
    }
}

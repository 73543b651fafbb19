//! Noticing units that have frozen, and windows that have been written over.
//!
//! The service thread looks twice a second, and only reads while nothing is outstanding. It counts
//! its looks rather than the time, so a host that has itself been stopped or starved blames no one.

use codelet_core::heartbeat::Heart;
use codelet_core::memory::Memory;
use codelet_core::package::Endpoint;
use codelet_core::sleep::Lookout;

use super::{Blame, Loss, Service};
use crate::array::link::{BOOT_TIME, Link};
use crate::clock::{self, Nanos};

const LOOK: Nanos = 500_000_000;
/// How many looks in a row may find no sign of life.
const MOST_SILENT: u64 = 7;

#[derive(Default)]
pub struct Watch {
    next_look: Nanos,
    pulses: Vec<Pulse>,
    /// Whether the image has shown that it sends heartbeats.
    is_promised: bool,
    /// Whether the last look found the window wrong, as it may be for a moment.
    was_damaged: bool,
}

#[derive(Clone, Default)]
struct Pulse {
    /// The unit's presence and its count of beats at the last look.
    signs: [u32; 2],
    silent_looks: u64,
    /// Its presence when it was started, which changes once it serves.
    at_birth: u32,
}

fn presence(link: &Link<'_>, unit: usize) -> u32 {
    link.port.memory.observe(link.port.layout.presence(Endpoint::unit(unit)).at)
}

impl Watch {
    pub fn new(units: usize) -> Self {
        Self { pulses: vec![Pulse::default(); units], ..Self::default() }
    }

    /// Notes that a unit is about to be started again.
    pub fn expect_boot(&mut self, link: &Link<'_>, unit: usize) {
        self.pulses[unit] = Pulse { at_birth: presence(link, unit), ..Pulse::default() };
    }
}

impl Service<'_> {
    /// Whether this unit, or else the first, has got as far as serving.
    pub(super) fn has_booted(&self, unit: Option<usize>) -> bool {
        let unit = unit.unwrap_or(0);
        self.link
            .as_ref()
            .is_some_and(|(link, _)| presence(link, unit) != self.watch.pulses[unit].at_birth)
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
        if now >= self.watch.next_look {
            self.watch.next_look = now + LOOK;
            self.look()?;
        }
        Ok(self.watch.next_look)
    }

    #[cold]
    fn look(&mut self) -> Result<(), Loss> {
        let Some((link, _)) = &mut self.link else { return Ok(()) };
        // A service thread that is never idle would not find out otherwise.
        link.wait(None, Some(Default::default()));
        if link.has_ended() {
            return Err(Loss::of_ended(link));
        }
        let is_damaged = !(link.port.is_intact() && link.switchboard.is_intact());
        if std::mem::replace(&mut self.watch.was_damaged, is_damaged) && is_damaged {
            return Err("the shared memory has been written over".into());
        }
        let window = &*link.port.memory;
        // The first unit makes the promise before the host hears from the image.
        self.watch.is_promised |= Heart::of(0).beats(window) != 0;
        for (unit, pulse) in
            self.watch.pulses.iter_mut().enumerate().filter(|_| self.watch.is_promised)
        {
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
            if std::mem::replace(&mut pulse.signs, signs) != signs || is_asleep && !is_awaited() {
                pulse.silent_looks = 0;
                continue;
            }
            pulse.silent_looks += 1;
            let is_booting = signs[0] == pulse.at_birth;
            let most = if is_booting { BOOT_TIME.as_nanos() as Nanos / LOOK } else { MOST_SILENT };
            if pulse.silent_looks >= most {
                let (name, seconds) = (&self.seat.meter(unit).name, clock::seconds(most * LOOK));
                let cause = format!("{name} froze, with no sign of life for {seconds} s");
                return Err(Loss { unit: Some(unit), blame: Blame::Outside, cause });
            }
            // One that is only asleep shows that by waking.
            link.port.ring(endpoint);
        }
        Ok(())
    }
}

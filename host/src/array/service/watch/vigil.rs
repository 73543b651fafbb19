//! When to look at an array, and what to make of it. Time and what is seen are arguments.
//!
//! It counts its looks rather than the time, so a host that has itself been stopped or starved blames
//! no one.

use crate::array::link::BOOT_TIME;
use crate::clock::Nanos;

const LOOK: Nanos = 500_000_000;
/// How many looks in a row may find no sign of life.
const MOST_SILENT: u64 = 7;

#[derive(Default)]
pub struct Vigil {
    pub next_look: Nanos,
    pulses: Vec<Pulse>,
    /// Whether the last look found the window wrong, as it may be for a moment.
    was_damaged: bool,
}

/// A unit's presence, and its count of beats.
pub type Signs = [u32; 2];

#[derive(Clone, Default)]
struct Pulse {
    signs: Signs,
    silent_looks: u64,
    /// Its presence when it was started, which changes once it serves.
    at_birth: u32,
}

#[derive(Debug, PartialEq)]
pub enum Health {
    Well,
    /// It may be only asleep, and then shows that when it is rung.
    Doubtful,
    /// It has shown no sign of life for so long.
    Frozen(Nanos),
}

impl Vigil {
    pub fn new(units: usize) -> Self {
        Self { pulses: vec![Pulse::default(); units], ..Self::default() }
    }

    /// Notes that a unit is about to be started again.
    pub fn expect_boot(&mut self, unit: usize, presence: u32) {
        self.pulses[unit] = Pulse { at_birth: presence, ..Pulse::default() };
    }

    pub fn has_booted(&self, unit: usize, presence: u32) -> bool {
        presence != self.pulses[unit].at_birth
    }

    /// Whether to look now.
    #[inline]
    pub fn is_due(&mut self, now: Nanos) -> bool {
        let is_due = now >= self.next_look;
        if is_due {
            self.next_look = now + LOOK;
        }
        is_due
    }

    /// Whether the window is to be given up, now that a look has found it so.
    pub fn is_spoilt(&mut self, is_damaged: bool) -> bool {
        std::mem::replace(&mut self.was_damaged, is_damaged) && is_damaged
    }

    /// Takes one look at a unit. One that sleeps with nothing to do `may_rest`.
    pub fn judge(&mut self, unit: usize, signs: Signs, may_rest: impl FnOnce() -> bool) -> Health {
        let boot_looks = BOOT_TIME.as_nanos() as Nanos / LOOK;
        let most = if self.has_booted(unit, signs[0]) { MOST_SILENT } else { boot_looks };
        let pulse = &mut self.pulses[unit];
        let is_well = std::mem::replace(&mut pulse.signs, signs) != signs || may_rest();
        pulse.silent_looks = if is_well { 0 } else { pulse.silent_looks + 1 };
        match pulse.silent_looks {
            0 => Health::Well,
            looks if looks < most => Health::Doubtful,
            _ => Health::Frozen(most * LOOK),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::array::link::BEAT;

    const MILLISECOND: Nanos = 1_000_000;
    const SECOND: Nanos = 1000 * MILLISECOND;

    /// Moments that fall everywhere between two looks and between two beats.
    fn moments() -> impl Iterator<Item = Nanos> {
        (10 * SECOND..11 * SECOND).step_by(7 * MILLISECOND as usize)
    }

    /// The first time in a minute at which a look finds what `finds` is after.
    fn first(mut finds: impl FnMut(&mut Vigil, Nanos) -> bool) -> Option<Nanos> {
        let mut vigil = Vigil::new(1);
        let mut times = (0..60 * SECOND).step_by(10 * MILLISECOND as usize);
        times.find(|&now| vigil.is_due(now) && finds(&mut vigil, now))
    }

    /// Whether a unit is taken for frozen that is in one kernel, and has been running for so long.
    fn is_frozen(vigil: &mut Vigil, running: Nanos, may_rest: bool) -> bool {
        let beats = (running / BEAT.as_nanos() as Nanos) as u32;
        matches!(vigil.judge(0, [1, beats], || may_rest), Health::Frozen(_))
    }

    #[test]
    fn a_unit_that_freezes_at_work_is_noticed_within_five_seconds() {
        for freeze in moments() {
            let noticed = first(|vigil, now| is_frozen(vigil, now.min(freeze), false)).unwrap();
            assert!((3 * SECOND..5 * SECOND).contains(&(noticed - freeze)), "{freeze}");
        }
    }

    #[test]
    fn one_that_froze_in_its_sleep_is_noticed_within_five_seconds_of_a_call() {
        for call in moments() {
            let noticed = first(|vigil, now| is_frozen(vigil, 0, now < call)).unwrap();
            assert!((3 * SECOND..5 * SECOND).contains(&(noticed - call)), "{call}");
        }
    }

    #[test]
    fn one_that_is_busy_or_idle_for_ever_is_left_alone() {
        assert_eq!(first(|vigil, now| is_frozen(vigil, now, false)), None);
        assert_eq!(first(|vigil, _| is_frozen(vigil, 0, true)), None);
    }

    #[test]
    fn time_for_which_the_host_was_stopped_too_is_not_held_against_a_unit() {
        let mut vigil = Vigil::new(1);
        for hour in 0..3 {
            assert!(vigil.is_due(hour * 3600 * SECOND) && !is_frozen(&mut vigil, 0, false));
        }
    }

    /// An idle host hears of an end at once. One that is never idle finds it with a look.
    #[test]
    fn an_end_or_a_spoilt_window_is_found_within_a_second() {
        for moment in moments() {
            let ended = first(|_, now| now >= moment).unwrap();
            let spoilt = first(|vigil, now| vigil.is_spoilt(now >= moment)).unwrap();
            assert!(ended - moment <= SECOND / 2 && spoilt - moment <= SECOND, "{moment}");
        }
    }
}

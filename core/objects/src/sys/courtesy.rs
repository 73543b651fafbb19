//! Yielding a core while waiting, only where that is quicker than sleeping.
//!
//! A yield lets the awaited thread have this core, at no cost in wake-ups. But if a thread with
//! long work takes it instead, the waiter is away for a whole time slice, whereas a sleeper that is
//! woken would have its core back at once. So after a long yield a thread sleeps instead, for longer
//! each time that it finds the same.

use std::cell::Cell;
use std::thread;
use std::time::{Duration, Instant};

/// A yield that lasts longer was not to a thread that waits in its turn.
const LONG: Duration = Duration::from_micros(500);
const SHORTEST_SPELL: Duration = Duration::from_millis(2);
const LONGEST_SPELL: Duration = Duration::from_millis(512);

/// When a thread last began to shun yielding, and for how long.
#[derive(Clone, Copy)]
struct Spell(Instant, Duration);

impl Spell {
    fn after(last: Option<Self>, left: Instant, back: Instant) -> Self {
        let is_recent = |&Self(start, span): &Self| left < start + 2 * span + 4 * SHORTEST_SPELL;
        let span = last.filter(is_recent).map_or(SHORTEST_SPELL, |Self(_, span)| 4 * span);
        Self(back, span.min(LONGEST_SPELL))
    }
}

/// Lets another thread have this core. Returns `false` if the caller had better sleep.
pub fn give_way() -> bool {
    std::thread_local!(static SPELL: Cell<Option<Spell>> = const { Cell::new(None) });
    let (last, left) = (SPELL.get(), Instant::now());
    if last.is_some_and(|Spell(start, span)| left < start + span) {
        return false;
    }
    thread::yield_now();
    let back = Instant::now();
    if back - left > LONG {
        SPELL.set(Some(Spell::after(last, left, back)));
    }
    back - left <= LONG
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spells_grow_while_the_core_stays_busy_and_start_afresh_after_that() {
        let (mut now, mut last) = (Instant::now(), None::<Spell>);
        let spans = [0, 0, 0, 0, 0, 0, 2000].map(|pause| {
            now += last.map_or(Duration::ZERO, |spell| spell.1) + Duration::from_millis(pause);
            let left = now;
            now += Duration::from_millis(3);
            let spell = Spell::after(last, left, now);
            last.insert(spell).1.as_millis()
        });
        assert_eq!(spans, [2, 8, 32, 128, 512, 512, 2]);
    }
}

//! Heartbeats between machines. They also time each link, and set the host's clock beside this one.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::letter::Letter;
use super::mesh::{Haste, Link};
use super::parley::PATIENCE;
use super::{Abroad, HOST, Machine};
use crate::clock::{self, Nanos};

/// Silence is counted in this machine's own beats. So time for which all were stopped, as by a
/// terminal or a batch system, is not held against any.
const BEATS: u32 = 6;
/// So many beats follow each other at once, so that a link is timed before it has much to carry.
const EARLY: u32 = 4;

pub struct Pulse {
    own: Machine,
    silence: Duration,
    is_lab: bool,
    /// The beats for which each machine has been silent, and whether it has ever spoken.
    missed: Vec<(u32, bool)>,
    next: Nanos,
    /// How many answers each has given.
    answers: Vec<u32>,
    /// The round trip of the sample from which the clocks were last compared, as it has aged.
    best_trip: Nanos,
}

impl Pulse {
    pub fn new(abroad: &Abroad) -> Self {
        let (&Abroad { silence, is_lab, .. }, count) = (abroad, abroad.atlas.machines.len());
        let (own, missed, answers) = (abroad.mesh.own, vec![(0, false); count], vec![0; count]);
        Self { own, silence, is_lab, missed, next: 0, answers, best_trip: Nanos::MAX }
    }

    pub fn restart(&mut self, machine: Machine) {
        (self.missed[usize::from(machine)], self.answers[usize::from(machine)]) = ((0, false), 0);
    }

    /// Beats if that is due, and cuts the links that have been silent. Returns when it next is.
    pub fn turn(&mut self, links: &[Arc<Link>], now: Nanos) -> Nanos {
        if now < self.next {
            return self.next;
        }
        let period = self.silence / BEATS;
        self.next = now + period.as_nanos() as Nanos;
        let is_watched = |link: &Link| self.is_lab || self.own == HOST || link.peer == HOST;
        for (link, (missed, has_spoken)) in links.iter().zip(&mut self.missed) {
            if link.peer == self.own || link.loss().is_some() || !is_watched(link) {
                continue;
            }
            Letter::Ping(now).post(link, Haste::Soon);
            *missed += 1;
            if link.has_spoken.swap(false, Relaxed) {
                (*missed, *has_spoken) = (0, true);
            }
            // One that has yet to speak may be waiting for others to start. Its first beat is at once.
            let (beats, limit) = match *has_spoken {
                true => (*missed + 1, self.silence),
                false => (*missed - 1, self.silence.max(PATIENCE)),
            };
            if self.silence * beats >= limit * BEATS {
                link.cut(format!("it has been silent for {limit:?}"));
            }
        }
        self.next
    }

    /// Takes an answer. Returns what to add to this clock for the host's, if that is now better known.
    pub fn hear(&mut self, link: &Arc<Link>, sent: Nanos, theirs: Nanos) -> Option<i64> {
        let (now, answers) = (clock::now(), &mut self.answers[usize::from(link.peer)]);
        let trip = now.saturating_sub(sent);
        link.note_round_trip(trip);
        *answers = answers.saturating_add(1);
        if *answers < EARLY {
            Letter::Ping(now).post(link, Haste::Soon);
        }
        (link.peer == HOST).then_some(())?;
        // Clocks drift, so an old sample gives way in the end.
        self.best_trip = self.best_trip.saturating_add(self.best_trip / 16).min(trip);
        (self.best_trip == trip).then(|| offset(sent, theirs, now))
    }
}

/// How far ahead a clock is that read `theirs` between two readings of this one. Processes of one
/// machine share theirs, and a guess at the midpoint would show their tasks out of order.
fn offset(sent: Nanos, theirs: Nanos, heard: Nanos) -> i64 {
    match (sent..=heard).contains(&theirs) {
        true => 0,
        false => theirs.wrapping_sub(sent.midpoint(heard)) as i64,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::remote::Mesh;

    /// A node's default, and a rank's.
    #[test]
    fn a_machine_that_falls_silent_is_cut_off_within_five_seconds_and_no_other_is() {
        const STEP: Nanos = 10_000_000;
        let moments = (2_000_000_000..3_000_000_000).step_by(7 * STEP as usize);
        for (seconds, freeze) in moments.flat_map(|freeze| [(3, freeze), (4, freeze)]) {
            let mesh = Mesh::new(HOST, &["host", "a", "b"].map(Arc::from)).unwrap();
            let (links, silence) = (Vec::from_iter(mesh.links()), Duration::from_secs(seconds));
            let (missed, answers) = (vec![(0, false); 3], Vec::new());
            let mut pulse =
                Pulse { own: HOST, silence, is_lab: true, missed, next: 0, answers, best_trip: 0 };
            let cut = (0..1000).map(|step| step * STEP).find(|&now| {
                links[1].has_spoken.fetch_or(now < freeze, Relaxed);
                links[2].has_spoken.store(true, Relaxed);
                pulse.turn(&links, now);
                links[1].loss().is_some()
            });
            let waited = Duration::from_nanos(cut.unwrap() - freeze);
            assert!(silence * 3 / 4 < waited && waited < silence * 21 / 20, "{waited:?}");
            assert_eq!(links[2].loss(), None);
        }
    }

    #[test]
    fn a_slow_answer_does_not_set_one_clock_apart_from_itself() {
        assert_eq!([100, 101, 899, 900].map(|theirs| offset(100, theirs, 900)), [0; 4]);
        assert_eq!([20, 5000].map(|theirs| offset(100, theirs, 900)), [-480, 4500]);
    }
}

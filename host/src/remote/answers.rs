//! Answers that no one is waiting for go to the host together. Each batch wakes an envoy at both
//! ends, and that takes a core from a task.

use std::sync::{Arc, Mutex};

use super::letter::{Answer, Letter, Outcome};
use super::mesh::{Haste, Link};
use crate::clock::{self, Nanos};
use crate::runtime::lock;

const MOST: usize = 32;
const LONGEST: Nanos = 4_000_000;

/// Those that are held, each with its link and when it was given.
#[derive(Default)]
pub struct Answers(Mutex<Vec<(Arc<Link>, Answer, Nanos)>>);

impl Answers {
    /// One that is urgent takes the others along, and each must be once the machine has no jobs.
    pub fn give(&self, to: &Arc<Link>, answer: Answer, is_urgent: impl FnOnce() -> bool) {
        let (held, now) = (&mut *lock(&self.0), clock::now());
        let is_due = !matches!(answer.outcome, Outcome::Done { .. }) || is_urgent();
        held.push((to.clone(), answer, now));
        if is_due || held.len() >= MOST || now >= held[0].2 + LONGEST {
            send(held);
        }
    }

    /// For the envoy, once it has seen whether the machine `has_jobs`. Returns when to call again.
    pub fn send_due(&self, now: Nanos, has_jobs: bool) -> Option<Nanos> {
        let held = &mut *lock(&self.0);
        if held.first().is_some_and(|first| now >= first.2 + LONGEST) {
            send(held);
        }
        // A unit that ends a job has the first chance.
        let since = held.first().map(|first| first.2).or(has_jobs.then_some(now));
        since.map(|since| since + 2 * LONGEST)
    }
}

fn send(held: &mut Vec<(Arc<Link>, Answer, Nanos)>) {
    let mut left = held.len();
    for (link, answer, _) in held.drain(..) {
        left -= 1;
        Letter::Answer(answer).post(&link, if left == 0 { Haste::Now } else { Haste::Soon });
    }
}

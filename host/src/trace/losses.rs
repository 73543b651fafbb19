//! Dividing all the units' time by what they did, or why they did nothing.

use serde::Serialize;

use super::timeline::{Role, Timeline};
use crate::clock::Nanos;

/// The fields add up to the length of the run, times the units.
#[derive(Debug, Default, PartialEq, Serialize)]
pub struct Losses {
    pub running: Nanos,
    /// Before the graph's first task was ready.
    pub planning: Nanos,
    /// While a task was ready for the unit, and data was moving.
    pub moving: Nanos,
    /// While a task was ready for the unit, and no data was moving.
    pub dispatching: Nanos,
    /// While no task was ready for it.
    pub starved: Nanos,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Gauge {
    Running,
    Ready,
    Moving,
    Planning,
}

impl Losses {
    /// `ready` has the time at which each span's task was.
    pub fn of(timeline: &Timeline<'_>, ready: &[Nanos]) -> Self {
        let units = || timeline.tracks.iter().filter(|track| track.role == Role::Unit);
        let mut changes = vec![(timeline.length, Gauge::Running, 0_i8)];
        let mut raise = |gauge, from: Nanos, to: Nanos| {
            changes.extend([(from, gauge, 1), (to, gauge, -1)].into_iter().filter(|_| from < to));
        };
        for &span in units().flat_map(|track| &track.spans) {
            let time = &timeline.times[span];
            raise(Gauge::Ready, ready[span], time.start);
            raise(Gauge::Running, time.start, time.end);
        }
        timeline.arrows.iter().for_each(|(_, _, time)| raise(Gauge::Moving, time.start, time.end));
        let first = timeline.trace.frames.first();
        raise(Gauge::Planning, 0, first.map_or(0, |frame| timeline.within(frame.at)));
        changes.sort_unstable();

        let (mut losses, units) = (Self::default(), units().count() as u64);
        let (mut gauges, mut last) = ([0_i64; 4], 0);
        for (at, gauge, change) in changes {
            if at > last {
                let ([running, ready, moving, planning], time) =
                    (gauges.map(|level| level as u64), at - last);
                let idle = units - running;
                let kept_waiting = idle.min(ready);
                losses.running += running * time;
                *if moving > 0 { &mut losses.moving } else { &mut losses.dispatching } +=
                    kept_waiting * time;
                *if planning > 0 { &mut losses.planning } else { &mut losses.starved } +=
                    (idle - kept_waiting) * time;
            }
            gauges[gauge as usize] += i64::from(change);
            last = at;
        }
        losses
    }
}

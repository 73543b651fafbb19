//! Laying a trace out on tracks, none of which has two things at once.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::ops::Range;
use std::sync::Arc;

use super::Trace;
use crate::clock::Nanos;

#[derive(Clone, Copy, PartialEq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    Unit,
    /// What is not counted among the units: blocking and communication tasks, which run beside a
    /// unit's others, and a caller that only runs closures.
    Spare,
    Manager,
    Memory,
}

pub struct Track {
    pub name: String,
    pub role: Role,
    /// The indices of its spans, in order.
    pub spans: Vec<usize>,
}

/// Times count from the start of the run.
pub struct Timeline<'a> {
    pub trace: &'a Trace,
    pub length: Nanos,
    pub tracks: Vec<Track>,
    /// Each span's.
    pub times: Vec<Range<Nanos>>,
    /// In the order of their starts: each arrow's index, its two tracks and its time.
    pub arrows: Vec<(usize, [usize; 2], Range<Nanos>)>,
}

impl<'a> Timeline<'a> {
    pub fn of(trace: &'a Trace) -> Self {
        let (length, tracks, times, arrows) = Default::default();
        let mut timeline = Self { trace, length, tracks, times, arrows };
        timeline.length = timeline.within(trace.time.end);
        timeline.lay_out_spans();
        timeline.lay_out_arrows();
        timeline
    }

    /// Another machine's clock, or a run that overlaps, may put things a little outside this one.
    pub fn within(&self, time: Nanos) -> Nanos {
        let Range { start, end } = self.trace.time;
        time.clamp(start, end) - start
    }

    fn lay_out_spans(&mut self) {
        let Trace { units, unlisted, spans, .. } = self.trace;
        self.times =
            spans.iter().map(|span| self.within(span.start)..self.within(span.end)).collect();
        let mut of_unit = vec![Vec::new(); units.len()];
        spans.iter().enumerate().for_each(|(index, span)| of_unit[span.unit].push(index));
        for (unit, mut own) in of_unit.into_iter().enumerate() {
            if unit < *unlisted && own.is_empty() {
                continue;
            }
            // The host may hear of several of a unit's tasks at once, but they ran in turn.
            own.sort_by_key(|&span| self.times[span].end);
            let mut next = Nanos::MAX;
            for &span in own.iter().rev() {
                let Range { start, end } = self.times[span];
                let slack = start.saturating_sub(self.within(spans[span].earliest));
                let back = end.saturating_sub(next).min(slack);
                let end = if spans[span].earliest < spans[span].start { next } else { end }
                    .clamp(start - back, end - back);
                (self.times[span], next) = (start - back..end, start - back);
            }

            own.sort_by_key(|&span| self.times[span].start);
            let (first, mut lanes) = (self.tracks.len(), Lanes::default());
            self.add_track(
                &units[unit],
                0,
                if unit < *unlisted { Role::Spare } else { Role::Unit },
            );
            for span in own {
                let lane = lanes.take(self.times[span].clone());
                if first + lane == self.tracks.len() {
                    self.add_track(&units[unit], lane, Role::Spare);
                }
                self.tracks[first + lane].spans.push(span);
            }
        }
    }

    fn lay_out_arrows(&mut self) {
        let mut order = Vec::from_iter(self.trace.arrows.iter().enumerate());
        order.sort_by_key(|(_, arrow)| arrow.start);
        let mut memories: BTreeMap<&Arc<str>, Lanes> = BTreeMap::new();
        let mut ends = Vec::new();
        for (index, arrow) in order {
            let time = self.within(arrow.start)..self.within(arrow.end.max(arrow.start));
            let lane = match arrow.is_steal {
                true => 0,
                false => memories.entry(&arrow.to).or_default().take(time.clone()),
            };
            ends.push([(arrow.is_steal, &arrow.from, 0), (arrow.is_steal, &arrow.to, lane)]);
            self.arrows.push((index, [0; 2], time));
        }

        let mut tracks = BTreeMap::new();
        ends.iter().flatten().for_each(|&end| _ = tracks.insert(end, 0));
        for (&(is_steal, name, lane), track) in &mut tracks {
            // A thread is its own manager.
            let unit = self.tracks.iter().position(|track| is_steal && track.name == **name);
            *track = unit.unwrap_or_else(|| match is_steal {
                true => self.add_track(&format!("{name} manager"), lane, Role::Manager),
                false => self.add_track(&format!("{name} memory"), lane, Role::Memory),
            });
        }
        for ((_, own, _), ends) in self.arrows.iter_mut().zip(ends) {
            *own = ends.map(|end| tracks[&end]);
        }
    }

    fn add_track(&mut self, name: &str, lane: usize, role: Role) -> usize {
        let name = if lane == 0 { name.into() } else { format!("{name} ({})", lane + 1) };
        self.tracks.push(Track { name, role, spans: Vec::new() });
        self.tracks.len() - 1
    }
}

/// Gives each of some times, in the order of their starts, the first lane that is free.
#[derive(Default)]
struct Lanes {
    busy: BinaryHeap<Reverse<(Nanos, usize)>>,
    free: BinaryHeap<Reverse<usize>>,
}

impl Lanes {
    fn take(&mut self, time: Range<Nanos>) -> usize {
        while let Some(&Reverse((end, lane))) = self.busy.peek()
            && end <= time.start
        {
            self.busy.pop();
            self.free.push(Reverse(lane));
        }
        let lane = self.free.pop().map_or(self.busy.len(), |Reverse(lane)| lane);
        self.busy.push(Reverse((time.end, lane)));
        lane
    }
}

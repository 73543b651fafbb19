//! A timeline of one run: recording it, working out where its time went, and writing it.

mod chain;
mod losses;
mod page;
mod perfetto;
mod recorder;
#[cfg(test)]
mod tests;
mod timeline;

use std::io::{self, BufWriter, Write};
use std::ops::Range;
use std::sync::Arc;
use std::time::Instant;

pub use recorder::{Event, Recorder, Tracer};

use crate::clock::{self, Nanos};
use crate::graph::Dot;
use crate::plan::Plan;
use codelet_core::manager::{ClusterId, FrameId};
use timeline::Timeline;

/// One task's time on a unit, by the host's clock.
#[derive(Debug)]
pub struct Span {
    pub task: String,
    /// Its kernel's name, or what else it is.
    pub kind: &'static str,
    /// The unit's index in the trace.
    pub unit: usize,
    pub start: Nanos,
    pub end: Nanos,
    /// How soon it can have started, if `end` is only when the host heard of it.
    pub earliest: Nanos,
    /// Its place in the graph, if that is known.
    pub cluster: Option<ClusterId>,
}

/// Data or work that passed from one place to another.
#[derive(Debug)]
struct Arrow {
    is_steal: bool,
    from: Arc<str>,
    to: Arc<str>,
    /// Bytes, or tasks.
    amount: u64,
    start: Nanos,
    end: Nanos,
}

/// A frame, as it opened.
#[derive(Debug)]
pub struct Opened {
    pub id: FrameId,
    pub plan: Arc<Plan>,
    /// The task that opened it.
    pub parent: Option<ClusterId>,
    /// The task that waits for it.
    pub caller: Option<ClusterId>,
    pub at: Nanos,
}

/// When and where each task of a run ran; see [`Graph::run_traced`](crate::Graph::run_traced).
#[derive(Debug, Default)]
pub struct Trace {
    units: Vec<Arc<str>>,
    /// How many of the first of those only run closures. They get a track only if they have run some.
    unlisted: usize,
    time: Range<Nanos>,
    spans: Vec<Span>,
    arrows: Vec<Arrow>,
    frames: Vec<Opened>,
    /// One moment on both clocks, once a program has given times of its own.
    epoch: Option<(Instant, Nanos)>,
}

impl Trace {
    /// Whether it has no task.
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// Adds work that the program has timed itself, such as a call on an object.
    pub fn add(&mut self, unit: &str, name: &'static str, time: Range<Instant>) {
        let (instant, nanos) = *self.epoch.get_or_insert_with(|| (Instant::now(), clock::now()));
        let [start, end] = [time.start, time.end.max(time.start)].map(|time| {
            let [later, sooner] = [time - instant, instant - time].map(|it| it.as_nanos() as Nanos);
            (nanos + later).saturating_sub(sooner)
        });
        let old = if self.time == (0..0) { start..end } else { self.time.clone() };
        self.time = old.start.min(start)..old.end.max(end);
        let unit = self.units.iter().position(|known| **known == *unit).unwrap_or_else(|| {
            self.units.push(unit.into());
            self.units.len() - 1
        });
        let (task, kind) = (name.into(), name);
        self.spans.push(Span { task, kind, unit, start, end, earliest: start, cluster: None });
    }

    /// Writes the timeline in the Trace Event Format, which Perfetto opens.
    pub fn write(&self, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        perfetto::write(&Timeline::of(self), &mut out)?;
        out.flush()
    }

    /// Writes what each unit did as a chain in DOT, with each `cost` as measured, in microseconds.
    /// It is for a program that has [added](Self::add) its calls, and has no graph to write.
    pub fn write_dot(&self, out: impl Write) -> io::Result<()> {
        let Timeline { tracks, times, .. } = Timeline::of(self);
        let chain = |dot: &mut Dot<_>, spans: &[usize]| {
            let mut last: Option<String> = None;
            for &span in spans {
                let cost =
                    format!(" [cost={}]", (times[span].end - times[span].start) as f64 / 1e3);
                let node = dot.node(&self.spans[span].task, &cost)?;
                last.iter().try_for_each(|last| dot.edge(last, &node))?;
                last = Some(node);
            }
            Ok(())
        };
        let mut tracks = tracks.iter().filter(|track| !track.spans.is_empty());
        Dot::write(out, |dot| {
            tracks.try_for_each(|track| dot.cluster(&track.name, |dot| chain(dot, &track.spans)))
        })
    }

    /// Writes one self-contained web page: the timeline, the critical path, each unit's use, and
    /// where the time was lost.
    pub fn write_page(&self, title: &str, out: impl Write) -> io::Result<()> {
        let mut out = BufWriter::new(out);
        page::write(&Timeline::of(self), title, &mut out)?;
        out.flush()
    }
}

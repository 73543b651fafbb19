//! Taking events down while a run is traced. Otherwise each hook is one test of a flag.

use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

use crossbeam_utils::CachePadded;

use super::{Arrow, Opened, Span, Trace};
use crate::clock::{self, Nanos};
use crate::runtime::lock;

/// What [`Tracer::record`] takes. Times are on the host's clock, and any name gets a track.
#[derive(Clone)]
pub enum Event {
    /// Bytes went from one memory to another, named as in a `LinkReport`.
    Transfer { from: Arc<str>, to: Arc<str>, bytes: u64, time: Range<Nanos> },
    /// A manager took ready work from another, named as in a `SubsystemReport`.
    Steal { from: Arc<str>, to: Arc<str>, tasks: u64, at: Nanos },
}

/// Passes a universe's events to its traced runs. Runs that overlap see each other's.
#[derive(Default)]
pub struct Tracer {
    is_on: AtomicBool,
    recorders: Mutex<Vec<Arc<Recorder>>>,
}

impl Tracer {
    /// The time, if any run is being traced.
    #[inline]
    pub fn now(&self) -> Option<Nanos> {
        self.is_on.load(Relaxed).then(clock::now)
    }

    /// If any run is being traced, adds what `event` makes of the present time.
    #[inline]
    pub fn record(&self, event: impl FnOnce(Nanos) -> Event) {
        if let Some(now) = self.now() {
            self.publish(event(now));
        }
    }

    #[cold]
    fn publish(&self, event: Event) {
        for recorder in &*lock(&self.recorders) {
            lock(&recorder.events).push(event.clone());
        }
    }

    /// Starts to record a run on so many units.
    pub fn start(&self, units: usize) -> Arc<Recorder> {
        let recorder = Arc::new(Recorder::new(units));
        let mut recorders = lock(&self.recorders);
        recorders.push(recorder.clone());
        self.is_on.store(true, Relaxed);
        recorder
    }

    /// Ends the recording of a run. The first `unlisted` of its units only run closures.
    pub fn stop(
        &self,
        recorder: &Arc<Recorder>,
        (units, unlisted): (Vec<Arc<str>>, usize),
        time: Range<Nanos>,
    ) -> Trace {
        let mut recorders = lock(&self.recorders);
        recorders.retain(|other| !Arc::ptr_eq(other, recorder));
        self.is_on.store(!recorders.is_empty(), Relaxed);
        drop(recorders);

        let mut trace = Trace { units, unlisted, time, ..Trace::default() };
        trace.frames.append(&mut lock(&recorder.frames));
        trace.spans = recorder.take_spans();
        for event in lock(&recorder.events).drain(..) {
            let (is_steal, from, to, amount, Range { start, end }) = match event {
                Event::Transfer { from, to, bytes, time } => (false, from, to, bytes, time),
                Event::Steal { from, to, tasks, at } => (true, from, to, tasks, at..at),
            };
            trace.arrows.push(Arrow { is_steal, from, to, amount, start, end });
        }
        trace
    }
}

/// What one run has recorded so far.
#[derive(Default)]
pub struct Recorder {
    /// Each unit's, so that threads do not meet here.
    spans: Box<[CachePadded<Mutex<Vec<Span>>>]>,
    frames: Mutex<Vec<Opened>>,
    events: Mutex<Vec<Event>>,
}

impl Recorder {
    pub fn new(units: usize) -> Self {
        Self { spans: (0..units).map(|_| CachePadded::default()).collect(), ..Self::default() }
    }

    pub fn take_spans(&self) -> Vec<Span> {
        self.spans.iter().flat_map(|spans| std::mem::take(&mut *lock(spans))).collect()
    }

    /// Adds what has been timed on other machines.
    pub fn add(&self, spans: impl Iterator<Item = Span>, events: impl Iterator<Item = Event>) {
        lock(&self.spans[0]).extend(spans);
        lock(&self.events).extend(events);
    }

    pub fn ran(&self, span: Span) {
        lock(&self.spans[span.unit]).push(span);
    }

    pub fn opened(&self, frame: Opened) {
        lock(&self.frames).push(frame);
    }
}

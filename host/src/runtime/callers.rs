//! Running a graph from one of the program's threads.
//!
//! The first seat has no thread of its own. One caller at a time computes there, for every run, and
//! any others wait until their runs are over or the seat is free.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, Mutex};
use std::thread::{self, Thread};
use std::time::Instant;

use codelet_objects::{Plane, sys};

use super::schedule::Prepared;
use super::{Cancel, Run, Runtime, Schedule, Worker, lock};
use crate::graph::Tasks;
use crate::{Error, Report, Trace, clock};

pub struct RunOptions<'a> {
    pub cancel: Option<&'a Cancel>,
    pub deadline: Option<Instant>,
    pub trace: Option<&'a mut Trace>,
}

/// The first seat while it is free, and those who wait for it.
pub struct Callers(Mutex<(Option<Box<Worker>>, Vec<Thread>)>);

impl Callers {
    pub fn new(first: Option<Worker>) -> Self {
        Self(Mutex::new((first.map(Box::new), Vec::new())))
    }

    pub fn run(
        &self,
        runtime: &Arc<Runtime>,
        plane: &Plane,
        tasks: &mut Tasks<'_>,
        schedule: &mut Schedule,
        RunOptions { cancel, deadline, trace }: RunOptions<'_>,
    ) -> Result<Report, Error> {
        if sys::is_plane() {
            return Err(Error::WaitInTask);
        }
        tasks.check_whole()?;
        let start = clock::now();
        let before = runtime.read_meters(start);
        let prepared = schedule.prepare(runtime, tasks, trace.is_some(), false)?;

        let spans = trace.is_some().then(|| runtime.tracer().start(runtime.meters.len()));
        let run = Arc::new(Run::new(runtime.meters.len(), spans));
        cancel.inspect(|cancel| cancel.enlist(runtime, &run));
        let outcome = with_deadline(runtime, &run, deadline, || {
            self.see_through(runtime, plane, tasks, prepared, &run)
        });
        cancel.inspect(|cancel| cancel.discharge(&run));

        let end = clock::now();
        let after = runtime.read_meters(end);
        let report = runtime.report(&run, &before, &after, end - start);
        if let (Some(trace), Some(spans)) = (trace, &run.spans) {
            let units = runtime.unit_names();
            let unlisted = usize::from(!runtime.has_threads);
            runtime.trace_jobs(&run, spans, [start, end]);
            *trace = runtime.tracer().stop(spans, (units, unlisted), start..end);
        }
        outcome?;
        if let Some(error) = lock(&run.error).take() {
            return Err(error);
        }
        schedule.learn(runtime.effort(&after).since(runtime.effort(&before)));
        Ok(report)
    }

    fn see_through(
        &self,
        runtime: &Runtime,
        plane: &Plane,
        tasks: &mut Tasks<'_>,
        prepared: Prepared,
        run: &Arc<Run>,
    ) {
        let mut worker = lock(&self.0).0.take();
        runtime.run_root(tasks, prepared, run, worker.is_some().then_some(0), || {
            while worker.is_none() && !run.is_over() {
                worker = self.take_seat_or_queue();
                if worker.is_none() {
                    thread::park();
                }
            }
            worker.iter_mut().for_each(|worker| worker.attend(run, plane));
        });
        if worker.is_some() {
            let (seat, waiting) = &mut *lock(&self.0);
            *seat = worker;
            waiting.drain(..).for_each(|thread| thread.unpark());
        }
    }

    fn take_seat_or_queue(&self) -> Option<Box<Worker>> {
        let (seat, waiting) = &mut *lock(&self.0);
        let own = thread::current();
        if seat.is_none() && waiting.iter().all(|other| other.id() != own.id()) {
            waiting.push(own);
        }
        seat.take()
    }
}

/// The caller may be deep in a task when the time comes, so another thread keeps it.
fn with_deadline(
    runtime: &Runtime,
    run: &Run,
    deadline: Option<Instant>,
    body: impl FnOnce(),
) -> Result<(), Error> {
    let expire = || runtime.fail(run, Error::Cancelled { at_deadline: true });
    match deadline.map(|deadline| deadline.checked_duration_since(Instant::now())) {
        None => body(),
        Some(None) => (expire(), body()).1,
        Some(Some(time)) => thread::scope(|scope| {
            let (_running, ended) = mpsc::channel::<()>();
            let keep = move || {
                (ended.recv_timeout(time) == Err(RecvTimeoutError::Timeout) && !run.is_over())
                    .then(expire)
            };
            let timer = thread::Builder::new().name("deadline".into()).spawn_scoped(scope, keep);
            timer.map(|_| body()).map_err(|cause| {
                Error::System(format!("cannot start a thread for the deadline: {cause}"))
            })
        })?,
    }
    Ok(())
}

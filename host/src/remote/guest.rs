//! Running one job on this machine's own runtime.

use std::sync::Arc;

use codelet_core::area::Area;
use codelet_core::buffer::Mode;
use serde_bytes::ByteBuf;

use super::bytes::Blob;
use super::letter::{Id, Job, Loan, Outcome, Source};
use super::tally::within;
use crate::Error;
use crate::graph::Tasks;
use crate::runtime::{Run, Runtime};

/// Where a loan's bytes are.
enum Berth {
    Nowhere,
    Shared(Arc<Blob>),
    Own(Blob),
}

/// How a job has ended, and the stocks that it has made.
pub struct Ending {
    pub outcome: Outcome,
    pub stocks: Vec<(Id, Blob)>,
}

/// A job whose data is in place.
pub struct Visit {
    berths: Vec<Berth>,
    loans: Vec<Loan>,
    /// The stock that its result becomes.
    mark: Option<Id>,
}

impl Visit {
    /// Starts a job as `run`, and has `then` called once, when it has ended. `find` gives its stocks.
    pub fn start(
        runtime: &Arc<Runtime>,
        job: Job,
        find: &dyn Fn(Id) -> Arc<Blob>,
        run: &Arc<Run>,
        then: impl FnOnce(Ending, &Run) + Send + 'static,
    ) {
        match Self::prepare(runtime, job, find) {
            Ok((visit, tasks)) => {
                runtime.host(tasks, run, |result, run| then(visit.end(result), run))
            }
            Err(cause) => {
                runtime.finish(run);
                then(Ending::of(Outcome::Declined(cause)), run);
            }
        }
    }

    fn prepare(
        runtime: &Runtime,
        job: Job,
        find: &dyn Fn(Id) -> Arc<Blob>,
    ) -> Result<(Self, Tasks<'static>), String> {
        let function = runtime.image.index_of(job.kernel).ok_or("this image lacks its kernel")?;
        let mut values = Vec::new();
        for part in &job.values {
            match part {
                Source::Bytes(bytes) => values.extend_from_slice(bytes),
                Source::Stock(id) => find(*id).pack_all(&mut values),
            }
        }
        let berths = job.loans.iter().map(|loan| berth(loan, find));
        let berths = berths.collect::<Result<Vec<_>, _>>()?;
        let loans = job.loans.iter().zip(&berths).map(|(Loan { mode, area, .. }, berth)| {
            let rows = match berth {
                Berth::Nowhere => None,
                Berth::Shared(blob) => Some(blob.rows(*area)?),
                Berth::Own(blob) => Some(blob.rows(*area)?),
            };
            Ok((*mode, *area, rows))
        });
        let loans = loans.collect::<Result<Vec<_>, String>>()?;
        let rules = (job.pin.map(|place| runtime.pin_here(&place)).transpose()?, job.priority);
        // SAFETY: the visit keeps the rows until the tasks have been dropped. Those that are written
        // are its own, and it leaves them alone until then.
        let tasks = unsafe { Tasks::of_job(runtime, function, values, &loans, rules) }?;
        let mark = job.is_followed.then_some(job.id);
        Ok((Self { berths, loans: job.loans, mark }, tasks))
    }

    fn end(self, result: Result<Vec<u8>, Error>) -> Ending {
        let outcome = match result {
            Ok(result) => return self.succeed(result),
            Err(Error::Cancelled { .. }) => Outcome::Skipped,
            Err(Error::TaskFailed { task, unit, cause }) => {
                Outcome::Failed { within: within(&task), unit, cause }
            }
            Err(Error::BadTask { cause, .. }) => Outcome::Declined(cause),
            Err(other) => Outcome::failure(other.to_string()),
        };
        Ending::of(outcome)
    }

    fn succeed(self, result: Vec<u8>) -> Ending {
        let (mut returned, mut stocks) = (Vec::new(), Vec::new());
        for (loan, berth) in self.loans.iter().zip(self.berths) {
            let Berth::Own(blob) = berth else { continue };
            if loan.is_returned {
                let mut bytes = Vec::new();
                blob.pack_all(&mut bytes);
                returned.push(ByteBuf::from(bytes));
            }
            stocks.extend(loan.stock.map(|id| (id, blob)));
        }
        if let Some(id) = self.mark {
            match Blob::of(Area::of(1, result.len() as u64), &result) {
                Ok(mark) => stocks.push((id, mark)),
                Err(cause) => return Ending::of(Outcome::failure(cause)),
            }
        }
        Ending { outcome: Outcome::Done { result: result.into(), returned }, stocks }
    }
}

/// What is only read is used where it lies, if that is one place. All else is put together.
fn berth(loan: &Loan, find: &dyn Fn(Id) -> Arc<Blob>) -> Result<Berth, String> {
    match (loan.mode, &loan.pieces[..]) {
        (Mode::End | Mode::Scratch, _) => Ok(Berth::Nowhere),
        (mode, [(area, Source::Stock(id))]) if !mode.writes() && *area == loan.area => {
            Ok(Berth::Shared(find(*id)))
        }
        (mode, pieces) => {
            let supplied = pieces.iter().fold(0, |sum, (area, _)| area.bytes().saturating_add(sum));
            let is_covered = mode == Mode::Overwrite || supplied == loan.area.bytes();
            let mut blob = if is_covered { Blob::unwritten } else { Blob::zeroed }(loan.area)?;
            pieces.iter().try_for_each(|(area, source)| match source {
                Source::Bytes(bytes) => blob.unpack(*area, bytes),
                Source::Stock(id) => blob.copy_from(&find(*id), *area),
            })?;
            Ok(Berth::Own(blob))
        }
    }
}

impl Ending {
    pub fn of(outcome: Outcome) -> Self {
        Self { outcome, stocks: Vec::new() }
    }
}

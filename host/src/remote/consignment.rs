//! A ticket's task as a job for another machine, and what its answer makes of the ticket.

use std::sync::Arc;

use codelet_core::buffer::Mode;
use codelet_core::job::Stage;
use codelet_core::kernel::{Function, Service};
use foldhash::HashSet;
use serde_bytes::ByteBuf;

use super::bytes::{pack, unpack};
use super::letter::{Id, Job, Letter, Loan, Outcome, Source};
use super::mesh::{Haste, Link};
use crate::Error;
use crate::graph::{Body, KernelCall, Record, Word};
use crate::runtime::{Runtime, Ticket};

pub fn kernel_of(ticket: &Ticket) -> (Record<'_>, KernelCall<'_>) {
    let record = ticket.tasks().record(ticket.task());
    let Body::Kernel(call) = record.body else { unreachable!("only kernels leave their machine") };
    (record, call)
}

/// Whether a task needs what its buffer holds. A procedure takes along what it passes on.
pub fn is_read(mode: Mode) -> bool {
    matches!(mode, Mode::Read | Mode::Write | Mode::PassRead | Mode::PassWrite)
}

/// Whether anything comes of a loan.
pub fn is_written(mode: Mode) -> bool {
    mode.writes() && mode != Mode::Scratch
}

/// A job with no dependencies. `awaited` gives the stock of a result that is not here yet.
///
/// # Safety
/// Every other result that the task awaits has been written.
pub unsafe fn job_of(
    runtime: &Runtime,
    ticket: &Ticket,
    id: Id,
    loans: Vec<Loan>,
    mut awaited: impl FnMut(Word) -> Option<Id>,
) -> Job {
    let ((record, call), tasks) = (kernel_of(ticket), ticket.tasks());
    let (mut values, mut from) = (Vec::new(), 0);
    let inline = |bytes: &[u8]| Source::Bytes(ByteBuf::from(bytes));
    for (&word, &at) in record.uses.iter().zip(call.holes) {
        values.push(inline(&call.values[std::mem::replace(&mut from, at as usize)..at as usize]));
        // SAFETY: the caller's.
        values.push(
            awaited(word).map_or_else(|| inline(unsafe { tasks.result(word) }), Source::Stock),
        );
    }
    values.push(inline(&call.values[from..]));
    Job {
        id,
        run: ticket.run().number(),
        kernel: runtime.image.functions[call.function].fingerprint,
        values,
        loans,
        after: Vec::new(),
        lineage: Vec::new(),
        pin: tasks.rules_of(ticket.task()).and_then(|rules| rules.place.clone()),
        priority: ticket.priority(),
        is_followed: false,
        is_awaited: true,
        is_traced: ticket.run().is_traced(),
    }
}

/// A loan that takes its bytes along, and brings back what is written.
///
/// # Safety
/// The ticket's task is ready, and this is one of its loans.
pub unsafe fn whole_loan(ticket: &Ticket, word: Word) -> Result<Loan, String> {
    let (store, mode, mut pieces) = (&ticket.tasks().store, word.mode(), Vec::new());
    let area = if mode == Mode::End { Default::default() } else { store.extent(word).1 };
    if is_read(mode) {
        store.spot(word).bring_home(Mode::Read)?;
        let mut bytes = Vec::new();
        // SAFETY: the task may read them.
        unsafe { pack(store.rows(word), &mut bytes) };
        pieces.push((area, Source::Bytes(bytes.into())));
    }
    Ok(Loan { mode, area, pieces, stock: None, is_returned: is_written(mode) })
}

/// Ends a ticket's task, and returns whether it has succeeded. `returned` names the loans that the
/// answer brings back.
///
/// # Safety
/// All that the task depends on has ended.
pub unsafe fn settle(
    runtime: &Runtime,
    ticket: &Ticket,
    machine: &str,
    outcome: Outcome,
    mut returned: impl Iterator<Item = Word>,
) -> bool {
    let Outcome::Done { result, returned: bytes } = outcome else {
        return (fail(runtime, ticket, machine, outcome), false).1;
    };
    let (tasks, mut bytes) = (ticket.tasks(), bytes.into_iter());
    // SAFETY: the task writes these rows and its result, and the caller vouches for its turn.
    let outcome = unsafe {
        let mut keep =
            |word| unpack(&bytes.next().unwrap_or_default(), tasks.rows_to_replace(word)?);
        returned.try_for_each(&mut keep).map(|()| tasks.set_result(ticket.task(), &result))
    };
    outcome.map_err(|cause| fail(runtime, ticket, machine, Outcome::failure(cause))).is_ok()
}

/// Fails a ticket's run for an outcome that is no success, unless it has failed already.
pub fn fail(runtime: &Runtime, ticket: &Ticket, machine: &str, outcome: Outcome) {
    let (within, unit, cause) = match outcome {
        _ if ticket.is_void() => return,
        Outcome::Failed { within, unit, cause } => (within, unit, cause),
        Outcome::Declined(cause) => (String::new(), String::new(), cause),
        _ => (String::new(), String::new(), "its data did not reach it".into()),
    };
    let unit = if unit.is_empty() { machine.into() } else { unit };
    runtime.fail(ticket.run(), Error::TaskFailed { task: ticket.name() + &within, unit, cause });
}

/// Why a task that may have run must not run again, if it must not.
pub fn why_not_repeated(
    runtime: &Runtime,
    ticket: &Ticket,
    may_have_called: bool,
) -> Option<&'static str> {
    let has_effects = |function: &Function| matches!(function.service, Service::Kernel(traits) if traits.has_effects);
    let traits = kernel_of(ticket).1.traits;
    let runs_others = traits.spawns || traits.may_delegate;
    if !runtime.abroad().is_lab {
        Some("a job cannot go on without a rank")
    } else if ticket.latest_recall() == Stage::Waiting {
        Some("a pinned or limited task is never run twice")
    } else if traits.has_effects || runs_others && runtime.image.functions.iter().any(has_effects) {
        Some("it may have had effects")
    } else {
        may_have_called.then_some("it may have made calls")
    }
}

impl Outcome {
    /// A failure that no unit is to blame for.
    pub fn failure(cause: String) -> Self {
        Self::Failed { within: String::new(), unit: String::new(), cause }
    }

    pub fn lost(link: &Link, reason: &str) -> Self {
        let cause = link.loss().unwrap_or_default();
        Self::failure(format!("{} was lost ({cause}), and {reason}", link.name))
    }
}

/// Tells each machine once of each failed run that it has jobs of. A cancellation must not overtake
/// a job, so `send` is the way that they went.
pub fn cancel<'a>(
    jobs: impl Iterator<Item = (&'a Ticket, &'a Arc<Link>)>,
    send: fn(&Letter, &Arc<Link>, Haste),
) {
    let mut told = HashSet::default();
    for (ticket, link) in jobs.filter(|(ticket, _)| ticket.is_void()) {
        if told.insert((ticket.run().number(), link.peer)) {
            send(&Letter::Cancel(ticket.run().number()), link, Haste::Soon);
        }
    }
}

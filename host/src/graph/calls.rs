//! Tasks that wait on no unit: for a call on an object, or for a transfer that they have started.

use std::future::Future;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};

use codelet_core::call::TaskId;
use codelet_core::kernel::Outcome;
use codelet_objects::{CallError, Pending};

use super::Graph;
use super::access::{Access, Loan};
use crate::runtime::{Ending, Stop, Suspension};

/// Takes a result, or says how the task is to end for now.
fn poll<R>(pending: &mut Pending<R>) -> Result<Result<R, CallError>, Ending> {
    let until = Arc::<Suspension>::default();
    match Pin::new(pending).poll(&mut Context::from_waker(&Waker::from(until.clone()))) {
        Poll::Ready(result) => Ok(result),
        Poll::Pending => Err(Some(Box::new(Stop::Suspended(until)))),
    }
}

fn conclude<R, O: Outcome>(result: Result<R, CallError>, finish: impl FnOnce(R) -> O) -> Ending {
    match result {
        Ok(value) => Stop::after(finish(value)),
        Err(error) => Stop::after(Err(error)),
    }
}

impl<'env> Graph<'env> {
    /// Adds a task that makes a call with `start`, and gives its result to `finish`. No unit waits
    /// in between. Both borrow `access`, and a failed call fails the task.
    pub fn call<A: Access + 'env, R: Send + 'env, O: Outcome>(
        &mut self,
        access: A,
        mut start: impl FnMut(Loan<'_, A>) -> Pending<R> + Send + 'env,
        mut finish: impl FnMut(R, Loan<'_, A>) -> O + Send + 'env,
    ) -> TaskId {
        let mut waiting: Option<Pending<R>> = None;
        let task = self.add_borrower(access, [], move |mut loans, firing| {
            let started = waiting.take();
            firing.go_on()?;
            let mut pending = started.unwrap_or_else(|| start(loans.take()));
            match poll(&mut pending) {
                Ok(result) => conclude(result, |value| finish(value, loans.take())),
                Err(ending) => (waiting = Some(pending), ending).1,
            }
        });
        self.tasks.make_resumable(task)
    }

    /// Adds a task that waits, on no unit, for a call that has been made already, and gives its
    /// result to `store`. Later runs find `access` as it was left, or fail as this one did.
    pub fn input<A: Access + 'env, R: Send + 'env, O: Outcome>(
        &mut self,
        pending: Pending<R>,
        access: A,
        store: impl FnOnce(R, Loan<'_, A>) -> O + Send + 'env,
    ) -> TaskId {
        let (mut waiting, mut failure) = (Some((pending, store)), None::<String>);
        self.tasks.can_defer = true;
        self.add_borrower(access, [], move |mut loans, _| {
            let Some((mut pending, store)) = waiting.take() else {
                return Stop::after(failure.as_ref().map_or(Ok(()), Err));
            };
            let result = match poll(&mut pending) {
                Ok(result) => result,
                Err(ending) => return (waiting = Some((pending, store)), ending).1,
            };
            failure = Some("it panicked in an earlier run".into());
            let ending = conclude(result, |value| store(value, loans.take()));
            failure = if let Some(Stop::Failed(cause)) = ending.as_deref() {
                Some(cause.clone())
            } else {
                None
            };
            ending
        })
    }

    /// Adds a communication task, such as a DMA transfer or a read from a socket. `start` begins it,
    /// and `status` is then asked until it is ready, while the units do other work. Neither may
    /// block. If the run fails or is cancelled meanwhile, what `start` made is dropped before the
    /// run returns.
    pub fn communicate<A: Access + 'env, S: Send + 'env, O: Outcome>(
        &mut self,
        access: A,
        mut start: impl FnMut(Loan<'_, A>) -> S + Send + 'env,
        mut status: impl FnMut(&mut S, Loan<'_, A>) -> Poll<O> + Send + 'env,
    ) -> TaskId {
        let mut under_way: Option<S> = None;
        let task = self.add_borrower(access, [], move |mut loans, firing| {
            let started = under_way.take();
            firing.go_on()?;
            let mut state = started.unwrap_or_else(|| start(loans.take()));
            match status(&mut state, loans.take()) {
                Poll::Ready(outcome) => Stop::after(outcome),
                Poll::Pending => (under_way = Some(state), Some(Box::new(Stop::Unfinished))).1,
            }
        });
        self.tasks.make_resumable(task)
    }
}

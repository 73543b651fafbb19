//! The result of a call, which may be yet to come.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::any::Any;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};
use core::time::Duration;

use crate::error::Unused;
use crate::route::{Claim, Either, Packed};
use crate::task::{self, Promise};
use crate::{CallError, Directory, Fault, sys};

/// The result of a call, which may be yet to come: wait for it, poll it, `.await` it, or continue
/// with [`then`](Self::then).
///
/// The call goes ahead if this is dropped. Should it then fail, that is logged.
pub struct Pending<R>(Packed<R, Other<R>>);

enum Other<R> {
    /// The call was never made, or has come back with its arguments.
    Refused(Refusal),
    Promised(Arc<Promise<R>>),
}

struct Refusal {
    /// `None` once the program has been told.
    error: Option<CallError>,
    arguments: Unused,
}

impl Drop for Refusal {
    fn drop(&mut self) {
        if let Some(error) = self.error.as_ref().filter(|_| self.arguments.is_some()) {
            sys::warn_unheard(error);
        }
    }
}

impl<R> Pending<R> {
    #[inline(always)]
    pub(crate) fn claimed(claim: Claim<R>) -> Self {
        Self(Packed::new(Either::Claim(claim)))
    }

    #[cold]
    pub(crate) fn refused(error: CallError, arguments: impl Any + Send) -> Self {
        let refusal = Refusal { error: Some(error), arguments: Unused::new(arguments) };
        Self::of(Other::Refused(refusal))
    }

    pub(crate) fn promised(promise: Arc<Promise<R>>) -> Self {
        Self::of(Other::Promised(promise))
    }

    fn of(other: Other<R>) -> Self {
        Self(Packed::new(Either::Other(Box::new(other))))
    }

    /// Waits for the result. A method or a task cannot wait, and gets an error at once.
    #[inline(always)]
    pub fn wait(self) -> Result<R, CallError> {
        let result = self.take_plain_or(Self::wait_to_end);
        result.map_err(|fault| fault.error)
    }

    #[inline(always)]
    fn take_plain_or(self, otherwise: impl FnOnce(Self) -> Result<R, Fault>) -> Result<R, Fault> {
        let rest = match self.0.unpack() {
            Either::Claim(claim) if !sys::is_plane() => match claim.take_plain() {
                Ok(result) => return result,
                Err(claim) => Self::claimed(claim),
            },
            either => Self(Packed::new(either)),
        };
        otherwise(rest)
    }

    #[inline(never)]
    fn wait_to_end(mut self) -> Result<R, Fault> {
        if !sys::is_plane() {
            self.with(|either| {
                if let Either::Claim(claim) = either {
                    claim.spin();
                }
            });
        }
        self.take_plain_or(|mut pending| Ok(pending.wait_for(None)?))
    }

    fn with<T>(&mut self, access: impl FnOnce(&mut Either<R, Other<R>>) -> T) -> T {
        let mut either = self.0.take();
        let outcome = access(&mut either);
        self.0 = Packed::new(either);
        outcome
    }

    /// Waits no longer than `timeout`. After [`CallError::TimedOut`] it can be waited for again.
    pub fn wait_timeout(&mut self, timeout: Duration) -> Result<R, CallError> {
        self.wait_for(Some(timeout))
    }

    /// Like [`wait_timeout`](Self::wait_timeout), up to a point in time.
    #[cfg(not(target_os = "none"))]
    pub fn wait_deadline(&mut self, deadline: std::time::Instant) -> Result<R, CallError> {
        self.wait_timeout(deadline.saturating_duration_since(std::time::Instant::now()))
    }

    /// Takes the result if it has come. It can be taken once. After a [`CallError::HeapFull`] for the
    /// result itself, this asks for it again, as every other way of taking it does.
    #[inline]
    pub fn try_take(&mut self) -> Option<Result<R, CallError>> {
        self.take(None)
    }

    /// If the call was refused, as when a queue or a heap is full, gives back the arguments other
    /// than slices, as a tuple. The owner's refusal must have been taken first.
    pub fn take_arguments<A: Any>(&mut self) -> Option<A> {
        self.with(|either| match either {
            Either::Other(other) => match &mut **other {
                Other::Refused(refusal) => refusal.arguments.take(),
                Other::Promised(_) => None,
            },
            _ => None,
        })
    }

    fn wait_for(&mut self, timeout: Option<Duration>) -> Result<R, CallError> {
        self.try_wait(timeout).unwrap_or_else(|| {
            let directory = self.directory();
            self.with(|either| match either {
                Either::Claim(claim) => claim.mark_overdue(),
                _ => directory.iter().for_each(Directory::mark_awaited_overdue),
            });
            Err(CallError::TimedOut)
        })
    }

    fn directory(&mut self) -> Option<Directory> {
        self.with(|either| match either {
            Either::Claim(claim) => claim.directory(),
            Either::Other(other) => match &**other {
                Other::Promised(promise) => promise.directory.upgrade(),
                Other::Refused(_) => None,
            },
            Either::Neither => None,
        })
    }

    /// Forgets who was last waiting for it.
    pub(crate) fn stop_waiting(&mut self) {
        self.with(|either| {
            if let Either::Claim(claim) = either {
                claim.forget_waker();
            }
        });
    }

    /// Waits without that counting as giving up on the call.
    pub(crate) fn wait_quietly(&mut self, timeout: Duration) -> Result<R, CallError> {
        self.try_wait(Some(timeout)).unwrap_or(Err(CallError::TimedOut))
    }

    fn try_wait(&mut self, timeout: Option<Duration>) -> Option<Result<R, CallError>> {
        if sys::is_plane() {
            return Some(Err(CallError::WaitInMethod));
        }
        sys::wait_for(timeout, &mut |waker| self.take(waker))
    }

    fn take(&mut self, waker: Option<&Waker>) -> Option<Result<R, CallError>> {
        let taken = || CallError::invalid("the call's result has been taken already");
        let (result, rest) = match self.0.take() {
            Either::Claim(claim) => match claim.take(waker) {
                Ok(Ok(value)) => (Some(Ok(value)), Either::Neither),
                Ok(Err(fault)) => {
                    let refusal = Refusal { error: None, arguments: fault.arguments };
                    let rest = sys::in_runtime(|| Box::new(Other::Refused(refusal)));
                    (Some(Err(fault.error)), Either::Other(rest))
                }
                Err((claim, shortage)) => (shortage.map(Err), Either::Claim(claim)),
            },
            Either::Other(mut other) => match &mut *other {
                Other::Refused(refusal) => {
                    (Some(Err(refusal.error.take().unwrap_or_else(taken))), Either::Other(other))
                }
                Other::Promised(promise) => match promise.take(waker) {
                    None => (None, Either::Other(other)),
                    result => (result, Either::Neither),
                },
            },
            Either::Neither => (Some(Err(taken())), Either::Neither),
        };
        self.0 = Packed::new(rest);
        result
    }
}

impl<R: Send + 'static> Pending<R> {
    /// Continues with a further call once the result has come, without waiting for it.
    ///
    /// `next` runs as a method does: on this plane, or on the first thread for a program thread. It
    /// goes ahead if what this returns is dropped. An error skips it, and is passed on.
    pub fn then<F, S>(mut self, next: impl FnOnce(R) -> F + Send + 'static) -> Pending<S>
    where
        F: Future<Output = Result<S, CallError>> + Send + 'static,
        S: Send + 'static,
    {
        if let Some(directory) = self.directory() {
            return task::spawn(&directory, async move { next(self.await?).await });
        }
        if let Either::Other(other) = self.0.unpack()
            && let Other::Refused(refusal) = *other
        {
            return Pending::of(Other::Refused(refusal));
        }
        Pending::refused(CallError::Closed, ())
    }

    /// Like [`then`](Self::then), for a step that makes no call to wait for.
    pub fn map<S: Send + 'static>(self, next: impl FnOnce(R) -> S + Send + 'static) -> Pending<S> {
        self.then(|value| core::future::ready(Ok(next(value))))
    }
}

impl<R> Future for Pending<R> {
    type Output = Result<R, CallError>;

    fn poll(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        #[cfg(not(any(target_os = "none", loom)))]
        this.with(|either| {
            if let Either::Claim(claim) = either {
                claim.spin_if_promising();
            }
        });
        this.take(Some(context.waker())).map_or(Poll::Pending, Poll::Ready)
    }
}

impl<R> core::fmt::Debug for Pending<R> {
    fn fmt(&self, f: &mut core::fmt::Formatter<'_>) -> core::fmt::Result {
        f.debug_struct("Pending").finish_non_exhaustive()
    }
}

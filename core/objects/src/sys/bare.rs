//! Bare metal: full fences, no unwinding, no waiting, and a fixed heap for each core.

use alloc::boxed::Box;
use alloc::string::String;
use core::mem::transmute;
use core::task::Waker;
use core::time::Duration;

use super::Local;
use super::sync::{Ordering, fence};
use crate::{CallError, Fault, Plane};

// `codelet-firmware` defines these.
unsafe extern "Rust" {
    /// This core's own.
    safe fn codelet_local() -> &'static Local;
    /// The free bytes of this core's heap, its size, and the size that it last refused.
    safe fn codelet_heap() -> [usize; 3];
    /// Calls `body(data)`, which must be safe, and returns `false` if that ran out of heap and was
    /// abandoned.
    fn codelet_guard(body: unsafe extern "C" fn(*mut ()), data: *mut ()) -> bool;
    /// Calls `attempt` until it succeeds or the time is up.
    safe fn codelet_wait(
        timeout: Option<Duration>,
        attempt: &mut dyn FnMut(&Waker) -> bool,
    ) -> bool;
}

pub(crate) type Mutex<T> = spin::mutex::SpinMutex<T>;

pub(crate) fn with_local<R>(access: impl FnOnce(&Local) -> R) -> Option<R> {
    Some(access(codelet_local()))
}

/// No lock is biased here.
pub(crate) fn bias_token() -> Option<usize> {
    None
}

pub(crate) fn has_bias_token(_token: usize) -> bool {
    false
}

pub(crate) fn light_fence() {
    fence(Ordering::SeqCst);
}

pub(crate) fn heavy_fence(_across_processes: bool) {
    fence(Ordering::SeqCst);
}

pub(crate) fn relax() {
    core::hint::spin_loop();
}

/// An emulated core is the slower end, and so always finds calls waiting.
pub(crate) fn let_calls_gather(_depth: u32) {}

/// A panic halts the board.
pub(crate) fn catch<R>(body: impl FnOnce() -> R) -> Result<R, String> {
    Ok(body())
}

/// Runs users' code, which is abandoned if it runs out of heap. Calls must not nest.
pub(crate) fn guard<R>(body: impl FnOnce() -> R) -> Result<R, Fault> {
    extern "C" fn run<R, F: FnOnce() -> R>((body, outcome): &mut (Option<F>, Option<R>)) {
        *outcome = body.take().map(|body| body());
    }
    let mut state = (Some(body), None);
    guard_fn(run, &mut state)?;
    Ok(state.1.expect("the body has returned"))
}

/// Like [`guard`], with no call between it and `body`.
#[inline(always)]
pub(crate) fn guard_fn<T>(body: extern "C" fn(&mut T), data: &mut T) -> Result<(), Fault> {
    // SAFETY: a reference is passed as a pointer is, and this one is of the type that `body` takes.
    let has_returned = unsafe {
        let body = transmute::<extern "C" fn(&mut T), unsafe extern "C" fn(*mut ())>(body);
        codelet_guard(body, core::ptr::from_mut(data).cast())
    };
    if has_returned { Ok(()) } else { Err(after_abandoning()) }
}

#[cold]
fn after_abandoning() -> Fault {
    drop(codelet_local().baggage.take());
    let mut error = heap_full(codelet_heap()[2]);
    error.note_run();
    let count = codelet_local().abandoned.get() + 1;
    codelet_local().abandoned.set(count);
    if count.is_power_of_two() {
        super::warn(format_args!(
            "ran out of heap in {count} of its calls, whose memory is lost: use `try_reserve`"
        ));
    }
    codelet_local().epilogue.take().into_iter().for_each(|epilogue| epilogue(error.clone()));
    error.into()
}

/// Runs `body` within a [`guard`], which calls `epilogue` if it abandons it.
pub(crate) fn if_abandoned<R>(
    epilogue: impl FnOnce(CallError) + 'static,
    body: impl FnOnce() -> R,
) -> R {
    codelet_local().epilogue.set(Some(in_runtime(|| Box::new(epilogue))));
    let outcome = body();
    codelet_local().epilogue.set(None);
    outcome
}

/// Runs the runtime's own code, which may use the heap's reserve, and is never abandoned.
#[inline(always)]
pub(crate) fn in_runtime<R>(body: impl FnOnce() -> R) -> R {
    let flag = &codelet_local().is_in_runtime;
    let (was_set, outcome) = (flag.replace(true), body());
    flag.set(was_set);
    outcome
}

/// Refuses an allocation that would leave the runtime no room to report it.
pub(crate) fn admit(bytes: usize) -> Result<(), CallError> {
    let [free, size, _] = codelet_heap();
    if bytes.saturating_add(size / 16) > free { Err(heap_full(bytes)) } else { Ok(()) }
}

pub(crate) fn heap_full(bytes: usize) -> CallError {
    let [free, size, _] = codelet_heap();
    let free = free.saturating_sub(size / 16);
    let plane = in_runtime(|| Plane::current().map(|plane| plane.name().into()));
    let [needed, free, size] = [bytes, free, size].map(|bytes| bytes as u64);
    CallError::HeapFull {
        plane: plane.unwrap_or_default(),
        needed,
        free,
        size,
        may_have_run: false,
    }
}

/// Only the program of a board with no host waits. Every other core is a plane.
pub(crate) fn wait_for<T>(
    timeout: Option<Duration>,
    attempt: &mut dyn FnMut(Option<&Waker>) -> Option<T>,
) -> Option<T> {
    let mut found = None;
    codelet_wait(timeout, &mut |waker| {
        found = attempt(Some(waker));
        found.is_some()
    });
    found
}

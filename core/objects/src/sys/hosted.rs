//! Linux: asymmetric fences, unwinding, and threads that can wait.

use std::any::Any;
use std::boxed::Box;
use std::cell::Cell;
use std::format;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::string::String;
use std::sync::atomic::{AtomicBool, AtomicUsize, compiler_fence};
use std::time::{Duration, Instant};

use rustix::thread::{MembarrierCommand, membarrier};

use super::Local;
use super::sync::{Ordering, fence};
use crate::{CallError, Fault};

pub(crate) type Mutex<T> = spin::mutex::SpinMutex<T, spin::Yield>;

#[cfg(loom)]
use loom::thread_local;
#[cfg(not(loom))]
use std::thread_local;

/// Unlike 0, which a lock has for no favourite.
const NO_TOKEN: usize = usize::MAX;

#[cfg(not(loom))]
thread_local! {
    static LOCAL: Local = const { Local::new() };
    static TOKEN: Cell<usize> = const { Cell::new(NO_TOKEN) };
}

#[cfg(loom)]
thread_local! {
    static LOCAL: Local = Local::new();
    static TOKEN: Cell<usize> = Cell::new(NO_TOKEN);
}

/// `None` while the thread is ending.
#[inline]
pub(crate) fn with_local<R>(access: impl FnOnce(&Local) -> R) -> Option<R> {
    LOCAL.try_with(access).ok()
}

static HAS_BARRIER: AtomicBool = AtomicBool::new(false);

/// Asks the kernel for the barrier that lets a busy thread skip its fences, and returns whether it
/// has one. Quickest while the process has one thread. Comes before the first [`Directory`].
///
/// [`Directory`]: crate::Directory
pub fn register_barrier() -> bool {
    static ONCE: std::sync::Once = std::sync::Once::new();
    ONCE.call_once(|| {
        let is_there = membarrier(MembarrierCommand::RegisterPrivateExpedited).is_ok();
        HAS_BARRIER.store(is_there, Ordering::Relaxed);
    });
    HAS_BARRIER.load(Ordering::Relaxed)
}

/// Like [`register_barrier`], for the barrier between processes.
pub fn register_shared_barrier() -> bool {
    register_barrier() && membarrier(MembarrierCommand::RegisterGlobalExpedited).is_ok()
}

/// The busy side's fence, which orders only against a `heavy_fence`.
#[inline]
pub(crate) fn light_fence() {
    if HAS_BARRIER.load(Ordering::Relaxed) {
        compiler_fence(Ordering::SeqCst);
    } else {
        fence(Ordering::SeqCst);
    }
}

/// Runs a full fence on every thread of this process, or of all that have registered.
pub fn heavy_fence(across_processes: bool) {
    use MembarrierCommand::{GlobalExpedited, PrivateExpedited};
    fence(Ordering::SeqCst);
    if HAS_BARRIER.load(Ordering::Relaxed) {
        let command = if across_processes { GlobalExpedited } else { PrivateExpedited };
        membarrier(command).expect("the barrier is registered");
    }
}

/// A number for this thread that no other has had, if a lock may be biased towards it.
pub(crate) fn bias_token() -> Option<usize> {
    static LAST: AtomicUsize = AtomicUsize::new(0);
    let token = TOKEN.try_with(|token| {
        if token.get() == NO_TOKEN {
            token.set(LAST.fetch_add(1, Ordering::Relaxed) + 1);
        }
        token.get()
    });
    token.ok().filter(|_| cfg!(loom) || HAS_BARRIER.load(Ordering::Relaxed))
}

#[inline(always)]
pub(crate) fn has_bias_token(token: usize) -> bool {
    TOKEN.try_with(Cell::get).is_ok_and(|own| own == token)
}

pub(crate) fn relax() {
    #[cfg(loom)]
    loom::thread::yield_now();
    #[cfg(not(loom))]
    std::thread::yield_now();
}

/// Pauses for about half the time that a caller needs to make `depth` calls. Each look that an
/// owner takes right behind a streaming caller stalls that caller for a few cache misses.
pub(crate) fn let_calls_gather(depth: u32) {
    let (start, pause) = (Instant::now(), Duration::from_nanos(14) * depth.min(256));
    while start.elapsed() < pause {
        core::hint::spin_loop();
    }
}

std::thread_local! {
    /// The message and the place of this thread's last panic.
    static LAST_PANIC: Cell<Option<(Option<String>, String)>> = const { Cell::new(None) };
}

/// Has [`catch`] say where a panic was, which only a panic hook can see. The hook that is there
/// still runs.
pub fn note_where_panics_are() {
    static ONCE: std::sync::Once = std::sync::Once::new();
    if std::thread::panicking() {
        return;
    }
    ONCE.call_once(|| {
        let hook = std::panic::take_hook();
        std::panic::set_hook(Box::new(move |panic| {
            let note = |place| (panic.payload_as_str().map(String::from), format!(" at {place}"));
            _ = LAST_PANIC.try_with(|last| last.set(panic.location().map(note)));
            hook(panic);
        }));
    });
}

/// Runs users' code, and turns a panic into words such as "panicked at src/lib.rs:7:9: it broke".
#[inline(always)]
pub fn catch<R>(body: impl FnOnce() -> R) -> Result<R, String> {
    catch_unwind(AssertUnwindSafe(body)).map_err(describe)
}

#[cold]
fn describe(panic: Box<dyn Any + Send>) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str);
    let text = text.or_else(|| panic.downcast_ref::<&str>().copied());
    // `resume_unwind` calls no hook, so the note may be of another panic.
    let note = LAST_PANIC.try_with(Cell::take).ok().flatten();
    let place = note.filter(|(noted, _)| noted.as_deref() == text).unwrap_or_default().1;
    let words =
        text.map_or_else(|| format!("panicked{place}"), |text| format!("panicked{place}: {text}"));
    // Even that may panic, and what it throws then is not tried again.
    core::mem::forget(catch_unwind(AssertUnwindSafe(|| drop(panic))));
    words
}

/// Running out of the operating system's memory ends the process.
#[inline(always)]
pub(crate) fn guard<R>(body: impl FnOnce() -> R) -> Result<R, Fault> {
    Ok(body())
}

#[inline(always)]
pub(crate) fn guard_fn<T>(body: extern "C" fn(&mut T), data: &mut T) -> Result<(), Fault> {
    body(data);
    Ok(())
}

#[inline(always)]
pub(crate) fn if_abandoned<R>(_: impl FnOnce(CallError), body: impl FnOnce() -> R) -> R {
    body()
}

#[inline(always)]
pub(crate) fn in_runtime<R>(body: impl FnOnce() -> R) -> R {
    body()
}

/// The operating system's heap has no size to check against.
#[inline]
pub(crate) fn admit(_bytes: usize) -> Result<(), CallError> {
    Ok(())
}

pub(crate) fn heap_full(bytes: usize) -> CallError {
    CallError::invalid(format_args!("the operating system refused {bytes} bytes"))
}

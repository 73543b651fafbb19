//! Continuations: futures that a plane polls between its calls. Each step is a call to that plane.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::task::Wake;
use core::pin::Pin;
use core::task::{Context, Poll, Waker};

use crate::builtin::Run;
use crate::directory::WeakDirectory;
use crate::route::Route;
use crate::sys::{self, Mutex};
use crate::{CallError, Directory, Pending};

/// The container of a continuation's result.
pub struct Promise<R> {
    pub directory: WeakDirectory,
    state: Mutex<(Option<Outcome<R>>, Option<Waker>)>,
}

type Outcome<R> = Result<R, CallError>;

impl<R> Promise<R> {
    pub fn take(&self, waker: Option<&Waker>) -> Option<Result<R, CallError>> {
        let mut waker = waker.cloned();
        let (result, waiting) = &mut *self.state.lock();
        if result.is_none() && waker.is_some() {
            core::mem::swap(waiting, &mut waker);
        }
        result.take()
    }

    fn fill(&self, result: Result<R, CallError>) {
        let (_, waker) = core::mem::replace(&mut *self.state.lock(), (Some(result), None));
        waker.into_iter().for_each(Waker::wake);
    }
}

impl<R> Drop for Promise<R> {
    fn drop(&mut self) {
        if let (Some(Err(error)), _) = self.state.get_mut() {
            sys::warn_unheard(error);
        }
    }
}

type Boxed<R> = Pin<Box<dyn Future<Output = Result<R, CallError>> + Send>>;

struct Task<R> {
    /// `None` while it is being polled, and once it has ended.
    future: Mutex<Option<Boxed<R>>>,
    promise: Arc<Promise<R>>,
    home: Arc<Route>,
}

/// Runs `future` on this plane or, from a program thread, on the first of its address space.
pub fn spawn<R: Send + 'static>(
    directory: &Directory,
    future: impl Future<Output = Result<R, CallError>> + Send + 'static,
) -> Pending<R> {
    let state = Mutex::new((None, None));
    let promise = Arc::new(Promise { directory: directory.downgrade(), state });
    let (future, home) = (Mutex::new(Some(Box::pin(future) as _)), directory.home().clone());
    if !sys::is_plane() {
        // It waits for room, and is never refused, so that its memory stays bounded.
        let _ = home.admit();
    }
    schedule(Arc::new(Task { future, promise: promise.clone(), home }));
    Pending::promised(promise)
}

fn schedule<R: Send + 'static>(task: Arc<Task<R>>) {
    let (home, step) = (task.home.clone(), Step(Some(task)));
    home.run::<Run<_, ()>>(move || step.take(), true);
}

impl<R: Send + 'static> Wake for Task<R> {
    sys::wake_by!(schedule);
}

/// One poll of a task. If its plane closes first, the task ends with an error.
struct Step<R: Send + 'static>(Option<Arc<Task<R>>>);

impl<R: Send + 'static> Step<R> {
    fn take(mut self) {
        let Some(task) = self.0.take() else { return };
        let Some(mut future) = task.future.lock().take() else { return };
        let waker = task.clone().into();
        let promise = task.promise.clone();
        let poll = || sys::catch(|| future.as_mut().poll(&mut Context::from_waker(&waker)));
        match sys::if_abandoned(move |error| promise.fill(Err(error)), poll) {
            Ok(Poll::Pending) => *task.future.lock() = Some(future),
            Ok(Poll::Ready(result)) => task.promise.fill(result),
            Err(cause) => {
                let (method, plane) = ("then".into(), task.home.name.clone());
                task.promise.fill(Err(CallError::Panicked { method, plane, cause }));
            }
        }
    }
}

impl<R: Send + 'static> Drop for Step<R> {
    fn drop(&mut self) {
        let Some(task) = self.0.take() else { return };
        let future = task.future.lock().take();
        if future.is_some() {
            task.promise.fill(Err(CallError::Closed));
        }
    }
}

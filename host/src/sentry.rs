//! Saying so when a universe has work, and gets nowhere with it.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use codelet_objects::Directory;

use crate::log::{Level, log};
use crate::runtime::Runtime;
use crate::{Error, Snapshot};

/// The time between looks, unless `CODELET_STALL` gives other seconds, or 0 for never.
const PATIENCE: Duration = Duration::from_secs(30);

/// A thread that looks now and then. Dropping this stops it.
pub struct Sentry(Option<(Sender<()>, JoinHandle<()>)>);

impl Sentry {
    pub fn post(runtime: Arc<Runtime>, directory: Directory) -> Result<Self, Error> {
        let patience = match std::env::var("CODELET_STALL") {
            Ok(text) => {
                text.parse().ok().and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
            }
            Err(_) => Some(PATIENCE),
        };
        let refusal =
            || Error::Placement("CODELET_STALL is a number of seconds, or 0 for never".into());
        let patience = patience.ok_or_else(refusal)?;
        if patience.is_zero() {
            return Ok(Self(None));
        }
        let (running, stopped) = mpsc::channel();
        let keep_watch = move || {
            let (mut last, mut stalls) = (None, 0_u32);
            while stopped.recv_timeout(patience) == Err(RecvTimeoutError::Timeout) {
                let progress = runtime.has_frames().then(|| runtime.tasks_run());
                let is_run_stuck =
                    std::mem::replace(&mut last, progress) == progress && progress.is_some();
                let what = match directory.has_lingering_call() {
                    _ if is_run_stuck => "no task has ended",
                    true => "a call has been awaited",
                    false => "",
                };
                stalls = if what.is_empty() { 0 } else { stalls.saturating_add(1) };
                // It may only be long, so ever less is said of it.
                if stalls.is_power_of_two() {
                    let report =
                        Snapshot::take(&runtime, &directory).to_string().replace('\n', "\n  ");
                    let time = patience.saturating_mul(stalls);
                    log(Level::Warn, None, format_args!("{what} for over {time:?}:\n  {report}"));
                }
            }
        };
        let thread = thread::Builder::new().name("sentry".into()).spawn(keep_watch);
        let thread = thread.map_err(|cause| {
            Error::System(format!("cannot start a thread to watch for stalls: {cause}"))
        })?;
        Ok(Self(Some((running, thread))))
    }
}

impl Drop for Sentry {
    fn drop(&mut self) {
        if let Some((running, thread)) = self.0.take() {
            drop(running);
            if thread.thread().id() != thread::current().id() {
                // It has only a report to lose.
                let _ = thread.join();
            }
        }
    }
}

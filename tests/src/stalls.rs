//! Kernels that are stuck on an array for as long as a test likes, and quick on a host thread.

use codelet::Context;

use crate::objects::Latch;

/// Which address space this is: a process's id, or 0 on a board.
#[codelet::kernel]
pub fn space() -> u32 {
    #[cfg(not(target_os = "none"))]
    return std::process::id();
    #[cfg(target_os = "none")]
    0
}

/// Stops at the latch unless it runs in `host`. Then it counts a run there, or one elsewhere.
#[codelet::kernel]
pub fn stall(latch: Latch, host: u32, runs: &mut [u32]) {
    if space() != host {
        latch.pass();
    }
    runs[usize::from(space() != host)] += 1;
}

#[codelet::kernel(effects)]
pub fn stall_with_effects(latch: Latch, host: u32, runs: &mut [u32]) {
    stall(latch, host, runs);
}

/// Passes the latch, and returns once it is told to.
#[codelet::kernel]
pub fn await_cancellation(latch: Latch, unit: &mut Context) {
    latch.pass();
    while !unit.is_cancelled() {}
}

/// Makes a call, and then is a [`stall()`].
#[codelet::kernel]
pub fn call_and_stall(latch: Latch, home: u32, runs: &mut [u32]) {
    crate::objects::here().run(|| ());
    stall(latch, home, runs);
}

/// Is a [`stall()`], and then notes in the journal why it could not make a call.
#[codelet::kernel]
pub fn stall_and_call(latch: Latch, home: u32, runs: &mut [u32]) {
    stall(latch, home, runs);
    if let Some(Err(refusal)) = crate::objects::here().run(|| ()).try_take() {
        crate::objects::note(refusal);
    }
}

/// Increments `data`, and then stops at the latch if `system` is in its first life.
#[codelet::kernel]
pub fn stall_once(latch: Latch, system: u16, data: &mut [u32]) {
    crate::data::increment(data);
    if crate::objects::here().directory().epoch_of(system).restarts() == 0 {
        latch.pass();
    }
}

/// Increments `data`, and goes on as a [`stall_once()`] on the second of two processes.
#[codelet::kernel]
pub fn stall_once_elsewhere(latch: Latch, data: &mut [u32], unit: &mut Context) {
    crate::data::increment(data);
    unit.delegate::<stall_once>(1, (latch, 2));
}

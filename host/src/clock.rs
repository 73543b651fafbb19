//! The host's monotonic clock, as a plain number that fits in an atomic.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

/// A time or a span.
pub type Nanos = u64;

#[inline]
pub fn now() -> Nanos {
    read(ClockId::Monotonic)
}

/// The time that all this process's threads have spent on cores.
pub fn cpu_time() -> Nanos {
    read(ClockId::ProcessCPUTime)
}

#[inline]
fn read(clock: ClockId) -> Nanos {
    let time = clock_gettime(clock);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

pub fn now_as_duration() -> Duration {
    Duration::from_nanos(now())
}

pub fn seconds(span: Nanos) -> f64 {
    span as f64 / 1e9
}

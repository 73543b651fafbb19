//! What a running kernel can ask of its unit.

use core::fmt::{Display, Write};
use core::ops::Range;
use core::time::Duration;

use crate::kernel::{Image, Kernel};

/// The most bytes that the plain values of a delegation take when encoded.
pub const MAX_DELEGATED: usize = 512;

/// A task failed, and its message has been written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failed;

/// Where a unit stands, and what it offers to kernels.
#[derive(Clone, Copy)]
pub struct Site {
    /// The function table.
    pub image: &'static Image,
    /// The unit's index in its subsystem.
    pub unit: usize,
    /// How many units the subsystem has.
    pub units: usize,
    /// Reads a monotonic clock.
    pub clock: fn() -> Duration,
}

/// A running task's link to its manager. What is written to it says why the task failed.
pub trait Venue: Write {
    /// Takes more of the task's [steps](crate::procedure::Step).
    fn record(&mut self, bytes: &[u8]);

    /// Whether the task's result is no longer wanted.
    fn is_cancelled(&self) -> bool {
        false
    }

    /// Whether a procedure should leave what it spawns to the manager.
    fn wants_work(&mut self) -> bool {
        self.is_cancelled()
    }

    /// The longest that a kernel may last, to be called rather than left to the manager.
    fn quick(&self) -> Duration {
        Duration::from_micros(10)
    }

    /// Sees to it that the task runs nowhere else. Returns `false` if it is too late.
    fn commit(&mut self) -> bool {
        true
    }

    /// The addresses of the unit's local memory.
    fn local_memory(&self) -> Range<usize> {
        0..0
    }
}

/// The rest of a task, which a kernel has handed to a unit.
#[derive(Debug)]
pub struct Delegation {
    /// Who runs it.
    pub unit: usize,
    /// The index of the kernel to run.
    pub function: usize,
    /// That kernel's plain values.
    pub values: heapless::Vec<u8, MAX_DELEGATED>,
}

/// The unit that runs a kernel. A kernel gets it by having a `&mut Context` parameter.
pub struct Context<'a> {
    pub(crate) site: &'a Site,
    pub(crate) venue: &'a mut dyn Venue,
    failed: bool,
    delegation: Option<Delegation>,
}

impl<'a> Context<'a> {
    /// This unit's index in its subsystem. A host thread is a subsystem by itself.
    pub fn unit(&self) -> usize {
        self.site.unit
    }

    /// How many units this subsystem has.
    pub fn units(&self) -> usize {
        self.site.units
    }

    /// The time on this unit's monotonic clock, whose origin is arbitrary.
    pub fn now(&self) -> Duration {
        (self.site.clock)()
    }

    /// Whether the run has been cancelled or has failed, or this task has been taken elsewhere. A
    /// long kernel can ask now and then, and return early.
    pub fn is_cancelled(&self) -> bool {
        self.venue.is_cancelled()
    }

    /// The addresses of this unit's local memory, where its arguments lie. Empty if it has none.
    pub fn local_memory(&self) -> Range<usize> {
        self.venue.local_memory()
    }

    /// Continues this task, once the kernel returns, with kernel `K` on another unit of this
    /// subsystem. `K` gets `values` as its plain parameters, and this kernel's buffers in the same
    /// order. The package goes straight to that unit, and the task ends with `K`'s result.
    ///
    /// The task fails if there is no such unit, if `K` is a procedure or is not in the image, if
    /// the values take more than 512 bytes, or on a second call.
    pub fn delegate<K: Kernel>(&mut self, unit: usize, values: K::Values) {
        let name = K::FUNCTION.name;
        let mut space = [0; MAX_DELEGATED];
        let function = self.site.image.index_of(K::FUNCTION.fingerprint);
        let cause = match (function, postcard::to_slice(&values, &mut space)) {
            _ if unit >= self.site.units => "there is no such unit in this subsystem",
            _ if self.delegation.is_some() => "a kernel can delegate only once",
            _ if K::TRAITS.spawns => "it is a procedure",
            (None, _) => "it is not listed in `image!`",
            (_, Err(_)) => "its plain arguments take more than 512 bytes",
            (Some(function), Ok(bytes)) => {
                let values = bytes.iter().copied().collect();
                self.delegation = Some(Delegation { unit, function, values });
                return;
            }
        };
        self.fail(&format_args!("cannot delegate `{name}` to unit {unit}: {cause}"));
    }

    /// Fails the task. Only the first cause is kept.
    #[doc(hidden)]
    #[cold]
    pub fn fail(&mut self, cause: &dyn Display) -> Failed {
        if !core::mem::replace(&mut self.failed, true) {
            // The task has failed whether or not its message is whole.
            let _ = write!(self.venue, "{cause}");
        }
        Failed
    }

    #[inline]
    pub(crate) fn new(site: &'a Site, venue: &'a mut dyn Venue) -> Self {
        Self { site, venue, failed: false, delegation: None }
    }

    #[inline]
    pub(crate) fn outcome(&self) -> Result<(), Failed> {
        if self.failed { Err(Failed) } else { Ok(()) }
    }

    #[inline]
    pub(crate) fn delegation(&self) -> Option<&Delegation> {
        self.delegation.as_ref()
    }

    #[inline]
    pub(crate) fn take_own_delegation(&mut self) -> Option<Delegation> {
        self.delegation.take_if(|next| next.unit == self.site.unit)
    }

    pub(crate) fn record(&mut self, bytes: &[u8]) {
        if !self.failed {
            self.venue.record(bytes);
        }
    }
}

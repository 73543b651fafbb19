//! Threaded procedures: kernels that spawn a subgraph.
//!
//! A spawned kernel is simply called, as long as its kind has proved quick and no other unit lacks
//! work. Otherwise it is written down as a [`Step`], and so is all that the procedures on the
//! stack go on to spawn. When the outermost returns, its manager opens one frame for those tasks.
//! So fine recursion costs little more than calls, nothing waits, and the stack stays shallow.

use core::sync::atomic::{AtomicU16, Ordering::Relaxed};
use core::time::Duration;

use serde::{Deserialize, Serialize};

use crate::area::Area;
use crate::buffer::{Buffer, Grid, Handle, Key, Part, Plain, Use, bytes_of};
use crate::call::{self, Arg, ArgumentList, Call, Fate, Later, Recorder, Source};
use crate::context::{Context, Delegation, Failed, Site, Venue};
use crate::kernel::{Kernel, Service};
use crate::loan::Arguments;

/// The stack that spawned kernels may take before they are left to the manager.
const STACK: usize = 64 << 10;

/// The most calls between two looks at the clock.
const LONGEST_STINT: u32 = 2048;

/// What a kernel tells its manager. The arguments of the last three kinds come before them.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub enum Step {
    /// A plain argument of this many bytes, which follow.
    Value(u64),
    /// A plain argument that is the result of the `Spawn` or `Seal` with this index.
    Await(u64),
    /// A buffer argument.
    Use(Use),
    /// Makes the frame's next buffer.
    Make(Area),
    /// Spawns the kernel with this fingerprint.
    Spawn([u8; 8]),
    /// Gives the result of a procedure that was simply called, and that has left tasks to the
    /// manager. They are all those so far, and whatever awaits it must wait for them too.
    Seal,
    /// Gives the task's result.
    Return,
}

/// What this processor has seen of a kernel's speed, from the runs that its manager started.
#[derive(Debug, Default)]
pub struct Pace(AtomicU16);

impl Pace {
    /// It has never been spawned, so it is not timed.
    const UNSPAWNED: u16 = 0;
    /// A higher count falls with each quick run: by `PROOF` if that left nothing to the manager,
    /// and else by one, since the slow part may be in what it spawned.
    const QUICK: u16 = 1;
    const PROOF: u16 = 64;
    const UNPROVEN: u16 = Self::QUICK + Self::PROOF;
    const SLOW: u16 = Self::QUICK + 16 * Self::PROOF;

    /// That of a kernel that has not run.
    pub const fn new() -> Self {
        Self(AtomicU16::new(Self::UNSPAWNED))
    }

    #[inline(always)]
    fn get(&self) -> u16 {
        // Only a hint: a lost update changes the schedule, and never a result.
        self.0.load(Relaxed)
    }

    fn set(&self, count: u16) {
        if self.get() != count {
            self.0.store(count, Relaxed);
        }
    }
}

/// A procedure's parameter, through which it spawns tasks. Its own dependants wait for them all.
///
/// The result is that of running the spawned tasks one by one, in order, after the procedure. Any
/// that takes no buffers may instead run during `spawn`.
pub struct Frame<'a> {
    #[doc(hidden)]
    pub context: Context<'a>,
    /// The calls that are left of this stint.
    fuel: u32,
    stint: u32,
    start: Duration,
    stint_start: Duration,
    is_slow: bool,
    /// Whether all that is spawned from now on is left to the manager.
    is_yielding: bool,
    stack_floor: usize,
    spawned: usize,
    buffers: u32,
}

impl<'a> Frame<'a> {
    /// Adds a task to this procedure's subgraph.
    #[inline(always)]
    pub fn spawn<K: Kernel>(
        &mut self,
        call: Call<K, impl Iterator<Item = Use>>,
    ) -> Later<K::Output> {
        let is_callable = K::TRAITS.pace.is_some_and(|pace| pace.get() == Pace::QUICK)
            && call.arguments.is_known()
            && (!K::TRAITS.spawns || stack_top() > self.stack_floor)
            && (self.fuel > 0 || self.refuel());
        if !is_callable {
            return Later(Fate::Spawned(self.defer(call)));
        }
        self.fuel -= 1;
        let Some(values) = call.arguments.values() else { unreachable!("they are known") };
        let result = K::call(values, self);
        if K::TRAITS.spawns && self.spawned > 0 {
            return Later(Fate::Spawned(self.seal(result)));
        }
        result
    }

    /// Makes `len` zeroed items for the spawned tasks, which are freed when those have ended.
    pub fn buffer<T: Plain>(&mut self, len: usize) -> Buffer<T> {
        self.grid(1, len).row(0)
    }

    /// Like [`buffer`](Self::buffer), for a grid.
    pub fn grid<T: Plain>(&mut self, rows: usize, columns: usize) -> Grid<T> {
        let area = Area::of(rows as u64, bytes_of::<T>(columns));
        self.step(Step::Make(area));
        self.buffers += 1;
        Grid::from_part(Part { key: Key { graph: Key::MADE, index: self.buffers - 1 }, area })
    }

    /// See [`Context::now`].
    pub fn now(&self) -> Duration {
        self.context.now()
    }

    /// See [`Context::is_cancelled`].
    pub fn is_cancelled(&self) -> bool {
        self.context.is_cancelled()
    }

    #[doc(hidden)]
    #[inline]
    pub fn new(site: &'a Site, venue: &'a mut dyn Venue) -> Self {
        Self {
            context: Context::new(site, venue),
            fuel: 0,
            stint: 0,
            start: Duration::ZERO,
            stint_start: Duration::ZERO,
            is_slow: false,
            is_yielding: false,
            stack_floor: stack_top().saturating_sub(STACK),
            spawned: 0,
            buffers: 0,
        }
    }

    /// Runs a kernel, and those that it delegates to this same unit. Returns what is left for
    /// another unit.
    #[doc(hidden)]
    #[inline]
    pub fn run(
        &mut self,
        function: usize,
        values: &[u8],
        mut loans: Arguments<'_>,
    ) -> Result<Option<&Delegation>, Failed> {
        self.fire(function, values, loans.reborrow())?;
        while let Some(next) = self.context.take_own_delegation() {
            self.fire(next.function, &next.values, loans.reborrow())?;
        }
        Ok(self.context.delegation())
    }

    /// Fails the task, in the name of a kernel that may be one that it spawned.
    #[doc(hidden)]
    #[cold]
    pub fn fail<T>(&mut self, cause: &dyn core::fmt::Display) -> Later<T> {
        self.context.fail(cause);
        self.start_yielding();
        Later(Fate::Spawned(usize::MAX))
    }

    /// Ends a task, whose kernel has returned `result`.
    #[doc(hidden)]
    #[inline]
    pub fn conclude<K: Kernel>(&mut self, result: Later<K::Output>) -> Result<(), Failed> {
        if K::TRAITS.returns && self.context.delegation().is_none() {
            (Arg::<K::Output>::argument(result), ()).record(&mut Minutes(self));
            self.step(Step::Return);
        }
        self.context.outcome()
    }

    #[inline]
    fn fire(&mut self, function: usize, values: &[u8], loans: Arguments<'_>) -> Result<(), Failed> {
        let entry = self.context.site.image.functions.get(function).map(|entry| &entry.service);
        let Some(Service::Kernel(kernel)) = entry else {
            return Err(self.context.fail(&format_args!("the image has no kernel {function}")));
        };
        if kernel.has_effects && !self.context.venue.commit() {
            return Err(self.context.fail(&"it was recalled"));
        }
        let Some(pace) = kernel.pace.filter(|pace| pace.get() != Pace::UNSPAWNED) else {
            return (kernel.service)(values, loans, self);
        };
        self.stint_start = self.now();
        (kernel.service)(values, loans, self)?;
        // Writing a task down takes time too.
        let calls = (self.stint - self.fuel).saturating_add(self.spawned.min(1 << 16) as u32);
        if self.is_slow || self.has_been_slow(self.now(), calls) {
            pace.set(Pace::SLOW);
        } else {
            let credit = if self.spawned == 0 { Pace::PROOF } else { 1 };
            pace.set(Pace::QUICK.max(pace.get().saturating_sub(credit)));
        }
        Ok(())
    }

    fn has_been_slow(&self, now: Duration, calls: u32) -> bool {
        now.saturating_sub(self.stint_start) > self.context.venue.quick() * calls.max(1)
    }

    /// Looks round, and starts another stint of calls unless the manager should have the rest.
    #[cold]
    fn refuel(&mut self) -> bool {
        if self.is_yielding {
            return false;
        }
        let now = self.now();
        self.is_slow = self.stint > 0 && self.has_been_slow(now, self.stint);
        if self.stint == 0 {
            self.start = now;
        }
        // It first does enough to pay for a frame, or a chain would open one for each link.
        let is_wanted = now.saturating_sub(self.start) > self.context.venue.quick()
            && self.context.venue.wants_work();
        if self.is_slow || is_wanted || self.context.outcome().is_err() {
            self.start_yielding();
            return false;
        }
        // A stint aims to last as long as one quick kernel may.
        let is_short = self.stint == 0 || !self.has_been_slow(now, 1);
        self.stint = if is_short { 2 * self.stint } else { self.stint / 2 }.clamp(1, LONGEST_STINT);
        (self.fuel, self.stint_start) = (self.stint, now);
        true
    }

    fn start_yielding(&mut self) {
        self.stint -= core::mem::take(&mut self.fuel);
        self.is_yielding = true;
    }

    #[cold]
    #[inline(never)]
    fn defer<K: Kernel>(&mut self, call: Call<K, impl Iterator<Item = Use>>) -> usize {
        if let Some(pace) = K::TRAITS.pace.filter(|pace| pace.get() == Pace::UNSPAWNED) {
            pace.set(Pace::UNPROVEN);
        }
        self.start_yielding();
        call.arguments.record(&mut Minutes(self));
        call.uses.for_each(|used| self.step(Step::Use(used)));
        self.step(Step::Spawn(K::FUNCTION.fingerprint.to_le_bytes()));
        self.spawned += 1;
        self.spawned - 1
    }

    #[cold]
    #[inline(never)]
    fn seal<T: Serialize>(&mut self, result: Later<T>) -> usize {
        (Arg::<T>::argument(result), ()).record(&mut Minutes(self));
        self.step(Step::Seal);
        self.spawned += 1;
        self.spawned - 1
    }

    fn step(&mut self, step: Step) {
        let mut space = [0; 64];
        let bytes = postcard::to_slice(&step, &mut space).expect("a step is short");
        self.context.record(bytes);
    }
}

#[inline(always)]
fn stack_top() -> usize {
    let marker = core::mem::MaybeUninit::<u8>::uninit();
    marker.as_ptr().addr()
}

/// Writes plain arguments down as steps.
struct Minutes<'f, 'a>(&'f mut Frame<'a>);

impl Recorder for Minutes<'_, '_> {
    fn value(&mut self, value: &impl Serialize) {
        let mut size = 0;
        let outcome = call::encode(value, |bytes| size += bytes.len() as u64).and_then(|()| {
            self.0.step(Step::Value(size));
            call::encode(value, |bytes| self.0.context.record(bytes))
        });
        if let Err(cause) = outcome {
            self.0.context.fail(&cause);
        }
    }

    fn source(&mut self, source: Source) {
        match source {
            Source::Spawned(index) => self.0.step(Step::Await(index as u64)),
            Source::Result(_) => {
                _ = self.0.context.fail(&"a procedure cannot await a graph's task")
            }
        }
    }
}

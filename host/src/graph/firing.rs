//! Running a task on this thread, and what any unit needs of a task's values and rooms.

use std::fmt;
use std::ptr::NonNull;

use codelet_core::buffer::Mode;
use codelet_core::context::Venue;
use codelet_core::job::ALIGN;
use codelet_core::kernel;
use codelet_core::loan::{Arguments, Loan, Rows};
use codelet_core::prefetch;
use codelet_core::procedure::Frame;
use serde::de::DeserializeOwned;
use smallvec::SmallVec;
use zerocopy::FromZeros;

use super::store::Word;
use super::tasks::{Body, KernelCall, Record, Tasks};
use crate::runtime::{Ending, Firing, Stop};

/// Most tasks' values are this short, and threads would contend for the heap.
pub type Bytes = SmallVec<u8, 64>;

/// A task's result, once it has run.
#[derive(Default)]
pub struct Encoded(pub Option<SmallVec<u8, 16>>);

impl Encoded {
    #[track_caller]
    pub fn decode<T: DeserializeOwned>(&self) -> T {
        let bytes = self.0.as_ref().expect("the task has not run");
        kernel::decode(bytes).expect("the task's result is of another type")
    }
}

/// Zeroed bytes that suit any item, and that are there only while they are needed.
pub struct Room {
    pub size: usize,
    bytes: Vec<u8>,
}

impl Room {
    pub fn new(size: u64) -> Self {
        Self { size: size as usize, bytes: Vec::new() }
    }

    pub fn fill(&mut self) -> Result<(), String> {
        let bytes = u8::new_vec_zeroed(self.size.saturating_add(ALIGN));
        self.bytes = bytes.map_err(|_| format!("there is no room for {} bytes", self.size))?;
        Ok(())
    }

    /// Its bytes, once it is filled.
    pub fn bytes(&mut self) -> &mut [u8] {
        let start = self.bytes.as_ptr().align_offset(ALIGN);
        &mut self.bytes[start..][..self.size]
    }

    /// The same, with no reference made to them, since a task may have one.
    pub fn rows(&mut self) -> Rows {
        let start = NonNull::new(self.bytes.as_mut_ptr()).expect("a vector is not at 0");
        Rows::packed(
            start.map_addr(|at| at.saturating_add(start.align_offset(ALIGN))),
            1,
            self.size,
        )
    }
}

/// A kernel's link to the thread that runs it.
struct Nearby<'a> {
    firing: &'a Firing<'a>,
    message: String,
    steps: Bytes,
}

impl fmt::Write for Nearby<'_> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.message.write_str(text)
    }
}

impl Venue for Nearby<'_> {
    fn record(&mut self, bytes: &[u8]) {
        self.steps.extend_from_slice_copy(bytes);
    }

    fn is_cancelled(&self) -> bool {
        self.firing.is_void()
    }

    fn wants_work(&mut self) -> bool {
        self.firing.is_void() || self.firing.lacks_spare_work()
    }
}

impl Tasks<'_> {
    /// Starts fetching what the first of some tasks will change, unless the running one has it too.
    #[inline(never)]
    pub fn prefetch(&self, next: &[u32], running: u32) {
        /// The processor's own prefetcher has caught on by then.
        const MOST: usize = 8 << 10;
        next.get(1).inspect(|&&task| self.prefetch_record(task));
        let (Some(&task), known) = (next.first(), self.uses(running)) else { return };
        let is_new = |word: &&Word| {
            word.mode() == Mode::Write && !known.iter().take(8).any(|known| known == *word)
        };
        for &word in self.uses(task).iter().take(8).filter(is_new) {
            let rows = self.store.rows(word);
            for row in (0..rows.count).take(MOST / rows.bytes.clamp(64, MOST)) {
                let lines = (0..rows.bytes.min(MOST)).step_by(64);
                lines.for_each(|at| {
                    prefetch::for_writing(rows.row(row).cast::<u8>().as_ptr().wrapping_add(at))
                });
            }
        }
    }
}

/// The methods here are for the holder of a task's ticket, and share its contract.
///
/// # Safety
/// `check` has passed, and any imports are bound. Nothing else is running the task or using what it
/// uses, other than to read what it only reads.
#[allow(clippy::missing_safety_doc)]
impl Tasks<'_> {
    /// Runs a task on this thread.
    #[inline]
    pub unsafe fn run(&self, task: u32, firing: &Firing<'_>) -> Ending {
        // SAFETY: an offset came from `Closures::push`, and the caller vouches for the rest.
        unsafe {
            match self.bare_closure(task) {
                Some(offset) => self.closures.call(offset, &mut Arguments::none(), firing),
                None => self.run_record(task, firing),
            }
        }
    }

    #[inline(never)]
    unsafe fn run_record(&self, task: u32, firing: &Firing<'_>) -> Ending {
        let record = self.record(task);
        let words = record.loans();
        if self.store.has_arrays {
            for &word in words.iter().filter(|word| word.mode().is_lent()) {
                if let Err(cause) = self.store.spot(word).bring_home(word.mode()) {
                    return Stop::or_failure(Err(cause));
                }
            }
        }
        let lender = |index: usize| {
            let (word, mode) = words.get(index).map(|word| (*word, word.mode()))?;
            let rows = match mode {
                Mode::End => Rows::packed(NonNull::dangling(), 0, 0),
                // SAFETY: the caller's.
                Mode::Sum | Mode::Scratch => unsafe { self.room(word) }.rows(),
                _ => self.store.rows(word),
            };
            Some(Loan { rows, mode })
        };
        // SAFETY: `push_body` refused a task whose own loans conflict, `run_kernel` fills the rooms
        // before any loan is taken, and the caller vouches for other tasks.
        unsafe {
            let mut loans = Arguments::new(words.len(), &lender);
            match record.body {
                Body::Closure { offset } => return self.closures.call(offset, &mut loans, firing),
                Body::Kernel(call) => {
                    return Stop::or_failure(self.run_kernel(task, record, call, loans, firing));
                }
                Body::Merge(merge) => {
                    let room = self.room(words[0]);
                    merge(self.store.rows(words[1]).row(0).as_mut(), room.bytes());
                    room.bytes = Vec::new();
                }
                Body::Join => {}
            }
        }
        firing.leave_uncounted();
        None
    }

    #[inline]
    unsafe fn run_kernel(
        &self,
        task: u32,
        record: Record<'_>,
        call: KernelCall<'_>,
        loans: Arguments<'_>,
        firing: &Firing<'_>,
    ) -> Result<Ending, String> {
        let rooms =
            || record.uses.iter().filter(|word| matches!(word.mode(), Mode::Sum | Mode::Scratch));
        let mut venue = Nearby { firing, message: String::new(), steps: Bytes::new() };
        // SAFETY: the caller's.
        unsafe {
            rooms().try_for_each(|&word| self.room(word).fill())?;
            // A thread is the only unit of its subsystem, so nothing is left for another.
            let is_ok = Frame::new(firing.site, &mut venue)
                .run(call.function, self.values(record, call, &mut Bytes::new()), loans)
                .is_ok();
            rooms()
                .filter(|word| word.mode() == Mode::Scratch)
                .for_each(|&word| self.room(word).bytes = Vec::new());
            match is_ok {
                true if venue.steps.is_empty() && !call.traits.returns => Ok(None),
                true => self.conclude(task, &venue.steps, firing),
                false => Err(venue.message),
            }
        }
    }

    /// A kernel's plain arguments, with the results that it has awaited.
    #[inline]
    pub unsafe fn values<'a>(
        &'a self,
        record: Record<'a>,
        call: KernelCall<'a>,
        values: &'a mut Bytes,
    ) -> &'a [u8] {
        if call.holes.is_empty() {
            return call.values;
        }
        let mut from = 0;
        for (&word, &at) in record.uses.iter().zip(call.holes) {
            values.extend_from_slice_copy(&call.values[from..at as usize]);
            // SAFETY: the caller's.
            values.extend_from_slice_copy(unsafe { self.result(word) });
            from = at as usize;
        }
        values.extend_from_slice_copy(&call.values[from..]);
        values
    }

    /// The room that one of the task's uses names.
    #[allow(clippy::mut_from_ref)]
    pub unsafe fn room(&self, word: Word) -> &mut Room {
        // SAFETY: `push_call` made it for this task and its merge.
        unsafe { self.store.rows(word).start.cast().as_mut() }
    }
}

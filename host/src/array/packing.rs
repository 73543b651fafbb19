//! How a task's arguments are laid out in an array's memory, and whether they fit.

use codelet_core::area::Area;
use codelet_core::buffer::Mode;
use codelet_core::context::MAX_DELEGATED;
use codelet_core::job::{ALIGN, Job, MAX_STAGED};

use super::Kind;
use crate::graph::{Body, Tasks, Word};

/// Up to this size a loan travels in its job, as a value does. Keeping track would cost more.
const SMALL: u64 = 128;

/// Where a loan goes.
#[derive(Clone, Copy)]
pub enum Berth {
    /// It lends no bytes.
    Nowhere,
    /// At this offset in the job's body.
    Body(usize),
    /// In a replica.
    Outside,
}

/// The bytes that a job takes.
#[derive(Clone, Copy)]
pub struct Needs {
    head: usize,
    pub body: usize,
    outside: usize,
}

impl Kind {
    /// Calls `visit` with each loan of a kernel's task, whose plain values take `values` bytes.
    pub fn pack(
        &self,
        tasks: &Tasks<'_>,
        task: u32,
        values: usize,
        mut visit: impl FnMut(Word, Area, Berth),
    ) -> Needs {
        let record = tasks.record(task);
        let may_delegate = matches!(record.body, Body::Kernel(call) if call.traits.may_delegate);
        let mut body = values.max(if may_delegate { MAX_DELEGATED } else { 0 }).next_multiple_of(4);
        let (mut outside, mut left) =
            (0_usize, if self.local_bytes > 0 { MAX_STAGED } else { usize::MAX });
        for &word in record.loans() {
            let area =
                if word.mode() == Mode::End { Area::default() } else { tasks.store.extent(word).1 };
            // No array has nearly this much, and sums of it cannot overflow.
            let bytes = area.bytes().min(1 << 34) as usize;
            let berth = if !word.mode().is_lent() {
                Berth::Nowhere
            } else if area.bytes() > SMALL && left > 0 {
                (outside, left) = (outside + bytes.next_multiple_of(ALIGN), left - 1);
                Berth::Outside
            } else {
                // An item's alignment divides its size.
                let at =
                    body.next_multiple_of(1 << (area.row_bytes() | ALIGN as u64).trailing_zeros());
                body = at + bytes;
                Berth::Body(at)
            };
            visit(word, area, berth);
        }
        Needs { head: Job::head_bytes(record.loans().len()), body, outside }
    }

    /// Says what is lacking, if an array of this kind can never run such a job.
    pub fn admit(&self, Needs { head, body, outside }: Needs) -> Result<(), Shortage> {
        let local = body.max(1).next_multiple_of(ALIGN) + outside;
        if head + local > self.buffer_bytes {
            return Err(Shortage {
                needed: head + local,
                room: self.buffer_bytes,
                memory: "buffer",
            });
        }
        if (1..local).contains(&self.local_bytes) {
            return Err(Shortage { needed: local, room: self.local_bytes, memory: "local" });
        }
        Ok(())
    }
}

#[derive(Clone, Copy)]
pub struct Shortage {
    needed: usize,
    room: usize,
    memory: &'static str,
}

impl Shortage {
    pub fn describe(self, kind: &Kind) -> String {
        let Self { needed, room, memory } = self;
        format!("it needs {needed} bytes of {memory} memory, and {} has {room}", kind.name)
    }
}

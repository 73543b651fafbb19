//! One task's arguments in the window, and the handshake by which the host can take it back.
//!
//! ```text
//! | verdict | stage | an entry for each loan and piece | body: plain values, then small loans |
//! ```
//!
//! Larger loans lie elsewhere in the window, in copies that never change once they are filled. The
//! host writes the verdict. All else belongs to whoever holds the task's package.
//!
//! ```text
//!   unit                              host
//!   1. publish the next stage         a. publish "asking"
//!   2. fence                          b. fence
//!   3. wait while "asking"            c. read the stage
//!   4. go on unless "recalled"        d. publish "recalled" if that is early enough, else "keep"
//! ```
//!
//! If 3 misses a, then c sees 1. So a unit never passes a stage that the host thinks it has not.

use crate::buffer::Mode;
use crate::memory::{LINE, Memory, words_for};
use crate::package::Invocation;
use crate::sync::{Ordering, fence, spin_loop};
use crate::window::Layout;

/// What a loan's bytes are aligned to, in the window and in local memory.
pub const ALIGN: usize = 4 * LINE;

/// The most loans of one job that a unit with local memory takes from outside its body.
pub const MAX_STAGED: usize = 16;

/// How far a unit has got with a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    /// It has not started.
    Waiting,
    /// It has changed only the job's own memory.
    Started,
    /// It has had effects, and so must never run again.
    Committed,
}

const KEEP: u32 = 0;
const ASKING: u32 = 1;
const RECALLED: u32 = 2;
/// It cannot be recalled, but may as well stop.
const UNWANTED: u32 = 3;
/// Other units lack work.
const SHARE: u32 = 4;

/// Where a job lies.
#[derive(Clone, Copy, Debug)]
pub struct Job {
    /// Its first word.
    pub at: usize,
}

/// Where some rows lie in the window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    /// The offset of the first byte.
    pub at: u32,
    /// The bytes from the start of one row to the start of the next.
    pub stride: u32,
    /// A number for the copy that they are part of, or 0 if they are in the job's body.
    pub serial: u32,
}

/// One of a job's loans.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Entry {
    /// What the kernel may do.
    pub mode: Mode,
    /// How many rows it has.
    pub rows: u64,
    /// The length of each.
    pub row_bytes: u64,
    /// Where it is when the task ends.
    pub place: Place,
    /// Where it is when the task starts. If that is elsewhere, it is left as it was.
    pub source: Place,
}

impl Entry {
    /// The words that the rows span at `place`, as a start and a count.
    pub fn span(self, place: Place) -> (usize, usize) {
        let (at, end) = (place.at as usize, self.end(place) as usize);
        (at / 4, words_for(end) - at / 4)
    }

    fn end(self, place: Place) -> u64 {
        // With no rows it has no bytes, however wide it is.
        let Some(above) = self.rows.checked_sub(1) else { return place.at.into() };
        let gaps = above.saturating_mul(place.stride.into());
        u64::from(place.at).saturating_add(gaps).saturating_add(self.row_bytes)
    }
}

impl Job {
    const STAGE: usize = LINE;
    const TABLE: usize = 2 * LINE;
    const ENTRY: usize = 11;

    /// The bytes before the body of a job with so many entries.
    pub fn head_bytes(entries: usize) -> usize {
        4 * (Self::TABLE + entries * Self::ENTRY).next_multiple_of(LINE)
    }

    /// The offset of its body in the window, in bytes.
    pub fn body(self, call: Invocation) -> usize {
        4 * self.at + Self::head_bytes(call.loans as usize + call.pieces as usize)
    }

    /// The job that another endpoint named, if it lies among the window's jobs.
    pub fn checked(
        memory: &(impl Memory + ?Sized),
        layout: Layout,
        call: Invocation,
    ) -> Option<Self> {
        let table = Self::TABLE as u64
            + (u64::from(call.loans) + u64::from(call.pieces)) * Self::ENTRY as u64;
        let words = table.next_multiple_of(LINE as u64) + u64::from(call.body).div_ceil(4);
        let is_inside = call.job as usize >= layout.jobs()
            && u64::from(call.job) + words <= memory.words() as u64;
        (is_inside && call.values <= call.body).then_some(Self { at: call.job as usize })
    }

    /// Prepares the handshake, before the job is sent.
    pub fn open(self, memory: &(impl Memory + ?Sized)) {
        memory.write(self.at, &[KEEP]);
        memory.write(self.at + Self::STAGE, &[Stage::Waiting as u32]);
    }

    /// Describes loan `index`.
    pub fn set_entry(self, memory: &(impl Memory + ?Sized), index: usize, entry: Entry) {
        let Entry { mode, rows, row_bytes, place, source } = entry;
        let size: [u32; 4] = zerocopy::transmute!([rows, row_bytes]);
        let words = [
            mode as u32,
            size[0],
            size[1],
            size[2],
            size[3],
            place.at,
            place.stride,
            place.serial,
            source.at,
            source.stride,
            source.serial,
        ];
        memory.write(self.at + Self::TABLE + index * Self::ENTRY, &words);
    }

    /// Reads loan `index`, if any bytes that it lends lie among the window's jobs.
    pub fn entry(
        self,
        memory: &(impl Memory + ?Sized),
        layout: Layout,
        index: usize,
    ) -> Option<Entry> {
        let words: [u32; Self::ENTRY] = memory.read(self.at + Self::TABLE + index * Self::ENTRY);
        let [rows, row_bytes] = zerocopy::transmute!([words[1], words[2], words[3], words[4]]);
        let [place, source] =
            [5, 8].map(|at| Place { at: words[at], stride: words[at + 1], serial: words[at + 2] });
        let entry = Entry { mode: Mode::from_bits(words[0]), rows, row_bytes, place, source };
        let is_inside = |place: Place| {
            place.at as usize / 4 >= layout.jobs()
                && entry.end(place) <= 4 * memory.words() as u64
                && (rows <= 1 || row_bytes <= place.stride.into())
        };
        (!entry.mode.is_lent() || is_inside(place) && is_inside(source)).then_some(entry)
    }

    /// How far its unit has got, as far as the host can see.
    pub fn stage(self, memory: &(impl Memory + ?Sized)) -> Stage {
        match memory.observe(self.at + Self::STAGE) {
            0 => Stage::Waiting,
            1 => Stage::Started,
            _ => Stage::Committed,
        }
    }

    /// For the unit: moves to a later stage, and returns `false` if the job has been recalled.
    pub fn advance(self, memory: &(impl Memory + ?Sized), stage: Stage) -> bool {
        memory.publish(self.at + Self::STAGE, stage as u32);
        // Step 2: pairs with `recall`.
        fence(Ordering::SeqCst);
        loop {
            match memory.observe(self.at) {
                ASKING => spin_loop(),
                verdict => return verdict != RECALLED,
            }
        }
    }

    /// For the host: takes the job back unless it is past `latest`, and returns whether it did.
    /// The unit still answers the call, and has the job's memory until then.
    pub fn recall(self, memory: &(impl Memory + ?Sized), latest: Stage) -> bool {
        memory.publish(self.at, ASKING);
        // Step b: pairs with `advance`.
        fence(Ordering::SeqCst);
        let is_in_time = self.stage(memory) <= latest;
        memory.publish(self.at, if is_in_time { RECALLED } else { KEEP });
        is_in_time
    }

    /// For the host: tells a job that it could not recall that its run is ending.
    pub fn discourage(self, memory: &(impl Memory + ?Sized)) {
        memory.publish(self.at, UNWANTED);
    }

    /// For the host: asks a procedure to leave the rest of what it spawns to the manager.
    pub fn ask_to_share(self, memory: &(impl Memory + ?Sized)) {
        memory.publish(self.at, SHARE);
    }

    /// For the unit: whether the host has no word for it.
    pub fn is_left_alone(self, memory: &(impl Memory + ?Sized)) -> bool {
        memory.observe(self.at) == KEEP
    }

    /// For the unit: whether the host still wants the result.
    pub fn is_wanted(self, memory: &(impl Memory + ?Sized)) -> bool {
        !matches!(memory.observe(self.at), RECALLED | UNWANTED)
    }
}

//! How a task is kept.
//!
//! A task is one word. For a closure that uses nothing, that is its offset among the closures. For
//! any other task it is the offset of a record:
//!
//! ```text
//! | number of uses | each use | body | for a kernel: size, each awaited value's offset, values |
//! ```
//!
//! A kernel's uses are the results that it awaits, then its loans, then its own result.

use super::Tasks;
use crate::graph::store::Word;
use codelet_core::kernel::{Service, Traits};
use codelet_core::view::Merge;
use zerocopy::{FromBytes, IntoBytes};

/// Set in a task's word if it names a record, and in a record's body unless it names a closure.
pub const TAG: u32 = 1 << 31;

/// Below these bits a body has a function's index, and above them a count.
pub const FUNCTION_BITS: u32 = 20;

pub const IS_MERGE: u32 = 1 << 30;

pub const JOIN: u32 = u32::MAX;

/// What a task runs.
#[derive(Clone, Copy)]
pub enum Body<'a> {
    Closure {
        offset: usize,
    },
    Kernel(KernelCall<'a>),
    /// Adds the room that it uses first to the buffer that it uses second.
    Merge(Merge),
    /// Nothing: it ends a group.
    Join,
}

#[derive(Clone, Copy)]
pub struct KernelCall<'a> {
    pub function: usize,
    pub traits: &'static Traits,
    /// Those that were given.
    pub values: &'a [u8],
    /// Where among them each awaited one goes.
    pub holes: &'a [u32],
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub uses: &'a [Word],
    pub body: Body<'a>,
}

impl<'a> Record<'a> {
    /// The uses that its body takes as loans.
    #[inline]
    pub fn loans(self) -> &'a [Word] {
        let Body::Kernel(call) = self.body else { return self.uses };
        &self.uses[call.holes.len()..self.uses.len() - usize::from(call.traits.returns)]
    }

    /// Whether it is the runtime's own, and so is neither counted nor traced.
    pub fn is_silent(self) -> bool {
        matches!(self.body, Body::Merge(_) | Body::Join)
    }
}

impl Tasks<'_> {
    #[inline]
    pub(super) fn traits(&self, function: usize) -> &'static Traits {
        match self.image.functions[function].service {
            Service::Kernel(traits) => traits,
            Service::Method(_) => unreachable!("only kernels are added"),
        }
    }

    /// The offset of a task's closure, if it uses nothing.
    #[inline]
    pub fn bare_closure(&self, task: u32) -> Option<usize> {
        Some(self.words[task as usize]).filter(|word| word & TAG == 0).map(|word| word as usize)
    }

    #[inline(always)]
    pub fn record(&self, task: u32) -> Record<'_> {
        if let Some(offset) = self.bare_closure(task) {
            return Record { uses: &[], body: Body::Closure { offset } };
        }
        let record = &self.records[(self.words[task as usize] & !TAG) as usize..];
        let (uses, rest) = record[1..].split_at(record[0] as usize);
        let function = (rest[0] % (1 << FUNCTION_BITS)) as usize;
        let count = ((rest[0] % IS_MERGE) >> FUNCTION_BITS) as usize;
        let body = match rest[0] {
            offset @ ..TAG => Body::Closure { offset: offset as usize },
            JOIN => Body::Join,
            body if body & IS_MERGE != 0 => Body::Merge(self.traits(function).merges[count]),
            _ => {
                let (holes, values) = rest[2..].split_at(count);
                let values = &values.as_bytes()[..rest[1] as usize];
                Body::Kernel(KernelCall { function, traits: self.traits(function), values, holes })
            }
        };
        Record { uses: words(uses), body }
    }

    /// Hints that a task's record will soon be read.
    #[inline]
    pub fn prefetch_record(&self, task: u32) {
        let offset = (self.words[task as usize] & !TAG) as usize;
        codelet_core::prefetch::for_use(self.records.as_ptr().wrapping_add(offset).cast());
    }

    /// A task's uses, which are quicker to find than its record.
    #[inline]
    pub fn uses(&self, task: u32) -> &[Word] {
        if self.bare_closure(task).is_some() {
            return &[];
        }
        let record = &self.records[(self.words[task as usize] & !TAG) as usize..];
        words(&record[1..][..record[0] as usize])
    }
}

#[inline(always)]
pub fn words(raw: &[u32]) -> &[Word] {
    <[Word]>::ref_from_bytes(raw.as_bytes()).expect("they are the same")
}

#[inline]
pub fn untagged(offset: usize) -> u32 {
    assert!(offset < TAG as usize, "a graph's tasks take at most 8 GiB");
    offset as u32
}

//! Closures of any type, packed one after another: a function pointer, then what it captured.

use std::cell::UnsafeCell;
use std::marker::PhantomData;
use std::mem::{MaybeUninit, needs_drop};

use codelet_core::loan::Arguments;

use crate::runtime::{Ending, Firing};

pub type Word = UnsafeCell<MaybeUninit<usize>>;
type Invoke = unsafe fn(*mut (), &mut Arguments<'_>, &Firing<'_>) -> Ending;
type Destroy = unsafe fn(*mut ());

/// What a task's closure is, once it is wrapped.
pub trait Closure<'env>: FnMut(Arguments<'_>, &Firing<'_>) -> Ending + Send + 'env {}

impl<'env, F: FnMut(Arguments<'_>, &Firing<'_>) -> Ending + Send + 'env> Closure<'env> for F {}

pub struct Closures<'env> {
    words: Vec<Word>,
    /// The offsets of those that need dropping.
    to_drop: Vec<(usize, Destroy)>,
    /// Invariant, so that a closure cannot be added for less than `'env`.
    env: PhantomData<fn(&'env ()) -> &'env ()>,
}

impl<'env> Closures<'env> {
    /// No closures, in the allocation of `words`.
    pub fn new(mut words: Vec<Word>) -> Self {
        words.clear();
        Self { words, to_drop: Vec::new(), env: PhantomData }
    }

    pub fn is_empty(&self) -> bool {
        self.words.is_empty()
    }

    /// Drops every closure, and gives up their allocation.
    pub fn empty(&mut self) -> Vec<Word> {
        let mut words = std::mem::take(&mut self.words);
        for (offset, destroy) in std::mem::take(&mut self.to_drop) {
            // SAFETY: `push` paired this function with the closure at this offset.
            unsafe { destroy(words.as_mut_ptr().add(offset + 1).cast()) };
        }
        words
    }

    /// Stores a closure, and returns its offset.
    #[inline]
    pub fn push<F: Closure<'env>>(&mut self, closure: F) -> usize {
        if align_of::<F>() > align_of::<Word>() {
            self.push_aligned(Box::new(closure))
        } else {
            self.push_aligned(closure)
        }
    }

    #[inline]
    fn push_aligned<F: Closure<'env>>(&mut self, closure: F) -> usize {
        let offset = self.words.len();
        let words = 1 + size_of::<F>().div_ceil(size_of::<Word>());
        self.words.reserve(words);
        if needs_drop::<F>() {
            // SAFETY: `empty` passes the address of this closure, once.
            self.to_drop.push((offset, |closure| unsafe { closure.cast::<F>().drop_in_place() }));
        }
        // SAFETY: `call` passes the address of this closure, to which it has exclusive access.
        let invoke: Invoke =
            |closure, loans, firing| unsafe { (*closure.cast::<F>())(loans.reborrow(), firing) };
        // SAFETY: the room is reserved, a word is aligned enough for `F`, and words need no
        // initialising. Growing the vector later moves the closure, as any value may be moved.
        unsafe {
            let header = self.words.as_mut_ptr().add(offset);
            header.cast::<Invoke>().write(invoke);
            header.add(1).cast::<F>().write(closure);
            self.words.set_len(offset + words);
        }
        offset
    }

    /// # Safety
    /// `offset` came from `push` since the last `empty`, and nothing else is calling that closure.
    #[inline]
    pub unsafe fn call(
        &self,
        offset: usize,
        loans: &mut Arguments<'_>,
        firing: &Firing<'_>,
    ) -> Ending {
        // SAFETY: `push` wrote the pointer and its closure here, in cells. Closures are `Send`.
        unsafe {
            let header = self.words.as_ptr().add(offset);
            header.cast::<Invoke>().read()(header.add(1).cast_mut().cast(), loans, firing)
        }
    }
}

impl Drop for Closures<'_> {
    fn drop(&mut self) {
        self.empty();
    }
}

//! Memory that two processors share, touched with 32-bit loads and stores alone.

use crate::sync::{AtomicU32, Ordering};

/// The words in a span that has one writer: two cache lines, since CPUs fetch them in pairs.
pub const LINE: usize = 32;

/// The words that hold `bytes` bytes.
pub const fn words_for(bytes: usize) -> usize {
    bytes.div_ceil(4)
}

/// Shared words, addressed by index. An index past the end panics.
///
/// A platform gives the first seven methods. Protocols use the rest, which add the cache upkeep.
pub trait Memory {
    /// How many words there are.
    fn words(&self) -> usize;

    /// Loads a word, perhaps from a stale cache.
    fn load(&self, at: usize, order: Ordering) -> u32;

    /// Stores a word, perhaps only to a cache.
    fn store(&self, at: usize, value: u32, order: Ordering);

    /// Writes cached words back, so that the other side can see them.
    fn clean(&self, _at: usize, _words: usize) {}

    /// Forgets cached words, so that what the other side wrote can be seen.
    fn invalidate(&self, _at: usize, _words: usize) {}

    /// Hints that a word's cache line will soon be written.
    fn prepare(&self, _at: usize) {}

    /// Hints that a word's cache line will soon be read.
    fn expect(&self, _at: usize) {}

    /// Stores a word. Whoever observes it also sees all that this side wrote before.
    #[inline]
    fn publish(&self, at: usize, value: u32) {
        // Release: pairs with `observe`.
        self.store(at, value, Ordering::Release);
        self.clean(at, 1);
    }

    /// Loads a word that the other side publishes.
    #[inline]
    fn observe(&self, at: usize) -> u32 {
        self.invalidate(at, 1);
        // Acquire: pairs with `publish`.
        self.load(at, Ordering::Acquire)
    }

    /// Copies words in, for a later [`publish`](Self::publish) to announce.
    #[inline]
    fn write(&self, at: usize, words: &[u32]) {
        for (index, &word) in words.iter().enumerate() {
            self.store(at + index, word, Ordering::Relaxed);
        }
        self.clean(at, words.len());
    }

    /// Copies words out, once [`observe`](Self::observe) has shown that they are there.
    #[inline]
    fn read_into(&self, at: usize, words: &mut [u32]) {
        self.invalidate(at, words.len());
        for (index, word) in words.iter_mut().enumerate() {
            *word = self.load(at + index, Ordering::Relaxed);
        }
    }

    /// Like [`read_into`](Self::read_into), for a few words.
    #[inline(always)]
    fn read<const N: usize>(&self, at: usize) -> [u32; N] {
        let mut words = [0; N];
        self.read_into(at, &mut words);
        words
    }

    /// Like [`write`](Self::write), for bytes. The last word is padded with zeros.
    fn copy_in(&self, at: usize, bytes: &[u8]) {
        let (whole, rest) = bytes.as_chunks::<4>();
        for (index, &word) in whole.iter().enumerate() {
            self.store(at + index, u32::from_le_bytes(word), Ordering::Relaxed);
        }
        if !rest.is_empty() {
            let mut last = [0; 4];
            last[..rest.len()].copy_from_slice(rest);
            self.store(at + whole.len(), u32::from_le_bytes(last), Ordering::Relaxed);
        }
        self.clean(at, words_for(bytes.len()));
    }

    /// Like [`read`](Self::read), for bytes.
    fn copy_out(&self, at: usize, bytes: &mut [u8]) {
        self.invalidate(at, words_for(bytes.len()));
        let (whole, rest) = bytes.as_chunks_mut::<4>();
        for (index, word) in whole.iter_mut().enumerate() {
            *word = self.load(at + index, Ordering::Relaxed).to_le_bytes();
        }
        if !rest.is_empty() {
            let last = self.load(at + whole.len(), Ordering::Relaxed).to_le_bytes();
            rest.copy_from_slice(&last[..rest.len()]);
        }
    }
}

/// Coherent memory.
impl Memory for [AtomicU32] {
    #[inline]
    fn words(&self) -> usize {
        self.len()
    }

    #[inline]
    fn load(&self, at: usize, order: Ordering) -> u32 {
        self[at].load(order)
    }

    #[inline]
    fn store(&self, at: usize, value: u32, order: Ordering) {
        self[at].store(value, order);
    }

    #[inline]
    fn prepare(&self, at: usize) {
        crate::prefetch::for_writing(&self[at]);
    }

    #[inline]
    fn expect(&self, at: usize) {
        crate::prefetch::for_use(self.as_ptr().wrapping_add(at).cast());
    }

    // These two check their bounds once.

    #[inline(always)]
    fn write(&self, at: usize, words: &[u32]) {
        for (place, &word) in self[at..][..words.len()].iter().zip(words) {
            place.store(word, Ordering::Relaxed);
        }
    }

    #[inline(always)]
    fn read_into(&self, at: usize, words: &mut [u32]) {
        for (place, word) in self[at..][..words.len()].iter().zip(words) {
            *word = place.load(Ordering::Relaxed);
        }
    }
}

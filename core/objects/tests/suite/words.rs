//! A window of zeros, which are empty rings, at the least cost to loom or to Miri.

use std::sync::Arc;

#[cfg(not(loom))]
pub type Words = [std::sync::atomic::AtomicU32];

#[cfg(not(loom))]
pub fn zeros(words: usize) -> Arc<Words> {
    <Words as zerocopy::FromZeros>::new_box_zeroed_with_elems(words).unwrap().into()
}

/// A word is made when it is first used, since each fence costs loom a look at every word that there is.
#[cfg(loom)]
pub struct Words(Vec<std::sync::OnceLock<loom::sync::atomic::AtomicU32>>);

#[cfg(loom)]
pub fn zeros(words: usize) -> Arc<Words> {
    Arc::new(Words((0..words).map(|_| Default::default()).collect()))
}

#[cfg(loom)]
impl codelet_core::memory::Memory for Words {
    fn words(&self) -> usize {
        self.0.len()
    }

    fn load(&self, at: usize, order: std::sync::atomic::Ordering) -> u32 {
        self.0[at].get_or_init(Default::default).load(order)
    }

    fn store(&self, at: usize, value: u32, order: std::sync::atomic::Ordering) {
        self.0[at].get_or_init(Default::default).store(value, order);
    }
}

#[cfg(loom)]
// SAFETY: there is no base.
unsafe impl codelet_objects::link::Mapped for Words {
    fn base(&self) -> Option<std::ptr::NonNull<u32>> {
        None
    }
}

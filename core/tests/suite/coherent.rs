//! Plain shared memory, which stands in for the cache simulator under Miri, where that is too slow.

use std::ptr::NonNull;
use std::sync::atomic::Ordering;

use codelet_core::memory::Memory;
use fastrand::Rng;

pub struct Coherent(NonNull<[u32]>);

pub fn on_many_machines<const N: usize>(words: usize, test: impl Fn(&mut Rng, &[Coherent; N])) {
    let mut ram = vec![0x5a5a_5a5a; words];
    let ram = NonNull::from(&mut ram[..]);
    test(&mut Rng::with_seed(0), &[(); N].map(|()| Coherent(ram)));
}

impl Coherent {
    pub fn base(&self) -> NonNull<u32> {
        self.0.cast()
    }

    pub fn is_clean(&self) -> bool {
        true
    }
}

impl Memory for Coherent {
    fn words(&self) -> usize {
        self.0.len()
    }

    fn load(&self, at: usize, _: Ordering) -> u32 {
        // SAFETY: the RAM outlives the test, and Miri checks the index.
        unsafe { self.base().add(at).read() }
    }

    fn store(&self, at: usize, value: u32, _: Ordering) {
        // SAFETY: as above.
        unsafe { self.base().add(at).write(value) }
    }
}

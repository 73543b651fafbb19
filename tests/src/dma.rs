//! The firmware's DMA engine. It moves nothing until it is waited for, so a unit that forgets to
//! wait computes on the wrong bytes.

use core::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use codelet::{Dma, Rows};
use spin::Mutex;

struct Order([Rows; 2]);

// SAFETY: every hart can reach all the board's memory.
unsafe impl Send for Order {}

pub struct Engine {
    orders: Mutex<[Option<Order>; 32]>,
    /// Changed under that lock.
    bytes: AtomicUsize,
}

pub static ENGINE: Engine =
    Engine { orders: Mutex::new([const { None }; 32]), bytes: AtomicUsize::new(0) };

// SAFETY: `wait` carries out every order, and any that another hart took ended under the lock.
unsafe impl Dma for Engine {
    unsafe fn start(&self, from: Rows, to: Rows) {
        loop {
            if let Some(free) = self.orders.lock().iter_mut().find(|order| order.is_none()) {
                return *free = Some(Order([from, to]));
            }
            self.wait();
        }
    }

    fn wait(&self) {
        for Order([from, to]) in self.orders.lock().iter_mut().map_while(Option::take) {
            // SAFETY: `start`'s caller's.
            unsafe { from.copy_to(to) };
            self.bytes.store(self.bytes.load(Relaxed) + from.count * from.bytes, Relaxed);
        }
    }
}

/// The bytes that the engine has moved since the board started.
#[codelet::kernel(effects)]
pub fn dma_bytes() -> u64 {
    ENGINE.bytes.load(Relaxed) as u64
}

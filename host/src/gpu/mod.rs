//! A GPU. It is an array like a board, whose units are thread blocks, and whose window is pinned.
//!
//! A task that crosses the bus by itself takes a block far longer than a thread. So those that can be
//! are put together as [batches](Batch), which the GPU runs with no help, on buffers in its own memory.
//! To the host's managers a batch is a communication task: whoever asks after one moves them all on.

mod batch;
#[allow(unsafe_code)]
mod card;
#[allow(unsafe_code)]
mod deck;
#[allow(unsafe_code)]
mod driver;
#[allow(unsafe_code)]
mod launcher;
#[allow(unsafe_code)]
mod mirror;
pub mod ptx;
mod region;
mod strands;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};

pub use batch::{Batch, suits_a_batch};
pub use card::Card;
use deck::Deck;
pub use deck::{Fault, Outcome};
use driver::Driver;
pub use launcher::{VARIABLE, serve_if_launcher};
pub use mirror::Mirror;

use crate::data::Traffic;
use crate::runtime::lock;

/// Says why this machine can have no GPU, if that is plain without starting the driver.
pub fn check_driver() -> Result<(), String> {
    Driver::get().map(drop)
}

/// How many blocks this machine's GPU has room for, beside the porter.
pub fn room_for_blocks() -> Result<usize, String> {
    Ok(Driver::get()?.device()?.1.saturating_sub(1))
}

enum Life {
    Starting,
    Running(Deck),
    /// It cannot be started for now, for this reason.
    Down(String),
}

/// A universe's GPU, through all its lives.
pub struct Gpu {
    /// Its index among the arrays.
    pub array: usize,
    pub blocks: usize,
    /// Its index for each function of the host's that it has, and a block's lanes.
    abilities: OnceLock<(Vec<Option<u32>>, usize)>,
    queue: Mutex<VecDeque<Arc<Batch>>>,
    life: Mutex<Life>,
    /// The batches whose outcomes have not been taken.
    awaited: AtomicUsize,
}

impl Gpu {
    pub fn new(array: usize, blocks: usize) -> Self {
        let (abilities, queue, awaited) = Default::default();
        Self { array, blocks, abilities, queue, life: Mutex::new(Life::Starting), awaited }
    }

    /// What [`Batch::new`] needs to know of it.
    pub fn abilities(&self) -> (&[Option<u32>], [usize; 2]) {
        let (functions, lanes) = self.abilities.get().expect("it has started");
        (functions, [self.blocks, *lanes])
    }

    pub fn is_awaited(&self) -> bool {
        self.awaited.load(Relaxed) > 0
    }

    /// Takes on a life that has been greeted.
    pub fn welcome(
        &self,
        card: Arc<Card>,
        functions: &[Option<u32>],
        traffic: (Arc<Traffic>, usize),
    ) {
        self.abilities.get_or_init(|| (functions.into(), card.lanes));
        *lock(&self.life) = Life::Running(Deck::new(card, self.blocks, traffic));
    }

    /// For just before its launcher is stopped. It `is_readable` if it has only panicked.
    pub fn retire(&self, cause: &str, is_readable: bool) {
        if let Life::Running(deck) = std::mem::replace(&mut *lock(&self.life), Life::Starting) {
            deck.retire(cause, is_readable);
        }
    }

    /// Fails batches until its next life.
    pub fn stay_down(&self, cause: String) {
        *lock(&self.life) = Life::Down(cause);
    }

    /// Queues a batch, which must then be [polled](Self::poll) until it has an outcome. Its ticket
    /// is out for all that time.
    pub fn submit(&self, batch: &Arc<Batch>, is_traced: bool) {
        let mut flight = lock(&batch.flight);
        (flight.is_traced, flight.is_unwanted) = (is_traced, false);
        drop(flight);
        self.awaited.fetch_add(1, Relaxed);
        lock(&self.queue).push_back(batch.clone());
    }

    pub fn poll(&self, batch: &Arc<Batch>, is_unwanted: bool) -> Option<Outcome> {
        let is_withdrawn = is_unwanted && {
            let mut queue = lock(&self.queue);
            queue
                .iter()
                .position(|other| Arc::ptr_eq(other, batch))
                .and_then(|at| queue.remove(at))
                .is_some()
        };
        // Another thread may be at a long upload.
        self.life.try_lock().iter_mut().for_each(|life| self.move_on(life));
        let mut flight = batch.flight.try_lock().ok();
        flight.iter_mut().for_each(|flight| flight.is_unwanted = is_unwanted);
        let outcome = if is_withdrawn { Outcome::default() } else { flight?.outcome.take()? };
        self.awaited.fetch_sub(1, Relaxed);
        Some(outcome)
    }

    fn move_on(&self, life: &mut Life) {
        loop {
            let can_take = match life {
                Life::Starting => false,
                Life::Running(deck) => deck.is_free(),
                Life::Down(_) => true,
            };
            let Some(batch) = can_take.then(|| lock(&self.queue).pop_front()).flatten() else {
                return;
            };
            let launched = match life {
                Life::Running(deck) => deck.launch(&batch),
                Life::Down(cause) => Err(cause.clone()),
                Life::Starting => unreachable!("it takes none"),
            };
            match launched {
                Ok(()) => return,
                Err(cause) => {
                    lock(&batch.flight).outcome =
                        Some(Outcome::failure(format!("{cause}: never started")))
                }
            }
        }
    }
}

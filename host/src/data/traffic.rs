//! Counting what moves between *places*: the host, then each array.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

pub const HOST: usize = 0;

pub struct Traffic {
    pub places: usize,
    /// The transfers and the bytes from each place to each.
    links: Box<[[AtomicU64; 2]]>,
}

impl Traffic {
    pub fn new(arrays: usize) -> Self {
        let places = 1 + arrays;
        Self { places, links: (0..places * places).map(|_| Default::default()).collect() }
    }

    pub fn count(&self, from: usize, to: usize, bytes: usize) {
        let [transfers, total] = &self.links[from * self.places + to];
        transfers.fetch_add(1, Relaxed);
        total.fetch_add(bytes as u64, Relaxed);
    }

    /// Every link's counts, row by row, without that from the host to itself.
    pub fn read(&self) -> Vec<[u64; 2]> {
        self.links[1..]
            .iter()
            .map(|link| link.each_ref().map(|count| count.load(Relaxed)))
            .collect()
    }
}

//! Counting what moves between *places*: the host, then each array.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::clock::Nanos;
use crate::trace::{Event, Tracer};

pub const HOST: usize = 0;

pub struct Traffic {
    pub places: usize,
    names: Vec<Arc<str>>,
    pub tracer: Tracer,
    /// The transfers and the bytes from each place to each.
    links: Box<[[AtomicU64; 2]]>,
}

impl Traffic {
    pub fn new(arrays: impl Iterator<Item = String>) -> Self {
        let names = Vec::from_iter(["host".into()].into_iter().chain(arrays.map(Arc::from)));
        let links = (0..names.len().pow(2)).map(|_| Default::default()).collect();
        Self { places: names.len(), names, tracer: Tracer::default(), links }
    }

    pub fn count(&self, from: usize, to: usize, bytes: usize) {
        self.count_since(None, from, to, bytes);
    }

    /// For a transfer that has taken a while. `start` is from [`Tracer::now`].
    pub fn count_since(&self, start: Option<Nanos>, from: usize, to: usize, bytes: usize) {
        self.tracer.record(|end| {
            let [from, to] = [from, to].map(|place| self.names[place].clone());
            Event::Transfer { from, to, bytes: bytes as u64, time: start.unwrap_or(end)..end }
        });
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

//! The frames that are open, by id.

use super::frame::Frame;
use super::{NO_FRAME, lock};
use codelet_core::manager::FrameId;
use crossbeam_utils::CachePadded;
use foldhash::HashMap;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex};

type Shard = Mutex<HashMap<FrameId, Arc<Frame>>>;

pub struct Frames {
    shards: [CachePadded<Shard>; 16],
    next: CachePadded<AtomicU32>,
}

impl Frames {
    pub fn new() -> Self {
        // So near the wrap that most programs try it.
        Self { shards: Default::default(), next: AtomicU32::new(u32::MAX - 2).into() }
    }

    pub fn register(&self, make: impl FnOnce(FrameId) -> Frame) -> Arc<Frame> {
        loop {
            let id = self.next.fetch_add(1, Ordering::Relaxed);
            let mut shard = lock(self.shard(id));
            // After the ids wrap, a long run's outer frames may still have theirs.
            if id != NO_FRAME && !shard.contains_key(&id) {
                return shard.entry(id).or_insert(Arc::new(make(id))).clone();
            }
        }
    }

    fn shard(&self, id: FrameId) -> &Shard {
        &self.shards[id as usize % self.shards.len()]
    }

    pub fn remove(&self, id: FrameId) {
        lock(self.shard(id)).remove(&id);
    }

    pub fn get(&self, id: FrameId) -> Option<Arc<Frame>> {
        lock(self.shard(id)).get(&id).cloned()
    }

    pub fn for_each(&self, mut visit: impl FnMut(&Frame)) {
        self.shards.iter().for_each(|shard| lock(shard).values().for_each(|frame| visit(frame)));
    }
}

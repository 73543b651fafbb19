//! An object that streams.

use codelet::Outlet;

pub struct Gauge {
    outlet: Outlet<u32>,
    next: u32,
}

#[codelet::object]
impl Gauge {
    pub fn new(outlet: Outlet<u32>) -> Self {
        Self { outlet, next: 0 }
    }

    /// Sends numbered blocks with no pause, and says whether it has found the stream closed.
    pub fn burst(&mut self, blocks: u32) -> bool {
        for number in self.next..self.next + blocks {
            self.outlet.send(&[number; 30]);
        }
        self.next += blocks;
        self.outlet.is_closed()
    }

    pub fn finish(self) {
        self.outlet.finish();
    }
}

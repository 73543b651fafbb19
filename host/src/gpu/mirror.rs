//! A block of buffers in a GPU's own memory, where batches use it in place.

use std::sync::Arc;

use codelet_core::area::Area;
use codelet_core::buffer::Mode;
use codelet_core::loan::Rows;

use super::card::{Lot, Passage};
use super::region::Region;
use crate::data::{HOST, Traffic};

/// A request for less brings this much home, since it takes hardly longer.
const LEAST: u64 = 256 << 10;

/// Beyond so many rectangles, it is cheaper to move the bytes than to keep track.
const MOST_PIECES: usize = 256;

pub struct Mirror {
    host: Rows,
    /// What is counted, and the GPU's place there.
    traffic: (Arc<Traffic>, usize),
    /// Room for all the block's rows, packed.
    pub lot: Option<Lot>,
    valid: Region,
    /// Within `valid`: what the host lags behind.
    dirty: Region,
    /// What the batch that is running may write.
    in_flight: Option<Arc<Region>>,
    /// What was dirty when the GPU was lost, and how that happened.
    gone: (Region, String),
}

// SAFETY: `host` is plain data, and is written only where nothing else may use it; see `new`.
unsafe impl Send for Mirror {}

impl Mirror {
    /// # Safety
    /// As for [`Residence::new`](crate::data::Residence::new).
    pub unsafe fn new(host: Rows, traffic: (Arc<Traffic>, usize)) -> Self {
        let (lot, valid, dirty, in_flight, gone) = Default::default();
        Self { host, traffic, lot, valid, dirty, in_flight, gone }
    }

    pub fn bytes(&self) -> usize {
        self.host.area().bytes() as usize
    }

    /// Makes an area fit for anything but a batch to use in this mode.
    pub fn bring_home(&mut self, area: Area, mode: Mode) -> Result<(), String> {
        if mode != Mode::Overwrite && self.dirty.meets(area) {
            let width = self.host.bytes as u64;
            let round =
                |range: [u64; 2], to: u64| [range[0] / to * to, range[1].next_multiple_of(to)];
            let [top, bottom] = round([area.top, area.bottom], LEAST.div_ceil(width));
            let [left, right] = round([area.left, area.right], LEAST.min(width));
            self.clean(self.dirty.within(&Area { top, bottom, left, right }.into()));
        }
        if mode != Mode::Overwrite && self.gone.0.meets(area) {
            return Err(self.epitaph());
        }
        if mode.writes() {
            for region in [&mut self.valid, &mut self.dirty, &mut self.gone.0] {
                if region.meets(area) {
                    *region = region.without(&area.into());
                }
            }
            if self.valid.areas().len() > MOST_PIECES {
                self.clean(self.dirty.clone());
                self.valid = self.dirty.clone();
            }
        }
        Ok(())
    }

    fn epitaph(&self) -> String {
        let (Area { bottom: rows, right: bytes, .. }, cause) = (self.host.area(), &self.gone.1);
        format!(
            "the only copy of some of a buffer of {rows} x {bytes} bytes was on the GPU, and is lost: {cause}"
        )
    }

    /// Brings home what is dirty, but for what a batch may be writing.
    fn clean(&mut self, mut dirty: Region) {
        if let Some(written) = &self.in_flight {
            dirty = dirty.without(written);
        }
        let Some(lot) = self.lot.as_ref().filter(|_| !dirty.is_empty()) else { return };
        let ((traffic, place), passages) = (&self.traffic, self.passages(&dirty));
        let start = traffic.tracer.now();
        // SAFETY: the host's bytes are out of date, so nothing uses them.
        match unsafe { lot.card.copy(false, passages) } {
            Ok(()) => dirty
                .areas()
                .iter()
                .for_each(|it| traffic.count_since(start, *place, HOST, it.bytes() as usize)),
            Err(cause) => self.give_up(&dirty, &cause),
        }
        self.dirty = self.dirty.without(&dirty);
    }

    fn give_up(&mut self, region: &Region, cause: &str) {
        if !region.is_empty() {
            self.gone = (self.gone.0.with(region), cause.into());
            self.valid = self.valid.without(region);
        }
    }

    /// The ways between the host and the lot, for some of its bytes.
    pub fn passages<'a>(&self, region: &'a Region) -> impl Iterator<Item = Passage> + use<'a> {
        let (host, base) = (self.host, self.lot.as_ref().map_or(0, Lot::address));
        region.areas().iter().map(move |&area| Passage {
            host: host.part(area),
            address: base + area.top * host.bytes as u64 + area.left,
            pitch: host.bytes,
        })
    }

    /// What must be uploaded before a batch can use a region.
    pub fn lack(&self, used: &Region) -> Result<Region, String> {
        let is_whole = self.gone.0.is_empty() || self.gone.0.within(used).is_empty();
        is_whole.then(|| used.without(&self.valid)).ok_or_else(|| self.epitaph())
    }

    /// Notes that a batch starts, for which `uploaded` has been.
    pub fn lend(&mut self, uploaded: &Region, written: &Arc<Region>) {
        self.valid.add(uploaded);
        self.in_flight = Some(written.clone());
    }

    /// Notes that no task of that batch is running.
    pub fn take_back(&mut self) {
        if let Some(written) = self.in_flight.take() {
            self.valid.add(&written);
            self.dirty.add(&written);
        }
    }

    /// Frees its lot, after bringing home what only that has. `loss` is why the GPU is stopping, and
    /// whether it can still be read.
    pub fn vacate(&mut self, loss: Option<(&str, bool)>) {
        if loss.is_none_or(|(_, is_readable)| is_readable) {
            self.clean(self.dirty.clone());
        }
        let rest = std::mem::take(&mut self.dirty);
        self.give_up(&rest, loss.map_or("", |(cause, _)| cause));
        self.close();
    }

    /// Frees its lot, since the block is about to go.
    pub fn close(&mut self) {
        (self.lot, self.valid, self.dirty, self.in_flight) = Default::default();
    }
}

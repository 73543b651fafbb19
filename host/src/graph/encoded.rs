//! Tasks and buffers whose types are known only at run time, as the tool's are.

use codelet_core::area::Area;
use codelet_core::buffer::{Grid, Handle, Key, Mode, Part, Use};
use codelet_core::call::{Recorder, Source, TaskId};

use super::Graph;
use super::access::whole_value;
use super::firing::{Encoded, Room};
use super::store::{Kind, Shape};

#[doc(hidden)]
impl Graph<'_> {
    /// Makes rows of zeros, aligned for any item.
    pub fn zeroed_bytes(&mut self, rows: u64, row_bytes: u64) -> Result<Grid<u8>, String> {
        let mut room = Room::new(rows.saturating_mul(row_bytes));
        room.fill()?;
        let area = Area::of(rows, row_bytes);
        let key = self.tasks.store.add_owned(room, Room::bytes, Shape::Rows(area));
        Ok(Grid::from_part(Part { key, area }))
    }

    /// Adds a call of the kernel with this index in the image. Each plain argument is encoded, or is
    /// the key of a result. Returns the task, and the key of its own result if it has one.
    pub fn add_encoded(
        &mut self,
        function: usize,
        values: &[Result<Vec<u8>, Key>],
        uses: Vec<Use>,
    ) -> (TaskId, Key) {
        for value in values {
            match value {
                Ok(bytes) => self.tasks.values.bytes.extend(bytes),
                Err(result) => self.tasks.source(Source::Result(*result)),
            }
        }
        self.tasks.push_call(function, uses.into_iter(), None)
    }

    /// What a task returned, if it has run.
    pub fn encoded_result(&self, result: Key) -> Option<&[u8]> {
        let spot = self.tasks.store.own_spot(whole_value(result, Mode::Read), Kind::Result);
        // SAFETY: `own_spot` has checked that it is a result, and all that writes one borrows
        // `self` mutably.
        unsafe { spot.rows.start.cast::<Encoded>().as_ref() }.0.as_deref()
    }
}

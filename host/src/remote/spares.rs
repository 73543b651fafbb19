//! Room that stocks have finished with. Each job writes a new stock, and fresh pages would cost a
//! streaming kernel as much again as its work.

use std::collections::VecDeque;
use std::sync::Mutex;

use crate::clock::Nanos;
use crate::graph::Room;
use crate::runtime::lock;

/// The allocator keeps smaller ones itself.
const SMALLEST: usize = 32 << 10;
const MOST_BYTES: usize = 256 << 20;
/// How long an idle machine keeps them.
pub const LIFE: Nanos = 1_000_000_000;

/// The oldest first, and their bytes.
static SPARES: Mutex<(VecDeque<Room>, usize)> = Mutex::new((VecDeque::new(), 0));

/// A room of this size, with old bytes in it. If there is none, as much else is freed, so that
/// spares never raise the peak.
pub fn take(size: usize) -> Option<Room> {
    if size < SMALLEST {
        return None;
    }
    let (rooms, bytes) = &mut *lock(&SPARES);
    let Some(at) = rooms.iter().rposition(|room| room.size == size) else {
        shrink(rooms, bytes, bytes.saturating_sub(size));
        return None;
    };
    *bytes -= size;
    rooms.remove(at)
}

pub fn keep(room: Room) {
    if room.size >= SMALLEST {
        let (rooms, bytes) = &mut *lock(&SPARES);
        *bytes += room.size;
        rooms.push_back(room);
        shrink(rooms, bytes, MOST_BYTES);
    }
}

pub fn free_all() {
    *lock(&SPARES) = Default::default();
}

fn shrink(rooms: &mut VecDeque<Room>, bytes: &mut usize, most: usize) {
    while let Some(room) = rooms.pop_front_if(|_| *bytes > most) {
        *bytes -= room.size;
    }
}

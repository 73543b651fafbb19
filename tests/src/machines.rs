//! Kernels for universes of several machines.

use core::time::Duration;

use codelet::{Context, Tile, TileMut};

/// Stays busy for so long, and then returns the space that it is in.
#[codelet::kernel]
pub fn dwell(micros: u64, unit: &mut Context) -> u32 {
    let end = unit.now() + Duration::from_micros(micros);
    while unit.now() < end && !unit.is_cancelled() {}
    crate::stalls::space()
}

/// Spawns so many tasks that each [`dwell`](dwell()), and has them note where.
#[codelet::kernel]
pub fn dwell_in_many(micros: u64, spaces: codelet::Buffer<u32>, frame: &mut codelet::Frame) {
    for space in spaces.chunks(1) {
        let found = frame.spawn(dwell::task(micros));
        frame.spawn(keep::task(found, space));
    }
}

#[codelet::kernel]
pub fn keep(value: u32, place: &mut [u32]) {
    place[0] = value;
}

/// Fills a tile with one more than the last byte of `from`, and returns where it ran.
#[codelet::kernel]
pub fn succeed(from: Tile<u8>, mut to: TileMut<u8>) -> u32 {
    let next = from[from.rows() - 1][from.columns() - 1] + 1;
    (0..to.rows()).for_each(|row| to[row].fill(next));
    crate::stalls::space()
}

/// Ends its process, if that has this id.
#[codelet::kernel]
pub fn perish(process: u32) {
    #[cfg(not(target_os = "none"))]
    if std::process::id() == process {
        std::process::exit(3);
    }
    assert_ne!(crate::stalls::space(), process);
}

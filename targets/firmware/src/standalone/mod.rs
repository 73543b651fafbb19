//! Firmware with no host. Core 0 runs the program and is the manager, and the others are its units.
//! A board's only core is all three, and takes the unit's turn whenever the program waits.

#[allow(unsafe_code)]
mod graph;
#[allow(unsafe_code)]
mod seat;
#[allow(unsafe_code)]
mod task;

use alloc::boxed::Box;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::fmt::Display;
use core::ops::{Deref, Range};

use codelet_core::context::Site;
use codelet_core::kernel::Image;
use codelet_core::package::Body;
use codelet_objects::{Directory, Inboxes, Roster, Setup, SystemEntry, sys};
pub use graph::{Graph, GraphError};
use seat::Seat;
#[doc(hidden)]
pub use seat::wait;
use spin::mutex::SpinMutex;

use crate::{arch, board, halt, start, test};

/// The calls in flight to each plane.
const QUEUE: u32 = 16;

/// Each unit's, until it starts.
static INBOXES: SpinMutex<Vec<Option<Inboxes>>> = SpinMutex::new(Vec::new());

/// A board as its own universe. It dereferences to the [`Directory`] of its planes, which are named
/// `core/1` and so on.
pub struct Standalone {
    directory: Directory,
    image: &'static Image,
    /// The cores that are units.
    units: Range<usize>,
}

impl Standalone {
    /// A new, empty graph, with room for `TASKS` tasks in the value itself.
    pub fn graph<'a, const TASKS: usize>(&'a self) -> Graph<'a, TASKS> {
        Graph::new(self)
    }

    fn new(image: &'static Image, units: Range<usize>) -> Self {
        let planes = units.clone().map(|core| format!("core/{core}")).collect();
        let system = SystemEntry { name: "board".into(), planes, has_fixed_heaps: true };
        let functions = image.functions.iter().map(|function| function.fingerprint).collect();
        let first = units.start;
        let (directory, inboxes) = Directory::new(Setup {
            roster: Roster { systems: vec![system], slots: QUEUE, functions },
            system: 0,
            image,
            lane: &mut |_, _| unreachable!("every plane is near"),
            bell: &mut |plane| Box::new(move || board::ring(first + usize::from(plane))),
            allocator: Box::new(|_, _| None),
        });
        *INBOXES.lock() = inboxes.into_iter().map(Some).collect();
        Self { directory, image, units }
    }
}

impl Deref for Standalone {
    type Target = Directory;

    fn deref(&self) -> &Directory {
        &self.directory
    }
}

/// Runs `main` on core 0. If `codelet boot` is watching, it gets the logs and the outcome.
#[doc(hidden)]
pub fn run<E: Display>(image: &'static Image, main: fn(&Standalone) -> Result<(), E>) -> ! {
    let (core, watcher) = (arch::core(), start::join_if_watched());
    let cores = watcher.map_or(board::BOARD_CORES, |unit| unit.site().units);
    let units = usize::from(cores > 1)..cores;
    let seat = || {
        let (unit, clock) = (core - units.start, board::now);
        let inboxes = INBOXES.lock()[unit].take().expect("each core starts once");
        Seat::new(inboxes, Site { image, unit, units: units.len(), clock })
    };
    let universe = (core == 0).then(|| {
        sys::warn_through(|message| defmt::warn!("{=str}", message));
        let universe = Standalone::new(image, units.clone());
        (1..cores).for_each(board::ring);
        universe
    });
    // To the runner, a program is one test that has no name.
    watcher.into_iter().for_each(|unit| _ = test::await_call(unit, [("", None)].into_iter()));
    let Some(universe) = universe else {
        watcher.into_iter().for_each(|unit| test::send(unit, Body::Done));
        seat().serve()
    };
    seat::become_manager((cores == 1).then(seat));
    if let Err(error) = main(&universe) {
        halt::halt(format_args!("{error}"));
    }
    universe.close();
    watcher.into_iter().for_each(|unit| test::send(unit, Body::Done));
    arch::stop()
}

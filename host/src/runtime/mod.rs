//! The subsystems of a universe, and how work passes between them.
//!
//! A [`Subsystem`] is a manager behind a lock. A [`Seat`] is the thread that serves one: it takes
//! the manager's turns, and is given a [`Ticket`] for each cluster to run. Seats release each
//! other's dependencies through rings, so a counter is never shared.

#[allow(unsafe_code)]
mod abroad;
mod callers;
mod census;
mod firing;
#[allow(unsafe_code)]
mod frame;
mod frames;
mod idle;
mod limit;
mod lines;
mod meter;
mod paces;
mod placer;
mod plane;
#[allow(unsafe_code)]
mod promptness;
mod proxy;
mod replan;
mod retry;
mod run;
mod schedule;
#[allow(unsafe_code)]
mod seat;
mod steal;
mod subsystem;
mod surplus;
mod suspension;
#[allow(unsafe_code)]
mod ticket;
mod tuning;
mod wake;
mod worker;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use codelet_core::context::Site;
use codelet_core::kernel::Image;
use codelet_core::manager::{FrameId, Reach};
use crossbeam_utils::CachePadded;
use crossbeam_utils::sync::{Parker, Unparker};

use abroad::FAR;
pub use callers::{Callers, RunOptions};
pub use firing::{Ending, Firing, Stop};
pub use frame::Opening;
use frames::Frames;
pub use idle::{Appetite, Events};
pub use limit::Limit;
use lines::Lines;
use meter::Meter;
use paces::Paces;
pub use paces::{FAST, SHORTEST};
pub use placer::Pin;
use plane::HostPlane;
pub use promptness::be_prompt;
pub use proxy::{Proxy, Status};
pub use run::{Cancel, Run};
pub use schedule::Schedule;
pub use seat::Seat;
use subsystem::Subsystem;
pub use suspension::{Flight, Suspension};
pub use ticket::Ticket;
pub use wake::Bell;
use wake::Doorbell;
pub use worker::Worker;

use crate::array::Kind;
use crate::data::{HOST, Traffic};
use crate::placement::{Placement, usable_cores};
use crate::remote::{self, Abroad};
use crate::topology::Topology;
use crate::trace::Tracer;
use crate::{Communication, Error};

/// What a universe's threads share.
pub struct Runtime {
    pub image: &'static Image,
    abroad: Option<Arc<Abroad>>,
    /// The threads, then the arrays, then any envoy.
    subsystems: Vec<Subsystem>,
    threads: usize,
    /// If the placement has none, the caller still has a seat, for closures alone.
    has_threads: bool,
    cores: usize,
    pub topology: Topology<'static>,
    /// The subsystem of each unit that plans use. Threads beyond the cores only steal.
    homes: Vec<u16>,
    meters: Vec<CachePadded<Meter>>,
    lines: Lines,
    arrays: Vec<Abilities>,
    pub paces: Paces,
    pub traffic: Arc<Traffic>,
    steal_threshold: usize,
    pub communication: Option<Communication>,
    /// For the threads' communication tasks.
    proxy: Proxy,
    frames: Frames,
    /// The open frames that have coarse plans, oldest first.
    coarse: CachePadded<Mutex<VecDeque<FrameId>>>,
    /// The first of those, for idle seats to keep an eye on.
    watched: CachePadded<AtomicU32>,
    /// How many runs have failed, and how many of those are still to end.
    failures: AtomicU32,
    failing: AtomicU32,
    /// Whether the kernel has `membarrier`, without which a cluster cannot be split.
    can_split: bool,
    first_plane: Unparker,
    is_closing: AtomicBool,
}

/// What one array can run.
struct Abilities {
    kind: Arc<Kind>,
    /// Whether its image has each function, once it has started.
    functions: OnceLock<Vec<bool>>,
}

/// No frame has this id.
const NO_FRAME: FrameId = 0;

/// The seats that need a thread of their own.
pub struct Seats {
    pub planes: Vec<HostPlane>,
    pub arrays: Vec<(Seat, Arc<Bell>)>,
    pub envoy: Option<Seat>,
}

impl Runtime {
    /// Gives the first seat too, for the program's callers, unless the program is on another machine.
    pub fn new(
        image: &'static Image,
        placement: &Placement,
        abroad: Option<Arc<Abroad>>,
    ) -> Result<(Arc<Self>, Option<Worker>, Seats), Error> {
        let (threads, has_threads) = (placement.threads.max(1), placement.threads > 0);
        let arrays = &placement.arrays;
        let seats = threads + arrays.len() + usize::from(abroad.is_some());
        let (lines, cores) = (Lines::new(seats), usable_cores());
        let parkers: Vec<_> = (0..threads).map(|_| Parker::new()).collect();
        let bells = arrays.iter().map(|_| Bell::new()).collect::<Result<Vec<_>, _>>()?;

        let (mut subsystems, mut meters, mut homes) = (Vec::new(), Vec::new(), Vec::new());
        let mut add = |name: String, units: Vec<String>, kind, doorbell| {
            let (index, first) = (subsystems.len(), meters.len());
            if if kind == Reach::THREADS { has_threads && index < cores } else { kind != FAR } {
                homes.resize(homes.len() + units.len(), index as u16);
            }
            meters.extend(units.into_iter().map(|name| CachePadded::new(Meter::new(name))));
            let inboxes = lines.inboxes(index).map(|queue| queue.receiver(lines.words())).collect();
            subsystems.push(Subsystem::new(
                name,
                first..meters.len(),
                (kind, placement.steal_threshold),
                inboxes,
                doorbell,
            ));
        };
        for (name, parker) in placement.thread_names().zip(&parkers) {
            add(
                name.clone(),
                vec![name],
                Reach::THREADS,
                Doorbell::Thread(parker.unparker().clone()),
            );
        }
        for (index, (array, bell)) in arrays.iter().zip(&bells).enumerate() {
            let doorbell = Doorbell::Service(bell.clone());
            add(array.name(), array.unit_names().collect(), Reach::array(index), doorbell);
        }

        if let Some(abroad) = &abroad {
            add("envoy".into(), vec!["envoy".into()], FAR, Doorbell::Service(abroad.mesh.bell()));
        }
        if homes.is_empty() {
            homes.push(0);
        }
        let is_host = abroad.as_ref().is_none_or(|abroad| abroad.mesh.own == remote::HOST);

        let first_plane = Parker::new();
        let runtime = Arc::new(Self {
            image,
            abroad,
            subsystems,
            threads,
            has_threads,
            cores,
            topology: Topology::of_this_machine(threads),
            homes,
            meters,
            lines,
            arrays: arrays
                .iter()
                .map(|array| Abilities { kind: array.kind.clone(), functions: OnceLock::new() })
                .collect(),
            paces: Paces::new(image.functions.len(), arrays.len()),
            traffic: Arc::new(Traffic::new(arrays.iter().map(|array| array.name()))),
            steal_threshold: placement.steal_threshold,
            communication: placement.communication,
            proxy: Proxy::default(),
            frames: Frames::new(),
            coarse: Default::default(),
            failures: AtomicU32::new(0),
            failing: AtomicU32::new(0),
            watched: AtomicU32::new(NO_FRAME).into(),
            can_split: codelet_objects::sys::register_barrier(),
            first_plane: first_plane.unparker().clone(),
            is_closing: AtomicBool::new(false),
        });
        let seat = |index| Seat::new(runtime.clone(), index);
        let mut workers = (0..).zip(parkers).map(|(index, own)| Worker::new(seat(index), own));
        let caller = is_host.then(|| workers.next().expect("the caller has a seat"));
        let first_plane = is_host.then(|| HostPlane::First(runtime.clone(), first_plane));
        let seats = Seats {
            planes: first_plane
                .into_iter()
                .chain(workers.map(Box::new).map(HostPlane::Worker))
                .collect(),
            arrays: (threads..).zip(bells).map(|(index, bell)| (seat(index), bell)).collect(),
            envoy: runtime.has_machines().then(|| seat(seats - 1)),
        };
        Ok((runtime, caller, seats))
    }

    /// Tells every seat's thread to return.
    pub fn close(&self) {
        // Release: pairs with `is_closing`.
        self.is_closing.store(true, Ordering::Release);
        self.subsystems.iter().for_each(|subsystem| subsystem.doorbell.ring());
        self.first_plane.unpark();
    }

    pub fn is_closing(&self) -> bool {
        // Acquire: pairs with `close`.
        self.is_closing.load(Ordering::Acquire)
    }

    /// Whether more threads may want a core at once than there are, emulated cores included.
    pub fn is_crowded(&self) -> bool {
        self.meters.len() + self.subsystems.len() - self.threads
            > self.cores + usize::from(!self.has_threads)
    }

    /// Where any host thread stands.
    fn site(&self) -> Site {
        Site { image: self.image, unit: 0, units: 1, clock: crate::clock::now_as_duration }
    }

    pub fn tracer(&self) -> &Tracer {
        &self.traffic.tracer
    }

    /// Whether anything but this machine's threads can run a kernel.
    pub fn has_arrays(&self) -> bool {
        !self.arrays.is_empty() || self.has_machines()
    }

    /// How many units the placement has. The other machines count as one.
    pub fn units(&self) -> usize {
        self.meters.len() - usize::from(!self.has_threads)
    }

    /// The cores that the threads leave for arrays.
    pub fn spare_cores(&self) -> usize {
        self.cores.saturating_sub(self.threads)
    }

    pub fn task_memory(&self) -> Option<usize> {
        let sizes =
            self.arrays.iter().flat_map(|array| [array.kind.buffer_bytes, array.kind.local_bytes]);
        sizes.filter(|&bytes| bytes > 0).min()
    }

    /// Notes which functions an array's image has.
    pub fn introduce(&self, array: usize, functions: Vec<bool>) {
        self.arrays[array].functions.get_or_init(|| functions);
    }

    /// Where a subsystem's data is.
    fn place(&self, seat: usize) -> usize {
        seat.checked_sub(self.threads).map_or(HOST, |array| 1 + array)
    }
}

/// Locks data that is whole between any two statements, so that a panic cannot have spoilt it.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs the scheduler's own code. If that panics, no run can end or safely be left, so the process
/// does: users' panics have been caught before here.
pub fn or_abort<T>(body: impl FnOnce() -> T) -> T {
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(body));
    outcome.unwrap_or_else(|_| std::process::abort())
}

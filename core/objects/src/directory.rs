//! The lookup table: every plane of a universe, whether it is near, and how to reach it.

use alloc::boxed::Box;
use alloc::string::String;
use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;
use core::ops::Range;
use core::sync::atomic::{AtomicBool, Ordering};

use codelet_core::kernel::{Function, Image, Service};
use serde::{Deserialize, Serialize};

use crate::builtin;
use crate::epoch::{Epoch, Life};
use crate::handle::Sources;
use crate::link::{Lane, Stream};
use crate::route::{Route, Wire};
use crate::{Block, CallError, Inboxes, Plane, Serve, System, desk};

/// One address space, as the [`Roster`] lists it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SystemEntry {
    /// Its name.
    pub name: String,
    /// Its planes' names.
    pub planes: Vec<String>,
    /// Whether its planes can refuse a call for want of heap.
    pub has_fixed_heaps: bool,
}

/// What every address space of a universe is told of it. Planes are numbered through the systems.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Roster {
    /// The host first.
    pub systems: Vec<SystemEntry>,
    /// How many calls each system may have in flight to each plane: a power of two.
    pub slots: u32,
    /// The fingerprints of the host's image, whose indices name functions in far calls.
    pub functions: Vec<u64>,
}

impl Roster {
    /// A system's planes.
    pub fn planes_of(&self, system: u16) -> Range<u16> {
        let count =
            |systems: &[SystemEntry]| systems.iter().map(|entry| entry.planes.len() as u16).sum();
        count(&self.systems[..system.into()])..count(&self.systems[..=system.into()])
    }

    /// Each plane's system, in order.
    pub fn homes(&self) -> impl Iterator<Item = u16> {
        self.systems
            .iter()
            .zip(0..)
            .flat_map(|(entry, system)| entry.planes.iter().map(move |_| system))
    }
}

/// The function table, in the host's order.
pub struct Table {
    /// Each fingerprint and its index, in the first free place from its low bits. Most are free.
    indices: Vec<Option<(u64, u32)>>,
    /// `None` for a kernel, and for what this image lacks.
    pub services: Vec<Option<&'static Serve>>,
}

impl Table {
    fn new(roster: &Roster, image: &'static Image) -> Self {
        let own = || builtin::FUNCTIONS.iter().chain(image.functions);
        let builtins = builtin::FUNCTIONS.iter().map(|function| function.fingerprint);
        let all = || builtins.clone().chain(roster.functions.iter().copied());
        let service = |fingerprint| match own().find(|own| own.fingerprint == fingerprint)?.service
        {
            Service::Method(service) => (service as &dyn core::any::Any).downcast_ref(),
            Service::Kernel(_) => None,
        };
        let indices = alloc::vec![None; (2 * all().count()).next_power_of_two()];
        let mut table = Self { indices, services: all().map(service).collect() };
        for (fingerprint, index) in all().zip(0..) {
            let place = table.place_of(fingerprint);
            table.indices[place] = Some((fingerprint, index));
        }
        table
    }

    #[inline(always)]
    fn place_of(&self, fingerprint: u64) -> usize {
        let mask = self.indices.len() - 1;
        let mut place = fingerprint as usize & mask;
        while self.indices[place].is_some_and(|(other, _)| other != fingerprint) {
            place = (place + 1) & mask;
        }
        place
    }

    #[inline(always)]
    pub fn find(&self, function: &Function) -> Option<u32> {
        Some(self.indices[self.place_of(function.fingerprint)]?.1)
    }

    pub fn index_of(&self, function: &Function) -> Result<u32, CallError> {
        let name = function.name;
        self.find(function)
            .ok_or_else(|| CallError::invalid(format_args!("`{name}` is not listed in `image!`")))
    }
}

/// Allocates bytes that the plane with this number and name can read, or gives `None` if it shares
/// no memory with this one.
pub type Allocator =
    Box<dyn Fn((u16, &str), usize) -> Option<Result<Block, CallError>> + Send + Sync>;

/// What a platform gives to make an address space's [`Directory`].
pub struct Setup<'a> {
    /// The universe.
    pub roster: Roster,
    /// Which of its systems this is.
    pub system: u16,
    /// This system's own image.
    pub image: &'static Image,
    /// Opens this system's end of the channel from a system to a plane.
    pub lane: &'a mut dyn FnMut(u16, u16) -> Box<dyn Lane>,
    /// Gives the doorbell of one of this system's planes.
    pub bell: &'a mut dyn FnMut(u16) -> Box<dyn Fn() + Send>,
    /// Where shared buffers come from.
    pub allocator: Allocator,
}

/// What the routes of one address space share.
pub struct Origin {
    pub life: Life,
    pub table: Table,
    pub sources: Sources,
    /// Whether a call has been admitted. The runtime's own, and most on a handle, are not.
    pub has_admitted: AtomicBool,
    /// Takes any news of other systems that has come, where no thread is there to bring it.
    pub catch_up: spin::Once<Box<dyn Fn() + Send + Sync>>,
}

struct Inner {
    roster: Roster,
    system: u16,
    routes: Vec<Arc<Route>>,
    origin: Arc<Origin>,
    allocator: Allocator,
}

/// The contexts of a universe, as one address space reaches them.
///
/// A `Universe` dereferences to one. A method finds it through [`Plane::current`].
#[derive(Clone)]
pub struct Directory(Arc<Inner>);

#[derive(Clone, Default)]
pub struct WeakDirectory(Weak<Inner>);

impl WeakDirectory {
    pub fn upgrade(&self) -> Option<Directory> {
        self.0.upgrade().map(Directory)
    }
}

impl Directory {
    /// The plane with this name, such as `threads/1`, `process/0` or `qemu-riscv64/3`.
    pub fn context(&self, name: &str) -> Result<Plane, CallError> {
        self.planes().find(|plane| plane.name() == name).ok_or_else(|| {
            let names: Vec<_> = self.0.routes.iter().map(|route| &*route.name).collect();
            CallError::invalid(format_args!("there is no {name:?}, only {}", names.join(", ")))
        })
    }

    /// Every plane: the host's, then each other system's.
    pub fn planes(&self) -> impl ExactSizeIterator<Item = Plane> + use<> {
        let directory = self.clone();
        (0..self.0.routes.len() as u16)
            .map(move |index| Plane { directory: directory.clone(), index })
    }

    /// Every system, starting with the host.
    pub fn systems(&self) -> impl ExactSizeIterator<Item = System> + use<> {
        let directory = self.clone();
        let systems = 0..self.0.roster.systems.len() as u16;
        systems.map(move |index| System { directory: directory.clone(), index })
    }

    pub(crate) fn plane(&self, index: u16) -> Option<Plane> {
        self.route(index).map(|_| Plane { directory: self.clone(), index })
    }

    #[inline]
    pub(crate) fn route(&self, plane: u16) -> Option<&Arc<Route>> {
        self.0.routes.get(usize::from(plane))
    }

    pub(crate) fn routes(&self) -> &[Arc<Route>] {
        &self.0.routes
    }

    /// The route to the plane that runs this thread's continuations.
    pub(crate) fn home(&self) -> &Arc<Route> {
        let current = Plane::current().filter(|plane| Arc::ptr_eq(&plane.directory.0, &self.0));
        let first = || self.0.roster.planes_of(self.0.system).start;
        &self.0.routes[usize::from(current.map_or_else(first, |plane| plane.index))]
    }

    pub(crate) fn roster(&self) -> &Roster {
        &self.0.roster
    }

    #[inline]
    pub(crate) fn table(&self) -> &Table {
        &self.0.origin.table
    }

    pub(crate) fn downgrade(&self) -> WeakDirectory {
        WeakDirectory(Arc::downgrade(&self.0))
    }

    pub(crate) fn allocate(&self, plane: u16, size: usize) -> Result<Block, CallError> {
        // Loans end when their replies are read.
        self.pump_all();
        let name = &self.0.routes[usize::from(plane)].name;
        (self.0.allocator)((plane, name), size).unwrap_or_else(|| Block::on_heap(size))
    }

    pub(crate) fn pump_all(&self) {
        self.0.routes.iter().for_each(|route| _ = route.pump());
    }

    /// Notes that the program has given up on a continuation, whichever call that waits for.
    pub(crate) fn mark_awaited_overdue(&self) {
        self.0.routes.iter().for_each(|route| route.mark_awaited_overdue());
    }

    pub(crate) fn system(&self) -> u16 {
        self.0.system
    }

    pub(crate) fn origin(&self) -> &Origin {
        &self.0.origin
    }

    /// Whether it has a clone, as each [`Plane`] is.
    pub(crate) fn is_shared(&self) -> bool {
        Arc::strong_count(&self.0) > 1
    }

    pub(crate) fn is_host(&self) -> bool {
        self.0.system == 0
    }

    /// Whether this address space has made a call that is not yet answered.
    pub(crate) fn is_busy(&self) -> bool {
        self.0.routes.iter().any(|route| route.is_busy())
    }
}

/// For platforms.
#[doc(hidden)]
impl Directory {
    /// An address space's directory, and what each of its planes needs to become an owner.
    pub fn new(setup: Setup<'_>) -> (Self, Vec<Inboxes>) {
        Self::in_epochs(setup, &|_| Epoch::default())
    }

    /// Like [`new`](Self::new), for one that joins when some systems have been started again.
    pub fn in_epochs(setup: Setup<'_>, epoch_of: &dyn Fn(u16) -> Epoch) -> (Self, Vec<Inboxes>) {
        let life = |system| Life { system, epoch: epoch_of(system) };
        let Setup { roster, system, image, lane, bell, allocator } = setup;
        let table = Table::new(&roster, image);
        let origin = Arc::new(Origin {
            life: life(system),
            table,
            sources: Sources::new(roster.systems.len()),
            has_admitted: false.into(),
            catch_up: spin::Once::new(),
        });
        let (source, mut ends) = (|system| origin.sources.of(life(system)), Vec::new());
        let inner = Arc::new_cyclic(|inner| {
            let names = roster.systems.iter().flat_map(|entry| entry.planes.iter().cloned());
            let routes = (0..).zip(names).zip(roster.homes()).map(|((plane, name), home)| {
                let wire = if home == system {
                    let (front, back) = desk::new(roster.slots);
                    let callers = (0..roster.systems.len() as u16).filter(|&other| other != system);
                    let lanes = callers.map(|caller| (source(caller), lane(caller, plane)));
                    ends.push((plane, back, lanes.collect()));
                    Wire::Near(front, bell(plane))
                } else {
                    Wire::Far(Stream::new(lane(system, plane), Some(source(home))))
                };
                let directory = WeakDirectory(inner.clone());
                let has_fixed_heap = roster.systems[usize::from(home)].has_fixed_heaps;
                let owner = (plane, name, life(home), has_fixed_heap);
                Route::new(owner, wire, roster.slots, origin.clone(), directory)
            });
            Inner { routes: routes.collect(), roster, system, origin: origin.clone(), allocator }
        });
        let directory = Self(inner);
        let inboxes = ends.into_iter().map(|(index, desk, lanes)| Inboxes {
            plane: Plane { directory: directory.clone(), index },
            desk,
            lanes,
        });
        let inboxes = inboxes.collect();
        (directory, inboxes)
    }

    /// Whether the program's code here may ever have made a call, other than on a handle that came in
    /// another's call.
    pub fn has_called(&self) -> bool {
        self.0.origin.has_admitted.load(Ordering::Relaxed)
            || self.0.routes.iter().any(|route| !route.is_near() && route.is_used())
    }

    /// Reads the replies from one plane.
    pub fn pump(&self, plane: u16) {
        self.0.routes[usize::from(plane)].pump();
    }

    /// Reads the far replies that something waits for, and returns whether anything moved.
    pub fn pump_awaited(&self) -> bool {
        let awaited = self.0.routes.iter().filter(|route| !route.is_near() && route.is_listening());
        awaited.fold(false, |has_moved, route| route.pump() | has_moved)
    }
}

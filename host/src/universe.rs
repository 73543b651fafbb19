//! Starting and stopping a program's units.

mod parts;
mod status;

use std::ops::Deref;
use std::sync::{Arc, Mutex, OnceLock, mpsc};
use std::thread::{self, JoinHandle};

use codelet_core::kernel::Image;
use codelet_objects::link::Charter;
use codelet_objects::{CallError, Directory, Object, sys};

use crate::array::{self, Blueprint, Exchange, Service};
use crate::graph::{Spare, Tasks};
use crate::placement::Others;
use crate::remote::{self, Abroad, Envoy};
use crate::runtime::{Callers, RunOptions, Runtime, Schedule, Seats, lock};
use crate::sentry::Sentry;
use crate::serial::Tethers;
use crate::{Error, Graph, Placement, Report, Snapshot, log};

pub use parts::Parts;

/// A program's threads, processes and boards, on one machine or several. It dereferences to their [`Directory`].
///
/// The thread that calls [`Graph::run`] computes as `threads/0`. That plane's objects have a thread
/// of their own, which sleeps unless they are called.
///
/// Dropping it lets the calls that have been made run, drops every object, and stops the units. A board on
/// a serial line runs on, with the objects that it has published.
pub struct Universe {
    directory: Directory,
    pub(crate) runtime: Arc<Runtime>,
    callers: Callers,
    spare: Mutex<Spare>,
    _sentry: Option<Sentry>,
    status: Option<status::Listener>,
    tethers: Tethers,
    threads: Threads,
    /// Whether the program is here, rather than on another machine.
    is_host: bool,
    /// Last, so that it ends when the links have.
    #[cfg(feature = "mpi")]
    pub(crate) engagement: Option<remote::Engagement>,
}

impl Universe {
    /// Starts the units of `placement`, to run the kernels and own the objects of `image`. For a
    /// board, that builds the firmware if it is out of date, boots it, and checks that it matches.
    ///
    /// Under `mpi` it returns only at rank 0. The other ranks serve, and end when that one does.
    pub fn start(image: &'static Image, placement: Placement) -> Result<Self, Error> {
        if array::is_unserved_plane() {
            return Err(Error::Placement(
                "this program was started as a unit, and lacks the image".into(),
            ));
        }
        match placement.others.clone() {
            Others::None => Self::assemble(Parts::load(image, placement)?, None),
            Others::Nodes(_, machines) => {
                remote::call_nodes(Parts::load(image, placement)?, &machines)
            }
            #[cfg(feature = "mpi")]
            Others::Ranks => remote::call_ranks(image, placement),
        }
    }

    /// Starts this machine's units.
    pub(crate) fn assemble(parts: Parts, abroad: Option<Arc<Abroad>>) -> Result<Self, Error> {
        let (roster, system) = parts.roster(abroad.as_deref());
        let Parts { image, placement, programs } = parts;
        let has_processes = placement.arrays.iter().any(|array| !array.is_one_system());
        let has_shared_barrier = has_processes && sys::register_shared_barrier();
        sys::warn_through(log::warn);
        sys::note_where_panics_are();
        let (runtime, caller, Seats { planes, arrays, envoy }) =
            Runtime::new(image, &placement, abroad.clone())?;
        let mut threads =
            Threads { runtime: runtime.clone(), planes: Vec::new(), services: Vec::new() };

        let exchange = Arc::new(OnceLock::new());
        let buffer_bytes =
            Vec::from_iter(placement.arrays.iter().map(|array| array.kind.buffer_bytes));
        let (mut starts, mut inside) = (Vec::new(), system..system + 1);
        for ((seat, array), program) in arrays.into_iter().zip(placement.arrays).zip(programs) {
            inside =
                inside.end..inside.end + if array.is_one_system() { 1 } else { array.units as u16 };
            let has_barrier = has_shared_barrier && !array.is_one_system();
            let charter = Charter {
                roster: roster.clone(),
                inside: inside.clone(),
                births: abroad.iter().flat_map(|abroad| abroad.births.clone()).collect(),
                has_barrier,
            };
            let blueprint = Blueprint::new(array, program, image, charter, runtime.is_crowded())?;
            let ((started, start), exchange) = (mpsc::channel(), exchange.clone());
            let name = blueprint.array.name();
            threads
                .services
                .push(spawn(name, move || Service::run(seat, &blueprint, &exchange, started))?);
            starts.push(start);
        }
        let boards =
            starts.iter().map(|start| start.recv().expect("a service says how it started"));
        let boards = boards.collect::<Result<_, _>>()?;

        let (attached, serials) = placement.serials.attach(&roster, image)?;

        let bells = planes.iter().map(|plane| plane.bell()).collect();
        let own = usize::from(roster.planes_of(system).start);
        let (opened, inboxes) =
            Exchange::new((roster, system), image, bells, (boards, &buffer_bytes), abroad, serials);
        let directory = exchange.get_or_init(|| opened).directory.clone();
        let tethers = Tethers::serve(attached, &exchange)?;
        let (starting, started) = mpsc::channel::<()>();
        for ((plane, inboxes), name) in
            planes.into_iter().zip(inboxes).zip(directory.planes().skip(own))
        {
            let (starting, domain) =
                (starting.clone(), runtime.topology.domain(threads.planes.len()));
            threads.planes.push(spawn(name.name().into(), move || {
                domain.bind_this_thread();
                drop(starting);
                plane.serve(inboxes);
            })?);
        }
        // A new thread may be queued behind this one, and would then miss a short first run.
        drop(starting);
        let _ = started.recv();
        if let Some(seat) = envoy {
            threads.services.push(spawn("envoy".into(), move || Envoy::run(seat, &exchange))?);
        }
        Ok(Self {
            _sentry: caller
                .is_some()
                .then(|| Sentry::post(runtime.clone(), directory.clone()))
                .transpose()?,
            status: caller.as_ref().and_then(|_| status::Listener::open(&runtime, &directory)),
            is_host: caller.is_some(),
            directory,
            runtime,
            callers: Callers::new(caller),
            spare: Mutex::default(),
            tethers,
            threads,
            #[cfg(feature = "mpi")]
            engagement: None,
        })
    }

    /// On a machine other than the host: returns when the universe has closed, or the host is lost.
    pub(crate) fn await_envoy(&mut self) {
        // A panic on it has aborted the process already.
        self.threads.services.pop().into_iter().for_each(|envoy| _ = envoy.join());
    }

    /// How many machines have units. [`Graph::distribute_with`] numbers them from 0.
    pub fn machines(&self) -> usize {
        if self.runtime.has_machines() { self.runtime.abroad().atlas.workers().count() } else { 1 }
    }

    /// The object that a board on a serial line has published under `name`. It waits for each such
    /// board to answer, and fails unless just one has the name, for a `T`.
    pub fn find<T: Object>(&self, name: &str) -> Result<T::Handle, CallError> {
        self.tethers.find::<T>(&self.directory, name)
    }

    /// A new, empty graph.
    pub fn graph(&self) -> Graph<'_> {
        Graph::new(self, std::mem::take(&mut lock(&self.spare)))
    }

    /// The most bytes that a kernel's arguments can take on every array, or `None` if there is no
    /// array. Each argument takes up to 172 more than its size, and the task itself about 512.
    pub fn task_memory(&self) -> Option<usize> {
        let all =
            self.runtime.has_machines().then(|| self.runtime.abroad().abilities.get()).flatten();
        let others = all.into_iter().flatten().map(|machine| machine.task_memory);
        others.chain([self.runtime.task_memory()]).flatten().min()
    }

    /// What its units and planes are doing, and who waits for what. Any thread can ask at any time.
    /// It takes up to 0.2 s if a plane is too busy to count its objects.
    pub fn snapshot(&self) -> Snapshot {
        Snapshot::take(&self.runtime, &self.directory)
    }

    pub(crate) fn run(
        &self,
        tasks: &mut Tasks<'_>,
        schedule: &mut Schedule,
        options: RunOptions<'_>,
    ) -> Result<Report, Error> {
        let plane = self.planes().next().expect("the host has a plane");
        self.callers.run(&self.runtime, &plane, tasks, schedule, options)
    }

    /// Keeps a dropped graph's arrays for the next.
    pub(crate) fn keep(&self, spare: Spare) {
        if spare.is_modest() {
            *lock(&self.spare) = spare;
        }
    }
}

impl Deref for Universe {
    type Target = Directory;

    fn deref(&self) -> &Directory {
        &self.directory
    }
}

impl Drop for Universe {
    fn drop(&mut self) {
        // A snapshot makes calls, which would keep the planes from closing.
        self.status = None;
        // A thread that is stuck in a method owns all that it uses, so it can be left behind.
        if !self.is_host {
            return self.threads.planes.clear();
        }
        for plane in self.directory.close().into_iter().rev().map(usize::from) {
            if plane < self.threads.planes.len() {
                self.threads.planes.remove(plane);
            }
        }
    }
}

/// Dropping it stops them.
struct Threads {
    runtime: Arc<Runtime>,
    planes: Vec<JoinHandle<()>>,
    services: Vec<JoinHandle<()>>,
}

impl Drop for Threads {
    fn drop(&mut self) {
        self.runtime.close();
        let threads = self.planes.drain(..).chain(self.services.drain(..));
        for thread in threads.filter(|thread| thread.thread().id() != thread::current().id()) {
            // A panic on one of them has aborted the process already.
            let _ = thread.join();
        }
    }
}

pub(crate) fn spawn(
    name: String,
    body: impl FnOnce() + Send + 'static,
) -> Result<JoinHandle<()>, Error> {
    // As much as the main thread has, so that a task does not overflow only when it is stolen.
    const STACK: usize = 8 << 20;
    let thread = thread::Builder::new().name(name.clone()).stack_size(STACK).spawn(body);
    thread.map_err(|cause| Error::System(format!("cannot start a thread for {name}: {cause}")))
}

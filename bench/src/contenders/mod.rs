//! Who is measured, and the one interface of those that run graphs.

pub mod fib;
#[allow(unsafe_code)]
mod native;
mod ours;
pub mod ours_calls;
mod ours_cholesky;
mod rayon_counters;

use std::env;
use std::path::{Path, PathBuf};

use crate::Result;
use crate::workload::Workload;

/// A built graph. Dropping it frees it.
pub trait Graph {
    fn run(&mut self) -> Result<()>;

    /// A tile of a factorisation, if the graph holds them itself.
    fn tile(&mut self, _index: usize) -> Option<&mut [f64]> {
        None
    }
}

impl<F: FnMut() -> Result<()>> Graph for F {
    fn run(&mut self) -> Result<()> {
        self()
    }
}

/// A started pool of workers.
pub trait Scheduler {
    /// Builds a graph that calls `run_task` for each task of the workload's shape.
    /// Memory safety rests on its keeping to the shape's edges.
    fn build<'a>(&'a self, workload: &'a Workload) -> Box<dyn Graph + 'a>;
}

/// A measurement. The contender calls it, because some are fastest when driven from a worker.
pub type Session<'a> = &'a mut (dyn FnMut(&dyn Scheduler) + Send);

#[derive(PartialEq)]
pub enum Role {
    Ours,
    /// Used as it is.
    Library,
    /// Code written for this benchmark.
    Custom,
}

pub struct Contender {
    pub name: &'static str,
    pub role: Role,
    /// `None` for `lockstep`, and for a peer of the call cases, which is the program of that name in
    /// `peers/calls/`.
    pub start: Option<Start>,
    /// `None` if it sits out the recursive case.
    pub fib: Option<fib::Start>,
    /// False if it has no METG, as when it keeps a graph on one thread.
    pub parallel: bool,
}

/// Starts so many workers and calls the session once, unless it cannot have so many.
type Start = fn(usize, Session) -> Result<()>;

impl Contender {
    const fn scheduler(name: &'static str, role: Role, start: Start) -> Self {
        Self { name, role, start: Some(start), fib: None, parallel: true }
    }

    const fn program(name: &'static str, role: Role) -> Self {
        Self { name, role, start: None, fib: None, parallel: false }
    }

    const fn with_fib(self, start: fib::Start) -> Self {
        Self { fib: Some(start), ..self }
    }

    const fn on_one_thread(self) -> Self {
        Self { parallel: false, ..self }
    }
}

pub const CONTENDERS: &[Contender] = &[
    Contender::scheduler("codelet", Role::Ours, ours::start).with_fib(fib::start_ours),
    Contender::scheduler("rayon", Role::Custom, rayon_counters::start).with_fib(fib::start_rayon),
    Contender::scheduler("taskflow", Role::Library, |threads, session| {
        native::start("taskflow", "taskflow", threads, session)
    }),
    Contender::scheduler("taskflow-corun", Role::Library, |threads, session| {
        native::start("taskflow", "taskflow_corun", threads, session)
    }),
    Contender::scheduler("onetbb", Role::Library, |threads, session| {
        native::start("onetbb", "onetbb", threads, session)
    }),
    Contender::scheduler("onetbb-lightweight", Role::Library, |threads, session| {
        native::start("onetbb", "onetbb_lightweight", threads, session)
    })
    .on_one_thread(),
    Contender::scheduler("openmp-gcc", Role::Library, |threads, session| {
        native::start("openmp-gcc", "openmp_by_tile", threads, session)
    }),
    Contender::scheduler("openmp-llvm", Role::Library, |threads, session| {
        native::start("openmp-llvm", "openmp_by_task", threads, session)
    }),
    Contender::scheduler("openmp-counters", Role::Custom, |threads, session| {
        native::start("openmp-llvm", "openmp_counters", threads, session)
    }),
    Contender::scheduler("starpu", Role::Library, |threads, session| {
        native::start("starpu", "starpu", threads, session)
    }),
    Contender::program("crossbeam", Role::Library),
    Contender::program("kanal", Role::Library),
    Contender::program("actix", Role::Library),
    Contender::program("openmpi", Role::Library),
    Contender::program("iceoryx2", Role::Library),
    Contender::program("tarpc", Role::Library),
    Contender::program("lockstep", Role::Custom),
    Contender::program("ring", Role::Custom),
];

/// The plain loop that efficiency is measured against.
pub const SERIAL: Contender = Contender::scheduler("serial", Role::Custom, |_, session| {
    session(&Serial);
    Ok(())
})
.on_one_thread();

/// The path of something that `bench/run` has built.
pub fn built(file: &str) -> Result<PathBuf> {
    let directory = env::var_os("CODELET_BENCH_PEERS").ok_or("this contender needs bench/run")?;
    Ok(Path::new(&directory).join(file))
}

pub fn named(name: &str) -> Option<&'static Contender> {
    CONTENDERS.iter().chain([&SERIAL]).find(|contender| contender.name == name)
}

struct Serial;

impl Scheduler for Serial {
    fn build<'a>(&'a self, workload: &'a Workload) -> Box<dyn Graph + 'a> {
        Box::new(|| {
            workload.run_serially();
            Ok(())
        })
    }
}

//! Loads a C++ peer that `bench/run` built. `peers/peer.hpp` declares the same structs.

use std::ffi::c_void;
use std::mem::ManuallyDrop;
use std::ptr;

use libloading::Library;

use super::{Graph, Scheduler, Session, built};
use crate::Result;
use crate::workload::cholesky::Uses;
use crate::workload::{Workload, run_task};

#[repr(C)]
struct Job<'a> {
    tasks: u32,
    offsets: *const u32,
    edges: *const u32,
    tiles: *const Uses,
    body: extern "C" fn(&Workload, u32),
    workload: &'a Workload,
}

#[repr(C)]
struct NativeScheduler {
    pool: *mut c_void,
    build: unsafe extern "C" fn(pool: *mut c_void, job: *const Job) -> *mut c_void,
    run: unsafe extern "C" fn(graph: *mut c_void),
    free: unsafe extern "C" fn(graph: *mut c_void),
}

#[repr(C)]
struct NativeSession<'a, 'b> {
    measure: extern "C" fn(&mut Session, &NativeScheduler),
    context: &'a mut Session<'b>,
}

type Entry = unsafe extern "C" fn(threads: usize, session: *mut NativeSession);

/// Calls the contender `entry` of `{library}.so`.
pub fn start(library: &str, entry: &str, threads: usize, mut session: Session) -> Result<()> {
    extern "C" fn measure(session: &mut Session, scheduler: &NativeScheduler) {
        session(scheduler);
    }

    let path = built(library)?.with_extension("so");
    // SAFETY: the library is built from `peers/`, and its initialisers need nothing of us. It is
    // never unloaded, because its workers may outlive the call.
    let library = ManuallyDrop::new(unsafe { Library::new(path) }?);
    // SAFETY: the `CONTENDER` macro gives every entry this signature. An entry uses the session
    // once, on one thread, before it returns.
    unsafe {
        let entry = library.get::<Entry>(entry.as_bytes())?;
        entry(threads, &mut NativeSession { measure, context: &mut session });
    }
    Ok(())
}

impl Scheduler for NativeScheduler {
    fn build<'a>(&'a self, workload: &'a Workload) -> Box<dyn Graph + 'a> {
        let (offsets, edges) = workload.shape.arrays();
        let job = Box::into_raw(Box::new(Job {
            tasks: workload.shape.tasks().end,
            offsets: offsets.as_ptr(),
            edges: edges.as_ptr(),
            tiles: workload.cholesky().map_or(ptr::null(), |cholesky| cholesky.uses.as_ptr()),
            body: run_task,
            workload,
        }));
        // SAFETY: the pool lives as long as `self`, the arrays as long as `workload`, and the job
        // until the graph is freed.
        let handle = unsafe { (self.build)(self.pool, job) };
        Box::new(NativeGraph { scheduler: self, handle, job })
    }
}

struct NativeGraph<'a> {
    scheduler: &'a NativeScheduler,
    handle: *mut c_void,
    /// Owned. Not a `Box`, because the graph holds its address.
    job: *mut Job<'a>,
}

impl Graph for NativeGraph<'_> {
    fn run(&mut self) -> Result<()> {
        // SAFETY: this scheduler built the handle, and only `drop` frees it.
        unsafe { (self.scheduler.run)(self.handle) };
        Ok(())
    }
}

impl Drop for NativeGraph<'_> {
    fn drop(&mut self) {
        // SAFETY: no run is in progress. The job came from a box, and only the graph refers to it.
        unsafe {
            (self.scheduler.free)(self.handle);
            drop(Box::from_raw(self.job));
        }
    }
}

//! The little of Open MPI's C interface that is needed. Any error in it aborts the job.

use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering};

/// A communicator or a datatype: the address of one of the library's objects.
type Handle = *const c_void;

unsafe extern "C" {
    static ompi_mpi_comm_world: c_void;
    static ompi_mpi_uint64_t: c_void;

    fn MPI_Init(argc: *mut c_int, argv: *mut *mut *mut c_char) -> c_int;
    fn MPI_Finalize() -> c_int;
    fn MPI_Send(
        items: *const u64,
        count: c_int,
        datatype: Handle,
        to: c_int,
        tag: c_int,
        group: Handle,
    ) -> c_int;
    fn MPI_Recv(
        items: *mut u64,
        count: c_int,
        datatype: Handle,
        from: c_int,
        tag: c_int,
        group: Handle,
        status: *mut c_void,
    ) -> c_int;
}

/// This process's place in the job. It stays on the thread that joined.
pub struct Rank {
    other: c_int,
    world: Handle,
    word: Handle,
}

impl Rank {
    /// Joins the job, to talk to the rank `other`.
    pub fn join(other: c_int) -> Self {
        static JOINED: AtomicBool = AtomicBool::new(false);
        assert!(!JOINED.swap(true, Ordering::Relaxed), "a process joins once");
        // SAFETY: this is the first call into the library, and its arguments may be null.
        unsafe { MPI_Init(null_mut(), null_mut()) };
        Self { other, world: &raw const ompi_mpi_comm_world, word: &raw const ompi_mpi_uint64_t }
    }

    pub fn send(&self, words: &[u64]) {
        let count = words.len().try_into().expect("a message is short enough");
        // SAFETY: the library is initialised, and the buffer holds that many words.
        unsafe { MPI_Send(words.as_ptr(), count, self.word, self.other, 0, self.world) };
    }

    /// Fills the start of `words`, and returns the first.
    pub fn receive(&self, words: &mut [u64]) -> u64 {
        let (room, start) = (words.len().try_into().unwrap_or(c_int::MAX), words.as_mut_ptr());
        // SAFETY: as above. A null status is `MPI_STATUS_IGNORE`.
        unsafe { MPI_Recv(start, room, self.word, self.other, 0, self.world, null_mut()) };
        words[0]
    }

    /// Waits for the other rank, so one that has failed must exit without it.
    pub fn leave(self) {
        // SAFETY: the library is initialised, and no `Rank` is left to use it.
        unsafe { MPI_Finalize() };
    }
}

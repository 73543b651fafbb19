//! All calls of MPI. One lock keeps them apart, so that any thread may make them.

use std::collections::VecDeque;
use std::ffi::c_int;
use std::io;
use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::sync::{Arc, Mutex};

use mpi::ffi;
use mpi::topology::Communicator;

use crate::remote::mesh::{Sink, Wire, hung_up};
use crate::runtime::lock;

static TURN: Mutex<()> = Mutex::new(());

/// How many sends to one rank may be under way, and the most that one read takes.
const IN_FLIGHT: usize = 8;

/// Makes a call that writes one result. By default MPI ends the job rather than return an error.
///
/// # Safety
/// `call` is sound, and fills its place.
unsafe fn ask<T>(call: impl FnOnce(*mut T) -> c_int) -> T {
    let (_turn, mut place) = (lock(&TURN), MaybeUninit::uninit());
    assert_eq!(call(place.as_mut_ptr()), ffi::MPI_SUCCESS as c_int, "a call of MPI has failed");
    // SAFETY: the caller's.
    unsafe { place.assume_init() }
}

/// A communicator that is the runtime's alone.
#[derive(Clone, Copy)]
pub struct Ranks {
    raw: ffi::MPI_Comm,
    pub own: usize,
    pub count: usize,
    /// How many of them share this machine's memory.
    pub neighbours: usize,
}

// SAFETY: it is a handle, and calls that use it are made one at a time, as MPI was told they are.
unsafe impl Send for Ranks {}
// SAFETY: as above.
unsafe impl Sync for Ranks {}

impl Ranks {
    /// Starts MPI, and has `at_exit` called when the process ends.
    pub fn of_job(at_exit: extern "C" fn()) -> Result<Self, String> {
        unsafe extern "C" {
            safe fn atexit(function: extern "C" fn()) -> c_int;
        }
        // SAFETY: these may be called at any time, and MPI is started only if it has not been.
        unsafe {
            if ask(|flag| ffi::MPI_Initialized(flag)) != 0 {
                return Err(
                    "this program has started MPI itself: use `Universe::with_communicator`".into(),
                );
            }
            let (level, none) = (ffi::RSMPI_THREAD_SERIALIZED, std::ptr::null_mut());
            if ask(|given| ffi::MPI_Init_thread(none, none.cast(), level, given)) < level {
                return Err("this MPI cannot be called from several threads".into());
            }
            atexit(at_exit);
            Ok(Self::duplicate(ffi::RSMPI_COMM_WORLD))
        }
    }

    /// Every rank of the communicator calls this.
    pub fn of(communicator: &impl Communicator) -> Result<Self, String> {
        // The program's own calls do not take the lock.
        if mpi::environment::threading_support() != mpi::Threading::Multiple {
            return Err("MPI must have been started with `Threading::Multiple`".into());
        }
        // SAFETY: a communicator is valid while it is borrowed.
        Ok(unsafe { Self::duplicate(communicator.as_raw()) })
    }

    /// # Safety
    /// MPI has started, and the communicator is valid.
    unsafe fn duplicate(theirs: ffi::MPI_Comm) -> Self {
        // SAFETY: the caller's.
        unsafe {
            let raw = ask(|own| ffi::MPI_Comm_dup(theirs, own));
            let (kind, hints) = (ffi::RSMPI_COMM_TYPE_SHARED, ffi::RSMPI_INFO_NULL);
            let mut near = ask(|near| ffi::MPI_Comm_split_type(raw, kind, 0, hints, near));
            let [count, neighbours] =
                [raw, near].map(|it| ask(|size| ffi::MPI_Comm_size(it, size)) as usize);
            ask::<()>(|_| ffi::MPI_Comm_free(&mut near));
            Self { raw, own: ask(|rank| ffi::MPI_Comm_rank(raw, rank)) as usize, count, neighbours }
        }
    }

    /// A wire to one rank. Only one with the same tag hears it.
    pub fn wire(self, rank: usize, tag: u16) -> Box<dyn Wire> {
        let (rank, tag) = (rank as c_int, c_int::from(tag % (1 << 15)));
        let (sends, receives, spare, has_closed, has_ended) = Default::default();
        Box::new(Messages { ranks: self, rank, tag, sends, receives, spare, has_closed, has_ended })
    }

    /// # Safety
    /// Neither it nor its wires are used again.
    pub unsafe fn free(mut self) {
        // SAFETY: the caller's.
        unsafe { ask::<()>(|_| ffi::MPI_Comm_free(&mut self.raw)) }
    }

    /// Waits for the other ranks to do the same. The lock is kept, so no call can follow.
    pub fn finalize(self) {
        std::mem::forget(lock(&TURN));
        // SAFETY: `of_job` started MPI, and no other call is or will be made.
        unsafe { ffi::MPI_Finalize() };
    }

    /// Ends every rank of the job.
    pub fn abort(self) -> ! {
        // SAFETY: the communicator is valid.
        unsafe { ask::<()>(|_| ffi::MPI_Abort(self.raw, 1)) };
        std::process::abort()
    }
}

/// A send or a receive that is under way. Its buffer is leaked unless it has been seen to end.
struct Transfer {
    request: ffi::MPI_Request,
    buffer: std::mem::ManuallyDrop<Vec<u8>>,
    size: usize,
}

impl Transfer {
    /// Takes the buffer of the oldest, if that has ended.
    fn take_ended(all: &mut VecDeque<Self>) -> Option<Vec<u8>> {
        // SAFETY: the request is under way, and is dropped once it has ended.
        let has_ended = |it: &mut Self| unsafe {
            ask(|flag| ffi::MPI_Test(&mut it.request, flag, ffi::RSMPI_STATUS_IGNORE)) != 0
        };
        let Self { buffer, size, .. } = all.pop_front_if(has_ended)?;
        let mut buffer = std::mem::ManuallyDrop::into_inner(buffer);
        // SAFETY: so many bytes were there, or have come.
        unsafe { buffer.set_len(size) };
        Some(buffer)
    }
}

/// A stream as messages, of which an empty one is the last.
struct Messages {
    ranks: Ranks,
    rank: c_int,
    tag: c_int,
    sends: VecDeque<Transfer>,
    receives: VecDeque<Transfer>,
    spare: Vec<Vec<u8>>,
    has_closed: bool,
    has_ended: bool,
}

// SAFETY: requests are handles, as `Ranks` is.
unsafe impl Send for Messages {}

impl Messages {
    fn buffer(&mut self, size: usize) -> Vec<u8> {
        let mut buffer = self.spare.pop().unwrap_or_default();
        buffer.clear();
        buffer.reserve(size);
        buffer
    }

    /// Starts to receive the next message, and returns whether there was one.
    fn probe(&mut self) -> bool {
        let (mut message, mut status) = (MaybeUninit::uninit(), MaybeUninit::uninit());
        let (message, status) = (message.as_mut_ptr(), status.as_mut_ptr());
        // SAFETY: a probe that succeeds fills both. The buffer has room for the message, and is left
        // alone until that has come.
        unsafe {
            if ask(|flag| {
                ffi::MPI_Improbe(self.rank, self.tag, self.ranks.raw, flag, message, status)
            }) == 0
            {
                return false;
            }
            let count = ask(|count| ffi::MPI_Get_count(status, ffi::RSMPI_UINT8_T, count));
            let mut buffer = self.buffer(count as usize);
            let start = buffer.as_mut_ptr().cast();
            let request = ask(|it| ffi::MPI_Imrecv(start, count, ffi::RSMPI_UINT8_T, message, it));
            let buffer = std::mem::ManuallyDrop::new(buffer);
            self.receives.push_back(Transfer { request, buffer, size: count as usize });
        }
        true
    }
}

impl Wire for Messages {
    fn send(&mut self, bytes: &[u8]) -> io::Result<()> {
        let (count, mut buffer) =
            (c_int::try_from(bytes.len()).map_err(io::Error::other)?, self.buffer(bytes.len()));
        buffer.extend_from_slice(bytes);
        let (start, Self { rank, tag, ranks, .. }) = (buffer.as_ptr().cast(), &*self);
        // SAFETY: the buffer is left alone until the send has ended.
        let request = unsafe {
            ask(|it| ffi::MPI_Isend(start, count, ffi::RSMPI_UINT8_T, *rank, *tag, ranks.raw, it))
        };
        self.sends.push_back(Transfer {
            request,
            buffer: std::mem::ManuallyDrop::new(buffer),
            size: 0,
        });
        Ok(())
    }

    fn flush(&mut self) -> io::Result<bool> {
        self.spare.extend(std::iter::from_fn(|| Transfer::take_ended(&mut self.sends)));
        Ok(self.sends.len() < IN_FLIGHT)
    }

    fn receive(&mut self, sink: Sink<'_>) -> io::Result<bool> {
        // MPI moves a long message only while both ends are calling it.
        self.flush()?;
        if self.receives.len() < IN_FLIGHT && self.probe() {
            while self.receives.len() < IN_FLIGHT
                && self.receives.back().is_some_and(|it| it.size > 1 << 10)
                && self.probe()
            {}
        }
        let is_lively = !self.receives.is_empty();
        while let Some(bytes) = Transfer::take_ended(&mut self.receives) {
            self.has_ended |= bytes.is_empty();
            sink(&bytes)?;
            self.spare.push(bytes);
        }
        if self.has_ended { Err(hung_up()) } else { Ok(is_lively) }
    }

    fn is_sending(&self) -> bool {
        !self.sends.is_empty()
    }

    fn socket(&self) -> Option<Arc<TcpStream>> {
        None
    }

    fn close(&mut self) -> bool {
        if !std::mem::replace(&mut self.has_closed, true) {
            self.send(&[]).expect("it is short");
        }
        // It fails once the other end has closed too.
        let _ = self.receive(&mut |_| Ok(()));
        self.has_ended && self.sends.is_empty()
    }
}

impl Drop for Messages {
    fn drop(&mut self) {
        // The other end may be waiting for this one's last word.
        self.close();
    }
}

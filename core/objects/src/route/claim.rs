//! The right to a container's result, which knows that result's type.

use core::marker::PhantomData;
use core::mem::{ManuallyDrop, MaybeUninit, needs_drop, transmute};
use core::task::Waker;

use zerocopy::IntoBytes;

use super::cell::Cell;
use super::container::Container;
use super::state::State;
use crate::directory::WeakDirectory;
use crate::encoding::{self, Baggage};
use crate::message::{Body, Head, Message};
use crate::{CallError, Directory, Fault, Method, parcel, sys};

type Decode<R> = fn(&[u8], Option<&mut Baggage>) -> Result<R, Fault>;

/// Reads a far reply. Its container keeps it, and only the claim knows its type.
#[derive(Clone, Copy)]
pub struct Decoder(fn());

impl Decoder {
    /// For a reply that is near, or that no claim is made on.
    pub const NONE: Self = Self(|| unreachable!());

    #[inline(always)]
    pub fn of<M: Method>() -> Self {
        let decode: Decode<M::Output> = |bytes, baggage| {
            let output = encoding::decode(bytes, baggage).and_then(|wire| Ok(M::receive(wire)?));
            output.map_err(|mut fault| {
                fault.error.note_run();
                fault
            })
        };
        // SAFETY: it is only called once it has its type back.
        Self(unsafe { transmute::<Decode<M::Output>, fn()>(decode) })
    }

    /// # Safety
    /// It came from `of`, for a method whose output is `R`.
    #[inline(always)]
    unsafe fn typed<R>(self) -> Decode<R> {
        // SAFETY: the caller's.
        unsafe { transmute::<fn(), Decode<R>>(self.0) }
    }
}

pub struct Claim<R> {
    cell: &'static Cell,
    index: u32,
    output: PhantomData<fn() -> R>,
}

impl<R> Claim<R> {
    /// # Safety
    /// The container is locked for a call whose output is `R`, and has no other claim. If the call
    /// is far, the container has its decoder.
    #[inline(always)]
    pub unsafe fn new(cell: &'static Cell, index: u32) -> Self {
        Self { cell, index, output: PhantomData }
    }

    #[inline(always)]
    pub fn into_raw(self) -> (&'static Cell, u32) {
        let claim = ManuallyDrop::new(self);
        (claim.cell, claim.index)
    }

    /// Takes the result if it is plain and has been read from the wire. Nothing here has its
    /// address taken, so that it can all stay in registers.
    #[inline(always)]
    pub fn take_plain(self) -> Result<Result<R, Fault>, Self> {
        let (cell, index) = self.into_raw();
        let mut encoded = MaybeUninit::uninit();
        let found = cell.briefly(
            #[inline(always)]
            |state| {
                let found = match state.containers.get(index) {
                    // SAFETY: `new` vouches for the type, and the container is freed below.
                    Container::Moved(value) => Ok(unsafe { parcel::open_plain(value) }),
                    // Such a result holds no handle and no plane.
                    &mut Container::Encoded(words, size) if !needs_drop::<R>() => Err((
                        &encoded.write(words).as_bytes()[..size],
                        state.containers.decoder(index),
                    )),
                    _ => return None,
                };
                state.containers.free(index);
                Some(found)
            },
        );
        match found {
            Some(Ok(value)) => Ok(Ok(value)),
            // SAFETY: `new` vouches for a far call's decoder.
            Some(Err((bytes, decoder))) => Ok(unsafe { decoder.typed()(bytes, None) }),
            None => Err(Self { cell, index, output: PhantomData }),
        }
    }

    /// Reads the wire until the result has come, for a few microseconds at most. That is long
    /// enough for a short call not to see the clock.
    #[inline(always)]
    pub fn spin(&self) {
        let mut looks: usize = if cfg!(loom) { 1 } else { 200 };
        while looks > 0 {
            let unanswered = |state: &mut State| {
                state.pump();
                state.containers.get(self.index).is_locked().then(|| state.unanswered())
            };
            let Some(unanswered) = self.cell.briefly(unanswered) else { break };
            // Each look right behind a streaming owner would stall that for a few cache misses.
            match unanswered {
                ..16 => core::hint::spin_loop(),
                _ => sys::let_calls_gather(unanswered.min(256) as u32 / 4),
            }
            looks = looks.saturating_sub(1 + unanswered / 16);
        }
    }

    /// Spins for a lone call's result, before a future leaves its waker. Being woken takes a hundred
    /// times as long as a short call. The more often that fails, the less often it is tried.
    #[cfg(not(any(target_os = "none", loom)))]
    pub fn spin_if_promising(&self) {
        std::thread_local! {
            /// How many chances to pass by now, and after the next failure.
            static SHYNESS: core::cell::Cell<(u8, u8)> = const { core::cell::Cell::new((0, 0)) };
        }
        let is_awaited = |state: &mut State| state.containers.get(self.index).is_locked();
        if !self.cell.briefly(|state| is_awaited(state) && state.unanswered() == 1) {
            return;
        }
        let (passes, next) = SHYNESS.get();
        SHYNESS.set(match passes {
            1.. => (passes - 1, next),
            0 if (self.spin(), self.cell.briefly(is_awaited)).1 => (next, next << 1 | 1),
            0 => (0, 0),
        });
    }

    /// Takes the result if it has come. Otherwise `waker` hears when it does. If there is no room
    /// for it, the claim comes back with that error, and can be tried again.
    pub fn take(
        self,
        waker: Option<&Waker>,
    ) -> Result<Result<R, Fault>, (Self, Option<CallError>)> {
        let (Self { cell, index, .. }, given, mut shortage) = (&self, waker, None);
        let (cell, index) = (*cell, *index);
        // Cloning a waker is a user's code, and so is dropping the one that it replaces.
        let mut waker = waker.cloned();
        let (mut directory, mut decoder) = (None, Decoder::NONE);
        let reply = cell.with(|state| {
            if state.containers.get(index).is_locked() {
                state.pump();
            }
            shortage = Self::shortage(state.containers.get(index));
            let reply = shortage.is_none().then(|| state.containers.take(index))?;
            if reply.is_none() && waker.is_some() {
                core::mem::swap(&mut state.containers.locked(index)?.waker, &mut waker);
                state.urge(index);
            }
            decoder = state.containers.decoder(index);
            directory = reply.as_ref().map(|_| state.directory.clone());
            reply
        });
        let Some(mut reply) = reply else { return Err((self, shortage)) };
        core::mem::forget(self);
        if let Body::Failed(fault) = &mut reply.body
            && let Some(receipt) = fault.kept.take()
        {
            return match receipt.ask_again(decoder) {
                // It is the same route's container for the same result, with the same decoder.
                Some(index) => Self { cell, index, output: PhantomData }.take(given),
                None => Ok(Err(CallError::Closed.into())),
            };
        }

        let directory = || directory.as_ref()?.upgrade();
        let Body::Near(parcel) = &mut reply.body else {
            // SAFETY: only a far call's reply opens, and `new` vouches for its decoder.
            let decode =
                |(bytes, mut baggage)| unsafe { decoder.typed()(bytes, Some(&mut baggage)) };
            return Ok(match fault_from(&mut reply) {
                Some(fault) => Err(fault),
                None => encoding::open(&reply, directory()).map_err(Fault::from).and_then(decode),
            });
        };
        // SAFETY: `new` vouches for the type, and the reply has just left its container.
        let result = unsafe { parcel::open(parcel, reply.head.has(Head::FAILED)) };
        // While the directory lives, the cell is still this route's.
        if parcel.has_extra()
            && let Some(_directory) = directory()
        {
            reply.head.code = 0;
            cell.with(|state| state.dispose(reply));
        }
        Ok(result)
    }

    /// Says so if a container's result had no room on its way, or has none to be decoded.
    fn shortage(container: &mut Container) -> Option<CallError> {
        /// For the handles in it, which are made first.
        const SLACK: usize = 1 << 10;
        let size = match container {
            Container::Filled(Message { body: Body::Failed(fault), .. }) => {
                let is_told = core::mem::replace(&mut fault.kept.as_mut()?.is_told, true);
                return (!is_told).then(|| fault.error.clone());
            }
            Container::Filled(Message { body: Body::Near(_), .. }) => return None,
            Container::Filled(reply) if !reply.head.has(Head::FAILED) => reply.body.bytes().len(),
            Container::Encoded(_, size) => *size,
            _ => return None,
        };
        let mut error = encoding::admit_decoded::<R>(size + SLACK.min(size)).err()?;
        error.note_run();
        Some(error)
    }

    pub fn directory(&self) -> Option<Directory> {
        self.cell.with(|state| state.directory.upgrade())
    }

    pub fn forget_waker(&self) {
        let _waker = self.cell.with(|state| state.containers.locked(self.index)?.waker.take());
    }

    /// Notes that the program has stopped waiting for this call.
    pub fn mark_overdue(&self) {
        self.cell.with(|state| {
            state.containers.locked(self.index).map(|locked| locked.is_overdue = true)
        });
    }
}

impl<R> Drop for Claim<R> {
    #[inline]
    fn drop(&mut self) {
        let is_done = self.cell.briefly(
            #[inline(always)]
            |state| match state.containers.get(self.index) {
                Container::Plain { is_abandoned } if !needs_drop::<R>() => {
                    !core::mem::replace(is_abandoned, true)
                }
                _ => false,
            },
        );
        if !is_done {
            self.abandon();
        }
    }
}

impl<R> Claim<R> {
    #[inline(never)]
    fn abandon(&self) {
        let _waker = self.cell.with(|state| {
            let Some(locked) = state.containers.locked(self.index) else {
                let reply = state.containers.take(self.index)?;
                state.dispose(reply);
                return None;
            };
            locked.is_abandoned = true;
            let waker = locked.waker.take();
            // The result may hold a handle, whose object must not linger.
            if needs_drop::<R>() {
                state.urge(self.index);
            }
            waker
        });
    }
}

/// Takes the error out of a reply, if it is one. Runs no user's code.
pub fn fault_from(reply: &mut Message) -> Option<Fault> {
    if !reply.head.has(Head::FAILED) && !matches!(reply.body, Body::Failed(_)) {
        return None;
    }
    let mut reply = core::mem::replace(reply, Message::EMPTY);
    match reply.body {
        // SAFETY: the flag says that it holds an error, and no one else has the reply now.
        Body::Near(ref mut parcel) => unsafe { parcel::open::<()>(parcel, true) }.err(),
        Body::Failed(fault) => Some(fault),
        _ => encoding::open(&reply, None).err().map(Fault::from),
    }
}

/// Drops a reply that no one took: its value, its handles, or its error with a warning.
pub fn discard(mut reply: Message, directory: &WeakDirectory) {
    match fault_from(&mut reply) {
        Some(fault) if fault.kept.as_ref().is_some_and(|receipt| receipt.is_told) => {}
        Some(fault) => sys::warn_unheard(&fault.error),
        None => drop(encoding::open(&reply, directory.upgrade())),
    }
}

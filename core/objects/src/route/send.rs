//! Making calls. Near and far differ only in `pack`, and in the short way of `express`.

use alloc::boxed::Box;
use alloc::sync::Arc;
use core::task::Waker;

use super::claim::Decoder;
use super::container::Locked;
use super::state::{Held, State};
use super::{Aim, Claim, Gate, Route};
use crate::encoding::{self, put_slice};
use crate::epoch::{Epoch, Life};
use crate::error::Unused;
use crate::handle::Proxy;
use crate::message::{Address, Body, Extra, Head, Message};
use crate::parcel::Parcel;
use crate::{CallError, Loan, Method, Operation, Pending};

/// Why a call was not made, and the arguments that it was given.
type Refusal<M> = (CallError, <M as Operation>::Arguments);

impl Route {
    /// Calls a method of an object, the short way if it can.
    #[inline(always)]
    pub fn call_on<M: Method>(
        &self,
        (proxy, is_ordered): (&Arc<Proxy>, bool),
        arguments: M::Arguments,
        slices: &[Loan<'_>],
    ) -> Pending<M::Output> {
        let arguments = match proxy.address.get() {
            Some(&Ok(object)) if self.may_call() => {
                match self.express::<M>((object, proxy.epoch), arguments) {
                    // SAFETY: the container has just been locked for this call of `M`.
                    Ok(index) => return unsafe { self.claim::<M>(index) },
                    Err(arguments) => arguments,
                }
            }
            _ => arguments,
        };
        self.call::<M>(Aim::Object { proxy, is_ordered }, arguments, slices)
    }

    /// Calls a method.
    #[inline(never)]
    pub fn call<M: Method>(
        &self,
        aim: Aim<'_>,
        arguments: M::Arguments,
        slices: &[Loan<'_>],
    ) -> Pending<M::Output> {
        match self.admit() {
            Ok(()) => self.insist::<M>(aim, arguments, slices),
            Err(error) => Pending::refused(error, arguments),
        }
    }

    /// # Safety
    /// The container is locked for a call of `M`, and has no other claim.
    #[inline(always)]
    unsafe fn claim<M: Method>(&self, index: u32) -> Pending<M::Output> {
        // SAFETY: the caller's.
        Pending::claimed(unsafe { Claim::new(self.cell, index) })
    }

    /// Calls a method, however full the queue is.
    #[inline(always)]
    pub fn insist<M: Method>(
        &self,
        aim: Aim<'_>,
        arguments: M::Arguments,
        slices: &[Loan<'_>],
    ) -> Pending<M::Output> {
        let mut locked = Locked::default();
        match self.pack::<M>(self.epoch_for(aim), arguments, slices, &mut locked) {
            // SAFETY: the container has just been locked for this call of `M`.
            Ok(call) => unsafe { self.claim::<M>(self.submit(aim, call, locked)) },
            Err((error, arguments)) => Pending::refused(error, arguments),
        }
    }

    /// Calls a constructor, whose reply resolves `proxy`.
    pub fn create<M: Method<Output = ()>>(
        &self,
        proxy: &Arc<Proxy>,
        arguments: M::Arguments,
        slices: &[Loan<'_>],
    ) {
        let mut locked = Locked { is_abandoned: true, is_urgent: true, ..Locked::default() };
        // Checked near as well, so that a program that works there works everywhere.
        let call =
            match self.origin.table.index_of(M::function(&arguments)).and_then(|_| self.admit()) {
                Ok(()) => {
                    locked.errand.get_or_insert_default().creation = Some(proxy.clone());
                    self.pack::<M>(proxy.epoch, arguments, slices, &mut locked)
                }
                Err(error) => Err((error, arguments)),
            };
        match call {
            Ok(call) => _ = self.submit(Aim::Plane, call, locked),
            Err((error, arguments)) => proxy.resolve(Err(error.with(arguments))),
        }
    }

    /// Makes one of the runtime's own calls, which never waits and is never refused. `waker` hears
    /// when it has ended, however it did.
    pub fn tell<M: Method<Output = ()>>(
        &self,
        aim: Aim<'_>,
        arguments: M::Arguments,
        waker: Option<Waker>,
    ) {
        let is_urgent = waker.is_some();
        let mut locked =
            Locked { is_abandoned: true, is_quiet: true, is_urgent, waker, ..Locked::default() };
        let call = self.pack::<M>(self.epoch_for(aim), arguments, &[], &mut locked);
        self.submit(aim, call.ok().expect("the runtime's own calls are small"), locked);
    }

    /// Runs an operation that has no entry in the function table, and so only on a near owner. One
    /// that the runtime needs never waits and is never refused.
    pub fn run<O: Operation>(
        &self,
        arguments: O::Arguments,
        is_needed: bool,
    ) -> Pending<O::Output> {
        let admission = match self.is_near() {
            true if is_needed => Ok(()),
            true => self.admit(),
            false => {
                Err(CallError::invalid("a closure cannot leave its address space: run a kernel"))
            }
        };
        if let Err(error) = admission {
            return Pending::refused(error, arguments);
        }
        let extra = Parcel::needs_extra::<O>().then(|| self.extra());
        let call = held(self.epoch(), 0, Body::Near(Parcel::call::<O>(arguments, extra)));
        let index =
            self.submit(Aim::Plane, call, Locked { is_quiet: is_needed, ..Locked::default() });
        // SAFETY: the container has just been locked for this call of `O`, which is near.
        Pending::claimed(unsafe { Claim::new(self.cell, index) })
    }

    #[inline]
    pub fn admit(&self) -> Result<(), CallError> {
        if !self.may_call() {
            return Err(CallError::invalid("the task that made the call has been recalled"));
        }
        if !self.origin.has_admitted.load(core::sync::atomic::Ordering::Relaxed) {
            self.origin.has_admitted.store(true, core::sync::atomic::Ordering::Relaxed);
        }
        self.catch_up();
        if self.cell.is_crowded() { self.make_room() } else { Ok(()) }
    }

    /// The host's tasks are never recalled, so it need not look.
    #[inline(always)]
    fn may_call(&self) -> bool {
        self.is_from_host || crate::sys::may_call()
    }

    #[inline]
    fn epoch_for(&self, aim: Aim<'_>) -> Epoch {
        match aim {
            Aim::Plane => self.epoch(),
            Aim::Address(_, epoch) => epoch,
            Aim::Object { proxy, .. } => proxy.epoch,
        }
    }

    fn extra(&self) -> Box<Extra> {
        self.cell.with(State::reuse).unwrap_or_default()
    }

    #[inline(always)]
    fn pack<M: Method>(
        &self,
        epoch: Epoch,
        arguments: M::Arguments,
        slices: &[Loan<'_>],
        locked: &mut Locked,
    ) -> Result<Held, Refusal<M>> {
        let needs_extra = match self.reach {
            None => Parcel::needs_extra::<M>(),
            Some(_) => core::mem::needs_drop::<M::Arguments>(),
        };
        let extra = (needs_extra || M::SLICES > 0).then(|| self.pack_slices(slices)).transpose();
        let mut extra = match extra {
            Ok(extra) => extra,
            Err(error) => return Err((error, arguments)),
        };
        if self.is_near() {
            return Ok(held(epoch, 0, Body::Near(Parcel::call::<M>(arguments, extra))));
        }
        if let Some(extra) = extra.as_mut().filter(|extra| !extra.loans.is_empty()) {
            locked.errand.get_or_insert_default().loans = core::mem::take(&mut extra.loans);
        }
        let encode =
            |index| Ok((index, encoding::encode(&arguments, extra, || self.directory.upgrade())?));
        let index = self.origin.table.index_of(M::function(&arguments));
        let (index, (body, handles)) = match index.and_then(encode) {
            Ok(encoded) => encoded,
            Err(error) => return Err((error, arguments)),
        };
        let gate = (!handles.is_empty()).then(|| {
            let route = self.this.upgrade().expect("`new` shares it");
            Gate::new(handles, Life { system: self.system, epoch }, move || _ = route.pump())
        });
        // An owner needs no heap for a small call of a method.
        if self.has_fixed_heap && (locked.errand.is_some() || matches!(body, Body::Large(_))) {
            let errand = locked.errand.get_or_insert_default();
            (errand.arguments, errand.gate) = (Unused::new(arguments), gate.clone());
            // Or the handles would keep their objects alive until someone next looked.
            locked.is_urgent |= gate.is_some();
        }
        Ok(Held { gate, decoder: Decoder::of::<M>(), ..held(epoch, index, body) })
    }

    fn pack_slices(&self, slices: &[Loan<'_>]) -> Result<Box<Extra>, CallError> {
        let mut extra = self.extra();
        for &slice in slices {
            put_slice(&mut extra, slice, |extra, bytes| match &self.reach {
                None => Some(extra.loans.len() as u32 + 1),
                Some(reach) => reach.lock()(bytes),
            })?;
        }
        Ok(extra)
    }

    fn submit(&self, aim: Aim<'_>, mut call: Held, locked: Locked) -> u32 {
        let (address, is_ordered) = match aim {
            Aim::Plane => (Address::default(), true),
            Aim::Address(address, _) => (address, true),
            Aim::Object { proxy, is_ordered } => match proxy.address.get() {
                Some(&Ok(address)) => (address, is_ordered),
                _ => {
                    call.target = Some(proxy.clone());
                    (Address::default(), is_ordered)
                }
            },
        };
        call.message.head.object = address;
        self.cell.with(|state| state.submit(call, locked, is_ordered))
    }
}

#[inline(always)]
fn held(epoch: Epoch, code: u32, body: Body) -> Held {
    let message = Message { head: Head { code, ..Head::default() }, body };
    Held { message, decoder: Decoder::NONE, epoch, target: None, gate: None }
}

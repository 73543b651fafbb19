//! Handles, and the holds that keep their objects alive.
//!
//! All the handles to an object that came from one source share a [`Proxy`], which is one *hold*
//! at the owner. Its release is a call like any other, so it follows all those made through it.

mod encoded;
mod transit;

use alloc::sync::Arc;
use core::any::Any;
use core::fmt;
use core::sync::atomic::{AtomicBool, Ordering::Relaxed};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

pub use transit::{Holder, Source, Sources};

use crate::builtin::{Ready, Release};
use crate::encoding::with_baggage;
use crate::epoch::{Epoch, Life};
use crate::error::Unused;
use crate::message::Address;
use crate::route::{Aim, Route};
use crate::{CallError, Fault, Loan, Method, Pending, Plane, sys};

pub struct Proxy {
    pub route: Arc<Route>,
    /// The life of the owner's in which the object was made.
    pub epoch: Epoch,
    /// Null until the owner has answered the constructor. Only the route's holder sets it.
    pub address: spin::Once<Result<Address, CallError>>,
    /// Whether a failed constructor's error has gone to anyone.
    is_heard: AtomicBool,
    /// What a refused constructor was given.
    arguments: sys::Mutex<Unused>,
}

impl Proxy {
    /// Takes over a hold that the sender of a message has registered.
    pub fn adopt(
        route: &Arc<Route>,
        epoch: Epoch,
        address: Result<Address, CallError>,
    ) -> Arc<Self> {
        // The sender may have heard first that the owner is back.
        route.catch_up();
        let address = spin::Once::initialized(address);
        Arc::new(Self {
            route: route.clone(),
            epoch,
            address,
            is_heard: true.into(),
            arguments: Default::default(),
        })
    }

    /// Takes the constructor's outcome, once. Runs no user's code.
    pub fn resolve(&self, outcome: Result<Address, Fault>) {
        let outcome = outcome.map_err(|fault| {
            *self.arguments.lock() = fault.arguments;
            fault.error
        });
        self.address.call_once(|| outcome);
    }

    /// Ends one of a holder's holds.
    pub fn release(&self, address: Address, holder: Life) {
        self.route.tell::<Release>(Aim::Address(address, self.epoch), holder, None);
    }

    pub fn plane(&self) -> u16 {
        self.route.plane
    }

    pub fn resolved(&self) -> Result<Address, CallError> {
        self.is_heard.store(true, Relaxed);
        self.address.get().cloned().unwrap_or(Err(CallError::Closed))
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        // A proxy that is still null is kept by its constructor's container.
        match self.address.get() {
            Some(&Ok(address)) => self.release(address, self.route.holder()),
            Some(Err(error)) if !self.is_heard.load(Relaxed) => sys::warn_unheard(error),
            _ => {}
        }
    }
}

/// What every generated handle wraps.
#[derive(Clone)]
pub struct RawHandle {
    proxy: Arc<Proxy>,
    is_ordered: bool,
}

impl RawHandle {
    /// Delegates a constructor.
    pub fn create<M: Method<Output = ()>>(
        plane: &Plane,
        arguments: M::Arguments,
        slices: &[Loan<'_>],
    ) -> Self {
        plane.route().catch_up();
        let proxy = Arc::new(Proxy {
            route: plane.route().clone(),
            epoch: plane.route().epoch(),
            address: spin::Once::new(),
            is_heard: false.into(),
            arguments: Default::default(),
        });
        plane.route().create::<M>(&proxy, arguments, slices);
        Self::of(proxy)
    }

    pub(crate) fn of(proxy: Arc<Proxy>) -> Self {
        Self { proxy, is_ordered: true }
    }

    /// Delegates a method.
    #[inline(always)]
    pub fn call<M: Method>(
        &self,
        arguments: M::Arguments,
        slices: &[Loan<'_>],
    ) -> Pending<M::Output> {
        self.proxy.route.call_on::<M>((&self.proxy, self.is_ordered), arguments, slices)
    }

    /// Ends after the constructor and the calls so far, with an error if the object is not there.
    pub fn ready(&self) -> Pending<()> {
        // If the constructor has failed, so does this.
        self.proxy.is_heard.store(true, Relaxed);
        self.proxy.route.call_on::<Ready>((&self.proxy, true), (), &[])
    }

    /// The arguments of a constructor that was refused.
    pub fn take_arguments<A: Any>(&self) -> Option<A> {
        let arguments = self.proxy.arguments.lock().take();
        arguments.inspect(|_| self.proxy.is_heard.store(true, Relaxed))
    }

    /// A handle whose calls need not wait for earlier ones.
    pub fn unordered(&self) -> Self {
        Self { proxy: self.proxy.clone(), is_ordered: false }
    }

    /// The name of the object's owner.
    pub fn owner(&self) -> &str {
        &self.proxy.route.name
    }
}

// The runtime's own code is never cut short, so a handle is never seen half changed.
impl core::panic::RefUnwindSafe for RawHandle {}
impl core::panic::RefUnwindSafe for Plane {}

impl fmt::Debug for RawHandle {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "on {}", self.owner())
    }
}

const OUTSIDE: &str = "a handle travels only in the calls of its own universe";

impl Serialize for RawHandle {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let index = with_baggage(|baggage| {
            let own = baggage.directory.as_ref()?.route(self.proxy.plane())?;
            Arc::ptr_eq(own, &self.proxy.route).then(|| {
                baggage.handles.push(self.proxy.clone());
                baggage.handles.len() as u32 - 1
            })
        });
        (index.ok_or_else(|| ser::Error::custom(OUTSIDE))?, self.is_ordered).serialize(out)
    }
}

impl<'de> Deserialize<'de> for RawHandle {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let (index, is_ordered) = <(u32, bool)>::deserialize(input)?;
        let proxy = with_baggage(|baggage| baggage.handles.get(index as usize).cloned());
        Ok(Self { proxy: proxy.ok_or_else(|| de::Error::custom(OUTSIDE))?, is_ordered })
    }
}

//! A plane as the owner of objects: it takes calls from each address space in turn, and replies.

mod client;
#[allow(unsafe_code)]
mod erased;
mod lodging;
mod objects;
mod published;

use alloc::boxed::Box;
use alloc::string::{String, ToString};
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::any::Any;
use core::fmt::Display;
use core::marker::PhantomData;
use core::panic::RefUnwindSafe;

use codelet_core::context::Site;

pub use client::{Client, client_on};
use erased::Erased;
use objects::Objects;
pub use published::Published;

use crate::encoding::Slices;
use crate::epoch::Life;
use crate::handle::Source;
use crate::link::Lane;
use crate::message::{Address, Head};
use crate::parcel::Parcel;
use crate::rejoin::News;
use crate::{CallError, Fault, Operation, Plane, desk, sys};

/// How many calls one caller gets before the next has its turn.
const BATCH: usize = 256;

/// The object that a call is on, as its service function sees it.
pub struct Target<'a> {
    pub(crate) objects: &'a mut Objects,
    pub(crate) address: &'a mut Address,
    pub(crate) plane: &'a Plane,
    pub(crate) site: &'a Site,
}

impl Target<'_> {
    /// Lends the object to a `&mut self` method.
    #[inline(always)]
    pub fn with<T: Any, R>(&mut self, method: impl FnOnce(&mut T) -> R) -> Result<R, Fault> {
        self.objects.in_use = Some((*self.address, false));
        let outcome = self.objects.get_as(*self.address).map(method);
        self.objects.in_use = None;
        outcome.ok_or_else(|| self.objects.absence(*self.address))
    }

    /// Lends it to a `&self` method. `is_steady` is the type's [`Steadiness`].
    #[inline(always)]
    pub fn share<T: Any, R>(
        &mut self,
        is_steady: bool,
        method: impl FnOnce(&T) -> R,
    ) -> Result<R, Fault> {
        self.objects.in_use = Some((*self.address, is_steady));
        let object = match self.objects.get_as(*self.address) {
            Some(object) => Some(&*object),
            None => self.objects.remains(*self.address),
        };
        let outcome = object.map(method);
        self.objects.in_use = None;
        outcome.ok_or_else(|| self.objects.absence(*self.address))
    }

    /// Takes the object, so that every handle to it is stale.
    pub fn take<T: Any>(&mut self) -> Result<T, Fault> {
        self.with(|_: &mut T| ())?;
        let object = self.objects.remove(*self.address).and_then(Erased::downcast);
        object.map(|object| *object).ok_or_else(|| CallError::Stale.into())
    }

    /// Makes sure of room for an object.
    pub fn reserve<T>(&mut self) -> Result<(), CallError> {
        self.objects.reserve(size_of::<T>())
    }

    /// Runs a constructor, after `reserve`, and keeps its object.
    pub fn create<T: Any, E: Display>(
        &mut self,
        constructor: &str,
        construct: impl FnOnce() -> Result<T, E>,
    ) -> Result<(), Fault> {
        let object = sys::catch(|| construct().map_err(|cause| cause.to_string())).flatten();
        let object = object
            .map_err(|cause| CallError::Construction { constructor: constructor.into(), cause })?;
        *self.address = self.objects.insert(Erased::new(object));
        Ok(())
    }

    #[inline(always)]
    pub(crate) fn invoke<O: Operation>(
        &mut self,
        arguments: O::Arguments,
        slices: Slices<'_>,
    ) -> Result<O::Output, Fault> {
        self.objects.served += 1;
        let caught = sys::catch(
            #[inline(always)]
            || O::invoke(self, arguments, slices),
        );
        caught.unwrap_or_else(|cause| Err(self.poison(O::NAME, cause)))
    }

    #[cold]
    fn poison(&mut self, method: &str, cause: String) -> Fault {
        let error =
            CallError::Panicked { method: method.into(), plane: self.plane.name().into(), cause };
        self.objects.poison(&error);
        error.into()
    }
}

/// `Steadiness::<T>::IS_STEADY` says whether a `T` can be shared with code that has stopped half way.
#[doc(hidden)]
pub struct Steadiness<T>(PhantomData<T>);

impl<T: RefUnwindSafe + Sync> Steadiness<T> {
    #[doc(hidden)]
    pub const IS_STEADY: bool = true;
}

/// The answer for every other type.
#[doc(hidden)]
pub trait Unsteady {
    const IS_STEADY: bool = false;
}

impl<T> Unsteady for Steadiness<T> {}

/// Where a plane's calls come from. It goes to the plane's thread, and becomes an [`Owner`] there.
pub struct Inboxes {
    pub(crate) plane: Plane,
    pub(crate) desk: desk::Back,
    pub(crate) lanes: Vec<(Arc<Source>, Box<dyn Lane>)>,
}

/// A plane's objects, and its end of every route to it.
pub struct Owner {
    objects: Objects,
    desk: desk::Back,
    clients: Vec<(Life, Box<dyn Client>)>,
    /// Which of them was served last.
    regular: Option<usize>,
    plane: Plane,
    site: Site,
    /// Whether callers count on another `poll`, and so ring no doorbell.
    is_polling: bool,
}

fn client_of((source, lane): (Arc<Source>, Box<dyn Lane>)) -> (Life, Box<dyn Client>) {
    let (life, mut client) = (source.life, lane.into_client());
    client.set_source(source);
    (life, client)
}

impl Owner {
    /// Makes the calling thread or core the owner. It must [enter](Plane::enter) the plane.
    pub fn new(Inboxes { plane, desk, lanes }: Inboxes, site: Site) -> Self {
        let mut objects = Objects::default();
        objects.own = plane.directory.origin().life;
        objects.mortals.extend(lanes.iter().map(|(it, _)| it.life).filter(|life| life.system != 0));
        let clients = lanes.into_iter().map(client_of).collect();
        Self { objects, desk, clients, regular: None, plane, site, is_polling: false }
    }

    /// Numbers regions from after `last`, and tells `on_region` each number before it is used. A
    /// plane that takes another's place starts from the last that that one told of.
    pub fn count_regions_from(&mut self, last: u32, on_region: impl Fn(u32) + 'static) {
        self.objects.count_regions_from(last, Box::new(on_region));
    }

    /// How many objects and regions it has.
    pub fn objects(&self) -> usize {
        self.objects.count()
    }

    /// The plane that this is.
    pub fn plane(&self) -> &Plane {
        &self.plane
    }

    /// Whether [`poll`](Self::poll) has something to do.
    #[inline]
    pub fn has_mail(&self) -> bool {
        self.desk.has_call() || self.clients.iter().any(|(_, client)| client.has_mail())
    }

    /// Serves some of the calls that have come, and returns whether there was anything to do.
    #[inline]
    pub fn poll(&mut self) -> bool {
        let has_mail = self.has_mail();
        if has_mail {
            self.serve();
        }
        has_mail
    }

    /// Has callers ring the doorbell from now on. Look for mail after this, and then sleep.
    pub fn rest(&mut self) {
        self.set_polling(false);
    }

    fn set_polling(&mut self, is_polling: bool) {
        if core::mem::replace(&mut self.is_polling, is_polling) != is_polling {
            self.desk.set_polling(is_polling);
            self.clients.iter().for_each(|(_, client)| client.set_polling(is_polling));
        }
    }

    #[inline(never)]
    fn serve(&mut self) {
        self.set_polling(true);
        let (mut depth, mut regular) = (0, self.regular.take());
        if self.desk.has_call() {
            (depth, regular) = (self.serve_near(), None);
            if !self.objects.news.is_empty() {
                self.take_news();
            }
        }
        let Self { objects, clients, plane, site, .. } = self;
        for (index, (caller, client)) in clients.iter_mut().enumerate() {
            if client.has_mail() {
                objects.caller = *caller;
                depth =
                    depth.max(client.serve(objects, plane, site, regular.take() == Some(index)));
                self.regular = Some(index);
            }
            client.send_deferred();
        }
        if depth > 0 {
            sys::let_calls_gather(depth);
        }
    }

    /// Lets go of the systems that have ended, and takes on those that are back.
    #[cold]
    fn take_news(&mut self) {
        /// Enough turns for the calls of the longest ring.
        const LAST_TURNS: usize = 16;
        let Self { objects, clients, plane, site, is_polling, .. } = self;
        for News { life, lane } in core::mem::take(&mut objects.news) {
            let is_over = |old: Life| old.system == life.system && life.epoch.is_after(old.epoch);
            for (caller, mut client) in clients.extract_if(.., |(caller, _)| is_over(*caller)) {
                // The calls that it sent in time still run.
                objects.caller = caller;
                (0..LAST_TURNS).for_each(|_| _ = client.serve(objects, plane, site, false));
            }
            let is_new = objects.bury_before(life) && clients.iter().all(|(old, _)| *old != life);
            if let Some((life, client)) = lane.filter(|_| is_new).map(client_of) {
                client.set_polling(*is_polling);
                clients.push((life, client));
            }
        }
        for (receiver, sender) in objects.doubts() {
            plane.directory.inquire(plane.index(), receiver, sender);
        }
    }

    /// Returns the last call's depth, or 0 if more are waiting.
    #[inline(never)]
    fn serve_near(&mut self) -> u32 {
        let Self { objects, desk, plane, site, .. } = self;
        let mut depth = 0;
        // An address space's own holds last as long as the owner.
        objects.caller = objects.own;
        for _ in 0..BATCH {
            let answer = |head: &mut Head, parcel: &mut Parcel| {
                depth = head.depth();
                let target = &mut Target { objects, address: &mut head.object, plane, site };
                let ran = sys::guard(|| parcel.run(target));
                let abandon = |cause: &Fault| {
                    objects.abandon(&cause.error);
                    // Its slices stay borrowed too.
                    core::mem::forget(parcel.extra().map(core::mem::take));
                };
                if let Err(error) = ran.inspect_err(abandon).flatten() {
                    parcel.fail(error);
                    head.code = Head::FAILED;
                }
            };
            match desk.serve(answer) {
                // The callers are near, so this thread can take their turn itself.
                Some(true) => _ = plane.route().pump(),
                Some(false) => {}
                None => return depth,
            }
        }
        0
    }
}

//! Objects that firmware has built itself, and that callers find by name.

use alloc::string::String;
use alloc::vec::Vec;

use codelet_core::kernel::Function;

use super::{Erased, Objects, Owner};
use crate::builtin::Find;
use crate::handle::Proxy;
use crate::message::Address;
use crate::serial::LinkLoss;
use crate::{CallError, Lend, Object, Plane, RawHandle};

/// An object that firmware can publish.
pub trait Published: Object {
    /// Runs when a host has gone, after the last of its calls. Make the object safe here.
    fn link_lost(&mut self, cause: LinkLoss);
}

pub struct Publication {
    name: String,
    address: Address,
    /// The name of its type, and that type's methods.
    kind: &'static str,
    functions: &'static [Function],
    tell: fn(&mut Objects, Address, LinkLoss),
}

impl Plane {
    /// A handle to the object that this plane's firmware has published under `name`. It returns at
    /// once, as `new_on` does, and if there is no such `T` the handle's calls say so.
    pub fn find<T: Object>(&self, name: &str) -> T::Handle {
        T::handle(self.find_raw::<T>(name))
    }

    #[doc(hidden)]
    pub fn find_raw<T: Object>(&self, name: &str) -> RawHandle {
        // A fingerprint covers its function's path, so any one of them tells the type.
        let kind = T::FUNCTIONS.first().map(|function| function.fingerprint);
        RawHandle::create::<Find>(self, kind, &[name.lend()])
    }
}

impl Objects {
    /// Gives the caller a hold on a published object, if its type has this function.
    pub fn find(
        &mut self,
        name: &str,
        kind: Option<u64>,
        plane: &str,
    ) -> Result<Address, CallError> {
        let all = self.published.as_deref().unwrap_or_default();
        let Some(found) = all.iter().find(|it| it.name == name) else {
            let names = Vec::from_iter(all.iter().map(|it| &*it.name)).join(", ");
            let names = if names.is_empty() { "nothing" } else { &names };
            return Err(CallError::invalid(format_args!(
                "there is no \"{name}\" on {plane}, which publishes {names}"
            )));
        };
        if !found.functions.iter().any(|function| Some(function.fingerprint) == kind) {
            let kind = found.kind;
            return Err(CallError::invalid(format_args!("\"{name}\" on {plane} is a `{kind}`")));
        }
        let address = found.address;
        self.check(address)?;
        self.hold(address, self.caller);
        Ok(address)
    }
}

impl Owner {
    /// Makes this a plane that can publish, and that goes on when a universe ends.
    pub(crate) fn outlive_universes(&mut self) {
        self.objects.published = Some(Vec::new());
    }

    pub(crate) fn publish<T: Published>(
        &mut self,
        name: &str,
        object: T,
    ) -> Result<T::Handle, CallError> {
        let Self { objects, plane, .. } = self;
        T::FUNCTIONS.iter().try_for_each(|it| plane.directory.table().index_of(it).map(drop))?;
        if objects.published.iter().flatten().any(|it| it.name == name) {
            return Err(CallError::invalid(format_args!("\"{name}\" is published already")));
        }
        objects.reserve(size_of::<T>())?;
        objects.caller = objects.own;
        // The first hold is the name's, and never ends.
        let address = objects.insert(Erased::new(object));
        objects.hold(address, objects.own);
        objects.published.get_or_insert_default().push(Publication {
            name: name.into(),
            address,
            kind: core::any::type_name::<T>(),
            functions: T::FUNCTIONS,
            tell: |objects, address, cause| {
                objects.get_as::<T>(address).into_iter().for_each(|it| it.link_lost(cause));
            },
        });
        let route = plane.route();
        Ok(T::handle(RawHandle::of(Proxy::adopt(route, route.epoch(), Ok(address)))))
    }

    /// Tells each published object, in the order of their publication.
    pub(crate) fn tell_of_loss(&mut self, cause: LinkLoss) {
        let published = self.objects.published.take();
        published.iter().flatten().for_each(|it| (it.tell)(&mut self.objects, it.address, cause));
        self.objects.published = published;
    }

    /// Numbers regions from after `least`, if it is not past that, and returns the last so far.
    pub(crate) fn last_region(&mut self, least: u32) -> u32 {
        self.objects.skip_regions_to(least)
    }
}

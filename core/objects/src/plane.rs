//! The contexts of a universe: systems, their spaces, and those spaces' planes.

use alloc::sync::Arc;
use alloc::vec::Vec;
use core::fmt;

use codelet_core::buffer::{Plain, Use};
use codelet_core::call::{self, ArgumentList, Call, Recorder, Source};
use codelet_core::kernel::Kernel;
use postcard_schema::Schema;
use postcard_schema::schema::NamedType;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de, ser};

use crate::builtin::{Fire, Run};
use crate::encoding::with_baggage;
use crate::route::{Aim, Route};
use crate::{CallError, Directory, Lend, Pending, Shared, sys};

/// An address space: the host program, another process, or a board's firmware.
#[derive(Clone)]
pub struct System {
    pub(crate) directory: Directory,
    pub(crate) index: u16,
}

impl System {
    /// Such as `host`, `process/1` or `qemu-riscv64/0-3`.
    pub fn name(&self) -> &str {
        &self.directory.roster().systems[usize::from(self.index)].name
    }

    /// Its streams of instructions. Every kind of system so far has one.
    pub fn spaces(&self) -> impl Iterator<Item = Space> + use<> {
        core::iter::once(Space(self.clone()))
    }
}

/// Planes that run the same code.
#[derive(Clone)]
pub struct Space(System);

impl Space {
    /// Its threads or cores.
    pub fn planes(&self) -> impl ExactSizeIterator<Item = Plane> + use<> {
        let directory = self.0.directory.clone();
        let planes = directory.roster().planes_of(self.0.index);
        planes.map(move |index| Plane { directory: directory.clone(), index })
    }

    /// Calls [`Plane::run`] on each plane.
    pub fn run<R: Send + 'static>(
        &self,
        closure: impl FnOnce() -> R + Clone + Send + 'static,
    ) -> Vec<Pending<R>> {
        self.planes().map(|plane| plane.run(closure.clone())).collect()
    }

    /// Calls [`Plane::run_kernel`] on each plane.
    pub fn run_kernel<K: Kernel<Output = ()>>(
        &self,
        call: Call<K, impl Iterator<Item = Use>>,
    ) -> Vec<Pending<()>> {
        let values = Plane::values_of(call);
        self.planes().map(|plane| plane.fire::<K>(&values)).collect()
    }
}

/// A thread, a process or a core, which can own objects. It can be an argument of a call.
#[derive(Clone)]
pub struct Plane {
    pub(crate) directory: Directory,
    pub(crate) index: u16,
}

impl Plane {
    /// The plane that is running this method or task. `None` on a program thread.
    pub fn current() -> Option<Self> {
        sys::with_local(|local| local.plane.borrow().clone())?
    }

    /// Such as `threads/0`, `process/1` or `qemu-riscv64/3`.
    pub fn name(&self) -> &str {
        &self.route().name
    }

    /// The way to the universe's other planes.
    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    /// Whether it shares the caller's address space, so that arguments move without encoding.
    pub fn is_near(&self) -> bool {
        self.route().is_near()
    }

    /// Runs a closure there, in order with calls. The plane must be [near](Self::is_near).
    pub fn run<R: Send + 'static>(
        &self,
        closure: impl FnOnce() -> R + Send + 'static,
    ) -> Pending<R> {
        self.route().run::<Run<_, R>>(closure, false)
    }

    /// Runs a kernel there, in order with calls. It can take no buffers, which are a graph's.
    pub fn run_kernel<K: Kernel<Output = ()>>(
        &self,
        call: Call<K, impl Iterator<Item = Use>>,
    ) -> Pending<()> {
        self.fire::<K>(&Self::values_of(call))
    }

    /// Makes `len` zeroed items that this plane's methods can read without a copy.
    pub fn share<T: Plain>(&self, len: usize) -> Result<Shared<T>, CallError> {
        let block = self.directory.allocate(self.index, len.saturating_mul(size_of::<T>()))?;
        Ok(Shared::new(block, self.directory.downgrade()))
    }

    /// Makes this thread the plane, which must be near, until the guard is dropped.
    #[doc(hidden)]
    pub fn enter(&self) -> impl Sized + use<> {
        struct Leave(Option<Plane>);
        impl Drop for Leave {
            fn drop(&mut self) {
                sys::with_local(|local| local.plane.replace(self.0.take()));
            }
        }
        Leave(sys::with_local(|local| local.plane.replace(Some(self.clone()))).flatten())
    }

    pub(crate) fn index(&self) -> u16 {
        self.index
    }

    #[inline]
    pub(crate) fn route(&self) -> &Arc<Route> {
        self.directory.route(self.index).expect("a plane is in its directory")
    }

    fn values_of<K: Kernel>(
        mut call: Call<K, impl Iterator<Item = Use>>,
    ) -> Result<Vec<u8>, CallError> {
        const GRAPH_ONLY: &str =
            "a kernel that takes buffers, awaits or spawns runs only in a graph";
        struct Values(Vec<u8>, Result<(), CallError>);
        impl Recorder for Values {
            fn value(&mut self, value: &impl Serialize) {
                if let Err(cause) = call::encode(value, |bytes| self.0.extend(bytes)) {
                    self.1 = Err(CallError::invalid(cause));
                }
            }

            fn source(&mut self, _: Source) {
                self.1 = Err(CallError::invalid(GRAPH_ONLY));
            }
        }
        if call.uses.next().is_some() || K::TRAITS.spawns {
            return Err(CallError::invalid(GRAPH_ONLY));
        }
        let mut values = Values(Vec::new(), Ok(()));
        call.arguments.record(&mut values);
        values.1.map(|()| values.0)
    }

    fn fire<K: Kernel>(&self, values: &Result<Vec<u8>, CallError>) -> Pending<()> {
        match self
            .directory
            .table()
            .index_of(&K::FUNCTION)
            .and(values.as_ref().map_err(Clone::clone))
        {
            Ok(values) => {
                self.route().call::<Fire>(Aim::Plane, K::FUNCTION.fingerprint, &[values.lend()])
            }
            Err(error) => Pending::refused(error, ()),
        }
    }
}

impl AsRef<Plane> for Plane {
    fn as_ref(&self) -> &Self {
        self
    }
}

impl PartialEq for Plane {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(self.route(), other.route())
    }
}

impl Eq for Plane {}

impl fmt::Debug for Plane {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

const OUTSIDE: &str = "a plane travels only in the calls of its own universe";

impl Serialize for Plane {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let own = with_baggage(|baggage| baggage.directory.as_ref()?.plane(self.index));
        own.filter(|own| own == self)
            .ok_or_else(|| ser::Error::custom(OUTSIDE))?
            .index
            .serialize(out)
    }
}

impl<'de> Deserialize<'de> for Plane {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        let index = u16::deserialize(input)?;
        let plane = with_baggage(|baggage| baggage.directory.as_ref()?.plane(index));
        plane.ok_or_else(|| de::Error::custom(OUTSIDE))
    }
}

impl Schema for Plane {
    const SCHEMA: &'static NamedType = u16::SCHEMA;
}

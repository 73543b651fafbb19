//! The calls that every owner serves, which come first in every function table.

use alloc::string::String;
use alloc::vec::Vec;
use core::marker::PhantomData;

use codelet_core::buffer::Plain;
use codelet_core::context::Venue;
use codelet_core::kernel::{Fingerprint, Function, Service};
use codelet_core::loan::Arguments;
use codelet_core::procedure::Frame;
use zerocopy::IntoBytes;

use crate::encoding::Slices;
use crate::epoch::Life;
use crate::{CallError, Fault, Method, Operation, Target, serve};

macro_rules! builtins {
    ($(
        $(#[$about:meta])*
        $name:ident($target:pat, $arguments:pat => $types:ty, $slices:pat => $count:literal)
            -> $output:ty $body:block
    )*) => {
        pub const FUNCTIONS: &[Function] = &[$($name::FUNCTION),*];
        $(
            $(#[$about])*
            pub enum $name {}

            impl Operation for $name {
                const NAME: &'static str = stringify!($name);
                type Arguments = $types;
                type Output = $output;

                fn invoke(
                    $target: &mut Target<'_>,
                    $arguments: $types,
                    $slices: Slices<'_>,
                ) -> Result<$output, Fault> $body
            }

            impl Method for $name {
                const FUNCTION: Function = Function {
                    name: Self::NAME,
                    fingerprint: Fingerprint::of(Self::NAME).0,
                    service: Service::Method(&serve::<Self>()),
                };
                const SLICES: usize = $count;
                type Wire = $output;

                fn receive(wire: $output) -> Result<$output, CallError> {
                    Ok(wire)
                }
            }
        )*
    };
}

builtins! {
    /// Registers one more hold on an object, if it is there.
    Hold(target, holder => Life, _ => 0) -> () {
        target.objects.hold(*target.address, holder);
        Ok(())
    }

    /// Ends a hold, and drops the object after its last.
    Release(target, holder => Life, _ => 0) -> () {
        target.objects.release(*target.address, holder);
        Ok(())
    }

    /// Says that a handle from this sender has come.
    Accept(target, (life, sender) => (Life, Life), _ => 0) -> () {
        target.objects.accept(*target.address, life, sender);
        Ok(())
    }

    /// Asks for a `Settle`, on behalf of an owner, about a sender that has ended.
    Inquire(target, (owner, sender) => (u16, Life), _ => 0) -> () {
        target.plane.directory.answer_inquiry(owner, sender);
        Ok(())
    }

    /// Says that no more handles will come from this sender.
    Settle(target, (life, sender) => (Life, Life), _ => 0) -> () {
        target.objects.settle(life, sender);
        Ok(())
    }

    /// Fails unless the object is there.
    Ready(target, () => (), _ => 0) -> () {
        crate::sys::in_runtime(|| Ok(target.objects.check(*target.address)?))
    }

    /// Only makes the owner look round.
    Nudge(_, () => (), _ => 0) -> () {
        Ok(())
    }

    /// How many other calls the owner has served, and whether its address space waits for any.
    Census(target, () => (), _ => 0) -> (u64, bool) {
        target.objects.served -= 1;
        let directory = &target.plane.directory;
        // The end of a universe does not wait for the work of a plane that outlives it.
        let work = (target.objects.served, !directory.is_host() && directory.is_busy());
        Ok(if target.objects.published.is_some() { (0, false) } else { work })
    }

    /// How many objects the owner has.
    Count(target, () => (), _ => 0) -> u64 {
        target.objects.served -= 1;
        Ok(target.objects.count() as u64)
    }

    /// Drops every object, if the host asks, unless the plane outlives the universe.
    Clear(target, () => (), _ => 0) -> () {
        // Junk from another system must not pass for this.
        if target.objects.caller.system == 0 && target.objects.published.is_none() {
            target.objects.clear();
        }
        Ok(())
    }

    /// Runs the kernel with this fingerprint on these plain values.
    Fire(target, fingerprint => u64, mut slices => 1) -> () {
        let (site, mut cause) = (target.site, Cause(String::new()));
        let function = site.image.index_of(fingerprint).ok_or_else(CallError::malformed)?;
        match Frame::new(site, &mut cause).run(function, slices.items()?, Arguments::none()) {
            Ok(None) => return Ok(()),
            Ok(Some(_)) => cause.0 += "only a graph's task can be delegated to another unit",
            Err(_) => {}
        }
        let kernel = site.image.functions[function].name.into();
        Err(CallError::Kernel { kernel, plane: target.plane.name().into(), cause: cause.0 }.into())
    }

    /// Makes a region of this many zeroed bytes.
    Allocate(target, size => u64, _ => 0) -> () {
        *target.address = target.objects.allocate(size)?;
        Ok(())
    }

    /// A region's plane and generation.
    Locate(target, () => (), _ => 0) -> (u16, u32) {
        Ok((target.plane.index(), target.objects.region_of(*target.address)?))
    }

    /// Copies bytes out of a region, given its generation, an offset and a size.
    Read(target, (region, offset, size) => (u32, u64, u64), _ => 0) -> Vec<u8> {
        Ok(items(target.objects.range(region, offset, size)?)?)
    }

    /// Copies bytes into a region, given its generation and an offset.
    Write(target, (region, offset) => (u32, u64), mut slices => 1) -> () {
        let bytes = slices.items()?;
        target.objects.range(region, offset, bytes.len() as u64)?.copy_from_slice(bytes);
        Ok(())
    }

    /// Gives a handle to the object of this name, whose type has the function with this fingerprint.
    Find(target, kind => Option<u64>, mut slices => 1) -> () {
        *target.address = target.objects.find(slices.text()?, kind, target.plane.name())?;
        Ok(())
    }
}

/// Why a kernel that was run outside any graph has failed.
struct Cause(String);

impl core::fmt::Write for Cause {
    fn write_str(&mut self, text: &str) -> core::fmt::Result {
        self.0.write_str(text)
    }
}

impl Venue for Cause {
    /// Such a kernel has no result, and spawns nothing.
    fn record(&mut self, _: &[u8]) {}
}

fn items<T: Plain>(bytes: &[u8]) -> Result<Vec<T>, CallError> {
    crate::sys::admit(bytes.len())?;
    let items = T::new_vec_zeroed(bytes.len() / size_of::<T>());
    let mut items = items.map_err(|_| crate::sys::heap_full(bytes.len()))?;
    let room = items.as_mut_bytes();
    room.copy_from_slice(&bytes[..room.len()]);
    Ok(items)
}

/// A builtin whose result is turned into another type: on the owner if it is near, and on arrival
/// if it is far, where the table has only the builtin itself.
pub struct As<M, T>(PhantomData<fn(M) -> T>);

pub trait Convert<W>: Sized + Send + 'static {
    fn convert(wire: W) -> Result<Self, CallError>;
}

impl<T: Plain> Convert<Vec<u8>> for Vec<T> {
    fn convert(bytes: Vec<u8>) -> Result<Self, CallError> {
        items(&bytes)
    }
}

impl<M: Method, T: Convert<M::Output>> Operation for As<M, T> {
    const NAME: &'static str = M::NAME;
    type Arguments = M::Arguments;
    type Output = T;

    fn invoke(
        target: &mut Target<'_>,
        arguments: M::Arguments,
        slices: Slices<'_>,
    ) -> Result<T, Fault> {
        Ok(T::convert(M::invoke(target, arguments, slices)?)?)
    }
}

impl<M: Method, T: Convert<M::Output>> Method for As<M, T> {
    const FUNCTION: Function = M::FUNCTION;
    const SLICES: usize = M::SLICES;
    type Wire = M::Wire;

    fn receive(wire: M::Wire) -> Result<T, CallError> {
        M::receive(wire).and_then(T::convert)
    }
}

/// Runs a closure.
pub struct Run<F, R>(PhantomData<fn(F) -> R>);

impl<F: FnOnce() -> R + Send + 'static, R: Send + 'static> Operation for Run<F, R> {
    const NAME: &'static str = "a closure";
    type Arguments = F;
    type Output = R;

    fn invoke(_: &mut Target<'_>, closure: F, _: Slices<'_>) -> Result<R, Fault> {
        Ok(closure())
    }
}

//! What `#[codelet::object]` generates implementations of.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::mem::needs_drop;

use codelet_core::kernel::{Function, Item};

use crate::encoding::{self, Baggage, Slices, Value};
use crate::handle::Proxy;
use crate::link::Small;
use crate::message::Body;
use crate::{CallError, Directory, Fault, RawHandle, Target, sys};

/// A type whose `impl` is marked with `#[codelet::object]`.
#[diagnostic::on_unimplemented(note = "mark its `impl` with `#[codelet::object]`")]
pub trait Object: Item + 'static {
    /// Its generated handle.
    type Handle;

    #[doc(hidden)]
    fn handle(raw: RawHandle) -> Self::Handle;
}

/// Something that an owner can be asked to do, at least from its own address space.
pub trait Operation: 'static {
    /// The name that errors use.
    const NAME: &'static str;
    /// All that it takes but slices.
    type Arguments: Send + 'static;
    /// What it returns.
    type Output: Send + 'static;

    /// Comes before `invoke`, and refuses the call while its arguments are still whole.
    #[inline(always)]
    fn admit(_target: &mut Target<'_>) -> Result<(), CallError> {
        Ok(())
    }

    /// Does it, on the owner.
    fn invoke(
        target: &mut Target<'_>,
        arguments: Self::Arguments,
        slices: Slices<'_>,
    ) -> Result<Self::Output, Fault>;
}

/// An operation that is in the function table, and so can be asked for from anywhere.
pub trait Method: Operation<Arguments: Value> {
    /// Its entry, whose service is a [`Serve`].
    const FUNCTION: Function;
    /// How many slices it takes.
    const SLICES: usize;
    /// What a far owner sends back.
    type Wire: Value;

    /// The entry that a call goes to. Only the tool, which learns of methods at run time, has
    /// arguments that say.
    #[inline(always)]
    fn function(_arguments: &Self::Arguments) -> &Function {
        const { &Self::FUNCTION }
    }

    /// Turns that into the output.
    fn receive(wire: Self::Wire) -> Result<Self::Output, CallError>;
}

/// The service function of a far call. It has the C convention, so that a guard calls it directly.
pub struct Serve(pub(crate) extern "C" fn(&mut FarCall<'_>));

/// A far call, as its service function sees it.
pub(crate) struct FarCall<'a> {
    pub target: Target<'a>,
    pub slices: Slices<'a>,
    pub baggage: Option<&'a mut Baggage>,
    pub reply: &'a mut Small,
    /// `None` if the result is in `reply`.
    pub other: &'a mut Option<Result<Box<Answer>, Fault>>,
}

/// A far reply's body, and the handles in it.
pub type Answer = (Body, Vec<Arc<Proxy>>);

/// The service function of `M`.
pub const fn serve<M: Method<Wire = <M as Operation>::Output>>() -> Serve
where
    M::Output: Value,
{
    extern "C" fn service<M: Method<Output: Value>>(call: &mut FarCall<'_>) {
        // Decoding and encoding are users' code too.
        let served = sys::catch(
            #[inline(always)]
            || call.run::<M>(),
        );
        let served = served.unwrap_or_else(|cause| {
            Err(CallError::invalid(format_args!("encoding {cause}")).into())
        });
        if let Some(other) = served.transpose() {
            *call.other = Some(other);
        }
    }
    Serve(service::<M>)
}

impl FarCall<'_> {
    #[inline(always)]
    fn run<M: Method<Output: Value>>(&mut self) -> Result<Option<Box<Answer>>, Fault> {
        M::admit(&mut self.target)?;
        let directory = &self.target.plane.directory;
        let mut values = self.slices;
        for _ in 0..M::SLICES {
            values.bytes().ok_or_else(CallError::malformed)?;
        }
        let arguments = match self.baggage.as_deref_mut() {
            None if needs_drop::<M::Arguments>() => {
                let own = &mut Baggage { directory: Some(directory.clone()), handles: Vec::new() };
                encoding::decode(values.rest, Some(own))
            }
            baggage => encoding::decode(values.rest, baggage),
        };
        let output = self.target.invoke::<M>(arguments?, self.slices)?;
        if encoding::encode_small(&output, self.reply) {
            return Ok(None);
        }
        Self::answer(M::NAME, output, directory).map(Some)
    }

    #[inline(never)]
    fn answer(name: &str, output: impl Value, directory: &Directory) -> Result<Box<Answer>, Fault> {
        let encode = move |directory: &Directory| {
            let extra = Some(sys::in_runtime(Box::default));
            let answer = encoding::encode(&output, extra, || Some(directory.clone()))?;
            Ok(sys::in_runtime(|| Box::new(answer)))
        };
        encode(directory).map_err(|error| match error {
            CallError::HeapFull { .. } => {
                error.with(Unencoded(sys::in_runtime(|| Box::new(encode))))
            }
            _ => CallError::invalid(format_args!("`{name}` ran, but its result is lost: {error}"))
                .into(),
        })
    }
}

/// A result that there was no room to encode.
pub struct Unencoded(pub Box<Encode>);

type Encode = dyn Fn(&Directory) -> Result<Box<Answer>, CallError> + Send;

//! Kernels, and the function table that lets another processor name them.

use core::any::Any;
use core::fmt::Display;

use postcard_schema::Schema;
use postcard_schema::schema::NamedType;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::buffer::Plain;
use crate::call::{Added, ArgumentList, Later};
use crate::context::Failed;
use crate::loan::{Arguments, BadArguments};
use crate::procedure::{Frame, Pace};
use crate::signature::Signature;
use crate::view::Merge;

/// Decodes a call's plain values.
#[inline]
pub fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T, BadArguments> {
    postcard::from_bytes_exact(bytes).map_err(|_| BadArguments)
}

/// A generated function that unpacks a call and runs it.
#[derive(Clone, Copy)]
pub enum Service {
    /// A kernel's.
    Kernel(&'static Traits),
    /// A method's or a constructor's, of a type that `codelet-objects` knows.
    Method(&'static (dyn Any + Sync)),
}

/// What the runtime knows of a kernel.
#[derive(Clone, Copy)]
pub struct Traits {
    /// Unpacks a call, and runs it.
    pub service: fn(&[u8], Arguments<'_>, &mut Frame<'_>) -> Result<(), Failed>,
    /// Whether it is a procedure.
    pub spawns: bool,
    /// Whether it has a result.
    pub returns: bool,
    /// Whether it must never be run again.
    pub has_effects: bool,
    /// Whether it has a `Context`, and so may delegate.
    pub may_delegate: bool,
    /// Its speed, if it takes only values, and so can be called by a procedure that spawns it.
    pub pace: Option<&'static Pace>,
    /// How to add up each of its sums.
    pub merges: &'static [Merge],
}

/// An entry of the function table.
#[derive(Clone, Copy)]
pub struct Function {
    /// The kernel's or the method's name.
    pub name: &'static str,
    /// A hash of its path and signature, which is the same for every target.
    pub fingerprint: u64,
    /// Its generated service function.
    pub service: Service,
}

/// Implemented by `#[codelet::kernel]`, on a type with the kernel's name.
#[diagnostic::on_unimplemented(note = "mark the function with `#[codelet::kernel]`")]
pub trait Kernel {
    /// Its plain parameters, as a tuple.
    type Values: Serialize + DeserializeOwned;
    /// Its entry in the function table.
    const FUNCTION: Function;
    /// What it returns, without any `Result` or `Later` around that.
    type Output: Serialize + DeserializeOwned;
    /// What `Graph::add` gives for it.
    type Task: Added;
    #[doc(hidden)]
    type Arguments: ArgumentList;
    #[doc(hidden)]
    const TRAITS: Traits;

    /// Calls it, if it has a pace.
    #[doc(hidden)]
    fn call(
        _values: <Self::Arguments as ArgumentList>::Values,
        _frame: &mut Frame<'_>,
    ) -> Later<Self::Output> {
        unreachable!("it takes more than values")
    }
}

/// What `codelet::image!` lists: a kernel, or an object.
#[diagnostic::on_unimplemented(
    note = "mark a function with `#[codelet::kernel]`, or an `impl` with `#[codelet::object]`"
)]
pub trait Item {
    /// Its entries in the function table.
    const FUNCTIONS: &'static [Function];
    /// Their signatures, which are read only at compile time.
    const SIGNATURES: &'static [Signature];
}

/// Joins the entries of some items, which number `N`, into one table.
pub const fn table<const N: usize>(mut items: &[&[Function]]) -> [Function; N] {
    let blank = Function { name: "", fingerprint: 0, service: Service::Method(&()) };
    let (mut table, mut filled) = ([blank; N], 0);
    while let [item, rest @ ..] = items {
        table.split_at_mut(filled).1.split_at_mut(item.len()).0.copy_from_slice(item);
        (filled, items) = (filled + item.len(), rest);
    }
    table
}

/// The Cargo package whose binary is a program's firmware.
#[derive(Clone, Copy, Debug)]
pub struct Project {
    /// The package's name.
    pub package: &'static str,
    /// The directory of its manifest.
    pub directory: &'static str,
}

/// The kernels and objects that host and firmware share. `codelet::image!` makes one.
pub struct Image {
    #[doc(hidden)]
    pub functions: &'static [Function],
    #[doc(hidden)]
    pub project: Option<Project>,
}

impl Image {
    /// The image of a program that runs only closures.
    pub const EMPTY: Self = Self { functions: &[], project: None };

    /// For each function: its fingerprint, and that of its name.
    #[doc(hidden)]
    pub fn hashes(&self) -> impl Iterator<Item = [u64; 2]> {
        self.functions.iter().map(|it| [it.fingerprint, Fingerprint::of(it.name).0])
    }

    #[doc(hidden)]
    #[inline]
    pub fn index_of(&self, fingerprint: u64) -> Option<usize> {
        self.functions.iter().position(|function| function.fingerprint == fingerprint)
    }
}

/// Builds a [`Function::fingerprint`] at compile time.
#[derive(Clone, Copy, Debug)]
pub struct Fingerprint(pub u64);

impl Fingerprint {
    /// The 64-bit FNV-1a hash of `text`.
    pub const fn of(text: &str) -> Self {
        Self(0xcbf2_9ce4_8422_2325).bytes(text.as_bytes())
    }

    /// Adds the layout of a plain parameter, fields and variants included.
    pub const fn value(self, (_, hash): (&NamedType, [u8; 8])) -> Self {
        self.bytes(&hash)
    }

    /// A type's layout, and its hash. Signatures use it too, so a type without one is one error.
    pub const fn layout<T: Schema>() -> (&'static NamedType, [u8; 8]) {
        (T::SCHEMA, postcard_schema::key::hash::fnv1a64::hash_ty_path::<T>(""))
    }

    /// Whether `T` is a `Result`, under whatever name.
    pub const fn is_result<T: Schema>() -> bool {
        matches!(T::SCHEMA.name.as_bytes(), [b'R', b'e', b's', b'u', b'l', b't', b'<', ..])
    }

    /// Adds the size of a buffer's items.
    pub const fn items<T: Plain>(self) -> Self {
        assert!(size_of::<T>() > 0, "a buffer's items cannot be empty");
        self.bytes(&(size_of::<T>() as u64).to_le_bytes())
    }

    const fn bytes(mut self, mut bytes: &[u8]) -> Self {
        while let [byte, rest @ ..] = bytes {
            self.0 = (self.0 ^ *byte as u64).wrapping_mul(0x0100_0000_01b3);
            bytes = rest;
        }
        self
    }
}

/// What a closure returns: nothing, or a `Result` whose error fails the run.
#[diagnostic::on_unimplemented(
    message = "a closure cannot return `{Self}` from its task",
    label = "expected `()` or `Result<(), impl Display>`",
    note = "results leave a closure through a cell or a buffer that it writes"
)]
pub trait Outcome {
    #[doc(hidden)]
    fn error(&self) -> Option<&dyn Display>;
}

impl Outcome for () {
    #[inline]
    fn error(&self) -> Option<&dyn Display> {
        None
    }
}

impl<E: Display> Outcome for Result<(), E> {
    #[inline]
    fn error(&self) -> Option<&dyn Display> {
        self.as_ref().err().map(|error| error as _)
    }
}

/// For `|| panic!()`.
impl Outcome for ! {
    fn error(&self) -> Option<&dyn Display> {
        None
    }
}

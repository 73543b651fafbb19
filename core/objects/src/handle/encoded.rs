//! Far calls of methods that are known only at run time, as the tool's are.

use alloc::vec::Vec;
use core::fmt;
use core::marker::PhantomData;

use codelet_core::kernel::{Function, Service};
use serde::de::{Error, SeqAccess, Visitor};
use serde::ser::SerializeTuple;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::{CallError, Fault, Loan, Method, Operation, Pending, Plane, RawHandle, Slices, Target};

struct Encoded {
    function: Function,
    bytes: Vec<u8>,
}

impl RawHandle {
    /// Like [`create`](Self::create), given the encoding of values that hold no handles.
    pub fn create_encoded(
        plane: &Plane,
        function: Function,
        bytes: Vec<u8>,
        slices: &[Loan<'_>],
    ) -> Self {
        Self::create::<Any<()>>(plane, Encoded { function, bytes }, slices)
    }

    /// The same for [`call`](Self::call). It gives the encoding of the result.
    pub fn call_encoded(
        &self,
        function: Function,
        bytes: Vec<u8>,
        slices: &[Loan<'_>],
    ) -> Pending<Vec<u8>> {
        self.call::<Any<Vec<u8>>>(Encoded { function, bytes }, slices)
    }
}

/// Whichever method its arguments name. `R` takes the bytes of the result, or drops them.
struct Any<R>(PhantomData<R>);

impl<R: Send + 'static> Operation for Any<R> {
    const NAME: &'static str = "a method";
    type Arguments = Encoded;
    type Output = R;

    fn invoke(_: &mut Target<'_>, _: Encoded, _: Slices<'_>) -> Result<R, Fault> {
        Err(CallError::invalid("an encoded call is for another address space").into())
    }
}

impl<R: From<Rest> + Send + 'static> Method for Any<R> {
    const FUNCTION: Function =
        Function { name: Self::NAME, fingerprint: 0, service: Service::Method(&()) };
    /// It may have some, so it never goes the short way.
    const SLICES: usize = 1;
    type Wire = Rest;

    fn function(arguments: &Encoded) -> &Function {
        &arguments.function
    }

    fn receive(wire: Rest) -> Result<R, CallError> {
        Ok(wire.into())
    }
}

/// All the bytes that are left of a message.
#[derive(Serialize)]
struct Rest(Vec<u8>);

impl From<Rest> for () {
    fn from(_: Rest) {}
}

impl From<Rest> for Vec<u8> {
    fn from(Rest(bytes): Rest) -> Self {
        bytes
    }
}

/// postcard gives a tuple no length, and a byte as it is.
impl Serialize for Encoded {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        let mut tuple = out.serialize_tuple(self.bytes.len())?;
        self.bytes.iter().try_for_each(|byte| tuple.serialize_element(byte))?;
        tuple.end()
    }
}

impl<'de> Deserialize<'de> for Encoded {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(D::Error::custom("the owner decodes these as its method's own"))
    }
}

impl<'de> Deserialize<'de> for Rest {
    fn deserialize<D: Deserializer<'de>>(input: D) -> Result<Self, D::Error> {
        input.deserialize_tuple(usize::MAX, Self(Vec::new()))
    }
}

impl<'de> Visitor<'de> for Rest {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("bytes")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut bytes: A) -> Result<Self, A::Error> {
        // The only error that a byte can have is the end.
        while let Ok(Some(byte)) = bytes.next_element() {
            self.0.push(byte);
        }
        Ok(self)
    }
}

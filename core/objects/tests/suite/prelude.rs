// What the macros expect of the crate that users name.

use codelet_objects::{CallError, Lend, Object, Pending, Plane};

mod __private {
    pub use codelet_core::buffer::Mode;
    pub use codelet_core::kernel::{Fingerprint, Function, Item, Service};
    pub use codelet_core::signature;
    pub use codelet_objects::{
        Fault, Method, Operation, RawHandle, Slices, Steadiness, Target, Unsteady, postcard_schema,
        serde, serve,
    };
}

//! The attribute macros of `codelet`. They emit constants and library calls, and no logic.

use proc_macro::TokenStream;
use proc_macro2::TokenStream as Tokens;

mod kernel;
mod method;
mod object;
mod parameter;
mod role;
mod signature;
mod value;

/// Makes a function a kernel: a task that can run on any unit.
///
/// The function stays as it is. Beside it appears a type of the same name, whose `task` function
/// takes the same arguments, with a `Buffer` for each slice, and makes a call to add to a graph.
///
/// | Parameter | `task` takes | |
/// |---|---|---|
/// | `&[T]`, `Tile<T>` | `Buffer<T>`, `Grid<T>` | runs after earlier tasks that write any of it |
/// | `&mut [T]`, `TileMut<T>` | the same | runs after earlier tasks that read or write any of it |
/// | `Out<T>`, `TileOut<T>` | the same | the same, and the old items are never moved |
/// | `Sum<T>` | `Buffer<T>` | zeroed room, which is added to the buffer |
/// | `Inputs<T>`, `Outputs<T>` | any number of `Buffer<T>` | each as `&[T]` or `&mut [T]` |
/// | `Scratch<T>` | a length | zeroed room |
/// | `Buffer<T>`, `Grid<T>`, or `Read<…>` of one | the handle | for a procedure to hand on |
/// | `&mut Context` | nothing | the unit that runs the kernel |
/// | `&mut Frame` | nothing | makes it a procedure, which can spawn tasks |
/// | any other type | the value, or a task that returns one | mark your own types with [`macro@value`] |
///
/// A kernel returns nothing or a value, and a procedure may return a `Later` one. Wrap that in a
/// `Result<_, impl Display>` to be able to fail the run.
///
/// A task that has started on a process or a board may be taken back, and run again elsewhere.
/// `#[codelet::kernel(effects)]` forbids that, for a kernel that does more than compute its results.
#[proc_macro_attribute]
pub fn kernel(options: TokenStream, item: TokenStream) -> TokenStream {
    add_beside(options, item, kernel::expand)
}

/// Makes a type an object: something that one plane owns, and that any other can call.
///
/// The `impl` stays as it is. For a type `Counter`, beside it appear:
///
/// - a `CounterHandle`, with a method for each `pub` one that takes `&self`, `&mut self` or `self`.
///   It has the same parameters, and returns a `Pending` result;
/// - for each `pub fn new(…)` that returns `Self` or `Result<Self, impl Display>`, a
///   `Counter::new_on(plane, …)` that returns a handle at once.
///
/// Parameters are `&[T]` of plain data, `&str`, or values: numbers, strings, collections, handles,
/// planes, pointers, and your own types marked with [`macro@value`]. Results are values.
///
/// With `#[codelet::object(published)]` it needs no constructor, since firmware builds it.
#[proc_macro_attribute]
pub fn object(options: TokenStream, item: TokenStream) -> TokenStream {
    add_beside(options, item, |options, item| match &*options.to_string() {
        "" => object::expand(item, true),
        "published" => object::expand(item, false),
        _ => Err(syn::Error::new_spanned(options, "the only option is `published`")),
    })
}

/// Lets a struct or an enum be an argument or a result. It derives serde's `Serialize` and
/// `Deserialize`, and postcard's `Schema`, by which host and firmware check that they agree on it.
#[proc_macro_attribute]
pub fn value(_options: TokenStream, item: TokenStream) -> TokenStream {
    value::expand(item.into()).unwrap_or_else(syn::Error::into_compile_error).into()
}

fn add_beside(
    options: TokenStream,
    item: TokenStream,
    expand: fn(Tokens, Tokens) -> syn::Result<Tokens>,
) -> TokenStream {
    let (options, item) = (Tokens::from(options), Tokens::from(item));
    let additions = expand(options, item.clone());
    // The item is kept even after an error, so that its users add no errors of their own.
    Tokens::from_iter([item, additions.unwrap_or_else(syn::Error::into_compile_error)]).into()
}

//! The `codelet` crate as its users meet it: the tool from end to end, and the compiler's errors.

mod asking;
mod bad_input;
mod boards;
mod images;
mod kernels;
mod manual;
mod misuse;
mod node;
mod run;
mod seeing;
mod tool;

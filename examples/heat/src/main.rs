//! The package's one binary: firmware on a board, the `heat` command elsewhere.

#![cfg_attr(target_os = "none", no_std, no_main)]

#[cfg(not(target_os = "none"))]
mod host;

codelet::main!(heat::IMAGE, host::main);

//! The package's one binary: firmware on a board, the `nqueens` command elsewhere.

#![cfg_attr(target_os = "none", no_std, no_main)]

#[cfg(not(target_os = "none"))]
mod host;

codelet::main!(nqueens::IMAGE, host::main);

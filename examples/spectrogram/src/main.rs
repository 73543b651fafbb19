//! The package's one binary: firmware on a board, the `spectrogram` command elsewhere.

#![cfg_attr(target_os = "none", no_std, no_main)]

#[cfg(not(target_os = "none"))]
mod host;

codelet::main!(spectrogram::IMAGE, host::main);

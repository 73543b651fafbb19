//! The suite's firmware on a board. Elsewhere, the programs that it watches from outside.

#![cfg_attr(target_os = "none", no_std, no_main)]

#[cfg(not(target_os = "none"))]
mod scenarios;
#[cfg(all(target_os = "none", not(target_arch = "nvptx64")))]
#[allow(unsafe_code)]
mod wire;

codelet::main!(codelet_tests::IMAGE, scenarios::main, dma = &codelet_tests::dma::ENGINE);
codelet::doorbell!(wire::Wire = wire::Wire::default());

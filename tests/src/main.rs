//! The suite's firmware on a board. Elsewhere, the programs that it watches from outside.

#![cfg_attr(target_os = "none", no_std, no_main)]

#[cfg(not(target_os = "none"))]
mod scenarios;
#[cfg(target_os = "none")]
#[allow(unsafe_code)]
mod wire;

codelet::main!(codelet_tests::IMAGE, scenarios::main, dma = &codelet_tests::dma::ENGINE);
codelet::doorbell!(wire::Wire = wire::Wire::default());

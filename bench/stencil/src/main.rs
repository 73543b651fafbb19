//! The stencil's image for a GPU. The driver is its host.

#![cfg_attr(target_os = "none", no_std, no_main)]

codelet::main!(codelet_bench_stencil::IMAGE, refuse);

#[cfg(not(target_os = "none"))]
fn refuse() -> std::process::ExitCode {
    eprintln!("error: only `bench/run` starts this, on a GPU");
    std::process::ExitCode::FAILURE
}

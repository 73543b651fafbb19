//! The counter's firmware, and what a node runs. The driver holds the image itself.

#![cfg_attr(target_os = "none", no_std, no_main)]

codelet::main!(codelet_bench_counter::IMAGE, refuse);

#[cfg(not(target_os = "none"))]
fn refuse() -> std::process::ExitCode {
    eprintln!("error: only `bench/run` starts this, on a board or a node");
    std::process::ExitCode::FAILURE
}

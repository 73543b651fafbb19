//! Memory maps and linker scripts. A program's `build.rs` calls [`link`].

#![warn(missing_docs)]

use std::path::PathBuf;
use std::{env, fs};

/// Where firmware and the window lie in a board's RAM.
#[derive(Clone, Copy, Debug)]
pub struct MemoryMap {
    /// The address of RAM, where the firmware starts.
    pub origin: u64,
    /// The size of RAM.
    pub ram: u64,
    /// The bytes for the firmware's stacks, code, data and heaps. The window follows them.
    pub firmware: u64,
    /// The size of the window, the only part that the host maps.
    pub window: u64,
    /// The most cores that start.
    pub cores: u64,
    /// The bytes of stack for each core. A multiple of 4096.
    pub stack: u64,
}

const MIB: u64 = 1 << 20;

/// QEMU's RISC-V `virt`, which puts its device tree in the last few MiB of RAM.
pub const QEMU_RISCV64: MemoryMap = MemoryMap {
    origin: 0x8000_0000,
    ram: 1024 * MIB,
    firmware: 384 * MIB,
    window: 636 * MIB,
    cores: 16,
    stack: 8 * MIB,
};

/// Links the package's binary as firmware when the target is a board. Does nothing for the host.
///
/// # Panics
/// Outside a build script, or for a bare-metal target that no board has.
pub fn link() {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).expect("`link` is called from a build script");
    if variable("CARGO_CFG_TARGET_OS") != "none" {
        return;
    }
    let architecture = variable("CARGO_CFG_TARGET_ARCH");
    assert_eq!(architecture, "riscv64", "codelet has no board with this architecture");

    let MemoryMap { origin, firmware, window, cores, stack, .. } = QEMU_RISCV64;
    let script = format!(
        "MEMORY {{ RAM : ORIGIN = {origin:#x}, LENGTH = {firmware:#x} }}\n\
         _window_start = ORIGIN(RAM) + LENGTH(RAM);\n\
         _window_end = _window_start + {window:#x};\n\
         _cores = {cores};\n\
         _stack_size = {stack:#x};\n\
         {}",
        include_str!("riscv.x")
    );
    // What an image says of itself is for the tool to read, and takes no flash and no RAM.
    let script = script + "SECTIONS { .codelet 0 (INFO) : { KEEP(*(.codelet)) } }\n";
    let path = PathBuf::from(variable("OUT_DIR")).join("codelet.x");
    fs::write(&path, script).expect("the build's output directory is writable");
    println!("cargo::rustc-link-arg-bins=-T{}", path.display());
    println!("cargo::rustc-link-arg-bins=-Tdefmt.x");
}

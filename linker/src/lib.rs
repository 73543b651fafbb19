//! Boards, their memory maps and their linker scripts. A program's `build.rs` calls [`link`].

#![warn(missing_docs)]

#[cfg(feature = "boards")]
pub mod board;
#[cfg(feature = "boards")]
pub mod document;

/// The linker script's name. The first on the search path decides the board.
pub const SCRIPT: &str = "codelet.x";

/// Links the package's binaries and tests as firmware when the target is a board. Does nothing for
/// the host.
pub fn link() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "none") {
        println!("cargo::rustc-link-arg=-T{SCRIPT}");
        println!("cargo::rustc-link-arg=-Tdefmt.x");
    }
}

/// The flags with which GCC or clang builds C that this build's target can call: its instructions
/// and its float ABI, which a compiler's defaults may not be. The host needs none.
pub fn c_flags() -> impl Iterator<Item = &'static str> {
    let flags = match std::env::var("TARGET").as_deref() {
        Ok("riscv64gc-unknown-none-elf") => "-march=rv64gc -mabi=lp64d -mcmodel=medany",
        Ok("riscv64imac-unknown-none-elf") => "-march=rv64imac -mabi=lp64 -mcmodel=medany",
        Ok("riscv32imac-unknown-none-elf") => "-march=rv32imac -mabi=ilp32",
        Ok("thumbv7em-none-eabihf") => "-mfloat-abi=hard -mfpu=fpv4-sp-d16",
        Ok(target) if target.ends_with("-none-eabi") => "-mfloat-abi=soft",
        _ => "",
    };
    flags.split_whitespace().chain((!flags.is_empty()).then_some("-ffreestanding"))
}

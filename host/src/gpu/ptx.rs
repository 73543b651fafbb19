//! What is particular to building an image for a GPU.

/// Rust's `nvptx64-nvidia-cuda`, but with no operating system, so that a package's `cfg`s take a GPU
/// for a board. There is nothing to link: the binary's name is that of the compiler's assembly.
/// It inlines little, since the driver's compiler takes time for each line.
pub const TARGET: (&str, &str) =
    ("nvptx64-nvidia-none.json", include_str!("nvptx64-nvidia-none.json"));

/// Where a toolchain keeps the source of `core`, which is built for that target.
pub const SOURCE: &str = "lib/rustlib/src/rust/library";

/// With more, a multiprocessor has no room for a block's nine warps.
pub const MOST_REGISTERS: usize = 168;

/// Whether a file is PTX with codelet's kernel.
pub fn check(image: &[u8]) -> Result<(), &'static str> {
    let has_entry =
        str::from_utf8(image).is_ok_and(|text| text.contains(".entry codelet_resident"));
    has_entry.then_some(()).ok_or("it is not PTX that codelet has built")
}

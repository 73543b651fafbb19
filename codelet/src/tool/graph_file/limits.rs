//! What a graph file may hold. The counts keep every index within 32 bits.

pub const FILE_BYTES: u64 = 8 << 30;
pub const TASKS: usize = 100_000_000;
/// Counted as written, with repeats and with `{..} -> {..}` multiplied out.
pub const EDGES: usize = 250_000_000;
/// The DOT parser recurses once for each level.
pub const NESTING: usize = 500;
pub const TOKEN_BYTES: usize = 16 << 20;
pub const NAME_BYTES: usize = u32::MAX as usize;
/// Attributes and ports, before the first `kernel` of a file that has one.
pub const BEFORE_KERNEL: usize = 100_000;
/// Of one node, in a file that names a kernel.
pub const ATTRIBUTES: usize = 100;
/// Edges with ports, in such a file.
pub const WIRES: usize = 10_000_000;

//! Kernels that fail, each in its own way.

use core::hint::{black_box, spin_loop};
use core::mem::MaybeUninit;

/// Longer than a package, with characters that the cuts between packages fall inside.
pub const EXCUSE: &str = "予期しない値がバッファに入っていたので、この仕事は続けられません";

/// Returns an error, unless `gate` is zero.
#[codelet::kernel]
pub fn refuse(gate: &[u32]) -> Result<(), &'static str> {
    if gate[0] == 0 { Ok(()) } else { Err(EXCUSE) }
}

/// Panics, unless `gate` is zero.
#[codelet::kernel]
pub fn explode(gate: &[u32]) {
    assert!(gate[0] == 0, "{EXCUSE}");
}

/// Recurses through `frames` stack frames of a kilobyte or more.
#[codelet::kernel]
pub fn overflow(frames: u64) {
    let mut frame = [0_u8; 1024];
    black_box(&mut frame);
    if frames > 0 {
        overflow(frames - 1); // stack overflow
    }
    black_box(&mut frame);
}

/// On the last unit, writes only the far end of one frame of 20 MiB. That end lies past any guard
/// page, in the stack of another hart.
#[codelet::kernel]
pub fn leap(unit: &mut codelet::Context) {
    #[inline(never)]
    fn far() {
        let mut frame = [const { MaybeUninit::<u8>::uninit() }; 20 << 20];
        black_box(&mut frame)[0].write(1);
        black_box(&mut frame);
    }
    let last = unit.units() - 1;
    if unit.unit() == last { far() } else { unit.delegate::<leap>(last, ()) }
}

/// Spoils `data`, then asks for more heap than a board has.
#[codelet::kernel]
pub fn hoard(data: &mut [u32]) {
    data.fill(u32::MAX);
    black_box(alloc::vec::Vec::<u8>::with_capacity(1 << 30));
}

/// The causes of the traps that [`trap()`] takes, by index.
pub const TRAPS: [&str; 3] = ["illegal instruction", "breakpoint", "access fault"];

/// An address that no board lets its cores write.
#[cfg(target_os = "none")]
const NOWHERE: usize = if cfg!(target_arch = "arm") { 0x1fff_fff0 } else { 0x7fff_fff0 };

/// Spoils `data`, then traps. Only a board can.
#[codelet::kernel]
pub fn trap(kind: u8, data: &mut [u32]) {
    data.fill(u32::MAX);
    #[cfg(target_os = "none")]
    // SAFETY: each of these traps before it changes anything, and a trap never returns.
    unsafe {
        match kind {
            #[cfg(target_arch = "arm")]
            0 => core::arch::asm!("udf #0"), // illegal instruction
            #[cfg(target_arch = "arm")]
            1 => core::arch::asm!("bkpt"), // breakpoint
            #[cfg(not(target_arch = "arm"))]
            0 => core::arch::asm!("unimp"), // illegal instruction
            #[cfg(not(target_arch = "arm"))]
            1 => core::arch::asm!("ebreak"), // breakpoint
            _ => (NOWHERE as *mut u32).write_volatile(0), // access fault
        }
    }
    panic!("no {} was taken", TRAPS[usize::from(kind)]);
}

/// Spoils `data`, says so in the log, and never returns.
#[codelet::kernel]
pub fn hang(data: &mut [u32]) {
    data.fill(u32::MAX);
    codelet::info!("hanging");
    loop {
        spin_loop();
    }
}

/// Logs at each level, then `lines` numbered lines.
#[codelet::kernel]
pub fn chatter(lines: u32) {
    codelet::trace!("a trace");
    codelet::debug!("a detail");
    codelet::info!("{} and {}", -7_i32, 1.5_f32);
    codelet::warn!("{}", EXCUSE);
    codelet::error!("an error");
    for line in 0..lines {
        codelet::info!("line {}", line);
    }
}

/// Ends its process. The one with this id passes the latch first.
#[codelet::kernel]
pub fn crash(latch: crate::objects::Latch, first: u32) {
    if crate::stalls::space() == first {
        latch.pass();
    }
    #[cfg(not(target_os = "none"))]
    std::process::abort();
}

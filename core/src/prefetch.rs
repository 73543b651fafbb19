//! Asking for a cache line ahead of using it, which Rust has no portable way to do.

/// Starts taking the cache line at any address from other cores. A store that misses holds up every later
/// one, so a sender that does this a few slots ahead overlaps its misses.
#[inline(always)]
#[allow(unused_variables)]
pub fn for_writing<T>(value: *const T) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: a hint, which changes nothing.
    unsafe {
        core::arch::asm!("prefetchw [{}]", in(reg) value, options(nostack, preserves_flags, readonly));
    }
    #[cfg(all(target_arch = "aarch64", not(miri)))]
    // SAFETY: a hint, which changes nothing.
    unsafe {
        core::arch::asm!("prfm pstl1keep, [{}]", in(reg) value, options(nostack, preserves_flags, readonly));
    }
}

/// Hints that the cache line at an address will soon be used. Any address will do.
#[inline(always)]
pub fn for_use(_address: *const u8) {
    #[cfg(all(target_arch = "x86_64", not(miri)))]
    // SAFETY: a prefetch neither faults nor changes memory.
    unsafe {
        core::arch::x86_64::_mm_prefetch::<{ core::arch::x86_64::_MM_HINT_T1 }>(_address.cast());
    }
}

//! Having a service thread run as soon as it is woken, though every core is busy.

/// Asks for short time slices, which from Linux 6.12 on let a thread go ahead of those with longer
/// ones. It gets no larger share of a core, and needs no privilege.
pub fn be_prompt() {
    const SLICE_NANOS: u64 = 100_000;
    // The flag below would take a raised priority from the processes that this thread starts.
    let Ok(nice @ 0..) = rustix::process::getpriority_process(None) else { return };
    let wish = libc::sched_attr {
        size: size_of::<libc::sched_attr>() as u32,
        sched_policy: libc::SCHED_OTHER as u32,
        sched_flags: libc::SCHED_FLAG_RESET_ON_FORK as u64,
        sched_nice: nice,
        sched_priority: 0,
        sched_runtime: SLICE_NANOS,
        sched_deadline: 0,
        sched_period: 0,
    };
    // SAFETY: both concern only this thread, and the kernel reads as much of `wish` as that says. A
    // refusal leaves the thread as it was.
    unsafe {
        if libc::sched_getscheduler(0) == libc::SCHED_OTHER {
            libc::syscall(libc::SYS_sched_setattr, 0, &raw const wish, 0);
        }
    }
}

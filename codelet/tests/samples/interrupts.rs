//! A Cortex-M's interrupt handlers.

#![no_std]
#![no_main]
#![allow(unsafe_code)]

extern crate alloc;

use codelet::Feed;

codelet::tests![
    what_does_not_fit_a_feed_is_counted,
    allocating_panics => "an interrupt handler cannot allocate",
];

static FEED: Feed<4> = Feed::new();

codelet::interrupt!(20, || (0..3).for_each(|word| _ = FEED.post(word)));
codelet::interrupt!(21, || _ = core::hint::black_box(alloc::vec![1]));

fn raise(number: u8) {
    codelet::enable_interrupt(number);
    // SAFETY: the NVIC's register of pending interrupts, and barriers, after which it has been taken.
    unsafe {
        (0xe000_e200 as *mut u32).write_volatile(1 << number);
        core::arch::asm!("dsb", "isb");
    }
}

fn what_does_not_fit_a_feed_is_counted() {
    for round in 1..4 {
        raise(20);
        raise(20);
        assert!(core::iter::from_fn(|| FEED.take()).eq([0, 1, 2, 0]));
        assert_eq!(FEED.overruns(), 2 * round);
    }
}

fn allocating_panics() {
    raise(21);
}

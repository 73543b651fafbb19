//! The core's protocols on a board's own instructions and word size, with its cores racing.

#![no_std]
#![no_main]

extern crate alloc;

mod alone;
mod races;

use alloc::vec::Vec;
use core::sync::atomic::AtomicU32;

codelet::tests![
    alone::a_ring_keeps_its_order_as_its_counts_wrap,
    alone::a_package_has_the_same_words_on_every_target,
    alone::a_fingerprint_is_the_same_on_every_target,
    alone::a_job_that_would_wrap_an_address_is_refused,
    alone::a_ring_of_another_capacity_is_refused => "a ring's capacity is a power of two",
    races::the_cores_run_at_once,
    races::words_pass_round_the_cores_whole_and_in_order,
    races::a_job_starts_or_is_recalled_and_never_both,
    races::a_sleeper_sees_the_work_or_is_seen_asleep,
];

fn zeroed(words: usize) -> Vec<AtomicU32> {
    (0..words).map(|_| AtomicU32::new(0)).collect()
}

//! Tests for a board that end in every way, for the runner's own test.

#![no_std]
#![no_main]

use codelet::Core;

codelet::tests![passes, panics, panics_on_the_last_core, hangs, should_have_failed => "never"];

fn passes(core: Core) {
    codelet::info!("core {} of {}", core.index, core.count);
}

fn panics() {
    assert_eq!(1 + 1, 3, "it is wrong");
}

fn panics_on_the_last_core(core: Core) {
    assert!(core.index + 1 < core.count);
}

fn hangs() {
    loop {
        core::hint::spin_loop();
    }
}

fn should_have_failed() {}

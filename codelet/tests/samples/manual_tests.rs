//! The manual's tests on a board.

#![no_std]
#![no_main]

codelet::tests![adds, races, refuses => "out of range"];

/// Runs on core 0.
fn adds() {
    assert_eq!(u8::MAX.wrapping_add(1), 0);
}

/// Runs on every core at once.
fn races(core: codelet::Core) {
    core.meet();
}

/// Must panic or trap, with that text.
fn refuses() {
    panic!("it is out of range");
}

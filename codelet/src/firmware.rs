//! The macros that only a board gives a meaning to.

/// Makes a test target the firmware that runs these functions, each on a fresh board.
///
/// A `fn()` runs on core 0, and a `fn(Core)` on every core at once. One that is followed by
/// `=> "text"` must panic or trap, with that text in its message. The file opens with `#![no_std]`
/// and `#![no_main]`, and its `[[test]]` has `harness = false` and `test = false`.
#[macro_export]
macro_rules! tests {
    ($($first:ident $(:: $rest:ident)* $(=> $message:literal)?),* $(,)?) => {
        $crate::__private::firmware::runtime!({
            use $crate::__private::firmware::test::{Function, Test, run};
            static TESTS: &[Test] = &[$(Test {
                name: concat!(stringify!($first) $(, "::", stringify!($rest))*),
                fails_with: [$(Some($message),)? None][0],
                run: |core| Function::call($first $(:: $rest)*, core),
            }),*];
            run(TESTS)
        });
    };
}

/// Puts a function or a static in one of the board's named memories, such as `tcm`.
///
/// On a board that has no such memory it goes in RAM, and on the host it stays where it would be.
///
/// ```
/// use core::sync::atomic::{AtomicU32, Ordering::Relaxed};
///
/// codelet::place!(tcm, static GAIN: AtomicU32 = AtomicU32::new(3););
/// codelet::place!(tcm, #[inline(never)] fn amplify(sample: u32) -> u32 {
///     sample * GAIN.load(Relaxed)
/// });
/// assert_eq!(amplify(2), 6);
/// ```
#[macro_export]
macro_rules! place {
    ($memory:ident, $item:item) => {
        // Code and data cannot share an input section, so each item has its own.
        #[cfg_attr(target_os = "none", unsafe(link_section = concat!(
                            ".memory.", stringify!($memory), ".", module_path!(), ".", line!()
                        )))]
        $item
    };
}

/// Makes a binary firmware that needs no host: core 0 runs `main`, and the others are its units.
///
/// `main` is a `fn(&Standalone) -> Result<(), impl Display>`. The file opens with `#![no_std]` and
/// `#![no_main]`.
#[macro_export]
macro_rules! standalone {
    ($image:path, $main:path $(,)?) => {
        $crate::__private::firmware::runtime!($crate::__private::firmware::standalone::run(
            &$image, $main
        ));
    };
}

/// Lets a Cortex-M's own firmware make an `Embedded` context. It takes the place of `main!`, and
/// leaves start-up, interrupts, panics, logs and the allocator to the firmware.
///
/// `free_heap` is an expression for how many bytes that allocator has left, of `heap` in all.
#[macro_export]
macro_rules! embed {
    (heap = $size:expr, free_heap = $free:expr $(,)?) => {
        const _: () = {
            use $crate::__private::firmware::embedded::hooks as codelet_hooks;
            $crate::__private::firmware::hooks!(codelet_hooks, [$free, $size, 0]);
        };
    };
}

/// Makes a `fn()` the handler of a Cortex-M's interrupt, which `enable_interrupt` then turns on.
///
/// A handler can post to a `Feed`. One that allocates, logs or makes a call panics.
#[macro_export]
macro_rules! interrupt {
    ($number:literal, $handler:expr $(,)?) => {
        const _: () = {
            #[unsafe(export_name = concat!("_codelet_interrupt_", $number))]
            extern "C" fn handle() {
                let handler: fn() = $handler;
                handler();
            }
            // Nothing but the vector table names it.
            #[used]
            static KEPT: extern "C" fn() = handle;
        };
    };
}

/// Names the embedded-hal `OutputPin` with whose rising edge firmware rings the host, on a board
/// whose file has no `doorbell.host`. The expression is evaluated once, at the first ring.
#[macro_export]
macro_rules! doorbell {
    ($type:ty = $pin:expr $(,)?) => {
        #[cfg(target_os = "none")]
        const _: () = {
            use $crate::__private::firmware::pin::Pin as CodeletPin;
            #[unsafe(no_mangle)]
            extern "C" fn _codelet_doorbell_pin() {
                static CODELET_PIN: CodeletPin<$type> = CodeletPin::unused();
                CODELET_PIN.ring(|| $pin)
            }
            // Nothing but the linker script names it.
            #[used]
            static KEPT: extern "C" fn() = _codelet_doorbell_pin;
        };
    };
}

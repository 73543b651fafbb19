//! What a binary has one of: the panic handler, the allocator, the logger, and the functions that
//! `codelet-objects` asks for. A macro defines them, so that embedding firmware can keep its own.

pub use crate::board::ring;
pub use crate::guard::guard;
pub use crate::halt::panicked;
pub use crate::heap::{Allocator, room};
pub use crate::log::Logger;
pub use crate::standalone::wait;

/// Makes a binary firmware that this crate starts, and that then runs `$main`.
#[doc(hidden)]
#[macro_export]
macro_rules! runtime {
    ($main:expr) => {
        #[unsafe(no_mangle)]
        fn codelet_main() -> ! {
            $main
        }

        const _: () = {
            use $crate::{defmt, runtime};

            #[panic_handler]
            fn panicked(info: &::core::panic::PanicInfo<'_>) -> ! {
                runtime::panicked(info)
            }

            #[global_allocator]
            static ALLOCATOR: runtime::Allocator = runtime::Allocator;

            #[defmt::global_logger]
            struct Logger;

            // SAFETY: each of these is the other logger's.
            unsafe impl defmt::Logger for Logger {
                fn acquire() {
                    runtime::Logger::acquire();
                }

                unsafe fn write(bytes: &[u8]) {
                    // SAFETY: the caller's.
                    unsafe { runtime::Logger::write(bytes) }
                }

                unsafe fn release() {
                    // SAFETY: the caller's.
                    unsafe { runtime::Logger::release() }
                }

                // Every frame is sent as it ends.
                unsafe fn flush() {}
            }

            $crate::hooks!(runtime, runtime::room());
        };
    };
}

/// Defines the functions that `codelet-objects` and a `Feed` call, as those of a module.
#[doc(hidden)]
#[macro_export]
macro_rules! hooks {
    ($module:ident, $room:expr) => {
        #[unsafe(no_mangle)]
        fn codelet_heap() -> [usize; 3] {
            $room
        }

        #[unsafe(no_mangle)]
        unsafe fn codelet_guard(body: unsafe extern "C" fn(*mut ()), data: *mut ()) -> bool {
            // SAFETY: the caller's.
            unsafe { $module::guard(body, data) }
        }

        #[unsafe(no_mangle)]
        fn codelet_wait(
            timeout: ::core::option::Option<::core::time::Duration>,
            attempt: &mut dyn FnMut(&::core::task::Waker) -> bool,
        ) -> bool {
            $module::wait(timeout, attempt)
        }

        #[unsafe(no_mangle)]
        fn codelet_ring(core: usize) {
            $module::ring(core);
        }
    };
}

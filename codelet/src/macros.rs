//! The macros that let one source build for the host and for a board.

/// Defines `IMAGE`: the one list of kernels and objects that host and firmware share.
///
/// A board runs the binary of the package that this is in, built for that board. A process runs
/// the program's own binary, and serves from before `main`.
#[macro_export]
macro_rules! image {
    ($($item:ty),* $(,)?) => {
        /// The kernels and objects that host and firmware share.
        pub static IMAGE: $crate::Image = $crate::Image {
            functions: &$crate::__private::table::<
                { 0 $(+ <$item as $crate::__private::Item>::FUNCTIONS.len())* },
            >(&[$(<$item as $crate::__private::Item>::FUNCTIONS),*]),
            #[cfg(target_os = "none")]
            project: None,
            #[cfg(not(target_os = "none"))]
            project: Some($crate::__private::Project {
                package: env!("CARGO_PKG_NAME"),
                directory: env!("CARGO_MANIFEST_DIR"),
            }),
        };

        $crate::__describe!(Image(
            IMAGE.project,
            &[$(<$item as $crate::__private::Item>::SIGNATURES),*]
        ));

        #[cfg(not(target_os = "none"))]
        const _: () = {
            // A numbered section comes first, so all of a binary's images enrol before any serves.
            #[used]
            #[unsafe(link_section = ".init_array.65535")]
            static EARLIER: extern "C" fn() = {
                extern "C" fn enrol() {
                    $crate::Universe::enrol(&IMAGE)
                }
                enrol
            };

            #[used]
            #[unsafe(link_section = ".init_array")]
            static BEFORE_MAIN: extern "C" fn() = {
                extern "C" fn serve_if_plane() {
                    // SAFETY: before `main`, there is one thread, and no file has been touched.
                    unsafe { $crate::__private::serve_if_plane(&IMAGE) }
                }
                serve_if_plane
            };
        };
    };
}

/// Adds a record to the section in which `codelet describe` looks.
#[doc(hidden)]
#[macro_export]
macro_rules! __describe {
    ($kind:ident $fields:tt) => {
        #[allow(long_running_const_eval)]
        const _: () = {
            const RECORD: $crate::__private::signature::Record =
                $crate::__private::signature::Record::$kind $fields;
            #[used]
            #[unsafe(link_section = ".codelet")]
            static DESCRIPTION: [u8; RECORD.size()] = RECORD.encode();
        };
    };
}

/// Makes a binary the firmware for an image on a board, and a call of a `fn() -> ExitCode`
/// anywhere else.
///
/// The file opens with `#![cfg_attr(target_os = "none", no_std, no_main)]`. A last argument
/// `dma = &ENGINE` gives the [`Dma`](crate::Dma) that fills the units' local memory.
#[macro_export]
macro_rules! main {
    ($image:path, $host:path $(,)?) => {
        $crate::main!($image, $host, dma = &$crate::CpuCopy);
    };
    ($image:path, $host:path, dma = $dma:expr $(,)?) => {
        $crate::__describe!(Main(&$image));

        #[cfg(target_os = "none")]
        $crate::__private::firmware::runtime!($crate::__private::firmware::serve(&$image, $dma));

        #[cfg(not(target_os = "none"))]
        fn main() -> ::std::process::ExitCode {
            $host()
        }
    };
}

#[cfg(target_os = "none")]
#[doc(hidden)]
#[macro_export]
macro_rules! __log {
    ($level:ident, $macro:ident, $($message:tt)+) => {{
        use $crate::__private::defmt;
        defmt::$macro!($($message)+)
    }};
}

#[cfg(not(target_os = "none"))]
#[doc(hidden)]
#[macro_export]
macro_rules! __log {
    ($level:ident, $macro:ident, $($message:tt)+) => {
        $crate::__private::log($crate::__private::Level::$level, None, format_args!($($message)+))
    };
}

/// Logs a message on the host's stderr, from any unit.
///
/// Firmware formats with defmt, so give each value as an argument: `info!("{} left", count)`.
/// `CODELET_LOG` sets the least level that is printed, which is `info` by default.
#[macro_export]
macro_rules! info {
    ($($message:tt)+) => { $crate::__log!(Info, info, $($message)+) };
}

/// Like [`info!`], at the lowest level.
#[macro_export]
macro_rules! trace {
    ($($message:tt)+) => { $crate::__log!(Trace, trace, $($message)+) };
}

/// Like [`info!`], one level lower.
#[macro_export]
macro_rules! debug {
    ($($message:tt)+) => { $crate::__log!(Debug, debug, $($message)+) };
}

/// Like [`info!`], one level higher.
#[macro_export]
macro_rules! warn {
    ($($message:tt)+) => { $crate::__log!(Warn, warn, $($message)+) };
}

/// Like [`info!`], at the highest level.
#[macro_export]
macro_rules! error {
    ($($message:tt)+) => { $crate::__log!(Error, error, $($message)+) };
}

//! Logs and panics, from any thread of a block.

use alloc::vec::Vec;
use core::fmt::{self, Write};
use core::sync::atomic::Ordering::{Relaxed, SeqCst};

use codelet_core::dock::END_OF_LOG;

use crate::post::{LOG_LEVEL, Post, dock};
use crate::strands::{self, Witness};
use crate::{Hardware, Level};

/// Sends a message to the host's log.
pub fn log<H: Hardware>(level: Level, message: fmt::Arguments<'_>) {
    if level as u64 >= LOG_LEVEL.load(Relaxed) {
        let text = alloc::fmt::format(message);
        let bytes =
            Vec::from_iter([level as u8].into_iter().chain(text.bytes()).chain([END_OF_LOG]));
        Post::of(H::block()).speak(|unit| unit.log(&bytes));
    }
}

/// Tells the host why this thread ends. Nothing can unwind here, so it starts the GPU afresh.
pub fn halt<H: Hardware>(cause: fmt::Arguments<'_>) -> ! {
    // The heap may be what is at fault. What does not fit is left out.
    let mut text = heapless::String::<1024>::new();
    let _ = text.write_fmt(cause);
    let (dock, block) = (dock(), H::block());
    dock.failure.has_panicked.store(1, SeqCst);
    let step = dock.accounts[block].step.load(Relaxed);
    if step != 0 {
        Witness::<H>::new(step).testify(&text);
    }
    Post::of(block).speak(|unit| unit.halt(format_args!("{text}")));
    // A lane's lead goes on without it.
    if H::thread() == 0 {
        strands::render(block);
        Post::of(block).errand.store(0, SeqCst);
    }
    H::exit()
}

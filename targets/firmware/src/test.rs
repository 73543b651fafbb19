//! Tests that run on the board. `codelet boot` starts it afresh for each, and calls it by index.

use core::fmt::{self, Write};
use core::sync::atomic::{AtomicU32, Ordering};

use codelet_core::kernel::Image;
use codelet_core::local::CpuCopy;
use codelet_core::package::{Body, CHUNK, Endpoint, Package, Reply};

use crate::arch;
use crate::start::{self, Unit};

/// One of the board's cores, in a test that runs on all of them at once.
#[derive(Clone, Copy, Debug)]
pub struct Core {
    /// Its number, from 0.
    pub index: usize,
    /// How many run the test.
    pub count: usize,
}

impl Core {
    /// Returns once every core has called this as often, and then sees all that they did before.
    pub fn meet(self) {
        static MEETINGS: [AtomicU32; arch::CORES] = [const { AtomicU32::new(0) }; arch::CORES];
        let own = &MEETINGS[arch::core()];
        let number = own.load(Ordering::Relaxed) + 1;
        // Release: pairs with the Acquire below, on each other core.
        own.store(number, Ordering::Release);
        while MEETINGS[..self.count].iter().any(|other| other.load(Ordering::Acquire) < number) {
            core::hint::spin_loop();
        }
    }
}

/// A `fn()`, which runs on core 0, or a `fn(Core)`, which runs on each.
#[doc(hidden)]
pub trait Function<Arguments> {
    fn call(self, core: Core);
}

impl<F: FnOnce()> Function<()> for F {
    fn call(self, core: Core) {
        if core.index == 0 {
            self();
        }
    }
}

impl<F: FnOnce(Core)> Function<Core> for F {
    fn call(self, core: Core) {
        self(core);
    }
}

#[doc(hidden)]
pub struct Test {
    pub name: &'static str,
    /// Part of the message with which it must panic or trap.
    pub fails_with: Option<&'static str>,
    pub run: fn(Core),
}

/// Runs the test that the host calls for.
#[doc(hidden)]
pub fn run(tests: &[Test]) -> ! {
    let unit = start::join(&Image::EMPTY, &CpuCopy);
    let core = Core { index: arch::core(), count: unit.site().units };
    if core.index == 0 {
        start::wake_others(unit);
    }
    let index = await_call(unit, tests.iter().map(|test| (test.name, test.fails_with)));
    (tests[index].run)(core);
    send(unit, Body::Done);
    arch::stop()
}

/// Returns the index that the host calls for. If that is past the last, core 0 lists the tests.
pub(crate) fn await_call<'a>(
    unit: &Unit,
    tests: impl ExactSizeIterator<Item = (&'a str, Option<&'a str>)>,
) -> usize {
    let index = loop {
        match unit.port().receive() {
            Ok(Some(Package { body: Body::Call(call), .. })) => break call.function as usize,
            _ => unit.port().sleep(|| false, arch::wait_for_doorbell),
        }
    };
    if index >= tests.len() {
        tests.filter(|_| arch::core() == 0).for_each(|test| describe(unit, test));
        send(unit, Body::Done);
        arch::stop();
    }
    index
}

/// A name, a space and a message if it must fail, and a zero byte.
fn describe(unit: &Unit, (name, fails_with): (&str, Option<&str>)) {
    struct Text<'a>(&'a Unit);
    impl Write for Text<'_> {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            let chunks = text.as_bytes().chunks(CHUNK);
            chunks.for_each(|chunk| send(self.0, Body::Text(chunk.iter().copied().collect())));
            Ok(())
        }
    }
    // Sending cannot fail.
    let _ = match fails_with {
        Some(message) => write!(Text(unit), "{name} {message}\0"),
        None => write!(Text(unit), "{name}\0"),
    };
}

pub(crate) fn send(unit: &Unit, body: Body) {
    let (source, destination) = (unit.port().endpoint, Endpoint::HOST);
    let reply = Reply { to: destination, slot: 0 };
    let package = Package { source, destination, generation: 0, reply, body };
    while !unit.port().send(&package) {
        core::hint::spin_loop();
    }
}

//! A core beside Linux, on one chip: remoteproc starts it, and UIO gives its window and doorbells.
//!
//! Unlike an emulator's, its window is the same memory in every life. So when the core has stopped,
//! the old [`Window`] is [retired](Window::retire), and whoever still has that keeps a copy.

mod pin;
mod processor;
mod sysfs;
#[allow(unsafe_code)]
mod uio;

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;

use codelet_core::mailbox::Doorbell;
use codelet_core::package::Endpoint;
use codelet_core::window::Layout;
use codelet_linker::board::{Remoteproc, Store};

use super::Board;
use super::link::{Launched, UnitBells};
use super::machine::Machine;
use crate::data::Window;
use crate::log::{Level, log};
pub use pin::Pin;
use processor::Processor;
use uio::{Device, Register};

/// A core that has been started. Dropping it stops it.
pub struct RemoteCore {
    processor: Processor,
    window: Window,
    /// What ends the interrupt by which the core rings.
    clear: Vec<Register>,
    /// Last, since it keeps other programs away.
    device: Device,
}

/// Each core's.
struct CoreBells(Vec<Register>);

impl Doorbell for CoreBells {
    fn ring(&self, endpoint: Endpoint) {
        endpoint.as_unit().and_then(|core| self.0.get(core)).into_iter().for_each(Register::store);
    }
}

/// Starts `elf` on the board's processor, once `format` has prepared its window.
pub fn launch(
    (board, table, pin): (&Board, &Remoteproc, Option<Pin>),
    cores: usize,
    elf: &[u8],
    format: impl FnOnce(&Window),
) -> io::Result<Launched> {
    let processor = Processor::find(&table.name)?;
    let origin = table.window.unwrap_or(board.window().origin);
    let device = Device::claim(origin)?;
    let window = device.window(origin, board.window().size.0)?;
    let bells: UnitBells = match (pin, board.doorbell.core) {
        (Some(pin), _) => Arc::new(pin),
        (None, Some(Store { address, value })) => {
            let bells = (0..cores as u64).map(|core| Store { address: address + 4 * core, value });
            Arc::new(CoreBells(device.registers(bells)?))
        }
        (None, None) => {
            let cause = "its file has no `doorbell.core`: give a pin to `Placement::with_doorbell`";
            return Err(io::Error::other(cause));
        }
    };
    let [setup, clear] =
        [&table.setup, &table.clear].map(|it| device.registers(it.iter().copied()));
    let (setup, clear) = (setup?, clear?);

    processor.vacate(|| Layout::erase(&*window))?;
    format(&window);
    setup.iter().for_each(Register::store);
    let mut core = RemoteCore { processor, window: window.clone(), clear, device };
    core.listen()?;
    core.processor.start(elf)?;
    let (mut machine, unused) = Machine::new()?;
    // A doorbell with no other end would ring for ever.
    machine.heirlooms.push(unused.into());
    machine.remote = Some(core);
    Ok((machine, window, bells))
}

impl RemoteCore {
    /// Lets the core ring again. A ring that this hides was for mail that is there to be seen.
    fn listen(&self) -> io::Result<()> {
        self.clear.iter().for_each(Register::store);
        self.device.enable_interrupt()
    }

    /// Follows a wait, and returns whether the core has ended. Linux gives no event for that, so it
    /// is asked only after a wait in which nothing happened.
    pub fn has_ended(&self, has_rung: bool) -> bool {
        match has_rung {
            true => self.device.take_interrupt().and_then(|()| self.listen()).is_err(),
            false => !self.processor.is_alive(),
        }
    }

    /// Says how it has ended.
    pub fn epitaph(&self) -> String {
        match self.processor.is_alive() {
            true => format!("{} has failed", self.device.path.display()),
            false => self.processor.to_string(),
        }
    }
}

/// It is readable once the core has rung.
impl AsFd for RemoteCore {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.device.as_fd()
    }
}

impl Drop for RemoteCore {
    fn drop(&mut self) {
        if let Err(cause) = self.processor.finish(|| Layout::erase(&*self.window)) {
            log(Level::Warn, None, format_args!("a core may still be running: {cause}"));
        }
        self.window.retire();
    }
}

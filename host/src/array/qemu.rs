//! Starting QEMU, and ringing its harts.

use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use codelet_core::mailbox::Doorbell;
use codelet_core::package::Endpoint;
use rustix::net::{SendFlags, send};

use super::link::Launched;
use super::machine::{Machine, discard};
use super::{Board, Kind};
use crate::Error;
use crate::data::{Window, memory_file};

/// Rings a hart's doorbell, by having QEMU's test interface set its software interrupt bit.
struct HartBells(UnixStream);

impl Doorbell for HartBells {
    fn ring(&self, endpoint: Endpoint) {
        const MSIP: usize = 0x0200_0000;
        let Some(hart) = endpoint.as_unit() else { return };
        // Replies say nothing, but unread ones would block QEMU in the end.
        discard(&self.0);
        let command = format!("writel {:#x} 1\n", MSIP + 4 * hart);
        // If QEMU has gone, the service thread finds that out.
        let _ = send(&self.0, command.as_bytes(), SendFlags::NOSIGNAL);
    }
}

/// Starts `elf` on a fresh machine, once `format` has prepared its window.
pub fn launch(
    (kind, board): (&Kind, &Board),
    harts: usize,
    elf: &[u8],
    format: impl FnOnce(&Window),
) -> Result<Launched, Error> {
    try_launch(board, harts, elf, format).map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => {
            Error::Missing { what: board.emulator.into(), install: board.install.into() }
        }
        _ => kind.error(format!("cannot start {}: {cause}", board.emulator)),
    })
}

fn try_launch(
    board: &Board,
    harts: usize,
    elf: &[u8],
    format: impl FnOnce(&Window),
) -> io::Result<Launched> {
    let map = board.memory;
    let (ram, window) = Window::new(map.ram, map.firmware..map.firmware + map.window)?;
    format(&window);
    let (mut image, stderr) = (memory_file("codelet-elf")?, memory_file("codelet-stderr")?);
    image.write_all(elf)?;
    let ((mut machine, uart), (qtest, their_qtest)) = (Machine::new()?, UnixStream::pair()?);
    qtest.set_nonblocking(true)?;

    let files = [ram.as_fd(), image.as_fd(), uart.as_fd(), their_qtest.as_fd()];
    let [ram_fd, image_fd, uart_fd, qtest_fd] = files.map(|file| file.as_raw_fd());
    // With room for only one CPU, QEMU would drop the guest's fences.
    let (most_harts, size) = (harts.max(2), map.ram >> 20);
    let arguments = format!(
        "-nodefaults -no-user-config -display none -accel tcg,thread=multi \
         -machine virt,memory-backend=ram -smp {harts},maxcpus={most_harts} -m {size}M \
         -object memory-backend-file,id=ram,size={size}M,mem-path=/proc/self/fd/{ram_fd},share=on \
         -bios none -kernel /proc/self/fd/{image_fd} \
         -chardev socket,id=uart,fd={uart_fd} -serial chardev:uart \
         -chardev socket,id=bells,fd={qtest_fd} -object qtest,id=qtest,chardev=bells,log=none"
    );
    let mut command = Command::new(board.emulator);
    command.args(arguments.split(' ')).stdout(Stdio::null()).stderr(stderr.try_clone()?);
    machine.stderr = Some(stderr);
    machine.spawn("QEMU".into(), command, &files)?;
    Ok((machine, window, std::sync::Arc::new(HartBells(qtest))))
}

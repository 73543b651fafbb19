//! Starting QEMU, and ringing its cores.

use std::io::{self, ErrorKind, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::process::{Command, Stdio};

use codelet_core::mailbox::Doorbell;
use codelet_core::package::Endpoint;
use codelet_linker::board::{Qemu, Store};
use rustix::net::{SendFlags, send};

use super::link::Launched;
use super::machine::{Machine, discard};
use super::{Board, Kind};
use crate::Error;
use crate::data::{Window, memory_file};

/// Rings a core's doorbell, by having QEMU's test interface store to its register.
struct CoreBells(UnixStream, Store);

impl Doorbell for CoreBells {
    fn ring(&self, endpoint: Endpoint) {
        let (Self(qtest, Store { address, value }), Some(core)) = (self, endpoint.as_unit()) else {
            return;
        };
        // Replies say nothing, but unread ones would block QEMU in the end.
        discard(qtest);
        let command = format!("writel {:#x} {value:#x}\n", address + 4 * core as u64);
        // If QEMU has gone, the service thread finds that out.
        let _ = send(qtest, command.as_bytes(), SendFlags::NOSIGNAL);
    }
}

/// Starts `elf` on a fresh machine, once `format` has prepared its window.
pub fn launch(
    (kind, board, qemu): (&Kind, &Board, &Qemu),
    cores: usize,
    elf: &[u8],
    format: impl FnOnce(&Window),
) -> Result<Launched, Error> {
    try_launch(board, qemu, cores, elf, format).map_err(|cause| match cause.kind() {
        ErrorKind::NotFound => {
            Error::Missing { what: qemu.program.clone(), install: qemu.install.clone() }
        }
        _ => kind.error(format!("cannot start {}: {cause}", qemu.program)),
    })
}

fn try_launch(
    board: &Board,
    qemu: &Qemu,
    cores: usize,
    elf: &[u8],
    format: impl FnOnce(&Window),
) -> io::Result<Launched> {
    let (size, window) = (qemu.ram.size.0, board.window().range());
    let (ram, window) =
        Window::new(size, window.start - qemu.ram.origin..window.end - qemu.ram.origin)?;
    format(&window);
    let (mut image, stderr) = (memory_file("codelet-elf")?, memory_file("codelet-stderr")?);
    image.write_all(elf)?;
    let ((mut machine, uart), (qtest, their_qtest)) = (Machine::new()?, UnixStream::pair()?);
    qtest.set_nonblocking(true)?;

    let files = [ram.as_fd(), image.as_fd(), uart.as_fd(), their_qtest.as_fd()];
    let [ram_fd, image_fd, uart_fd, qtest_fd] = files.map(|file| file.as_raw_fd());
    let own = (qemu.arguments.replace("{cores}", &cores.to_string()))
        .replace("{image}", &format!("/proc/self/fd/{image_fd}"));
    let arguments = format!(
        "-nodefaults -no-user-config -display none -accel tcg {own} \
         -machine memory-backend=ram -m {size}B \
         -object memory-backend-file,id=ram,size={size},mem-path=/proc/self/fd/{ram_fd},share=on \
         -chardev socket,id=uart,fd={uart_fd} -serial chardev:uart \
         -chardev socket,id=bells,fd={qtest_fd} -object qtest,id=qtest,chardev=bells,log=none"
    );
    let mut command = Command::new(&qemu.program);
    command.args(arguments.split_whitespace()).stdout(Stdio::null()).stderr(stderr.try_clone()?);
    machine.stderr = Some(stderr);
    machine.spawn("QEMU".into(), command, &files)?;
    let bell = board.doorbell.core.expect("a file with `[qemu]` has been checked for one");
    Ok((machine, window, std::sync::Arc::new(CoreBells(qtest, bell))))
}

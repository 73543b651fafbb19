//! The child processes that run an array.
//!
//! Nothing of them has a name in the file system, and the kernel kills them when the thread that
//! started them ends, so nothing is left behind however this process dies.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{self, Pid, PidfdFlags, Signal};

use crate::runtime::Bell;

struct Member {
    name: String,
    process: Child,
    /// Readable once the process has ended.
    pidfd: OwnedFd,
}

/// Dropping it kills its processes.
pub struct Machine {
    members: Vec<Member>,
    /// Where units ring the host, with any byte.
    doorbell: UnixStream,
    /// What the processes have written on stderr, unless that is the host's own.
    pub stderr: Option<File>,
}

impl Machine {
    /// A machine with no processes yet, and the other end of its doorbell.
    pub fn new() -> io::Result<(Self, UnixStream)> {
        let (doorbell, theirs) = UnixStream::pair()?;
        doorbell.set_nonblocking(true)?;
        Ok((Self { members: Vec::new(), doorbell, stderr: None }, theirs))
    }

    /// Starts a process that inherits `files`. The calling thread must outlive it.
    pub fn spawn(
        &mut self,
        name: String,
        mut command: Command,
        files: &[BorrowedFd<'_>],
    ) -> io::Result<()> {
        // Out of the terminal's way: if the program survives Ctrl-C, so do its units.
        command.stdin(Stdio::null()).process_group(0);
        let (parent, files) =
            (process::getpid(), Vec::from_iter(files.iter().map(AsRawFd::as_raw_fd)));
        let prepare = move || {
            process::set_parent_process_death_signal(Some(Signal::KILL))?;
            if process::getppid() != Some(parent) {
                return Err(ErrorKind::BrokenPipe.into());
            }
            for &file in &files {
                // SAFETY: these are open until `spawn` has returned, and so in the child.
                fcntl_setfd(unsafe { BorrowedFd::borrow_raw(file) }, FdFlags::empty())?;
            }
            Ok(())
        };
        // SAFETY: `prepare` makes only system calls, and neither allocates nor locks.
        let mut process = unsafe { command.pre_exec(prepare) }.spawn()?;
        let pidfd = process::pidfd_open(Pid::from_child(&process), PidfdFlags::empty());
        let pidfd = pidfd.inspect_err(|_| stop(&mut process))?;
        self.members.push(Member { name, process, pidfd });
        Ok(())
    }

    /// Blocks until a unit or `bell` rings, a process ends, or the time is up. Returns whether a
    /// process has ended.
    pub fn wait(machine: Option<&Self>, bell: Option<&Bell>, timeout: Option<Duration>) -> bool {
        let members = machine.map_or(&[][..], |machine| &machine.members);
        let files = (members.iter().map(|member| member.pidfd.as_fd()))
            .chain(machine.map(|machine| machine.doorbell.as_fd()))
            .chain(bell.map(AsFd::as_fd));
        let mut files: Vec<_> =
            files.map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN)).collect();
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        // After a signal the caller looks round, and waits again.
        let _ = poll(&mut files, timeout.as_ref());

        let mut are_ready = files.iter().map(|file| !file.revents().is_empty());
        let has_ended =
            are_ready.by_ref().take(members.len()).fold(false, |any, ended| any | ended);
        if let Some(machine) = machine.filter(|_| are_ready.next() == Some(true)) {
            discard(&machine.doorbell);
        }
        if let Some(bell) = bell.filter(|_| are_ready.next() == Some(true)) {
            bell.silence();
        }
        has_ended
    }

    /// Says which process has ended, and how.
    pub fn epitaph(&mut self) -> String {
        let ended = |member: &mut Member| {
            Some(format!("{} ended ({})", member.name, member.process.try_wait().ok()??))
        };
        let mut text =
            self.members.iter_mut().find_map(ended).unwrap_or_else(|| "it ended".into()) + " ";
        if let Some(stderr) = &mut self.stderr {
            // Without what it said, there is still its status.
            let _ = stderr.rewind().and_then(|()| stderr.read_to_string(&mut text));
        }
        text.trim_end().into()
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.members.iter_mut().for_each(|member| stop(&mut member.process));
    }
}

fn stop(process: &mut Child) {
    // It fails only if there is nothing left to stop.
    let _ = process.kill().and_then(|()| process.wait());
}

/// Empties a socket that does not block.
pub fn discard(mut socket: &UnixStream) {
    let mut bytes = [0; 512];
    while socket.read(&mut bytes).is_ok_and(|count| count == bytes.len()) {}
}

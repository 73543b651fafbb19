//! The child processes, or the remote core, that run an array.
//!
//! Nothing of the processes has a name in the file system, and the kernel kills them when the thread that
//! started them ends, so nothing is left behind however this process dies.

use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::{FdFlags, fcntl_setfd};
use rustix::process::{self, Pid, PidfdFlags, Signal};

use super::remoteproc::RemoteCore;
use crate::runtime::Bell;

struct Member {
    name: String,
    command: Command,
    process: Child,
    /// Readable once the process has ended.
    pidfd: OwnedFd,
}

/// Dropping it stops them.
pub struct Machine {
    members: Vec<Member>,
    /// Where units ring the host, with any byte.
    doorbell: UnixStream,
    /// What the processes have written on stderr, unless that is the host's own.
    pub stderr: Option<File>,
    /// What a process inherits if it is started again, and nothing else keeps open.
    pub heirlooms: Vec<OwnedFd>,
    /// It stands for a process, and has a doorbell of its own.
    pub remote: Option<RemoteCore>,
}

impl Machine {
    /// A machine with no processes yet, and the other end of its doorbell.
    pub fn new() -> io::Result<(Self, UnixStream)> {
        let (doorbell, theirs) = UnixStream::pair()?;
        doorbell.set_nonblocking(true)?;
        Ok((
            Self {
                members: Vec::new(),
                doorbell,
                stderr: None,
                heirlooms: Vec::new(),
                remote: None,
            },
            theirs,
        ))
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
                // SAFETY: these are open whenever the command is spawned, and so in the child.
                fcntl_setfd(unsafe { BorrowedFd::borrow_raw(file) }, FdFlags::empty())?;
            }
            Ok(())
        };
        // SAFETY: `prepare` makes only system calls, and neither allocates nor locks.
        unsafe { command.pre_exec(prepare) };
        let (process, pidfd) = start(&mut command)?;
        self.members.push(Member { name, command, process, pidfd });
        Ok(())
    }

    /// Starts one of its processes again, with `change` made to its command.
    ///
    /// # Safety
    /// The files that it inherited are still open.
    pub unsafe fn respawn(
        &mut self,
        member: usize,
        change: impl FnOnce(&mut Command),
    ) -> io::Result<()> {
        let Member { command, process, pidfd, .. } = &mut self.members[member];
        stop(process);
        change(command);
        (*process, *pidfd) = start(command)?;
        Ok(())
    }

    /// Kills one of its processes, or all, and returns once they have ended.
    pub fn stop(&mut self, member: Option<usize>) {
        self.remote = None;
        let members = self.members.iter_mut().enumerate();
        let members = members.filter(|(index, _)| member.is_none_or(|member| member == *index));
        members.for_each(|(_, member)| stop(&mut member.process));
    }

    /// The first of its processes that has ended, and how.
    pub fn first_ended(&mut self) -> Option<(usize, ExitStatus)> {
        let mut members = self.members.iter_mut().enumerate();
        members.find_map(|(index, member)| Some((index, member.process.try_wait().ok()??)))
    }

    /// Blocks until a unit or `bell` rings, a process ends, or the time is up. Returns whether a
    /// process has ended.
    pub fn wait(machine: Option<&Self>, bell: Option<&Bell>, timeout: Option<Duration>) -> bool {
        let members = machine.map_or(&[][..], |machine| &machine.members);
        let remote = machine.and_then(|machine| machine.remote.as_ref());
        let files = (members.iter().map(|member| member.pidfd.as_fd()))
            .chain(machine.map(|machine| machine.doorbell.as_fd()))
            .chain(bell.map(AsFd::as_fd))
            .chain(remote.map(AsFd::as_fd));
        let mut files: Vec<_> =
            files.map(|file| PollFd::from_borrowed_fd(file, PollFlags::IN)).collect();
        let timeout = timeout.and_then(|timeout| Timespec::try_from(timeout).ok());
        // After a signal the caller looks round, and waits again.
        let is_quiet = poll(&mut files, timeout.as_ref()) == Ok(0);

        let mut are_ready = files.iter().map(|file| !file.revents().is_empty());
        let has_ended =
            are_ready.by_ref().take(members.len()).fold(false, |any, ended| any | ended);
        if let Some(machine) = machine.filter(|_| are_ready.next() == Some(true)) {
            discard(&machine.doorbell);
        }
        if let Some(bell) = bell.filter(|_| are_ready.next() == Some(true)) {
            bell.silence();
        }
        let has_rung = are_ready.next() == Some(true);
        has_ended
            || remote.is_some_and(|remote| (has_rung || is_quiet) && remote.has_ended(has_rung))
    }

    /// Says which process has ended, and how.
    pub fn epitaph(&mut self) -> String {
        if let Some(remote) = &self.remote {
            return remote.epitaph();
        }
        let mut text = match self.first_ended() {
            Some((member, status)) => format!("{} ended ({status}) ", self.members[member].name),
            None => "it ended ".into(),
        };
        if let Some(stderr) = &mut self.stderr {
            // Without what it said, there is still its status.
            let _ = stderr.rewind().and_then(|()| stderr.read_to_string(&mut text));
        }
        text.trim_end().into()
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        self.stop(None);
    }
}

fn start(command: &mut Command) -> io::Result<(Child, OwnedFd)> {
    let mut process = command.spawn()?;
    let pidfd = process::pidfd_open(Pid::from_child(&process), PidfdFlags::empty());
    let pidfd = pidfd.inspect_err(|_| stop(&mut process))?;
    Ok((process, pidfd))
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

//! Running one of the package's scenarios as a child, and watching its processes.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::{fs, thread};

use rustix::process::{Pid, Signal, kill_process};

use super::waiting::{PATIENCE, wait_until};

/// A running scenario. Dropping it kills it.
pub struct Scenario {
    child: Child,
    stderr: Receiver<String>,
}

impl Scenario {
    pub fn start(name: &str, placement: &str) -> Self {
        Self::start_after(":", name, placement)
    }

    /// Starts a scenario in a process that has first run the shell command `setup`.
    pub fn start_after(setup: &str, name: &str, placement: &str) -> Self {
        let mut command = Command::new("sh");
        command.args(["-ec", &format!("{setup}; exec \"$@\""), "sh"]);
        command.args([env!("CARGO_BIN_EXE_codelet-tests"), name, placement]);
        command.env_remove("CODELET_LOG").stdin(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap();
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        let (sender, stderr) = mpsc::channel();
        thread::spawn(move || lines.try_for_each(|line| sender.send(line.unwrap())));
        Self { child, stderr }
    }

    /// The next line of its stderr, unless that has ended.
    #[track_caller]
    pub fn next_line(&self) -> Option<String> {
        loop {
            match self.stderr.recv_timeout(PATIENCE) {
                // Whether this is said depends on the machine's speed.
                Ok(line) if line.ends_with("building the firmware") => {}
                Ok(line) => return Some(line),
                Err(RecvTimeoutError::Disconnected) => return None,
                Err(RecvTimeoutError::Timeout) => panic!("the scenario has hung"),
            }
        }
    }

    #[track_caller]
    pub fn expect(&self, line: &str) {
        assert_eq!(self.next_line().as_deref(), Some(line));
    }

    #[track_caller]
    pub fn skip_to(&self, line: &str) {
        while self.next_line().expect("the line never came") != line {}
    }

    #[track_caller]
    pub fn skip_to_ending(&self, ending: &str) {
        while !self.next_line().expect("the line never came").ends_with(ending) {}
    }

    /// Expects lines that come from different threads, and so in any order.
    #[track_caller]
    pub fn expect_all<const N: usize>(&self, mut lines: [&str; N]) {
        let mut seen = lines.map(|_| self.next_line().unwrap_or_default());
        seen.sort();
        lines.sort();
        assert_eq!(seen, lines);
    }

    /// Ends one wait for stdin.
    pub fn nudge(&mut self) {
        writeln!(self.child.stdin.as_ref().unwrap()).unwrap();
    }

    /// Lets it run to its end, and returns its exit status and the rest of its stderr.
    #[track_caller]
    pub fn finish(mut self) -> (Option<i32>, Vec<String>) {
        drop(self.child.stdin.take());
        let lines = std::iter::from_fn(|| self.next_line()).collect();
        (self.child.wait().unwrap().code(), lines)
    }

    pub fn process(&self) -> Process {
        Process(self.child.id())
    }

    #[track_caller]
    pub fn only_child(&self) -> Process {
        let [child] = self.process().children()[..] else { panic!("expected one child") };
        child
    }

    /// The emulator that it has started, which must be its only child.
    #[track_caller]
    pub fn qemu(&self) -> Process {
        let qemu = self.only_child();
        assert!(qemu.field("Name").unwrap().starts_with("qemu-system"));
        qemu
    }
}

impl Drop for Scenario {
    fn drop(&mut self) {
        self.child.kill().and_then(|()| self.child.wait()).unwrap();
    }
}

/// A process or a thread, as `/proc` shows it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Process(u32);

impl Process {
    pub fn own() -> Self {
        Self(std::process::id())
    }

    pub fn id(self) -> u32 {
        self.0
    }

    /// One of its files, or nothing if it has gone.
    pub fn read(self, file: &str) -> String {
        fs::read_to_string(format!("/proc/{}/{file}", self.0)).unwrap_or_default()
    }

    /// Returns once all its threads have stopped.
    pub fn freeze(self) {
        self.signal(Signal::STOP);
        let is_stopped =
            |thread: Self| thread.field("State").is_none_or(|state| state.starts_with('T'));
        wait_until("it has stopped", || self.threads().all(is_stopped));
    }

    /// One that the test has had started.
    pub fn of(id: u32) -> Self {
        Self(id)
    }

    pub fn kill(self) {
        self.signal(Signal::KILL);
    }

    pub fn signal(self, signal: Signal) {
        kill_process(Pid::from_raw(self.0 as i32).unwrap(), signal).unwrap();
    }

    pub fn children(self) -> Vec<Self> {
        let parent = Some(self.0.to_string());
        Self::listed_in("/proc").filter(|process| process.field("PPid") == parent).collect()
    }

    pub fn files(self) -> impl Iterator<Item = std::path::PathBuf> {
        fs::read_dir(format!("/proc/{}/fd", self.0)).unwrap().map(|entry| entry.unwrap().path())
    }

    pub fn threads(self) -> impl Iterator<Item = Self> {
        Self::listed_in(&format!("/proc/{}/task", self.0))
    }

    /// A zombie counts, since an orphan stays one where nothing reaps it.
    pub fn has_ended(self) -> bool {
        self.field("State").is_none_or(|state| state.starts_with(['Z', 'X']))
    }

    pub fn is_asleep(self) -> bool {
        self.field("State").is_some_and(|state| state.starts_with('S'))
    }

    pub fn peak_resident_bytes(self) -> u64 {
        1024 * self.field("VmHWM").unwrap().trim_end_matches(" kB").parse::<u64>().unwrap()
    }

    fn field(self, name: &str) -> Option<String> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0)).ok()?;
        let value = status.lines().find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))?;
        Some(value.trim().into())
    }

    fn listed_in(directory: &str) -> impl Iterator<Item = Self> + use<> {
        let entries = fs::read_dir(directory).unwrap().flatten();
        entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Self))
    }
}

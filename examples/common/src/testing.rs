//! For the tests of the commands.

use std::ffi::OsStr;
use std::process::{Command, Output};

use serde_json::Value;

/// The path of a board file for QEMU's RISC-V harts, with 64 KiB of local memory each.
pub const SMALL_BOARD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/boards/small.toml");

/// The same for processes, with the least local memory that there can be: 4 KiB.
pub const TINY_BOARD: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/boards/tiny.toml");

/// What a command printed, which must have succeeded.
#[track_caller]
pub fn json(output: Output) -> Value {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    serde_json::from_slice(&output.stdout).unwrap()
}

/// The sum of one field over a list of a report, such as the `bytes` of its `links`.
#[track_caller]
pub fn total(list: &Value, field: &str) -> u64 {
    list.as_array().unwrap().iter().map(|item| item[field].as_u64().unwrap()).sum()
}

/// Checks that a command printed no result, and a message with all the phrases.
#[track_caller]
pub fn assert_fails(output: Output, status: i32, phrases: &[&str]) {
    let message = String::from_utf8_lossy(&output.stderr);
    assert_eq!(output.status.code(), Some(status), "{message}");
    assert_eq!(String::from_utf8_lossy(&output.stdout), "");
    for phrase in phrases {
        assert!(message.contains(phrase), "no {phrase:?} in: {message}");
    }
}

/// A command that runs a program as so many ranks of this one machine.
pub fn mpirun(ranks: usize, program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new("mpirun");
    command.args(["-n", &ranks.to_string(), "--timeout", "600", "--oversubscribe"]);
    command.args(["--mca", "oob_tcp_if_include", "lo", "--mca", "btl_tcp_if_include", "lo"]);
    // A crowded machine may keep a rank waiting for seconds.
    command.env("CODELET_HEARTBEATS", "off");
    command.arg("--allow-run-as-root").arg(program);
    command
}

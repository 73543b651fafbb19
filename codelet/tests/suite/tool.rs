//! Running the tool in a directory of its own.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub struct Sandbox(TempDir);

#[derive(Debug)]
pub struct Outcome {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Sandbox {
    /// A directory with one file in it.
    pub fn with(name: &str, text: &str) -> Self {
        let directory = TempDir::new().unwrap();
        fs::write(directory.path().join(name), text).unwrap();
        Self(directory)
    }

    /// Runs `codelet` with arguments that are separated by spaces.
    pub fn codelet(&self, arguments: &str) -> Outcome {
        // A hang ends with status 124. The limit allows for building the firmware.
        let mut command = Command::new("timeout");
        command.args(["300", env!("CARGO_BIN_EXE_codelet")]).args(arguments.split_whitespace());
        let output = command.current_dir(&self.0).env_remove("CODELET_LOG").output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|text| String::from_utf8(text).unwrap());
        Outcome { status: output.status.code(), stdout, stderr }
    }

    /// The result of `codelet run ARGUMENTS --json`, which must succeed.
    #[track_caller]
    pub fn run(&self, arguments: &str) -> Value {
        let outcome = self.codelet(&format!("run {arguments} --json"));
        assert_eq!(outcome.status, Some(0), "{outcome:?}");
        serde_json::from_str(&outcome.stdout).unwrap()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn read_json(&self, name: &str) -> Value {
        serde_json::from_slice(&fs::read(self.path(name)).unwrap()).unwrap()
    }
}

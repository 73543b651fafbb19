//! Getting what an array runs. For a board that is a file, or a build of the current project.

mod strings;
mod workshop;

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, fs, thread};

use codelet_core::kernel::{Image, Project};
use defmt_decoder::Table;
use serde_json::Value;

use super::{Array, Board, Kind};
use crate::Error;
use crate::log::{Level, log};

/// A board's firmware. Processes need none.
#[derive(Default)]
pub struct Program {
    pub elf: Vec<u8>,
    /// The format strings of its logs, unless it has none.
    pub logs: Option<Table>,
}

impl Program {
    pub fn load(array: &Array, image: &Image) -> Result<Self, Error> {
        let kind = &*array.kind;
        let path = match (&array.image, image.project, &kind.board) {
            (None, None, _) => {
                let cause = format!("{} runs an image, and this program has none", kind.name);
                return Err(Error::Placement(cause));
            }
            (Some(path), _, None) if !path.is_file() => {
                return Err(Error::Placement(format!("there is no program {path:?}")));
            }
            (_, _, None) => return Ok(Self::default()),
            (Some(path), ..) => path.clone(),
            (None, Some(project), Some(board)) => build(kind, board, project)?,
        };
        let refusal = |cause: &dyn ToString| {
            Error::Placement(format!("cannot use {path:?} as firmware: {}", cause.to_string()))
        };
        let elf = fs::read(&path).map_err(|cause| refusal(&cause))?;
        if !is_riscv64_elf(&elf) {
            return Err(refusal(&"it is not an ELF file for 64-bit RISC-V"));
        }
        let logs = strings::read(&elf).map_err(|cause| refusal(&cause))?;
        Ok(Self { elf, logs })
    }
}

/// QEMU would run anything else as raw code.
fn is_riscv64_elf(file: &[u8]) -> bool {
    const EM_RISCV: &[u8] = &[243, 0];
    file.starts_with(b"\x7fELF\x02") && file.get(18..20) == Some(EM_RISCV)
}

/// Builds the package's binary for the board, and returns its path.
fn build(kind: &Kind, board: &Board, project: Project) -> Result<PathBuf, Error> {
    if !Path::new(project.directory).is_dir() {
        return Err(Error::Placement(format!(
            "the source of `{}` is no longer in {}: name its firmware, as in `{}:2=FILE`",
            project.package, project.directory, kind.name
        )));
    }
    let mut build = build_command(kind, project)?;
    build.args(["--release", "--bins", "--target", board.target]);
    build.arg("--message-format=json-render-diagnostics");
    build.arg(if io::stderr().is_terminal() { "--color=always" } else { "--color=never" });
    // This wins over the flags for the host, which may be in the environment or in any config.
    build.env("CARGO_ENCODED_RUSTFLAGS", "");
    // An emulator pays dearly for each call that is not inlined.
    build.env("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "1").env("CARGO_PROFILE_RELEASE_LTO", "fat");
    build.env("DEFMT_LOG", Level::least().name());
    let messages = announcing_if_slow(kind, || output(kind, &mut build));
    let messages =
        messages.map_err(|error| missing_target(kind, board, project).unwrap_or(error))?;

    let executable = |line: String| {
        let message: Value = serde_json::from_str(&line).ok()?;
        message["executable"].as_str().map(PathBuf::from)
    };
    let lines = BufReader::new(&messages[..]).lines().map_while(Result::ok);
    match &lines.filter_map(executable).collect::<Vec<_>>()[..] {
        [path] => Ok(path.clone()),
        _ => Err(kind.error(format!("`{}` needs one binary to be firmware", project.package))),
    }
}

/// A `cargo build` of the package, which writes nothing among sources that are not the user's own.
fn build_command(kind: &Kind, project: Project) -> Result<Command, Error> {
    let source = Path::new(project.directory);
    let package = match workshop::is_packaged(source) {
        true => workshop::stand_in(source).map_err(|cause| kind.error(cause))?,
        false => source.into(),
    };
    let cargo = |task: &str| {
        let mut cargo = tool("CARGO", "cargo", project);
        cargo.args([task, "--manifest-path"]).arg(package.join("Cargo.toml"));
        cargo
    };
    let metadata = output(kind, cargo("metadata").args(["--no-deps", "--format-version=1"]))?;
    let metadata: Value = serde_json::from_slice(&metadata).map_err(|cause| kind.error(cause))?;
    let path = |key: &str| PathBuf::from(metadata[key].as_str().unwrap_or_default());
    let workspace = path("workspace_root");

    let mut build = cargo("build");
    let is_read_only = workshop::is_read_only(&workspace);
    if is_read_only && workspace.join("Cargo.lock").exists() {
        build.arg("--locked");
    }
    // Cargo takes installed sources never to change, so two versions cannot share a directory.
    let target = match is_read_only || package != source {
        true => workshop::cache(source).map_err(|cause| kind.error(cause))?.join("target"),
        false => path("target_directory"),
    };
    // Boards can share a target, so each has a directory of its own.
    build.arg("--target-dir").arg(target.join(kind.base));
    // The name alone may also be that of a dependency.
    let mut members = metadata["packages"].as_array().into_iter().flatten();
    let member = members.find(|member| member["name"] == project.package);
    let id = member.and_then(|member| member["id"].as_str());
    build.args(["--package", id.unwrap_or(project.package)]);
    Ok(build)
}

/// The tool that Cargo named in `variable`, or else the one on the path.
fn tool(variable: &str, name: &str, project: Project) -> Command {
    let mut command = Command::new(env::var_os(variable).unwrap_or_else(|| OsString::from(name)));
    command.current_dir(project.directory).stdin(Stdio::null());
    command
}

fn output(kind: &Kind, command: &mut Command) -> Result<Vec<u8>, Error> {
    let program = command.get_program().display().to_string();
    let output = command.output();
    let output = output.map_err(|cause| kind.error(format!("cannot run {program}: {cause}")))?;
    if output.status.success() {
        return Ok(output.stdout);
    }
    let diagnostics = String::from_utf8_lossy(&output.stderr);
    Err(kind.error(format!("the firmware did not build:\n{}", diagnostics.trim_end())))
}

fn missing_target(kind: &Kind, board: &Board, project: Project) -> Option<Error> {
    let mut rustc = tool("RUSTC", "rustc", project);
    let directory = output(kind, rustc.args(["--print=target-libdir", "--target", board.target]));
    let is_there = Path::new(String::from_utf8(directory.ok()?).ok()?.trim_end()).is_dir();
    (!is_there).then(|| Error::Missing {
        what: format!("the Rust target {}", board.target),
        install: format!("rustup target add {}", board.target),
    })
}

/// A build with nothing to do is silent, and a real one must not look like a hang.
fn announcing_if_slow<T>(kind: &Kind, build: impl FnOnce() -> T) -> T {
    thread::scope(|scope| {
        let (_building, built) = mpsc::channel::<()>();
        scope.spawn(move || {
            if built.recv_timeout(Duration::from_secs(1)) == Err(RecvTimeoutError::Timeout) {
                log(Level::Info, Some(&kind.name), "building the firmware");
            }
        });
        build()
    })
}

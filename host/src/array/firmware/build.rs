//! Having Cargo build a package's binary for a board.
//!
//! All boards share one build directory, and a board reaches the build only as the last step's
//! linker script. So they share macros and build scripts, and those with one target share the rest.

use std::ffi::OsString;
use std::io::{self, BufRead, BufReader, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::{self, Command, Stdio};
use std::sync::Mutex;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;
use std::{env, fs, thread};

use codelet_core::kernel::Project;
use codelet_linker::SCRIPT;
use codelet_linker::board::VARIABLE;
use serde_json::Value;

use super::{elf, workshop};
use crate::Error;
use crate::array::{Board, Kind};
use crate::log::{Level, log};
use crate::runtime::lock;

/// A package whose one binary is firmware.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// The directory of a manifest.
    pub directory: &'a Path,
    /// A member of that workspace, unless it is the one that Cargo would take.
    pub package: Option<&'a str>,
}

impl From<Project> for Source<'static> {
    fn from(project: Project) -> Self {
        Self { directory: Path::new(project.directory), package: Some(project.package) }
    }
}

/// How hard to optimise. Both use the package's release profile.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Build {
    /// Each crate by itself.
    Quick,
    /// The whole image at once. An emulator pays dearly for each call that is not inlined.
    Best,
}

impl Build {
    /// Builds the firmware if it is out of date, and returns its path.
    pub fn run(self, kind: &Kind, source: Source<'_>) -> Result<PathBuf, Error> {
        let board = kind.board()?;
        if !source.directory.is_dir() {
            return Err(Error::Placement(format!(
                "the source of `{}` is no longer in {}: name its firmware, as in `{}:1=FILE`",
                source.package.unwrap_or_default(),
                source.directory.display(),
                kind.name
            )));
        }
        let mut build = self.command(kind, board, source)?;
        let messages = announcing_if_slow(kind, || output(kind, &mut build));
        let messages =
            messages.map_err(|error| missing_target(kind, board, source).unwrap_or(error))?;
        let executable = |line: String| {
            let message: Value = serde_json::from_str(&line).ok()?;
            message["executable"].as_str().map(PathBuf::from)
        };
        let mut lines = BufReader::new(&messages[..]).lines().map_while(Result::ok);
        lines.find_map(executable).ok_or_else(|| kind.error("Cargo built no binary"))
    }

    /// It writes nothing among sources that are not the user's own.
    fn command(self, kind: &Kind, board: &Board, source: Source<'_>) -> Result<Command, Error> {
        let package = match workshop::is_packaged(source.directory) {
            true => workshop::stand_in(source.directory).map_err(|cause| kind.error(cause))?,
            false => source.directory.into(),
        };
        let cargo = |task: &str| {
            let mut cargo = tool("CARGO", "cargo", source);
            cargo.args([task, "--manifest-path"]).arg(package.join("Cargo.toml"));
            cargo
        };
        let metadata = output(kind, cargo("metadata").args(["--no-deps", "--format-version=1"]))?;
        let metadata: Value =
            serde_json::from_slice(&metadata).map_err(|cause| kind.error(cause))?;
        let path = |key: &str| PathBuf::from(metadata[key].as_str().unwrap_or_default());
        let (id, binary) = binary(&metadata, source.package).map_err(Error::Placement)?;

        let mut build = cargo("rustc");
        let workspace = path("workspace_root");
        let is_read_only = workshop::is_read_only(&workspace);
        if is_read_only && workspace.join("Cargo.lock").exists() {
            build.arg("--locked");
        }
        // Cargo takes installed sources never to change, so two versions cannot share a directory.
        let target = match is_read_only || package != source.directory {
            true => workshop::cache(source.directory).map_err(|it| kind.error(it))?.join("target"),
            false => path("target_directory"),
        };
        let is_chosen = path("build_directory") != path("target_directory");
        let shared = if is_chosen { path("build_directory") } else { target.clone() };
        let shared = shared.join("firmware");
        let script = write_script(board, &shared).map_err(|cause| kind.error(cause))?;

        build.args(["--package", id, "--bin", binary, "--release", "--target", &board.target]);
        build.arg("--target-dir").arg(target.join(directory_name(kind, board)));
        build.arg("--message-format=json-render-diagnostics");
        build.arg(if io::stderr().is_terminal() { "--color=always" } else { "--color=never" });
        build.args(["--", "-L"]).arg(script);
        build.env("CARGO_BUILD_BUILD_DIR", shared).env(VARIABLE, "");
        // This wins over the flags for the host, which may be in the environment or in any config.
        build.env("CARGO_ENCODED_RUSTFLAGS", "");
        build.env("DEFMT_LOG", Level::least().name());
        // For the line of a trap. None of it is loaded.
        build.env("CARGO_PROFILE_RELEASE_DEBUG", "line-tables-only");
        build.env("CARGO_PROFILE_RELEASE_STRIP", "false");
        if self == Self::Best {
            build.env("CARGO_PROFILE_RELEASE_CODEGEN_UNITS", "1");
            build.env("CARGO_PROFILE_RELEASE_LTO", "fat");
        }
        Ok(build)
    }
}

/// The package's id, since its name may also be that of a dependency, and its binary's name.
fn binary<'a>(metadata: &'a Value, name: Option<&str>) -> Result<(&'a str, &'a str), String> {
    let list = |value: &'a Value| value.as_array().into_iter().flatten();
    let is_meant = |member: &&Value| match name {
        Some(name) => member["name"] == name,
        None => list(&metadata["workspace_default_members"]).any(|id| *id == member["id"]),
    };
    let [member] = Vec::from_iter(list(&metadata["packages"]).filter(is_meant))[..] else {
        return Err(match name {
            Some(name) => format!("the workspace has no package `{name}`"),
            None => "name one of the workspace's packages with `--package`".into(),
        });
    };
    let text = |value: &'a Value| value.as_str().unwrap_or_default();
    match Vec::from_iter(list(&member["targets"]).filter(|target| target["kind"][0] == "bin"))[..] {
        [binary] => Ok((text(&member["id"]), text(&binary["name"]))),
        _ => Err(format!("`{}` needs one binary to be firmware", text(&member["name"]))),
    }
}

/// A board file that changes nothing in the firmware shares its base's.
fn directory_name(kind: &Kind, board: &Board) -> String {
    let id = board.map_id();
    elf::built_in(id).unwrap_or_else(|| format!("{}-{id:08x}", kind.name))
}

/// Returns a directory that is named for the script, so that Cargo links again when that changes.
fn write_script(board: &Board, shared: &Path) -> io::Result<PathBuf> {
    static DRAFTING: Mutex<()> = Mutex::new(());
    let directory = shared.join(format!("scripts/{:08x}", board.map_id()));
    let _alone = lock(&DRAFTING);
    if !directory.join(SCRIPT).exists() {
        // Another program may be linking with it, so it appears whole.
        let draft = directory.join(process::id().to_string());
        fs::create_dir_all(&directory)?;
        fs::write(&draft, board.script())?;
        fs::rename(draft, directory.join(SCRIPT))?;
    }
    Ok(directory)
}

/// The tool that Cargo named in `variable`, or else the one on the path.
fn tool(variable: &str, name: &str, source: Source<'_>) -> Command {
    let mut command = Command::new(env::var_os(variable).unwrap_or_else(|| OsString::from(name)));
    command.current_dir(source.directory).stdin(Stdio::null());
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

fn missing_target(kind: &Kind, board: &Board, source: Source<'_>) -> Option<Error> {
    let mut rustc = tool("RUSTC", "rustc", source);
    let directory = output(kind, rustc.args(["--print=target-libdir", "--target", &board.target]));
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

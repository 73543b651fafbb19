//! `codelet doctor`: what this machine lacks, and how to install it.

use std::collections::BTreeSet;
use std::path::Path;
use std::process::{Command, Stdio};
use std::{env, fmt};

use codelet::__private::boards::Description;
use codelet::cli::{self, Failure};
use serde::Serialize;

pub const EXAMPLES: &str = "\
The status is 1 if something is missing that every project needs, or that a named board does.

Examples:
  codelet doctor
  codelet doctor qemu-cortex-m4";

#[derive(clap::Args)]
pub struct Arguments {
    /// The boards that you mean to use [default: look at all, and insist on none]
    boards: Vec<String>,

    /// Print one JSON object instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Findings {
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    name: String,
    /// Its version, or just that it is there.
    found: Option<String>,
    install: String,
    /// The boards that need it, or none if everything does.
    boards: Vec<String>,
}

pub fn run(Arguments { boards, json }: &Arguments) -> Result<(), Failure> {
    let named = boards.iter().map(|name| Description::find(name)).collect::<Result<Vec<_>, _>>();
    let mut described = named.map_err(Failure::bad_input)?;
    described.extend(Description::all().filter(|_| boards.is_empty()));

    let mut findings = Findings::default();
    let tool = |variable, name: &str| env::var(variable).unwrap_or(name.into());
    let (rustc, least) = (tool("RUSTC", "rustc"), env!("CARGO_PKG_RUST_VERSION"));
    findings.add("cargo", None, "install rustup, from https://rustup.rs", || {
        version(&tool("CARGO", "cargo"))
    });
    findings.add(&format!("Rust {least} or later"), None, "rustup update stable", || {
        version(&rustc).filter(|found| numbers(found) >= numbers(least))
    });
    findings.add("a C compiler", None, "apt-get install gcc", || version("cc"));
    for Description { name, board, .. } in &described {
        let Some(board) = board else { continue };
        let target = &board.target;
        findings.add(target, Some(name), &format!("rustup target add {target}"), || {
            let library = output(&rustc, &["--print=target-libdir", "--target", target])?;
            Path::new(&library).is_dir().then(|| "installed".into())
        });
        if let Some(qemu) = &board.qemu {
            findings.add(&qemu.program, Some(name), &qemu.install, || version(&qemu.program));
        }
        if board.chip.is_some() {
            let install = super::build::INSTALL_PROBE_RS;
            findings.add("probe-rs", Some(name), install, || version("probe-rs"));
        }
    }

    cli::print(*json, &findings)?;
    let is_needed = |check: &&Check| check.boards.is_empty() || !boards.is_empty();
    match findings.missing().find(is_needed) {
        Some(check) => Err(Failure::failed(format_args!("{} is missing", check.name))),
        None => Ok(()),
    }
}

impl Findings {
    /// Looks for each thing once, however many boards need it.
    fn add(
        &mut self,
        name: &str,
        board: Option<&String>,
        install: &str,
        look: impl FnOnce() -> Option<String>,
    ) {
        let index = self.checks.iter().position(|check| check.name == name).unwrap_or_else(|| {
            let (name, install) = (name.into(), install.into());
            self.checks.push(Check { name, found: look(), install, boards: Vec::new() });
            self.checks.len() - 1
        });
        self.checks[index].boards.extend(board.cloned());
    }

    fn missing(&self) -> impl Iterator<Item = &Check> {
        self.checks.iter().filter(|check| check.found.is_none())
    }
}

/// The first line that a program prints, if it succeeds.
fn output(program: &str, arguments: &[&str]) -> Option<String> {
    let output = Command::new(program).args(arguments).stdin(Stdio::null()).output().ok()?;
    let text = String::from_utf8_lossy(&output.stdout);
    text.lines().next().filter(|_| output.status.success()).map(String::from)
}

fn version(program: &str) -> Option<String> {
    let line = output(program, &["--version"])?;
    let is_version = |word: &&str| word.starts_with(|it: char| it.is_ascii_digit());
    Some(
        line.split_whitespace()
            .find(is_version)
            .unwrap_or("installed")
            .trim_end_matches(')')
            .into(),
    )
}

fn numbers(version: &str) -> Vec<u32> {
    version.split(['.', '-']).map_while(|number| number.parse().ok()).collect()
}

impl fmt::Display for Findings {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = self.checks.iter().map(|check| check.name.len()).max().unwrap_or(0);
        for Check { name, found, boards, .. } in &self.checks {
            let users = if boards.is_empty() { "every project".into() } else { boards.join(", ") };
            writeln!(
                f,
                "{name:width$}  {:18}  for {users}",
                found.as_deref().unwrap_or("MISSING")
            )?;
        }
        let remedies = BTreeSet::from_iter(self.missing().map(|check| &check.install));
        f.write_str(if remedies.is_empty() {
            "\nNothing is missing."
        } else {
            "\nTo install what is missing:"
        })?;
        remedies.iter().try_for_each(|install| write!(f, "\n  {install}"))
    }
}

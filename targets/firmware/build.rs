//! Writes the linker script of the board that Cargo builds for, unless a host names another.

use std::path::Path;
use std::{env, fs};

use codelet_linker::SCRIPT;
use codelet_linker::board::{Description, VARIABLE};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-env-changed={VARIABLE}");
    let (target, directory) = (env::var("TARGET")?, env::var("OUT_DIR")?);
    let script = script(&target).unwrap_or_else(|cause| {
        // A host brings a script of its own, so only a link with this one fails.
        format!("ASSERT(0, \"{VARIABLE}: {}\")", cause.replace('"', "'"))
    });
    fs::write(Path::new(&directory).join(SCRIPT), script)?;
    println!("cargo::rustc-link-search={directory}");
    Ok(())
}

fn script(target: &str) -> Result<String, String> {
    let mut boards = Vec::from_iter(Description::all());
    if let Some(name) = env::var(VARIABLE).ok().filter(|name| !name.is_empty()) {
        if Description::built_in(&name).is_none() {
            if Path::new(&name).is_relative() {
                return Err(format!("{name} is not a built-in board, nor an absolute path"));
            }
            println!("cargo::rerun-if-changed={name}");
        }
        boards = vec![Description::find(&name)?];
    }
    let board = boards.into_iter().filter_map(|it| it.board).find(|board| board.target == target);
    board.map(|board| board.script()).ok_or_else(|| format!("name a board for {target}"))
}

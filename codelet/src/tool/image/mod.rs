//! Another program's image: finding it, reading what it says of itself, and starting it.

#[cfg(test)]
mod tests;

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use codelet::__private::boards::Program;
use codelet::cli::Failure;
use codelet::{Placement, Universe};
use codelet_core::buffer::Mode;
use codelet_core::kernel::{self, Project, Service, Traits};
use codelet_core::signature::Role;
use codelet_core::view::{Merge, merge};
use serde_json::Value;

pub use codelet_host::description::{Description, Form, Function, Items, Parameter, Type};

pub const HELP: &str = "A program, firmware, or a package's directory, which is built first";

pub struct Image {
    path: PathBuf,
    pub description: Description,
}

impl Image {
    pub fn open(path: &Path) -> Result<Self, Failure> {
        let path = if path.is_dir() { build(path)? } else { path.into() };
        let description = Description::of_file(&path).map_err(|cause| {
            Failure::bad_input(format_args!("cannot use {path:?} as an image: {cause}"))
        })?;
        Ok(Self { path, description })
    }

    /// Its functions with this role, each with its index.
    pub fn all(&self, role: Role) -> impl Iterator<Item = (usize, &Function)> + Clone {
        self.description.functions.iter().enumerate().filter(move |(_, it)| it.role == role)
    }

    /// Starts units that run it. Returns the host's side of it too, whose kernels have no bodies.
    pub fn start(&self, on: &Placement) -> Result<(Universe, &'static codelet::Image), Failure> {
        let Description { project, functions } = &self.description;
        let project = project.clone().map(|(package, directory)| Project {
            package: package.leak(),
            directory: directory.leak(),
        });
        let on = match project {
            Some(_) => on.clone().for_program(&self.path)?,
            None => {
                let board = Program::built_in_board(&self.path);
                on.clone().for_firmware(&self.path, board.as_deref().unwrap_or("qemu-riscv64"))?
            }
        };
        let functions = Vec::from_iter(functions.iter().map(stand_in)).leak();
        let image = Box::leak(Box::new(codelet::Image { functions, project }));
        Ok((Universe::start(image, on)?, image))
    }
}

/// The one of some things that has a name, or else a message that lists theirs.
pub fn pick<'a, T>(
    things: impl Iterator<Item = (&'a str, T)>,
    name: &str,
    lack: &str,
) -> Result<T, String> {
    let (names, things): (Vec<_>, Vec<_>) = things.unzip();
    let mut found = names.iter().zip(things).filter(|(own, _)| **own == name);
    let name = super::graph_file::Excerpt::of(name);
    match (found.next(), found.next()) {
        (Some((_, thing)), None) => Ok(thing),
        (Some(_), Some(_)) => Err(format!("several modules have a `{name}`: rename all but one")),
        _ if names.is_empty() => Err(format!("{lack} `{name}`, nor any other")),
        _ => Err(format!("{lack} `{name}`; it has {}", names.join(", "))),
    }
}

/// Builds the package in a directory as `cargo run` would, and returns its binary.
fn build(directory: &Path) -> Result<PathBuf, Failure> {
    if !directory.join("Cargo.toml").is_file() {
        return Err(Failure::bad_input(format_args!(
            "there is no Cargo.toml in {directory:?}: name a program, firmware, or a package's directory"
        )));
    }
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args(["build", "--bins", "--message-format=json-render-diagnostics"]);
    let output =
        cargo.current_dir(directory).stdin(Stdio::null()).stderr(Stdio::inherit()).output();
    let output = output.map_err(|cause| Failure::failed(format!("cannot run cargo: {cause}")))?;
    if !output.status.success() {
        return Err(Failure::failed(format_args!("the package in {directory:?} did not build")));
    }
    let messages = serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>();
    let binary = |message: Value| message["executable"].as_str().map(PathBuf::from);
    match <[PathBuf; 1]>::try_from(Vec::from_iter(messages.flatten().filter_map(binary))) {
        Ok([binary]) => Ok(binary),
        Err(binaries) => Err(Failure::bad_input(format_args!(
            "{directory:?} has {} binaries: name the file of one",
            binaries.len()
        ))),
    }
}

/// An entry that the host can send to other units, and cannot run.
fn stand_in(function: &Function) -> kernel::Function {
    let &Function { fingerprint, spawns, has_effects, may_delegate, .. } = function;
    let sums = function.parameters.iter().filter_map(|parameter| match &parameter.form {
        Form::Data { mode: Mode::Sum, items, .. } => merge_of(items),
        _ => None,
    });
    let traits = Traits {
        service: |_, _, frame| {
            Err(frame.context.fail(&"the tool cannot run an image's kernel itself"))
        },
        returns: !function.result.is_nothing(),
        pace: None,
        merges: Vec::from_iter(sums).leak(),
        spawns,
        has_effects,
        may_delegate,
    };
    let service = match function.role {
        Role::Kernel => Service::Kernel(Box::leak(Box::new(traits))),
        _ => Service::Method(&()),
    };
    kernel::Function { name: function.name.clone().leak(), fingerprint, service }
}

/// The host adds up sums, so here their items must be numbers.
pub fn merge_of(items: &Items) -> Option<Merge> {
    macro_rules! among {
        ($($number:ident)*) => {
            [$((stringify!($number), merge::<$number> as Merge)),*]
        };
    }
    let merges = among!(u8 u16 u32 u64 i8 i16 i32 i64 f32 f64);
    merges.into_iter().find(|(name, _)| *name == items.number).map(|(_, merge)| merge)
}

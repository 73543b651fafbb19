//! `codelet build` and `codelet flash`: the current package's firmware, and its sizes.

use std::fmt::{self, Display};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Command;

use bytesize::ByteSize;
use codelet::__private::boards::{Build, Kind, Program, Sizes, Source, Usage};
use codelet::Error;
use codelet::cli::{self, Failure};
use serde::Serialize;

pub const INSTALL_PROBE_RS: &str = "cargo install probe-rs-tools --locked";

#[derive(clap::Args)]
pub struct Arguments {
    /// A name that `codelet boards` lists, or a board file
    board: String,

    /// The package to build, in a workspace
    #[arg(short, long, value_name = "NAME")]
    package: Option<String>,

    /// Take this image instead of building one
    #[arg(long, value_name = "FILE", conflicts_with_all = ["package", "quick"])]
    image: Option<PathBuf>,

    /// Leave out link-time optimisation
    #[arg(long)]
    quick: bool,

    /// Print one JSON object instead of a table
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Summary {
    board: String,
    image: PathBuf,
    #[serde(flatten)]
    sizes: Sizes,
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    let kind = Kind::find(&arguments.board).map_err(Failure::bad_input)?;
    cli::print(arguments.json, &build(&kind, arguments)?)
}

pub fn flash(arguments: &Arguments) -> Result<(), Failure> {
    let kind = Kind::find(&arguments.board).map_err(Failure::bad_input)?;
    let chip = kind.board()?.chip.as_ref().ok_or_else(|| {
        Failure::bad_input(format_args!("the file of {} names no `chip` for probe-rs", kind.name))
    })?;
    let summary = build(&kind, arguments)?;
    probe_rs(
        "download",
        chip,
        Some(&std::path::absolute(&summary.image).map_err(Failure::failed)?),
    )?;
    probe_rs("reset", chip, None)?;
    cli::print(arguments.json, &summary)
}

fn build(kind: &Kind, arguments: &Arguments) -> Result<Summary, Failure> {
    let image = match &arguments.image {
        Some(image) => image.clone(),
        None => {
            let here = std::env::current_dir().map_err(Failure::failed)?;
            let directory = here.ancestors().find(|it| it.join("Cargo.toml").is_file());
            let directory = directory
                .ok_or_else(|| Failure::bad_input("there is no Cargo.toml here or above"))?;
            let build = if arguments.quick { Build::Quick } else { Build::Best };
            build.run(kind, Source { directory, package: arguments.package.as_deref() })?
        }
    };
    let sizes = Program::open(kind, &image)?.sizes(kind.board()?);
    Ok(Summary { board: kind.name.clone(), image, sizes })
}

fn probe_rs(task: &str, chip: &str, image: Option<&Path>) -> Result<(), Failure> {
    let mut command = Command::new("probe-rs");
    command.args([task, &format!("--chip={chip}")]).args(image).stdout(io::stderr());
    match command.status() {
        Ok(status) if status.success() => Ok(()),
        Ok(status) => Err(Failure::failed(format_args!("`probe-rs {task}` failed ({status})"))),
        Err(cause) if cause.kind() == ErrorKind::NotFound => {
            let install = INSTALL_PROBE_RS.into();
            Err(Error::Missing { what: "probe-rs".into(), install }.into())
        }
        Err(cause) => Err(Failure::failed(format_args!("cannot run probe-rs: {cause}"))),
    }
}

impl Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Sizes { code, constants, data, zeroed, stacks, heap, ref memories } = self.sizes;
        writeln!(f, "{}", self.image.display())?;
        let names = ["code", "constants", "data", "zeroed", "stacks", "heap"];
        for (name, bytes) in names.into_iter().zip([code, constants, data, zeroed, stacks, heap]) {
            writeln!(f, "  {name:10} {bytes:10}")?;
        }
        memories.iter().try_for_each(|&Usage { ref name, used, size }| {
            let share = 100.0 * used as f64 / size as f64;
            write!(f, "\n  {name:10} {used:10}  {share:.1}% of {}", ByteSize(size))
        })
    }
}

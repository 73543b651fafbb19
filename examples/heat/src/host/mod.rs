//! The `heat` command.

mod graph;
mod picture;
mod plate;
mod serial;
mod tiling;

use std::{fmt, path::PathBuf, process::ExitCode};

use clap::{Parser, builder::RangedU64ValueParser};
use codelet::{
    Universe,
    cli::{self, Failure},
};
use example_common::{Options, Run, memory};
use picture::Picture;
use plate::Plate;
use serde::Serialize;
use tiling::Tiling;

/// The two grids take 16 N² bytes, or 4 GiB at this size.
const MAX_SIZE: u64 = 16_384;

/// Spreads heat through a square plate, tile by tile, with halo exchange.
#[derive(Parser)]
struct Args {
    /// Cells along a side of the plate
    #[arg(long, value_name = "N", default_value_t = 512)]
    #[arg(value_parser = RangedU64ValueParser::<usize>::from(0..=MAX_SIZE))]
    size: usize,
    /// Steps in time
    #[arg(long, value_name = "K", default_value_t = 100)]
    steps: u64,
    /// Cells along a side of a tile [default: to suit the plate and the units' local memory]
    #[arg(long, value_name = "T")]
    #[arg(value_parser = RangedU64ValueParser::<usize>::from(1..=MAX_SIZE))]
    tile: Option<usize>,
    /// Write the last temperatures as an image
    #[arg(long, value_name = "FILE")]
    png: Option<PathBuf>,
    #[command(flatten)]
    options: Options,
}

pub fn main() -> ExitCode {
    cli::main(|| run(&Args::parse()))
}

fn run(&Args { size, steps, tile, ref png, ref options }: &Args) -> Result<(), Failure> {
    let start = || Universe::start(&heat::IMAGE, options.on.clone());
    let universe = (!options.serial).then(start).transpose()?;
    let room = universe.as_ref().map_or(usize::MAX, memory::room);
    let tiling = Tiling::new(size, tile, room).map_err(Failure::bad_input)?;
    let picture = png.as_deref().map(|path| Picture::create(path, size)).transpose()?;

    let first = Plate::new(size);
    let mut plates = [first.clone(), first];
    let run = match &universe {
        Some(universe) => {
            Run::Graph(options.run(&mut graph::build(universe, &mut plates, tiling, steps))?)
        }
        None => Run::serial(|| serial::advance(&mut plates, tiling, steps)).1,
    };
    let last = &plates[(steps % 2) as usize];
    if let Some(picture) = picture {
        picture.write(last)?;
    }
    let checksum = format!("{:016x}", last.checksum());
    options.print(&Summary { size, steps, tile: tiling.side(), checksum, mean: last.mean(), run })
}

#[derive(Serialize)]
struct Summary {
    size: usize,
    steps: u64,
    tile: usize,
    checksum: String,
    mean: f64,
    #[serde(flatten)]
    run: Run,
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { size, steps, tile, checksum, mean, run } = self;
        writeln!(f, "plate     {size} x {size}, in tiles of {tile}, after {steps} steps")?;
        writeln!(f, "checksum  {checksum}")?;
        writeln!(f, "mean      {mean:.6}")?;
        write!(f, "{run}")
    }
}

//! The `wordcount` command.

mod shards;
mod summary;
mod text;

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Instant;

use clap::Parser;
use codelet::Universe;
use codelet::cli::{self, Failure};
use shards::Shards;
use summary::Summary;
use text::Blocks;

/// Counts the words of a text, in a table with one shard on each unit.
#[derive(Parser)]
struct Args {
    /// The text, or - for standard input
    file: PathBuf,
    #[command(flatten)]
    options: cli::Options,
}

pub fn main() -> ExitCode {
    cli::main(|| run(&Args::parse()))
}

fn run(Args { file, options }: &Args) -> Result<(), Failure> {
    let unreadable = |cause| Failure::bad_input(format_args!("cannot read {file:?}: {cause}"));
    let source: Box<dyn Read> = match file.to_str() {
        Some("-") => Box::new(io::stdin()),
        _ => Box::new(File::open(file).map_err(unreadable)?),
    };
    let universe = Universe::start(&wordcount::IMAGE, options.on.clone())?;

    let start = Instant::now();
    let summary = options.traced(|trace| {
        let (mut blocks, mut shards) =
            (Blocks::new(source), Shards::new(&universe, trace.is_some())?);
        while let Some(block) = blocks.next().map_err(unreadable)? {
            shards.count(block)?;
        }
        let parts = shards.finish()?;
        trace.into_iter().for_each(|trace| parts.iter().for_each(|part| part.add_to(trace)));
        Ok(Summary::new(parts, start.elapsed().as_secs_f64()))
    })?;
    options.print(&summary)
}

//! `codelet key`.

use std::io::{self, Write};
use std::path::PathBuf;

use codelet::cli::Failure;
use codelet_host::net::Key;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Write a new key, which only you can read. No file is ever overwritten
    New {
        /// Where to write it
        #[arg(default_value = "codelet.key")]
        file: PathBuf,
    },
}

pub fn run(Command::New { file }: &Command) -> Result<(), Failure> {
    Key::create(file)?;
    // The key is written, whether or not anyone hears of it.
    let _ = writeln!(io::stderr(), "Wrote {file:?}. Copy it to each node, as `scp -p` does.");
    Ok(())
}

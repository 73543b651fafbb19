//! The command line.

mod boards;
mod boot;
mod build;
mod call;
mod describe;
mod doctor;
mod flow;
mod graph_file;
mod image;
mod key;
mod new;
mod node;
mod run;
mod status;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use codelet::cli::Failure;

const EXAMPLES: &str = "\
Examples:
  codelet doctor
  codelet new demo && cd demo
  codelet describe
  codelet call . square '[1,2,3]' --on qemu-riscv64:1
  codelet run graph.dot --on threads:1,process:2 --report run.html";

const COMPLETIONS: &str = "\
Examples:
  codelet completions bash > ~/.local/share/bash-completion/completions/codelet
  codelet completions fish > ~/.config/fish/completions/codelet.fish";

/// A runtime for machines with many unlike cores
#[derive(Parser)]
#[command(name = "codelet", version, after_help = EXAMPLES)]
enum Command {
    /// Run a Graphviz DOT or Standard Task Graph file, with an image's kernels or a stock one
    #[command(after_help = run::EXAMPLES)]
    Run(run::Arguments),
    /// List an image's kernels and objects, with their signatures
    #[command(after_help = describe::EXAMPLES)]
    Describe(describe::Arguments),
    /// Call an image's kernel, or make one of its objects and call that
    #[command(after_help = call::EXAMPLES)]
    Call(call::Arguments),
    /// Show what your running universes are doing
    #[command(after_help = status::EXAMPLES)]
    Status(status::Arguments),
    /// Say what this machine lacks, and how to install it
    #[command(after_help = doctor::EXAMPLES)]
    Doctor(doctor::Arguments),
    /// Make a project with one object, one kernel and a test
    #[command(after_help = "Examples:\n  codelet new demo")]
    New(new::Arguments),
    /// List the boards: those that are built in, and the files in boards/
    #[command(
        after_help = "Examples:\n  codelet boards\n  codelet boards qemu-cortex-m4 > boards/mine.toml"
    )]
    Boards(boards::Arguments),
    /// Build the current package's firmware for a board, and print its sizes
    #[command(after_help = "Examples:\n  codelet build qemu-cortex-m4")]
    Build(build::Arguments),
    /// Build it, and have probe-rs write it to the chip
    #[command(after_help = "Examples:\n  codelet flash boards/mine.toml")]
    Flash(build::Arguments),
    /// Run a board's tests or a standalone program under QEMU, as Cargo's runner
    #[command(after_help = "Examples:\n  runner = \"codelet boot\"    in .cargo/config.toml")]
    Boot(boot::Arguments),
    /// Offer this machine's threads and boards to hosts that have the key
    #[command(after_help = node::EXAMPLES)]
    Node(node::Arguments),
    /// Make the key that a host and its nodes share
    #[command(subcommand, after_help = "Examples:\n  codelet key new lab.key")]
    Key(key::Command),
    /// Print completions for a shell
    #[command(after_help = COMPLETIONS)]
    Completions { shell: clap_complete::Shell },
}

pub fn main() -> ExitCode {
    codelet::cli::main(|| match Command::parse() {
        Command::Run(arguments) => run::run(&arguments),
        Command::Describe(arguments) => describe::run(&arguments),
        Command::Call(arguments) => call::run(&arguments),
        Command::Status(arguments) => status::run(&arguments),
        Command::Doctor(arguments) => doctor::run(&arguments),
        Command::New(arguments) => new::run(&arguments),
        Command::Boards(arguments) => boards::run(&arguments),
        Command::Build(arguments) => build::run(&arguments),
        Command::Flash(arguments) => build::flash(&arguments),
        Command::Boot(arguments) => boot::run(&arguments),
        Command::Node(arguments) => node::run(arguments),
        Command::Key(command) => key::run(&command),
        Command::Completions { shell } => complete(shell),
    })
}

fn complete(shell: clap_complete::Shell) -> Result<(), Failure> {
    // The generator would panic if it could not write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "codelet", &mut script);
    io::stdout().write_all(&script).map_err(Failure::failed)
}

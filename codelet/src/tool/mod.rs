//! The command line.

mod boards;
mod boot;
mod build;
mod call;
mod describe;
mod flow;
mod graph_file;
mod image;
mod key;
mod new;
mod node;
mod run;

use std::io::{self, Write};
use std::process::ExitCode;

use clap::{CommandFactory, Parser};
use codelet::cli::Failure;

const EXAMPLES: &str = "\
Examples:
  codelet new demo && cd demo
  codelet describe
  codelet call . square [1,2,3] --on qemu-riscv64:1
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
    /// Make a project with one object, one kernel and a test
    New(new::Arguments),
    /// List the boards: those that are built in, and the files in boards/
    Boards(boards::Arguments),
    /// Build the current package's firmware for a board, and print its sizes
    Build(build::Arguments),
    /// Build it, and have probe-rs write it to the chip
    Flash(build::Arguments),
    /// Run a board's tests or a standalone program under QEMU, as Cargo's runner
    Boot(boot::Arguments),
    /// Offer this machine's threads and boards to hosts that have the key
    #[command(after_help = node::EXAMPLES)]
    Node(node::Arguments),
    /// Make the key that a host and its nodes share
    #[command(subcommand)]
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
        Command::Completions { shell } => complete(shell),
        Command::New(arguments) => new::run(&arguments),
        Command::Boards(arguments) => boards::run(&arguments),
        Command::Build(arguments) => build::run(&arguments),
        Command::Flash(arguments) => build::flash(&arguments),
        Command::Boot(arguments) => boot::run(&arguments),
        Command::Node(arguments) => node::run(arguments),
        Command::Key(command) => key::run(&command),
    })
}

fn complete(shell: clap_complete::Shell) -> Result<(), Failure> {
    // The generator would panic if it could not write.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "codelet", &mut script);
    io::stdout().write_all(&script).map_err(Failure::failed)
}

//! The command line.

mod graph_file;
mod key;
mod new;
mod node;
mod run;

use std::process::ExitCode;

use clap::Parser;

/// A runtime for machines with many unlike cores
#[derive(Parser)]
#[command(name = "codelet", version)]
enum Command {
    /// Run a Graphviz DOT or Standard Task Graph file, with a stock kernel for each task
    #[command(after_help = run::EXAMPLES)]
    Run(run::Arguments),
    /// Make a project with one object, one kernel and a test
    New(new::Arguments),
    /// Offer this machine's threads and boards to hosts that have the key
    #[command(after_help = node::EXAMPLES)]
    Node(node::Arguments),
    /// Make the key that a host and its nodes share
    #[command(subcommand)]
    Key(key::Command),
}

pub fn main() -> ExitCode {
    codelet::cli::main(|| match Command::parse() {
        Command::Run(arguments) => run::run(&arguments),
        Command::New(arguments) => new::run(&arguments),
        Command::Node(arguments) => node::run(arguments),
        Command::Key(command) => key::run(&command),
    })
}

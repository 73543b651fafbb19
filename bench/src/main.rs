//! Measures codelet beside its peers. `bench/run` builds the peers and starts this program.

mod cases;
mod contenders;
mod heat;
mod lab;
mod metg;
mod overlap;
mod probe;
mod report;
mod sampling;
mod shape;
mod simulation;
mod trial;
mod wide;
mod workload;

use std::num::NonZeroUsize;
use std::process::ExitCode;

use clap::builder::PossibleValuesParser;
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use codelet_bench_calls::Result;

use cases::CASES;
use contenders::{CONTENDERS, Contender};

/// Measures codelet beside its peers. A ratio above 1 means that codelet is better.
#[derive(Parser)]
#[command(name = "bench/run", bin_name = "bench/run", args_override_self = true)]
struct Options {
    /// Run the cases whose ids start with one of these [default: all]
    #[arg(value_name = "ID-PREFIX")]
    prefixes: Vec<String>,
    /// Print the ids of those cases instead of running them
    #[arg(long)]
    list: bool,
    /// Print one JSON object for each case
    #[arg(long)]
    json: bool,
    /// Print the efficiency curves on stderr
    #[arg(long)]
    verbose: bool,
    /// Measure only these contenders
    #[arg(long, value_name = "NAME,..", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(CONTENDERS.iter().map(|contender| contender.name)))]
    only: Vec<String>,
    /// Workers for every contender in a graph case, counting a caller that computes
    #[arg(long, value_name = "N", default_value = "2")]
    threads: NonZeroUsize,
    /// Count the managers' operations on simulated machines, instead of running cases
    #[arg(long, exclusive = true)]
    simulate: bool,
    /// Time each way of using codelet at two sizes, with no peers. The prefixes choose among those
    #[arg(long)]
    wide: bool,
    #[arg(long, hide = true)]
    wide_trial: Option<String>,
    /// Take one sample in this process: how the driver starts itself
    #[arg(long, hide = true)]
    trial: Option<String>,
}

impl Options {
    fn contenders(&self) -> impl Iterator<Item = &'static Contender> {
        let chosen = |name| self.only.is_empty() || self.only.iter().any(|only| only == name);
        CONTENDERS.iter().filter(move |contender| chosen(contender.name))
    }
}

fn main() -> ExitCode {
    let options = Options::parse();
    let outcome = match (&options.trial, &options.wide_trial) {
        (Some(request), _) => trial::serve(request),
        (_, Some(request)) => wide::serve(request),
        _ if options.simulate => simulation::report(),
        _ if options.wide => wide::report(&options.prefixes),
        _ => run_cases(&options),
    };
    if let Err(error) = outcome {
        eprintln!("error: {error}");
        return ExitCode::FAILURE;
    }
    ExitCode::SUCCESS
}

fn run_cases(options: &Options) -> Result<()> {
    let prefixes = &options.prefixes;
    let matches_nothing = |prefix: &&String| !CASES.iter().any(|case| case.id.starts_with(*prefix));
    if let Some(prefix) = prefixes.iter().find(matches_nothing) {
        let ids: Vec<_> = CASES.iter().map(|case| case.id).collect();
        let message = format!("no case starts with '{prefix}'; the cases are {}", ids.join(", "));
        Options::command().error(ErrorKind::InvalidValue, message).exit();
    }
    let chosen =
        |id: &str| prefixes.is_empty() || prefixes.iter().any(|prefix| id.starts_with(prefix));
    for case in CASES.iter().filter(|case| chosen(case.id)) {
        if options.list {
            println!("{}", case.id);
            continue;
        }
        let findings = (case.measure)(options).map_err(|e| format!("{}: {e}", case.id))?;
        let render = if options.json { report::json } else { report::table };
        println!("{}", render(case, &findings));
    }
    Ok(())
}

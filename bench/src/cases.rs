//! The cases: what each one measures, and whom codelet is compared with.

use std::time::Duration;

use codelet_bench_calls::timing::Load::{self, Bulk, Latency, Rate};

use crate::contenders::ours_calls::Owner::{self, Board, Node, Process, Thread};
use crate::contenders::{Contender, Role};
use crate::heat::{self, Contest};
use crate::report::{DECLINED, Estimate, Findings, Outcome};
use crate::sampling::{PATIENCE, Samples};
use crate::shape::Pattern::{self, Fft, Random, Stencil};
use crate::trial::Metric::{self, Crowded, Memory, Once, Rerun, Sustained, Throughput};
use crate::trial::Trial;
use crate::workload::Spec;
use crate::{Options, Result, metg};

pub struct Case {
    pub id: &'static str,
    /// More is better in a unit that ends in `/s`, and less in any other.
    pub unit: &'static str,
    /// Picks the peers of which the best is compared with codelet.
    pub against: fn(&Contender) -> bool,
    pub measure: fn(&Options) -> Result<Findings>,
}

impl Case {
    pub fn is_rate(&self) -> bool {
        self.unit.ends_with("/s")
    }
}

/// In a graph made of rows.
const TASKS: u32 = 8192;
const WAVEFRONT: Spec = Spec::Wavefront { side: 1000 };

const CHANNELS: &[&str] = &["crossbeam", "kanal", "actix"];
const TRANSPORTS: &[&str] = &["openmpi", "iceoryx2"];
const NETWORKS: &[&str] = &["openmpi", "tarpc"];

pub const CASES: &[Case] = &[
    Case {
        id: "metg-rerun-stencil2",
        unit: "ns",
        against: any_peer,
        measure: |options| rows(options, Rerun, Stencil, 2),
    },
    Case {
        id: "metg-rerun-random2",
        unit: "ns",
        against: any_peer,
        measure: |options| rows(options, Rerun, Random, 2),
    },
    Case {
        id: "metg-rerun-stencil64",
        unit: "ns",
        against: any_peer,
        measure: |options| rows(options, Rerun, Stencil, 64),
    },
    Case {
        id: "metg-rerun-fft64",
        unit: "ns",
        against: any_peer,
        measure: |options| rows(options, Rerun, Fft, 64),
    },
    Case {
        id: "metg-rerun-random64",
        unit: "ns",
        against: any_peer,
        measure: |options| rows(options, Rerun, Random, 64),
    },
    Case {
        id: "metg-once-stencil2",
        unit: "ns",
        against: any_library,
        measure: |options| rows(options, Once, Stencil, 2),
    },
    Case {
        id: "metg-once-random64",
        unit: "ns",
        against: any_library,
        measure: |options| rows(options, Once, Random, 64),
    },
    Case {
        id: "graph-wavefront-rerun",
        unit: "ns/task",
        against: any_peer,
        measure: |options| wavefront(options, Rerun),
    },
    Case {
        id: "graph-wavefront-once",
        unit: "ns/task",
        against: any_library,
        measure: |options| wavefront(options, Once),
    },
    Case {
        id: "graph-memory",
        unit: "bytes/node",
        against: |peer| peer.name == "taskflow",
        measure: memory,
    },
    Case { id: "graph-skewed", unit: "ns/task", against: any_peer, measure: skewed },
    Case { id: "graph-crowded", unit: "ns/task", against: any_peer, measure: crowded },
    Case { id: "graph-fib", unit: "ms", against: any_peer, measure: fib },
    Case { id: "graph-cholesky", unit: "GFLOP/s", against: any_peer, measure: cholesky },
    Case {
        id: "call-thread-latency",
        unit: "ns",
        against: |peer| peer.name == "crossbeam",
        measure: |options| calls(options, Thread, Latency, CHANNELS),
    },
    Case {
        id: "call-thread-rate",
        unit: "M/s",
        against: any_peer,
        measure: |options| calls(options, Thread, Rate, CHANNELS),
    },
    Case {
        id: "call-process-latency",
        unit: "ns",
        against: any_peer,
        measure: |options| calls(options, Process, Latency, TRANSPORTS),
    },
    Case {
        id: "call-process-rate",
        unit: "M/s",
        against: any_peer,
        measure: |options| calls(options, Process, Rate, TRANSPORTS),
    },
    Case {
        id: "call-process-bulk",
        unit: "GB/s",
        against: any_peer,
        measure: |options| calls(options, Process, Bulk, &["iceoryx2"]),
    },
    Case {
        id: "net-latency",
        unit: "ns",
        against: any_peer,
        measure: |options| calls(options, Node, Latency, NETWORKS),
    },
    Case {
        id: "net-rate",
        unit: "M/s",
        against: any_peer,
        measure: |options| calls(options, Node, Rate, NETWORKS),
    },
    Case {
        id: "net-bulk",
        unit: "GB/s",
        against: any_peer,
        measure: |options| calls(options, Node, Bulk, &["openmpi"]),
    },
    Case { id: "net-overlap", unit: "ms/step", against: any_peer, measure: overlap },
    Case {
        id: "board-latency",
        unit: "ns",
        against: any_peer,
        measure: |options| calls(options, Board, Latency, &["ring"]),
    },
    Case {
        id: "board-rate",
        unit: "M/s",
        against: any_peer,
        measure: |options| calls(options, Board, Rate, &["ring"]),
    },
];

fn any_peer(contender: &Contender) -> bool {
    contender.role != Role::Ours
}

fn any_library(contender: &Contender) -> bool {
    contender.role == Role::Library
}

fn rows(options: &Options, metric: Metric, pattern: Pattern, width: u32) -> Result<Findings> {
    metg::measure(options, metric, &|steps| Spec::Rows {
        pattern,
        width,
        rows: TASKS / width,
        steps,
    })
}

fn wavefront(options: &Options, metric: Metric) -> Result<Findings> {
    graph(options, options.threads.get(), metric, WAVEFRONT)
}

fn memory(options: &Options) -> Result<Findings> {
    let trial = |contender| Trial::graph(contender, options.threads.get(), Memory, WAVEFRONT);
    let trials = schedulers(options).map(|contender| (contender, trial(contender)));
    // Memory does not depend on the distance between the CPUs, and hardly varies.
    Ok(Findings { round_trip: None, ..compare(trials.collect(), 2, Duration::ZERO)? })
}

fn skewed(options: &Options) -> Result<Findings> {
    let spec = Spec::Skewed { width: 64, rows: TASKS / 64, steps: 128 };
    graph(options, options.threads.get(), Sustained, spec)
}

fn crowded(options: &Options) -> Result<Findings> {
    // A step takes four cycles, so a task takes about 2 µs.
    let spec = Spec::Rows { pattern: Stencil, width: 64, rows: TASKS / 64, steps: 1700 };
    graph(options, 8, Crowded, spec)
}

fn cholesky(options: &Options) -> Result<Findings> {
    let order = 2048;
    let metric = Throughput { operations: u64::from(order).pow(3) / 3 };
    graph(options, options.threads.get(), metric, Spec::Cholesky { order })
}

/// Measures every scheduler on one workload.
fn graph(options: &Options, threads: usize, metric: Metric, spec: Spec) -> Result<Findings> {
    heat::hold(&OneGraph { threads, metric, spec }, schedulers(options).collect())
}

fn schedulers(options: &Options) -> impl Iterator<Item = &'static Contender> {
    options.contenders().filter(|contender| contender.start.is_some())
}

struct OneGraph {
    threads: usize,
    metric: Metric,
    spec: Spec,
}

impl OneGraph {
    fn trial(&self, contender: &Contender) -> Trial {
        Trial::graph(contender, self.threads, self.metric, self.spec)
    }
}

impl Contest for OneGraph {
    fn plan(&self, contender: &Contender, _: &Samples, is_heat: bool) -> Vec<(Trial, usize)> {
        vec![(self.trial(contender), if is_heat { 1 } else { 5 })]
    }

    fn cost(&self, contender: &Contender, samples: &Samples) -> Option<f64> {
        let median = samples.quartiles(&self.trial(contender))?.median;
        Some(if matches!(self.metric, Throughput { .. }) { median.recip() } else { median })
    }

    fn outcome(&self, contender: &Contender, samples: &Samples) -> Outcome {
        outcome(samples, &self.trial(contender))
    }
}

fn fib(options: &Options) -> Result<Findings> {
    let entrants = options.contenders().filter(|contender| contender.fib.is_some());
    let trial = |contender| Trial::fib(contender, options.threads.get(), 30);
    compare(entrants.map(|contender| (contender, trial(contender))).collect(), 5, PATIENCE)
}

fn calls(options: &Options, owner: Owner, load: Load, peers: &[&str]) -> Result<Findings> {
    let trial = |contender| (contender, Trial::calls(contender, owner, load));
    compare(ours_and(options, peers).map(trial).collect(), 9, PATIENCE)
}

fn overlap(options: &Options) -> Result<Findings> {
    let trial = |contender| (contender, Trial::overlap(contender));
    compare(ours_and(options, &["lockstep"]).map(trial).collect(), 5, PATIENCE)
}

fn ours_and(options: &Options, peers: &[&str]) -> impl Iterator<Item = &'static Contender> {
    options
        .contenders()
        .filter(|entrant| entrant.role == Role::Ours || peers.contains(&entrant.name))
}

/// Takes `count` samples of each contender's trial.
fn compare(
    trials: Vec<(&'static Contender, Trial)>,
    count: usize,
    patience: Duration,
) -> Result<Findings> {
    let mut samples = Samples::default();
    samples
        .collect(patience, |_| trials.iter().map(|(_, trial)| (trial.clone(), count)).collect())?;
    let results = trials.iter().map(|(contender, trial)| (*contender, outcome(&samples, trial)));
    Ok(Findings { results: results.collect(), round_trip: samples.round_trip() })
}

fn outcome(samples: &Samples, trial: &Trial) -> Outcome {
    let why = if samples.is_declined(trial) { DECLINED } else { "not measured" };
    samples.quartiles(trial).map(Estimate::from).ok_or(why)
}

//! Choosing the grain of a graph's next plan from its earlier runs.

use super::meter::Effort;
use crate::clock::Nanos;
use crate::plan::{Grain, Plan};

/// What a manager's turn costs, and what a release to another core adds in cache misses.
const TURN: Nanos = 100;
const RELEASE: f64 = 200.0;

/// How far the tasks' time may be from a plan's before another is thought of.
const TOLERANCE: f32 = 1.3;

#[derive(Clone, Copy, Default, PartialEq)]
enum Trial {
    #[default]
    NotNeeded,
    Due,
    Made,
}

#[derive(Default)]
pub struct Tuning {
    /// The mean time of a task in the last two runs, in nanoseconds.
    timings: [Option<f32>; 2],
    /// Short tasks seem long when they wait for another core's cache, which would keep them apart
    /// for ever. So where that may be most of their time, one run is tried with them together.
    trial: Trial,
    /// What the turns that a coarser plan might have saved have cost so far.
    regret: Nanos,
}

impl Tuning {
    pub fn record(&mut self, Effort { busy, tasks, releases }: Effort) {
        if tasks == 0 {
            return;
        }
        let busy = busy as f64;
        self.timings = [Some((busy / tasks as f64) as f32), self.timings[0]];
        self.trial = match self.trial {
            Trial::NotNeeded if releases as f64 * RELEASE > busy / 2.0 => Trial::Due,
            Trial::NotNeeded => Trial::NotNeeded,
            Trial::Due | Trial::Made => Trial::Made,
        };
    }

    /// `None` if nothing is known of the tasks.
    pub fn grain(&self, estimate: Option<f32>) -> Option<Grain> {
        // The lesser timing, since a run can be slow for reasons that are not its tasks'.
        let nanos = self.timings.into_iter().flatten().reduce(f32::min).or(estimate);
        let nanos = if self.trial == Trial::Due { Some(0.0) } else { nanos };
        nanos.map(Grain::for_tasks_of)
    }

    /// Whether a plan that was made for one grain will do for a run that wants another. A coarser
    /// one is made only once the old has wasted what making it costs.
    pub fn keeps(&mut self, plan: &Plan, planned: Grain, wanted: Grain) -> bool {
        let keeps = match wanted {
            Grain::Exact => !plan.is_coarse(),
            _ if self.trial == Trial::Due => false,
            Grain::Tasks(nanos) if nanos * TOLERANCE < planned.nanos() => {
                self.regret += TURN * plan.clusters.len() as u64;
                self.regret < plan.cost()
            }
            Grain::Tasks(nanos) => nanos < planned.nanos() * TOLERANCE,
        };
        self.regret *= u64::from(keeps);
        keeps
    }
}

//! Getting a graph ready to run, and what is kept from one run of it for the next.

use std::sync::{Arc, Mutex};

use super::frame::Counters;
use super::meter::Effort;
use super::paces::SHORTEST;
use super::tuning::Tuning;
use super::{Runtime, lock};
use crate::Error;
use crate::graph::Tasks;
use crate::plan::{Grain, Plan};

/// A graph that has never been timed is planned for the arrays too, unless it has more tasks than
/// this. Then they join in if its tasks turn out long.
const FEW: usize = 1024;

/// A procedure with fewer tasks than this stays on one subsystem, and others steal from it.
const SMALL: usize = 64;

/// What it takes to open a frame.
pub struct Prepared {
    pub plan: Arc<Plan>,
    pub grain: Grain,
    pub counters: Counters,
    /// How many frames will have used the counters, this one included.
    pub round: u32,
    /// Where the frame's exit leaves things for the next, if there may be one.
    pub remains: Option<Arc<Mutex<Remains>>>,
    /// What the threads had done when it was prepared, if its exit is to time it.
    pub effort: Option<Effort>,
}

#[derive(Default)]
pub struct Remains {
    /// The counters and their round, unless the frame was planned anew.
    pub counters: Option<(Counters, u32)>,
    pub effort: Option<Effort>,
}

impl Prepared {
    /// For tasks that have been spawned at a seat, and that run once.
    pub fn once(
        runtime: &Runtime,
        tasks: &Tasks<'_>,
        seat: usize,
        is_traced: bool,
    ) -> Result<Self, Error> {
        let is_small = tasks.len() < SMALL;
        let grain = if is_small {
            Grain::Exact
        } else {
            grain(runtime, tasks, &Tuning::default(), is_traced)
        };
        let plan = runtime.plan(tasks, grain, is_small.then_some(seat))?;
        Ok(Self {
            counters: plan.counters(),
            plan: Arc::new(plan),
            grain,
            round: 1,
            remains: None,
            effort: None,
        })
    }
}

fn grain(runtime: &Runtime, tasks: &Tasks<'_>, tuning: &Tuning, is_traced: bool) -> Grain {
    // These each need to know when every single task ends.
    let is_exact = is_traced
        || tasks.can_defer
        || tasks.has_rules()
        || !runtime.has_threads
        || !runtime.can_split
        || tasks.store.is_distributed();
    match tuning.grain(tasks.estimated_nanos()) {
        _ if is_exact => Grain::Exact,
        None if tasks.store.is_spread && tasks.has_kernels => Grain::Exact,
        None if runtime.has_arrays() && tasks.has_kernels && tasks.len() <= FEW => Grain::Exact,
        Some(grain) if runtime.has_arrays() && tasks.has_kernels && grain.nanos() >= SHORTEST => {
            Grain::Exact
        }
        grain => grain.unwrap_or(Grain::UNKNOWN),
    }
}

#[derive(Default)]
pub struct Schedule {
    plan: Option<Planned>,
    tuning: Tuning,
    runs: u64,
}

struct Planned {
    plan: Arc<Plan>,
    grain: Grain,
    /// The size of the graph that it is a plan of.
    size: usize,
    /// What it assumed of the arrays' speeds.
    verdicts: Vec<bool>,
    remains: Arc<Mutex<Remains>>,
}

impl Schedule {
    /// A graph that `is_inner` is timed by its frames, and any other by its caller.
    pub fn prepare(
        &mut self,
        runtime: &Runtime,
        tasks: &Tasks<'_>,
        is_traced: bool,
        is_inner: bool,
    ) -> Result<Prepared, Error> {
        let remains = self.plan.as_ref().map(|old| std::mem::take(&mut *lock(&old.remains)));
        let Remains { mut counters, effort } = remains.unwrap_or_default();
        effort.into_iter().for_each(|effort| self.learn(effort));

        let (grain, size) = (grain(runtime, tasks, &self.tuning, is_traced), tasks.size());
        let verdicts = || {
            if runtime.has_threads && runtime.has_arrays() {
                runtime.verdicts(tasks.len())
            } else {
                Vec::new()
            }
        };
        self.plan.take_if(|old| {
            old.size != size
                || !self.tuning.keeps(&old.plan, old.grain, grain)
                || old.grain == Grain::Exact && old.verdicts != verdicts()
                || old.grain != grain
                    && grain == Grain::Exact
                    && (runtime.has_arrays() || tasks.has_rules())
        });
        let planned = match self.plan.take() {
            Some(planned) => planned,
            None => {
                counters = None;
                let (verdicts, plan) = (verdicts(), Arc::new(runtime.plan(tasks, grain, None)?));
                Planned { plan, grain, size, verdicts, remains: Arc::default() }
            }
        };
        let Planned { plan, grain, remains, .. } = self.plan.insert(planned);
        // Round 0 would make fresh counters look complete.
        let counters =
            counters.and_then(|(counters, round)| Some((counters, round.checked_add(1)?)));
        let (counters, round) = counters.unwrap_or_else(|| (plan.counters(), 1));
        // Reading other threads' meters would be much of a short round.
        self.runs += 1;
        let is_timed = is_inner && (self.runs <= 4 || self.runs.is_multiple_of(32));
        let effort = is_timed.then(|| runtime.effort_so_far());
        Ok(Prepared {
            plan: plan.clone(),
            grain: *grain,
            counters,
            round,
            remains: Some(remains.clone()),
            effort,
        })
    }

    /// Notes what the threads did for the last run.
    pub fn learn(&mut self, effort: Effort) {
        self.tuning.record(effort);
    }
}

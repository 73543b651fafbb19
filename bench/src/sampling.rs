//! Takes samples in turns, and keeps together those taken at a like distance between the CPUs.

use std::collections::{HashMap, HashSet};
use std::time::{Duration, Instant};

use crate::trial::Trial;
use crate::workload::{Digests, Spec, Workload};
use crate::{Result, probe};

/// How long a case tries for a full set of like samples before it settles for mixed ones.
pub const PATIENCE: Duration = Duration::from_secs(25);
/// Round trips within this factor of a reference count as like it.
const LIKE: f64 = 1.5;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Quartiles {
    pub low: f64,
    pub median: f64,
    pub high: f64,
}

impl Quartiles {
    pub fn of(mut values: Vec<f64>) -> Option<Self> {
        values.sort_by(f64::total_cmp);
        let last = values.len().checked_sub(1)? as f64;
        let at = |fraction: f64| {
            let rank = last * fraction;
            let (below, above) = (values[rank.floor() as usize], values[rank.ceil() as usize]);
            below + (above - below) * rank.fract()
        };
        Some(Self { low: at(0.25), median: at(0.5), high: at(0.75) })
    }
}

/// What the probe read around a set of samples.
pub struct RoundTrip {
    pub nanoseconds: Quartiles,
    /// Whether the samples were kept whatever the probe read.
    pub mixed: bool,
}

struct Sample {
    value: f64,
    /// Before and after.
    round_trips: [f64; 2],
}

#[derive(Default)]
pub struct Samples {
    taken: HashMap<Trial, Vec<Sample>>,
    /// The trials whose contenders cannot have that many workers.
    declined: HashSet<Trial>,
    digests: HashMap<Spec, Digests>,
    /// Only samples whose round trips are both like this one count. `None` admits all.
    reference: Option<f64>,
}

impl Samples {
    /// Samples in rounds until each trial that `plan` names has as many samples as it asks for.
    ///
    /// A round takes one sample of each trial that is short at the present round trip. The plan is
    /// asked again before each round, so it can follow what the samples show.
    pub fn collect(
        &mut self,
        patience: Duration,
        plan: impl Fn(&Self) -> Vec<(Trial, usize)>,
    ) -> Result<()> {
        let start = Instant::now();
        let mut latest = probe::round_trip()?;
        loop {
            self.reference = (start.elapsed() < patience).then_some(latest);
            let short = |(trial, count): &(Trial, usize)| {
                !self.is_declined(trial) && self.like(trial).count() < *count
            };
            // A set merges repeats and shuffles the round, so nobody always follows the same rival.
            let round: HashSet<_> =
                plan(self).into_iter().filter(short).map(|(trial, _)| trial).collect();
            if round.is_empty() {
                return Ok(());
            }
            for spec in round.iter().filter_map(Trial::spec) {
                self.digests.entry(spec).or_insert_with(|| Workload::new(spec).serial_digests());
            }
            latest = probe::round_trip()?;
            for trial in round {
                let value = trial.sample(trial.spec().map(|spec| self.digests[&spec]))?;
                let round_trips = [latest, probe::round_trip()?];
                latest = round_trips[1];
                if let Some(value) = value {
                    self.taken.entry(trial).or_default().push(Sample { value, round_trips });
                } else {
                    self.declined.insert(trial);
                }
            }
        }
    }

    pub fn is_declined(&self, trial: &Trial) -> bool {
        self.declined.contains(trial)
    }

    pub fn quartiles(&self, trial: &Trial) -> Option<Quartiles> {
        Quartiles::of(self.like(trial).map(|sample| sample.value).collect())
    }

    pub fn round_trip(&self) -> Option<RoundTrip> {
        let samples = self.taken.keys().flat_map(|trial| self.like(trial));
        let nanoseconds = Quartiles::of(samples.flat_map(|sample| sample.round_trips).collect())?;
        Some(RoundTrip { nanoseconds, mixed: self.reference.is_none() })
    }

    fn like(&self, trial: &Trial) -> impl Iterator<Item = &Sample> {
        self.taken.get(trial).into_iter().flatten().filter(|sample| {
            self.reference.is_none_or(|reference| {
                let band = reference / LIKE..=reference * LIKE;
                sample.round_trips.iter().all(|round_trip| band.contains(round_trip))
            })
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contenders::SERIAL;
    use crate::trial::Metric;

    #[test]
    fn quartiles_interpolate_between_ranks() {
        let quartiles = Quartiles::of(vec![40.0, 10.0, 30.0, 20.0]);
        assert_eq!(quartiles, Some(Quartiles { low: 17.5, median: 25.0, high: 32.5 }));
        assert_eq!(Quartiles::of(vec![]), None);
    }

    #[test]
    fn a_sample_counts_only_if_both_probes_are_like_the_reference() {
        let trial = Trial::graph(&SERIAL, 2, Metric::Rerun, Spec::Wavefront { side: 1 });
        let taken = [(1.0, [100.0, 120.0]), (2.0, [120.0, 480.0]), (3.0, [480.0, 450.0])]
            .map(|(value, round_trips)| Sample { value, round_trips });
        let mut samples =
            Samples { taken: [(trial.clone(), taken.into())].into(), ..Samples::default() };
        let mut median_at = |reference| {
            samples.reference = reference;
            samples.quartiles(&trial).map(|quartiles| quartiles.median)
        };
        assert_eq!(median_at(Some(110.0)), Some(1.0));
        assert_eq!(median_at(Some(470.0)), Some(3.0));
        assert_eq!(median_at(Some(250.0)), None);
        assert_eq!(median_at(None), Some(2.0));
    }
}

//! Minimum effective task granularity: the shortest task at which efficiency is still 50%.

use crate::contenders::{Contender, SERIAL};
use crate::heat::{self, Contest};
use crate::report::{DECLINED, Estimate, Findings, Outcome};
use crate::sampling::{Quartiles, Samples};
use crate::trial::{Metric, Trial};
use crate::workload::Spec;
use crate::{Options, Result};

const THRESHOLD: f64 = 0.5;
/// A curve must go on to this. One core alone hovers at the threshold, and crosses it by chance.
const SUMMIT: f64 = 0.9;
/// Body lengths double up to two to this power.
const DOUBLINGS: u32 = 15;
const SAMPLES_AT_CROSSING: usize = 7;

/// Samples for a point away from the crossing. Long bodies are dear, and vary little.
fn samples_elsewhere(steps: u32) -> usize {
    if steps <= 512 { 3 } else { 1 }
}

/// One body length on an efficiency curve.
#[derive(Clone, Copy)]
struct Point {
    steps: u32,
    /// Nanoseconds a task in the serial loop.
    body: f64,
    /// Wall nanoseconds × cores ÷ tasks.
    granularity: Quartiles,
}

/// Which quartile of each point's samples a curve is drawn through.
type Through = fn(&Quartiles) -> f64;
const MEDIAN: Through = |quartiles| quartiles.median;

impl Point {
    fn efficiency(&self, through: Through) -> f64 {
        self.body / through(&self.granularity)
    }
}

/// The points on either side of the last upward crossing of the threshold.
fn bracket(curve: &[Point], through: Through) -> Option<[Point; 2]> {
    let below = curve.iter().rposition(|point| point.efficiency(through) < THRESHOLD)?;
    Some([curve[below], *curve.get(below + 1)?])
}

/// The granularity at the last upward crossing, with efficiency linear in the body's logarithm.
fn crossing(curve: &[Point], through: Through) -> Option<f64> {
    let [below, above] = bracket(curve, through)?;
    let (from, to) = (below.efficiency(through), above.efficiency(through));
    let body = below.body * (above.body / below.body).powf((THRESHOLD - from) / (to - from));
    Some(body / THRESHOLD)
}

fn at_summit(curve: &[Point]) -> bool {
    curve.last().is_some_and(|point| point.efficiency(MEDIAN) >= SUMMIT)
}

fn estimate(curve: &[Point]) -> Outcome {
    if curve.iter().all(|point| point.efficiency(MEDIAN) < THRESHOLD) {
        return Err("never reaches 50% efficiency");
    }
    if !at_summit(curve) {
        return Err("never reaches 90% efficiency");
    }
    let median = crossing(curve, MEDIAN).ok_or("above 50% efficiency even at the shortest body")?;
    let (low, high) = (crossing(curve, |q| q.low), crossing(curve, |q| q.high));
    Ok(Estimate { median, spread: low.zip(high).map(<[f64; 2]>::from) })
}

/// The curve as far as `point` knows it, and how many samples each body length should have.
///
/// The body doubles until the summit. Then the step that holds the crossing is halved.
fn trace(point: impl Fn(u32) -> Option<Point>) -> (Vec<Point>, Vec<(u32, usize)>) {
    let (mut curve, mut wanted) = (Vec::new(), Vec::new());
    for steps in (0..=DOUBLINGS).map(|doublings| 1 << doublings) {
        wanted.push((steps, samples_elsewhere(steps)));
        let Some(point) = point(steps) else { return (curve, wanted) };
        curve.push(point);
        if at_summit(&curve) {
            break;
        }
    }
    if let Some([below, above]) = bracket(&curve, MEDIAN).filter(|_| at_summit(&curve)) {
        let middle = below.steps.midpoint(above.steps);
        wanted.extend([below.steps, middle, above.steps].map(|steps| (steps, SAMPLES_AT_CROSSING)));
        curve.extend(point(middle));
        curve.sort_by_key(|point| point.steps);
        curve.dedup_by_key(|point| point.steps);
    }
    (curve, wanted)
}

/// Finds each contender's METG. `spec` gives the workload for a body of so many steps.
pub fn measure(options: &Options, metric: Metric, spec: &dyn Fn(u32) -> Spec) -> Result<Findings> {
    let entrants = options.contenders().filter(|contender| contender.parallel);
    heat::hold(&Curves { options, metric, spec }, entrants.collect())
}

struct Curves<'a> {
    options: &'a Options,
    metric: Metric,
    spec: &'a dyn Fn(u32) -> Spec,
}

impl Curves<'_> {
    /// The serial loop's trial, and the contender's.
    fn trials(&self, contender: &Contender, steps: u32) -> [Trial; 2] {
        let (threads, spec) = (self.options.threads.get(), (self.spec)(steps));
        [(&SERIAL, Metric::Rerun), (contender, self.metric)]
            .map(|(contender, metric)| Trial::graph(contender, threads, metric, spec))
    }

    fn trace(&self, contender: &Contender, samples: &Samples) -> (Vec<Point>, Vec<(u32, usize)>) {
        let cores = self.options.threads.get() as f64;
        trace(|steps| {
            let [serial, wall] =
                self.trials(contender, steps).map(|trial| samples.quartiles(&trial));
            let Quartiles { low, median, high } = wall?;
            let granularity =
                Quartiles { low: low * cores, median: median * cores, high: high * cores };
            Some(Point { steps, body: serial?.median, granularity })
        })
    }
}

impl Contest for Curves<'_> {
    fn plan(&self, contender: &Contender, samples: &Samples, is_heat: bool) -> Vec<(Trial, usize)> {
        let wanted = self.trace(contender, samples).1.into_iter().flat_map(|(steps, count)| {
            self.trials(contender, steps).map(|trial| (trial, if is_heat { 1 } else { count }))
        });
        wanted.collect()
    }

    /// The first crossing, which one disturbed sample further up cannot move.
    fn cost(&self, contender: &Contender, samples: &Samples) -> Option<f64> {
        let (curve, _) = self.trace(contender, samples);
        Some(curve.iter().find(|point| point.efficiency(MEDIAN) >= THRESHOLD)?.granularity.median)
    }

    fn outcome(&self, contender: &Contender, samples: &Samples) -> Outcome {
        if samples.is_declined(&self.trials(contender, 1)[1]) {
            return Err(DECLINED);
        }
        let (curve, _) = self.trace(contender, samples);
        if self.options.verbose {
            print_curve(contender, &curve);
        }
        estimate(&curve)
    }
}

fn print_curve(contender: &Contender, curve: &[Point]) {
    eprintln!("{}\n   steps    body ns  granularity ns  efficiency", contender.name);
    for point in curve {
        let Point { steps, body, granularity } = point;
        let percent = 100.0 * point.efficiency(MEDIAN);
        eprintln!("{steps:8} {body:10.1} {:15.1} {percent:10.1}%", granularity.median);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A point whose body takes 105 ns a step, which divides exactly by the efficiencies below.
    fn point(steps: u32, efficiency: f64) -> Point {
        let body = 105.0 * f64::from(steps);
        let median = body / efficiency;
        Point { steps, body, granularity: Quartiles { low: median, median, high: median } }
    }

    /// Bodies grow fourfold, so that halfway between two is twice the first.
    fn curve(efficiencies: &[f64]) -> Vec<Point> {
        (0..).zip(efficiencies).map(|(i, &efficiency)| point(4_u32.pow(i), efficiency)).collect()
    }

    fn metg(efficiencies: &[f64]) -> std::result::Result<f64, &'static str> {
        estimate(&curve(efficiencies)).map(|estimate| estimate.median)
    }

    #[test]
    fn the_crossing_is_interpolated() {
        assert_eq!(metg(&[0.25, 0.75, 1.0]), Ok(420.0));
        assert_eq!(metg(&[0.25, 0.5, 1.0]), Ok(840.0));
    }

    #[test]
    fn the_last_upward_crossing_counts() {
        assert_eq!(metg(&[0.25, 0.625, 0.375, 0.625, 1.0]), Ok(6720.0));
    }

    #[test]
    fn a_curve_that_misses_a_threshold_has_no_figure() {
        assert_eq!(metg(&[0.25, 0.75, 0.875]), Err("never reaches 90% efficiency"));
        assert_eq!(metg(&[0.25, 0.375]), Err("never reaches 50% efficiency"));
        assert_eq!(metg(&[0.75, 1.0]), Err("above 50% efficiency even at the shortest body"));
    }

    #[test]
    fn the_spread_is_where_the_quartile_curves_cross() {
        let mut curve = curve(&[0.25, 0.5, 0.75, 1.0]);
        curve[1].granularity = Quartiles { low: 560.0, median: 840.0, high: 1680.0 };
        assert_eq!(estimate(&curve), Ok(Estimate { median: 840.0, spread: Some([420.0, 1680.0]) }));
    }

    #[test]
    fn tracing_stops_at_the_summit_and_refines_the_crossing() {
        let efficiency = |steps: u32| f64::from(steps) / 7.0;
        let (curve, wanted) = trace(|steps| Some(point(steps, efficiency(steps))));
        assert_eq!(curve.iter().map(|point| point.steps).collect::<Vec<_>>(), [1, 2, 3, 4, 8]);
        assert_eq!(wanted, [(1, 3), (2, 3), (4, 3), (8, 3), (2, 7), (3, 7), (4, 7)]);
    }

    #[test]
    fn tracing_asks_for_one_unmeasured_length_at_a_time() {
        let (_, wanted) = trace(|steps| (steps < 4).then(|| point(steps, 0.25)));
        assert_eq!(wanted, [(1, 3), (2, 3), (4, 3)]);
    }
}

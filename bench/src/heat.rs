//! A quick first round, so that peers far behind do not take most of a case's time.

use std::time::Duration;

use crate::Result;
use crate::contenders::{Contender, Role};
use crate::report::{Estimate, Findings, Outcome};
use crate::sampling::{PATIENCE, Samples};
use crate::trial::Trial;

/// A peer that costs this many times what the best library does keeps its figure from the heat.
const FAR_BEHIND: f64 = 4.0;

/// How a case samples and judges each contender.
pub trait Contest {
    /// The trials that it needs next, and how many samples of each.
    fn plan(&self, contender: &Contender, samples: &Samples, is_heat: bool) -> Vec<(Trial, usize)>;
    /// Less is better. `None` if nothing is known.
    fn cost(&self, contender: &Contender, samples: &Samples) -> Option<f64>;
    fn outcome(&self, contender: &Contender, samples: &Samples) -> Outcome;
}

/// Samples everyone briefly, whatever the round trip, and then the finalists in full.
pub fn hold(contest: &dyn Contest, entrants: Vec<&'static Contender>) -> Result<Findings> {
    let plan = |entrants: &[&Contender], samples: &Samples, is_heat| {
        entrants.iter().flat_map(|entrant| contest.plan(entrant, samples, is_heat)).collect()
    };
    let mut samples = Samples::default();
    samples.collect(Duration::ZERO, |samples| plan(&entrants, samples, true))?;

    let finalists = finalists(&entrants, |entrant| contest.cost(entrant, &samples));
    let settle = |entrant: &&Contender| {
        let is_finalist = finalists.iter().any(|finalist| finalist.name == entrant.name);
        let without_spread = |estimate| Estimate { spread: None, ..estimate };
        (!is_finalist).then(|| contest.outcome(entrant, &samples).map(without_spread))
    };
    let settled: Vec<_> = entrants.iter().map(settle).collect();

    samples.collect(PATIENCE, |samples| plan(&finalists, samples, false))?;
    let results = entrants.into_iter().zip(settled).map(|(entrant, settled)| {
        (entrant, settled.unwrap_or_else(|| contest.outcome(entrant, &samples)))
    });
    Ok(Findings { results: results.collect(), round_trip: samples.round_trip() })
}

/// The bar is set by a library, because some cases compare with those alone.
fn finalists<'a>(
    entrants: &[&'a Contender],
    cost: impl Fn(&Contender) -> Option<f64>,
) -> Vec<&'a Contender> {
    let libraries = entrants.iter().filter(|entrant| entrant.role == Role::Library);
    let best = libraries.filter_map(|library| cost(library)).fold(f64::INFINITY, f64::min);
    let is_close = |entrant| cost(entrant).is_some_and(|cost| cost <= best * FAR_BEHIND);
    entrants
        .iter()
        .copied()
        .filter(|entrant| entrant.role == Role::Ours || is_close(entrant))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contenders::named;

    fn names(costs: &[(&str, Option<f64>)]) -> Vec<&'static str> {
        let entrants: Vec<_> = costs.iter().map(|(name, _)| named(name).unwrap()).collect();
        let cost = |entrant: &Contender| costs.iter().find(|(name, _)| *name == entrant.name)?.1;
        finalists(&entrants, cost).iter().map(|finalist| finalist.name).collect()
    }

    #[test]
    fn only_peers_far_behind_the_best_library_drop_out() {
        let costs = [
            ("codelet", Some(900.0)),
            ("rayon", Some(1.0)),
            ("taskflow", Some(10.0)),
            ("onetbb", Some(39.0)),
            ("openmp-gcc", Some(41.0)),
            ("starpu", None),
        ];
        assert_eq!(names(&costs), ["codelet", "rayon", "taskflow", "onetbb"]);
        assert_eq!(names(&costs[..2]), ["codelet", "rayon"]);
    }
}

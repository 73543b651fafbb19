//! A case's findings, as JSON or as a table.

use serde_json::{Map, Value, json};

use crate::cases::Case;
use crate::contenders::{Contender, Role};
use crate::sampling::{Quartiles, RoundTrip};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimate {
    pub median: f64,
    /// The lower and upper quartile.
    pub spread: Option<[f64; 2]>,
}

/// A contender's figure, or why it has none.
pub type Outcome = Result<Estimate, &'static str>;

pub const DECLINED: &str = "cannot have that many workers";

pub struct Findings {
    pub results: Vec<(&'static Contender, Outcome)>,
    pub round_trip: Option<RoundTrip>,
}

struct Verdict {
    ours: Option<f64>,
    peer: Option<(&'static str, f64)>,
    ratio: Option<f64>,
}

impl Verdict {
    fn new(case: &Case, findings: &Findings) -> Self {
        let cost = |median: f64| if case.is_rate() { median.recip() } else { median };
        let best = |among: fn(&Contender) -> bool| {
            let entrants = findings.results.iter().filter(|(contender, _)| among(contender));
            entrants
                .filter_map(|(contender, outcome)| Some((contender.name, outcome.ok()?.median)))
                .min_by(|a, b| cost(a.1).total_cmp(&cost(b.1)))
        };
        let ours = best(|contender| contender.role == Role::Ours).map(|(_, median)| median);
        let peer = best(case.against);
        let ratio = ours.zip(peer).map(|(ours, (_, peer))| cost(peer) / cost(ours));
        Self { ours, peer, ratio }
    }
}

/// One line. What could not be measured is `null`.
pub fn json(case: &Case, findings: &Findings) -> String {
    let verdict = Verdict::new(case, findings);
    let rounded = |value: f64| (value * 1e3).round() / 1e3;
    let figure = |Estimate { median, spread }| {
        let spread = spread.map(|ends| ends.map(rounded));
        json!({"median": rounded(median), "spread": spread})
    };
    let contenders = findings.results.iter().map(|(contender, outcome)| {
        (contender.name.to_owned(), outcome.map_or_else(|why| json!({"no_figure": why}), figure))
    });
    let probe = findings.round_trip.as_ref().map(|RoundTrip { nanoseconds, mixed }| {
        let mut probe = figure((*nanoseconds).into());
        probe["mixed"] = Value::Bool(*mixed);
        probe
    });
    let line = json!({
        "id": case.id,
        "ours": verdict.ours.map(rounded),
        "peer": verdict.peer.map(|(_, median)| rounded(median)),
        "peer_name": verdict.peer.map(|(name, _)| name),
        "unit": case.unit,
        "ratio": verdict.ratio.map(rounded),
        "contenders": contenders.collect::<Map<_, _>>(),
        "round_trip_ns": probe,
    });
    line.to_string()
}

pub fn table(case: &Case, findings: &Findings) -> String {
    let verdict = Verdict::new(case, findings);
    let mut lines = vec![match verdict.ratio.zip(verdict.peer) {
        Some((ratio, (peer, _))) => format!("{}: ratio {ratio:.2} against {peer}", case.id),
        None => format!("{}: no ratio", case.id),
    }];
    let row = |name: &str, text: String| format!("  {name:<20}{text}");
    for (contender, outcome) in &findings.results {
        let text = outcome.map_or_else(String::from, |estimate| estimate.show(case.unit));
        let compared = contender.role == Role::Ours || (case.against)(contender);
        lines.push(row(contender.name, text + if compared { "" } else { ", not compared" }));
    }
    if let Some(RoundTrip { nanoseconds, mixed }) = findings.round_trip {
        let text = Estimate::from(nanoseconds).show("ns");
        lines.push(row("round trip", text + if mixed { ", mixed" } else { "" }));
    }
    lines.join("\n") + "\n"
}

impl Estimate {
    fn show(&self, unit: &str) -> String {
        let spread = self.spread.map(|[low, high]| format!(" ({low:.1} to {high:.1})"));
        format!("{:9.1} {unit}{}", self.median, spread.unwrap_or_default())
    }
}

impl From<Quartiles> for Estimate {
    fn from(Quartiles { low, median, high }: Quartiles) -> Self {
        Self { median, spread: Some([low, high]) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cases::CASES;
    use crate::contenders::named;

    /// The values of `ours`, `peer`, `peer_name` and `ratio`.
    fn verdict(id: &str, ours: Result<f64, &'static str>) -> Value {
        let medians =
            [("codelet", ours), ("rayon", Ok(20.0)), ("taskflow", Ok(30.0)), ("onetbb", Err("no"))];
        let results = medians.map(|(name, median)| {
            (named(name).unwrap(), median.map(|median| Estimate { median, spread: None }))
        });
        let case = CASES.iter().find(|case| case.id == id).unwrap();
        let line = json(case, &Findings { results: results.into(), round_trip: None });
        let line: Value = serde_json::from_str(&line).unwrap();
        json!([line["ours"], line["peer"], line["peer_name"], line["ratio"]])
    }

    #[test]
    fn rayon_counts_among_all_but_not_among_libraries() {
        assert_eq!(verdict("metg-rerun-fft64", Ok(10.0)), json!([10.0, 20.0, "rayon", 2.0]));
        assert_eq!(verdict("metg-once-random64", Ok(10.0)), json!([10.0, 30.0, "taskflow", 3.0]));
    }

    #[test]
    fn the_best_rate_is_the_highest() {
        assert_eq!(verdict("call-thread-rate", Ok(60.0)), json!([60.0, 30.0, "taskflow", 2.0]));
    }

    #[test]
    fn a_missing_figure_leaves_no_ratio() {
        assert_eq!(verdict("metg-rerun-fft64", Err("no")), json!([null, 20.0, "rayon", null]));
    }
}

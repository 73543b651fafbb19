//! Times each way of using codelet at two sizes, to find what is slow or grows faster than the job.

mod calls;
mod graphs;

use std::env;
use std::process::{Command, Stdio};
use std::time::Instant;

use codelet::Universe;
use codelet_bench_calls::machine::exit_if_hung;
use codelet_bench_counter::Counter;

use crate::Result;
use crate::trial::status_bytes;
use graphs::{add, bump, copy, number, total};

codelet::image!(Counter, add, bump, copy, number, total);

/// Does so many items, and fails unless the result is right.
type Work = fn(&Universe, usize) -> Result<()>;

/// The name, the placement, the larger number of items, and the work.
const CASES: &[(&str, &str, usize, Work)] = &[
    ("closures-apart", "threads:2", 10_000_000, graphs::closures_apart),
    ("closures-chain", "threads:2", 1_000_000, graphs::closures_in_a_chain),
    ("closures-fan", "threads:2", 100_000, graphs::fan_out_and_in),
    ("kernels-chains", "threads:2", 1_000_000, graphs::kernels_in_chains),
    ("kernels-readers", "threads:2", 100_000, graphs::readers_of_one_buffer),
    ("kernels-process", "process:1", 100_000, graphs::kernels_in_chains),
    ("kernels-mixed", "threads:1,process:1", 100_000, graphs::kernels_in_chains),
    ("instances", "threads:2", 100_000, graphs::instances),
    ("loop-rounds", "threads:2", 100_000, graphs::loop_rounds),
    ("stream-items", "threads:2", 100_000, graphs::stream_items),
    ("tiny-runs", "threads:2", 100_000, graphs::tiny_runs),
    ("objects-thread", "threads:1", 1_000_000, calls::objects),
    ("objects-process", "process:1", 1_000_000, calls::objects),
    ("await-thread", "threads:1", 100_000, calls::awaited),
    ("await-process", "process:1", 100_000, calls::awaited),
    ("then-thread", "threads:1", 100_000, calls::continued),
    ("then-process", "process:1", 100_000, calls::continued),
    ("busy-machine-thread", "threads:1", 20_000, calls::beside_busy_threads),
    ("busy-machine-process", "process:1", 20_000, calls::beside_busy_threads),
    ("start-threads", "threads:1", 200, |_, times| start_and_stop("threads:2", times)),
    ("start-process", "threads:1", 50, |_, times| start_and_stop("process:2", times)),
];

const SAMPLES: usize = 3;

fn start_and_stop(placement: &str, times: usize) -> Result<()> {
    Ok((0..times).try_for_each(|_| Universe::start(&IMAGE, placement.parse()?).map(drop))?)
}

fn check<T: PartialEq + std::fmt::Debug>(found: T, expected: T) -> Result<()> {
    if found == expected { Ok(()) } else { Err(format!("{found:?} is not {expected:?}").into()) }
}

pub fn report(prefixes: &[String]) -> Result<()> {
    println!(
        "{:22}{:>10}{:>14}{:>14}{:>9}{:>12}",
        "case", "items", "ns, a tenth", "ns, all", "growth", "bytes, all"
    );
    let is_chosen =
        |name: &str| prefixes.is_empty() || prefixes.iter().any(|it| name.starts_with(it));
    for &(name, _, items, _) in CASES.iter().filter(|case| is_chosen(case.0)) {
        let ([small, _], [large, bytes]) = (median(name, items / 10)?, median(name, items)?);
        let growth = 10.0 * large / small;
        println!("{name:22}{items:>10}{small:>14.0}{large:>14.0}{growth:>9.1}{bytes:>12.0}");
    }
    Ok(())
}

/// Nanoseconds and bytes an item, from the sample with the median time.
fn median(name: &str, items: usize) -> Result<[f64; 2]> {
    let sample = |_| {
        let mut child = Command::new(env::current_exe()?);
        child.arg("--wide-trial").arg(serde_json::to_string(&(name, items))?);
        let output = child.stderr(Stdio::inherit()).output()?;
        serde_json::from_slice(&output.stdout).map_err(|_| format!("{name} failed").into())
    };
    let mut samples = (0..SAMPLES).map(sample).collect::<Result<Vec<[f64; 2]>>>()?;
    samples.sort_by(|one, other| one[0].total_cmp(&other[0]));
    Ok(samples[SAMPLES / 2])
}

/// The child's side of a sample.
pub fn serve(request: &str) -> Result<()> {
    let (name, items): (&str, usize) = serde_json::from_str(request)?;
    let (_, placement, _, work) = CASES.iter().find(|case| case.0 == name).ok_or("no such case")?;
    let universe = Universe::start(&IMAGE, placement.parse()?)?;
    exit_if_hung();
    let (before, start) = (status_bytes("VmRSS:")?, Instant::now());
    work(&universe, items)?;
    let totals = [start.elapsed().as_nanos() as f64, status_bytes("VmHWM:")? - before];
    println!("{}", serde_json::to_string(&totals.map(|total| total / items as f64))?);
    Ok(())
}

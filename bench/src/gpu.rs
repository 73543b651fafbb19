//! The cases on a GPU: a stencil, beside CUDA's own launches and graphs. A process takes a GPU half
//! a second to start, so each contender takes all its samples in one.

use std::process::Command;
use std::time::{Duration, Instant};

use codelet::Universe;
use codelet_bench_stencil::{IMAGE, cell};

use crate::contenders::{Contender, Role, built};
use crate::metg::{self, Point};
use crate::report::{Findings, Outcome};
use crate::sampling::Quartiles;
use crate::{Options, Result};

/// Two kinds of launch for each row, and a graph with a node for each task.
const PEERS: [&str; 3] = ["cuda-stream", "cuda-graph", "cuda-task-graph"];

/// Its width, and its rows.
#[derive(Clone, Copy)]
pub struct Stencil(pub usize, pub usize);

/// The sum of the last row, and the nanoseconds of each run.
type Runs = (u32, Vec<f64>);

impl Stencil {
    fn above(self, column: usize) -> std::ops::Range<usize> {
        column.saturating_sub(1)..self.0.min(column + 2)
    }

    fn serial_sum(self, steps: u32) -> u32 {
        let mut row = Vec::from_iter(0..self.0 as u32);
        for _ in 0..self.1 {
            let above = row.clone();
            (0..self.0)
                .for_each(|column| cell(steps, &above[self.above(column)], &mut row[column..]));
        }
        row.into_iter().fold(0, u32::wrapping_add)
    }

    fn ours(self, universe: &Universe, steps: u32) -> Result<Runs> {
        let (Self(width, rows), mut graph) = (self, universe.graph());
        let items = (0..width as u32).chain(std::iter::repeat_n(0, width * rows));
        let grid = graph.grid(items.collect(), width);
        for (row, column) in (0..rows * width).map(|task| (task / width, task % width)) {
            let (above, own) =
                (grid.row(row).range(self.above(column)), grid.row(row + 1).range(column..=column));
            graph.add(cell::task(steps, above, own));
        }
        let (mut times, mut total) = (Vec::new(), Duration::ZERO);
        while times.len() < 5 || total < Duration::from_millis(40) {
            let start = Instant::now();
            graph.run()?;
            times.push(start.elapsed());
            total += times[times.len() - 1];
        }
        let sum =
            graph.get(grid.row(rows)).iter().fold(0, |sum: u32, &item| sum.wrapping_add(item));
        Ok((sum, times.iter().map(|time| time.as_nanos() as f64).collect()))
    }

    fn peer(self, name: &str, lengths: &[u32]) -> Result<Vec<Runs>> {
        let mut peer = Command::new(built("cuda")?);
        peer.arg(name).args([self.0, self.1].map(|size| size.to_string()));
        let output = peer.args(lengths.iter().map(u32::to_string)).output()?;
        if !output.status.success() {
            return Err(format!("{name}: {}", String::from_utf8_lossy(&output.stderr)).into());
        }
        let read = |line: &str| {
            let mut numbers = line.split(' ');
            Ok((
                numbers.next().unwrap_or_default().parse()?,
                numbers.map(str::parse).collect::<std::result::Result<_, _>>()?,
            ))
        };
        String::from_utf8(output.stdout)?.lines().map(read).collect()
    }

    /// The nanoseconds that a row takes, for each length of body.
    fn measure(self, contender: &Contender, lengths: &[u32]) -> Result<Vec<Quartiles>> {
        let runs = if contender.role == Role::Ours {
            let universe = Universe::start(
                &IMAGE,
                format!("cuda={}", built("stencil.ptx")?.display()).parse()?,
            )?;
            lengths.iter().map(|&steps| self.ours(&universe, steps)).collect::<Result<_>>()?
        } else {
            self.peer(contender.name, lengths)?
        };
        let check = |(&steps, (sum, times)): (&u32, Runs)| {
            // The first two warm up.
            let times =
                Quartiles::of(times.iter().skip(2).map(|time| time / self.1 as f64).collect());
            let wrong =
                || format!("{} gave a wrong result with {steps} steps", contender.name).into();
            times.filter(|_| sum == self.serial_sum(steps)).ok_or_else(wrong)
        };
        lengths.iter().zip(runs).map(check).collect()
    }
}

fn compare(options: &Options, outcome: impl Fn(&Contender) -> Result<Outcome>) -> Result<Findings> {
    let entrants =
        options.contenders().filter(|it| it.role == Role::Ours || PEERS.contains(&it.name));
    let results = entrants.map(|contender| Ok((contender, outcome(contender)?)));
    Ok(Findings { results: results.collect::<Result<_>>()?, round_trip: None })
}

/// The time for each row of empty tasks.
pub fn rows(options: &Options, stencil: Stencil) -> Result<Findings> {
    compare(options, |contender| Ok(Ok(stencil.measure(contender, &[0])?[0].into())))
}

pub fn metg(options: &Options, stencil: Stencil) -> Result<Findings> {
    // A lone long task gives the time of a step.
    const LONG: u32 = 1 << 20;
    let stream = crate::contenders::named(PEERS[0]).expect("it is listed");
    let step = Stencil(1, 1).measure(stream, &[LONG])?[0].median / f64::from(LONG);
    let lengths = Vec::from_iter((3..14).flat_map(|power| [2 << power, 3 << power]));
    compare(options, |contender| {
        // Its every run takes so long that the shorter bodies would only cost time.
        let lengths = if contender.name == PEERS[2] {
            &[1 << 12, 1 << 14, 1 << 16, 1 << 18][..]
        } else {
            &lengths
        };
        let points = lengths.iter().zip(stencil.measure(contender, lengths)?);
        let curve = points.map(|(&steps, granularity)| Point {
            steps,
            body: step * f64::from(steps),
            granularity,
        });
        let curve = Vec::from_iter(curve);
        if options.verbose {
            metg::print_curve(contender, &curve);
        }
        Ok(metg::estimate(&curve))
    })
}

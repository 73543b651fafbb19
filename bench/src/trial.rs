//! One sample of one contender, taken in a process of its own.
//!
//! So no contender's idle threads or used heap can touch another's figures.

use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};
use std::{env, fs};

use codelet_bench_calls::machine::{exit_if_hung, two_cpus};
use codelet_bench_calls::timing::Load;
use rustix::thread::{CpuSet, sched_setaffinity};
use serde::{Deserialize, Serialize};

use crate::contenders::ours_calls::{self, Owner};
use crate::contenders::{self, Contender, Graph, Role, Scheduler, fib};
use crate::sampling::Quartiles;
use crate::workload::{Digests, Spec, Workload};
use crate::{Result, overlap};

const RERUN_WARM_UPS: usize = 3;
/// Wakes the pool and warms the allocator. No graph survives it.
const ONCE_WARM_UPS: usize = 1;
/// No further warm-up starts after this, which only the slowest runs reach.
const WARM_UP_LIMIT: Duration = Duration::from_millis(300);
/// A sample is the median of as many runs as it takes to fill this time.
const TIMED_SPAN: Duration = Duration::from_millis(5);
/// The same, where runs differ from each other: by design, or by the kernel's time slices.
const LONG_SPAN: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Metric {
    /// Wall nanoseconds a task, to run a prebuilt graph.
    Rerun,
    /// Wall nanoseconds a task, to build, run and free a graph.
    Once,
    /// Peak resident bytes a task, to build and run a graph.
    Memory,
    /// As `Rerun`, over more runs.
    Sustained,
    /// As `Sustained`, with all the workers on two CPUs.
    Crowded,
    /// As `Sustained`, in GFLOP/s, for a run of so many operations.
    Throughput { operations: u64 },
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Trial {
    contender: String,
    job: Job,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
enum Job {
    Graph { threads: usize, metric: Metric, spec: Spec },
    Fib { threads: usize, n: u32 },
    Calls { owner: Owner, load: Load },
    Overlap,
}

/// The child's side of [`Trial::sample`].
pub fn serve(request: &str) -> Result<()> {
    let (trial, expected): (Trial, Option<Digests>) = serde_json::from_str(request)?;
    exit_if_hung();
    println!("{}", serde_json::to_string(&trial.sample_here(expected)?)?);
    Ok(())
}

impl Trial {
    pub fn graph(contender: &Contender, threads: usize, metric: Metric, spec: Spec) -> Self {
        Self { contender: contender.name.into(), job: Job::Graph { threads, metric, spec } }
    }

    pub fn fib(contender: &Contender, threads: usize, n: u32) -> Self {
        Self { contender: contender.name.into(), job: Job::Fib { threads, n } }
    }

    pub fn calls(contender: &Contender, owner: Owner, load: Load) -> Self {
        Self { contender: contender.name.into(), job: Job::Calls { owner, load } }
    }

    pub fn overlap(contender: &Contender) -> Self {
        Self { contender: contender.name.into(), job: Job::Overlap }
    }

    /// The graph whose digests a sample needs, if it runs one.
    pub fn spec(&self) -> Option<Spec> {
        match self.job {
            Job::Graph { spec, .. } => Some(spec),
            Job::Fib { .. } | Job::Calls { .. } | Job::Overlap => None,
        }
    }

    /// `None` if the contender cannot have that many workers.
    pub fn sample(&self, expected: Option<Digests>) -> Result<Option<f64>> {
        let request = serde_json::to_string(&(self, expected))?;
        let mut child = Command::new(env::current_exe()?);
        let output = child.args(["--trial", &request]).stderr(Stdio::inherit()).output()?;
        if !output.status.success() {
            let (name, status) = (&self.contender, output.status);
            return Err(format!("{name} failed ({status}); repeat with --trial '{request}'").into());
        }
        Ok(serde_json::from_slice(&output.stdout)?)
    }

    fn sample_here(&self, expected: Option<Digests>) -> Result<Option<f64>> {
        let contender = contenders::named(&self.contender).ok_or("no such contender")?;
        match self.job {
            Job::Graph { threads, metric, spec } => {
                let start = contender.start.ok_or("this contender runs no graphs")?;
                let expected = expected.ok_or("a graph needs its digests")?;
                let workload = Workload::new(spec);
                if metric == Metric::Crowded {
                    keep_to_two_cpus()?;
                }
                let mut figure = None;
                start(threads, &mut |scheduler| {
                    figure = Some(metric.measure(scheduler, &workload, &expected));
                })?;
                figure.transpose()
            }
            Job::Fib { threads, n } => {
                let start = contender.fib.ok_or("this contender has no recursion")?;
                start(threads, &|fib| fib_milliseconds(fib, n)).map(Some)
            }
            Job::Calls { owner, load } if contender.role == Role::Ours => {
                ours_calls::measure(owner, load).map(Some)
            }
            Job::Overlap => overlap::measure(contender.role == Role::Ours).map(Some),
            Job::Calls { owner, load } => {
                let program = contenders::built("release")?.join(contender.name);
                let arguments = [format!("{load:?}"), format!("{owner:?}")];
                let cause = Command::new(&program).args(arguments).exec();
                Err(format!("cannot run {program:?}: {cause}").into())
            }
        }
    }
}

impl Metric {
    fn measure(
        self,
        scheduler: &dyn Scheduler,
        workload: &Workload,
        expected: &Digests,
    ) -> Result<f64> {
        let tasks = workload.shape.tasks().len() as f64;
        let time = |warm_ups, span, graph: &mut dyn Graph| {
            median_time(warm_ups, span, |run| checked_time(workload, expected, run, graph))
        };
        let rerun = |span| time(RERUN_WARM_UPS, span, &mut *scheduler.build(workload));
        let mut once = || scheduler.build(workload).run();
        Ok(match self {
            Self::Rerun => rerun(TIMED_SPAN)? / tasks,
            Self::Sustained | Self::Crowded => rerun(LONG_SPAN)? / tasks,
            Self::Throughput { operations } => operations as f64 / rerun(LONG_SPAN)?,
            Self::Once => time(ONCE_WARM_UPS, TIMED_SPAN, &mut once)? / tasks,
            Self::Memory => {
                let before = status_bytes("VmRSS:")?;
                checked_time(workload, expected, 0, &mut once)?;
                (status_bytes("VmHWM:")? - before) / tasks
            }
        })
    }
}

fn fib_milliseconds(fib: &dyn Fn(u32) -> Result<u64>, n: u32) -> Result<f64> {
    let expected = fib::serial(n);
    let nanoseconds = median_time(ONCE_WARM_UPS, LONG_SPAN, |_| {
        let start = Instant::now();
        let (found, time) = (fib(n)?, start.elapsed());
        if found != expected {
            return Err(format!("fib({n}) is {expected}, not {found}").into());
        }
        Ok(time)
    })?;
    Ok(nanoseconds / 1e6)
}

/// Nanoseconds for a run. `timed` takes the run's number.
fn median_time(
    warm_ups: usize,
    span: Duration,
    timed: impl FnMut(usize) -> Result<Duration>,
) -> Result<f64> {
    let (mut runs, start) = ((0..).map(timed), Instant::now());
    for warm_up in runs.by_ref().take(warm_ups) {
        warm_up?;
        if start.elapsed() > WARM_UP_LIMIT {
            break;
        }
    }
    let (mut times, start) = (Vec::new(), Instant::now());
    for time in runs {
        times.push(time?.as_nanos() as f64);
        if start.elapsed() >= span {
            break;
        }
    }
    Ok(Quartiles::of(times).ok_or("no run was timed")?.median)
}

fn checked_time(
    workload: &Workload,
    expected: &Digests,
    run: usize,
    graph: &mut dyn Graph,
) -> Result<Duration> {
    let checked = workload.checked(run, expected, graph, |graph| {
        let start = Instant::now();
        graph.run().map(|()| start.elapsed())
    });
    checked.ok_or_else(|| format!("the outputs of run {run} differ from a serial run's"))?
}

/// Applies to this thread, and to those that it goes on to start.
fn keep_to_two_cpus() -> Result<()> {
    let mut cpus = CpuSet::new();
    two_cpus()?.into_iter().for_each(|cpu| cpus.set(cpu));
    Ok(sched_setaffinity(None, &cpus)?)
}

pub fn status_bytes(field: &str) -> Result<f64> {
    let status = fs::read_to_string("/proc/self/status")?;
    let value = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
    Ok(value.ok_or_else(|| format!("no {field} in /proc/self/status"))?.trim().parse::<f64>()?
        * 1024.0)
}

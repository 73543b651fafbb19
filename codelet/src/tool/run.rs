//! `codelet run`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use codelet::cli::{Failure, Options};
use codelet::{Buffers, Graph, Report, Universe};
use codelet_core::kernel::Fingerprint;
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::flow::wired::{Builder, Node};
use super::flow::{Flow, Saved, parse_pair};
use super::graph_file::{self, Excerpt, GraphFile, Wiring};
use super::image::Image;
use crate::stock::{IMAGE, stock};

pub const EXAMPLES: &str = "\
Examples:
  codelet run build.dot
  codelet run tasks.stg --on threads:1,qemu-riscv64:4 --grain 1ms --json
  codelet run tasks.stg --report run.html
  codelet run filter.dot --image firmware.elf --in x=signal.npy --out y=smooth.npy";

#[derive(clap::Args)]
pub struct Arguments {
    /// The graph: .dot, .gv or .stg
    file: PathBuf,

    #[command(flatten)]
    options: Options,

    /// Whose kernels the nodes name: a program, firmware, or a package's directory [default: .]
    #[arg(long)]
    image: Option<PathBuf>,

    /// Fill a buffer from a raw or .npy file
    #[arg(long = "in", value_name = "NAME=FILE", value_parser = parse_pair)]
    inputs: Vec<(String, PathBuf)>,

    /// Save a buffer, as .npy if the file's name ends so
    #[arg(long = "out", value_name = "NAME=FILE", value_parser = parse_pair)]
    outputs: Vec<(String, PathBuf)>,

    /// How long the mean stock task computes, in ns, us, ms or s
    #[arg(long, value_name = "TIME", default_value = "10us", value_parser = parse_time)]
    grain: Duration,

    /// Run the graph this many times, and report the median of the last 1000
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u64).range(1..))]
    repeat: u64,
}

fn parse_time(text: &str) -> Result<Duration, &'static str> {
    let number = text.trim_end().trim_end_matches(char::is_alphabetic);
    let per_second = match (number.trim().parse::<f64>(), text[number.len()..].trim()) {
        (Ok(number), "ns") => Some(number / 1e9),
        (Ok(number), "us" | "µs" | "μs") => Some(number / 1e6),
        (Ok(number), "ms") => Some(number / 1e3),
        (Ok(number), "s") | (Ok(number @ 0.0), "") => Some(number),
        _ => None,
    };
    let time = per_second.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    time.ok_or("expected a time with its unit, such as 500ns, 10us, 1.5ms or 2s")
}

#[derive(Serialize)]
struct Summary {
    tasks: usize,
    edges: usize,
    #[serde(serialize_with = "without_needless_point")]
    critical_path: f64,
    checksum: String,
    runs: u64,
    #[serde(flatten)]
    report: Report,
    /// The sum of all costs.
    #[serde(skip)]
    work: f64,
}

fn without_needless_point<S: Serializer>(number: &f64, out: S) -> Result<S::Ok, S::Error> {
    let is_whole = number.fract() == 0.0 && *number < (1_u64 << 53) as f64;
    if is_whole { out.serialize_u64(*number as u64) } else { out.serialize_f64(*number) }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { tasks, edges, critical_path, checksum, runs, report, work } = self;
        writeln!(f, "graph          {tasks} tasks, {edges} edges")?;
        write!(f, "critical path  {critical_path}")?;
        if *critical_path > 0.0 {
            write!(f, ", so at most {:.1} units can be kept busy", work / critical_path)?;
        }
        writeln!(f, "\nchecksum       {checksum}")?;
        write_times(f, *runs, report)
    }
}

/// That of a graph that names kernels.
#[derive(Serialize)]
struct Results {
    tasks: usize,
    /// What each task returned, if anything.
    results: BTreeMap<String, Value>,
    runs: u64,
    #[serde(flatten)]
    report: Report,
}

impl fmt::Display for Results {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "graph          {} tasks", self.tasks)?;
        for (task, value) in &self.results {
            writeln!(f, "result         {} = {value}", Excerpt::of(task))?;
        }
        write_times(f, self.runs, &self.report)
    }
}

fn write_times(f: &mut fmt::Formatter<'_>, runs: u64, report: &Report) -> fmt::Result {
    write!(f, "time           {:.2?}", Duration::from_secs_f64(report.seconds))?;
    if runs > 1 {
        write!(f, ", the median of {} runs", runs.min(1000))?;
    }
    write!(f, "\n\n{report}")
}

pub fn run(arguments: &Arguments) -> Result<(), Failure> {
    let Arguments { file: path, options, image, inputs, outputs, grain, repeat } = arguments;
    return_freed_memory();
    let file = graph_file::read(path).map_err(Failure::bad_input)?;
    if let Some(wiring) = &file.wiring {
        return run_kernels(arguments, &file, wiring);
    }
    if image.is_some() || !inputs.is_empty() || !outputs.is_empty() {
        let cause = "no node has a `kernel`, so `--image`, `--in` and `--out` mean nothing".into();
        return Err(Failure::bad_input(graph_file::refusal(path, None, cause)));
    }
    let (tasks, edges, critical_path) = (file.len(), file.edges(), file.critical_path());
    let work = file.costs.iter().sum();

    let universe = Universe::start(&IMAGE, options.on.clone())?;
    let mut graph = universe.graph();
    let values = build(&mut graph, file, *grain, work);
    // Values left from an earlier run would hide a task that ran too soon.
    let forget =
        |graph: &mut Graph<'_>| values.iter().for_each(|value| graph.get_mut(value).fill(0));
    let report = options.repeat(&mut graph, *repeat, forget)?;

    let sum = values
        .iter()
        .flat_map(|value| graph.get(value))
        .fold(0, |sum, &value| value.wrapping_add(sum));
    let checksum = format!("{sum:016x}");
    options.print(&Summary { tasks, edges, critical_path, checksum, runs: *repeat, report, work })
}

fn run_kernels(arguments: &Arguments, file: &GraphFile, wiring: &Wiring) -> Result<(), Failure> {
    let Arguments { file: path, options, image, inputs, outputs, grain, repeat } = arguments;
    let refusal = |(line, cause)| Failure::bad_input(graph_file::refusal(path, line, cause));
    let image = Image::open(image.as_deref().or(options.on.image()).unwrap_or(Path::new(".")))?;
    let builder = Builder::new(file, wiring, &image);
    let inputs = builder.find("--in", inputs).map_err(refusal)?;
    let outputs = builder.find("--out", outputs).map_err(refusal)?;

    let (universe, _) = image.start(&options.on)?;
    let mut graph = universe.graph();
    let flow = &mut Flow { graph: &mut graph, is_repeated: *repeat > 1 };
    let nodes = builder.build(flow, &inputs, outputs.iter().map(|&(node, _)| node), *grain);
    let nodes = nodes.map_err(refusal)?;
    let saved = outputs.iter().map(|&(node, path)| {
        let Node::Buffer(data) = &nodes[node as usize] else { unreachable!("it was found as one") };
        (data, path)
    });
    let saved = Saved::new(&Vec::from_iter(saved))?;
    let report = options.repeat(&mut graph, *repeat, |_| ())?;

    let results = nodes.iter().enumerate().filter_map(|(index, node)| {
        let Node::Kernel(task) = node else { return None };
        Some(task.value(&graph)?.map(|value| (file.names.get(index).into(), value)))
    });
    let results = results.collect::<Result<_, _>>().map_err(Failure::failed)?;
    saved.write(&graph)?;
    let tasks = nodes.iter().filter(|node| !matches!(node, Node::Buffer(_))).count();
    options.print(&Results { tasks, results, runs: *repeat, report })
}

/// Once glibc has seen a large block freed, it keeps such blocks. The reader frees many that the
/// graph cannot reuse, which would add half to the peak.
#[allow(unsafe_code)]
fn return_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: it only sets a parameter of the allocator, to its usual starting value.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 128 << 10);
    }
}

/// Adds a stock task for each of the file's, and returns the buffers of their values.
fn build(graph: &mut Graph<'_>, file: GraphFile, grain: Duration, work: f64) -> Buffers<u64> {
    let GraphFile { names, costs, predecessors, .. } = file;
    let values = graph.buffers(vec![0; costs.len()], 1);
    let total_nanos = grain.as_nanos() as f64 * costs.len() as f64;
    let are_equal = costs.iter().all(|&cost| cost == costs[0]);
    for (index, cost) in costs.into_iter().enumerate() {
        let seed = Fingerprint::of(&names.get(index)).0.to_le_bytes();
        let nanos = if work > 0.0 { (cost / work * total_nanos).round() as u64 } else { 0 };
        let inputs = predecessors.of(index).iter().map(|&before| values.at(before as usize));
        let task = graph.add(stock::task(seed, nanos, inputs, values.at(index)));
        // A task without an estimate gets the mean of the others'.
        if index == 0 || !are_equal {
            graph.estimate(task, Duration::from_nanos(nanos));
        }
    }
    graph.name_with(move |index| names.get(index).into());
    values
}

#[test]
fn times_need_their_units() {
    let nanos = |text| parse_time(text).ok().map(|time| time.as_nanos());
    let good = ["10us", "10 µs", "1.5ms", "2s", "1e3ns", "0"].map(nanos);
    assert_eq!(good, [10_000, 10_000, 1_500_000, 2_000_000_000, 1000, 0].map(Some));
    assert_eq!(["10", "-1us", "us", "1h", "infs", "1e30s", ""].map(nanos), [None; 7]);
}

//! Writing a graph in Graphviz's DOT language.

use std::borrow::Borrow;
use std::io::{self, BufWriter, Write};
use std::sync::{Arc, Mutex};

use foldhash::HashSet;

use super::order::Patches;
use super::{Graph, Tasks};
use crate::runtime::lock;

type Visit<'a> = &'a mut dyn FnMut(&Tasks<'_>) -> io::Result<()>;

/// A task that runs another graph.
pub struct Loop<'env> {
    task: u32,
    /// How many rounds it has, unless a condition decides that.
    times: Option<u64>,
    show: Box<dyn Fn(Visit<'_>) -> io::Result<()> + Send + Sync + 'env>,
}

impl<'env> Loop<'env> {
    /// The task's closure alone keeps the body.
    pub fn new<'inner: 'env>(
        task: u32,
        times: Option<u64>,
        body: &Arc<Mutex<impl Borrow<Graph<'inner>> + Send + 'env>>,
    ) -> Self {
        let body = Arc::downgrade(body);
        let show = move |visit: Visit<'_>| {
            body.upgrade().map_or(Ok(()), |body| visit(&(*lock(&body)).borrow().tasks))
        };
        Self { task, times, show: Box::new(show) }
    }
}

impl Graph<'_> {
    /// Writes the tasks and the edges, those that follow from data too, as DOT. Graphviz draws that,
    /// and `codelet run` runs it with a stock kernel for each task.
    ///
    /// A task's `cost` is its [estimate](Self::estimate) in microseconds. Names that repeat get a
    /// number. A loop is a box that has its body once, with the costs of all its rounds. A procedure
    /// or a stream is one task, since its subgraphs are made as it runs.
    pub fn write_dot(&self, out: impl Write) -> io::Result<()> {
        self.tasks.check_whole().map_err(io::Error::other)?;
        Dot::write(out, |dot| dot.tasks(&self.tasks, 1.0, None))
    }
}

/// A file that is being written.
pub struct Dot<W: Write> {
    out: BufWriter<W>,
    names: HashSet<String>,
}

impl<W: Write> Dot<W> {
    pub fn write(out: W, fill: impl FnOnce(&mut Self) -> io::Result<()>) -> io::Result<()> {
        let mut dot = Self { out: BufWriter::new(out), names: HashSet::default() };
        writeln!(dot.out, "digraph {{")?;
        fill(&mut dot)?;
        writeln!(dot.out, "}}")?;
        dot.out.flush()
    }

    /// Returns what edges call it.
    pub fn node(&mut self, name: &str, attributes: &str) -> io::Result<String> {
        let mut name = quoted(name);
        while !self.names.insert(name.clone()) {
            name += &format!(" #{}", self.names.len());
        }
        writeln!(self.out, "  \"{name}\"{attributes}").map(|()| name)
    }

    pub fn edge(&mut self, from: &str, to: &str) -> io::Result<()> {
        writeln!(self.out, "  \"{from}\" -> \"{to}\"")
    }

    /// Puts a box round what `fill` writes.
    pub fn cluster<T>(
        &mut self,
        label: &str,
        fill: impl FnOnce(&mut Self) -> io::Result<T>,
    ) -> io::Result<T> {
        // In a label, every backslash starts an escape.
        let label = quoted(&label.replace('\\', "\\\\"));
        writeln!(self.out, "  subgraph cluster_{} {{ label=\"{label}\"", self.names.len())?;
        let filled = fill(self)?;
        writeln!(self.out, "  }}").map(|()| filled)
    }

    /// Writes tasks that each run so many `times`, between the two ends of their loop.
    fn tasks(
        &mut self,
        tasks: &Tasks<'_>,
        times: f64,
        ends: Option<&[String; 2]>,
    ) -> io::Result<()> {
        let (mut loops, mut nodes) = (tasks.loops.iter().peekable(), Vec::new());
        for task in 0..tasks.len() as u32 {
            if let Some(repeated) = loops.next_if(|it| it.task == task) {
                let name = tasks.names.get(task).unwrap_or_else(|| format!("{task} (loop)"));
                let [start, end] = self.repeated(&name, repeated, times)?;
                nodes.push((start, Some(end)));
                continue;
            }
            let attributes = match tasks.estimate_of(task) {
                _ if tasks.record(task).is_silent() => POINT.into(),
                Some(nanos) => format!(" [cost={}]", nanos / 1e3 * times as f32),
                None if times == 1.0 => String::new(),
                None => format!(" [cost={times}]"),
            };
            nodes.push((self.node(&tasks.name(task), &attributes)?, None));
        }
        let start = |task: usize| &nodes[task].0;
        let end = |task: usize| nodes[task].1.as_ref().unwrap_or(start(task));

        let mut edges = tasks.edges.clone();
        Patches::of(tasks).for_each_edge(tasks, |from, to| edges.push([from, to]));
        edges.sort_unstable();
        edges.dedup();
        let (mut is_first, mut is_last) = (vec![true; nodes.len()], vec![true; nodes.len()]);
        for [from, to] in edges.into_iter().map(|edge| edge.map(|task| task as usize)) {
            (is_last[from], is_first[to]) = (false, false);
            self.edge(end(from), start(to))?;
        }
        let Some([before, after]) = ends else { return Ok(()) };
        for task in 0..nodes.len() {
            if is_first[task] {
                self.edge(before, start(task))?;
            }
            if is_last[task] {
                self.edge(end(task), after)?;
            }
        }
        if nodes.is_empty() { self.edge(before, after) } else { Ok(()) }
    }

    /// Returns the points at which it starts and ends.
    fn repeated(&mut self, name: &str, it: &Loop<'_>, times: f64) -> io::Result<[String; 2]> {
        let label = match it.times {
            Some(1) => name.into(),
            Some(rounds) => format!("{name}: {rounds} rounds"),
            None => format!("{name}: one round of many"),
        };
        self.cluster(&label, |dot| {
            let ends = [dot.node(name, POINT)?, dot.node(&format!("{name} (end)"), POINT)?];
            let times = times * it.times.unwrap_or(1) as f64;
            (it.show)(&mut |body| dot.tasks(body, times, Some(&ends))).map(|()| ends)
        })
    }
}

/// For what only orders tasks.
const POINT: &str = " [cost=0, shape=point]";

/// What goes between the quotes. DOT cannot say that an odd backslash comes before a quote or a
/// line's end, so that one is doubled. Nor has it a NUL, or a CR that is not a line's end.
fn quoted(name: &str) -> String {
    let (mut text, mut is_escaping) = (String::new(), false);
    for letter in name.chars() {
        if is_escaping && matches!(letter, '"' | '\n') {
            text.push('\\');
        }
        match letter {
            '"' => text.push_str("\\\""),
            '\0' | '\r' => text.push(char::REPLACEMENT_CHARACTER),
            _ => text.push(letter),
        }
        is_escaping = letter == '\\' && !is_escaping;
    }
    text.extend(is_escaping.then_some('\\'));
    text
}

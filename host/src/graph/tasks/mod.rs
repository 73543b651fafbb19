//! A graph's tasks, in flat arrays.

mod adding;
mod record;

use std::collections::VecDeque;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering};

use codelet_core::buffer::{Key, Mode};
use codelet_core::call::TaskId;
use codelet_core::kernel::Image;
use foldhash::HashMap;

use crate::Error;
use crate::graph::closures::{self, Closures};
use crate::graph::dot::Loop;
use crate::graph::names::Names;
use crate::graph::rules::Rules;
use crate::graph::shape::Estimates;
use crate::graph::store::{Store, Word};
use crate::runtime::Runtime;
use adding::Values;
pub use record::{Body, KernelCall, Record};

/// Empty arrays from a graph that is gone. Page faults on fresh ones cost more than filling them.
#[derive(Default)]
pub struct Spare {
    words: Vec<u32>,
    records: Vec<u32>,
    edges: Vec<[u32; 2]>,
    closures: Vec<closures::Word>,
}

impl Spare {
    /// Whether it is small enough to keep on the chance of another graph.
    pub fn is_modest(&self) -> bool {
        let words = self.words.capacity() + self.records.capacity();
        4 * words + 8 * (self.edges.capacity() + self.closures.capacity()) <= 64 << 20
    }
}

pub struct Tasks<'env> {
    pub(in crate::graph) image: &'static Image,
    /// How many tasks that add to one buffer may be under way.
    most_sums: usize,
    words: Vec<u32>,
    records: Vec<u32>,
    pub(in crate::graph) closures: Closures<'env>,
    pub store: Store<'env>,
    pub(in crate::graph) edges: Vec<[u32; 2]>,
    pub(in crate::graph) estimates: Estimates,
    pub(in crate::graph) names: Names<'env>,
    pub(in crate::graph) loops: Vec<Loop<'env>>,
    pub(in crate::graph) rules: HashMap<u32, Rules>,
    /// The tasks that the program knows by the id of the last, in the order of those.
    groups: Vec<RangeInclusive<u32>>,
    /// The latest merges into each part.
    merges: HashMap<Word, VecDeque<u32>>,
    /// Room for the next call's.
    pub(in crate::graph) values: Values,
    /// Whether a task may give up its unit before it has ended.
    pub can_defer: bool,
    pub has_kernels: bool,
    /// The first task that was given wrongly, and how. While there is one, nothing may run.
    mistake: Option<(u32, String)>,
}

impl<'env> Tasks<'env> {
    pub fn new(runtime: &Runtime, spare: Spare) -> Self {
        static GRAPHS: AtomicU64 = AtomicU64::new(Key::FIRST_GRAPH);
        let (estimates, names, rules, groups, merges, values) = Default::default();
        Self {
            image: runtime.image,
            most_sums: 2 * runtime.units() + 2,
            words: spare.words,
            records: spare.records,
            closures: Closures::new(spare.closures),
            store: Store::new(
                GRAPHS.fetch_add(1, Ordering::Relaxed),
                runtime.has_arrays(),
                runtime.has_machines(),
            ),
            edges: spare.edges,
            estimates,
            names,
            loops: Vec::new(),
            rules,
            groups,
            merges,
            values,
            can_defer: false,
            has_kernels: false,
            mistake: None,
        }
    }

    /// Drops every task, and gives up the arrays that held them.
    pub fn empty(&mut self) -> Spare {
        fn cleared<T>(items: &mut Vec<T>) -> Vec<T> {
            items.clear();
            std::mem::take(items)
        }
        Spare {
            words: cleared(&mut self.words),
            records: cleared(&mut self.records),
            edges: cleared(&mut self.edges),
            closures: self.closures.empty(),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// Whether dropping these may run the program's own code.
    pub fn has_closures(&self) -> bool {
        !self.closures.is_empty() || self.store.has_cells
    }

    /// Whether any task has a record, and so may use buffers.
    pub fn has_records(&self) -> bool {
        !self.records.is_empty()
    }

    /// Whether `task` is one of these. If not, that is a mistake.
    #[inline]
    pub fn owns(&mut self, task: TaskId) -> bool {
        let is_ours = task.graph == self.store.graph as u32 && task.index() < self.len();
        if !is_ours {
            self.refuse(u32::MAX, &"its id was given to a graph that it does not belong to");
        }
        is_ours
    }

    /// The tasks that an id stands for.
    #[inline]
    pub fn members(&self, task: u32) -> RangeInclusive<u32> {
        let group = self.groups.binary_search_by_key(&task, |group| *group.end());
        group.map_or(task..=task, |group| self.groups[group].clone())
    }

    #[inline]
    pub fn add_edge(&mut self, before: u32, after: u32) {
        if self.groups.is_empty() {
            self.edges.push([before, after]);
        } else {
            self.edges.extend(self.members(after).map(|member| [before, member]));
        }
    }

    #[cold]
    pub fn refuse(&mut self, task: u32, cause: &dyn Display) {
        self.mistake.get_or_insert_with(|| (task, cause.to_string()));
    }

    /// The first mistake made in building.
    pub fn check(&self) -> Result<(), Error> {
        let Some((task, cause)) = &self.mistake else { return Ok(()) };
        let is_ours = (*task as usize) < self.len();
        let task = if is_ours { self.name(*task) } else { "of another graph".into() };
        Err(Error::BadTask { task, cause: cause.clone() })
    }

    /// Refuses a graph that can run only within another.
    pub fn check_whole(&self) -> Result<(), Error> {
        self.check()?;
        if self.store.imports().next().is_none() {
            return Ok(());
        }
        let is_foreign = |&word: &Word| {
            word.mode() != Mode::End
                && self.store.describe(word).0.part.key.graph != self.store.graph
        };
        let task = (0..self.len() as u32).find(|&task| self.uses(task).iter().any(is_foreign));
        Err(Error::BadTask {
            task: self.name(task.unwrap_or(0)),
            cause: crate::graph::store::FOREIGN.into(),
        })
    }

    pub fn name(&self, task: u32) -> String {
        self.names.get(task).unwrap_or_else(|| match self.record(task).body {
            Body::Kernel(call) => format!("{task} ({})", self.image.functions[call.function].name),
            _ => task.to_string(),
        })
    }
}

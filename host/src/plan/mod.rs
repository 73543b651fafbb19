//! The planner: a pure function from a graph to clusters.
//!
//! Tasks are sorted by level, the length of the longest path to them, and that one topological
//! order is cut into ranges. So every edge between clusters points forward, and no plan can
//! deadlock. A level is dealt to the units by position, which keeps neighbours on one unit.

mod adjacency;
mod cut;
mod levels;
mod strands;
#[cfg(test)]
mod tests;

use std::ops::Range;

use codelet_core::counter::Counter;
use codelet_core::manager::{Cluster, Terms};

use adjacency::Adjacency;
pub use cut::Grain;
use levels::Levels;
use strands::Strands;

/// What the planner needs to know of a graph.
pub trait Shape {
    fn tasks(&self) -> usize;
    /// Visits each edge, as often as it was given, in the same order each time.
    fn for_each_edge(&self, visit: impl FnMut(u32, u32));
    /// How long some tasks take together, beside the others.
    fn weight(&self, tasks: impl ExactSizeIterator<Item = u32>) -> f32;
    /// Whether tasks' weights may differ.
    fn has_weights(&self) -> bool;
}

/// Decides where each task of an exact plan goes, where not every thread can run every task.
pub trait Placer {
    /// The home and the terms of a task in the level at these positions, which would otherwise be
    /// at `home`. It is asked of each task in a topological order.
    fn place(&mut self, task: u32, level: Range<u32>, home: u16) -> (u16, Terms);
    /// The same for the exit.
    fn place_exit(&mut self, home: u16) -> (u16, Terms);
}

/// The tasks on a cycle, in order.
#[derive(Debug, PartialEq, Eq)]
pub struct Cycle(pub Vec<u32>);

/// A graph's clusters, in a topological order. The last is the *exit*, which has no tasks and
/// follows all the others.
#[derive(Debug)]
pub struct Plan {
    /// The task at each position.
    pub order: Vec<u32>,
    /// Each cluster's first position. Empty if that is its own index, as in an exact plan.
    starts: Vec<u32>,
    pub clusters: Vec<Cluster>,
    /// Each cluster's, if there was a placer.
    pub terms: Vec<Terms>,
    successors: Adjacency,
    /// The clusters that wait only for the run to start.
    pub roots: Vec<u32>,
    exit: u32,
    /// How many clusters have their home at each subsystem.
    pub residents: Vec<u32>,
    /// How many edges the graph has.
    edges: usize,
}

impl Plan {
    /// `homes` has the subsystem of each unit.
    pub fn new(
        shape: &impl Shape,
        homes: &[u16],
        grain: Grain,
        placer: Option<&mut dyn Placer>,
    ) -> Result<Self, Cycle> {
        let levels = Levels::of(shape)?;
        let strands = Strands::find(shape, &levels, homes.len(), grain.longest_strand());
        let Some((strands, strand_levels)) = strands else {
            return Ok(Self::by_levels(shape, levels, homes, grain, placer));
        };
        let grain = Grain::for_tasks_of(grain.nanos() * strands.mean_length());
        let plan = Self::by_levels(&strands, strand_levels, homes, grain, None);
        Ok(plan.unfold(&strands, levels))
    }

    fn by_levels(
        shape: &impl Shape,
        levels: Levels,
        homes: &[u16],
        grain: Grain,
        mut placer: Option<&mut dyn Placer>,
    ) -> Self {
        let (order, bounds) = levels.sort();
        // Its table is reused, since fresh memory costs page faults.
        let Levels { of_task: spare, edges, .. } = levels;
        // A vector that grows leaves its old room behind, in a large plan's peak memory.
        let (mut starts, mut clusters) = (Vec::new(), Vec::with_capacity(order.len() + 1));
        let mut terms = Vec::with_capacity(if placer.is_some() { order.len() + 1 } else { 0 });
        let mut residents = Vec::new();
        let mut add = |start: u32, home: u16, placed: Option<(u16, Terms)>| {
            let home = placed.map_or(home, |(home, _)| home);
            residents.resize(residents.len().max(usize::from(home) + 1), 0);
            let counter = &mut residents[usize::from(home)];
            clusters.push(Cluster { counter: *counter, home, rank: 0 });
            terms.extend(placed.map(|(_, terms)| terms));
            starts.extend((grain != Grain::Exact).then_some(start));
            *counter += 1;
        };
        let weight = |position: u32| shape.weight(std::iter::once(order[position as usize]));
        let weight = shape.has_weights().then_some(weight);
        cut::cut(&bounds, homes.len(), grain, weight, |level, start, unit| {
            let (task, home) = (order[start as usize], homes[unit]);
            add(start, home, placer.as_mut().map(|placer| placer.place(task, level, home)));
        });
        drop(bounds);
        add(order.len() as u32, homes[0], placer.map(|placer| placer.place_exit(homes[0])));
        clusters.shrink_to_fit();

        let exit = clusters.len() as u32 - 1;
        let (successors, roots) = (Adjacency::default(), Vec::new());
        let mut plan =
            Self { order, starts, clusters, terms, successors, roots, exit, residents, edges };
        plan.successors = plan.link(shape, &plan.cluster_of_each_task(spare));
        plan.roots = plan.find_roots();
        plan.rank(shape);
        plan
    }

    /// Turns a plan of strands into one of their tasks.
    fn unfold(mut self, strands: &Strands, levels: Levels) -> Self {
        let Levels { of_task: mut order, edges, .. } = levels;
        order.clear();
        let mut starts = Vec::with_capacity(self.clusters.len());
        for cluster in 0..=self.exit {
            starts.push(order.len() as u32);
            for &strand in self.tasks_of(cluster) {
                order.extend(strands.tasks_of(strand));
            }
        }
        (self.order, self.starts, self.edges) = (order, starts, edges);
        self
    }

    #[inline]
    pub fn exit(&self) -> u32 {
        self.exit
    }

    /// Whether some cluster has several tasks, and so waits for more than its tasks each need.
    #[inline]
    pub fn is_coarse(&self) -> bool {
        (self.exit as usize) < self.order.len()
    }

    /// Roughly what an exact plan of the graph takes to make, in nanoseconds.
    pub fn cost(&self) -> u64 {
        10 * (self.order.len() + self.edges) as u64
    }

    /// A cluster's part of `order`.
    #[inline]
    pub fn positions(&self, cluster: u32) -> Range<u32> {
        let start = |cluster: u32| match self.starts.get(cluster as usize) {
            Some(&start) => start,
            None if self.starts.is_empty() => cluster.min(self.exit),
            None => self.order.len() as u32,
        };
        start(cluster)..start(cluster + 1)
    }

    pub fn tasks_of(&self, cluster: u32) -> &[u32] {
        let Range { start, end } = self.positions(cluster);
        &self.order[start as usize..end as usize]
    }

    /// The clusters at which this one arrives when it ends.
    #[inline]
    pub fn successors(&self, cluster: u32) -> &[u32] {
        match self.successors.of(cluster) {
            [] if cluster != self.exit => std::slice::from_ref(&self.exit),
            successors => successors,
        }
    }

    #[inline]
    pub fn home(&self, cluster: u32) -> usize {
        self.clusters[cluster as usize].home.into()
    }

    /// Fresh counters for each subsystem. A root has one dependency: the start of the run.
    pub fn counters(&self) -> Vec<Vec<Counter>> {
        let blank = |&count: &u32| vec![Counter::default(); count as usize];
        let mut counters: Vec<_> = self.residents.iter().map(blank).collect();
        let targets = (0..self.exit).flat_map(|cluster| self.successors(cluster));
        for &target in targets.chain(&self.roots) {
            let Cluster { home, counter, .. } = self.clusters[target as usize];
            counters[usize::from(home)][counter as usize].depend();
        }
        counters
    }

    /// Fills `table`, which has an entry for each task.
    fn cluster_of_each_task(&self, mut table: Vec<u32>) -> Vec<u32> {
        for cluster in 0..self.exit {
            for &task in self.tasks_of(cluster) {
                table[task as usize] = cluster;
            }
        }
        table
    }

    fn link(&self, shape: &impl Shape, cluster_of: &[u32]) -> Adjacency {
        let ends = |from: u32, to: u32| (cluster_of[from as usize], cluster_of[to as usize]);
        const MANY: usize = 1 << 16;
        // Small clusters repeat few edges, and a list of theirs would be as large as the graph.
        if !self.is_coarse() || self.clusters.len() > MANY.max(self.order.len() / 4) {
            return Adjacency::new(self.clusters.len(), |builder| {
                shape.for_each_edge(|from, to| match ends(from, to) {
                    (from, to) if from != to => builder.add((from, to)),
                    _ => {}
                });
            });
        }
        let pairs = adjacency::between_groups(shape, cluster_of, self.clusters.len());
        let mut successors = Adjacency::new(self.clusters.len(), |builder| {
            pairs.iter().for_each(|&pair| builder.add(pair));
        });
        successors.dedup();
        successors
    }

    fn find_roots(&self) -> Vec<u32> {
        let mut is_root = vec![true; self.clusters.len()];
        for &target in (0..self.exit).flat_map(|cluster| self.successors(cluster)) {
            is_root[target as usize] = false;
        }
        (0..=self.exit).filter(|&cluster| is_root[cluster as usize]).collect()
    }

    /// Puts the critical path first: the more work that must follow a cluster, the lower its rank.
    fn rank(&mut self, shape: &impl Shape) {
        let mut remaining = vec![0.0_f32; self.clusters.len()];
        for cluster in (0..self.exit).rev() {
            let own = shape.weight(self.tasks_of(cluster).iter().copied());
            let after = self.successors(cluster).iter().map(|&next| remaining[next as usize]);
            remaining[cluster as usize] = own + after.fold(0.0, f32::max);
            // What an urgent task waits for is as urgent.
            if !self.terms.is_empty() {
                let urgency = |&cluster: &u32| self.terms[cluster as usize].priority;
                let after =
                    self.successors.of(cluster).iter().map(urgency).filter(|&urgency| urgency > 0);
                self.terms[cluster as usize].priority = after.fold(urgency(&cluster), i16::max);
            }
        }
        let longest = self.roots.iter().map(|&root| remaining[root as usize]).fold(0.0, f32::max);
        let scale = f32::from(u16::MAX) / longest;
        for (cluster, remaining) in self.clusters.iter_mut().zip(remaining) {
            cluster.rank = u16::MAX - (remaining * scale) as u16;
        }
    }
}

//! A graph as the planner sees it.

use std::time::Duration;

use codelet_core::buffer::Mode;

use super::Tasks;
use super::order::Patches;
use crate::Error;
use crate::plan::{Cycle, Grain, Placer, Plan, Shape};

/// The times that the program expects of its tasks, in nanoseconds.
#[derive(Default)]
pub struct Estimates {
    /// As far as the last task that has one. Negative for those that have none.
    nanos: Vec<f32>,
    sum: f64,
    count: usize,
}

impl Estimates {
    pub fn set(&mut self, task: u32, time: Duration) {
        self.nanos.resize(self.nanos.len().max(task as usize + 1), -1.0);
        let new = time.as_nanos() as f32;
        let old = std::mem::replace(&mut self.nanos[task as usize], new);
        self.sum += f64::from(new - old.max(0.0));
        self.count += usize::from(old < 0.0);
    }

    fn mean(&self) -> Option<f32> {
        (self.count > 0).then(|| (self.sum / self.count as f64) as f32)
    }
}

impl Tasks<'_> {
    /// The mean of the estimates, in nanoseconds.
    pub fn estimated_nanos(&self) -> Option<f32> {
        self.estimates.mean()
    }

    /// What is expected of one task, if there are estimates.
    #[inline]
    pub fn estimate_of(&self, task: u32) -> Option<f32> {
        let own = self.estimates.nanos.get(task as usize).filter(|&&nanos| nanos >= 0.0);
        own.copied().or_else(|| self.estimates.mean())
    }

    /// The bytes that would have to move for a task to run at a place.
    pub fn missing(&self, task: u32, place: usize) -> u64 {
        let reads =
            self.uses(task).iter().filter(|word| matches!(word.mode(), Mode::Read | Mode::Write));
        let homes = reads.filter_map(|&word| self.store.spot(word).residence);
        homes.map(|(residence, area)| residence.missing(area, place)).sum()
    }

    /// Grows whenever a task or an edge is added.
    pub fn size(&self) -> usize {
        self.len() + self.edges.len()
    }

    /// Plans the graph for units with these homes. A placer needs an exact grain.
    pub fn plan(
        &self,
        homes: &[u16],
        grain: Grain,
        placer: Option<&mut dyn Placer>,
    ) -> Result<Plan, Error> {
        let outline =
            Outline { tasks: self, patches: self.has_records().then(|| Patches::of(self)) };
        Plan::new(&outline, homes, grain, placer).map_err(|Cycle(tasks)| {
            let path = tasks.iter().chain(tasks.first()).map(|&task| self.name(task)).collect();
            Error::Cycle { path }
        })
    }
}

struct Outline<'a, 'env> {
    tasks: &'a Tasks<'env>,
    patches: Option<Patches>,
}

impl Shape for Outline<'_, '_> {
    fn tasks(&self) -> usize {
        self.tasks.len()
    }

    #[inline]
    fn for_each_edge(&self, mut visit: impl FnMut(u32, u32)) {
        for &[from, to] in &self.tasks.edges {
            visit(from, to);
        }
        if let Some(patches) = &self.patches {
            patches.for_each_edge(self.tasks, visit);
        }
    }

    #[inline]
    fn weight(&self, tasks: impl ExactSizeIterator<Item = u32>) -> f32 {
        if self.tasks.estimates.count == 0 {
            return tasks.len() as f32;
        }
        tasks.filter_map(|task| self.tasks.estimate_of(task)).sum()
    }

    fn has_weights(&self) -> bool {
        self.tasks.estimates.count > 1
    }
}

//! The graphs that are simulated. Each has the same number of tasks for each unit at every size.

use std::rc::Rc;

use codelet_core::counter::Counter;
use codelet_core::manager::{Cluster, Reach, Terms};

use super::Setup;
use super::counted::Account;
use crate::shape::{Pattern, Shape};

/// Every subsystem is of this one kind.
pub const KIND: Reach = Reach::array(0);
/// How many tasks of a row there are for each unit.
const SLACK: u32 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Load {
    /// A stencil whose columns are dealt in blocks, so that few edges leave a subsystem.
    Stencil,
    /// The same, with each column pinned to a unit.
    Pinned,
    /// Two of each task's three edges come from anywhere.
    Random,
    /// Independent tasks, all at one subsystem, whose thieves take half each time as threads do.
    Burst,
    /// The same, with thieves that take one at a time, as they do when data must move.
    Trickle,
}

impl Load {
    pub const ALL: [Self; 5] =
        [Self::Stencil, Self::Pinned, Self::Random, Self::Burst, Self::Trickle];
}

pub struct Job {
    pub shape: Shape,
    /// One for each task, then the exit, which is not run.
    pub clusters: Rc<[Cluster]>,
    pub terms: Rc<[Terms]>,
    pub successors: Vec<Vec<u32>>,
    /// In operations.
    pub lengths: Vec<u64>,
}

impl Job {
    /// Also gives each subsystem's account.
    pub fn new(setup: &Setup) -> (Self, Vec<Account>) {
        let &Setup { load, subsystems, units, rows, length } = setup;
        let width = (subsystems * units) as u32 * SLACK;
        let shape = match load {
            Load::Stencil | Load::Pinned => Shape::rows(Pattern::Stencil, width, rows),
            Load::Random => Shape::rows(Pattern::Random, width, rows),
            Load::Burst | Load::Trickle => Shape::rows(Pattern::Stencil, width * rows, 1),
        };
        let mut counters = vec![Vec::new(); subsystems];
        let mut successors = vec![Vec::new(); shape.tasks().len()];
        let (mut clusters, mut terms) = (Vec::new(), Vec::new());
        for task in shape.tasks() {
            let unit = (task % width / SLACK) as usize;
            let home = if matches!(load, Load::Burst | Load::Trickle) { 0 } else { unit / units };
            let (mut counter, before) = (Counter::default(), shape.predecessors(task));
            // The start of the run is a first task's one dependency.
            (0..before.len().max(1)).for_each(|_| counter.depend());
            before.iter().for_each(|&before| successors[before as usize].push(task));
            let rank = (task / width) as u16;
            clusters.push(Cluster {
                counter: counters[home].len() as u32,
                home: home as u16,
                rank,
            });
            counters[home].push(counter);
            let reach = if load == Load::Pinned { Reach::pinned(unit % units) } else { KIND };
            terms.push(Terms { reach, priority: 0 });
        }
        clusters.push(Cluster { counter: 0, home: 0, rank: 0 });

        let (clusters, terms): (Rc<[_]>, Rc<[_]>) = (clusters.into(), terms.into());
        let accounts = counters.into_iter().map(|counters| Account {
            clusters: clusters.clone(),
            terms: terms.clone(),
            counters,
        });
        let (accounts, mut random) = (accounts.collect(), fastrand::Rng::with_seed(7));
        let lengths = shape.tasks().map(|_| random.u64(length / 2..=length * 3 / 2)).collect();
        (Self { shape, clusters, terms, successors, lengths }, accounts)
    }
}

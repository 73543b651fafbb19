//! Finding the tasks of an exact plan that a GPU can be given at once, as a *batch*.
//!
//! A batch waits for all that any of its tasks needs from outside. So tasks go together if they are
//! in one *phase*: the most times that a path to them enters a batch. That cannot close a cycle, and
//! only ever has a task wait for others that end by themselves. One that may wait on the world is a
//! *gate*, and tasks go together only if they are behind the same gates.

use codelet_core::manager::Reach;
use foldhash::HashMap;

use super::{Adjacency, Plan};

/// More gates than this count as one more.
const MOST_GATES: usize = 32;

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Batched,
    /// It does nothing, so it can be anywhere.
    Join,
    Outside,
    Gate,
}

/// Sets of gates, by number. The first is empty.
#[derive(Default)]
struct Gates {
    sets: Vec<Vec<u32>>,
    numbers: HashMap<Vec<u32>, u32>,
}

impl Gates {
    fn number(&mut self, set: Vec<u32>) -> u32 {
        *self.numbers.entry(set).or_insert_with_key(|set| {
            let own = self.sets.len() as u32;
            self.sets.push(if set.len() > MOST_GATES { vec![own] } else { set.clone() });
            own
        })
    }

    /// A new gate, which stands for all those before it too.
    fn open(&mut self) -> u32 {
        self.number(vec![self.sets.len() as u32])
    }

    fn union(&mut self, one: u32, other: u32) -> u32 {
        if one == other || one.min(other) == 0 {
            return one.max(other);
        }
        let mut set = [&self.sets[one as usize][..], &self.sets[other as usize]].concat();
        set.sort_unstable();
        set.dedup();
        match [one, other].into_iter().find(|&known| self.sets[known as usize] == set) {
            Some(known) => known,
            None => self.number(set),
        }
    }
}

/// What a cluster follows.
#[derive(Clone, Copy, Default)]
struct Past {
    phase: u32,
    /// The first phase whose batch can wait for what is outside.
    after_outside: u32,
    gates: u32,
}

impl Plan {
    /// Each batch's clusters, in order.
    pub fn batches(&self, role: impl Fn(u32) -> Role) -> Vec<Vec<u32>> {
        let (mut pasts, mut gates) = (vec![Past::default(); self.clusters.len()], Gates::default());
        let (mut batches, mut known) = (Vec::<Vec<u32>>::new(), HashMap::default());
        gates.number(Vec::new());
        for cluster in 0..self.exit {
            let (past, role) = (pasts[cluster as usize], role(cluster));
            let is_batched = role == Role::Batched
                || role == Role::Join
                    && past.after_outside == 0
                    && known.contains_key(&(past.phase, past.gates));
            let phase = if is_batched { past.phase.max(past.after_outside) } else { past.phase };
            if is_batched {
                let batch = *known.entry((phase, past.gates)).or_insert(batches.len());
                batches.resize_with(known.len(), Vec::new);
                batches[batch].push(cluster);
            }
            let behind = if role == Role::Gate { gates.open() } else { past.gates };
            // A path through several tasks outside enters the next batch only once.
            let after_outside = if is_batched { 0 } else { past.after_outside.max(phase + 1) };
            for &next in self.successors.of(cluster) {
                let next = &mut pasts[next as usize];
                (next.phase, next.after_outside) =
                    (next.phase.max(phase), next.after_outside.max(after_outside));
                next.gates = gates.union(next.gates, behind);
            }
        }
        batches
    }

    /// The edges within a batch, whose clusters are numbered by their places in it.
    pub fn edges_within(&self, batch: &[u32]) -> Adjacency {
        Adjacency::new(batch.len(), |builder| {
            for (from, &cluster) in (0..).zip(batch) {
                let inside = self
                    .successors
                    .of(cluster)
                    .iter()
                    .filter_map(|next| batch.binary_search(next).ok());
                inside.for_each(|to| builder.add((from, to as u32)));
            }
        })
    }

    /// Has each batch's first cluster, which a thread runs, stand for all of them.
    pub fn fuse<'a>(&mut self, batches: impl Iterator<Item = &'a [u32]>) {
        let mut leaders = Vec::from_iter(0..=self.exit);
        for batch in batches {
            let priorities = batch.iter().map(|&member| self.terms[member as usize].priority);
            let priority = priorities.max().unwrap_or(0);
            self.terms[batch[0] as usize] =
                codelet_core::manager::Terms { reach: Reach::THREADS, priority };
            batch.iter().for_each(|&member| leaders[member as usize] = batch[0]);
        }
        let between = self.successors.between(&leaders, leaders.len());
        let fused = Adjacency::new(leaders.len(), |builder| {
            for (cluster, &leader) in (0..).zip(&leaders) {
                // Waiting for itself, any other is neither a root nor awaited by the exit.
                let successors = if leader == cluster { between.of(cluster) } else { &[cluster] };
                successors.iter().for_each(|&next| builder.add((cluster, next)));
            }
        });
        let successors = std::mem::replace(&mut self.successors, fused);
        let roots = self.find_roots();
        let roots = std::mem::replace(&mut self.roots, roots);
        self.unfused = Some(std::sync::Arc::new(Self {
            successors,
            roots,
            exit: self.exit,
            ..Self::default()
        }));
    }
}

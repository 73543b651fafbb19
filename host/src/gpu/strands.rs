//! Sharing a batch's tasks among a GPU's blocks and their threads: a pure function, as planning is.
//!
//! The tasks of one level are spread over all the blocks first, and only then over each block's
//! threads. A step that follows just one other, which nothing else follows, joins that one's strand.

use std::ops::Range;

use crate::plan::Adjacency;

/// What tasks must have in common to share a step. `None` for one that only joins others.
pub type Form = Option<[u32; 3]>;

pub struct Strands {
    /// The tasks, step by step.
    pub tasks: Vec<u32>,
    /// Each step's part of those.
    pub steps: Vec<Range<u32>>,
    /// The steps of each strand, in order. The strands are in a topological order.
    pub steps_of: Adjacency,
    pub successors: Adjacency,
    pub dependencies: Vec<u32>,
}

impl Strands {
    /// The tasks are numbered in a topological order.
    pub fn new(forms: &[Form], successors: &Adjacency, [blocks, lanes]: [usize; 2]) -> Self {
        let count = forms.len() as u32;
        let mut levels = vec![0_u32; forms.len()];
        for (task, &next) in
            (0..count).flat_map(|task| successors.of(task).iter().map(move |next| (task, next)))
        {
            levels[next as usize] = levels[next as usize].max(levels[task as usize] + 1);
        }
        let key = |&task: &u32| (levels[task as usize], forms[task as usize]);
        let mut tasks = Vec::from_iter(0..count);
        tasks.sort_by_key(key);

        let (mut steps, mut step_of, mut end) = (Vec::new(), vec![0; forms.len()], 0);
        for level in tasks.chunk_by(|one, other| key(one).0 == key(other).0) {
            let width = level.len().div_ceil(blocks).min(lanes);
            for step in level
                .chunk_by(|one, other| key(one) == key(other))
                .flat_map(|alike| alike.chunks(width))
            {
                step.iter().for_each(|&task| step_of[task as usize] = steps.len() as u32);
                steps.push(end..end + step.len() as u32);
                end += step.len() as u32;
            }
        }
        let between_steps = successors.between(&step_of, steps.len());
        let before = between_steps.counts_of_predecessors();

        let (mut strand_of, mut dependencies) = (vec![u32::MAX; steps.len()], Vec::new());
        for step in 0..steps.len() {
            if strand_of[step] == u32::MAX {
                strand_of[step] = dependencies.len() as u32;
                dependencies.push(before[step]);
            }
            if let &[next] = between_steps.of(step as u32)
                && before[next as usize] == 1
            {
                strand_of[next as usize] = strand_of[step];
            }
        }
        let steps_of = Adjacency::new(dependencies.len(), |builder| {
            strand_of.iter().zip(0..).for_each(|(&strand, step)| builder.add((strand, step)));
        });
        let successors = between_steps.between(&strand_of, dependencies.len());
        Self { tasks, steps, steps_of, successors, dependencies }
    }

    pub fn tasks_of(&self, step: u32) -> &[u32] {
        let Range { start, end } = self.steps[step as usize];
        &self.tasks[start as usize..end as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn share(forms: &[Form], edges: &[(u32, u32)], room: [usize; 2]) -> Strands {
        let successors =
            Adjacency::new(forms.len(), |it| edges.iter().for_each(|&edge| it.add(edge)));
        Strands::new(forms, &successors, room)
    }

    fn tasks_by_strand(strands: &Strands) -> Vec<Vec<&[u32]>> {
        let steps = |strand| {
            Vec::from_iter(strands.steps_of.of(strand).iter().map(|&step| strands.tasks_of(step)))
        };
        (0..strands.dependencies.len() as u32).map(steps).collect()
    }

    #[test]
    fn a_level_fills_the_blocks_before_their_threads_and_a_chain_is_one_strand() {
        let widths = |count| {
            Vec::from_iter(
                share(&vec![Some([0; 3]); count], &[], [3, 4]).steps.iter().map(Range::len),
            )
        };
        assert_eq!([2, 6, 14].map(widths), [vec![1, 1], vec![2, 2, 2], vec![4, 4, 4, 2]]);

        let forms = [Some([0; 3]), Some([1; 3]), None, Some([0; 3]), Some([0; 3])];
        let strands = share(&forms, &[(0, 1), (0, 1), (1, 2), (2, 3), (2, 4)], [3, 4]);
        assert_eq!(tasks_by_strand(&strands), [vec![&[0][..], &[1], &[2]], vec![&[3]], vec![&[4]]]);
        assert_eq!(
            (strands.successors.of(0), &strands.dependencies[..]),
            (&[1, 2][..], &[0, 1, 1][..])
        );
    }

    #[test]
    fn every_edge_is_kept_and_points_to_a_later_strand_or_step() {
        for seed in 0..200 {
            let rng = &mut fastrand::Rng::with_seed(seed);
            let forms = Vec::from_iter(
                (0..rng.u32(2..60)).map(|_| rng.u32(..3).checked_sub(1).map(|form| [form; 3])),
            );
            let count = forms.len() as u32;
            let edges = Vec::from_iter((0..rng.u32(..2 * count)).map(|_| {
                let to = rng.u32(1..count);
                (rng.u32(..to), to)
            }));
            let strands = share(&forms, &edges, [rng.usize(1..5), rng.usize(1..5)]);
            let lists = tasks_by_strand(&strands);
            let place = |task| {
                let mut steps = (0..)
                    .zip(&lists)
                    .flat_map(|(strand, steps)| (0..).zip(steps).map(move |it| (strand, it)));
                let (strand, (step, tasks)) =
                    steps.find(|(_, (_, tasks))| tasks.contains(&task)).unwrap();
                assert!(tasks.iter().all(|&other| forms[other as usize] == forms[task as usize]));
                (strand, step)
            };
            assert_eq!(lists.iter().flatten().map(|tasks| tasks.len()).sum::<usize>(), forms.len());
            for (from, to) in edges.iter().map(|&(from, to)| (place(from), place(to))) {
                assert!(
                    from < to && (from.0 == to.0 || strands.successors.of(from.0).contains(&to.0)),
                    "seed {seed}"
                );
            }
            assert_eq!(
                strands.successors.counts_of_predecessors(),
                strands.dependencies,
                "seed {seed}"
            );
        }
    }
}

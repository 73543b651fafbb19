//! The edges that follow from what tasks use.
//!
//! A root is cut along every edge of its parts into *patches*, so that two uses overlap just if they
//! share one. A use follows the last write of each of its patches, and a read precedes the next.

use std::ops::Range;

use codelet_core::buffer::Mode;
use foldhash::HashMap;

use super::Tasks;
use super::store::Word;

const NOBODY: u32 = u32::MAX;

/// A rectangle of patches, among `width` to a row from `base` on.
#[derive(Clone)]
struct Span {
    base: usize,
    width: usize,
    rows: Range<usize>,
    columns: Range<usize>,
}

pub struct Patches {
    count: usize,
    of_part: Vec<Span>,
    /// Those of each root that has parts. Any other root is one patch, with its own index.
    of_root: HashMap<u32, Range<usize>>,
}

impl Patches {
    pub fn of(tasks: &Tasks<'_>) -> Self {
        let mut cuts: HashMap<u32, (Vec<u64>, Vec<u64>, usize)> = HashMap::default();
        for (root, area) in tasks.store.parts() {
            let (rows, columns, _) = cuts.entry(root).or_default();
            rows.extend([area.top, area.bottom]);
            columns.extend([area.left, area.right]);
        }
        let (mut count, mut of_root) = (tasks.store.roots(), HashMap::default());
        for (&root, (rows, columns, base)) in &mut cuts {
            for cuts in [&mut *rows, columns] {
                cuts.sort_unstable();
                cuts.dedup();
            }
            *base = count;
            count += (rows.len() - 1) * (columns.len() - 1);
            of_root.insert(root, *base..count);
        }
        let of_part = tasks.store.parts().map(|(root, area)| {
            let (rows, columns, base) = &cuts[&root];
            let index = |cuts: &[u64], at| cuts.partition_point(|&cut| cut < at);
            Span {
                base: *base,
                width: columns.len() - 1,
                rows: index(rows, area.top)..index(rows, area.bottom),
                columns: index(columns, area.left)..index(columns, area.right),
            }
        });
        Self { count, of_part: of_part.collect(), of_root }
    }

    #[inline]
    fn for_each(&self, word: Word, mut visit: impl FnMut(usize)) {
        match word.part() {
            _ if word.mode() == Mode::End => {}
            Err(root) => {
                // Its own patch stands for whatever no part covers.
                visit(root as usize);
                if !self.of_root.is_empty() {
                    self.of_root.get(&root).cloned().into_iter().flatten().for_each(visit);
                }
            }
            Ok(part) => {
                let Span { base, width, rows, columns } = &self.of_part[part];
                for row in rows.clone() {
                    columns.clone().for_each(|column| visit(base + row * width + column));
                }
            }
        }
    }

    /// Two passes find the edges with one word for each patch, and nothing is kept.
    pub fn for_each_edge(&self, tasks: &Tasks<'_>, mut visit: impl FnMut(u32, u32)) {
        let mut writers = vec![NOBODY; self.count];
        // Parts meet in many patches, and one edge will do.
        let mut last_met = vec![NOBODY; if self.of_part.is_empty() { 0 } else { tasks.len() }];
        let mut is_new = |task: u32, other: u32| {
            let is_first = |met: &mut u32| std::mem::replace(met, task) != task;
            other != NOBODY
                && other != task
                && last_met.get_mut(other as usize).is_none_or(is_first)
        };
        for task in 0..tasks.len() as u32 {
            for &word in tasks.uses(task) {
                let writes = word.mode().writes();
                self.for_each(word, |patch| {
                    if is_new(task, writers[patch]) {
                        visit(writers[patch], task);
                    }
                    if writes {
                        writers[patch] = task;
                    }
                });
            }
        }
        writers.fill(NOBODY);
        for task in (0..tasks.len() as u32).rev() {
            for &word in tasks.uses(task) {
                let writes = word.mode().writes();
                self.for_each(word, |patch| {
                    if writes {
                        writers[patch] = task;
                    } else if is_new(task, writers[patch]) {
                        visit(task, writers[patch]);
                    }
                });
            }
        }
    }
}

//! Laying a [batch](codelet_core::batch) out, once for all the runs of its plan.

use std::fmt;
use std::sync::{Arc, Mutex};

use codelet_core::area::Area;
use codelet_core::batch::{Berth, Cell, Record, STRAND_CELLS, Step, Strand};
use codelet_core::buffer::Mode;
use foldhash::HashMap;
use zerocopy::IntoBytes;

use super::deck::Flight;
use super::region::Region;
use super::strands::Strands;
use crate::data::Residence;
use crate::graph::{Body, KernelCall, Tasks, Word};
use crate::plan::Adjacency;

/// What a batch does with one block of buffers.
pub struct Footprint {
    pub residence: Arc<Residence>,
    pub used: Region,
    pub written: Arc<Region>,
}

pub struct Batch {
    /// Each berth's address counts from its block's.
    cells: Vec<Cell>,
    /// Where each berth is, and the index of its footprint.
    berths: Vec<[u32; 2]>,
    pub(super) footprints: Vec<Footprint>,
    pub(super) strands: usize,
    /// Where each step is, in order, and the index of its first lane among `clusters`.
    steps: Vec<[u32; 2]>,
    clusters: Vec<u32>,
    pub(super) flight: Mutex<Flight>,
}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Batch").field(&self.clusters).finish()
    }
}

/// Whether a GPU can run a kernel's task with no word to or from the host.
pub fn suits_a_batch(tasks: &Tasks<'_>, task: u32, call: KernelCall<'_>) -> bool {
    let is_plain =
        |word: &Word| matches!(word.mode(), Mode::Read | Mode::Write | Mode::Overwrite | Mode::End);
    !(call.traits.spawns || call.traits.returns)
        && call.holes.is_empty()
        && tasks.uses(task).iter().all(is_plain)
        && tasks.rules_of(task).is_none_or(|rules| rules.limits.is_empty() && !rules.is_blocking)
}

/// The areas that are used of one block, and those that are written.
type Uses = (Arc<Residence>, [Vec<Area>; 2]);

struct Writer<'a, 'env> {
    tasks: &'a Tasks<'env>,
    cells: Vec<Cell>,
    berths: Vec<[u32; 2]>,
    blocks: Vec<Uses>,
    indices: HashMap<*const Residence, u32>,
}

impl Batch {
    /// `members` are clusters of one task each, in a topological order. `functions` has the GPU's
    /// index for each of the host's, and `room` its blocks and their lanes.
    pub fn new(
        (tasks, order): (&Tasks<'_>, &[u32]),
        (members, edges): (&[u32], &Adjacency),
        (functions, room): (&[Option<u32>], [usize; 2]),
    ) -> Self {
        let task_of = |member: u32| order[members[member as usize] as usize];
        let form = |member| {
            let record = tasks.record(task_of(member));
            let Body::Kernel(call) = record.body else { return None };
            let (function, loans) = (functions[call.function], record.uses.len());
            Some([
                function.expect("the GPU has it"),
                loans as u32,
                Step::lane_cells(loans, call.values.len()) as u32,
            ])
        };
        let forms = Vec::from_iter((0..members.len() as u32).map(form));
        let shared = Strands::new(&forms, edges, room);
        let strands = shared.dependencies.len();
        let place_of = |strand: u32| (strands - 1 - strand as usize) * STRAND_CELLS;

        let (berths, blocks, indices) = Default::default();
        let mut writer = Writer {
            tasks,
            cells: vec![Cell::default(); strands * STRAND_CELLS],
            berths,
            blocks,
            indices,
        };
        let (mut steps, mut clusters) = (Vec::new(), Vec::new());
        for (strand, &dependencies) in (0..).zip(&shared.dependencies) {
            let (start, successors, earlier) =
                (writer.end(), shared.successors.of(strand), steps.len());
            writer.cells.extend(successors.chunks(4).map(|some| {
                std::array::from_fn(|at| some.get(at).map_or(0, |&next| place_of(next) as u32))
            }));
            for lanes in shared.steps_of.of(strand).iter().map(|&step| shared.tasks_of(step)) {
                let Some([function, loans, lane_cells]) = forms[lanes[0] as usize] else {
                    continue;
                };
                steps.push([writer.end(), clusters.len() as u32]);
                clusters.extend(lanes.iter().map(|&member| members[member as usize]));
                let step = Step { function, lanes: lanes.len() as u32, loans, lane_cells };
                writer.add_step(step, lanes.iter().map(|&member| task_of(member)));
            }
            let (successors, steps) = (successors.len() as u32, (steps.len() - earlier) as u32);
            Strand { dependencies, start, successors, steps }
                .write(&mut writer.cells[place_of(strand)..]);
        }
        let Writer { cells, berths, blocks, .. } = writer;
        let footprints = blocks.into_iter().map(|(residence, areas)| {
            let [used, written] = areas.map(Region::from_iter);
            Footprint { residence, used, written: Arc::new(written) }
        });
        Self {
            cells,
            berths,
            footprints: footprints.collect(),
            strands,
            steps,
            clusters,
            flight: Mutex::default(),
        }
    }

    pub(super) fn bytes(&self) -> usize {
        size_of_val(&self.cells[..])
    }

    /// All of it, for when each footprint's block is at one of these addresses.
    pub(super) fn relocated(&self, bases: &[u64]) -> Vec<Cell> {
        let mut cells = self.cells.clone();
        for &[at, footprint] in &self.berths {
            let (cells, base) = (&mut cells[at as usize..], bases[footprint as usize]);
            let berth = Berth::read(cells);
            Berth { start: base + berth.start, ..berth }.write(cells);
        }
        cells
    }

    /// Where each step is, and its lanes' clusters.
    pub(super) fn steps(&self) -> impl Iterator<Item = (usize, &[u32])> {
        (0..self.steps.len()).map(|step| self.step(step))
    }

    fn step(&self, step: usize) -> (usize, &[u32]) {
        let [at, first] = self.steps[step].map(|index| index as usize);
        (at, &self.clusters[first..][..Step::read(&self.cells[at..]).lanes as usize])
    }

    /// The clusters of the step at an offset in bytes, if there is one.
    pub(super) fn clusters_at(&self, offset: u64) -> Option<&[u32]> {
        let cell = offset / size_of::<Cell>() as u64;
        Some(self.step(self.steps.binary_search_by_key(&cell, |&[at, _]| at.into()).ok()?).1)
    }
}

impl Writer<'_, '_> {
    fn end(&self) -> u32 {
        self.cells.len().try_into().expect("a batch takes at most 64 GiB")
    }

    fn add_step(&mut self, step: Step, tasks: impl Iterator<Item = u32>) {
        let start = self.cells.len();
        self.cells.resize(start + step.lane(step.lanes as usize), Cell::default());
        step.write(&mut self.cells[start..]);
        for (lane, record) in tasks.map(|task| self.tasks.record(task)).enumerate() {
            let mut at = start + step.lane(lane);
            for &word in record.uses {
                self.add_berth(word, at);
                at += Berth::CELLS;
            }
            let Body::Kernel(KernelCall { values, .. }) = record.body else {
                unreachable!("it has a form")
            };
            self.cells[at][0] = values.len() as u32;
            self.cells[at..].as_mut_bytes()[size_of::<u32>()..][..values.len()]
                .copy_from_slice(values);
        }
    }

    fn add_berth(&mut self, word: Word, at: usize) {
        let mut berth = Berth { start: 1, stride_and_mode: word.mode() as u64, ..Berth::default() };
        if word.mode() != Mode::End {
            let (residence, area) =
                self.tasks.store.spot(word).residence.expect("there is an array");
            let index = *self.indices.entry(Arc::as_ptr(residence)).or_insert_with(|| {
                self.blocks.push((residence.clone(), Default::default()));
                self.blocks.len() as u32 - 1
            });
            let [used, written] = &mut self.blocks[index as usize].1;
            used.push(area);
            written.extend(word.mode().writes().then_some(area));
            let stride = residence.row_bytes();
            (berth.start, berth.rows, berth.row_bytes) =
                (area.top * stride + area.left, area.rows(), area.row_bytes());
            // As at the host, where the last of the buffers that share a block may be short.
            berth.stride_and_mode |=
                (if area.rows() == 1 { area.row_bytes() } else { stride }) << 3;
            self.berths.push([at as u32, index]);
        }
        berth.write(&mut self.cells[at..]);
    }
}

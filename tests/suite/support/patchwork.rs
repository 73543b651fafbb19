//! Random graphs over overlapping ranges and tiles, beside a serial run on plain vectors.

use std::num::Wrapping;
use std::ops::Range;

use codelet::{Access, Buffer, Graph, Grid, Report, Sum, TaskId, Tile, TileMut, TileOut, Universe};
use codelet_tests::parts::{
    DRAFT, Item, Mishap, blend, halve, paint, spoil, spread, tally, tour, visit,
};
use fastrand::Rng;

use super::failure;

/// The rows and columns of each root: a grid, a buffer, two of the buffers of one allocation, a
/// grid that is lent for writing, and one that is lent for reading.
const ROOTS: [[usize; 2]; 6] = [[36, 40], [1, 1200], [1, 300], [1, 170], [30, 33], [20, 20]];
const LENT: usize = 4;
const READ_ONLY: usize = 5;

#[derive(Clone, Debug)]
struct Patch {
    root: usize,
    rows: Range<usize>,
    columns: Range<usize>,
}

impl Patch {
    /// Of at most so many rows and columns.
    fn random(rng: &mut Rng, is_written: bool, most: [usize; 2]) -> Self {
        let root = rng.usize(..if is_written { READ_ONLY } else { ROOTS.len() });
        // Patches on a lattice recur, and so find their copies again.
        let is_on_lattice = rng.bool();
        let [rows, columns] = [0, 1].map(|axis| {
            let (all, most) = (ROOTS[root][axis], most[axis].min(ROOTS[root][axis]));
            let len = if is_on_lattice { most } else { rng.usize(usize::from(most == 1)..=most) };
            let start = rng.usize(..=all - len);
            let start = if is_on_lattice { start / most * most } else { start };
            start..start + len
        });
        Self { root, rows, columns }
    }

    fn meets(&self, other: &Self) -> bool {
        let meet = |a: &Range<usize>, b: &Range<usize>| a.start.max(b.start) < a.end.min(b.end);
        self.root == other.root
            && meet(&self.rows, &other.rows)
            && meet(&self.columns, &other.columns)
    }

    fn of(&self, roots: &[Grid<Item>]) -> Grid<Item> {
        roots[self.root].tile(self.rows.clone(), self.columns.clone())
    }

    fn row_of(&self, roots: &[Grid<Item>]) -> Buffer<Item> {
        self.of(roots).row(0)
    }

    fn indices(&self) -> impl Iterator<Item = usize> {
        let row = move |row| self.columns.clone().map(move |at| row * ROOTS[self.root][1] + at);
        self.rows.clone().flat_map(row)
    }

    fn load(&self, data: &[Vec<Item>]) -> Vec<Item> {
        self.indices().map(|index| data[self.root][index]).collect()
    }

    fn store(&self, data: &mut [Vec<Item>], items: &[Item]) {
        self.indices().zip(items).for_each(|(index, &item)| data[self.root][index] = item);
    }
}

#[derive(Clone, Debug)]
enum Kind {
    Blend,
    Closure,
    Paint,
    Halve,
    Spread { room: usize },
    Tally,
    Tour { stops: u32, room: usize },
    Procedure(Vec<Step>),
    Loop(u64, Vec<Step>),
}

#[derive(Clone, Debug)]
struct Step {
    kind: Kind,
    seed: u32,
    reads: Vec<Patch>,
    writes: Vec<Patch>,
    sums: Vec<Patch>,
    pin: Option<String>,
}

impl Step {
    /// No task needs as much as 12 KiB.
    fn random(rng: &mut Rng, places: &[String], depth: usize) -> Self {
        let (tile, row) = ([18, 20], [1, 300]);
        let steps = |rng: &mut Rng| {
            Vec::from_iter((0..rng.usize(1..5)).map(|_| Self::random(rng, places, depth + 1)))
        };
        // How many are read, written and added to, and the shape of the first two sorts.
        let (kind, [reads, writes, sums], shape) = match rng.u8(..if depth < 2 { 16 } else { 14 }) {
            0..3 => (Kind::Blend, [1, 1, 0], tile),
            3 => (Kind::Blend, [1, 1, 0], [4, 5]),
            4 => (Kind::Closure, [1, 1, 0], tile),
            5..8 => (Kind::Paint, [1, 1, 0], tile),
            8 => (Kind::Halve, [1, 1, 0], tile),
            9 => (Kind::Spread { room: rng.usize(..200) }, [rng.usize(..4), 2, 0], row),
            10 => (Kind::Spread { room: 3 }, [rng.usize(..16), rng.usize(..9), 0], [1, 60]),
            11 | 12 => (Kind::Tally, [1, 0, 2], tile),
            13 => (Kind::Tour { stops: rng.u32(..4), room: rng.usize(..70) }, [1, 1, 1], tile),
            14 => (Kind::Procedure(steps(rng)), [0; 3], tile),
            _ => (Kind::Loop(rng.u64(..4), steps(rng)), [0; 3], tile),
        };
        let is_kernel = !matches!(kind, Kind::Closure | Kind::Procedure(_) | Kind::Loop(..));
        let mut step = Self {
            pin: rng.choice(places).filter(|_| is_kernel && rng.u8(..4) > 0).cloned(),
            seed: rng.u32(..),
            reads: (0..reads).map(|_| Patch::random(rng, false, shape)).collect(),
            writes: Vec::new(),
            // A sum has room of its own, so it may overlap anything.
            sums: (0..sums).map(|_| Patch::random(rng, true, row)).collect(),
            kind,
        };
        while step.writes.len() < writes {
            let patch = Patch::random(rng, true, shape);
            if !step.reads.iter().chain(&step.writes).any(|other| other.meets(&patch)) {
                step.writes.push(patch);
            }
        }
        if let Kind::Procedure(steps) | Kind::Loop(_, steps) = &step.kind {
            step.reads.extend(steps.iter().flat_map(|inner| inner.reads.clone()));
            let written = steps.iter().flat_map(|inner| inner.writes.iter().chain(&inner.sums));
            step.writes.extend(written.cloned());
        }
        step
    }

    fn add_to<'env>(
        &'env self,
        graph: &mut Graph<'env>,
        universe: &'env Universe,
        roots: [Grid<Item>; 6],
    ) -> TaskId {
        let (from, to) = (|| self.reads[0].of(&roots), || self.writes[0].of(&roots));
        let rows = |patches: &[Patch]| Vec::from_iter(patches.iter().map(|it| it.row_of(&roots)));
        let (seed, sums) = (self.seed, rows(&self.sums));
        let task = match &self.kind {
            Kind::Blend => graph.add(blend::task(seed, from(), to())),
            Kind::Closure => graph
                .add_with((from().read(), to().write()), move |(from, to)| blend(seed, from, to)),
            Kind::Paint => graph.add(paint::task(seed, from(), to())),
            Kind::Halve => graph.add(halve::task(seed, from(), to())),
            Kind::Spread { room } => {
                graph.add(spread::task(seed, rows(&self.reads), *room, rows(&self.writes)))
            }
            Kind::Tally => graph.add(tally::task(seed, sums[0], from(), sums[1])),
            Kind::Tour { stops, room } => {
                graph.add(tour::task(*stops, from(), to(), *room, sums[0]))
            }
            Kind::Procedure(steps) => {
                let reads = Vec::from_iter(self.reads.iter().map(|it| it.of(&roots).read()));
                let writes = Vec::from_iter(self.writes.iter().map(|it| it.of(&roots).write()));
                graph.procedure_with((reads, writes).passed(), move |inner, ()| {
                    steps.iter().for_each(|step| _ = step.add_to(inner, universe, roots));
                })
            }
            Kind::Loop(times, steps) => {
                let mut body = universe.graph();
                steps.iter().for_each(|step| _ = step.add_to(&mut body, universe, roots));
                graph.repeat(*times, body)
            }
        };
        self.pin.iter().for_each(|place| graph.pin(task, place));
        task
    }

    fn apply(&self, data: &mut [Vec<Item>]) {
        if let Kind::Procedure(steps) | Kind::Loop(_, steps) = &self.kind {
            let times = if let Kind::Loop(times, _) = self.kind { times } else { 1 };
            return (0..times).flat_map(|_| steps).for_each(|step| step.apply(data));
        }
        let zeros = |len| vec![Wrapping(0); len];
        let read = Vec::from_iter(self.reads.iter().flat_map(|patch| patch.load(data)));
        let mut written = Vec::from_iter(self.writes.iter().flat_map(|patch| patch.load(data)));
        let mut sums = Vec::from_iter(self.sums.iter().map(|patch| zeros(patch.columns.len())));
        let (seed, from) = (self.seed, Tile::new(&read, 1));
        let columns = self.writes.first().map_or(1, |patch| patch.columns.len());
        match (&self.kind, &mut sums[..]) {
            (Kind::Paint, _) => {
                paint(seed, from, TileOut::new(TileMut::new(&mut written, columns)))
            }
            (Kind::Halve, _) => {
                let mut draft = zeros(DRAFT[0] * DRAFT[1]);
                paint(seed, from, TileOut::new(TileMut::new(&mut draft, DRAFT[1])));
                let (top, bottom) = written.split_at_mut(self.writes[0].rows.len() / 2 * columns);
                for half in [top, bottom] {
                    blend(seed, Tile::new(&draft, 1), TileMut::new(half, 1));
                }
            }
            // A list cannot be made outside a task. This is the same as one long range.
            (Kind::Spread { room }, _) => {
                let mut all = [zeros(*room), written].concat();
                blend(seed, from, TileMut::new(&mut all, 1));
                written = all.split_off(*room);
            }
            (Kind::Tally, [one, other]) => tally(seed, Sum::new(one), from, Sum::new(other)),
            (Kind::Tour { stops, room }, [sum]) => {
                let mut room = zeros(*room);
                for stop in (0..=*stops).rev() {
                    visit(stop, from, TileMut::new(&mut written, 1), &mut room, sum);
                }
            }
            _ => blend(seed, from, TileMut::new(&mut written, 1)),
        }
        for patch in &self.writes {
            let rest = written.split_off(patch.indices().count());
            patch.store(data, &std::mem::replace(&mut written, rest));
        }
        for (patch, terms) in self.sums.iter().zip(sums) {
            let totals = patch.load(data).into_iter().zip(terms).map(|(total, term)| total + term);
            patch.store(data, &Vec::from_iter(totals));
        }
    }
}

/// What goes wrong in the middle of one of a graph's later runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Trouble {
    None,
    /// A task fails, after all that are before it and before all the others.
    Error,
    /// The same, but a unit of an array dies of it.
    Crash,
    /// The same, with other tasks under way.
    CrashInTraffic,
}

/// Runs one random graph four times, looking and writing in between. Returns the reports.
pub fn check(universe: &Universe, seed: u64, count: usize, trouble: Trouble) -> Vec<Report> {
    let rng = &mut Rng::with_seed(seed);
    let empty = universe.graph().run().unwrap();
    let units = empty.units.iter().map(|unit| &unit.name);
    let places = units.chain(empty.subsystems.iter().map(|subsystem| &subsystem.name));
    let places = places.filter(|name| !name.starts_with("host")).map(|name| name.to_string());
    let places = Vec::from_iter(places);
    let steps = Vec::from_iter((0..count).map(|_| Step::random(rng, &places, 0)));
    let (before, after) = steps.split_at(count / 2);

    let random = |rng: &mut Rng, len| Vec::from_iter((0..len).map(|_| Wrapping(rng.u32(..))));
    let mut data = ROOTS.map(|[rows, columns]| random(rng, rows * columns));
    let (mut lent, read_only) = (data[LENT].clone(), data[READ_ONLY].clone());
    let mut graph = universe.graph();
    let pieces = graph.buffers([&data[2][..], &data[3]].concat(), ROOTS[2][1]);
    let roots = [
        graph.grid(data[0].clone(), ROOTS[0][1]),
        graph.buffer(data[1].clone()).into(),
        pieces.at(0).into(),
        pieces.at(1).into(),
        graph.lend_grid_mut(&mut lent, ROOTS[LENT][1]),
        graph.lend_grid(&read_only, ROOTS[READ_ONLY][1]),
    ];

    let earlier =
        Vec::from_iter(before.iter().map(|step| step.add_to(&mut graph, universe, roots)));
    let is_array = |place: &&String| place.contains('/') && super::kind_of(place) != "threads";
    let array = rng.choice(Vec::from_iter(places.iter().filter(is_array)));
    let mishap = match (array, trouble) {
        // A thread writes in place, and a crash there would be the suite's own.
        (None, _) => Mishap::Refusal,
        (_, Trouble::None | Trouble::Error) => Mishap::Blot,
        _ => Mishap::Crash,
    };
    let (gate, target) = (graph.buffer(vec![0]), roots[0].tile(10..28, 10..30));
    let culprit = graph.add(spoil::task(mishap, gate, target));
    array.iter().for_each(|place| graph.pin(culprit, place));
    let later = Vec::from_iter(after.iter().map(|step| step.add_to(&mut graph, universe, roots)));
    if matches!(trouble, Trouble::Error | Trouble::Crash) {
        earlier.into_iter().for_each(|task| graph.edge(task, culprit));
        later.into_iter().for_each(|task| graph.edge(culprit, task));
    }

    let look = |graph: &Graph<'_>, grid: Grid<Item>| {
        Vec::from_iter(graph.get(grid).iter().flatten().copied())
    };
    let (mut reports, troubled_run) = (Vec::new(), rng.u32(1..4));
    for run in 0..4 {
        let is_troubled = run == troubled_run && trouble != Trouble::None;
        graph.get_mut(gate)[0] = is_troubled.into();
        if is_troubled {
            failure(graph.run());
            before.iter().for_each(|step| step.apply(&mut data));
        } else {
            reports.push(graph.run().unwrap_or_else(|error| panic!("seed {seed}: {error}")));
            steps.iter().for_each(|step| step.apply(&mut data));
        }
        if is_troubled && trouble == Trouble::CrashInTraffic {
            // Any tasks may have run. The arrays' copies must still agree with the host's.
            data = roots.map(|root| look(&graph, root));
        }
        // Only a little, so that the rest stays where it is.
        for _ in 0..if run < 3 { rng.usize(..6) } else { 0 } {
            let patch = Patch::random(rng, true, [18, 150]);
            let is_right = look(&graph, patch.of(&roots)) == patch.load(&data);
            assert!(is_right, "seed {seed}, run {run}: {patch:?} differs from the serial run's");
            let patch = Patch::random(rng, true, [7, 50]);
            blend(run, Tile::new(&[], 1), graph.get_mut(patch.of(&roots)));
            let mut items = patch.load(&data);
            blend(run, Tile::new(&[], 1), TileMut::new(&mut items, 1));
            patch.store(&mut data, &items);
        }
    }
    for root in 0..LENT {
        assert!(look(&graph, roots[root]) == data[root], "seed {seed}: root {root} differs");
    }
    drop(graph);
    assert!(lent == data[LENT], "seed {seed}: what was lent has not come home");
    reports
}

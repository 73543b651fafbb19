//! Seeded random programs that nest every kind of task, against a serial run.

use std::ops::Range;
use std::time::Duration;

use codelet::{Access, Buffer, Error, Graph, Instance, Limit, TaskId, Universe};
use codelet_tests::data::{absorb, fill, gather};
use codelet_tests::procedures::{plus, scramble, scramble_serially, sum_bytes};
use fastrand::Rng;

use crate::support::{prebuilt, start_stealing_below, unit_names};

conformance!(nested_programs_match_a_serial_run);

const BUFFERS: usize = 5;
const LEN: usize = 12;
const DEPTH: usize = 3;

type Data = [[u8; LEN]; BUFFERS];

/// One task, which changes buffer `to`, may read `from`, and whose subgraph uses `scope`.
struct Step {
    kind: Kind,
    seed: u64,
    from: usize,
    to: usize,
    scope: Vec<usize>,
    count: usize,
    depth: usize,
    inner: Vec<Step>,
}

#[derive(Clone, Copy)]
enum Kind {
    Kernel,
    Closure,
    Instances,
    Reduction,
    Recursion,
    /// Enough closures for a subgraph to be clustered.
    Crowd,
    Procedure,
    Condition,
    Repeat,
    While,
    Stream,
}

use Kind::*;

const PLAIN: [Kind; 6] = [Kernel, Closure, Instances, Reduction, Recursion, Crowd];
const NESTING: [Kind; 5] = [Procedure, Condition, Repeat, While, Stream];

fn program(rng: &mut Rng, scope: &[usize], depth: usize) -> Vec<Step> {
    let step = |rng: &mut Rng| {
        let mut scope = scope.to_vec();
        rng.shuffle(&mut scope);
        scope.truncate(rng.usize(2..=scope.len()));
        let nests = depth < DEPTH && rng.bool();
        Step {
            kind: *rng.choice(if nests { &NESTING[..] } else { &PLAIN }).unwrap(),
            seed: rng.u64(..),
            from: scope[0],
            to: scope[1],
            count: rng.usize(..4),
            depth,
            inner: if nests { program(rng, &scope, depth + 1) } else { Vec::new() },
            scope,
        }
    };
    (0..if depth == 0 { 6 } else { rng.usize(..4) }).map(|_| step(rng)).collect()
}

fn run_serially(steps: &[Step], data: &mut Data) {
    for &Step { kind, seed, from, to, count, ref inner, .. } in steps {
        let (from, out) = (data[from], &mut data[to]);
        match kind {
            Kernel | Closure => absorb(seed, [&from[..]], out),
            Instances => Instance::all(count).for_each(|it| fill(seed, &mut out[it.range(LEN)])),
            Reduction => fill(sum_bytes(&from), out),
            Recursion => scramble_serially(seed, count as u8 / 2, out),
            Crowd => (0..70).for_each(|index| fill(seed, &mut out[index % LEN..][..1])),
            Condition if from[0] % 3 == 0 => {}
            Procedure | Condition => run_serially(inner, data),
            Repeat | While => (0..count).for_each(|_| run_serially(inner, data)),
            Stream => (0..count as u64).for_each(|item| {
                fill(item, &mut data[to]);
                run_serially(inner, data);
            }),
        }
    }
}

struct Stage<'env> {
    universe: &'env Universe,
    units: Vec<String>,
    /// One for each depth, since a task cannot have the limit of one that encloses it.
    limits: [Limit; DEPTH + 1],
}

type Buffers = [Buffer<u8>; BUFFERS];

impl<'env> Stage<'env> {
    fn add_all(&'env self, graph: &mut Graph<'env>, steps: &'env [Step], data: Buffers) {
        for step in steps {
            let (task, mut rng) = (self.add(graph, step, data), Rng::with_seed(step.seed));
            // A plain graph is planned in another way, so most tasks have no rules.
            match (rng.u8(..12), step.kind) {
                (0, _) => graph.priority(task, rng.i8(..)),
                (1, _) => graph.limit(task, &self.limits[step.depth]),
                (2, Closure | Procedure | Condition | Repeat | While | Stream) => {
                    graph.blocking(task)
                }
                (2 | 3, Kernel | Instances | Reduction | Recursion) => {
                    graph.pin(task, rng.choice(&self.units).unwrap())
                }
                _ => {}
            }
        }
    }

    fn add(&'env self, graph: &mut Graph<'env>, step: &'env Step, data: Buffers) -> TaskId {
        let (&Step { seed, count, .. }, from, to) = (step, data[step.from], data[step.to]);
        let scope = Vec::from_iter(step.scope.iter().map(|&index| data[index].write()));
        let add_inner = move |graph: &mut Graph<'env>| self.add_all(graph, &step.inner, data);
        let body = || {
            let mut body = self.universe.graph();
            add_inner(&mut body);
            body
        };
        match step.kind {
            Kernel => graph.add(gather::task(seed, from, [], to)),
            Closure => graph.add_with((from.read(), to.write()), move |(from, to)| {
                absorb(seed, [from], to);
            }),
            Instances => graph.instances(count, |instance| fill::task(seed, instance.part(to))),
            Reduction => {
                let sum = graph.reduce(count + 1, |it| sum_bytes::task(it.part(from)), plus::task);
                graph.add(fill::task(sum, to))
            }
            Recursion => graph.add(scramble::task(seed, count as u8 / 2, to)),
            Crowd => graph.procedure_with(to.write().passed(), move |inner, ()| {
                for byte in (0..70).map(|index| to.range(index % LEN..index % LEN + 1)) {
                    inner.add_with(byte.write(), move |byte| fill(seed, byte));
                }
            }),
            Procedure => graph.procedure_with(scope.passed(), move |inner, ()| add_inner(inner)),
            Condition => {
                graph.procedure_with((from.read(), scope.passed()), move |inner, (from, ())| {
                    if from[0] % 3 != 0 {
                        add_inner(inner);
                    }
                })
            }
            Repeat => graph.repeat(count as u64, body()),
            While => {
                let (left, mut body) = (graph.cell(0), body());
                graph.add_with(left.write(), move |left| *left = count);
                body.add_with(left.write(), |left| *left -= 1);
                graph.repeat_while(left.read(), |&left| left > 0, body)
            }
            Stream => {
                // It starts again after each end, for the next round of any loop around it.
                let mut items = (0..count as u64).map(Some).chain([None]).cycle();
                let items = std::iter::from_fn(move || items.next().flatten());
                graph.stream(1 + seed as usize % 3, items, scope, move |frame, item| {
                    frame.add(fill::task(item, to));
                    add_inner(frame);
                })
            }
        }
    }
}

fn nested_programs_match_a_serial_run(universe: &Universe) {
    check(universe, 0..10);
}

#[test]
fn they_also_match_at_other_steal_thresholds() {
    for placement in ["threads:3", "threads:1,process:1,qemu-riscv64:2"].map(prebuilt) {
        check(&start_stealing_below(0, &placement), 10..16);
        check(&start_stealing_below(3, &placement), 16..22);
    }
}

fn check(universe: &Universe, seeds: Range<u64>) {
    let limits = std::array::from_fn(|depth| Limit::new(1 + depth % 2));
    let stage = Stage { universe, units: unit_names(universe), limits };
    for seed in seeds {
        let mut rng = Rng::with_seed(seed);
        let steps = program(&mut rng, &Vec::from_iter(0..BUFFERS), 0);
        let build = || {
            let mut graph = universe.graph();
            let data = [(); BUFFERS].map(|()| graph.buffer(vec![0; LEN]));
            stage.add_all(&mut graph, &steps, data);
            (graph, data)
        };
        // Wherever this is stopped, it must leave no permit, slot or frame behind.
        let outcome = build().0.run_for(Duration::from_micros(rng.u64(..3000)));
        assert!(matches!(outcome, Ok(_) | Err(Error::Cancelled { .. })), "{outcome:?}");

        let ((mut graph, data), mut expected) = (build(), Data::default());
        for _ in 0..2 {
            graph.run().unwrap_or_else(|error| panic!("seed {seed}: {error}"));
            run_serially(&steps, &mut expected);
            assert_eq!(data.map(|buffer| graph.get(buffer)), expected, "seed {seed}");
        }
    }
}

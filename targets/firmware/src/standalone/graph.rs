//! A graph in storage of its own, which allocates nothing, and the manager's loop that runs it.

use core::fmt;
use core::marker::PhantomData;
use core::ptr::NonNull;
use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use codelet_core::buffer::{Buffer, Grid, Handle, Key, Mode, Part, Plain, Use, bytes_of};
use codelet_core::call::{self, ArgumentList, Call, Recorder, Source, TaskId};
use codelet_core::counter::Counter;
use codelet_core::kernel::Kernel;
use codelet_core::loan::{Loan, Rows};
use codelet_core::manager::{
    Cluster, ClusterId, FrameId, Ledger, Ledgers, Manager, Reach, Ready, UnitState,
};
use heapless::Vec;
use heapless::binary_heap::{BinaryHeap, Min};

use super::task::{self, Cause, MOST_LOANS, Task};
use super::{Standalone, seat};
use crate::arch;

/// The most buffers that are lent to a graph. Each can have any number of parts.
const MOST_BUFFERS: usize = 16;

/// Why a task could not be added to a standalone graph, or has failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GraphError {
    /// How many tasks the graph had before it.
    pub task: usize,
    /// Its kernel.
    pub kernel: &'static str,
    /// The first 80 bytes of the reason.
    pub cause: Cause,
}

impl fmt::Display for GraphError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "task {} ({}) failed: {}", self.task, self.kernel, self.cause)
    }
}

impl core::error::Error for GraphError {}

struct Node<const TASKS: usize> {
    task: Task,
    uses: Vec<Use, MOST_LOANS>,
    /// Which of the earlier tasks it waits for.
    follows: [bool; TASKS],
}

/// Up to `TASKS` kernels on borrowed buffers. Edges follow from `&` and `&mut`.
pub struct Graph<'a, const TASKS: usize> {
    board: &'a Standalone,
    id: u32,
    /// Each, and whether it may be written.
    buffers: Vec<(Rows, bool), MOST_BUFFERS>,
    nodes: Vec<Node<TASKS>, TASKS>,
    /// The first task that could not be added.
    mistake: Option<GraphError>,
    /// Invariant, so that every loan lasts as long as the graph.
    loans: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl<'a, const TASKS: usize> Graph<'a, TASKS> {
    pub(super) fn new(board: &'a Standalone) -> Self {
        // A stray handle is checked against the buffer that it names, so a repeat is not unsafe.
        static LAST: AtomicU32 = AtomicU32::new(Key::FIRST_GRAPH as u32);
        let id = LAST.load(Relaxed);
        LAST.store(id.wrapping_add(1), Relaxed);
        let (buffers, nodes) = Default::default();
        Self { board, id, buffers, nodes, mistake: None, loans: PhantomData }
    }

    /// Lends items for tasks to read.
    ///
    /// # Panics
    /// If the graph has 16 buffers already.
    pub fn lend<T: Plain>(&mut self, items: &'a [T]) -> Buffer<T> {
        self.keep(items.into(), items.len(), false)
    }

    /// Like [`lend`](Self::lend), for tasks to change too.
    pub fn lend_mut<T: Plain>(&mut self, items: &'a mut [T]) -> Buffer<T> {
        let len = items.len();
        self.keep(items.into(), len, true)
    }

    /// Like [`lend_mut`](Self::lend_mut), for the whole rows of this width that the items make.
    pub fn lend_grid_mut<T: Plain>(&mut self, items: &'a mut [T], columns: usize) -> Grid<T> {
        self.keep(items.into(), columns, true)
    }

    fn keep<T, H: Handle>(&mut self, items: NonNull<[T]>, columns: usize, is_writable: bool) -> H {
        let count = items.len().checked_div(columns).unwrap_or(1);
        let rows = Rows::packed(items.cast(), count, bytes_of::<T>(columns) as usize);
        let key = Key { graph: self.id.into(), index: self.buffers.len() as u32 };
        let is_kept = self.buffers.push((rows, is_writable)).is_ok();
        assert!(is_kept, "a standalone graph has at most {MOST_BUFFERS} buffers");
        H::from_part(Part { key, area: rows.area() })
    }

    /// Adds a task, after those whose buffers it conflicts with. If it cannot be, `run` says why.
    pub fn add<K: Kernel<Output = ()>>(
        &mut self,
        call: Call<K, impl Iterator<Item = Use>>,
    ) -> TaskId {
        let index = self.nodes.len();
        let added = self.node(call).and_then(|node| {
            self.nodes.push(node).map_err(|_| "the graph has no room for more tasks")
        });
        if let Err(cause) = added {
            let (kernel, cause) = (K::FUNCTION.name, cause.try_into().unwrap_or_default());
            self.mistake.get_or_insert(GraphError { task: index, kernel, cause });
        }
        TaskId { graph: self.id, index: index as u32 }
    }

    /// Has a task wait for one that was added before it.
    ///
    /// # Panics
    /// If they are not this graph's, or not in that order.
    pub fn edge(&mut self, from: TaskId, to: TaskId) {
        let is_forward = [from.graph, to.graph] == [self.id; 2] && from.index < to.index;
        assert!(is_forward, "an edge leads to a later task of the same graph");
        if let Some(node) = self.nodes.get_mut(to.index()) {
            node.follows[from.index()] = true;
        }
    }

    fn node<K: Kernel>(
        &self,
        call: Call<K, impl Iterator<Item = Use>>,
    ) -> Result<Node<TASKS>, &'static str> {
        if K::TRAITS.spawns {
            return Err("a procedure needs a host");
        }
        let function = self.board.image.index_of(K::FUNCTION.fingerprint);
        let function = function.ok_or("it is not listed in `image!`")?;
        let mut values = Values(Some(Vec::new()));
        call.arguments.record(&mut values);
        let values = values.0.ok_or("its plain arguments must be given, in at most 64 bytes")?;

        let task = Task { function, values, loans: Vec::new() };
        let mut node = Node { task, uses: Vec::new(), follows: [false; TASKS] };
        for used in call.uses {
            if node.uses.iter().any(|&other| conflict(used, other)) {
                return Err("it changes what another of its arguments also has");
            }
            let has_room = node.task.loans.push(self.loan(used)?).is_ok();
            if !has_room || node.uses.push(used).is_err() {
                return Err("it has more than 8 buffer arguments");
            }
            for (earlier, follows) in self.nodes.iter().zip(&mut node.follows) {
                *follows |= earlier.uses.iter().any(|&other| conflict(used, other));
            }
        }
        Ok(node)
    }

    fn loan(&self, Use { part: Part { key, area }, mode }: Use) -> Result<Loan, &'static str> {
        match (mode, self.buffers.get(key.index as usize)) {
            (Mode::End, _) => Ok(Loan { rows: Rows::packed(NonNull::dangling(), 1, 0), mode }),
            (Mode::Sum | Mode::Scratch | Mode::PassRead | Mode::PassWrite, _) => {
                Err("sums, scratch space and handles need a host")
            }
            (_, Some(&(rows, is_writable)))
                if key.graph == self.id.into() && rows.area().contains(area) =>
            {
                let loan = Loan { rows: rows.part(area), mode };
                (is_writable || !mode.writes()).then_some(loan).ok_or("its buffer is read-only")
            }
            _ => Err("its buffer is another graph's"),
        }
    }

    /// Runs every task, and returns how many each unit ran. After a failure none is started, and
    /// this returns once those that had been have ended. A graph can be run again.
    pub fn run(&mut self) -> Result<Vec<u32, { arch::CORES }>, GraphError> {
        self.mistake.clone().map_or(Ok(()), Err)?;
        assert!(!codelet_objects::sys::is_plane(), "a task cannot wait for a graph");
        let (nodes, cores) = (&self.nodes, self.board.units.clone());
        let slots = Vec::<_, { arch::CORES }>::from_iter(cores.clone().map(|_| UnitState::Idle));
        let mut manager = Manager::<Vec<(Reach, BinaryHeap<Ready, Min, TASKS>), 1>, _, _>::new(
            slots,
            cores.len(),
            Reach::THREADS,
            Counts::new(nodes),
        );
        let cluster = |index: usize| ClusterId { cluster: index as u32, frame: 0 };
        (0..nodes.len()).for_each(|index| manager.arrive(cluster(index)));

        let (mut tasks, mut failure) = (Vec::from_iter(cores.clone().map(|_| 0)), None);
        seat::wait(None, &mut |_| {
            for (slot, core) in cores.clone().enumerate() {
                let UnitState::Running(id) = manager.slots()[slot] else { continue };
                let Some(outcome) = task::outcome(core) else { continue };
                let task = id.cluster as usize;
                manager.retire(slot);
                tasks[slot] += 1;
                if let Err(cause) = outcome {
                    let kernel = self.board.image.functions[nodes[task].task.function].name;
                    failure.get_or_insert(GraphError { task, kernel, cause });
                }
                let dependants = (task..nodes.len()).filter(|&later| nodes[later].follows[task]);
                dependants.for_each(|later| manager.arrive(cluster(later)));
            }
            while let Some(next) = failure.is_none().then(|| manager.dispatch()).flatten() {
                let task = &nodes[next.ready.id.cluster as usize].task;
                // SAFETY: the graph borrows the buffers, and this waits for the task, with nothing
                // to unwind it. Tasks that conflict have an edge, and none conflicts with itself.
                unsafe { task::order(cores.start + next.slot, task) };
            }
            manager.slots().iter().all(|&state| state == UnitState::Idle)
        });
        failure.map_or(Ok(tasks), Err)
    }
}

fn conflict(one: Use, other: Use) -> bool {
    (one.mode.writes() || other.mode.writes())
        && one.part.key == other.part.key
        && one.part.area.meet(other.part.area).is_some()
}

/// `None` once they cannot be encoded.
struct Values(Option<Vec<u8, { task::MOST_VALUES }>>);

impl Recorder for Values {
    fn value(&mut self, value: &impl serde::Serialize) {
        let room = &mut self.0;
        let sink = |bytes: &[u8]| _ = room.take_if(|room| room.extend_from_slice(bytes).is_err());
        if call::encode(value, sink).is_err() {
            self.0 = None;
        }
    }

    fn source(&mut self, _: Source) {
        self.0 = None;
    }
}

/// One run's counters. Each task is a cluster, and also waits for the start.
struct Counts<const TASKS: usize>([Cluster; TASKS], [Counter; TASKS]);

impl<const TASKS: usize> Counts<TASKS> {
    fn new(nodes: &[Node<TASKS>]) -> Self {
        let mut counters = [Counter::default(); TASKS];
        for (node, counter) in nodes.iter().zip(&mut counters) {
            (0..=node.follows.iter().filter(|&&it| it).count()).for_each(|_| counter.depend());
        }
        let cluster = |index| Cluster { counter: index as u32, home: 0, rank: index as u16 };
        Self(core::array::from_fn(cluster), counters)
    }
}

impl<const TASKS: usize> Ledgers for Counts<TASKS> {
    fn get(&mut self, _: FrameId) -> Option<Ledger<'_>> {
        let Self(clusters, counters) = self;
        Some(Ledger { clusters, counters, round: 1, terms: &[], depth: 0, priority: 0 })
    }
}

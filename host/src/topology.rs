//! Where the host's threads lie among the machine's caches and NUMA nodes.
//!
//! Without the `hwloc` feature no CPU is known. Then no thread is bound, and all are equally near.

use std::cmp::Reverse;

use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// One hardware thread.
struct Cpu {
    /// The kernel's number for it.
    id: usize,
    core: u64,
    /// What encloses it: from the machine down to its last-level cache or its NUMA node, whichever
    /// is smaller.
    path: Vec<u64>,
    /// How much of the path leads to its NUMA node.
    node: usize,
}

impl Cpu {
    fn nearness(&self, other: &Self) -> usize {
        self.path.iter().zip(&other.path).take_while(|(own, theirs)| own == theirs).count()
    }

    /// Those of `allowed` that share its cache. If that is one core, a thread could not dodge a
    /// busy one, so the domain grows as far as the NUMA node.
    fn domain(&self, allowed: &[&Self]) -> Domain {
        let within = |depth| allowed.iter().filter(move |cpu| self.nearness(cpu) >= depth);
        let has_room = |&depth: &usize| within(depth).any(|cpu| cpu.core != self.core);
        let depth = (self.node..=self.path.len()).rev().find(has_room).unwrap_or(self.node);
        let cpus: Vec<_> = within(depth).map(|cpu| cpu.id).collect();
        if cpus.len() < allowed.len() { Domain(cpus) } else { Domain::default() }
    }
}

/// The CPUs that a thread is bound to. With none, it keeps the mask that it inherits.
#[derive(Clone, Debug, Default)]
pub struct Domain(Vec<usize>);

impl Domain {
    pub fn bind_this_thread(&self) {
        if !self.0.is_empty() {
            let mut mask = CpuSet::new();
            self.0.iter().for_each(|&cpu| mask.set(cpu));
            // If these have just been taken from the process, the thread works as well unbound.
            let _ = sched_setaffinity(None, &mask);
        }
    }
}

/// A universe's threads, laid over the CPUs that it may use.
pub struct Topology<'a> {
    threads: usize,
    /// Those of the first threads. Any further threads go round again.
    places: Vec<(&'a Cpu, Domain)>,
    whole: Domain,
}

impl Topology<'static> {
    /// Lays them within the calling thread's affinity mask, from where that thread is now. So
    /// `threads/0` is near `threads/1`, and small programs do not all crowd into the first domain.
    pub fn of_this_machine(threads: usize) -> Self {
        let mask = sched_getaffinity(None).unwrap_or_default();
        let is_allowed = |cpu| cpu < CpuSet::MAX_CPU && mask.is_set(cpu);
        Self::new(machine(), is_allowed, sched_getcpu(), threads)
    }
}

impl<'a> Topology<'a> {
    /// `machine` is in the order of its tree.
    fn new(
        machine: &'a [Cpu],
        is_allowed: impl Fn(usize) -> bool,
        first: usize,
        threads: usize,
    ) -> Self {
        let mut allowed: Vec<_> = machine.iter().filter(|cpu| is_allowed(cpu.id)).collect();
        if let Some(first) = machine.iter().find(|cpu| cpu.id == first) {
            allowed.sort_by_key(|cpu| Reverse(cpu.nearness(first)));
        }
        // Every core has a thread before any has two. Of those chosen, neighbours share a cache.
        let siblings_before = |at: usize| {
            allowed[..at].iter().rev().take_while(|cpu| cpu.core == allowed[at].core).count()
        };
        let mut chosen: Vec<_> = (0..allowed.len()).collect();
        chosen.sort_by_key(|&at| siblings_before(at));
        chosen.truncate(threads);
        chosen
            .sort_by_cached_key(|&at| allowed.iter().position(|cpu| cpu.path == allowed[at].path));
        let places = chosen.into_iter().map(|at| (allowed[at], allowed[at].domain(&allowed)));
        Self {
            threads,
            places: places.collect(),
            whole: Domain(allowed.iter().map(|cpu| cpu.id).collect()),
        }
    }

    fn place(&self, thread: usize) -> Option<&(&'a Cpu, Domain)> {
        let index = thread.checked_rem(self.places.len()).filter(|_| thread < self.threads)?;
        Some(&self.places[index])
    }

    pub fn domain(&self, thread: usize) -> Domain {
        self.place(thread).map(|(_, domain)| domain.clone()).unwrap_or_default()
    }

    /// Every CPU that it may use, for a thread that a bound one may have started.
    pub fn whole(&self) -> &Domain {
        &self.whole
    }

    /// The other seats, nearest first. The arrays come last, since what they have needs moving.
    /// Among equals each seat starts with the next, so that thieves spread out.
    pub fn neighbours(&self, seat: usize, seats: usize) -> Vec<u16> {
        let around =
            |start: usize, end: usize| (start.max(seat + 1)..end).chain(start..seat.min(end));
        let mut threads: Vec<_> = around(0, self.threads).collect();
        threads.sort_by_key(|&other| {
            let cpus = self.place(seat).zip(self.place(other));
            Reverse(cpus.map(|((own, _), (theirs, _))| own.nearness(theirs)))
        });
        threads.into_iter().chain(around(self.threads, seats)).map(|seat| seat as u16).collect()
    }
}

#[cfg(not(feature = "hwloc"))]
fn machine() -> &'static [Cpu] {
    &[]
}

/// Every CPU, allowed or not, so that this is read once. None if hwloc cannot tell.
#[cfg(feature = "hwloc")]
fn machine() -> &'static [Cpu] {
    use hwlocality::topology::builder::BuildFlags;

    static MACHINE: std::sync::OnceLock<Vec<Cpu>> = std::sync::OnceLock::new();
    MACHINE.get_or_init(|| {
        // On x86, hwloc would otherwise move the caller to each CPU in turn, whatever its mask.
        let flags = BuildFlags::INCLUDE_DISALLOWED | BuildFlags::DONT_CHANGE_BINDING;
        let builder = hwlocality::Topology::builder().with_flags(flags).ok();
        let tree = builder.and_then(|builder| builder.build().ok());
        tree.filter(|tree| tree.is_this_system()).map_or_else(Vec::new, |tree| cpus_of(&tree))
    })
}

#[cfg(feature = "hwloc")]
fn cpus_of(tree: &hwlocality::Topology) -> Vec<Cpu> {
    use hwlocality::object::TopologyObject;
    use hwlocality::object::types::ObjectType;

    let describe = |cpu: &TopologyObject| {
        let mut path: Vec<_> = cpu.ancestors().collect();
        path.reverse();
        let core = path.iter().find(|part| part.object_type() == ObjectType::Core).unwrap_or(&cpu);
        let node = path.iter().rposition(|part| part.memory_arity() > 0).unwrap_or(0);
        let cache = path.iter().position(|part| part.object_type().is_cpu_data_cache());
        let enclosing = path.iter().take(1 + node.max(cache.unwrap_or(0)));
        Some(Cpu {
            id: cpu.os_index()?,
            core: core.global_persistent_index(),
            path: enclosing.map(|part| part.global_persistent_index()).collect(),
            node: 1 + node,
        })
    };
    tree.objects_with_type(ObjectType::PU).filter_map(describe).collect()
}

#[cfg(test)]
mod tests;

use std::sync::Mutex;

use codelet_core::kernel::Image;

use super::*;
use crate::Universe;
use crate::placement::usable_cores;

fn own_mask() -> Vec<usize> {
    let mask = sched_getaffinity(None).unwrap();
    (0..CpuSet::MAX_CPU).filter(|&cpu| mask.is_set(cpu)).collect()
}

/// The affinity mask that a task finds on each of a universe's threads.
fn masks_of_threads(threads: usize) -> Vec<Vec<usize>> {
    let placement = format!("threads:{threads}").parse().unwrap();
    let universe = Universe::start(&Image::EMPTY, placement).unwrap();
    let masks = Mutex::new(vec![Vec::new(); threads]);
    let mut graph = universe.graph();
    for thread in 0..threads {
        let masks = &masks;
        let task = graph.add(move || masks.lock().unwrap()[thread] = own_mask());
        graph.pin(task, &format!("threads/{thread}"));
    }
    graph.run().unwrap();
    drop(graph);
    masks.into_inner().unwrap()
}

#[test]
fn a_universe_counts_and_keeps_to_its_starters_affinity_mask() {
    let cpu = *own_mask().last().unwrap();
    let confined = std::thread::spawn(move || {
        Domain(vec![cpu]).bind_this_thread();
        (usable_cores(), crate::Placement::default().threads, masks_of_threads(3))
    });
    assert_eq!(confined.join().unwrap(), (1, 1, vec![vec![cpu]; 3]));
}

#[test]
fn on_an_unknown_machine_nothing_is_bound_and_each_seat_starts_with_the_next() {
    let topology = Topology::new(&[], |_| true, 0, 3);
    assert_eq!(topology.domain(1).0, [0; 0]);
    let orders = [0, 1, 2, 3, 4].map(|seat| topology.neighbours(seat, 6));
    let expected =
        [[1, 2, 3, 4, 5], [2, 0, 3, 4, 5], [0, 1, 3, 4, 5], [0, 1, 2, 4, 5], [0, 1, 2, 5, 3]];
    assert_eq!(orders, expected);
}

#[cfg(feature = "hwloc")]
mod with_hwloc {
    use super::*;

    /// CPUs `2n` and `2n + 1` are one core, and each four share a cache.
    const SERVER: &str = "package:2 [numa] l3:2 l2:2 core:1 pu:2";

    fn synthetic(description: &str) -> Vec<Cpu> {
        let builder = hwlocality::Topology::builder().from_synthetic(description).unwrap();
        cpus_of(&builder.build().unwrap())
    }

    fn cpus(topology: &Topology<'_>) -> Vec<usize> {
        (0..topology.threads).map(|thread| topology.place(thread).unwrap().0.id).collect()
    }

    #[test]
    fn cores_come_before_hyperthreads_and_neighbours_share_a_cache() {
        let machine = synthetic(SERVER);
        let laid = |threads| cpus(&Topology::new(&machine, |_| true, 0, threads));
        assert_eq!(laid(3), [0, 2, 4]);
        assert_eq!(laid(8), [0, 2, 4, 6, 8, 10, 12, 14]);
        assert_eq!(laid(11), [0, 2, 1, 3, 4, 6, 5, 8, 10, 12, 14]);
        assert_eq!(laid(18)[12..], [12, 14, 13, 15, 0, 2]);
    }

    #[test]
    fn the_layout_follows_the_tree_and_not_the_kernels_numbers() {
        let machine = synthetic("package:2 [numa] l3:1 core:2 pu:2(indexes=0,4,2,6,1,5,3,7)");
        let topology = Topology::new(&machine, |_| true, 0, 4);
        assert_eq!(cpus(&topology), [0, 2, 1, 3]);
        assert_eq!(topology.domain(2).0, [1, 5, 3, 7]);
    }

    #[test]
    fn threads_spread_from_where_the_caller_is() {
        let machine = synthetic(SERVER);
        assert_eq!(cpus(&Topology::new(&machine, |_| true, 13, 5)), [12, 14, 8, 10, 0]);
    }

    #[test]
    fn only_allowed_cpus_are_used_and_a_lone_hyperthread_counts_as_a_core() {
        let machine = synthetic(SERVER);
        let topology = Topology::new(&machine, |cpu| [1, 2, 3, 9, 11].contains(&cpu), 1, 4);
        assert_eq!(cpus(&topology), [1, 2, 9, 11]);
        assert_eq!([1, 2].map(|thread| topology.domain(thread).0), [&[1, 2, 3][..], &[9, 11]]);
    }

    #[test]
    fn a_domain_is_the_cores_that_share_both_a_cache_and_a_numa_node() {
        for (machine, domain) in [
            (SERVER, 0..4),
            ("package:2 l3:1 group:2 [numa] core:3 pu:1", 0..3),
            ("package:2 [numa] core:3 pu:1", 0..3),
            // No cache is shared between cores.
            ("package:2 [numa] l2:3 core:1 pu:2", 0..6),
            // It is the whole machine.
            ("package:1 [numa] l3:1 core:4 pu:2", 0..0),
        ] {
            let found = Topology::new(&synthetic(machine), |_| true, 0, 2).domain(1);
            assert_eq!(found.0, Vec::from_iter(domain), "{machine}");
        }
    }

    #[test]
    fn a_seat_steals_within_its_cache_then_its_package_and_from_arrays_last() {
        let machine = synthetic(SERVER);
        let topology = Topology::new(&machine, |_| true, 0, 8);
        assert_eq!(topology.neighbours(3, 10), [2, 0, 1, 4, 5, 6, 7, 8, 9]);
        assert_eq!(topology.neighbours(7, 10), [6, 4, 5, 0, 1, 2, 3, 8, 9]);
        assert_eq!(topology.neighbours(9, 10), [0, 1, 2, 3, 4, 5, 6, 7, 8]);
    }

    #[test]
    fn hwloc_finds_every_cpu_that_this_process_may_use() {
        assert!(own_mask().iter().all(|&id| machine().iter().any(|cpu| cpu.id == id)));
    }

    /// This machine may be one domain, so a child process is told that two of its CPUs are two.
    #[test]
    fn workers_are_bound_and_the_caller_is_not() {
        let mask = own_mask();
        let &[one, other, ..] = &mask[..] else { return eprintln!("skipped: it needs two CPUs") };
        if std::env::var_os("HWLOC_SYNTHETIC").is_some() {
            let masks = masks_of_threads(3);
            let mut workers = masks[1..].to_vec();
            workers.sort();
            assert_eq!(workers, [[one], [other]]);
            return assert_eq!([&masks[0], &own_mask()], [&mask; 2]);
        }
        let output = std::process::Command::new(std::env::current_exe().unwrap())
            .arg("workers_are_bound_and_the_caller_is_not")
            .env("HWLOC_SYNTHETIC", format!("package:2 [numa] pu:1(indexes={one},{other})"))
            .env("HWLOC_THISSYSTEM", "1")
            .output()
            .unwrap();
        let report = String::from_utf8_lossy(&output.stdout);
        assert!(report.contains("ok. 1 passed"), "{report}");
    }
}

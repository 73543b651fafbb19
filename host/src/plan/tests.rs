use super::*;

struct Edges(usize, Vec<(u32, u32)>);

impl Shape for Edges {
    fn tasks(&self) -> usize {
        self.0
    }
    fn for_each_edge(&self, mut visit: impl FnMut(u32, u32)) {
        self.1.iter().for_each(|&(from, to)| visit(from, to));
    }
    fn weight(&self, tasks: impl ExactSizeIterator<Item = u32>) -> f32 {
        tasks.len() as f32
    }
    fn has_weights(&self) -> bool {
        // Either is true of equal weights, so both ways of cutting are tried.
        self.0.is_multiple_of(3)
    }
}

const TWO: &[u16] = &[0, 1];

fn clusters(plan: &Plan) -> Vec<(usize, &[u32])> {
    (0..plan.exit()).map(|cluster| (plan.home(cluster), plan.tasks_of(cluster))).collect()
}

/// Rows of `width` tasks, each after the whole row before.
fn rows(width: u32, rows: u32) -> Edges {
    let above = |to: u32| (0..width).map(move |column| ((to / width - 1) * width + column, to));
    Edges((width * rows) as usize, (width..width * rows).flat_map(above).collect())
}

#[test]
fn every_plan_runs_each_task_once_and_keeps_every_edge() {
    for seed in 0..500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut names: Vec<u32> = (0..random.u32(0..120)).collect();
        let mut edges = Vec::new();
        for to in 1..names.len() {
            let reach = random.usize(1..40);
            edges.extend((0..random.u8(0..4)).map(|_| (random.usize(to - reach.min(to)..to), to)));
        }
        if random.bool() {
            // Chains, which make strands.
            edges.truncate(random.usize(..=edges.len() / 8));
            edges.extend((1..names.len()).filter(|_| random.u8(..20) > 0).map(|to| (to - 1, to)));
        }
        if random.u8(..3) == 0 {
            random.shuffle(&mut names);
        }
        if random.bool() {
            random.shuffle(&mut edges);
        }
        let edges = edges.into_iter().map(|(from, to)| (names[from], names[to])).collect();
        let shape = Edges(names.len(), edges);
        let homes: Vec<u16> = (0..random.u16(1..6)).collect();
        let grain = Grain::for_tasks_of(random.f32().mul_add(12.0, -1.0).exp2());
        let plan = Plan::new(&shape, &homes, grain, None).unwrap();

        // Fire ready clusters in a random order, as any set of units might.
        let mut counters = plan.counters();
        let mut arrive = |cluster: &&u32| {
            let Cluster { home, counter, .. } = plan.clusters[**cluster as usize];
            counters[usize::from(home)][counter as usize].arrive(1)
        };
        let mut ready: Vec<u32> = plan.roots.iter().filter(&mut arrive).copied().collect();
        let (mut ran, mut last) = (Vec::new(), None);
        while !ready.is_empty() {
            let cluster = ready.swap_remove(random.usize(..ready.len()));
            ran.extend_from_slice(plan.tasks_of(cluster));
            ready.extend(plan.successors(cluster).iter().filter(&mut arrive));
            last = Some(cluster);
        }
        assert_eq!(last, Some(plan.exit()), "seed {seed}");
        let turn = |task| ran.iter().position(|&other| other == task).unwrap();
        assert!(shape.1.iter().all(|&(from, to)| turn(from) < turn(to)), "seed {seed}");
        ran.sort_unstable();
        assert!(ran.into_iter().eq(0..shape.0 as u32), "seed {seed}");
    }
}

#[test]
fn short_tasks_share_a_cluster_and_one_edge() {
    let plan = Plan::new(&rows(4, 2), TWO, Grain::Tasks(100.0), None).unwrap();
    assert_eq!(clusters(&plan), [(0, &[0, 1][..]), (1, &[2, 3]), (0, &[4, 5]), (1, &[6, 7])]);
    assert_eq!(plan.successors(1), [2, 3]);
}

#[test]
fn rows_of_a_table_stay_in_the_order_that_they_were_added() {
    let side = 256;
    let left = (0..side * side).filter(|task| task % side > 0).map(|task| (task - 1, task));
    let above = (side..side * side).map(|task| (task - side, task));
    let shape = Edges((side * side) as usize, left.chain(above).collect());
    let plan = Plan::new(&shape, TWO, Grain::Tasks(4.0), None).unwrap();

    let jumps = plan.order.array_windows().filter(|&&[task, next]| next != task + 1).count();
    assert!(jumps < plan.order.len() / 10, "{jumps} jumps");
    let on_second = clusters(&plan).into_iter().filter(|&(home, _)| home == 1);
    let share = on_second.map(|(_, tasks)| tasks.len()).sum::<usize>() * 100 / plan.order.len();
    assert!((40..60).contains(&share), "the second unit has {share}%");
}

#[test]
fn a_tiny_graph_stays_on_one_core() {
    let plan = Plan::new(&rows(2, 3), TWO, Grain::Tasks(5.0), None).unwrap();
    assert_eq!(clusters(&plan), [(0, &[0, 1, 2, 3, 4, 5][..])]);
}

#[test]
fn an_exact_plan_has_a_cluster_for_each_task() {
    for shape in [rows(1, 9), rows(2, 4), rows(7, 3)] {
        for homes in [&[0][..], &[0, 1, 2]] {
            assert!(!Plan::new(&shape, homes, Grain::Exact, None).unwrap().is_coarse());
        }
    }
}

#[test]
fn a_placer_gives_homes_and_terms_and_urgency_passes_back_along_edges() {
    struct Odd;
    impl Placer for Odd {
        fn place(&mut self, task: u32, level: Range<u32>, _: u16) -> (u16, Terms) {
            assert_eq!(level.len(), 2);
            (
                task as u16 % 2 * 5,
                Terms { priority: if task == 3 { 7 } else { -1 }, ..Terms::default() },
            )
        }
        fn place_exit(&mut self, home: u16) -> (u16, Terms) {
            (home, Terms::default())
        }
    }
    let plan =
        Plan::new(&Edges(4, vec![(0, 2), (1, 3)]), TWO, Grain::Exact, Some(&mut Odd)).unwrap();
    assert_eq!(clusters(&plan), [(0, &[0][..]), (5, &[1]), (0, &[2]), (5, &[3])]);
    assert_eq!(Vec::from_iter(plan.terms.iter().map(|terms| terms.priority)), [-1, 7, -1, 7, 0]);
}

#[test]
fn a_cycle_is_found_with_its_path() {
    let cycle =
        |edges: &[_]| Plan::new(&Edges(6, edges.into()), TWO, Grain::Exact, None).unwrap_err().0;
    assert_eq!(cycle(&[(3, 3)]), [3]);
    assert_eq!(cycle(&[(5, 4), (4, 2), (2, 3), (3, 4), (3, 0), (0, 1)]), [2, 3, 4]);
}

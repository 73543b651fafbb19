//! Kernels' results, instances and reductions, and pins.

use codelet::{Instance, Universe, with};
use codelet_tests::procedures::plus;
use codelet_tests::results::{
    add_floats, bracket, parse_word, sign_part, spell, split_words, sum_floats,
};

use crate::support::{failure, kind_of, tasks_run, unit_names};

conformance!(results_and_instances_do_not_depend_on_where_they_run);

fn results_and_instances_do_not_depend_on_where_they_run(universe: &Universe) {
    values_and_errors_pass_between_tasks(universe);
    each_instance_has_its_part_and_dependants_wait_for_all(universe);
    reductions_follow_a_fixed_tree(universe);
    a_pinned_task_runs_nowhere_else(universe);
}

fn values_and_errors_pass_between_tasks(universe: &Universe) {
    // Far more than a package or a mailbox holds, both ways.
    let expected = Vec::from_iter((0..3000).map(|number| format!("{number:x}")));
    let mut graph = universe.graph();
    let (words, index) =
        (graph.add(split_words::task(expected.join(" "))), graph.add(plus::task(2000, 748)));
    let number = graph.add(parse_word::task(words, 16, index));
    let (twice, seen) = (graph.add(plus::task(number, number)), graph.cell((0, 0)));
    graph.add_with((words, twice, seen.write()), |(words, twice, seen)| {
        *seen = (words.len(), twice);
    });
    graph.run().unwrap();
    assert_eq!((graph.value(words), *graph.get(seen)), (expected, (3000, 5496)));

    let bad = graph.add(parse_word::task(words, 10, index));
    graph.add_with((bad, seen.write()), |(_, seen)| *seen = (0, 0));
    let (task, _, cause) = failure(graph.run());
    assert_eq!([task, cause], ["5 (parse_word)", "invalid digit found in string"]);
    assert_ne!(*graph.get(seen), (0, 0));
}

fn each_instance_has_its_part_and_dependants_wait_for_all(universe: &Universe) {
    // With more instances than items, some have empty parts.
    for (count, len) in [(0, 3), (1, 3), (7, 100), (20, 6)] {
        let mut graph = universe.graph();
        let (items, seen) = (graph.buffer(vec![[0; 2]; len]), graph.cell(Vec::new()));
        graph.instances(count, |instance| sign_part::task(instance, instance.part(items)));
        graph.instances(3, |instance| {
            with(instance.part(items).write(), |part| part.iter_mut().for_each(|it| it[1] += 100))
        });
        graph.add_with((items.read(), seen.write()), |(items, seen)| *seen = items.to_vec());
        assert_eq!(tasks_run(&graph.run().unwrap()), count as u64 + 4);

        // Items are dealt like cards, and then each instance's are put together.
        let mut owners = Vec::from_iter((0..len).map(|item| item % count.max(1)));
        owners.sort();
        let expected = owners.into_iter().map(|owner| [owner as u32, count as u32 + 100]);
        assert_eq!(*graph.get(seen), Vec::from_iter(expected));
    }
}

fn reductions_follow_a_fixed_tree(universe: &Universe) {
    let mut rng = fastrand::Rng::with_seed(1);
    let items = Vec::from_iter((0..1000).map(|_| (rng.f32() - 0.5) * 2_f32.powi(rng.i32(0..20))));
    let parts = Instance::all(13).map(|instance| sum_floats(&items[instance.range(1000)]));
    let mut sums = Vec::from_iter(parts);
    let in_a_row = sum_floats(&sums);
    while sums.len() > 1 {
        sums = sums.chunks(2).map(sum_floats).collect();
    }
    assert_ne!(sums[0], in_a_row, "the order must show in the bits");

    let mut graph = universe.graph();
    let items = graph.lend(&items);
    let sum = graph.reduce(13, |instance| sum_floats::task(instance.part(items)), add_floats::task);
    let trees = [1, 2, 7].map(|count| graph.reduce(count, spell::task, bracket::task));
    graph.run().unwrap();
    assert_eq!(graph.value(sum).to_bits(), sums[0].to_bits());
    assert_eq!(trees.map(|tree| graph.value(tree)), ["0", "(0 1)", "(((0 1) (2 3)) ((4 5) 6))"]);
}

fn a_pinned_task_runs_nowhere_else(universe: &Universe) {
    let mut graph = universe.graph();
    // A different number for each unit, so that no two can be confused.
    let units = unit_names(universe);
    for (unit, count) in units.iter().zip(1..) {
        let task = graph.instances(count, spell::task);
        graph.pin(task, unit);
    }
    let report = graph.run().unwrap();
    assert!(report.units.iter().map(|unit| unit.tasks).eq(1..=units.len() as u64), "{report}");

    for manager in &report.subsystems {
        for place in [&*manager.name, kind_of(&manager.name)] {
            let mut graph = universe.graph();
            let task = graph.instances(12, spell::task);
            graph.pin(task, place);
            let report = graph.run().unwrap();
            let there = report.subsystems.iter().filter(|other| *other.name == *place);
            let of_kind = report.units.iter().filter(|unit| kind_of(&unit.name) == place);
            let tasks = there.map(|other| other.tasks).chain(of_kind.map(|unit| unit.tasks));
            assert_eq!(tasks.sum::<u64>(), 12, "{place}\n{report}");
        }
    }
}

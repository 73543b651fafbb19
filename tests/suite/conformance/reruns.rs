//! A graph's life: empty, run, changed, and run again.

use codelet::Universe;

use super::model::{Model, awkward_sizes};
use crate::support::{assert_usable, tasks_run};

conformance!(a_graph_runs_again_and_grows_between_runs, the_empty_graph_runs_nothing);

fn a_graph_runs_again_and_grows_between_runs(universe: &Universe) {
    let mut model = Model::new(universe, 40);
    let changes: [fn(&mut Model<'_>); 6] = [
        |model| model.add_buffers(awkward_sizes(9)),
        |model| model.add_tasks(30),
        |model| model.poke(),
        |model| model.add_edges(20),
        |model| model.add_buffers(awkward_sizes(30)),
        |model| model.add_tasks(40),
    ];
    for change in changes {
        change(&mut model);
        (0..3).for_each(|_| model.run_and_check());
    }
}

fn the_empty_graph_runs_nothing(universe: &Universe) {
    let mut graph = universe.graph();
    assert!(graph.is_empty());
    for _ in 0..3 {
        let report = graph.run().unwrap();
        assert_eq!((tasks_run(&report), report.links.len()), (0, 0));
    }
    assert_usable(universe);
}

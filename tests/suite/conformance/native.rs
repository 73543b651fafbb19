//! Kernels that call C.

use codelet::Universe;
use codelet_tests::native::weigh_in_c;

use crate::support::unit_names;

conformance!(floats_and_wide_integers_reach_c_and_come_back);

fn floats_and_wide_integers_reach_c_and_come_back(universe: &Universe) {
    let mut graph = universe.graph();
    let samples = graph.buffer(vec![0.5, 1.25, -4.0]);
    let task = graph.add(weigh_in_c::task(2.0, samples, 1 << 40, 0.25));
    graph.pin(task, unit_names(universe).last().unwrap());
    graph.run().unwrap();
    assert_eq!(graph.value(task), (1_u64 << 40) as f64 - 1.125);
}

//! Ranges and tiles, in every mode.

use codelet::Universe;
use codelet_tests::parts::{Line, align, contribute, count_up, neglect};

use crate::support::patchwork::{self, Trouble};

conformance!(random_parts_match_a_serial_run, rooms_are_zeroed_aligned_and_added_in_order);

fn random_parts_match_a_serial_run(universe: &Universe) {
    use Trouble::{Crash, CrashInTraffic, Error, None};
    for (seed, trouble) in (0..).zip([None, Error, Crash, None, CrashInTraffic]) {
        patchwork::check(universe, seed, 30, trouble);
    }
}

fn rooms_are_zeroed_aligned_and_added_in_order(universe: &Universe) {
    // The first travels with its task, and the second has a copy of its own.
    for len in [4, 100] {
        let mut graph = universe.graph();
        let (counted, range) = (graph.buffer(vec![9; len + 2]), graph.buffer(vec![9; len]));
        let grid = graph.grid(vec![9; 3 * len], len);
        graph.add(count_up::task(3, counted.range(1..=len)));
        graph.add(neglect::task(range, grid.tile(1.., 1..)));

        // Almost any other order rounds differently.
        let terms = (0..60).map(|index| (-1.7_f32).powi(index * 7 % 31));
        let totals = graph.buffer(vec![0.1; len]);
        terms.clone().for_each(|term| _ = graph.add(contribute::task(term, totals)));

        let (bytes, lines) = (graph.buffer(vec![1; 3]), graph.buffer(vec![Line([2; 128]); len]));
        let (one, many) = lines.split_at(1);
        graph.add(align::task(bytes, len / 4, one, many));

        graph.run().unwrap();
        assert_eq!(graph.get(counted), [&[9, 0, 1, 2], &vec![0; len - 3][..], &[9]].concat());
        assert_eq!(graph.get(range), vec![0; len]);
        let edged = [vec![9], vec![0; len - 1]].concat();
        assert_eq!(Vec::from_iter(graph.get(grid).iter()), [&vec![9; len], &edged, &edged]);
        assert_eq!(graph.get(totals), vec![terms.fold(0.1, |total, term| total + term); len]);
        assert!(graph.get(many).iter().all(|line| line.0[..2] == [5, 2]));
    }
}

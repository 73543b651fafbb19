//! The kinds of value and buffer that a kernel can take.

use std::array;

use codelet::Universe;
use codelet_tests::data::{
    Force, Particle, Step, absorb, advance, fill, gather, increment, unpack,
};

conformance!(
    users_own_types_arrive_as_values_and_items,
    values_can_fill_a_call,
    a_list_can_have_a_thousand_buffers,
    lent_and_cut_buffers_are_changed_in_place,
);

fn users_own_types_arrive_as_values_and_items(universe: &Universe) {
    let particle = |position, speed, bounces, colour| Particle { position, speed, bounces, colour };
    let mut graph = universe.graph();
    let particles =
        graph.buffer(vec![particle(1.0, 2.0, 0, [0; 2]), particle(-8.0, 0.5, 9, [1; 2])]);
    for step in [
        Step { seconds: 0.5, force: Force::None, paint: Some([200, 3]) },
        Step { seconds: 2.0, force: Force::Push(-1.25), paint: None },
        Step { seconds: 0.0, force: Force::Bounce { times: -300 }, paint: None },
    ] {
        graph.add(advance::task(step, particles));
    }
    graph.run().unwrap();
    let expected = [particle(3.5, 0.75, -300, [200, 3]), particle(-9.25, -0.75, -291, [200, 3])];
    assert_eq!(graph.get(particles), expected);
}

fn values_can_fill_a_call(universe: &Universe) {
    let bytes: [u8; 511] = array::from_fn(|index| (index % 251) as u8);
    let (rows, last) = bytes.as_chunks();
    let mut graph = universe.graph();
    let out = graph.buffer(vec![0; 511]);
    let (rows, last): ([[u8; 32]; 15], [u8; 31]) =
        (rows.try_into().unwrap(), last.try_into().unwrap());
    graph.add(unpack::task(rows, last, None, out));
    graph.run().unwrap();
    assert_eq!(graph.get(out), bytes);
}

fn a_list_can_have_a_thousand_buffers(universe: &Universe) {
    let (mut bytes, mut expected) = (vec![0; 3001], [0; 8]);
    fill(1, &mut bytes);
    absorb(2, bytes.chunks(3), &mut expected);

    let mut graph = universe.graph();
    let (pieces, out) = (graph.buffers(bytes, 3), graph.buffer(vec![0; 8]));
    graph.add(gather::task(2, pieces.at(0), pieces.iter().skip(1), out));
    graph.run().unwrap();
    assert_eq!(graph.get(out), expected);
}

fn lent_and_cut_buffers_are_changed_in_place(universe: &Universe) {
    // Odd offsets and lengths, so that a copy by whole words would spill into the neighbours.
    let (source, mut target, mut expected) = ([1, 2, 3, 4, 5, 6], [9; 11], [9; 11]);
    absorb(0, [&source[1..]], &mut expected[3..8]);

    let mut graph = universe.graph();
    let (from, to) = (graph.lend(&source[1..]), graph.lend_mut(&mut target[3..8]));
    graph.add(gather::task(0, from, [], to));
    let pieces = graph.buffers(vec![0, 1, 2, 3, 4], 2);
    graph.add(increment::task(pieces.at(0)));
    graph.add(increment::task(pieces.at(2)));
    graph.run().unwrap();
    let pieces: Vec<_> = pieces.iter().map(|piece| graph.get(piece)).collect();
    assert_eq!(pieces, [&[1, 2][..], &[2, 3], &[5]]);
    drop(graph);
    assert_eq!(target, expected);
}

//! Blocks that an object streams to the host.

use codelet::{Block, Blocks, Universe};
use codelet_tests::objects::{Gauge, GaugeHandle};

use crate::support::wait_until;

conformance!(every_block_arrives_or_is_counted_and_each_end_hears_of_the_other);

fn open(universe: &Universe, depth: u16) -> (GaugeHandle, Blocks<u32>) {
    let (outlet, blocks) = Blocks::open(universe, depth).unwrap();
    (Gauge::new_on(universe.planes().last().unwrap(), outlet), blocks)
}

fn every_block_arrives_or_is_counted_and_each_end_hears_of_the_other(universe: &Universe) {
    let (gauge, mut blocks) = open(universe, 4);
    gauge.burst(4);
    for number in 0..4 {
        assert_eq!(blocks.next(), Some(Ok(Block { lost: 0, items: vec![number; 30] })));
    }
    // No one reads while these are made, and the gauge does not wait.
    (0..5).for_each(|_| _ = gauge.burst(20).wait().unwrap());
    gauge.finish().wait().unwrap();
    let (mut next, mut lost) = (4, 0);
    for block in blocks.map(Result::unwrap) {
        (next, lost) = (next + block.lost as u32, lost + block.lost);
        assert!(block.items.is_empty() || block.items == [next; 30], "{next}: {block:?}");
        next += u32::from(!block.items.is_empty());
    }
    assert!(next == 104 && lost >= 100 - 2 * 4, "{lost} of {next} were lost");

    let (gauge, blocks) = open(universe, 4);
    gauge.burst(1);
    drop(gauge);
    let [first, last] = Vec::from_iter(blocks).try_into().unwrap();
    assert_eq!(first.unwrap().items, [0; 30]);
    assert!(last.unwrap_err().to_string().contains("before it had finished"));

    let (gauge, _) = open(universe, 4);
    wait_until("the gauge hears that no one listens", || gauge.burst(1).wait().unwrap());
}

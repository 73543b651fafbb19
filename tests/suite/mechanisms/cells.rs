//! Values of any type that closures share.

use std::cell::RefCell;
use std::sync::Arc;

use crate::support::{Meeting, failure, plan_exactly, start};

#[test]
fn a_cell_need_not_be_sync_and_can_borrow() {
    #[repr(align(256))]
    struct Aligned(u8);
    let (universe, text, mut count) = (start("threads:3"), String::from("a b c"), 0);
    let mut graph = universe.graph();
    let words = graph.cell(RefCell::new(Vec::<&str>::new()));
    let (counter, aligned, unit) = (graph.cell(&mut count), graph.cell(Aligned(1)), graph.cell(()));
    for word in text.split(' ') {
        let access = (words.write(), counter.write(), aligned.write(), unit.read());
        graph.add_with(access, move |(words, counter, aligned, ())| {
            assert!(std::ptr::from_mut(aligned).is_aligned());
            words.borrow_mut().push(word);
            **counter += aligned.0;
        });
    }
    graph.run().unwrap();
    graph.get_mut(aligned).0 = 10;
    graph.run().unwrap();
    assert_eq!(graph.get(words).borrow().concat(), "abcabc");
    drop(graph);
    assert_eq!(count, 33);
}

#[test]
fn readers_of_a_cell_run_together_and_between_its_writers() {
    let (universe, meeting) = (start("threads:3"), Meeting::of(3));
    let mut graph = universe.graph();
    let (cell, seen) = (graph.cell(0), [(); 3].map(|()| graph.cell(Vec::new())));
    for round in 1..=20 {
        let write = graph.add_with(cell.write(), move |cell| *cell = round);
        plan_exactly(&mut graph, write);
        for seen in seen {
            graph.add_with((cell.read(), seen.write()), |(cell, seen)| {
                meeting.attend();
                seen.push(*cell);
            });
        }
    }
    graph.run().unwrap();
    assert!(seen.iter().all(|&seen| graph.get(seen).iter().copied().eq(1..=20)));
}

#[test]
fn a_cell_is_dropped_once_with_its_graph_or_its_frame() {
    let (universe, witness) = (start("threads:2"), &Arc::new(()));
    let alive = || Arc::strong_count(witness) - 1;
    for outcome in [Ok(()), Err("as planned")] {
        let (mut graph, mut body) = (universe.graph(), universe.graph());
        graph.cell(witness.clone());
        body.cell(witness.clone());
        let composed = graph.compose(body);
        let procedure = graph.procedure(move |inner| {
            let cell = inner.cell(witness.clone());
            // Though nothing follows it, its frame must stay for the cell.
            inner.procedure_with(cell.read(), move |inner, _| {
                inner.procedure_with(cell.read(), move |inner, _| {
                    inner.add_with(cell.read(), move |_| (assert_eq!(alive(), 3), outcome).1);
                });
            });
        });
        let after = graph.add(move || assert_eq!(alive(), 2));
        graph.edge(composed, procedure);
        graph.edge(procedure, after);
        match outcome {
            Ok(()) => _ = graph.run().unwrap(),
            Err(cause) => assert_eq!(failure(graph.run()).2, cause),
        }
        assert_eq!(alive(), 2);
        drop(graph);
        assert_eq!(alive(), 0);
    }
}

//! A frame for each item, a few in flight at once.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, mpsc};

use crate::support::{Meeting, failure, start, unplaced, wait_until};

#[test]
fn parallel_stages_overlap_and_each_serial_stage_keeps_the_items_order() {
    let (universe, ended) = (start("threads:4"), &[(); 40].map(|()| AtomicUsize::new(0)));
    let mut graph = universe.graph();
    let (first, last) = (graph.cell(Vec::new()), graph.cell(Vec::new()));
    graph.stream(4, 0..40_usize, (first.write(), last.write()), move |frame, item| {
        let own = frame.cell(());
        frame.add_with((first.write(), own.write()), move |(first, ())| first.push(item));
        // Each four end this stage backwards.
        frame.add_with(own.write(), move |()| {
            wait_until("the next ends", || item % 4 == 3 || ended[item + 1].load(SeqCst) == 1);
            ended[item].store(1, SeqCst);
        });
        // A frame that skips a stage must not let the next overtake the one before.
        if item % 4 != 1 {
            frame.add_with((own.read(), last.write()), move |((), last)| last.push(item));
        }
    });
    graph.run().unwrap();
    assert_eq!(*graph.get(first), Vec::from_iter(0..40));
    assert_eq!(*graph.get(last), Vec::from_iter((0..40).filter(|item| item % 4 != 1)));
}

#[test]
fn an_item_is_taken_only_when_a_frame_has_ended() {
    for (placement, in_flight) in [("threads:1", 1), ("threads:1", 3), ("threads:4", 3)] {
        let (universe, meeting, frames) =
            (start(placement), &Meeting::of(in_flight), &Arc::new(()));
        let items = (0..10 * in_flight).map(|_| {
            assert!(Arc::strong_count(frames) <= in_flight, "there is no room for it");
            frames.clone()
        });
        let mut graph = universe.graph();
        graph.stream(in_flight, items, (), |frame, item| {
            frame.cell(item);
            let task = frame.add(|| meeting.attend());
            frame.blocking(task);
        });
        graph.run().unwrap();
        assert_eq!(Arc::strong_count(frames), 1);
    }
}

#[test]
fn a_stream_fails_only_once_its_frames_have_ended_and_then_goes_on() {
    let universe = start("threads:2");
    for (mishap, expected) in [
        ("source", "panicked: source"),
        ("build", "build"),
        ("cycle", "the graph has a cycle: 0 -> 0"),
        ("task", "task"),
    ] {
        let (stage, frames) = (&AtomicUsize::new(0), &Arc::new(()));
        // The mishap comes at item 1, while item 0 is in a task.
        let items = (0..5).inspect(move |&item| {
            if item == 1 {
                wait_until("the first has started", || stage.load(SeqCst) == 1);
                stage.store(2, SeqCst);
                assert!(mishap != "source", "source");
            }
        });
        let mut graph = universe.graph();
        let seen = graph.cell(Vec::new());
        graph.stream(2, items, seen.write(), move |frame, item| {
            frame.cell(frames.clone());
            match (item, mishap) {
                (1, "build") => return Err("build"),
                (1, "cycle") => {
                    let task = frame.add(|| ());
                    frame.edge(task, task);
                }
                (1, _) => _ = frame.add(|| Err("task")),
                _ => {
                    frame.add_with(seen.write(), move |seen| {
                        if item == 0 {
                            stage.store(1, SeqCst);
                            wait_until("the mishap comes", || stage.load(SeqCst) == 2);
                            // Nothing says when a run that failed to wait would have returned.
                            std::thread::sleep(std::time::Duration::from_millis(5));
                        }
                        seen.push(item);
                    });
                }
            }
            Ok(())
        });
        assert_eq!(unplaced(failure(graph.run()).2), expected);
        assert_eq!((&graph.get(seen)[..], Arc::strong_count(frames)), (&[0][..], 1), "{mishap}");
        graph.run().unwrap();
        assert_eq!(*graph.get(seen), [0, 2, 3, 4], "{mishap}");
    }
}

#[test]
fn a_blocking_source_can_wait_for_its_own_frames_on_one_thread() {
    let (universe, (sender, items)) = (start("threads:1"), mpsc::channel());
    sender.send(Some(0)).unwrap();
    let mut graph = universe.graph();
    let seen = graph.cell(Vec::new());
    let items = items.into_iter().map_while(|item| item);
    let stream = graph.stream(4, items, seen.write(), move |frame, item| {
        let sender = sender.clone();
        frame.add_with(seen.write(), move |seen| {
            seen.push(item);
            sender.send((item < 19).then_some(item + 1))
        });
    });
    graph.blocking(stream);
    graph.run().unwrap();
    assert_eq!(*graph.get(seen), Vec::from_iter(0..20));
}

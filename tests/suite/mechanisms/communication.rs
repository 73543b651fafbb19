//! Communication tasks, the runtime's and the program's, in both modes.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::SeqCst};
use std::task::Poll;

use codelet::{Cancel, Communication, Error, Report};
use codelet_tests::data::increment;
use codelet_tests::parts::{clock_in, count_up, linger, sum_of};

use crate::support::{Barrier, MODES, failure, links, start, start_with, total, wait_until};

#[track_caller]
fn assert_followed_by(mode: Communication, report: &Report) {
    let (requeues, proxied) = (total(report, |it| it.requeues), total(report, |it| it.proxied));
    let is_proxy = mode == Communication::Proxy;
    assert_eq!((requeues > 0, proxied > 0), (!is_proxy, is_proxy), "{report:?}");
}

#[test]
fn a_units_next_data_arrives_while_it_computes() {
    for kind in ["process", "qemu-riscv64"] {
        for mode in [None, Some(Communication::Manager), Some(Communication::Proxy)] {
            let universe = start_with(&format!("{kind}:2"), |placement| {
                mode.into_iter().fold(placement, codelet::Placement::with_communication)
            });
            let [busy, idle] = [0, 1].map(|unit| format!("{kind}/{unit}"));
            let barrier = Barrier::on(&universe.context(&busy).unwrap());
            let mut graph = universe.graph();
            let ([nothing, no_tile], no_totals) =
                ([(); 2].map(|()| graph.zeroed_grid(0, 0)), graph.zeroed(0));
            let input = graph.grid(vec![1; 200_000], 1000);
            let first = graph.add(linger::task(barrier.latch, no_tile, no_totals));
            let has_started = graph.add(|| barrier.await_arrival());
            let next = graph.add(sum_of::task(input));
            // It can end only when the copy that was begun for the busy unit is whole.
            let witness = graph.add(sum_of::task(input.tile(199.., ..)));
            // By the time that this has been there and back, the array has begun that copy.
            let later = graph.add(sum_of::task(nothing));
            let open = graph.add(|| barrier.open());
            graph.edge(has_started, next);
            graph.edge(has_started, later);
            graph.edge(later, witness);
            graph.edge(witness, open);
            graph.pin(first, &busy);
            graph.pin(next, &busy);
            graph.pin(later, &idle);
            graph.pin(witness, &idle);

            let report = graph.run().unwrap();
            assert_eq!([graph.value(next), graph.value(witness)], [200_000, 1000]);
            assert_eq!(links(&report)[0], ("host", &*format!("{kind}/0-1"), 800_000));
            assert_eq!(total(&report, |subsystem| subsystem.prefetches), 1);
            assert_followed_by(mode.unwrap_or(Communication::Manager), &report);
        }
    }
}

#[test]
fn a_task_waits_for_a_copy_that_is_on_its_way_for_another() {
    for mode in MODES {
        let universe = start_with("process:1", |placement| placement.with_communication(mode));
        let mut graph = universe.graph();
        let (large, time) = (graph.zeroed(8 << 20), graph.zeroed(1));
        let end = large.range(large.len() - 100..);
        graph.get_mut(end).fill(1);
        let first = graph.add(clock_in::task(large, time));
        graph.priority(first, 1);
        let sum = graph.add(sum_of::task(end.into()));
        assert_eq!(links(&graph.run().unwrap())[0], ("host", "process/0", (32 << 20) + 8));
        assert_eq!(graph.value(sum), 100);
    }
}

#[test]
fn a_communication_task_holds_no_unit_and_is_ordered_by_its_data() {
    for placement in ["threads:1", "threads:3", "process:1"] {
        for mode in MODES {
            let universe = start_with(placement, |placement| placement.with_communication(mode));
            let (starts, polls, is_sent) =
                (AtomicU32::new(0), AtomicU32::new(0), AtomicBool::new(false));
            let mut graph = universe.graph();
            let items = graph.zeroed(100);
            graph.add(count_up::task(100, items));
            let has_started = graph.add_with(items.read(), |_| is_sent.store(false, SeqCst));
            graph.communicate(
                items.write(),
                |items| (starts.fetch_add(1, SeqCst), items[99]).1,
                |last, items| {
                    polls.fetch_add(1, SeqCst);
                    if !is_sent.load(SeqCst) {
                        return Poll::Pending;
                    }
                    items[0] = *last;
                    Poll::Ready(())
                },
            );
            graph.add(increment::task(items));
            // The peer is a loop of tasks, which need the thread meanwhile.
            let (mut peer, mut step) = (universe.graph(), universe.graph());
            step.add(std::thread::yield_now);
            let waiting = peer.repeat_while((), |()| polls.load(SeqCst) < 3, step);
            let send = peer.add(|| is_sent.store(true, SeqCst));
            peer.edge(waiting, send);
            let peer = graph.compose(peer);
            graph.edge(has_started, peer);
            for run in 1..3 {
                polls.store(0, SeqCst);
                let report = graph.run().unwrap();
                assert_eq!((starts.load(SeqCst), &graph.get(items)[..2]), (run, &[100, 2][..]));
                assert_followed_by(mode, &report);
            }
        }
    }
}

#[test]
fn by_default_a_proxy_polls_while_the_only_thread_computes() {
    let (universe, polls) = (start("threads:1"), AtomicU32::new(0));
    let mut graph = universe.graph();
    let status = |(): &mut (), ()| match polls.fetch_add(1, SeqCst) {
        ..10 => Poll::Pending,
        _ => Poll::Ready(()),
    };
    let transfer = graph.communicate((), |()| (), status);
    graph.priority(transfer, 1);
    graph.add(|| wait_until("the transfer has ended", || polls.load(SeqCst) > 10));
    assert_followed_by(Communication::Proxy, &graph.run().unwrap());
}

#[test]
fn a_communication_task_that_is_cut_short_is_dropped_and_starts_afresh() {
    for mode in MODES {
        let universe = start_with("threads:2", |placement| placement.with_communication(mode));
        for ending in ["cancel", "error", "panic", "another's error"] {
            let (cancel, state, is_first) = (Cancel::new(), Arc::new(()), AtomicBool::new(true));
            let polls = AtomicU32::new(0);
            let mut graph = universe.graph();
            graph.cancel_on(&cancel);
            let count = graph.buffer(vec![0]);
            let status = |(own_polls, _): &mut (u32, _), count: &mut [u32]| {
                *own_polls += 1;
                polls.fetch_add(1, SeqCst);
                match ending {
                    _ if !is_first.load(SeqCst) => {
                        count[0] = *own_polls;
                        return Poll::Ready(Ok(()));
                    }
                    _ if *own_polls < 3 => {}
                    "cancel" => cancel.cancel(),
                    "error" => return Poll::Ready(Err(ending)),
                    "panic" => panic!("{ending}"),
                    _ => {}
                }
                Poll::Pending
            };
            let transfer = graph.communicate(count.write(), |_| (0, state.clone()), status);
            graph.priority(transfer, 1);
            graph.add(increment::task(count));
            graph.add(|| {
                wait_until("it has been polled", || polls.load(SeqCst) >= 3);
                let fails = ending == "another's error" && is_first.load(SeqCst);
                if fails { Err(ending) } else { Ok(()) }
            });

            match (ending, graph.run()) {
                ("cancel", it) => {
                    assert_eq!(it.unwrap_err(), Error::Cancelled { at_deadline: false })
                }
                (_, outcome) => assert!(failure(outcome).2.ends_with(ending)),
            }
            assert_eq!((Arc::strong_count(&state), graph.get(count)), (1, &[0][..]), "{ending}");
            is_first.store(false, SeqCst);
            graph.cancel_on(&Cancel::new());
            graph.run().unwrap();
            assert_eq!(graph.get(count), [2], "{ending}");
        }
    }
}

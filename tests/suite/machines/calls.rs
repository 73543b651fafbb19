//! Nodes behind a proxy that delays, rations, cuts and blackholes their links.

use std::thread;
use std::time::{Duration, Instant};

use codelet::{CallError, Universe};
use codelet_host::net::Node;
use codelet_proxy::Proxy;
use codelet_tests::objects::{Counter, CounterHandle, Crier, Probe, digest};
use codelet_tests::stalls::space;

use crate::support::{
    PATIENCE, Watched, assert_usable, eventually, machine_file, node, start, wait_until,
};

const UNIT: &str = "a/threads/0";
/// No test lasts until the first heartbeat.
const FOR_EVER: Duration = Duration::from_secs(3600);

struct Lab {
    node: Option<Node>,
    proxy: Proxy,
}

impl Lab {
    fn new(offer: &str) -> Self {
        let node = node(offer);
        Self { proxy: Proxy::to(node.address()).unwrap(), node: Some(node) }
    }

    fn kill(&mut self) {
        self.node = None;
        // Another test may be given its port.
        self.proxy.cut();
    }

    /// Starts a node afresh, at the same address as far as a host can tell.
    fn revive(&mut self) {
        self.proxy.redirect(self.node.insert(node("threads:1")).address());
        self.proxy.restore();
    }

    fn machine_file(&self, silence: Duration) -> String {
        machine_file(
            &format!("silence-timeout = '{}ms'", silence.as_millis()),
            &[self.proxy.address()],
        )
    }

    fn start(&self) -> Watched {
        start(&self.machine_file(FOR_EVER))
    }
}

fn counter(universe: &Universe) -> CounterHandle {
    Counter::new_on(universe.context(UNIT).unwrap(), 0)
}

#[track_caller]
fn assert_lost<T: std::fmt::Debug>(outcome: Result<T, CallError>) {
    assert!(matches!(&outcome, Err(CallError::Lost { plane, .. }) if plane == UNIT), "{outcome:?}");
}

fn assert_it_joins_again(universe: &Universe, old: &CounterHandle) {
    let mut graph = universe.graph();
    let task = graph.add(space::task());
    graph.pin(task, UNIT);
    wait_until("the node is back", || graph.run().is_ok());
    assert_usable(universe);
    assert_lost(old.add(1).wait());
    assert_eq!(counter(universe).add(5).wait(), Ok(5));
}

#[test]
fn a_host_waits_for_a_node_that_starts_later() {
    let mut lab = Lab::new("threads:1");
    lab.kill();
    let file = lab.machine_file(FOR_EVER);
    let host = thread::spawn(move || counter(&start(&file)).add(3).wait());
    thread::sleep(Duration::from_millis(100));
    assert!(!host.is_finished());
    lab.revive();
    assert_eq!(host.join().unwrap(), Ok(3));
}

#[test]
fn a_dead_node_fails_its_calls_without_any_wait_and_joins_again() {
    let mut lab = Lab::new("threads:1");
    let universe = lab.start();
    let old = counter(&universe);
    assert_eq!(old.add(1).wait(), Ok(1));
    let _stuck = Crier::hanging_on(universe.context(UNIT).unwrap());
    let under_way = old.add(1);
    lab.kill();
    assert_lost(under_way.wait());
    lab.revive();
    assert_it_joins_again(&universe, &old);
}

#[test]
fn a_node_that_is_cut_off_in_silence_fails_its_calls_by_the_deadline_and_joins_again() {
    // A stall of the whole machine can bring the loss too soon, or its news too late.
    eventually("the loss came on time", |pause| {
        let (lab, silence) = (Lab::new("threads:1"), 200 * pause);
        let universe = start(&lab.machine_file(silence));
        let old = counter(&universe);
        if old.add(1).wait() != Ok(1) {
            return false;
        }
        lab.proxy.blackhole();
        let (cut, outcome) = (Instant::now(), old.add(1).wait());
        let waited = cut.elapsed();
        assert_lost(outcome);
        // The runtime has lost its host too, and frees its units.
        wait_until("the runtime has ended", || lab.node.as_ref().unwrap().runtimes() == 0);
        lab.proxy.restore();
        assert_it_joins_again(&universe, &old);
        (silence / 2..silence + silence / 4).contains(&waited)
    });
}

#[test]
fn calls_over_a_slow_link_keep_their_order_and_share_its_delay() {
    const DELAY: Duration = Duration::from_millis(100);
    let lab = Lab::new("threads:1");
    let universe = lab.start();
    lab.proxy.set_delay(DELAY);
    // One at a time, these would outlast the universe's watchdog.
    let (start, counter) = (Instant::now(), counter(&universe));
    (0..1000).for_each(|expected| _ = counter.step(expected));
    assert_eq!(counter.get().wait(), Ok(1000));
    assert!(start.elapsed() >= 2 * DELAY);
    lab.proxy.set_delay(DELAY / 20);
    assert_usable(&universe);
}

#[test]
fn a_large_transfer_does_not_hold_up_a_small_call() {
    let lab = Lab::new("threads:2");
    let universe = lab.start();
    let (probe, counter) =
        (Probe::new_on(universe.context("a/threads/1").unwrap()), counter(&universe));
    assert_eq!(counter.add(1).wait(), Ok(1));
    let words = Vec::from_iter(0..2 << 20);
    lab.proxy.set_ration(Some(64 << 10));
    thread::scope(|scope| {
        let large = scope.spawn(|| probe.digest(&words).wait());
        wait_until("the transfer is under way", || lab.proxy.is_spent());
        // It fills what buffers it can meanwhile, most of which are the proxy's.
        thread::sleep(Duration::from_millis(50));
        let mut small = counter.add(1);
        assert_eq!(small.try_take(), None);
        lab.proxy.set_ration(Some(1 << 20));
        let outcome = small.wait_timeout(PATIENCE);
        lab.proxy.set_ration(None);
        assert_eq!(outcome, Ok(2), "1 MiB of the 16 went first");
        assert_eq!(large.join().unwrap(), Ok(digest(&words)));
    });
}

/// How many TLS records the host has sent on its latest connection.
fn records(proxy: &Proxy) -> usize {
    const PREAMBLE: usize = 24;
    let sent = proxy.recordings().pop().unwrap();
    let next = |&at: &usize| {
        let header = sent.get(at..at + 5)?;
        Some(at + 5 + usize::from(u16::from_be_bytes([header[3], header[4]])))
    };
    std::iter::successors(Some(PREAMBLE), next).count() - 1
}

#[test]
fn small_calls_go_together_under_load_and_a_lone_one_goes_unasked() {
    const CALLS: u64 = 10_000;
    let lab = Lab::new("threads:1");
    lab.proxy.record();
    let universe = lab.start();
    let counter = counter(&universe);
    assert_eq!(counter.get().wait(), Ok(0));

    let before = records(&lab.proxy);
    (0..CALLS).for_each(|expected| _ = counter.step(expected));
    assert_eq!(counter.get().wait(), Ok(CALLS));
    let sent = (records(&lab.proxy) - before) as u64;
    assert!(sent < CALLS / 8, "{CALLS} calls took {sent} records");

    // No one waits for this, and no heartbeat is due that it could go with.
    let (before, _lone) = (records(&lab.proxy), counter.add(1));
    wait_until("the lone call is sent", || records(&lab.proxy) > before);
}

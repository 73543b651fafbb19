//! No wake-up is lost. One that was would leave a thread blocked, which loom reports as a deadlock.

use std::rc::Rc;

use codelet_core::mailbox::Port;
use codelet_core::memory::Memory;
use codelet_core::package::{Body, Endpoint};
use codelet_core::sleep::{Activity, Lookout, Presence};
use codelet_core::window::Layout;
use loom::thread;

use crate::latch::Latch;
use crate::support::{AtomicU32, Bell, HOST, package, zeroed};

#[test]
fn a_sleeper_sees_the_work_or_is_seen_asleep() {
    const PRESENCE: Presence = Presence { at: 0 };
    const WORK: usize = 1;
    for asleep in [Activity::Idle, Activity::Waiting] {
        loom::model(move || {
            let memory: Rc<[AtomicU32]> = zeroed(2).into();
            let waker = thread::spawn({
                let memory = memory.clone();
                move || {
                    memory.publish(WORK, 1);
                    Lookout::new(&*memory).sight(PRESENCE)
                }
            });
            let has_blocked = PRESENCE.sleep(&*memory, asleep, || memory.observe(WORK) == 1, || ());
            let seen = waker.join().unwrap();
            assert!(!has_blocked || seen.activity() == asleep && seen.sleep().is_some());
        });
    }
}

/// Two packages, so that the second can meet a new sleep, or one that was rung for already.
#[test]
fn a_port_wakes_for_every_package() {
    const LAYOUT: Layout = Layout { units: 1, polls: 0, call_words: 0, local: 0 };
    const UNIT: Endpoint = Endpoint::unit(0);
    fn exchange() {
        let memory: Rc<[AtomicU32]> = zeroed(LAYOUT.jobs()).into();
        let latch = Rc::new(Latch::default());
        let [host, unit] = [HOST, UNIT].map(|endpoint| {
            let latch = latch.clone();
            Port::open(memory.clone(), LAYOUT, endpoint, Bell(move |_| latch.ring()))
        });
        let packages = [1, 2].map(|generation| package(HOST, UNIT, generation, Body::Done));
        let sending = thread::spawn({
            let packages = packages.clone();
            move || assert!(packages.iter().all(|package| host.send(package)))
        });
        let mut received = Vec::new();
        while received.len() < packages.len() {
            match unit.receive().unwrap() {
                Some(package) => received.push(package),
                None => unit.sleep(|| false, || latch.wait()),
            }
        }
        assert_eq!(received, packages);
        sending.join().unwrap();
    }
    let mut model = loom::model::Builder::new();
    model.preemption_bound = Some(4);
    // Opening a port takes more stack than a model's first thread has.
    model.check(|| {
        thread::Builder::new().stack_size(1 << 16).spawn(exchange).unwrap().join().unwrap()
    });
}

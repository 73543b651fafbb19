//! The shipped lanes between two address spaces, under races between a program thread and a
//! guest's plane, each of which sleeps whenever it can.
//!
//! The guest's thread also passes its own knocks on. A third thread for that takes loom minutes, and
//! how it would sleep is among `codelet-core`'s models.

use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use codelet_core::mailbox::{Bells, Doorbell};
use codelet_core::memory::LINE;
use codelet_core::package::Endpoint;
use codelet_core::sleep::Activity;
use codelet_core::window::Layout;
use codelet_objects::link::{Charter, Mapped, Switchboard};
use codelet_objects::{Block, Directory, Epoch, Inboxes, Owner, Roster, Setup, SystemEntry};

use crate::latch::Latch;
use crate::ledger::{IMAGE, Ledger, LedgerHandle, site};
use crate::threads::{block_on, model, spawn};
use crate::words::{Words, zeros};

/// The guest's doorbell. The host's service is always awake, so no one rings for it.
impl Doorbell for Latch {
    fn ring(&self, _: Endpoint) {
        self.ring();
    }
}

#[derive(Clone)]
struct Window {
    board: Arc<Switchboard<Arc<Words>, Arc<Latch>>>,
    bell: Arc<Latch>,
    is_over: Arc<AtomicBool>,
}

impl Window {
    /// Its rings have two slots, which hold 100 bytes.
    fn new() -> Self {
        let system = |name: &str| SystemEntry {
            name: name.into(),
            planes: vec![name.into()],
            has_fixed_heaps: false,
        };
        let functions = IMAGE.functions.iter().map(|function| function.fingerprint).collect();
        let roster = Roster { systems: ["host", "guest"].map(system).into(), slots: 2, functions };
        let charter = Charter { births: Vec::new(), roster, inside: 1..2, has_barrier: false };
        let call_words = charter.words().next_multiple_of(LINE) as u32;
        let layout = Layout { units: 1, polls: 0, call_words, local: 0 };
        let memory = zeros(layout.jobs() + LINE);
        let bell = Arc::<Latch>::default();
        let board = Switchboard::new(charter, Bells::new(memory, layout, bell.clone()));
        Self { board, bell, is_over: Arc::default() }
    }

    fn join(&self, system: u16, epoch: Epoch) -> (Directory, Inboxes) {
        let epoch_of = |system| if system == 0 { Epoch::default() } else { epoch };
        let board = self.board.clone();
        let allocator = move |_: (u16, &str), size: usize| {
            let Bells { memory, layout, .. } = &board.bells;
            assert!(size <= 4 * LINE);
            // SAFETY: the window's last line is for the one buffer that a test has, which keeps it.
            Some(Ok(unsafe {
                let start = memory.base()?.add(layout.jobs()).cast();
                Block::new(NonNull::slice_from_raw_parts(start, size), Box::new(memory.clone()))
            }))
        };
        let setup = Setup {
            roster: self.board.charter.roster.clone(),
            system,
            image: &IMAGE,
            lane: &mut |caller, owner| self.board.lane_in(epoch, caller, owner, caller == system),
            // The only near calls bring the news of a restart, to a plane that has no objects.
            bell: &mut |_| Box::new(|| ()),
            allocator: Box::new(allocator),
        };
        let (directory, mut inboxes) = Directory::in_epochs(setup, &epoch_of);
        (directory, inboxes.remove(0))
    }

    fn serve(&self, owner: &mut Owner, host: &Directory) {
        let board = &self.board;
        let channel = board.outward_channels().find(|channel| channel.caller == 0).unwrap();
        // The owner may knock as it first looks for mail, before it has slept.
        let mut seen = board.knocks(channel);
        let mut pass_on_knocks = || {
            let knocks = board.knocks(channel);
            if std::mem::replace(&mut seen, knocks) != knocks {
                host.pump(channel.owner);
            }
        };
        owner.has_mail();
        pass_on_knocks();
        let presence = board.bells.layout.presence(Endpoint::unit(0));
        loop {
            presence.sleep(
                &*board.bells.memory,
                Activity::Waiting,
                || owner.has_mail(),
                || self.bell.wait(),
            );
            if self.is_over.load(Relaxed) {
                return;
            }
            owner.poll();
            owner.rest();
            pass_on_knocks();
        }
    }
}

/// Has a program thread call a ledger on the guest, which holds `bytes`.
fn with_far_ledger(bytes: &[u8], test: fn(&LedgerHandle)) {
    let window = Window::new();
    let ((host, _inboxes), (_guest, inboxes)) =
        [0, 1].map(|system| window.join(system, Epoch::default())).into();
    let mut owner = Owner::new(inboxes, site());
    // Before there is another thread, which keeps the model small. This uses every word once.
    let ledger = Ledger::open_on(host.context("guest").unwrap(), 1);
    ledger.replace(&[0; 100]);
    let mut filling = ledger.replace(bytes);
    while filling.try_take().is_none() {
        owner.poll();
    }
    owner.rest();

    let caller = spawn({
        let window = window.clone();
        move || {
            test(&ledger);
            window.is_over.store(true, Relaxed);
            Latch::ring(&window.bell);
            ledger
        }
    });
    window.serve(&mut owner, &host);
    caller.join().unwrap();
}

#[test]
fn a_far_call_wakes_its_owner_and_the_reply_wakes_its_caller() {
    model(2, || with_far_ledger(&[7], |ledger| assert_eq!(ledger.push(2).wait(), Ok(vec![7, 2]))));
}

#[test]
fn a_call_that_is_longer_than_the_ring_passes() {
    model(1, || {
        with_far_ledger(&[7], |ledger| {
            assert_eq!(block_on(ledger.replace(&[9; 100])), Ok(vec![7]))
        });
    });
}

#[test]
fn a_reply_that_is_longer_than_the_ring_passes_whole() {
    model(1, || {
        with_far_ledger(&[2; 110], |ledger| assert_eq!(ledger.push(2).wait(), Ok(vec![2; 111])));
    });
}

#[test]
#[cfg(not(loom))]
fn a_lent_buffer_is_read_where_it_lies() {
    let window = Window::new();
    let ((host, _inboxes), (_guest, inboxes)) =
        [0, 1].map(|system| window.join(system, Epoch::default())).into();
    let (plane, mut owner) = (host.context("guest").unwrap(), Owner::new(inboxes, site()));
    let mut shared = plane.share::<u8>(3).unwrap();
    shared.get_mut().unwrap().fill(5);
    let mut call = Ledger::open_on(plane, 1).inspect(&shared);
    let result = std::iter::repeat_with(|| (owner.poll(), call.try_take()).1).flatten().next();
    assert_eq!(result, Some(Ok((shared.as_ptr().addr(), vec![5; 3]))));
    shared.get_mut().unwrap().fill(6);
}

/// The last life has left a call unread, and the two ends begin the new epoch at once.
#[test]
#[cfg_attr(loom, ignore = "it is slow, so ci/soak runs it")]
fn a_new_life_gets_the_new_calls_and_none_of_the_old() {
    model(1, || {
        let (window, epoch) = (Window::new(), Epoch::after(1));
        let (host, _inboxes) = window.join(0, Epoch::default());
        let plane = host.context("guest").unwrap();
        // This uses every word once, before there is another thread.
        let (_old, inboxes) = window.join(1, Epoch::default());
        let (old, mut owner) = (Ledger::open_on(&plane, 1), Owner::new(inboxes, site()));
        let mut calls = Vec::new();
        for _ in 0..4 {
            owner.poll();
            host.pump(1);
            calls.push(old.replace(&[]));
        }
        window.board.is_intact();
        std::mem::forget((owner, calls));

        let (_guest, inboxes) = window.join(1, epoch);
        let caller = spawn({
            let (window, host) = (window.clone(), host.clone());
            move || {
                host.rejoin(1, epoch, "killed", &mut |caller, owner| {
                    window.board.lane_in(epoch, caller, owner, caller == 0)
                });
                let ledger = Ledger::open_on(plane, 7);
                assert_eq!(block_on(ledger.push(2)), Ok(vec![7, 2]));
                window.is_over.store(true, Relaxed);
                Latch::ring(&window.bell);
                ledger
            }
        });
        let mut owner = Owner::new(inboxes, site());
        window.serve(&mut owner, &host);
        assert_eq!(owner.objects(), 1);
        caller.join().unwrap();
    });
}

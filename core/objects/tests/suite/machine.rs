//! A host and two guests behind one window, each with a cache of its own. One thread steps them in
//! a random order. A plane that has gone to sleep takes no step until its doorbell rings.

use std::cell::Cell;
use std::pin::Pin;
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering, Ordering::Relaxed};
use std::task::{Context, Poll, Wake, Waker};

use codelet_core::context::Site;
use codelet_core::mailbox::{Bells, Doorbell};
use codelet_core::memory::{LINE, Memory};
use codelet_core::package::Endpoint;
use codelet_core::sleep::Activity;
use codelet_core::window::Layout;
use codelet_objects::link::{Channel, Charter, Guest, Mapped, Switchboard};
use codelet_objects::{
    Block, CallError, Directory, Epoch, Owner, Pending, Plane, Roster, Setup, SystemEntry,
};
use fastrand::Rng;

use crate::cached::{Cached, on_many_machines};
use crate::ledger::{IMAGE, site};

/// The words for the one shared buffer.
pub const POOL: usize = 8 * LINE;

/// Each guest's first epoch, so near the wrap that a few restarts pass it.
const FIRST_EPOCH: Epoch = Epoch::after(u32::MAX / 2 - 2);

/// A processor's view of the window, which a `Switchboard` can keep, and how many more stores it
/// makes before it dies.
struct View(NonNull<Cached>, Cell<u32>);

// SAFETY: a machine stays on one thread.
unsafe impl Send for View {}
// SAFETY: as above.
unsafe impl Sync for View {}

impl View {
    fn cache(&self) -> &Cached {
        // SAFETY: a machine and its handles are dropped before its caches.
        unsafe { self.0.as_ref() }
    }
}

impl Memory for View {
    fn words(&self) -> usize {
        self.cache().words()
    }

    fn load(&self, at: usize, order: Ordering) -> u32 {
        self.cache().load(at, order)
    }

    fn store(&self, at: usize, value: u32, order: Ordering) {
        if let Some(left) = self.1.get().checked_sub(1) {
            self.1.set(left);
            self.cache().store(at, value, order);
        }
    }

    fn clean(&self, at: usize, words: usize) {
        if self.1.get() > 0 {
            self.cache().clean(at, words);
        }
    }

    fn invalidate(&self, at: usize, words: usize) {
        self.cache().invalidate(at, words);
    }
}

// SAFETY: the cache holds every word.
unsafe impl Mapped for View {
    fn base(&self) -> Option<NonNull<u32>> {
        Some(self.cache().base())
    }
}

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Relaxed);
    }
}

/// Whether the host's service, each guest's plane and the host's plane are awake.
#[derive(Default)]
struct Awake([AtomicBool; 4]);

const HOST_PLANE: usize = 3;

impl Doorbell for Awake {
    fn ring(&self, endpoint: Endpoint) {
        self.0[usize::from(endpoint.0)].store(true, Relaxed);
    }
}

/// One address space, which has one plane.
struct System {
    board: Arc<Switchboard<Arc<View>, Arc<Awake>>>,
    directory: Directory,
    owner: Owner,
    /// `None` for the host.
    guest: Option<Guest<Arc<View>, Arc<Awake>>>,
}

pub struct Machine<'a> {
    pub rng: &'a mut Rng,
    pub caches: &'a [Cached; 3],
    pub layout: Layout,
    systems: [System; 3],
    awake: Arc<Awake>,
    /// Each channel that has the host at one end, and its knocks so far.
    knocks: Vec<(Channel, u32)>,
}

pub fn on_many_universes(test: impl Fn(&mut Machine<'_>)) {
    let system = |name: &str| SystemEntry {
        name: name.into(),
        planes: vec![name.into()],
        has_fixed_heaps: name != "host",
    };
    let functions = IMAGE.functions.iter().map(|function| function.fingerprint).collect();
    let roster = Roster { systems: ["host", "a", "b"].map(system).into(), slots: 4, functions };
    let charter = Charter { births: Vec::new(), roster, inside: 1..3, has_barrier: false };
    let call_words = charter.words().next_multiple_of(LINE) as u32;
    let layout = Layout { units: 2, polls: 0, call_words, local: 0 };
    on_many_machines(layout.jobs() + POOL, |rng, caches: &[_; 3]| {
        let awake = Arc::default();
        let (systems, knocks) = (boot(&charter, layout, caches, &awake), Vec::new());
        let machine = &mut Machine { rng, caches, layout, systems, awake, knocks };
        machine.open();
        test(machine);
    });
}

/// Formats the window, whatever it holds, and starts every system.
fn boot(
    charter: &Charter,
    layout: Layout,
    caches: &[Cached; 3],
    awake: &Arc<Awake>,
) -> [System; 3] {
    charter.format(&caches[0], layout);
    (1..3).for_each(|guest| charter.set_standing(&caches[0], layout, guest, (FIRST_EPOCH, false)));
    layout.format(&caches[0]);
    assert!(caches[0].is_clean());
    [0, 1, 2].map(|index| System::join(index, &caches[index as usize], awake, u32::MAX))
}

impl System {
    fn join(system: u16, cache: &Cached, awake: &Arc<Awake>, stores: u32) -> Self {
        let layout = Layout::read(cache).unwrap();
        let (charter, view) =
            (Charter::read(cache, layout).unwrap(), Arc::new(View(cache.into(), stores.into())));
        let board = Switchboard::new(charter, Bells::new(view.clone(), layout, awake.clone()));
        if let Some(unit) = usize::from(system).checked_sub(1) {
            let guest = Guest::join(board.clone(), unit, &IMAGE);
            let (directory, owner) =
                (guest.directory().clone(), guest.owner(Site { unit, ..site() }));
            return Self { board, directory, owner, guest: Some(guest) };
        }
        let setup = Setup {
            roster: board.charter.roster.clone(),
            system,
            image: &IMAGE,
            lane: &mut |caller, owner| board.lane_in(FIRST_EPOCH, caller, owner, caller == 0),
            bell: &mut |_| {
                let awake = awake.clone();
                Box::new(move || awake.0[HOST_PLANE].store(true, Relaxed))
            },
            allocator: Box::new(move |_, size| {
                assert!(size <= 4 * POOL);
                // SAFETY: the pool lies in the cache and starts a line. A test has one at a time.
                Some(Ok(unsafe {
                    let start = view.cache().base().add(layout.jobs()).cast();
                    Block::new(NonNull::slice_from_raw_parts(start, size), Box::new(()))
                }))
            }),
        };
        let (directory, mut inboxes) =
            Directory::in_epochs(setup, &|system| board.standing(system).0);
        Self { board, directory, owner: Owner::new(inboxes.remove(0), site()), guest: None }
    }

    /// Does what a plane's loop does once, and returns whether it did anything.
    fn poll(&mut self) -> bool {
        self.guest.iter().for_each(|guest| _ = guest.catch_up());
        self.owner.poll() | self.directory.pump_awaited()
    }

    /// Shows that it sleeps, and returns whether it may.
    fn doze(&self, endpoint: usize, has_work: impl FnOnce() -> bool) -> bool {
        let bells = &self.board.bells;
        let presence = bells.layout.presence(Endpoint(endpoint as u16));
        presence.sleep(&*bells.memory, Activity::Waiting, has_work, || ())
    }
}

impl Machine<'_> {
    /// Until the lanes have opened, a program thread would wait for them.
    fn open(&mut self) {
        self.knocks = self.systems[0].board.outward_channels().map(|it| (it, 0)).collect();
        self.awake.0.iter().for_each(|is_awake| is_awake.store(true, Relaxed));
        while self.step_any() {}
    }

    /// Ends the host where it stands, and has another start the guests afresh in the same memory.
    pub fn restart_host(&mut self) {
        (0..3).for_each(|system| self.kill(system));
        let charter = self.systems[0].board.charter.clone();
        self.systems = boot(&charter, self.layout, self.caches, &self.awake);
        self.open();
    }

    fn kill(&self, system: usize) {
        self.systems[system].board.bells.memory.1.set(0);
        // What it had not written back is lost.
        self.caches[system].invalidate(0, self.caches[system].words());
    }

    /// A word of the window, as the RAM has it.
    pub fn word(&self, at: usize) -> u32 {
        self.caches[0].observe(at)
    }

    /// Stores a word behind every end's back.
    pub fn scribble(&self, at: usize, junk: u32) {
        self.caches[0].invalidate(at, 1);
        self.caches[0].publish(at, junk);
    }

    /// A plane, as a system reaches it.
    pub fn plane(&self, from: usize, to: usize) -> Plane {
        self.systems[from].directory.planes().nth(to).unwrap()
    }

    /// Makes calls as a method of that system would, so that none waits.
    pub fn on<R>(&self, system: usize, calls: impl FnOnce() -> R) -> R {
        let _entered = self.plane(system, system).enter();
        calls()
    }

    /// Has the host tell the guests that one has ended.
    pub fn announce_loss(&self, system: u16) {
        self.systems[0].board.announce(system, self.systems[0].directory.epoch_of(system), true);
    }

    /// Whether a guest has made its last store.
    pub fn has_died(&self, system: usize) -> bool {
        self.systems[system].board.bells.memory.1.get() == 0
    }

    /// Ends a guest, and starts another over what it has left, which dies after so many stores.
    pub fn restart(&mut self, system: usize, stores: u32) {
        self.kill(system);
        let System { board, directory, .. } = &self.systems[0];
        let (index, epoch) = (system as u16, directory.epoch_of(system as u16).next());
        board.announce(index, epoch, false);
        directory.rejoin(index, epoch, "it was killed", &mut |caller, owner| {
            board.lane_in(epoch, caller, owner, caller == 0)
        });
        self.systems[system] = System::join(index, &self.caches[system], &self.awake, stores);
        self.awake.0[system].store(true, Relaxed);
    }

    /// Whether the host would find nothing wrong with the window.
    pub fn is_intact(&self) -> bool {
        self.systems[0].board.is_intact()
    }

    /// Where the channels lie.
    pub fn channel_words(&self) -> std::ops::Range<usize> {
        let charter = &self.systems[0].board.charter;
        self.layout.calls() + 2 * LINE..self.layout.calls() + charter.words()
    }

    pub fn objects(&self, system: usize) -> usize {
        self.systems[system].owner.objects()
    }

    /// Has one actor that is awake take a step, and returns whether there was one.
    pub fn step_any(&mut self) -> bool {
        let is_alive = |actor: usize| !self.has_died(actor % HOST_PLANE);
        let awake = (0..4).filter(|&actor| self.awake.0[actor].load(Relaxed) && is_alive(actor));
        let awake = Vec::from_iter(awake);
        let Some(actor) = self.rng.choice(awake) else { return false };
        self.awake.0[actor].store(false, Relaxed);
        if self.step(actor) {
            self.awake.0[actor].store(true, Relaxed);
        }
        true
    }

    /// Steps the machine until the result's waker is woken.
    #[track_caller]
    pub fn finish<R>(&mut self, mut pending: Pending<R>) -> Result<R, CallError> {
        let flag = Arc::<Flag>::default();
        let waker = Waker::from(flag.clone());
        loop {
            if let Poll::Ready(result) =
                Pin::new(&mut pending).poll(&mut Context::from_waker(&waker))
            {
                return result;
            }
            while !flag.0.swap(false, Relaxed) {
                assert!(self.step_any(), "all are asleep");
            }
        }
    }

    /// Returns whether the actor stays awake.
    fn step(&mut self, actor: usize) -> bool {
        if actor == 0 {
            return self.answer_knocks();
        }
        let system = &mut self.systems[actor % HOST_PLANE];
        let _entered = system.owner.plane().enter();
        let has_worked = if actor == HOST_PLANE { system.owner.poll() } else { system.poll() };
        if has_worked || self.rng.bool() {
            return true;
        }
        system.owner.rest();
        let has_mail = || system.owner.has_mail();
        match actor {
            HOST_PLANE => has_mail(),
            _ => !system.doze(actor, || has_mail() || system.directory.pump_awaited()),
        }
    }

    fn answer_knocks(&mut self) -> bool {
        let host = &self.systems[0];
        for (channel, seen) in &mut self.knocks {
            let knocks = host.board.knocks(*channel);
            match (std::mem::replace(seen, knocks) != knocks, channel.caller) {
                (true, 0) => host.directory.pump(channel.owner),
                (true, _) => self.awake.0[HOST_PLANE].store(true, Relaxed),
                (false, _) => {}
            }
        }
        !host.doze(0, || {
            self.knocks.iter().any(|&(channel, seen)| host.board.knocks(channel) != seen)
        })
    }
}

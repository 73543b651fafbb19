//! The loop of a plane behind a window, be it a core or a process: tasks, calls, then sleep.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Deref;
use core::sync::atomic::{AtomicU32, Ordering};

use codelet_core::context::Site;
use codelet_core::kernel::Image;
use codelet_core::mailbox::Doorbell;
use codelet_core::memory::Memory;
use codelet_core::package::Endpoint;
use codelet_core::sleep::Activity;
use codelet_core::unit::Unit;

use super::{Mapped, Switchboard};
use crate::directory::WeakDirectory;
use crate::epoch::Life;
use crate::route::ENDED;
use crate::sys::{self, Mutex};
use crate::{Directory, Inboxes, Owner, Setup};

/// An address space behind a window.
pub struct Guest<W, D> {
    board: Arc<Switchboard<W, D>>,
    directory: Directory,
    bulletin: Arc<Bulletin<W, D>>,
    /// Each plane's, until it starts.
    inboxes: Mutex<Vec<Inboxes>>,
}

impl<W, D> Guest<W, D>
where
    W: Deref<Target: Mapped> + Send + Sync + 'static,
    D: Doorbell + Send + Sync + 'static,
{
    /// Joins the universe, once, as the system that the window's unit `unit` belongs to.
    pub fn join(board: Arc<Switchboard<W, D>>, unit: usize, image: &'static Image) -> Self {
        let roster = board.charter.roster.clone();
        let system = roster.homes().nth(usize::from(board.charter.units().start) + unit);
        let system = system.expect("the charter lists every unit");
        let bell = |plane| {
            let board = board.clone();
            Box::new(move || board.wake(plane)) as _
        };
        let seen = AtomicU32::new(board.news().wrapping_sub(1));
        let epochs =
            Vec::from_iter((0..roster.systems.len() as u16).map(|other| board.standing(other).0));
        let (epoch_of, homes) =
            (|system: u16| epochs[usize::from(system)], Vec::from_iter(roster.homes()));
        let setup = Setup {
            roster,
            system,
            image,
            lane: &mut |caller, owner| {
                let epoch = epoch_of(caller).with(epoch_of(homes[usize::from(owner)]));
                board.lane_in(epoch, caller, owner, caller == system)
            },
            bell: &mut { bell },
            allocator: Box::new(|_, _| None),
        };
        let (directory, inboxes) = Directory::in_epochs(setup, &epoch_of);
        let bulletin =
            Arc::new(Bulletin { board: board.clone(), directory: directory.downgrade(), seen });
        let follower = bulletin.clone();
        directory.origin().catch_up.call_once(|| Box::new(move || _ = follower.catch_up()));
        Self { board, directory, bulletin, inboxes: Mutex::new(inboxes) }
    }

    /// Its way to the other systems.
    pub fn directory(&self) -> &Directory {
        &self.directory
    }

    /// Acts on what the host has announced of other systems, and returns whether there was anything.
    #[inline]
    pub fn catch_up(&self) -> bool {
        self.bulletin.catch_up()
    }

    /// Makes the calling thread or core the owner for one of the window's units, once.
    pub fn owner(&self, site: Site) -> Owner {
        let plane = self.board.charter.units().start + site.unit as u16;
        let inboxes =
            self.inboxes.lock().extract_if(.., |inboxes| inboxes.plane.index == plane).next();
        let mut owner = Owner::new(inboxes.expect("each plane starts once"), site);
        let (board, at) =
            (self.board.clone(), self.board.bells.layout.keepsake(Endpoint::unit(site.unit)));
        let last = board.bells.memory.observe(at);
        owner.count_regions_from(last, move |region| board.bells.memory.publish(at, region));
        owner
    }

    /// Serves as one unit's plane for ever. `pause` comes between idle polls, and says whether
    /// another is worth making. `block` waits for the unit's doorbell.
    pub fn serve<M: Memory + ?Sized>(
        &self,
        unit: &'static Unit<'static, M, impl Doorbell>,
        pause: impl Fn(u32) -> bool,
        block: impl Fn(),
    ) -> ! {
        let port = unit.port();
        let mut owner = self.owner(unit.site());
        let _entered = owner.plane().enter();
        let commit: &dyn Fn() -> bool = Box::leak(Box::new(|| unit.commit()));
        let mut idle_polls = 0;
        // So that the host knows a unit that has got this far from one that cannot boot.
        port.layout.presence(port.endpoint).announce(port.memory, Activity::Working);
        loop {
            self.catch_up();
            let has_run = unit.has_mail();
            if has_run {
                sys::with_local(|local| local.commit.set(Some(commit)));
                let outcome = sys::guard(|| sys::catch(|| unit.poll()));
                sys::with_local(|local| local.commit.set(None));
                match outcome {
                    Ok(Ok(_)) => {}
                    Ok(Err(panic)) => unit.fail(format_args!("{panic}")),
                    // It still borrows its job, whose room the host would use again.
                    Err(error) => {
                        unit.halt(format_args!("{error}"));
                        loop {
                            block();
                        }
                    }
                }
            }
            if has_run | owner.poll() | self.directory.pump_awaited() {
                idle_polls = 0;
            } else if idle_polls < port.layout.polls && pause(idle_polls + 1) {
                idle_polls += 1;
            } else {
                owner.rest();
                let has_work = || {
                    owner.has_mail() || self.directory.pump_awaited() || self.bulletin.has_news()
                };
                port.sleep(has_work, &block);
                idle_polls = 0;
            }
        }
    }
}

/// What the host announces of other systems, as one address space follows it.
struct Bulletin<W, D> {
    board: Arc<Switchboard<W, D>>,
    directory: WeakDirectory,
    /// The news that has been acted on. A race here only has that done twice.
    seen: AtomicU32,
}

impl<W, D> Bulletin<W, D>
where
    W: Deref<Target: Mapped> + Send + Sync + 'static,
    D: Doorbell + Send + Sync + 'static,
{
    #[inline]
    fn has_news(&self) -> bool {
        // Acquire: pairs with `read`.
        self.board.news() != self.seen.load(Ordering::Acquire)
    }

    #[inline]
    fn catch_up(&self) -> bool {
        self.has_news() && (sys::in_runtime(|| self.read()), true).1
    }

    #[cold]
    fn read(&self) {
        let Some(directory) = self.directory.upgrade() else { return };
        let (news, own) = (self.board.news(), directory.origin().life);
        for system in (0..directory.systems().len() as u16).filter(|&system| system != own.system) {
            let (epoch, has_ended) = self.board.standing(system);
            directory.rejoin(system, epoch, ENDED, &mut |caller, owner| {
                self.board.lane_in(epoch.with(own.epoch), caller, owner, caller == own.system)
            });
            if has_ended {
                directory.lose_life(Life { system, epoch }, ENDED);
            }
        }
        // Release: pairs with `has_news`.
        self.seen.store(news, Ordering::Release);
    }
}

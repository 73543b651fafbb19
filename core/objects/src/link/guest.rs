//! The loop of a plane behind a window, be it a core or a process: tasks, calls, then sleep.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::ops::Deref;

use codelet_core::kernel::Image;
use codelet_core::mailbox::Doorbell;
use codelet_core::memory::Memory;
use codelet_core::unit::Unit;

use super::{Mapped, Switchboard};
use crate::sys::{self, Mutex};
use crate::{Directory, Inboxes, Owner, Setup};

/// An address space behind a window.
pub struct Guest<W, D> {
    board: Arc<Switchboard<W, D>>,
    directory: Directory,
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
        let (directory, inboxes) = Directory::new(Setup {
            roster,
            system,
            image,
            lane: &mut |caller, owner| board.lane(caller, owner, caller == system),
            bell: &mut { bell },
            allocator: Box::new(|_, _| None),
        });
        Self { board, directory, inboxes: Mutex::new(inboxes) }
    }

    /// Serves as one unit's plane for ever. `pause` comes between idle polls, and `block` waits for
    /// the unit's doorbell.
    pub fn serve<M: Memory + ?Sized>(
        &self,
        unit: &'static Unit<'static, M, impl Doorbell>,
        pause: impl Fn(u32),
        block: impl Fn(),
    ) -> ! {
        let port = unit.port();
        let plane = self.board.charter.units().start + port.endpoint.0 - 1;
        let inboxes =
            self.inboxes.lock().extract_if(.., |inboxes| inboxes.plane.index == plane).next();
        let mut owner = Owner::new(inboxes.expect("each plane starts once"), unit.site());
        let _entered = owner.plane().enter();
        let commit: &dyn Fn() -> bool = Box::leak(Box::new(|| unit.commit()));
        let (mut losses, mut idle_polls) = (0, 0);
        loop {
            if losses != self.board.losses() {
                losses = self.board.losses();
                let lost = (0..self.directory.systems().len() as u16)
                    .filter(|&system| self.board.is_lost(system));
                lost.for_each(|system| self.directory.lose(system, "it has ended"));
            }
            let has_run = unit.has_mail();
            if has_run {
                sys::with_local(|local| local.commit.set(Some(commit)));
                let outcome = sys::guard(|| sys::catch(|| unit.poll()));
                sys::with_local(|local| local.commit.set(None));
                match outcome {
                    Ok(Ok(_)) => {}
                    Ok(Err(panic)) => unit.fail(format_args!("{panic}")),
                    Err(error) => unit.fail(format_args!("{error}")),
                }
            }
            if has_run | owner.poll() | self.directory.pump_awaited() {
                idle_polls = 0;
            } else if idle_polls < port.layout.polls {
                idle_polls += 1;
                pause(idle_polls);
            } else {
                owner.rest();
                let has_work = || {
                    owner.has_mail()
                        || self.directory.pump_awaited()
                        || losses != self.board.losses()
                };
                port.sleep(has_work, &block);
                idle_polls = 0;
            }
        }
    }
}

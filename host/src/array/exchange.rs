//! This process's part in calls that cross a window or a link: it passes knocks on, and relays.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use codelet_core::kernel::Image;
use codelet_core::memory::LINE;
use codelet_objects::link::{Bridge, Channel};
use codelet_objects::{Block, CallError, Directory, Inboxes, Roster, Setup};
use crossbeam_utils::sync::Unparker;

use super::link::Switchboard;
use crate::data::{Space, Window};
use crate::remote::Abroad;
use crate::runtime::lock;

pub struct Exchange {
    pub directory: Directory,
    /// This process's system, its first plane, and the doorbell of each of its planes.
    system: u16,
    first_plane: u16,
    planes: Vec<Unparker>,
    /// Locked to announce a loss.
    boards: Mutex<Vec<Arc<Switchboard>>>,
    bridges: HashMap<(u16, u16), Mutex<Bridge>>,
    abroad: Option<Arc<Abroad>>,
}

impl Exchange {
    /// Opens this process's end of every channel.
    pub fn new(
        (roster, system): (Roster, u16),
        image: &'static Image,
        planes: Vec<Unparker>,
        (boards, buffer_bytes): (Vec<Arc<Switchboard>>, &[usize]),
        abroad: Option<Arc<Abroad>>,
    ) -> (Self, Vec<Inboxes>) {
        let (homes, first_plane) = (Vec::from_iter(roster.homes()), roster.planes_of(system).start);
        let machines = Vec::from_iter(abroad.iter().flat_map(|abroad| abroad.atlas.homes()));
        let ends = |caller, owner: u16| [caller, homes[usize::from(owner)]];
        // The end of a channel that faces one of its two systems, which is not this one.
        let facing = |far: u16, caller, owner| match boards
            .iter()
            .find(|board| board.charter.inside.contains(&far))
        {
            Some(board) => board.lane(caller, owner, far != caller),
            None => {
                let abroad = abroad.as_ref().expect("it is on another machine");
                abroad.mesh.link(machines[usize::from(far)]).lane(caller, owner)
            }
        };
        let mut bridges = HashMap::new();
        for Channel { caller, owner, .. } in
            boards.iter().flat_map(|board| board.outward_channels())
        {
            if !ends(caller, owner).contains(&system) {
                let bridge = || Bridge(ends(caller, owner).map(|far| facing(far, caller, owner)));
                bridges.entry((caller, owner)).or_insert_with(|| Mutex::new(bridge()));
            }
        }
        let pools: Vec<_> = (boards.iter().zip(buffer_bytes))
            .map(|(board, &taken)| (board.charter.units(), Pool::new(board, taken)))
            .collect();
        let (directory, inboxes) = Directory::new(Setup {
            roster,
            system,
            image,
            lane: &mut |caller, owner| {
                facing(ends(caller, owner)[usize::from(caller == system)], caller, owner)
            },
            bell: &mut |plane| {
                let bell = planes[usize::from(plane - first_plane)].clone();
                Box::new(move || bell.unpark())
            },
            // Only the host lends.
            allocator: Box::new(move |(plane, name), size| {
                let (_, pool) = pools.iter().find(|it| system == 0 && it.0.contains(&plane))?;
                Some(pool.allocate(size, name))
            }),
        });
        let boards = Mutex::new(boards);
        (Self { directory, system, first_plane, planes, boards, bridges, abroad }, inboxes)
    }

    /// Acts for this process's end of the channel from a system to a plane, whose other end has moved.
    pub fn answer(&self, (caller, owner): (u16, u16)) {
        if let Some(bridge) = self.bridges.get(&(caller, owner)) {
            lock(bridge).relay();
        } else if caller == self.system && usize::from(owner) < self.directory.planes().len() {
            self.directory.pump(owner);
        } else if let Some(plane) =
            self.planes.get(usize::from(owner.wrapping_sub(self.first_plane)))
        {
            plane.unpark();
        }
    }

    /// Fails every system's calls to those behind a window, which have been stopped.
    pub fn lose(&self, lost: &Switchboard, cause: &str) {
        // Replies that were sent in time still count.
        lost.outward_channels().for_each(|channel| self.answer((channel.caller, channel.owner)));
        self.lose_systems(lost.charter.inside.clone(), cause);
        self.abroad
            .iter()
            .for_each(|abroad| abroad.announce_end(lost.charter.inside.clone(), cause));
    }

    /// Fails this machine's calls to systems that have ended.
    pub fn lose_systems(&self, systems: Range<u16>, cause: &str) {
        for system in systems.take_while(|&it| usize::from(it) < self.directory.systems().len()) {
            lock(&self.boards).iter().for_each(|board| board.announce_loss(system));
            self.directory.lose(system, cause);
        }
    }

    pub fn rejoin(&self, _abroad: &Abroad, _link: &Arc<crate::remote::Link>) {}
}

/// The part of a window that is left for shared buffers.
struct Pool {
    window: Window,
    space: Mutex<Space>,
}

struct Lease(Arc<Pool>, Range<usize>);

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&self.0.space).give_back(self.1.clone());
    }
}

impl Pool {
    fn new(board: &Switchboard, buffer_bytes: usize) -> Arc<Self> {
        let window = board.bells.memory.clone();
        let space = Space::new(board.bells.layout.jobs() + buffer_bytes / 4..window.len());
        Arc::new(Self { window, space: Mutex::new(space) })
    }

    #[allow(unsafe_code)]
    fn allocate(self: &Arc<Self>, size: usize, plane: &str) -> Result<Block, CallError> {
        let mut space = lock(&self.space);
        let Some(words) = space.take(size.div_ceil(4).max(1).next_multiple_of(LINE)) else {
            let [free, whole] = space.free_and_whole().map(|words| 4 * words as u64);
            let (plane, needed) = (plane.into(), size as u64);
            return Err(CallError::HeapFull {
                plane,
                needed,
                free,
                size: whole,
                may_have_run: false,
            });
        };
        drop(space);
        // SAFETY: the words have been taken from the pool until the lease ends, and start a line.
        Ok(unsafe { self.window.block(words.start, size, Lease(self.clone(), words)) })
    }
}

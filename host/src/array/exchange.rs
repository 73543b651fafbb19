//! The host's part in calls that cross a window: it passes knocks on, and relays between windows.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use codelet_core::kernel::Image;
use codelet_core::memory::LINE;
use codelet_objects::link::{Bridge, Channel};
use codelet_objects::{Block, CallError, Directory, Inboxes, Roster, Setup};
use crossbeam_utils::sync::Unparker;

use super::link::Switchboard;
use crate::data::{Space, Window};
use crate::runtime::lock;

pub struct Exchange {
    pub directory: Directory,
    /// The doorbell of each of the host's planes.
    planes: Vec<Unparker>,
    /// Locked to announce a loss.
    boards: Mutex<Vec<Arc<Switchboard>>>,
    bridges: HashMap<(u16, u16), Mutex<Bridge>>,
}

impl Exchange {
    /// Opens the host's end of every channel.
    pub fn new(
        roster: Roster,
        image: &'static Image,
        planes: Vec<Unparker>,
        boards: Vec<Arc<Switchboard>>,
        buffer_bytes: &[usize],
    ) -> (Self, Vec<Inboxes>) {
        let homes: Vec<_> = roster.homes().collect();
        let home = |plane: u16| homes[usize::from(plane)];
        let board_of = |system| boards.iter().find(|board| board.charter.inside.contains(&system));
        // The host takes the end that is outside.
        let outer_end = |board: &Arc<Switchboard>, caller, owner| {
            board.lane(caller, owner, !board.charter.inside.contains(&caller))
        };
        let mut bridges = HashMap::new();
        for board in &boards {
            for Channel { caller, owner, .. } in board.outward_channels() {
                let far = board_of(home(owner)).filter(|far| !Arc::ptr_eq(far, board));
                let ends = far.map(|far| [board, far].map(|board| outer_end(board, caller, owner)));
                bridges.extend(ends.map(|ends| ((caller, owner), Mutex::new(Bridge(ends)))));
            }
        }
        let pools: Vec<_> = (boards.iter().zip(buffer_bytes))
            .map(|(board, &taken)| (board.charter.units(), Pool::new(board, taken)))
            .collect();
        let (directory, inboxes) = Directory::new(Setup {
            roster,
            system: 0,
            image,
            lane: &mut |caller, owner| {
                let board = board_of(caller.max(home(owner))).expect("a far system has a window");
                outer_end(board, caller, owner)
            },
            bell: &mut |plane| {
                let bell = planes[usize::from(plane)].clone();
                Box::new(move || bell.unpark())
            },
            allocator: Box::new(move |(plane, name), size| {
                let (_, pool) = pools.iter().find(|(planes, _)| planes.contains(&plane))?;
                Some(pool.allocate(size, name))
            }),
        });
        (Self { directory, planes, boards: Mutex::new(boards), bridges }, inboxes)
    }

    /// Acts for the outer end of a channel, whose inner end has knocked.
    pub fn answer(&self, Channel { caller, owner, .. }: Channel) {
        if caller == 0 {
            self.directory.pump(owner);
        } else if let Some(plane) = self.planes.get(usize::from(owner)) {
            plane.unpark();
        } else {
            lock(&self.bridges[&(caller, owner)]).relay();
        }
    }

    /// Fails every system's calls to those behind a window, which have been stopped.
    pub fn lose(&self, lost: &Switchboard, cause: &str) {
        // Replies that were sent in time still count.
        lost.outward_channels().for_each(|channel| self.answer(channel));
        for system in lost.charter.inside.clone() {
            lock(&self.boards).iter().for_each(|board| board.announce_loss(system));
            self.directory.lose(system, cause);
        }
    }
}

/// The part of a window that is left for shared buffers.
struct Pool {
    window: Window,
    space: Mutex<Space>,
}

struct Lease(Arc<Pool>, std::ops::Range<usize>);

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

//! This process's part in calls that cross a window or a link: it passes knocks on, and relays.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use codelet_core::kernel::Image;
use codelet_core::memory::LINE;
use codelet_core::window::Layout;
use codelet_objects::link::{Bridge, Channel, Charter, Lane};
use codelet_objects::serial::Lanes;
use codelet_objects::{Block, CallError, Directory, Epoch, Inboxes, Roster, Setup};
use crossbeam_utils::sync::Unparker;

use super::link::Switchboard;
use crate::data::{Space, Window};
use crate::remote::{Abroad, Link};
use crate::runtime::lock;

pub struct Exchange {
    pub directory: Directory,
    /// This process's system, its first plane, and the doorbell of each of its planes.
    system: u16,
    first_plane: u16,
    planes: Vec<Unparker>,
    /// Locked while a system is lost or comes back.
    ways: Mutex<Ways>,
    bridges: HashMap<(u16, u16), Mutex<Bridge>>,
    pools: Arc<Vec<Source>>,
}

/// A window's planes, its bytes that are for tasks, and the rest.
type Source = (Range<u16>, usize, Mutex<Arc<Pool>>);

/// The ways to the other systems, as they are now.
struct Ways {
    system: u16,
    boards: Vec<Arc<Switchboard>>,
    /// To each machine, if there are several.
    links: Vec<Arc<Link>>,
    /// To each system on a serial line. Only this one reaches those, so to all others they have ended.
    serials: HashMap<u16, Lanes>,
    /// Each plane's system, and each system's machine if there are several.
    homes: Vec<u16>,
    machines: Vec<u16>,
    /// Each system's epoch, and whether that life has ended.
    standings: Vec<(Epoch, bool)>,
}

impl Ways {
    fn ends(&self, caller: u16, owner: u16) -> [u16; 2] {
        [caller, self.homes[usize::from(owner)]]
    }

    fn epoch(&self, system: u16) -> Epoch {
        self.standings[usize::from(system)].0
    }

    fn window_of(&self, system: u16) -> Option<usize> {
        self.boards.iter().position(|board| board.charter.inside.contains(&system))
    }

    /// The end of a channel that faces one of its two systems, which is not this one.
    fn facing(&self, far: u16, caller: u16, owner: u16) -> Box<dyn Lane> {
        if let Some(lanes) = self.serials.get(&far) {
            return lanes.to(owner);
        }
        let [one, other] = self.ends(caller, owner).map(|system| self.epoch(system));
        match self.window_of(far) {
            Some(window) => {
                self.boards[window].lane_in(one.with(other), caller, owner, far != caller)
            }
            None => self.links[usize::from(self.machines[usize::from(far)])].lane(
                [one, other],
                caller,
                owner,
            ),
        }
    }

    /// This system's own end of a channel.
    fn lane(&self, caller: u16, owner: u16) -> Box<dyn Lane> {
        self.facing(self.ends(caller, owner)[usize::from(caller == self.system)], caller, owner)
    }

    fn bridge(&self, caller: u16, owner: u16) -> Bridge {
        Bridge(self.ends(caller, owner).map(|far| self.facing(far, caller, owner)))
    }

    /// Tells other machines which life each of this one's arrays' systems is in.
    fn proclaim(&self, links: &[Arc<Link>], cause: &str) {
        let own = self.boards.iter().flat_map(|board| board.charter.inside.clone());
        let lives = Vec::from_iter(own.map(|it| (it, self.standings[usize::from(it)])));
        links.iter().for_each(|link| link.tell_lives(lives.clone(), cause));
    }

    fn announce(&mut self, system: u16, epoch: Epoch, has_ended: bool) {
        let has_ended = has_ended || self.serials.contains_key(&system);
        self.standings[usize::from(system)] = (epoch, has_ended);
        self.boards.iter().for_each(|board| board.announce(system, epoch, has_ended));
    }
}

impl Exchange {
    /// Opens this process's end of every channel.
    pub fn new(
        (roster, system): (Roster, u16),
        image: &'static Image,
        planes: Vec<Unparker>,
        (boards, buffer_bytes): (Vec<Arc<Switchboard>>, &[usize]),
        abroad: Option<Arc<Abroad>>,
        serials: HashMap<u16, Lanes>,
    ) -> (Self, Vec<Inboxes>) {
        let (homes, first_plane) = (Vec::from_iter(roster.homes()), roster.planes_of(system).start);
        let machines = Vec::from_iter(abroad.iter().flat_map(|abroad| abroad.atlas.homes()));
        let birth = |system: usize| abroad.as_ref().map(|abroad| abroad.births[system]);
        let standings =
            (0..roster.systems.len()).map(|it| (birth(it).unwrap_or_default(), false)).collect();
        let links = Vec::from_iter(abroad.iter().flat_map(|abroad| abroad.mesh.links()));
        let unreached = Vec::from_iter(serials.keys().copied());
        let mut ways = Ways { system, boards, links, serials, homes, machines, standings };
        unreached.iter().for_each(|&serial| ways.announce(serial, Epoch::default(), true));
        let mut bridges = HashMap::new();
        for Channel { caller, owner, .. } in
            ways.boards.iter().flat_map(|board| board.outward_channels())
        {
            if ways.ends(caller, owner).iter().all(|end| *end != system && !unreached.contains(end))
            {
                bridges
                    .entry((caller, owner))
                    .or_insert_with(|| Mutex::new(ways.bridge(caller, owner)));
            }
        }
        // A lane in a later epoch waits for this end, and its knock may have come too early.
        bridges.values().for_each(|bridge| lock(bridge).open());
        let pools = (ways.boards.iter().zip(buffer_bytes)).map(|(board, &taken)| {
            (board.charter.units(), taken, Mutex::new(Pool::new(board, taken)))
        });
        let pools = Arc::new(Vec::from_iter(pools));
        let sources = pools.clone();
        let (directory, inboxes) = Directory::in_epochs(
            Setup {
                roster,
                system,
                image,
                lane: &mut |caller, owner| ways.lane(caller, owner),
                bell: &mut |plane| {
                    let bell = planes[usize::from(plane - first_plane)].clone();
                    Box::new(move || bell.unpark())
                },
                // Only the host lends.
                allocator: Box::new(move |(plane, name), size| {
                    let (.., pool) =
                        sources.iter().find(|it| system == 0 && it.0.contains(&plane))?;
                    let pool = lock(pool).clone();
                    (!pool.window.is_device).then(|| pool.allocate(size, name))
                }),
            },
            &|system| ways.epoch(system),
        );
        let ways = Mutex::new(ways);
        (Self { directory, system, first_plane, planes, ways, bridges, pools }, inboxes)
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

    /// Fails every system's calls to some of this machine's, which have been stopped.
    pub fn lose(&self, systems: Range<u16>, cause: &str) {
        self.lose_systems(systems, cause);
        let ways = lock(&self.ways);
        ways.proclaim(&ways.links, cause);
    }

    /// Fails this machine's calls to systems that have ended.
    pub fn lose_systems(&self, systems: Range<u16>, cause: &str) {
        let ways = &mut *lock(&self.ways);
        systems.for_each(|system| self.end(ways, system, cause));
    }

    fn end(&self, ways: &mut Ways, system: u16, cause: &str) {
        ways.announce(system, ways.epoch(system), true);
        self.directory.lose(system, cause);
    }

    /// Acts on what is news in another machine's account of its own systems.
    pub fn hear(&self, from: &Link, mut lives: Vec<(u16, (Epoch, bool))>, cause: &str) {
        let ways = &mut *lock(&self.ways);
        lives.retain(|&(system, _)| ways.machines.get(usize::from(system)) == Some(&from.peer));
        let epochs = lives.iter().map(|&(system, (epoch, _))| (system, epoch));
        let back = Vec::from_iter(epochs.filter(|&(it, epoch)| epoch.is_after(ways.epoch(it))));
        self.admit(ways, &back, cause);
        for (system, (epoch, has_ended)) in lives {
            if has_ended && ways.standings[usize::from(system)] == (epoch, false) {
                self.end(ways, system, cause);
            }
        }
    }

    /// Whether a window still says of each system what it was told.
    pub fn agrees_with(&self, board: &Switchboard) -> bool {
        (0..).zip(&lock(&self.ways).standings).all(|(system, &told)| board.standing(system) == told)
    }

    /// Writes in a new window which life each system is in, with those inside in their next.
    pub fn prepare(&self, window: &Window, layout: Layout, charter: &Charter) {
        for (system, &(epoch, has_ended)) in (0..).zip(&lock(&self.ways).standings) {
            let is_new = charter.inside.contains(&system);
            let standing = if is_new { (epoch.next(), false) } else { (epoch, has_ended) };
            charter.set_standing(&**window, layout, system, standing);
        }
    }

    /// Has this machine's calls go to the next lives of systems that have been stopped, which are
    /// behind `board`. That is their old window, or one that was [prepared](Self::prepare).
    pub fn reopen(&self, board: &Arc<Switchboard>, systems: Range<u16>, cause: &str) {
        let ways = &mut *lock(&self.ways);
        let window = ways.window_of(systems.start).expect("it had a window");
        if !Arc::ptr_eq(&ways.boards[window], board) {
            ways.boards[window] = board.clone();
            let (_, taken, pool) = &self.pools[window];
            *lock(pool) = Pool::new(board, *taken);
            // They may have changed since it was prepared.
            let others = (0..).zip(&ways.standings).filter(|(system, _)| !systems.contains(system));
            others
                .for_each(|(system, &(epoch, has_ended))| board.announce(system, epoch, has_ended));
        }
        let epochs =
            Vec::from_iter(systems.clone().map(|system| (system, ways.epoch(system).next())));
        self.admit(ways, &epochs, cause);
        ways.proclaim(&ways.links, cause);
    }

    /// Has the host's calls go to the next life of a board on a serial line.
    pub fn reattach(&self, system: u16, epoch: Epoch, lanes: Lanes, cause: &str) {
        let ways = &mut *lock(&self.ways);
        ways.serials.insert(system, lanes);
        self.admit(ways, &[(system, epoch)], cause);
    }

    /// Opens fresh lanes to and from systems that are back, each in a later epoch.
    fn admit(&self, ways: &mut Ways, systems: &[(u16, Epoch)], cause: &str) {
        // All first, so that whoever hears of the loss finds the others ready too.
        systems.iter().for_each(|&(system, epoch)| ways.announce(system, epoch, false));
        for &(system, epoch) in systems {
            self.directory
                .rejoin(system, epoch, cause, &mut |caller, owner| ways.lane(caller, owner));
        }
        for (&(caller, owner), bridge) in &self.bridges {
            if systems.iter().any(|(system, _)| ways.ends(caller, owner).contains(system)) {
                let mut bridge = lock(bridge);
                *bridge = ways.bridge(caller, owner);
                bridge.open();
            }
        }
    }

    /// Has this machine's calls go to the systems of another, which has come back in a new epoch and
    /// on a new link.
    pub fn rejoin(&self, link: &Arc<Link>, systems: Range<u16>, epoch: Epoch) {
        let ways = &mut *lock(&self.ways);
        ways.links[usize::from(link.peer)] = link.clone();
        let epochs = Vec::from_iter(systems.map(|system| (system, epoch)));
        self.admit(ways, &epochs, "it has started afresh");
        ways.proclaim(std::slice::from_ref(link), "it has ended");
    }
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

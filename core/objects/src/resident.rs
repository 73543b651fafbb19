//! A plane that is there before any host, and stays when one goes.
//!
//! Its *home* is a universe of one plane, in which the firmware makes its own calls. Each session
//! of its line is a *visit*: the plane joins that host's universe too, with the same objects. When
//! the host has gone, the visit is still served for as long as a handle or a continuation leads to it.

use alloc::boxed::Box;
use alloc::format;
use alloc::vec::Vec;
use core::time::Duration;

use codelet_core::context::Site;

use crate::serial::{Answer, Line, LinkLoss, Session, Terms};
use crate::{
    CallError, Directory, Epoch, Inboxes, Owner, Plane, Published, Roster, Setup, SystemEntry, sys,
};

/// The calls in flight to each plane.
const QUEUE: u32 = 16;
/// The most planes that a pointer can name.
const MOST_PLANES: usize = 1 << 10;
/// More than the heap that a visit takes for itself, for each plane, and for each function.
const COSTS: [usize; 3] = [4 << 10, 256, 80];
/// The same for a route's cell, which is never freed, and which a later visit uses again.
const CELL: usize = 576;

/// A plane with objects of its own, and the board's end of a line to whichever host comes.
pub struct Resident {
    /// Its caller moves bytes in and out.
    pub line: Line,
    home: Owner,
    /// The visit of the host that is attached, and those of hosts that have gone.
    present: Option<Owner>,
    past: Vec<Owner>,
    /// The last region that this host has been told of.
    told_region: u32,
    /// The most routes that its visits have had at once.
    most_routes: usize,
    site: Site,
    bell: fn(),
}

impl Resident {
    /// `bell` rings when there is reason to [`serve`](Self::serve) or to transmit.
    pub fn new(site: Site, bell: fn()) -> Self {
        let planes = alloc::vec!["core/0".into()];
        let systems =
            alloc::vec![SystemEntry { name: "board".into(), planes, has_fixed_heaps: true }];
        let functions = site.image.functions.iter().map(|it| it.fingerprint).collect();
        let setup = Setup {
            roster: Roster { systems, slots: QUEUE, functions },
            system: 0,
            image: site.image,
            lane: &mut |_, _| unreachable!("its only plane is near"),
            bell: &mut |_| Box::new(bell),
            allocator: Box::new(|_, _| None),
        };
        // A host is system 0 too, in the first epoch, and their holds must be told apart.
        let mut home = Owner::new(only_plane(setup, &|_| Epoch::after(1)), site);
        home.outlive_universes();
        let line = Line::of_board(Box::new(bell));
        Self {
            line,
            home,
            present: None,
            past: Vec::new(),
            told_region: 0,
            most_routes: 0,
            site,
            bell,
        }
    }

    /// The plane, as the firmware's own calls reach it. The caller of `serve` must have entered it.
    pub fn plane(&self) -> &Plane {
        self.home.plane()
    }

    /// Keeps an object for good, under a name.
    pub fn publish<T: Published>(&mut self, name: &str, object: T) -> Result<T::Handle, CallError> {
        self.home.publish(name, object)
    }

    /// Whether a host is attached.
    pub fn is_attached(&self) -> bool {
        self.present.is_some()
    }

    /// Serves some of the calls that have come, and offers `write` what is to be sent. Returns
    /// whether there is more to do at once.
    pub fn serve(&mut self, now: Duration, write: impl FnMut(&[u8]) -> usize) -> bool {
        self.follow_line();
        let mut has_moved = self.home.poll();
        for visit in self.present.iter_mut().chain(&mut self.past) {
            has_moved |=
                self.home.lend(visit, |it| it.plane().directory().pump_awaited() | it.poll());
        }
        self.past.retain(|visit| !visit.is_deserted());
        if let Some(session) = self.line.session().filter(|_| self.present.is_some()) {
            let last = self.home.last_region(0);
            if core::mem::replace(&mut self.told_region, last) != last {
                session.send_letter(&Answer::Region(last)).expect("it needs no heap");
            }
        }
        self.line.transmit(now, write);
        self.follow_line();
        // What has gone out may have made room for more.
        has_moved |= self.line.session().and_then(Session::take_moved).is_some();
        for owner in [&mut self.home].into_iter().chain(&mut self.present).chain(&mut self.past) {
            owner.rest();
            has_moved |= owner.has_mail();
        }
        has_moved
    }

    fn follow_line(&mut self) {
        if let Some(cause) = self.line.take_loss() {
            self.end_visit(cause);
        }
        let Some(session) = self.line.session().filter(|_| self.present.is_none()) else { return };
        let Some(terms) = session.take_letter::<Terms>() else { return };
        let visit = terms.and_then(|terms| {
            self.told_region = terms.last_region;
            let kept: usize =
                self.past.iter().map(|it| it.plane().directory().routes().len()).sum();
            let spare_cells = self.most_routes.saturating_sub(kept);
            let inboxes = join(session, terms, spare_cells, (self.site, self.bell))?;
            self.most_routes = self.most_routes.max(kept + inboxes.plane.directory.routes().len());
            session.send_letter(&Answer::Welcome(self.site.image.hashes().collect()))?;
            Ok(self.home.for_visit(inboxes))
        });
        match visit {
            Ok(visit) => {
                self.home.last_region(self.told_region);
                self.present = Some(visit);
            }
            // With no room even for that, the host is left to give up.
            Err(error) => _ = session.send_letter(&Answer::Refusal(error)),
        }
    }

    fn end_visit(&mut self, cause: LinkLoss) {
        let Some(mut visit) = self.present.take() else { return };
        self.home.lend(&mut visit, |visit| {
            cut_off(visit.plane().directory(), |system| system == 0, &format!("{cause}"));
            visit.see_host_off();
        });
        self.past.push(visit);
        self.home.tell_of_loss(cause);
    }
}

impl Drop for Resident {
    /// A handle may outlive it, and its calls must then fail rather than wait.
    fn drop(&mut self) {
        let owners = [&self.home].into_iter().chain(&self.present).chain(&self.past);
        owners.flat_map(|it| it.plane().directory().routes()).for_each(|route| route.close());
    }
}

fn only_plane(setup: Setup<'_>, epoch_of: &dyn Fn(u16) -> Epoch) -> Inboxes {
    Directory::in_epochs(setup, epoch_of).1.pop().expect("the system has a plane")
}

/// Joins a host's universe. Its terms are input.
fn join(
    session: &mut Session,
    terms: Terms,
    spare_cells: usize,
    (site, bell): (Site, fn()),
) -> Result<Inboxes, CallError> {
    let Terms { roster, system, epoch, .. } = terms;
    let planes: usize = roster.systems.iter().map(|it| it.planes.len()).sum();
    let is_sound = system != 0
        && roster.systems.get(usize::from(system)).is_some_and(|it| it.planes.len() == 1)
        && roster.systems.iter().all(|it| !it.planes.is_empty())
        && planes <= MOST_PLANES;
    if !is_sound {
        return Err(CallError::malformed());
    }
    let [own, plane, function] = COSTS;
    let cells = planes.saturating_sub(spare_cells);
    sys::admit(own + plane * planes + CELL * cells + function * roster.functions.len())?;
    let lanes = session.open_lanes(planes);
    let setup = Setup {
        // A pipe has credit of its own, so this need not be the host's number.
        roster: Roster { slots: QUEUE, ..roster },
        system,
        image: site.image,
        lane: &mut |caller, owner| if caller == 0 { lanes.paced(owner) } else { lanes.to(owner) },
        bell: &mut |_| Box::new(bell),
        allocator: Box::new(|_, _| None),
    };
    let inboxes =
        only_plane(setup, &|other| if other == system { epoch } else { Epoch::default() });
    let is_beyond = |other| other != 0 && other != system;
    cut_off(&inboxes.plane.directory, is_beyond, "a board on a serial line reaches only its host");
    Ok(inboxes)
}

/// Fails the calls to some systems, now and from now on.
fn cut_off(directory: &Directory, is_lost: impl Fn(u16) -> bool, cause: &str) {
    let routes = directory.routes().iter().zip(directory.roster().homes());
    for (route, _) in routes.filter(|&(_, system)| is_lost(system)) {
        route.lose(route.epoch(), cause);
    }
}

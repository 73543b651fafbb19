//! The ranks of an MPI job as the machines of a universe. Rank 0 is the host.

#[allow(unsafe_code)]
mod mpi;

use std::sync::atomic::{AtomicBool, AtomicU16, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use ::mpi::topology::Communicator;
use codelet_core::kernel::Image;

use self::mpi::Ranks;
use super::parley::{self, Parley, Recruit, Terms};
use super::{Machine, Mesh};
use crate::log::{self, Level, log};
use crate::net::{Wanted, enrolled};
use crate::placement::usable_cores;
use crate::universe::Parts;
use crate::{Error, Placement, Universe};

/// A rank that has died is noticed by the launcher, so this is only for one that is frozen.
const SILENCE: Duration = Duration::from_secs(4);

static JOB: OnceLock<Result<Ranks, String>> = OnceLock::new();
/// How many universes the job has begun. Each has its own tag, so none hears what another left.
static UNIVERSES: AtomicU16 = AtomicU16::new(0);
/// Whether the ranks are in a universe, or one has been lost. They cannot then end in good order.
static IS_ENGAGED: AtomicBool = AtomicBool::new(false);

/// Marks the ranks as engaged until it is dropped, with the universe.
pub struct Engagement(Option<Arc<super::Abroad>>);

impl Drop for Engagement {
    fn drop(&mut self) {
        IS_ENGAGED.store(self.0.as_ref().is_some_and(|it| it.has_lost.load(Relaxed)), Relaxed);
    }
}

/// At rank 0, starts a universe with every rank of the job. The others serve each universe that
/// rank 0 starts, and then end with it.
pub fn call_ranks(image: &'static Image, placement: Placement) -> Result<Universe, Error> {
    let ranks = JOB.get_or_init(|| Ranks::of_job(end_job)).clone().map_err(Error::Placement)?;
    if ranks.own > 0 {
        log::speak_as(name(ranks.own).to_string());
        IS_ENGAGED.store(true, Relaxed);
        while serve(ranks, UNIVERSES.fetch_add(1, Relaxed), image) {}
        IS_ENGAGED.store(false, Relaxed);
        std::process::exit(0);
    }
    if IS_ENGAGED.swap(true, Relaxed) {
        return Err(Error::Placement("the ranks are in another universe, or one is lost".into()));
    }
    let mut engagement = Engagement(None);
    let mut universe = lead(ranks, || UNIVERSES.fetch_add(1, Relaxed), image, placement)?;
    engagement.0 = Some(universe.runtime.abroad().clone());
    universe.engagement = Some(engagement);
    Ok(universe)
}

extern "C" fn end_job() {
    let Some(&Ok(ranks)) = JOB.get() else { return };
    if IS_ENGAGED.load(Relaxed) {
        // The launcher ends the rest of a job when one rank has gone without a word.
        return;
    }
    if ranks.own == 0 {
        dismiss(ranks, UNIVERSES.load(Relaxed));
    }
    ranks.finalize();
}

fn name(rank: usize) -> Arc<str> {
    format!("rank{rank}").into()
}

/// Tells the other ranks that no universe follows.
fn dismiss(ranks: Ranks, tag: u16) {
    (1..ranks.count).for_each(|rank| drop(ranks.wire(rank, tag)));
}

/// Unless it says otherwise, the ranks on one machine share its cores.
fn with_threads(placement: Placement, ranks: Ranks) -> Placement {
    // The launcher may have bound this rank to some of the cores that it has itself.
    let given = rustix::thread::sched_getaffinity(rustix::process::getppid());
    let share = given.map_or(1, |cores| cores.count() as usize / ranks.neighbours);
    placement.or_threads(usable_cores().min(share.max(1)))
}

fn lead(
    ranks: Ranks,
    tag: impl FnOnce() -> u16,
    image: &'static Image,
    placement: Placement,
) -> Result<Universe, Error> {
    let terms = Terms {
        placement: placement.units_text(),
        ..Terms::new(image, &placement, SILENCE, false)
    };
    // Rank 0 builds any firmware first, and the others find it fresh.
    let (parts, tag) = (Parts::load(image, with_threads(placement, ranks))?, tag());
    let recruit = |rank| {
        let terms = Terms { machine: rank as Machine, name: name(rank), ..terms.clone() };
        Recruit::new(Parley::new(ranks.wire(rank, tag)), terms)
    };
    let recruits = (1..ranks.count).map(recruit).collect::<Result<_, _>>()?;
    parley::lead(parts, &Terms { name: name(0), ..terms }, recruits, Vec::new())
}

/// Serves one universe, and returns whether rank 0 had one.
fn serve(ranks: Ranks, tag: u16, image: &'static Image) -> bool {
    let mut host = Parley::new(ranks.wire(0, tag));
    // The program may take any time before its next.
    let Ok(terms) = host.hear::<Terms>(Duration::from_secs(u32::MAX.into())) else { return false };
    let image = enrolled()
        .into_iter()
        .find(|it| Wanted::of(it).identity == terms.identity)
        .unwrap_or(image);
    let placement = Placement::of_units(&terms.placement).map(|it| with_threads(it, ranks));
    let connect = |mesh: &Arc<Mesh>, _: &_| {
        for link in mesh.links().skip(1).filter(|link| link.peer != mesh.own) {
            Parley::new(ranks.wire(link.peer.into(), tag)).open(&link, 0);
        }
        Ok(())
    };
    match parley::follow(image, (host, terms), placement, connect) {
        Ok(Some(universe)) if universe.runtime.abroad().has_lost.load(Relaxed) => ranks.abort(),
        Ok(_) => {}
        Err(cause) => log(Level::Debug, None, format_args!("the universe did not start: {cause}")),
    }
    true
}

impl Universe {
    /// For a program that uses MPI itself: forms a universe of a communicator's ranks, each with the
    /// units of `placement`. Every rank calls this. Rank 0 runs `program` and gets its result, and
    /// the others serve until that returns, and get `None`.
    ///
    /// MPI must have been started with `Threading::Multiple`.
    pub fn with_communicator<T>(
        image: &'static Image,
        placement: Placement,
        communicator: &impl Communicator,
        program: impl FnOnce(&Universe) -> T,
    ) -> Result<Option<T>, Error> {
        let ranks = Ranks::of(communicator).map_err(Error::Placement)?;
        let outcome = if ranks.own == 0 {
            let mut has_begun = false;
            let universe = lead(ranks, || (has_begun = true, 0).1, image, placement);
            if !has_begun {
                dismiss(ranks, 0);
            }
            universe.map(|universe| Some(program(&universe)))
        } else {
            (serve(ranks, 0, image), Ok(None)).1
        };
        // SAFETY: the universe has closed, and its wires have gone with its links.
        #[allow(unsafe_code)]
        unsafe {
            ranks.free()
        };
        outcome
    }
}

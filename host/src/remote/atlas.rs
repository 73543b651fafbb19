//! What each machine knows of the others.

use std::ops::Range;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use codelet_objects::{Epoch, SystemEntry};
use serde::{Deserialize, Serialize};

use super::{Machine, Mesh};
use crate::Error;

/// What a machine's placement makes of it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Profile {
    pub name: Arc<str>,
    pub systems: Vec<SystemEntry>,
    /// Its planes, which are also its units.
    pub planes: Vec<Arc<str>>,
    /// Whether its first plane is no unit, because it has no threads.
    pub has_idle_first: bool,
    /// Every name that a task can be pinned to there.
    pub places: Vec<String>,
    /// The most calls in flight to a plane that the program and its boards allow.
    pub queue: u32,
}

impl Profile {
    pub fn units(&self) -> usize {
        self.planes.len() - usize::from(self.has_idle_first)
    }
}

/// What a machine can run, once its arrays have started.
#[derive(Clone, Serialize, Deserialize)]
pub struct Abilities {
    /// For each function of the host's image.
    pub functions: Vec<bool>,
    pub task_memory: Option<usize>,
    pub largest_task: Option<u64>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Atlas {
    /// The host first.
    pub machines: Vec<Profile>,
}

impl Atlas {
    pub fn new(machines: Vec<Profile>) -> Result<Self, Error> {
        /// A plane's number has 16 bits, and a few are kept back.
        const MOST_PLANES: usize = 65_000;
        match machines.iter().map(|machine| machine.planes.len()).sum() {
            ..=MOST_PLANES => Ok(Self { machines }),
            planes => Err(Error::Placement(format!(
                "it has {planes} units, and the most is {MOST_PLANES}"
            ))),
        }
    }

    fn range(&self, machine: Machine, count: impl Fn(&Profile) -> usize) -> Range<usize> {
        let start = self.machines[..machine.into()].iter().map(&count).sum();
        start..start + count(&self.machines[usize::from(machine)])
    }

    pub fn systems_of(&self, machine: Machine) -> Range<u16> {
        let Range { start, end } = self.range(machine, |profile| profile.systems.len());
        start as u16..end as u16
    }

    pub fn planes_of(&self, machine: Machine) -> Range<usize> {
        self.range(machine, |profile| profile.planes.len())
    }

    /// Each system's machine, in order.
    pub fn homes(&self) -> impl Iterator<Item = Machine> {
        self.machines.iter().zip(0..).flat_map(|(it, index)| it.systems.iter().map(move |_| index))
    }

    /// The machines that have units.
    pub fn workers(&self) -> impl Iterator<Item = Machine> {
        self.machines.iter().zip(0..).filter(|(it, _)| it.units() > 0).map(|(_, index)| index)
    }

    /// The machines that have a unit, subsystem or kind of this name, or are so named.
    pub fn with_place(&self, place: &str) -> impl Iterator<Item = Machine> {
        let has_it = move |it: &Profile| it.places.iter().any(|known| known == place);
        self.machines.iter().zip(0..).filter(move |(it, _)| has_it(it)).map(|(_, index)| index)
    }
}

/// The first epoch of the systems of a machine that has joined in its link's epoch. Those between are
/// for its arrays' restarts.
pub fn birth(epoch: u32) -> Epoch {
    Epoch::after(epoch << 16)
}

/// A runtime's ties to the other machines of its universe.
pub struct Abroad {
    pub mesh: Arc<Mesh>,
    pub atlas: Atlas,
    /// The fingerprints of the host's image.
    pub functions: Vec<u64>,
    /// Each system's epoch when this machine joined.
    pub births: Vec<Epoch>,
    /// At the host, each machine's.
    pub abilities: OnceLock<Vec<Abilities>>,
    /// How long a machine may be silent before it is taken for dead.
    pub silence: Duration,
    /// Whether the machines are nodes, rather than ranks. Each then listens to every other for that,
    /// and the universe can go on without one.
    pub is_lab: bool,
    /// The most bytes of copies that each machine keeps for reading.
    pub cache: u64,
    /// Whether the host has lost a machine, or this machine the host.
    pub has_lost: AtomicBool,
    /// At the host: sets about getting a lost machine back.
    pub on_loss: OnceLock<Box<dyn Fn(Machine) + Send + Sync>>,
}

impl Abroad {
    pub fn can_run(&self, machine: Machine, function: usize) -> bool {
        self.abilities_of(machine).is_some_and(|it| it.functions.get(function) == Some(&true))
    }

    pub fn abilities_of(&self, machine: Machine) -> Option<&Abilities> {
        self.abilities.get()?.get(usize::from(machine))
    }
}

//! The part of a placement that is about other machines.

use std::path::Path;

use serde::{Deserialize, Serialize};

use super::{Communication, Placement};
use crate::Error;
use crate::net::Machines;

pub const CACHE: u64 = 1 << 30;

/// The machines of a universe other than the host.
#[derive(Clone, Debug)]
pub enum Others {
    None,
    /// Those of a machine file, and how that was named.
    Nodes(String, Machines),
    #[cfg(feature = "mpi")]
    Ranks,
}

/// What the program sets for every machine.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Settings {
    queue: u32,
    steal_threshold: usize,
    communication: Option<Communication>,
    pub cache: u64,
}

impl Placement {
    /// Sets how many bytes of other machines' data each machine keeps, so as to read them again. It
    /// is 1 GiB by default.
    #[must_use]
    pub fn with_cache(self, cache: u64) -> Self {
        Self { cache, ..self }
    }

    /// The placement of a machine file, if `text` names one rather than a list.
    pub(super) fn of_machine_file(text: &str) -> Option<Result<Self, Error>> {
        let name = text.trim();
        // A board file has a count after it, and a list may end with an image.
        let is_file = name.to_ascii_lowercase().ends_with(".toml")
            && (Path::new(name).is_file() || !name.contains([',', '=']));
        is_file.then(|| {
            let mut own = Self::of_threads(0);
            let machines = Machines::read(Path::new(name), |on| {
                own = Self::of_units(on).map_err(|cause| cause.to_string())?;
                Ok(())
            })?;
            Ok(Self { others: Others::Nodes(name.into(), machines), ..own })
        })
    }

    /// Reads a list of one machine's units, which may be empty.
    pub(crate) fn of_units(text: &str) -> Result<Self, Error> {
        let placement = if text.is_empty() { Self::of_threads(0) } else { Self::of_list(text)? };
        placement.serials.refuse_abroad().map_err(Error::Placement)?;
        match placement.others {
            Others::None => Ok(placement),
            _ => Err(Error::Placement("one machine's units cannot be `mpi`".into())),
        }
    }

    /// Whether it is a machine file's, whose nodes choose their own images.
    pub(super) fn has_nodes(&self) -> bool {
        matches!(self.others, Others::Nodes(..))
    }

    pub(super) fn node_with_no_image(&self) -> Option<&str> {
        let Others::Nodes(_, machines) = &self.others else { return None };
        machines.nodes.iter().find(|node| node.image.is_none()).map(|node| &*node.name)
    }

    /// Takes the entry `mpi`.
    pub(super) fn add_ranks(&mut self, is_bare: bool) -> Result<(), String> {
        if !is_bare {
            return Err("`mpi` takes no count or image: `mpirun -n` says how many ranks".into());
        }
        #[cfg(feature = "mpi")]
        return (self.others = Others::Ranks, Ok(())).1;
        #[cfg(not(feature = "mpi"))]
        Err("this program was built without MPI: build it with `--features mpi`".into())
    }

    /// Gives it so many threads, if it has no units.
    #[cfg(feature = "mpi")]
    pub(crate) fn or_threads(self, threads: usize) -> Self {
        let is_empty = self.threads == 0 && self.arrays.is_empty();
        if is_empty { Self { threads: threads.min(super::MAX_THREADS), ..self } } else { self }
    }

    pub(crate) fn settings(&self) -> Settings {
        let Self { queue, steal_threshold, communication, cache, .. } = *self;
        Settings { queue, steal_threshold, communication, cache }
    }

    /// Makes these the units of another machine, whose name theirs start with.
    pub(crate) fn on_machine(mut self, name: &str, settings: Settings) -> Self {
        let (Settings { queue, steal_threshold, communication, cache }, machine) =
            (settings, format!("{name}/"));
        self.arrays.iter_mut().for_each(|array| array.machine.clone_from(&machine));
        Self { steal_threshold, communication, cache, machine, ..self }.with_queue(queue)
    }
}

//! Where a universe's units are: the `--on` option.

mod machines;

use std::fmt;
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use codelet_core::window::MAX_UNITS;
use embedded_hal::digital::OutputPin;

pub use machines::{Others, Settings};

use crate::Error;
use crate::array::{Array, Kind, Pin};
use crate::serial::Serials;

const MAX_THREADS: usize = 256;
const MAX_ARRAYS: usize = 16;
const QUEUE: u32 = 256;

/// Where a universe's units are: a comma-separated list of `KIND:COUNT[=IMAGE]`, such as
/// `threads:2,process:2,qemu-riscv64:4`, or a machine file. With `mpi` in the list, the rest is each
/// rank's. `serial:PORT` attaches to firmware that is running. The default is one thread for each usable core.
#[derive(Clone, Debug)]
pub struct Placement {
    pub(crate) threads: usize,
    pub(crate) arrays: Vec<Array>,
    pub(crate) serials: Serials,
    pub(crate) queue: u32,
    pub(crate) steal_threshold: usize,
    pub(crate) communication: Option<Communication>,
    pub(crate) others: Others,
    cache: u64,
    /// What its units' names start with. It is empty at the host.
    pub(crate) machine: String,
}

/// Who follows communication tasks to their ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Communication {
    /// The manager checks each in its turn, and puts an unfinished one back at the tail of its
    /// queue. It takes no other thread, but a thread's manager checks nothing during a task.
    Manager,
    /// A proxy thread polls them, and releases their dependants.
    Proxy,
}

/// How many cores this process may use, by its affinity mask and its cgroup.
pub fn usable_cores() -> usize {
    std::thread::available_parallelism().map_or(1, NonZero::get)
}

impl Default for Placement {
    fn default() -> Self {
        Self::of_threads(usable_cores().min(MAX_THREADS))
    }
}

impl Placement {
    /// Sets how many calls each address space may have in flight to each plane. It is rounded up to
    /// a power of two from 2 to 4096, and is 256 by default. The least `queue` of any machine's boards
    /// is a limit on it.
    #[must_use]
    pub fn with_queue(self, calls: u32) -> Self {
        let most = self.arrays.iter().map(|array| array.kind.queue).fold(4096, u32::min);
        Self { queue: calls.clamp(2, most).next_power_of_two(), ..self }
    }

    /// Has each manager steal while it has fewer ready tasks than this for each idle unit. At the
    /// default of 1 it steals when it has nothing to run, and at 0 never.
    #[must_use]
    pub fn with_steal_threshold(self, steal_threshold: usize) -> Self {
        Self { steal_threshold, ..self }
    }

    /// Sets who follows communication tasks. By default an array's manager moves its buffers, and a
    /// proxy polls the tasks of [`Graph::communicate`](crate::Graph::communicate).
    #[must_use]
    pub fn with_communication(self, mode: Communication) -> Self {
        Self { communication: Some(mode), ..self }
    }

    /// Has the host ring the remote core of this `board` with a rising edge of a pin, rather than
    /// through the register that its file gives.
    pub fn with_doorbell(
        mut self,
        board: &str,
        pin: impl OutputPin + Send + 'static,
    ) -> Result<Self, Error> {
        let is_remote = |kind: &Kind| kind.board().is_ok_and(|board| board.remoteproc.is_some());
        let array = self.arrays.iter_mut().find(|it| it.kind.name == board && is_remote(&it.kind));
        let lack = || Error::Placement(format!("the placement has no remote core named {board:?}"));
        Arc::make_mut(&mut array.ok_or_else(lack)?.kind).pin = Some(Pin::new(pin));
        Ok(self)
    }

    /// Sets how long a serial line may be silent before both ends give the link up. It is 5 s by default.
    #[must_use]
    pub fn with_serial_patience(mut self, patience: Duration) -> Self {
        self.serials.patience = patience;
        self
    }

    /// For the tool: has processes run another program. Threads cannot, so they become processes.
    #[doc(hidden)]
    pub fn for_program(mut self, program: &Path) -> Result<Self, Error> {
        // A rank with no units would take threads.
        let least = usize::from(self.entries() == 0 && !self.has_nodes());
        if let threads @ 1.. = std::mem::take(&mut self.threads).max(least) {
            self.add(&format!("process:{}", threads.min(MAX_UNITS))).map_err(Error::Placement)?;
        }
        for array in self.arrays.iter_mut().filter(|array| array.kind.is_process()) {
            array.image.get_or_insert_with(|| program.into());
        }
        Ok(self)
    }

    /// For the tool: has boards run this firmware. With no other units, each machine but a node has
    /// one core of `board`.
    #[doc(hidden)]
    pub fn for_firmware(mut self, firmware: &Path, board: &str) -> Result<Self, Error> {
        if let Some(node) = self.node_with_no_image() {
            return Err(Error::Placement(format!(
                "{firmware:?} is firmware, which names no program for the node {node} to run: give \
                 that an `image` in the machine file"
            )));
        }
        if self.entries() == 0 && (self.threads > 0 || !self.has_nodes()) {
            self.threads = 0;
            self.add(&format!("{board}:1")).map_err(Error::Placement)?;
        }
        let is_idle = |array: &Array| array.kind.is_process() && array.image.is_none();
        if self.threads > 0 || self.arrays.iter().any(is_idle) {
            let advice =
                "name only boards, or give a process its own program, as in `process:2=FILE`";
            return Err(Error::Placement(format!("{firmware:?} is firmware: {advice}")));
        }
        self.arrays
            .iter_mut()
            .for_each(|array| _ = array.image.get_or_insert_with(|| firmware.into()));
        Ok(self)
    }

    /// The first image that it names.
    #[doc(hidden)]
    pub fn image(&self) -> Option<&Path> {
        self.arrays.iter().find_map(|array| array.image.as_deref())
    }

    fn of_threads(threads: usize) -> Self {
        Self {
            threads,
            arrays: Vec::new(),
            serials: Serials::default(),
            queue: QUEUE,
            steal_threshold: 1,
            communication: None,
            others: Others::None,
            cache: machines::CACHE,
            machine: String::new(),
        }
    }

    /// The host's planes. It has one even if it is given no threads.
    pub(crate) fn thread_names(&self) -> impl Iterator<Item = String> + use<> {
        let kind = if self.threads > 0 { "threads" } else { "host" };
        let kind = format!("{}{kind}", self.machine);
        (0..self.threads.max(1)).map(move |thread| format!("{kind}/{thread}"))
    }

    /// How many it has other than threads.
    fn entries(&self) -> usize {
        self.arrays.len() + self.serials.devices.len()
    }

    fn add(&mut self, entry: &str) -> Result<(), String> {
        match entry.split_once(':').unwrap_or((entry, "")) {
            (kind, port) if kind.trim() == "serial" => self.serials.devices.push(port.parse()?),
            _ => self.add_units(entry)?,
        }
        if self.threads > MAX_THREADS || self.entries() > MAX_ARRAYS {
            return Err(format!(
                "the most is {MAX_THREADS} threads and {MAX_ARRAYS} other entries"
            ));
        }
        if matches!(self.others, Others::None) { Ok(()) } else { self.serials.refuse_abroad() }
    }

    fn add_units(&mut self, entry: &str) -> Result<(), String> {
        let (units, image) = match entry.split_once('=') {
            Some((units, image)) => (units, Some(PathBuf::from(image.trim()))),
            None => (entry, None),
        };
        let (kind, count) = units.rsplit_once(':').unwrap_or((units, ""));
        let kind = kind.trim();
        if kind == "mpi" {
            return self.add_ranks(entry.trim() == kind);
        }
        if count.is_empty() && kind.to_ascii_lowercase().ends_with(".toml") {
            return Err("a board file takes a count, and a machine file stands alone: its `on` gives the host's units".into());
        }
        let count = |most: usize| {
            let count = count.trim().parse().ok().filter(|count| (1..=most).contains(count));
            count.ok_or_else(|| match most {
                1 => format!("`{kind}` has one core: write `{kind}:1`"),
                _ => format!("`{kind}` takes a count from 1 to {most}, as in `{kind}:2`"),
            })
        };
        if kind == "threads" {
            self.threads += count(MAX_THREADS)?;
            if image.is_some() {
                return Err("threads run this program itself, and take no image".into());
            }
        } else {
            let kind = Arc::new(Kind::find(kind)?);
            let same = self.arrays.iter().filter(|array| array.kind.name == kind.name);
            let first = same.map(|array| array.units).sum();
            self.queue = self.queue.min(kind.queue);
            self.arrays.push(Array {
                units: count(kind.cores)?,
                kind,
                first,
                image,
                machine: String::new(),
            });
        }
        Ok(())
    }

    fn of_list(text: &str) -> Result<Self, Error> {
        let mut placement = Self::of_threads(0);
        for entry in text.split(',') {
            let refusal = |cause| Error::Placement(format!("cannot place on {entry:?}: {cause}"));
            placement.add(entry).map_err(refusal)?;
        }
        Ok(placement)
    }

    /// The list of this machine's units.
    pub(crate) fn units_text(&self) -> String {
        let threads = (self.threads > 0).then(|| format!("threads:{}", self.threads));
        let arrays = self.arrays.iter().map(|Array { kind, units, image, .. }| match image {
            Some(image) => format!("{}:{units}={}", kind.written, image.display()),
            None => format!("{}:{units}", kind.written),
        });
        let serials = self.serials.devices.iter().map(|device| format!("serial:{device}"));
        threads.into_iter().chain(arrays).chain(serials).collect::<Vec<_>>().join(",")
    }
}

impl FromStr for Placement {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        Self::of_machine_file(text).unwrap_or_else(|| Self::of_list(text))
    }
}

impl fmt::Display for Placement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.others {
            Others::None => f.write_str(&self.units_text()),
            Others::Nodes(file, _) => f.write_str(file),
            #[cfg(feature = "mpi")]
            Others::Ranks => {
                f.write_str(format!("mpi,{}", self.units_text()).trim_end_matches(','))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::Placement;

    fn parse(text: &str) -> Result<String, String> {
        text.parse::<Placement>().map(|placement| placement.to_string()).map_err(|e| e.to_string())
    }

    #[test]
    fn reads_lists() {
        assert_eq!(parse("threads:2").unwrap(), "threads:2");
        assert_eq!(
            parse("qemu-riscv64:16=a:b.elf, threads:1 ,threads:2").unwrap(),
            "threads:3,qemu-riscv64:16=a:b.elf"
        );
    }

    #[test]
    fn reads_serial_ports_but_not_for_other_machines() {
        assert_eq!(
            parse("serial:/dev/by-path/0:1.0, threads:1, serial:a@b @9600").unwrap(),
            "threads:1,serial:/dev/by-path/0:1.0@115200,serial:a@b@9600"
        );
        let error = Placement::of_units("serial:/dev/ttyS0").unwrap_err().to_string();
        assert!(error.contains("cannot join a universe of several machines"), "{error}");
    }

    #[test]
    fn names_the_entry_at_fault() {
        let count = "`threads` takes a count from 1 to 256, as in `threads:2`";
        let kinds = "the kinds of unit are threads, process, mpi, and the boards that `codelet boards` lists";
        for (text, entry, cause) in [
            ("threads", "threads", count),
            ("threads:0", "threads:0", count),
            ("threads:-1", "threads:-1", count),
            ("threads:257", "threads:257", count),
            ("imx8mp", "imx8mp", "`imx8mp` has one core: write `imx8mp:1`"),
            ("threads:1,gpu:2", "gpu:2", kinds),
            ("threads:1,", "", kinds),
            ("threads:1=a", "threads:1=a", "threads run this program itself, and take no image"),
            (
                "threads:200,threads:57",
                "threads:57",
                "the most is 256 threads and 16 other entries",
            ),
            (
                "qemu-riscv64:17",
                "qemu-riscv64:17",
                "`qemu-riscv64` takes a count from 1 to 16, as in `qemu-riscv64:2`",
            ),
        ] {
            assert_eq!(parse(text).unwrap_err(), format!("cannot place on {entry:?}: {cause}"));
        }
    }
}

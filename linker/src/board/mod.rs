//! A board is data: one TOML file, which is built in or the user's own.

mod file;
mod script;

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::Path;

use bytesize::ByteSize;
use serde::Deserialize;

use crate::document::Document;

macro_rules! built_in {
    ($($name:literal),*) => {
        [$(($name, include_str!(concat!("../../boards/", $name, ".toml")))),*]
    };
}

/// Each built-in board's name and file. The first with a target is that target's default.
pub const BUILT_IN: [(&str, &str); 7] = built_in![
    "qemu-riscv64",
    "qemu-riscv32",
    "qemu-icicle",
    "qemu-cortex-m7",
    "qemu-cortex-m4",
    "qemu-cortex-m0",
    "imx8mp"
];

/// The device-tree fragment of each built-in board that Linux starts.
pub const DEVICE_TREES: [(&str, &str); 1] = [("imx8mp", include_str!("../../boards/imx8mp.dtsi"))];

/// The variable that names the board for a build or a test that Cargo starts.
pub const VARIABLE: &str = "CODELET_BOARD";

/// What a board file describes: units behind a window.
#[derive(Clone, Debug)]
pub struct Description {
    /// What its units' names start with.
    pub name: String,
    /// A line for a list.
    pub about: String,
    /// The most units.
    pub cores: u64,
    /// The bytes of the window, the only memory that the host maps.
    pub window: u64,
    /// Those of them that are for tasks' buffers.
    pub buffer_memory: u64,
    /// The bytes of each unit's local memory, or 0.
    pub local_memory: u64,
    /// The most calls in flight to a plane that its memory allows.
    pub queue: u32,
    /// `None` if the units are processes.
    pub board: Option<Board>,
}

/// What firmware is built for, and how it is started.
#[derive(Clone, Debug)]
pub struct Board {
    /// Rust's name for the target.
    pub target: String,
    /// What follows from that.
    pub architecture: Architecture,
    /// The cores that have a stack.
    pub cores: u64,
    /// The ticks in a second of the machine timer or of SysTick.
    pub clock: u64,
    /// The interrupts in a Cortex-M's vector table.
    pub interrupts: u64,
    /// The bytes of each core's stack.
    pub stack: u64,
    /// `ram`, `window`, perhaps `flash` and `vectors`, and any others.
    pub memory: BTreeMap<String, Region>,
    /// How each side interrupts the other.
    pub doorbell: Doorbell,
    /// How QEMU starts it, if it is emulated.
    pub qemu: Option<Qemu>,
    /// How Linux starts it, if it is on the host's chip.
    pub remoteproc: Option<Remoteproc>,
    /// probe-rs's name for the chip.
    pub chip: Option<String>,
}

/// A family of targets.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Architecture {
    /// Harts in machine mode.
    RiscV {
        /// Whether addresses have 64 bits.
        is_wide: bool,
        /// Their devices.
        harts: Harts,
    },
    /// One ARMv6-M or ARMv7-M core.
    CortexM,
}

/// The `[riscv]` table.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
pub struct Harts {
    /// The address of the core-local interruptor.
    pub clint: u64,
    /// The hart that is unit 0.
    #[serde(default)]
    pub first_hart: u16,
    /// Whether `rdtime` works in machine mode. It is quicker than the timer's register.
    #[serde(default)]
    pub has_rdtime: bool,
}

/// Some memory, at the address where the board's cores see it.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Region {
    /// Its first byte.
    pub origin: u64,
    /// Its length.
    pub size: ByteSize,
}

impl Region {
    /// Its addresses.
    pub fn range(self) -> Range<u64> {
        self.origin..self.origin.saturating_add(self.size.0)
    }
}

/// A 32-bit store to a device.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Store {
    /// The register.
    pub address: u64,
    /// What is stored.
    pub value: u32,
}

/// The `[doorbell]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Doorbell {
    /// What the firmware does once, at its start.
    #[serde(default)]
    pub setup: Vec<Store>,
    /// How the firmware rings the host, unless that is with a pin.
    pub host: Option<Store>,
    /// How the host rings the first core, unless that is with a pin. Each other's register is 4
    /// bytes further on.
    pub core: Option<Store>,
    /// The interrupt that this raises on a Cortex-M.
    #[serde(default)]
    pub interrupt: u8,
    /// What that interrupt's handler does to end it.
    #[serde(default)]
    pub clear: Vec<Store>,
}

/// The `[qemu]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Qemu {
    /// The emulator.
    pub program: String,
    /// The command that installs it.
    pub install: String,
    /// Those that choose the machine and load `{image}` on `{cores}` cores.
    pub arguments: String,
    /// The machine's main memory, in which the window lies.
    pub ram: Region,
}

/// The `[remoteproc]` table. Its addresses, and that of the doorbell's `core`, are Linux's.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Remoteproc {
    /// The processor's `name` in sysfs, or its directory's.
    pub name: String,
    /// Where the window is, if that is not where the core sees it.
    pub window: Option<u64>,
    /// What the host does before each start.
    #[serde(default)]
    pub setup: Vec<Store>,
    /// What it does to end the interrupt by which the core rings.
    #[serde(default)]
    pub clear: Vec<Store>,
}

impl Description {
    /// The one that has this name, if it is built in.
    pub fn built_in(name: &str) -> Option<Self> {
        if name == "process" {
            return Some(Self {
                name: name.into(),
                about: "child processes".into(),
                cores: file::MOST_CORES,
                window: 3 << 30,
                buffer_memory: 1 << 30,
                local_memory: 0,
                queue: file::LONGEST_QUEUE,
                board: None,
            });
        }
        let (_, text) = BUILT_IN.into_iter().find(|&(known, _)| known == name)?;
        let described = Document::read(text.as_bytes()).and_then(|it| file::parse(name, &it));
        Some(described.expect("a built-in board is sound"))
    }

    /// The built-in boards.
    pub fn all() -> impl Iterator<Item = Self> {
        BUILT_IN.into_iter().filter_map(|(name, _)| Self::built_in(name))
    }

    /// The one that a user names: it is built in, a file, or in `boards/`.
    pub fn find(name: &str) -> Result<Self, String> {
        if let Some(description) = Self::built_in(name) {
            return Ok(description);
        }
        let is_path = name.to_ascii_lowercase().ends_with(".toml");
        let path = if is_path { name.into() } else { format!("boards/{name}.toml") };
        if !is_path && !Path::new(&path).is_file() {
            return Err("the kinds of unit are threads, process, mpi, and the boards that \
                        `codelet boards` lists"
                .into());
        }
        file::read(Path::new(&path)).map_err(|cause| format!("{path}: {cause}"))
    }
}

impl Board {
    /// The only memory that the host maps.
    pub fn window(&self) -> Region {
        self.memory["window"]
    }
}

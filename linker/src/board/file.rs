//! Reading and checking a board file.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::{Range, RangeInclusive};
use std::path::Path;

use bytesize::ByteSize;
use serde::Deserialize;
use toml::Spanned;

use super::{
    Architecture, BUILT_IN, Board, Description, Doorbell, Harts, Qemu, Region, Remoteproc, Store,
};
use crate::document::Document;

pub const MOST_CORES: u64 = 16;
pub const LONGEST_QUEUE: u32 = 4096;

const LEAST_MEMORY: u64 = 4 << 10;
const MOST_LOCAL: u64 = 8 << 20;
/// Those of a 64-bit processor.
const MOST_ADDRESSES: u64 = 1 << 56;
/// What memories are aligned to, and sizes rounded down to: a line of the window.
const ALIGN: u64 = 128;

/// A key that is left out has its base's value. So has each memory; any other table is whole.
#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct Keys {
    #[serde(rename = "format")]
    _format: u32,
    base: Option<Spanned<String>>,
    about: Option<String>,
    buffer_memory: Option<Spanned<ByteSize>>,
    local_memory: Option<Spanned<ByteSize>>,
    queue: Option<Spanned<u64>>,
    target: Option<Spanned<String>>,
    cores: Option<Spanned<u64>>,
    clock: Option<Spanned<u64>>,
    interrupts: Option<Spanned<u64>>,
    stack: Option<Spanned<ByteSize>>,
    chip: Option<String>,
    #[serde(default)]
    memory: BTreeMap<String, Spanned<Region>>,
    riscv: Option<Harts>,
    doorbell: Option<Spanned<Doorbell>>,
    qemu: Option<Spanned<Qemu>>,
    remoteproc: Option<Spanned<Remoteproc>>,
}

/// What is wrong, and where in the file.
struct Mistake(Range<usize>, String);

fn at<T>(value: &Spanned<T>, cause: impl Display) -> Mistake {
    near(Some(value), cause)
}

/// For a value that may be the base's, and so on no line but the first.
fn near<T>(value: Option<&Spanned<T>>, cause: impl Display) -> Mistake {
    Mistake(value.map(Spanned::span).unwrap_or_default(), cause.to_string())
}

fn needed<T>(key: &str, value: Option<T>) -> Result<T, Mistake> {
    value.ok_or_else(|| Mistake(0..0, format!("missing field `{key}`, which no `base` gives")))
}

fn number(
    key: &str,
    value: &Option<Spanned<u64>>,
    range: RangeInclusive<u64>,
) -> Result<Option<u64>, Mistake> {
    match value {
        Some(value) if !range.contains(value.get_ref()) => {
            Err(at(value, format_args!("`{key}` is from {} to {}", range.start(), range.end())))
        }
        _ => Ok(value.as_ref().map(|value| *value.get_ref())),
    }
}

fn size(
    key: &str,
    value: &Option<Spanned<ByteSize>>,
    inherited: Option<u64>,
    range: RangeInclusive<u64>,
) -> Result<Option<u64>, Mistake> {
    match value.as_ref().map(|value| value.get_ref().0).or(inherited) {
        Some(bytes) if !range.contains(&bytes) => {
            let [least, most] = [*range.start(), *range.end()].map(ByteSize);
            Err(near(value.as_ref(), format_args!("`{key}` is from {least} to {most}")))
        }
        bytes => Ok(bytes.map(|bytes| bytes / ALIGN * ALIGN)),
    }
}

pub fn read(path: &Path) -> Result<Description, String> {
    let name = path.file_stem().unwrap_or_default().to_string_lossy();
    if name == "threads" || name == "host" {
        return Err(format!("a board cannot be named `{name}`"));
    }
    parse(&name, &Document::open(path)?)
}

pub fn parse(name: &str, document: &Document) -> Result<Description, String> {
    document.check_format()?;
    let described = document.parse::<Keys>()?.describe(name);
    described.map_err(|Mistake(span, cause)| document.blame(span, cause))
}

impl Keys {
    fn describe(self, name: &str) -> Result<Description, Mistake> {
        let find = |base: &Spanned<String>| {
            let boards = BUILT_IN.map(|(name, _)| name).join(", ");
            let unknown = || at(base, format_args!("`base` is one of process, {boards}"));
            Description::built_in(base.get_ref()).ok_or_else(unknown)
        };
        let base = self.base.as_ref().map(find).transpose()?;
        let base = base.as_ref();
        let (board, cores, window, most_local) = match base {
            Some(base @ Description { board: None, .. }) => {
                self.refuse_hardware()?;
                (None, base.cores, base.window, MOST_LOCAL)
            }
            _ => {
                let board = self.board(base.and_then(|base| base.board.as_ref()))?;
                let (cores, window) = (board.cores, board.window().size.0);
                let most_local = MOST_LOCAL.min(board.memory["ram"].size.0 / cores / 3);
                (Some(board), cores, window, most_local)
            }
        };
        // The rest of the window is for mailboxes and calls.
        let buffers = LEAST_MEMORY..=window / 8 * 7;
        let inherited = base.filter(|base| base.window == window).map(|base| base.buffer_memory);
        let buffer_memory = size("buffer-memory", &self.buffer_memory, inherited, buffers)?;
        let local = size("local-memory", &self.local_memory, None, LEAST_MEMORY..=most_local)?;
        let queue = number("queue", &self.queue, 2..=LONGEST_QUEUE.into())?;
        Ok(Description {
            name: name.into(),
            about: self
                .about
                .or(base.map(|base| format!("like {}", base.name)))
                .unwrap_or_default(),
            cores,
            window,
            buffer_memory: buffer_memory.unwrap_or(window / 2 / ALIGN * ALIGN),
            local_memory: local.unwrap_or(0),
            queue: queue.map_or(LONGEST_QUEUE, |queue| 1 << queue.ilog2()),
            board,
        })
    }

    fn refuse_hardware(&self) -> Result<(), Mistake> {
        let keys = [
            ("target", self.target.is_some()),
            ("cores", self.cores.is_some()),
            ("clock", self.clock.is_some()),
            ("interrupts", self.interrupts.is_some()),
            ("stack", self.stack.is_some()),
            ("chip", self.chip.is_some()),
            ("memory", !self.memory.is_empty()),
            ("riscv", self.riscv.is_some()),
            ("doorbell", self.doorbell.is_some()),
            ("qemu", self.qemu.is_some()),
            ("remoteproc", self.remoteproc.is_some()),
        ];
        match keys.into_iter().find(|&(_, is_given)| is_given) {
            Some((key, _)) => {
                Err(near(self.base.as_ref(), format_args!("processes have no `{key}`")))
            }
            None => Ok(()),
        }
    }

    fn board(&self, base: Option<&Board>) -> Result<Board, Mistake> {
        let target = self.target.as_ref().map(Spanned::get_ref).or(base.map(|base| &base.target));
        let target = needed("target", target)?.clone();
        let architecture = self.architecture(&target, base)?;
        let most_cores = if architecture == Architecture::CortexM { 1 } else { MOST_CORES };
        let cores = number("cores", &self.cores, 1..=most_cores)?;
        let cores = cores.or(base.map(|base| base.cores.min(most_cores))).unwrap_or(1);
        let clock = number("clock", &self.clock, 32_000..=4_000_000_000)?;
        let interrupts = number("interrupts", &self.interrupts, 1..=240)?;
        let memory = self.memory(architecture, base)?;
        let stacks = 512..=memory["ram"].size.0 / cores / 2;
        let stack = size("stack", &self.stack, base.map(|base| base.stack), stacks)?;
        let doorbell = self.doorbell.as_ref().map(Spanned::get_ref);
        let qemu = self.qemu.as_ref().map(Spanned::get_ref);
        let remoteproc = self.remoteproc.as_ref().map(Spanned::get_ref);
        if qemu.is_some() && remoteproc.is_some() {
            let cause = "a board is started by `[qemu]` or by `[remoteproc]`, not by both";
            return Err(near(self.remoteproc.as_ref(), cause));
        }
        let launcher = base.filter(|_| qemu.is_none() && remoteproc.is_none());
        let board = Board {
            target,
            architecture,
            cores,
            clock: needed("clock", clock.or(base.map(|base| base.clock)))?,
            interrupts: interrupts.or(base.map(|base| base.interrupts)).unwrap_or(32),
            stack: needed("stack", stack)?,
            memory,
            doorbell: needed("doorbell", doorbell.or(base.map(|base| &base.doorbell)))?.clone(),
            qemu: qemu.or(launcher.and_then(|base| base.qemu.as_ref())).cloned(),
            remoteproc: remoteproc.or(launcher.and_then(|base| base.remoteproc.as_ref())).cloned(),
            chip: self.chip.clone(),
        };
        self.check_devices(&board)?;
        Ok(board)
    }

    fn architecture(&self, target: &str, base: Option<&Board>) -> Result<Architecture, Mistake> {
        let inherited = base.and_then(|base| match base.architecture {
            Architecture::RiscV { harts, .. } => Some(harts),
            Architecture::CortexM => None,
        });
        match target {
            "thumbv6m-none-eabi"
            | "thumbv7m-none-eabi"
            | "thumbv7em-none-eabi"
            | "thumbv7em-none-eabihf" => Ok(Architecture::CortexM),
            "riscv32imac-unknown-none-elf"
            | "riscv64imac-unknown-none-elf"
            | "riscv64gc-unknown-none-elf" => Ok(Architecture::RiscV {
                is_wide: target.starts_with("riscv64"),
                harts: needed("riscv", self.riscv.or(inherited))?,
            }),
            _ => Err(near(
                self.target.as_ref(),
                "`target` is one of Rust's bare-metal targets for riscv32imac, riscv64imac, \
                 riscv64gc, thumbv6m, thumbv7m or thumbv7em",
            )),
        }
    }

    fn memory(
        &self,
        architecture: Architecture,
        base: Option<&Board>,
    ) -> Result<BTreeMap<String, Region>, Mistake> {
        let mut memory = base.map(|base| base.memory.clone()).unwrap_or_default();
        memory.extend(self.memory.iter().map(|(name, region)| (name.clone(), *region.get_ref())));
        needed("memory.ram", memory.get("ram"))?;
        needed("memory.window", memory.get("window"))?;
        for (name, given) in &self.memory {
            let range = given.get_ref().range();
            let overlapping = memory.iter().find(|(other, region)| {
                *other != name && region.origin < range.end && range.start < region.range().end
            });
            let is_word = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '_';
            let cause = match overlapping {
                _ if name.is_empty() || !name.chars().all(is_word) => {
                    "must be named with small letters, digits and `_`".into()
                }
                _ if range.is_empty() || range.end > last_address(architecture) => {
                    "is empty, or ends beyond the target's addresses".into()
                }
                _ if (range.start | range.end) % ALIGN != 0 => {
                    format!("must start and end at multiples of {ALIGN}")
                }
                _ if name == "window"
                    && !(24 << 10..=3 << 30).contains(&given.get_ref().size.0) =>
                {
                    "has from 24 KiB to 3 GiB".into()
                }
                Some((other, _)) => format!("overlaps `{other}`"),
                None => continue,
            };
            return Err(at(given, format_args!("the memory `{name}` {cause}")));
        }
        Ok(memory)
    }

    fn check_devices(&self, board: &Board) -> Result<(), Mistake> {
        let Doorbell { setup, host, core, clear, .. } = &board.doorbell;
        let cores = setup.iter().chain(clear).chain(host);
        check_registers(cores, last_address(board.architecture), &self.doorbell)?;
        check_registers(core, MOST_ADDRESSES, &self.doorbell)?;
        if let Some(Remoteproc { setup, clear, .. }) = &board.remoteproc {
            check_registers(setup.iter().chain(clear), MOST_ADDRESSES, &self.remoteproc)?;
        }
        if u64::from(board.doorbell.interrupt) >= board.interrupts {
            let cause = "the doorbell's `interrupt` must be less than `interrupts`";
            return Err(near(self.doorbell.as_ref(), cause));
        }
        let Some(Qemu { ram, .. }) = &board.qemu else { return Ok(()) };
        if core.is_none() {
            return Err(near(self.doorbell.as_ref(), "under QEMU, the doorbell needs a `core`"));
        }
        let (ram, window) = (ram.range(), board.window().range());
        if window.start < ram.start
            || window.end > ram.end
            || (window.start - ram.start) % 4096 != 0
        {
            let cause = "the window must lie within `qemu.ram`, a multiple of 4096 from its start";
            let given = self.memory.get("window");
            return Err(given.map_or_else(|| near(self.qemu.as_ref(), cause), |it| at(it, cause)));
        }
        Ok(())
    }
}

fn check_registers<'a, T>(
    stores: impl IntoIterator<Item = &'a Store>,
    last: u64,
    table: &Option<Spanned<T>>,
) -> Result<(), Mistake> {
    let mut addresses = stores.into_iter().map(|store| store.address);
    addresses.find(|&address| address % 4 != 0 || address >= last).map_or(Ok(()), |address| {
        Err(near(
            table.as_ref(),
            format_args!("{address:#x} is not the address of a 32-bit register"),
        ))
    })
}

fn last_address(architecture: Architecture) -> u64 {
    match architecture {
        Architecture::RiscV { is_wide: true, .. } => MOST_ADDRESSES,
        _ => u32::MAX.into(),
    }
}

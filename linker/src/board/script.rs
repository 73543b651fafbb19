//! A board as a linker script. Nothing else of a board reaches its firmware, so boards with one
//! target share all but the link.

use std::ops::Range;

use super::{Architecture, Board, Store};

/// The most memory below the stacks that is made read-only, to catch an overflow.
const GUARD: u64 = 32 << 20;

/// The function that `codelet::doorbell!` defines.
const PIN: &str = "_codelet_doorbell_pin";

impl Board {
    /// The symbol of an image whose value is the [`map_id`](Self::map_id) of its board.
    pub const MAP_SYMBOL: &str = "_codelet_map";

    /// Its linker script.
    pub fn script(&self) -> String {
        format!("{}\n{} = {:#x};\n", self.map(), Self::MAP_SYMBOL, self.map_id())
    }

    /// A number that boards share if they can run each other's images.
    pub fn map_id(&self) -> u32 {
        let fnv1a = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
        self.map().bytes().fold(0x811c_9dc5, fnv1a)
    }

    /// Whether Rust's `usize` has 64 bits there.
    pub fn is_wide(&self) -> bool {
        matches!(self.architecture, Architecture::RiscV { is_wide: true, .. })
    }

    fn map(&self) -> String {
        let memories = self.memory.iter().map(|(name, region)| {
            format!("  mem_{name} : ORIGIN = {:#x}, LENGTH = {:#x}\n", region.origin, region.size.0)
        });
        let has_flash = self.memory.contains_key("flash");
        let load = if has_flash { "AT > mem_flash" } else { "" };
        let named = self.named_memories().map(|name| {
            format!(
                "  .memory.{name} : ALIGN(8) {{ *(.memory.{name}.*) . = ALIGN(8); }} \
                 > mem_{name} {load}\n"
            )
        });
        let vectors = match self.architecture {
            Architecture::CortexM => self.vectors(),
            Architecture::RiscV { .. } => String::new(),
        };
        let strings = if self.is_wide() { include_str!("strings.x") } else { "" };
        let resources = if self.remoteproc.is_some() { include_str!("resources.x") } else { "" };
        let sections = include_str!("sections.x")
            .replace("{vectors}", &vectors)
            .replace("{settings}", &self.settings())
            .replace("{strings}", strings)
            .replace("{named}", &String::from_iter(named))
            .replace("{resources}", resources)
            .replace(
                "{entry}",
                if self.memory.contains_key("vectors") { "mem_vectors" } else { "{code}" },
            )
            .replace("{code}", if has_flash { "mem_flash" } else { "mem_ram" })
            .replace("{page}", if has_flash { "16" } else { "4096" })
            .replace("{stacks}", &(self.cores * self.stack).to_string())
            .replace("{load}", load);
        let lack =
            "the board's file has no `doorbell.host`, so name a pin with `codelet::doorbell!`";
        let pin = self.doorbell.host.is_none().then(|| format!("ASSERT(DEFINED({PIN}), {lack:?})"));
        let sections = sections + &pin.unwrap_or_default();
        format!(
            "/* {} */\nMEMORY\n{{\n{}}}\n\n{sections}",
            self.target,
            String::from_iter(memories)
        )
    }

    fn named_memories(&self) -> impl Iterator<Item = &String> {
        self.memory
            .keys()
            .filter(|name| !["flash", "ram", "vectors", "window"].contains(&name.as_str()))
    }

    /// The vector table. A linker script's symbols lack the bit that marks Thumb code.
    fn vectors(&self) -> String {
        let exceptions = (1..16).map(|vector| match vector {
            1 => " LONG(_start | 1)".to_owned(),
            15 => " LONG(_codelet_systick | 1)".into(),
            _ => " LONG(_codelet_fault | 1)".into(),
        });
        let interrupts = (0..self.interrupts).map(|number| {
            let name = format!("_codelet_interrupt_{number}");
            match number == self.doorbell.interrupt.into() {
                true => " LONG(_codelet_doorbell | 1)".into(),
                false => format!("\n    LONG((DEFINED({name}) ? {name} : _codelet_fault) | 1)"),
            }
        });
        format!("LONG(_stacks_end){}", exceptions.chain(interrupts).collect::<String>())
    }

    /// What the targets' crates read, as words that have a symbol each.
    fn settings(&self) -> String {
        let word = if self.is_wide() { "QUAD" } else { "LONG" };
        let hex = |values: &[u64]| Vec::from_iter(values.iter().map(|value| format!("{value:#x}")));
        let range = |range: Range<u64>| hex(&[range.start, range.end]);
        // A list opens with its length.
        let stores = |stores: &[Store]| {
            let words = stores.iter().flat_map(|store| [store.address, store.value.into()]);
            hex(&Vec::from_iter([stores.len() as u64].into_iter().chain(words)))
        };
        let loaded = self.named_memories().map(|name| format!(".memory.{name}"));
        let loaded = Vec::from_iter(loaded.chain([".data".into()]));
        let copies = loaded.iter().flat_map(|section| {
            ["LOADADDR", "ADDR", "SIZEOF"].map(|function| format!("{function}({section})"))
        });
        let ring_host = match (self.doorbell.host, self.architecture) {
            (Some(Store { address, value }), _) => hex(&[address, value.into()]),
            (None, Architecture::CortexM) => vec!["0".into(), format!("{PIN} | 1")],
            (None, _) => vec!["0".into(), PIN.into()],
        };
        let ram_end = self.memory["ram"].range().end;
        let mut settings = vec![
            ("cores", hex(&[self.cores])),
            ("stack", hex(&[self.stack])),
            ("guard", range(self.guard())),
            ("clock", hex(&[self.clock])),
            ("tick", hex(&[(1_000_000_000 << 16) / self.clock])),
            ("window", range(self.window().range())),
            ("bss", vec!["ADDR(.bss)".into(), "_bss_end".into()]),
            ("heap", vec!["_bss_end".into(), format!("{ram_end:#x}")]),
            ("copies", [loaded.len().to_string()].into_iter().chain(copies).collect()),
            ("setup", stores(&self.doorbell.setup)),
            ("ring_host", ring_host),
        ];
        settings.extend(match self.architecture {
            Architecture::RiscV { harts, .. } => [
                ("clint", hex(&[harts.clint])),
                ("first_hart", hex(&[harts.first_hart.into()])),
                ("has_rdtime", hex(&[harts.has_rdtime.into()])),
            ],
            Architecture::CortexM => [
                ("interrupt", hex(&[self.doorbell.interrupt.into()])),
                ("clear", stores(&self.doorbell.clear)),
                ("text", vec!["ADDR(.text)".into(), "ADDR(.text) + SIZEOF(.text)".into()]),
            ],
        });
        String::from_iter(settings.into_iter().map(|(name, values)| {
            let words = String::from_iter(values.iter().map(|value| format!(" {word}({value})")));
            format!("    BOARD_{} = .;{words}\n", name.to_uppercase())
        }))
    }

    /// The block just below RAM that nothing writes. It is a power of two and aligned, as an MPU
    /// needs, or else empty.
    fn guard(&self) -> Range<u64> {
        let end = self.memory["ram"].origin;
        let written = self.memory.iter().filter(|(name, _)| *name != "flash");
        let devices = match self.architecture {
            Architecture::RiscV { harts, .. } => harts.clint.saturating_add(0x1_0000),
            Architecture::CortexM => 0,
        };
        let tops = written.map(|(_, region)| region.range().end);
        let tops = tops.chain([devices]).chain(self.doorbell.host.map(|store| store.address + 4));
        let room = end - tops.filter(|&top| top <= end).max().unwrap_or(0);
        let size =
            room.min(GUARD).checked_ilog2().map_or(0, |log| 1 << log.min(end.trailing_zeros()));
        end - size..end
    }
}

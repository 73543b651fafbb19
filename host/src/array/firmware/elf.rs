//! What an image's file says of it: which board it is for, and how much memory it takes.

use codelet_linker::board::{Architecture, Description};
use object::{File, Object, ObjectSection, ObjectSymbol, SectionFlags, SectionKind};
use serde::Serialize;

use super::Program;
use crate::array::Board;

/// The [`Board::map_id`] that it was linked with, if it has its symbols.
pub fn map_id(elf: &[u8]) -> Option<u32> {
    Some(File::parse(elf).ok()?.symbol_by_name(Board::MAP_SYMBOL)?.address() as u32)
}

/// The name of the first built-in board with this map.
pub fn built_in(id: u32) -> Option<String> {
    let is_its = |known: &Description| known.board.as_ref().is_some_and(|it| it.map_id() == id);
    Some(Description::all().find(is_its)?.name)
}

/// QEMU would run anything else as raw code, and an image for another board would say nothing.
pub fn check(elf: &[u8], board: &Board) -> Result<(), String> {
    let (architecture, name) = match board.architecture {
        Architecture::RiscV { is_wide: true, .. } => {
            (object::Architecture::Riscv64, "64-bit RISC-V")
        }
        Architecture::RiscV { .. } => (object::Architecture::Riscv32, "32-bit RISC-V"),
        Architecture::CortexM => (object::Architecture::Arm, "Cortex-M"),
    };
    if !File::parse(elf).is_ok_and(|file| file.architecture() == architecture) {
        return Err(format!("it is not an ELF file for {name}"));
    }
    match map_id(elf) {
        Some(id) if id != board.map_id() => {
            Err("it was linked for another board, or before this one's file changed".into())
        }
        _ => Ok(()),
    }
}

/// The bytes that an image takes.
#[derive(Debug, Default, Serialize)]
pub struct Sizes {
    /// Instructions.
    pub code: u64,
    /// What is only read.
    pub constants: u64,
    /// Statics that have a value, which flash also holds.
    pub data: u64,
    /// Statics that start as zeros.
    pub zeroed: u64,
    /// All the cores' stacks.
    pub stacks: u64,
    /// What is left of RAM, for heaps and local memories.
    pub heap: u64,
    /// Each of the board's memories but the window.
    pub memories: Vec<Usage>,
}

/// How full one memory is.
#[derive(Debug, Serialize)]
pub struct Usage {
    /// Its name in the board's file.
    pub name: String,
    /// The bytes that the image takes, heaps apart.
    pub used: u64,
    /// The bytes that it has.
    pub size: u64,
}

impl Program {
    /// What it takes of the board that it was opened for.
    pub fn sizes(&self, board: &Board) -> Sizes {
        let file = File::parse(&*self.elf).expect("it was read when it was opened");
        let is_loaded = |section: &object::Section<'_, '_>| match section.flags() {
            SectionFlags::Elf { sh_flags, .. } => sh_flags.contains(object::elf::SHF_ALLOC),
            _ => false,
        };
        let (mut sizes, sections) = (Sizes::default(), || file.sections().filter(is_loaded));
        for section in sections() {
            *match section.kind() {
                _ if section.name() == Ok(".stacks") => &mut sizes.stacks,
                SectionKind::Text => &mut sizes.code,
                SectionKind::Data => &mut sizes.data,
                SectionKind::UninitializedData => &mut sizes.zeroed,
                _ => &mut sizes.constants,
            } += section.size();
        }
        for (name, region) in board.memory.iter().filter(|(name, _)| *name != "window") {
            let within = || sections().filter(|it| region.range().contains(&it.address()));
            let used = match name.as_str() {
                "flash" => sizes.code + sizes.constants + sizes.data,
                _ => within().map(|section| section.size()).sum(),
            };
            if name == "ram" {
                let end = within().map(|section| section.address() + section.size()).max();
                sizes.heap = region.range().end.saturating_sub(end.unwrap_or(region.origin));
            }
            sizes.memories.push(Usage { name: name.clone(), used, size: region.size.0 });
        }
        sizes
    }
}

//! What a graph's tasks use of other graphs. It is found only when the graph runs within one.

use super::{Block, FOREIGN, Kind, Store, Word};
use codelet_core::area::Area;
use codelet_core::buffer::{Key, Mode, Part, Use};
use codelet_core::loan::Rows;
use foldhash::HashMap;
use std::ptr::NonNull;

const UNGRANTED: &str =
    "its subgraph uses an outer buffer, cell or result beyond what it was given";

impl Store<'_> {
    pub(super) fn import(&mut self, key: Key, kind: Kind) -> Result<u32, &'static str> {
        if let Some(&root) = self.imports.get(&key) {
            return if self.root(root).0.kind == kind { Ok(root) } else { Err(FOREIGN) };
        }
        let (rows, import) = (Rows::packed(NonNull::dangling(), 0, 0), Some(key));
        let root = self.add(Block {
            first: 0,
            rows,
            cut: None,
            kind,
            is_writable: false,
            residence: None,
            import,
        });
        self.imports.insert(key, root.index);
        Ok(root.index)
    }

    /// What its tasks use of other graphs, as the uses of a task that would hand it all on.
    pub fn imports(&self) -> impl Iterator<Item = (Use, Kind)> {
        let parts = if self.imports.is_empty() { &[][..] } else { &self.parts };
        parts.iter().filter_map(|&(root, area, is_written)| {
            let (block, mode) =
                (self.root(root).0, if is_written { Mode::PassWrite } else { Mode::PassRead });
            Some((Use { part: Part { key: block.import?, area }, mode }, block.kind))
        })
    }

    pub fn has_imports_from(&self, graph: u64) -> bool {
        self.imports.keys().any(|key| key.graph == graph)
    }

    /// Finds each import among `grants`, which are one task's uses in `outer`.
    pub fn bind(&mut self, outer: &Store<'_>, grants: &[Word]) -> Result<(), &'static str> {
        if self.imports.is_empty() {
            return Ok(());
        }
        let mut granted: HashMap<Key, (u32, HashMap<Area, bool>)> = HashMap::default();
        for &word in grants.iter().filter(|word| word.mode() != Mode::End) {
            let (Use { part, mode }, _) = outer.describe(word);
            let (_, areas) = granted
                .entry(part.key)
                .or_insert_with(|| (outer.extent(word).0, HashMap::default()));
            *areas.entry(part.area).or_default() |= mode.writes();
        }
        for (Use { part, mode }, kind) in self.imports() {
            let (root, areas) = granted.get(&part.key).ok_or(UNGRANTED)?;
            let allows = |(area, &writes): (&Area, &bool)| {
                area.contains(part.area) && writes >= mode.writes()
            };
            let is_allowed =
                areas.get_key_value(&part.area).is_some_and(allows) || areas.iter().any(allows);
            if !is_allowed || outer.root(*root).0.kind != kind {
                return Err(UNGRANTED);
            }
        }
        for block in &mut self.blocks {
            let Some((root, _)) = block.import.and_then(|key| granted.get(&key)) else { continue };
            let (theirs, rows, row) = outer.root(*root);
            block.rows = rows;
            block.residence =
                theirs.residence.clone().map(|(residence, first)| (residence, first + row));
        }
        Ok(())
    }
}

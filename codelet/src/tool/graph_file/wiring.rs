//! What a DOT file says beyond its shape: its nodes' attributes, and its edges' ports.
//!
//! They matter only if it names a kernel, which a reader cannot know in advance. So it keeps them
//! for a while, and a huge file with no kernel pays nothing more.

use std::rc::Rc;

use foldhash::HashMap;

use super::error::{Cause, Excerpt, Result};
use super::limits;

/// One attribute.
#[derive(Clone, Debug)]
pub struct Note {
    name: Rc<str>,
    text: Rc<[u8]>,
    pub line: u64,
}

impl Note {
    pub fn text(&self) -> Result<&str, String> {
        let refusal = |_| format!("`{}` is not UTF-8; save the file so", Excerpt::of(&self.text));
        str::from_utf8(&self.text).map_err(refusal)
    }
}

/// Attributes with distinct names. Nodes share their defaults.
#[derive(Clone, Debug, Default)]
pub struct Notes(Option<Rc<[Note]>>);

impl Notes {
    fn all(&self) -> &[Note] {
        self.0.as_deref().unwrap_or_default()
    }

    fn find(&self, name: &str) -> Option<&Note> {
        self.all().iter().find(|note| note.name.eq_ignore_ascii_case(name))
    }

    /// As in Graphviz, an empty value counts as none.
    pub fn get(&self, name: &str) -> Option<&Note> {
        self.find(name).filter(|note| !note.text.is_empty())
    }

    /// Of more than a node can have, the oldest are dropped.
    pub(super) fn or(&self, fallback: &Self) -> Self {
        if self.0.is_none() || fallback.0.is_none() {
            return Self(self.0.clone().or_else(|| fallback.0.clone()));
        }
        let rest = fallback.all().iter().filter(|note| self.find(&note.name).is_none());
        Self(Some(self.all().iter().chain(rest).take(limits::ATTRIBUTES + 1).cloned().collect()))
    }
}

/// One end of an edge.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct End {
    pub node: u32,
    pub port: Option<Rc<str>>,
}

/// An edge with a port at either end.
#[derive(Debug)]
pub struct Wire {
    pub from: End,
    pub to: End,
    pub line: u64,
}

#[derive(Debug, Default)]
pub struct Wiring {
    pub nodes: HashMap<u32, Notes>,
    /// In the order of the file.
    pub wires: Vec<Wire>,
    /// The line of the first `kernel`.
    first_kernel: Option<u64>,
    /// How many things there were to keep before that.
    early: usize,
}

impl Wiring {
    /// Whether `more` things are still worth keeping.
    #[inline]
    pub(super) fn keeps(&mut self, more: usize) -> bool {
        if self.first_kernel.is_none() {
            self.early = self.early.saturating_add(more);
        }
        self.early <= limits::BEFORE_KERNEL
    }

    /// Adds `name=text` to a list of attributes.
    pub(super) fn note(&mut self, notes: &mut Notes, name: &[u8], text: &[u8], line: u64) {
        if name.eq_ignore_ascii_case(b"kernel") && !text.is_empty() {
            self.first_kernel.get_or_insert(line);
        }
        if self.keeps(1) {
            let note = Note { name: String::from_utf8_lossy(name).into(), text: text.into(), line };
            *notes = Notes(Some(Rc::new([note]))).or(notes);
        }
    }

    #[inline]
    pub(super) fn apply(&mut self, node: u32, notes: &Notes) {
        if notes.0.is_some() && self.keeps(1) {
            let own = self.nodes.entry(node).or_default();
            *own = notes.or(own);
        }
    }

    pub(super) fn connect(&mut self, tails: &[End], heads: &[End], line: u64) -> Result<()> {
        let count = tails.len().saturating_mul(heads.len());
        if !self.keeps(count) {
            return Ok(());
        }
        if count > limits::WIRES - self.wires.len() {
            return Err(Cause::TooManyWires.at(line));
        }
        for (from, to) in tails.iter().flat_map(|from| heads.iter().map(move |to| (from, to))) {
            let wire = || Wire { from: from.clone(), to: to.clone(), line };
            self.wires.extend((from.port.is_some() || to.port.is_some()).then(wire));
        }
        Ok(())
    }

    /// `None` if no node has a kernel.
    pub(super) fn finish(mut self) -> Result<Option<Self>> {
        let Some(line) = self.first_kernel else { return Ok(None) };
        if !self.keeps(0) {
            return Err(Cause::LateKernel.at(line));
        }
        if let Some(notes) = self.nodes.values().find(|it| it.all().len() > limits::ATTRIBUTES) {
            return Err(Cause::TooManyAttributes.at(notes.all()[0].line));
        }
        let mut seen = foldhash::HashSet::default();
        self.wires.retain(|wire| seen.insert((wire.from.clone(), wire.to.clone())));
        Ok(self.nodes.values().any(|notes| notes.get("kernel").is_some()).then_some(self))
    }

    /// The same, with node `order[n]` renumbered to `n`.
    pub(super) fn reordered(mut self, order: &[u32]) -> Self {
        let numbers: HashMap<u32, u32> = order.iter().copied().zip(0..).collect();
        self.nodes = self.nodes.into_iter().map(|(old, notes)| (numbers[&old], notes)).collect();
        for Wire { from, to, .. } in &mut self.wires {
            (from.node, to.node) = (numbers[&from.node], numbers[&to.node]);
        }
        self
    }
}

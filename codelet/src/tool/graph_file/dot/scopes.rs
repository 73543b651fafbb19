//! Subgraphs: the node defaults in force, and which nodes each subgraph holds.
//!
//! Nodes mentioned inside subgraphs go to one log. A subgraph is the stretches of that log
//! written while it was open, so nesting copies nothing, and its nodes are gathered only if an
//! edge needs them.

use std::borrow::Cow;
use std::ops::Range;

use super::super::error::Cause;
use super::super::limits;
use super::super::names::NameIndex;
use super::super::wiring::End;
use super::attributes::Settings;

/// The nodes at one end of an edge.
#[derive(Clone)]
pub enum Group {
    Node(u32),
    /// Several, or one with a port.
    List(Vec<End>),
    Anonymous(Range<usize>),
    Named(usize),
}

/// The graph or a subgraph, between its braces.
#[derive(Default)]
struct Scope {
    /// A subgraph's name means something only within its parent, which this identifies.
    id: u64,
    named: Option<usize>,
    own_defaults: Settings,
    /// Its own defaults, over those of the scopes around it.
    defaults: Settings,
    log_start: usize,
}

/// What a subgraph keeps until it is reopened.
#[derive(Default)]
struct Named {
    id: u64,
    own_defaults: Settings,
    gathered: Vec<u32>,
    ungathered: Vec<Range<usize>>,
}

#[derive(Default)]
pub struct Scopes {
    current: Scope,
    outer: Vec<Scope>,
    last_id: u64,
    names: NameIndex,
    named: Vec<Named>,
    log: Log,
    /// How much of the log the named subgraphs refer to.
    log_needed: usize,
}

impl Scopes {
    pub fn defaults(&self) -> &Settings {
        &self.current.defaults
    }

    pub fn set_defaults(&mut self, settings: Settings) {
        self.current.own_defaults = settings.or(&self.current.own_defaults);
        self.current.defaults = settings.or(&self.current.defaults);
    }

    pub fn open(&mut self, name: Option<&[u8]>) -> Result<(), Cause> {
        if self.outer.len() == limits::NESTING {
            return Err(Cause::TooDeep);
        }
        self.last_id += 1;
        let named = name.map(|name| self.find_or_add(name)).transpose()?;
        let (id, own_defaults) = match named {
            Some(index) => (self.named[index].id, self.named[index].own_defaults.clone()),
            None => (self.last_id, Settings::default()),
        };
        let defaults = own_defaults.or(&self.current.defaults);
        let scope = Scope { id, named, own_defaults, defaults, log_start: self.log.nodes.len() };
        self.outer.push(std::mem::replace(&mut self.current, scope));
        Ok(())
    }

    fn find_or_add(&mut self, name: &[u8]) -> Result<usize, Cause> {
        let key = format!("{} {}", self.current.id, name.escape_ascii());
        let (index, is_new) = self.names.intern(key.as_bytes())?;
        if is_new {
            self.named.push(Named { id: self.last_id, ..Named::default() });
        }
        Ok(index as usize)
    }

    pub fn close(&mut self) -> Group {
        let parent = self.outer.pop().expect("a subgraph is open");
        let scope = std::mem::replace(&mut self.current, parent);
        let stretch = scope.log_start..self.log.nodes.len();
        let Some(index) = scope.named else { return Group::Anonymous(stretch) };
        self.named[index].own_defaults = scope.own_defaults;
        if !stretch.is_empty() {
            self.log_needed = stretch.end;
            self.named[index].ungathered.push(stretch);
        }
        Group::Named(index)
    }

    /// Makes `node` a member of every open subgraph.
    pub fn mention(&mut self, node: u32) {
        if !self.outer.is_empty() {
            self.log.push_unless_since(self.current.log_start, node);
        }
    }

    /// Outside all subgraphs, forgets the anonymous ones, which nothing can refer to again.
    pub fn end_statement(&mut self) {
        if self.outer.is_empty() {
            self.log.nodes.truncate(self.log_needed);
        }
    }

    pub fn is_empty(&self, group: &Group) -> bool {
        match group {
            Group::Node(_) | Group::List(_) => false,
            Group::Anonymous(stretch) => stretch.is_empty(),
            Group::Named(index) => {
                let Named { gathered, ungathered, .. } = &self.named[*index];
                gathered.is_empty() && ungathered.is_empty()
            }
        }
    }

    #[inline]
    pub fn nodes<'g>(&mut self, group: &'g Group) -> Cow<'g, [u32]> {
        match group {
            Group::Node(node) => std::slice::from_ref(node).into(),
            Group::List(ends) => ends.iter().map(|end| end.node).collect(),
            Group::Anonymous(stretch) => self.log.gather(&[], [stretch.clone()]).into(),
            Group::Named(index) => {
                let Named { gathered, ungathered, .. } = &mut self.named[*index];
                *gathered = self.log.gather(gathered, ungathered.drain(..));
                gathered.clone().into()
            }
        }
    }
}

#[derive(Default)]
struct Log {
    nodes: Vec<u32>,
    /// Where each node was last logged. Only a hint: the log may have been cut since.
    latest: Vec<u32>,
    /// All false, except within `gather`.
    seen: Vec<bool>,
}

impl Log {
    fn push_unless_since(&mut self, start: usize, node: u32) {
        let index = node as usize;
        if self.latest.len() <= index {
            self.latest.resize(index + 1, 0);
        }
        let latest = self.latest[index] as usize;
        if latest < start || self.nodes.get(latest) != Some(&node) {
            self.latest[index] = self.nodes.len() as u32;
            self.nodes.push(node);
        }
    }

    /// The distinct nodes in `known` and `stretches`.
    fn gather(
        &mut self,
        known: &[u32],
        stretches: impl IntoIterator<Item = Range<usize>>,
    ) -> Vec<u32> {
        self.seen.resize(self.latest.len(), false);
        let logged = stretches.into_iter().flat_map(|stretch| &self.nodes[stretch]);
        let is_first = |&node: &u32| !std::mem::replace(&mut self.seen[node as usize], true);
        let distinct: Vec<u32> = known.iter().chain(logged).copied().filter(is_first).collect();
        distinct.iter().for_each(|&node| self.seen[node as usize] = false);
        distinct
    }
}

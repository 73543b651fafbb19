//! A graph's tasks, in flat arrays.
//!
//! A task is one word. For a closure that uses nothing, that is its offset among the closures. For
//! any other task it is the offset of a record:
//!
//! ```text
//! | number of uses | each use | body | for a kernel: size, each awaited value's offset, values |
//! ```
//!
//! A kernel's uses are the results that it awaits, then its loans, then its own result.

use std::collections::VecDeque;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::atomic::{AtomicU64, Ordering};

use codelet_core::area::Area;
use codelet_core::buffer::{Key, Mode, Use};
use codelet_core::call::TaskId;
use codelet_core::kernel::{Image, Service, Traits};
use codelet_core::memory::words_for;
use codelet_core::view::Merge;
use foldhash::HashMap;
use zerocopy::{FromBytes, IntoBytes};

use super::access::whole_value;
use super::closures::{self, Closure, Closures};
use super::firing::Encoded;
use super::names::Names;
use super::rules::Rules;
use super::shape::Estimates;
use super::store::{Kind, Store, Word};
use crate::Error;
use crate::runtime::Runtime;

/// Set in a task's word if it names a record, and in a record's body unless it names a closure.
const TAG: u32 = 1 << 31;
/// Below these bits a body has a function's index, and above them a count.
const FUNCTION_BITS: u32 = 20;
const IS_MERGE: u32 = 1 << 30;
const JOIN: u32 = u32::MAX;

/// What a task runs.
#[derive(Clone, Copy)]
pub enum Body<'a> {
    Closure {
        offset: usize,
    },
    Kernel(KernelCall<'a>),
    /// Adds the room that it uses first to the buffer that it uses second.
    Merge(Merge),
    /// Nothing: it ends a group.
    Join,
}

#[derive(Clone, Copy)]
pub struct KernelCall<'a> {
    pub function: usize,
    pub traits: &'static Traits,
    /// Those that were given.
    pub values: &'a [u8],
    /// Where among them each awaited one goes.
    pub holes: &'a [u32],
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub uses: &'a [Word],
    pub body: Body<'a>,
}

impl<'a> Record<'a> {
    /// The uses that its body takes as loans.
    #[inline]
    pub fn loans(self) -> &'a [Word] {
        let Body::Kernel(call) = self.body else { return self.uses };
        &self.uses[call.holes.len()..self.uses.len() - usize::from(call.traits.returns)]
    }

    /// Whether it is the runtime's own, and so is neither counted nor traced.
    pub fn is_silent(self) -> bool {
        matches!(self.body, Body::Merge(_) | Body::Join)
    }
}

/// A kernel's plain arguments, as they are collected.
#[derive(Default)]
pub struct Values {
    pub bytes: Vec<u8>,
    /// Each awaited result, and where among the bytes it goes.
    pub holes: Vec<(Key, u32)>,
}

/// Empty arrays from a graph that is gone. Page faults on fresh ones cost more than filling them.
#[derive(Default)]
pub struct Spare {
    words: Vec<u32>,
    records: Vec<u32>,
    edges: Vec<[u32; 2]>,
    closures: Vec<closures::Word>,
}

impl Spare {
    /// Whether it is small enough to keep on the chance of another graph.
    pub fn is_modest(&self) -> bool {
        let words = self.words.capacity() + self.records.capacity();
        4 * words + 8 * (self.edges.capacity() + self.closures.capacity()) <= 64 << 20
    }
}

pub struct Tasks<'env> {
    pub(super) image: &'static Image,
    /// How many tasks that add to one buffer may be under way.
    most_sums: usize,
    words: Vec<u32>,
    records: Vec<u32>,
    pub(super) closures: Closures<'env>,
    pub store: Store<'env>,
    pub(super) edges: Vec<[u32; 2]>,
    pub(super) estimates: Estimates,
    pub(super) names: Names<'env>,
    pub(super) rules: HashMap<u32, Rules>,
    /// The tasks that the program knows by the id of the last, in the order of those.
    groups: Vec<RangeInclusive<u32>>,
    /// The latest merges into each part.
    merges: HashMap<Word, VecDeque<u32>>,
    /// Room for the next call's.
    pub(super) values: Values,
    /// Whether a task may give up its unit before it has ended.
    pub can_defer: bool,
    pub has_kernels: bool,
    /// The first task that was given wrongly, and how. While there is one, nothing may run.
    mistake: Option<(u32, String)>,
}

impl<'env> Tasks<'env> {
    pub fn new(runtime: &Runtime, spare: Spare) -> Self {
        static GRAPHS: AtomicU64 = AtomicU64::new(Key::FIRST_GRAPH);
        let (estimates, names, rules, groups, merges, values) = Default::default();
        Self {
            image: runtime.image,
            most_sums: 2 * runtime.units() + 2,
            words: spare.words,
            records: spare.records,
            closures: Closures::new(spare.closures),
            store: Store::new(GRAPHS.fetch_add(1, Ordering::Relaxed), runtime.has_arrays()),
            edges: spare.edges,
            estimates,
            names,
            rules,
            groups,
            merges,
            values,
            can_defer: false,
            has_kernels: false,
            mistake: None,
        }
    }

    /// Drops every task, and gives up the arrays that held them.
    pub fn empty(&mut self) -> Spare {
        fn cleared<T>(items: &mut Vec<T>) -> Vec<T> {
            items.clear();
            std::mem::take(items)
        }
        Spare {
            words: cleared(&mut self.words),
            records: cleared(&mut self.records),
            edges: cleared(&mut self.edges),
            closures: self.closures.empty(),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.words.len()
    }

    /// Whether dropping these may run the program's own code.
    pub fn has_closures(&self) -> bool {
        !self.closures.is_empty() || self.store.has_cells
    }

    /// Whether any task has a record, and so may use buffers.
    pub fn has_records(&self) -> bool {
        !self.records.is_empty()
    }

    /// Whether `task` is one of these. If not, that is a mistake.
    #[inline]
    pub fn owns(&mut self, task: TaskId) -> bool {
        let is_ours = task.graph == self.store.graph as u32 && task.index() < self.len();
        if !is_ours {
            self.refuse(u32::MAX, &"its id was given to a graph that it does not belong to");
        }
        is_ours
    }

    /// The tasks that an id stands for.
    #[inline]
    pub fn members(&self, task: u32) -> RangeInclusive<u32> {
        let group = self.groups.binary_search_by_key(&task, |group| *group.end());
        group.map_or(task..=task, |group| self.groups[group].clone())
    }

    #[inline]
    pub fn add_edge(&mut self, before: u32, after: u32) {
        if self.groups.is_empty() {
            self.edges.push([before, after]);
        } else {
            self.edges.extend(self.members(after).map(|member| [before, member]));
        }
    }

    /// Adds a closure that uses nothing.
    #[inline]
    pub fn push_closure(&mut self, closure: impl Closure<'env>) -> TaskId {
        let offset = self.closures.push(closure);
        self.push(untagged(offset))
    }

    /// Starts the next task's record, and returns its offset.
    #[inline]
    pub fn open_record(&mut self) -> usize {
        self.records.push(0);
        self.records.len() - 1
    }

    /// Adds a use to the open record.
    #[inline]
    pub fn push_use(&mut self, used: Use, kind: Kind) {
        match self.store.word(used, kind) {
            Ok(word) => self.records.push(word.0),
            Err(cause) => {
                self.refuse(self.len() as u32, &cause);
                self.records.push(Word::whole(0, Mode::End).0);
            }
        }
    }

    /// Ends the open record, as that of a closure.
    pub fn close_record(&mut self, start: usize, closure: impl Closure<'env>) -> TaskId {
        let body = untagged(self.closures.push(closure));
        self.push_body(start, body)
    }

    /// Adds a call of the kernel with this index, on `self.values`. Its result, if it has one, goes
    /// to `result` or else to a root of its own, whose key is returned.
    pub fn push_call(
        &mut self,
        function: usize,
        uses: impl Iterator<Item = Use>,
        result: Option<Key>,
    ) -> (TaskId, Key) {
        let (traits, mut values) = (self.traits(function), std::mem::take(&mut self.values));
        let (start, mut sums) = (self.open_record(), Vec::new());
        values
            .holes
            .iter()
            .for_each(|&(key, _)| self.push_use(whole_value(key, Mode::Read), Kind::Result));
        for used in uses {
            if matches!(used.mode, Mode::Sum | Mode::Scratch) {
                let room = self.store.add_room(used.part.area.bytes());
                sums.extend((used.mode == Mode::Sum).then_some((room, used)));
                self.records.push(Word::whole(room, used.mode).0);
            } else {
                self.push_use(used, Kind::Data);
            }
        }
        let own = || self.store.add_value(Kind::Result, Encoded::default());
        let result = traits.returns.then(|| result.unwrap_or_else(own));
        result.inspect(|&key| self.push_use(whole_value(key, Mode::Overwrite), Kind::Result));
        if sums.len() != traits.merges.len()
            || values.holes.len() >= (IS_MERGE >> FUNCTION_BITS) as usize
        {
            self.refuse(self.len() as u32, &codelet_core::loan::BadArguments);
            (sums, values) = Default::default();
        }

        let mut task = self
            .push_body(start, TAG | (values.holes.len() as u32) << FUNCTION_BITS | function as u32);
        self.records.push(untagged(values.bytes.len()));
        self.records.extend(values.holes.drain(..).map(|(_, at)| at));
        let end = self.records.len();
        self.records.resize(end + words_for(values.bytes.len()), 0);
        self.records[end..].as_mut_bytes()[..values.bytes.len()].copy_from_slice(&values.bytes);
        values.bytes.clear();
        (self.values, self.has_kernels) = (values, true);
        self.can_defer |= traits.spawns;
        if !sums.is_empty() {
            task = self.push_merges(task.index, function, sums);
        }
        (task, result.unwrap_or_default())
    }

    /// Adds the tasks that add a kernel's rooms to their buffers.
    fn push_merges(&mut self, kernel: u32, function: usize, sums: Vec<(u32, Use)>) -> TaskId {
        for ((room, target), index) in sums.into_iter().zip(0..) {
            let start = self.open_record();
            self.records.push(Word::whole(room, Mode::Write).0);
            self.push_use(Use { mode: Mode::Write, ..target }, Kind::Data);
            let merge = self
                .push_body(start, TAG | IS_MERGE | index << FUNCTION_BITS | function as u32)
                .index;
            self.edges.push([merge - 1, merge]);
            // Otherwise every room could be waiting for its turn at once.
            let latest = self.merges.entry(Word(self.records[start + 2])).or_default();
            let is_full = latest.len() >= self.most_sums;
            let oldest = latest.pop_front_if(|oldest| is_full && *oldest < kernel);
            latest.push_back(merge);
            self.edges.extend(oldest.map(|oldest| [oldest, kernel]));
        }
        self.groups.push(kernel..=self.len() as u32 - 1);
        self.id(self.len() as u32 - 1)
    }

    /// Makes a group of the tasks from `first` on. Whatever uses what they wrote waits for all.
    pub fn push_join(&mut self, first: u32) -> TaskId {
        let (members, start) = (first..self.len() as u32, self.open_record());
        let uses = members.clone().flat_map(|member| self.record(member).uses);
        let is_shared = |word: &&Word| {
            word.mode().writes() && matches!(self.store.describe(**word).1, Kind::Data | Kind::Cell)
        };
        let written: Vec<_> =
            uses.filter(is_shared).map(|word| word.with_mode(Mode::PassWrite).0).collect();
        self.records.extend(written);
        let join = self.push_body(start, JOIN);
        self.edges.extend(members.map(|member| [member, join.index]));
        self.groups.push(first..=join.index);
        join
    }

    fn push_body(&mut self, start: usize, body: u32) -> TaskId {
        if self.has_conflict(words(&self.records[start + 1..])) {
            self.refuse(
                self.len() as u32,
                &"it is given one buffer twice, at least once as `&mut`",
            );
        }
        self.records[start] = untagged(self.records.len() - start - 1);
        self.records.push(body);
        self.push(TAG | untagged(start))
    }

    /// Whether two loans overlap, and either is written.
    #[inline]
    fn has_conflict(&self, uses: &[Word]) -> bool {
        let loans = || uses.iter().copied().filter(|word| word.mode().is_lent());
        if uses.len() <= 8 {
            let clash = |one: Word, other: Word| {
                let [one, other] = [one, other].map(|word| self.store.extent(word));
                one.0 == other.0 && one.1.meet(other.1).is_some()
            };
            return loans().enumerate().any(|(index, one)| {
                let may_clash = |other: &Word| {
                    let are_apart = matches!((one.part(), other.part()), (Err(one), Err(other)) if one != other);
                    !are_apart && (one.mode().writes() || other.mode().writes())
                };
                loans().take(index).filter(may_clash).any(|other| clash(one, other))
            });
        }
        // A sweep down and then across, which compares only those that are level with each other.
        let mut loans: Vec<_> =
            loans().map(|word| (self.store.extent(word), word.mode().writes())).collect();
        loans.sort_unstable_by_key(|&((root, area), _)| (root, area.top, area.left));
        let mut level: Vec<((u32, Area), bool)> = Vec::new();
        loans.iter().any(|&((root, area), writes)| {
            let is_passed = |other: Area| {
                other.bottom <= area.top || other.bottom == area.top + 1 && other.right <= area.left
            };
            level.retain(|&((own, other), _)| own == root && !is_passed(other));
            let clashes = level
                .iter()
                .any(|&((_, other), written)| (writes || written) && other.meet(area).is_some());
            level.retain(|&((_, other), _)| other != area);
            level.push(((root, area), writes));
            clashes
        })
    }

    #[inline]
    fn push(&mut self, word: u32) -> TaskId {
        // Each task takes a word of closures or of records, so `untagged` bounds the index too.
        self.words.push(word);
        self.id(self.words.len() as u32 - 1)
    }

    #[inline]
    fn id(&self, index: u32) -> TaskId {
        TaskId { graph: self.store.graph as u32, index }
    }

    #[cold]
    pub fn refuse(&mut self, task: u32, cause: &dyn Display) {
        self.mistake.get_or_insert_with(|| (task, cause.to_string()));
    }

    /// The first mistake made in building.
    pub fn check(&self) -> Result<(), Error> {
        let Some((task, cause)) = &self.mistake else { return Ok(()) };
        let is_ours = (*task as usize) < self.len();
        let task = if is_ours { self.name(*task) } else { "of another graph".into() };
        Err(Error::BadTask { task, cause: cause.clone() })
    }

    /// Refuses a graph that can run only within another.
    pub fn check_whole(&self) -> Result<(), Error> {
        self.check()?;
        if self.store.imports().next().is_none() {
            return Ok(());
        }
        let is_foreign = |&word: &Word| {
            word.mode() != Mode::End
                && self.store.describe(word).0.part.key.graph != self.store.graph
        };
        let task = (0..self.len() as u32).find(|&task| self.uses(task).iter().any(is_foreign));
        Err(Error::BadTask {
            task: self.name(task.unwrap_or(0)),
            cause: super::store::FOREIGN.into(),
        })
    }

    pub fn name(&self, task: u32) -> String {
        self.names.get(task).unwrap_or_else(|| match self.record(task).body {
            Body::Kernel(call) => format!("{task} ({})", self.image.functions[call.function].name),
            _ => task.to_string(),
        })
    }

    #[inline]
    fn traits(&self, function: usize) -> &'static Traits {
        match self.image.functions[function].service {
            Service::Kernel(traits) => traits,
            Service::Method(_) => unreachable!("only kernels are added"),
        }
    }

    /// The offset of a task's closure, if it uses nothing.
    #[inline]
    pub fn bare_closure(&self, task: u32) -> Option<usize> {
        Some(self.words[task as usize]).filter(|word| word & TAG == 0).map(|word| word as usize)
    }

    #[inline]
    pub fn record(&self, task: u32) -> Record<'_> {
        if let Some(offset) = self.bare_closure(task) {
            return Record { uses: &[], body: Body::Closure { offset } };
        }
        let record = &self.records[(self.words[task as usize] & !TAG) as usize..];
        let (uses, rest) = record[1..].split_at(record[0] as usize);
        let function = (rest[0] % (1 << FUNCTION_BITS)) as usize;
        let count = ((rest[0] % IS_MERGE) >> FUNCTION_BITS) as usize;
        let body = match rest[0] {
            offset @ ..TAG => Body::Closure { offset: offset as usize },
            JOIN => Body::Join,
            body if body & IS_MERGE != 0 => Body::Merge(self.traits(function).merges[count]),
            _ => {
                let (holes, values) = rest[2..].split_at(count);
                let values = &values.as_bytes()[..rest[1] as usize];
                Body::Kernel(KernelCall { function, traits: self.traits(function), values, holes })
            }
        };
        Record { uses: words(uses), body }
    }

    /// A task's uses, which are quicker to find than its record.
    #[inline]
    pub fn uses(&self, task: u32) -> &[Word] {
        if self.bare_closure(task).is_some() {
            return &[];
        }
        let record = &self.records[(self.words[task as usize] & !TAG) as usize..];
        words(&record[1..][..record[0] as usize])
    }
}

#[inline]
fn words(raw: &[u32]) -> &[Word] {
    <[Word]>::ref_from_bytes(raw.as_bytes()).expect("they are the same")
}

#[inline]
fn untagged(offset: usize) -> u32 {
    assert!(offset < TAG as usize, "a graph's tasks take at most 8 GiB");
    offset as u32
}

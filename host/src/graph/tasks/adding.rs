//! Adding tasks, and those that the runtime adds after them.

use super::Tasks;
use super::record::{FUNCTION_BITS, IS_MERGE, JOIN, TAG, untagged, words};
use crate::graph::access::whole_value;
use crate::graph::closures::Closure;
use crate::graph::firing::Encoded;
use crate::graph::store::{Kind, Word};
use codelet_core::area::Area;
use codelet_core::buffer::{Key, Mode, Use};
use codelet_core::call::TaskId;
use codelet_core::memory::words_for;
use zerocopy::IntoBytes;

/// A kernel's plain arguments, as they are collected.
#[derive(Default)]
pub struct Values {
    pub bytes: Vec<u8>,
    /// Each awaited result, and where among the bytes it goes.
    pub holes: Vec<(Key, u32)>,
}

impl<'env> Tasks<'env> {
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
        let is_row = |(_, sum): &(u32, Use)| sum.part.area.rows() == 1;
        if sums.len() != traits.merges.len()
            || !sums.iter().all(is_row)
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

    /// Adds a task that does nothing but follow these.
    pub fn push_barrier(&mut self, members: impl Iterator<Item = u32>) -> u32 {
        let start = self.open_record();
        let barrier = self.push_body(start, JOIN).index;
        self.edges.extend(members.map(|member| [member, barrier]));
        barrier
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
                    let are_apart = one.part().is_err()
                        && other.part().is_err_and(|root| Err(root) != one.part());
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
}

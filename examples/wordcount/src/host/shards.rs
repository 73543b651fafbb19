//! Dealing words out to the shards, in batches.

use std::collections::VecDeque;
use std::fmt::Display;
use std::hash::BuildHasher;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use codelet::cli::Failure;
use codelet::{CallError, Error, Pending, Plane, Shared, Trace, Universe};
use foldhash::quality::FixedState;
use wordcount::{Full, Shard, ShardHandle, Short, Tally};

use super::text;

/// Enough that a call costs little beside its words, and few enough to stay in a cache.
const BATCH_BYTES: usize = 1 << 16;

/// The batches that a shard may lag by. Then the reader waits, which bounds its memory.
const MOST_UNANSWERED: usize = 16;

/// One shard's part in the count.
pub struct Part {
    pub owner: String,
    pub batches: u64,
    pub tally: Tally,
    times: Times,
}

/// When each batch was sent and answered, if that is wanted.
type Times = Option<Arc<Mutex<Vec<Range<Instant>>>>>;

impl Part {
    /// The owner takes batches in turn, so each starts once it is sent and the last is answered.
    pub fn add_to(&self, trace: &mut Trace) {
        let mut free = None;
        for time in self.times.iter().flat_map(|times| times.lock().unwrap().clone()) {
            let start = free.replace(time.end).map_or(time.start, |free| time.start.max(free));
            trace.add(&self.owner, "Shard::add", start..time.end);
        }
    }
}

pub struct Shards(Vec<Feed>);

impl Shards {
    /// Makes a shard on each plane that the placement names.
    pub fn new(universe: &Universe, is_timed: bool) -> Result<Self, Error> {
        // Each machine that was given no threads has a plane of this kind.
        let owners =
            universe.planes().filter(|plane| plane.name().rsplit('/').nth(1) != Some("host"));
        owners.map(|plane| Feed::new(plane, is_timed)).collect::<Result<_, _>>().map(Self)
    }

    /// Counts a text that does not end within a word.
    pub fn count(&mut self, text: &[u8]) -> Result<(), Failure> {
        // Not the tables' hash, or the words of one shard would crowd into part of its table.
        let hasher = FixedState::default();
        text::try_for_each_word(text, |word| {
            if let Some(short) = wordcount::pack(&text[word.start..], word.len()) {
                let feed = self.pick(hasher.hash_one((short[0], short[1])));
                feed.short.push(short);
                feed.send_if_full()
            } else {
                let word = &text[word];
                let feed = self.pick(hasher.hash_one(word));
                feed.long.extend_from_slice(word);
                feed.lengths.push(word.len() as u32);
                feed.send_if_full()
            }
        })
    }

    fn pick(&mut self, hash: u64) -> &mut Feed {
        // As even as a remainder, without the division.
        let index = ((hash >> 32) * self.0.len() as u64) >> 32;
        &mut self.0[index as usize]
    }

    pub fn finish(mut self) -> Result<Vec<Part>, Failure> {
        self.0.iter_mut().try_for_each(Feed::send)?;
        // All are asked before any is waited for, so that they work at once.
        let tallies: Vec<_> = self.0.iter().map(|feed| feed.shard.clone().finish()).collect();
        let part = |(mut feed, tally): (Feed, _)| {
            feed.catch_up(0)?;
            let tally = feed.wait(tally)?;
            let Feed { shard, batches, times, .. } = feed;
            Ok(Part { owner: shard.owner().into(), batches, tally, times })
        };
        self.0.into_iter().zip(tallies).map(part).collect()
    }
}

/// A shard, and the words on their way to it.
struct Feed {
    shard: ShardHandle,
    short: Vec<Short>,
    long: Vec<u8>,
    lengths: Vec<u32>,
    /// Memory that the shard reads in place. Batches take turns in it, so the next is always free.
    trays: Vec<Shared<Short>>,
    unanswered: VecDeque<Pending<Result<(), Full>>>,
    batches: u64,
    times: Times,
}

impl Feed {
    fn new(plane: Plane, is_timed: bool) -> Result<Self, Error> {
        let trays = (0..=MOST_UNANSWERED).map(|_| plane.share(BATCH_BYTES / size_of::<Short>()));
        let trays = trays.collect::<Result<_, _>>()?;
        let (short, long, lengths, unanswered) = Default::default();
        Ok(Self {
            shard: Shard::new_on(plane),
            short,
            long,
            lengths,
            trays,
            unanswered,
            batches: 0,
            times: is_timed.then(Arc::default),
        })
    }

    fn bytes(&self) -> usize {
        size_of_val(&self.short[..]) + self.long.len()
    }

    #[inline]
    fn send_if_full(&mut self) -> Result<(), Failure> {
        if self.bytes() < BATCH_BYTES { Ok(()) } else { self.send() }
    }

    fn send(&mut self) -> Result<(), Failure> {
        if self.bytes() == 0 {
            return Ok(());
        }
        // A batch with a huge word is worth many, so it is not queued among others.
        let is_huge = self.bytes() > MOST_UNANSWERED * BATCH_BYTES;
        let tray = &mut self.trays[self.batches as usize % (MOST_UNANSWERED + 1)];
        let room = tray.get_mut().expect("its last batch has been answered");
        room[..self.short.len()].copy_from_slice(&self.short);
        let timing = self.times.clone().map(|times| (times, Instant::now()));
        let mut call = self.shard.add(&*tray, self.short.len() as u32, &self.long, &self.lengths);
        if let Some((times, sent)) = timing {
            call = call
                .map(move |answer| (times.lock().unwrap().push(sent..Instant::now()), answer).1);
        }
        self.unanswered.push_back(call);
        self.batches += 1;
        self.short.clear();
        self.long.clear();
        self.lengths.clear();
        self.catch_up(if is_huge { 0 } else { MOST_UNANSWERED })
    }

    /// Waits until no more than `most` batches are unanswered.
    fn catch_up(&mut self, most: usize) -> Result<(), Failure> {
        while self.unanswered.len() > most
            && let Some(oldest) = self.unanswered.pop_front()
        {
            self.wait(oldest)?;
        }
        Ok(())
    }

    fn wait<T>(&self, call: Pending<Result<T, Full>>) -> Result<T, Failure> {
        let owner = self.shard.owner();
        let no_room = |cause: &dyn Display| {
            format!("the shard on {owner} does not fit: {cause}; use owners with more memory")
        };
        Err(Failure::failed(match call.wait() {
            Ok(Ok(value)) => return Ok(value),
            Ok(Err(full)) => no_room(&full),
            Err(full @ CallError::HeapFull { .. }) => no_room(&full),
            Err(cause) => format!("the shard on {owner} failed: {cause}"),
        }))
    }
}

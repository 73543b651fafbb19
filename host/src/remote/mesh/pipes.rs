//! Many streams of bytes on one wire. Each has its turn, so a large transfer holds up no other.
//!
//! ```text
//! a frame: | pipe | size                 | that many bytes of the pipe |
//!      or: | pipe | CREDIT and an amount |
//!      or: | pipe | ERA and an era       |
//! ```
//!
//! Both words are 32 bits, little-endian. A lane's pipe has at most [`WINDOW`] bytes on their way.
//! The other pipes carry *letters*, each with its size in 64 bits before it, and are always read.
//!
//! A lane is between one life of each of two systems, which its [`Era`] names. Each end says in the
//! pipe when it goes on to another, and only a lane of the same era gets the bytes that follow.

use std::collections::VecDeque;
use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use codelet_objects::Epoch;
use foldhash::HashMap;
use zerocopy::IntoBytes;

/// A lane's has its calling system in the upper half, and its owner in the lower.
pub type Key = u32;

/// The two systems' counts of restarts, in 15 bits each. A sum would not do, since each machine hears
/// of its own first.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct Era(u32);

impl Era {
    pub fn of(epochs: [Epoch; 2]) -> Self {
        let [caller, owner] = epochs.map(|epoch| epoch.restarts() & 0x7fff);
        Self(caller << 15 | owner)
    }
}

/// For short letters, and those whose order matters.
pub const ORDERS: Key = Key::MAX;
/// For long letters.
pub const CARGO: Key = Key::MAX - 1;
/// For the answers to questions, in their order.
pub const ANSWERS: Key = Key::MAX - 2;

/// With this much, the calls that a route has credit for never fill a lane.
const WINDOW: usize = 2 << 20;

const HEAD: usize = 8;
const CREDIT: u32 = 1 << 31;
const ERA: u32 = 1 << 30;
/// The most that one pipe sends in its turn.
const FRAME: usize = 16 << 10;
/// The most that is handed to the wire at once.
pub const BATCH: usize = 64 << 10;
/// More lanes than a link between two of the largest machines has.
const MOST_PIPES: usize = 1 << 18;
/// A buffer that is this full is given no more bytes to send.
const CHUNK: usize = 2 * BATCH;

/// What a lane can see without the link's lock.
#[derive(Default)]
pub struct Signal {
    pub has_mail: AtomicBool,
}

#[derive(Default)]
pub struct Pipe {
    key: Key,
    /// What is still to send, and how much of the first of it has gone.
    outbox: VecDeque<Vec<u8>>,
    sent: usize,
    is_in_turn: bool,
    /// The bytes that have been queued, and that the other end has not taken.
    unread: usize,
    pub inbox: Vec<u8>,
    /// That of what this end sends, and of the inbox.
    own_era: Era,
    pub their_era: Era,
    /// What was left in the inbox when the other end's last era ended.
    pub remains: (Era, Vec<u8>),
    has_had_mail: bool,
    /// The bytes that this end has taken, and has not yet said so.
    taken: usize,
    /// Whether its lane will look again without being told.
    pub is_polling: bool,
    pub signal: Arc<Signal>,
}

/// What a read has brought.
pub enum Arrival {
    Letter(Key, Vec<u8>),
    /// A lane that is not polling has mail or room.
    News(Key),
}

#[derive(Default)]
pub struct Pipes {
    pub all: Vec<Pipe>,
    indices: HashMap<Key, usize>,
    /// The pipes that have bytes to send.
    turns: VecDeque<usize>,
    /// Emptied buffers, as many as one lane can fill.
    spares: Vec<Vec<u8>>,
    /// Frames of credit and of eras, which go first.
    credits: Vec<u8>,
    /// Roughly how many bytes are to be sent.
    pub backlog: usize,
    /// The head that is arriving, then its pipe and the bytes of its frame that are to come.
    head: Vec<u8>,
    frame: (usize, usize),
}

fn junk(what: &str) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, format!("it sent {what}"))
}

impl Pipes {
    pub fn index(&mut self, key: Key) -> usize {
        *self.indices.entry(key).or_insert_with(|| {
            self.all.push(Pipe { key, ..Pipe::default() });
            self.all.len() - 1
        })
    }

    /// The lanes on which anything has come.
    pub fn used(&self) -> impl Iterator<Item = Key> {
        self.all.iter().filter(|pipe| pipe.has_had_mail).map(|pipe| pipe.key)
    }

    /// Has a lane's pipe go on to an era, unless it is there. What it has not sent is dropped.
    pub fn begin(&mut self, index: usize, era: Era) {
        let pipe = &mut self.all[index];
        if std::mem::replace(&mut pipe.own_era, era) != era {
            self.backlog -=
                pipe.outbox.drain(..).map(|bytes| bytes.len()).sum::<usize>() - pipe.sent;
            (pipe.sent, pipe.unread, pipe.is_in_turn) = (0, 0, false);
            self.turns.retain(|&other| other != index);
            self.credits.extend([pipe.key, ERA | era.0].as_bytes());
        }
    }

    /// Queues some bytes of a lane's.
    #[inline]
    pub fn write(&mut self, index: usize, bytes: &[u8]) {
        let pipe = &mut self.all[index];
        match pipe.outbox.back_mut().filter(|last| last.len() < CHUNK) {
            Some(last) => last.extend_from_slice(bytes),
            None => {
                pipe.outbox.push_back_mut(self.spares.pop().unwrap_or_default()).extend(bytes);
            }
        }
        pipe.unread += bytes.len();
        self.give_turn(index, bytes.len());
    }

    pub fn post(&mut self, key: Key, letter: Vec<u8>) {
        let (index, size) = (self.index(key), letter.len());
        self.write(index, &(size as u64).to_le_bytes());
        match size {
            0 => {}
            1..FRAME => self.write(index, &letter),
            _ => {
                self.all[index].outbox.push_back(letter);
                self.give_turn(index, size);
            }
        }
    }

    #[inline]
    fn give_turn(&mut self, index: usize, bytes: usize) {
        self.backlog += bytes;
        if !std::mem::replace(&mut self.all[index].is_in_turn, true) {
            self.turns.push_back(index);
        }
    }

    /// Notes that a lane has taken so many bytes, and returns whether the other end is to be told.
    pub fn take(&mut self, index: usize, bytes: usize) -> bool {
        let pipe = &mut self.all[index];
        pipe.taken += bytes;
        let is_due = pipe.taken >= WINDOW / 4 && pipe.own_era == pipe.their_era;
        if is_due {
            let amount = std::mem::take(&mut pipe.taken) as u32;
            self.credits.extend([pipe.key, CREDIT | amount].as_bytes());
        }
        is_due
    }

    pub fn has_frames(&self) -> bool {
        !self.turns.is_empty() || !self.credits.is_empty()
    }

    /// Fills `batch` with the next frames.
    pub fn next_batch(&mut self, batch: &mut Vec<u8>) {
        batch.clear();
        batch.append(&mut self.credits);
        while let Some(index) = self.turns.pop_front_if(|_| batch.len() + FRAME <= BATCH) {
            let pipe = &mut self.all[index];
            let rest = &pipe.outbox[0][pipe.sent..];
            let bytes = &rest[..rest.len().min(FRAME - HEAD)];
            batch.extend([pipe.key, bytes.len() as u32].as_bytes());
            batch.extend_from_slice(bytes);
            (pipe.sent, self.backlog) = (pipe.sent + bytes.len(), self.backlog - bytes.len());
            if let Some(mut spent) = pipe.outbox.pop_front_if(|first| pipe.sent == first.len()) {
                pipe.sent = 0;
                spent.clear();
                let is_kept = spent.capacity() <= 4 * CHUNK && self.spares.len() < WINDOW / CHUNK;
                self.spares.extend(is_kept.then_some(spent));
            }
            pipe.is_in_turn = !pipe.outbox.is_empty();
            self.turns.extend(pipe.is_in_turn.then_some(index));
        }
    }

    /// Sorts bytes from the wire into their pipes.
    pub fn read(&mut self, mut bytes: &[u8], mut arrive: impl FnMut(Arrival)) -> io::Result<()> {
        while !bytes.is_empty() {
            let (index, missing) = self.frame;
            let wanted = if missing > 0 { missing } else { HEAD - self.head.len() };
            let part = bytes.split_off(..wanted.min(bytes.len())).expect("it has that many");
            if missing > 0 {
                self.frame.1 -= part.len();
                self.all[index].receive(part, &mut arrive)?;
                continue;
            }
            self.head.extend_from_slice(part);
            if let Ok(head) = <[u8; HEAD]>::try_from(&*self.head) {
                self.head.clear();
                self.open_frame(zerocopy::transmute!(head), &mut arrive)?;
            }
        }
        Ok(())
    }

    fn open_frame(
        &mut self,
        [key, word]: [u32; 2],
        arrive: &mut impl FnMut(Arrival),
    ) -> io::Result<()> {
        let (index, amount) = (self.index(key), (word & !CREDIT) as usize);
        if self.all.len() > MOST_PIPES {
            return Err(junk("frames for too many lanes"));
        }
        let pipe = &mut self.all[index];
        if word & (CREDIT | ERA) == ERA && key < ANSWERS {
            let era = std::mem::replace(&mut pipe.their_era, Era(word & !ERA));
            (pipe.remains, pipe.taken) = ((era, std::mem::take(&mut pipe.inbox)), 0);
            return Ok(());
        }
        if word & CREDIT == 0 {
            self.frame = (index, amount);
            return if amount <= FRAME { Ok(()) } else { Err(junk("an oversized frame")) };
        }
        if pipe.their_era != pipe.own_era {
            return Ok(());
        }
        pipe.unread = pipe.unread.checked_sub(amount).ok_or_else(|| junk("too much credit"))?;
        if !pipe.is_polling {
            arrive(Arrival::News(key));
        }
        Ok(())
    }
}

impl Pipe {
    /// How many bytes a lane of this era may queue.
    #[inline]
    pub fn room(&self, era: Era) -> usize {
        if era == self.own_era { WINDOW - self.unread } else { 0 }
    }

    fn receive(&mut self, bytes: &[u8], arrive: &mut impl FnMut(Arrival)) -> io::Result<()> {
        if self.key >= ANSWERS {
            return self.receive_letters(bytes, arrive);
        }
        if self.inbox.len() + self.taken + bytes.len() > WINDOW {
            return Err(junk("more than a lane has room for"));
        }
        self.inbox.extend_from_slice(bytes);
        self.has_had_mail = true;
        // Only a hint: the link's lock orders the bytes.
        self.signal.has_mail.store(true, Relaxed);
        if !self.is_polling {
            arrive(Arrival::News(self.key));
        }
        Ok(())
    }

    /// `taken` is one more than the size of the letter that is arriving, once that is known.
    fn receive_letters(
        &mut self,
        mut bytes: &[u8],
        arrive: &mut impl FnMut(Arrival),
    ) -> io::Result<()> {
        loop {
            let size = self.taken.checked_sub(1);
            let missing = size.unwrap_or(size_of::<u64>()) - self.inbox.len();
            let Some(part) = bytes.split_off(..missing) else {
                self.inbox.extend_from_slice(bytes);
                return Ok(());
            };
            self.inbox.extend_from_slice(part);
            let whole = std::mem::take(&mut self.inbox);
            if size.is_some() {
                self.taken = 0;
                arrive(Arrival::Letter(self.key, whole));
                continue;
            }
            let size = u64::from_le_bytes(whole.try_into().expect("it is whole")) as usize;
            let refusal = |_| junk(&format!("{size} bytes, and there is no room for them"));
            self.inbox.try_reserve_exact(size).map_err(refusal)?;
            self.taken = size + 1;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Moves everything, in pieces of random size. Returns the letters in the order that they came.
    fn carry(from: &mut Pipes, to: &mut Pipes, random: &mut fastrand::Rng) -> Vec<(Key, Vec<u8>)> {
        let (mut batch, mut letters) = (Vec::new(), Vec::new());
        while from.has_frames() {
            from.next_batch(&mut batch);
            for piece in batch.chunks(random.usize(1..9000)) {
                let note = |arrival| match arrival {
                    Arrival::Letter(key, letter) => letters.push((key, letter)),
                    Arrival::News(_) => {}
                };
                to.read(piece, note).unwrap();
            }
        }
        letters
    }

    #[test]
    fn letters_come_whole_and_in_order_however_the_bytes_are_cut() {
        let mut random = fastrand::Rng::with_seed(6);
        let (mut near, mut far) = (Pipes::default(), Pipes::default());
        for _ in 0..20 {
            let sizes = [0, 1, FRAME - 1, FRAME, random.usize(..100_000), 0];
            let letters = sizes.map(|size| (ORDERS, vec![random.u8(..); size]));
            letters.iter().for_each(|(key, letter)| near.post(*key, letter.clone()));
            assert_eq!(carry(&mut near, &mut far, &mut random), letters);
            assert_eq!(near.backlog, 0);
        }
    }

    #[test]
    fn a_short_letter_overtakes_a_long_one_within_a_batch() {
        let (mut near, mut far) = (Pipes::default(), Pipes::default());
        near.post(CARGO, vec![1; 10 << 20]);
        near.post(ORDERS, vec![2]);
        let (mut batch, mut letters) = (Vec::new(), Vec::new());
        near.next_batch(&mut batch);
        far.read(&batch, |arrival| letters.push(arrival)).unwrap();
        assert!(matches!(&letters[..], [Arrival::Letter(ORDERS, letter)] if letter == &[2]));
    }

    #[test]
    fn bytes_and_credit_stay_in_their_era_when_both_systems_restart_at_once() {
        let era = |restarts: [u32; 2]| Era::of(restarts.map(Epoch::after));
        let mut random = fastrand::Rng::with_seed(1);
        let (mut near, mut far) = (Pipes::default(), Pipes::default());
        let lane = [near.index(7), far.index(7)][0];
        near.write(lane, &[1; WINDOW / 2]);
        carry(&mut near, &mut far, &mut random);
        assert!(far.take(lane, WINDOW / 2));
        far.all[lane].inbox.truncate(3);

        near.write(lane, &[2; 10]);
        near.begin(lane, era([1, 0]));
        far.begin(lane, era([0, 1]));
        near.write(lane, &[3; 5]);
        carry(&mut near, &mut far, &mut random);
        carry(&mut far, &mut near, &mut random);
        let (sender, receiver) = (&near.all[lane], &far.all[lane]);
        assert_eq!([[0, 0], [1, 0]].map(|it| sender.room(era(it))), [0, WINDOW - 5]);
        assert!(receiver.their_era == era([1, 0]) && receiver.their_era != receiver.own_era);
        assert!(receiver.inbox == [3; 5] && receiver.remains == (era([0, 0]), vec![1; 3]));
        assert_eq!(near.backlog, 0);
    }

    #[test]
    fn what_breaks_the_rules_is_refused() {
        let refusal = |frames: &[u8]| Pipes::default().read(frames, drop).unwrap_err().to_string();
        assert_eq!(refusal([0, FRAME as u32 + 1].as_bytes()), "it sent an oversized frame");
        assert_eq!(refusal([0, CREDIT | 1].as_bytes()), "it sent too much credit");
        let huge = refusal([CARGO, 8, u32::MAX, u32::MAX].as_bytes());
        assert!(huge.ends_with("there is no room for them"), "{huge}");
        let frame = [[0, FRAME as u32].as_bytes(), &[0; FRAME]].concat();
        let flood = frame.repeat(WINDOW / FRAME + 1);
        assert_eq!(refusal(&flood), "it sent more than a lane has room for");
    }
}

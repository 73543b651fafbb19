//! A host and two units on processors whose caches are not coherent. The host lays jobs out as the
//! real one does, and knows what each must leave in the window.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::ops::Range;
use std::ptr::NonNull;
use std::rc::Rc;
use std::time::Duration;

use codelet_core::area::Area;
use codelet_core::buffer::Mode;
use codelet_core::context::Site;
use codelet_core::job::{ALIGN, Entry, Job, Place};
use codelet_core::local::Local;
use codelet_core::mailbox::Port;
use codelet_core::memory::Memory;
use codelet_core::package::{Body, Costs, Endpoint, Invocation};
use codelet_core::procedure::Step;
use codelet_core::unit::Unit;
use codelet_core::window::Layout;
use fastrand::Rng;

#[cfg(not(miri))]
use crate::cached::{Cached as Processor, on_many_machines};
#[cfg(miri)]
use crate::coherent::{Coherent as Processor, on_many_machines};
use crate::dma::LateDma;
use crate::mailbox::{Silence, open};
use crate::stir::{COMPLAINT, Contents, IMAGE, SIGHTS, Script, Sight, stir};
use crate::support::{HOST, package};

pub const LAYOUT: Layout = Layout { units: 2, polls: 0, call_words: 0, local: 0 };
/// The bytes of the window that are for jobs and copies.
const ROOM: usize = 64 << 10;
/// The bytes at the start of a body that are kept for plain values.
pub const VALUES: usize = ALIGN;

/// Some bytes of the window, which are used again once this is dropped.
struct Lot(Range<usize>);

/// A packed copy in the window, and what it holds.
pub struct Replica {
    lot: Rc<Lot>,
    serial: u32,
    pub area: Area,
    bytes: Vec<u8>,
}

/// Where a loan starts out.
#[derive(Clone)]
pub enum Berth {
    /// In the job's body, if it lends any bytes.
    Body,
    /// In a copy of the job's own.
    Own,
    /// In a copy that others may use. If it is written, it ends in one of the job's own.
    Shared(Rc<Replica>),
}

pub type Lent = (Mode, Area, Berth);

/// A job in the window.
pub struct Cargo {
    pub call: Invocation,
    pub job: Job,
    pub entries: Vec<Entry>,
    /// What its unit must answer.
    pub outcome: Result<u64, String>,
    /// Its own copies, as they must be when it has succeeded.
    pub made: Vec<Rc<Replica>>,
    shared: Vec<Rc<Replica>>,
    /// Each loan that it writes in its body: its offset in the window, and what it must hold.
    small: Vec<(usize, Vec<u8>)>,
    _lot: Rc<Lot>,
}

#[derive(Debug)]
pub struct Answer {
    pub unit: usize,
    pub outcome: Result<u64, String>,
    /// What each unit that had the task spent on it.
    pub costs: Vec<Costs>,
}

pub struct Array<'a> {
    /// Units with local memory are given no pieces.
    gathers: bool,
    pub host: Port<&'a Processor, Silence>,
    pub units: [Unit<'a, Processor, Silence>; 2],
    memories: &'a [Processor; 3],
    lots: RefCell<Vec<std::rc::Weak<Lot>>>,
    serial: Cell<u32>,
    /// Counts the calls, and is their generation.
    calls: Cell<u32>,
    rng: RefCell<Rng>,
}

/// Calls `test` with many arrays, whose units each have so many bytes of local memory.
pub fn on_many_arrays(local: usize, test: impl Fn(&mut Rng, &Array<'_>)) {
    on_many_machines(LAYOUT.jobs() + ROOM / 4, |rng, memories: &[_; 3]| {
        LAYOUT.format(&memories[0]);
        let (engines, mut banks) =
            ([0, 1].map(LateDma), [(); 2].map(|()| vec![0xcc; local + ALIGN]));
        let mut banks = banks.iter_mut();
        let units = [0, 1].map(|unit| {
            let (memory, bank) = (&memories[unit + 1], banks.next().unwrap());
            let start = bank.as_ptr().align_offset(ALIGN);
            let bank = NonNull::from(&mut bank[start..][..local]);
            let site = Site { image: &IMAGE, unit, units: 2, clock: || Duration::ZERO };
            // SAFETY: the bank is this unit's alone, the base is this memory's, and `load` makes
            // loans that overlap only if they are read.
            unsafe {
                let local = (local > 0).then(|| Local::new(bank, &engines[unit]));
                Unit::new(open(memory, LAYOUT, Endpoint::unit(unit)), site, memory.base(), local)
            }
        });
        let (host, (lots, serial, calls)) = (open(&memories[0], LAYOUT, HOST), Default::default());
        SIGHTS.take();
        let array = Array {
            gathers: local == 0,
            host,
            units,
            memories,
            lots,
            serial,
            calls,
            rng: rng.fork().into(),
        };
        test(rng, &array);
    });
}

impl Replica {
    fn place(&self, area: Area) -> Place {
        let stride = self.area.row_bytes();
        let at = self.lot.0.start as u64 + area.top * stride + area.left;
        Place { at: at as u32, stride: stride as u32, serial: self.serial }
    }

    fn part(&self, area: Area) -> Vec<u8> {
        let row = |row| &self.bytes[(row * self.area.row_bytes() + area.left) as usize..];
        (area.top..area.bottom)
            .flat_map(|at| &row(at)[..area.row_bytes() as usize])
            .copied()
            .collect()
    }
}

impl Array<'_> {
    /// The first gap that will do, so that stale lines and stale tiles are often met.
    fn allocate(&self, bytes: usize) -> Rc<Lot> {
        let (mut lots, size) = (self.lots.borrow_mut(), bytes.max(1).next_multiple_of(ALIGN));
        lots.retain(|lot| lot.strong_count() > 0);
        let (mut index, mut at) = (0, 4 * LAYOUT.jobs());
        while let Some(lot) =
            lots.get(index).and_then(|lot| lot.upgrade()).filter(|lot| lot.0.start < at + size)
        {
            (index, at) = (index + 1, lot.0.end);
        }
        let lot = Rc::new(Lot(at..at + size));
        lots.insert(index, Rc::downgrade(&lot));
        lot
    }

    fn junk(&self, bytes: usize) -> Vec<u8> {
        let mut junk = vec![0; bytes];
        self.rng.borrow_mut().fill(&mut junk);
        junk
    }

    /// A new copy, of random bytes.
    pub fn replica(&self, rows: u64, row_bytes: u64) -> Replica {
        let area = Area::of(rows, row_bytes);
        let bytes = self.junk(area.bytes() as usize);
        let lot = self.allocate(bytes.len());
        self.host.memory.copy_in(lot.0.start / 4, &bytes);
        self.serial.update(|serial| serial + 1);
        Replica { lot, serial: self.serial.get(), area, bytes }
    }

    /// Puts a job in the window.
    pub fn load(&self, script: Script, loans: &[Lent]) -> Cargo {
        let (memory, script) = (self.host.memory, Script { loans: loans.len() as u8, ..script });
        let mut body = self.junk(body_bytes(loans));
        let values = postcard::to_slice(&script, &mut body).unwrap().len() as u32;
        // Some loans that are changed are gathered by the unit, a row at a time.
        let is_gathered = |(mode, area, berth): &Lent| {
            matches!((mode, berth), (Mode::Write, Berth::Shared(_)))
                && self.gathers
                && area.rows() % 2 == 0
        };
        let pieces =
            loans.iter().filter(|loan| is_gathered(loan)).map(|loan| loan.1.rows() as u32).sum();
        let lot = self.allocate(Job::head_bytes(loans.len() + pieces as usize) + body.len());
        let (job, mut next_piece) = (Job { at: lot.0.start / 4 }, loans.len()..);
        let [at, count, size] = [job.at, loans.len(), body.len()].map(|number| number as u32);
        let call = Invocation {
            function: 0,
            job: at,
            loans: count,
            pieces,
            body: size,
            values,
            is_delegated: false,
        };
        job.open(memory);
        memory.copy_in(job.body(call) / 4, &body);

        let (mut entries, mut contents, mut own, mut shared) = (vec![], vec![], vec![], vec![]);
        let mut offset = VALUES;
        for (index, &(mode, area, ref berth)) in loans.iter().enumerate() {
            let (rows, row_bytes, size) = (area.rows(), area.row_bytes(), area.bytes() as usize);
            let is_made =
                matches!(berth, Berth::Own) || mode.writes() && !matches!(berth, Berth::Body);
            let made = is_made.then(|| self.replica(rows, row_bytes));
            let (mut source, mut bytes) = match (berth, &made) {
                (Berth::Shared(replica), _) => {
                    shared.push(replica.clone());
                    (replica.place(area), replica.part(area))
                }
                (_, Some(made)) => (made.place(made.area), made.bytes.clone()),
                _ if !mode.is_lent() => (Place::default(), Vec::new()),
                _ => {
                    let at = (job.body(call) + offset) as u32;
                    let bytes = body[offset..][..size].to_vec();
                    offset += size.next_multiple_of(4);
                    (Place { at, stride: row_bytes as u32, serial: 0 }, bytes)
                }
            };
            if matches!(mode, Mode::Sum | Mode::Scratch) {
                bytes.fill(0);
            }
            let place = made.as_ref().map_or(source, |made| made.place(made.area));
            if is_gathered(&loans[index]) {
                for (row, index) in (0..rows as u32).zip(&mut next_piece) {
                    let [place, source] =
                        [place, source].map(|all| Place { at: all.at + row * all.stride, ..all });
                    job.set_entry(memory, index, Entry { mode, rows: 1, row_bytes, place, source });
                }
                source = place;
            }
            job.set_entry(
                memory,
                index,
                *entries.push_mut(Entry { mode, rows, row_bytes, place, source }),
            );
            contents.push(Contents { mode, size: [rows as usize, row_bytes as usize], bytes });
            own.push(made);
        }

        let hops = script.route.iter().take_while(|unit| unit.is_some()).count() as u8;
        let digest = (0..=hops).fold(0, |_, hop| stir(&mut contents, hop));
        let (mut made, mut small) = (Vec::new(), Vec::new());
        for ((Contents { mode, bytes, .. }, own), entry) in
            contents.into_iter().zip(own).zip(&entries)
        {
            match own {
                _ if mode == Mode::Scratch => {
                    shared.extend(own.map(|own| Rc::new(Replica { bytes: vec![], ..own })))
                }
                Some(own) => made.push(Rc::new(Replica { bytes, ..own })),
                None if mode.writes() => small.push((entry.place.at as usize, bytes)),
                None => {}
            }
        }
        Cargo {
            call,
            outcome: if script.fails { Err(COMPLAINT.into()) } else { Ok(digest) },
            job,
            entries,
            made,
            shared,
            small,
            _lot: lot,
        }
    }

    pub fn send(&self, unit: usize, call: Invocation) {
        let generation = self.calls.replace(self.calls.get() + 1);
        assert!(self.host.send(&package(HOST, Endpoint::unit(unit), generation, Body::Call(call))));
    }

    /// Lets the units finish, and returns the answers in the order of the calls.
    pub fn answers(&self) -> Vec<Answer> {
        while self.units.iter().any(Unit::poll) {}
        assert!(
            self.memories.iter().all(Processor::is_clean),
            "a line could be evicted over a job"
        );
        assert_eq!([0, 1].map(|unit| LateDma(unit).under_way()), [0; 2]);
        let mut calls = BTreeMap::<_, Vec<_>>::new();
        while let Some(sent) = self.host.receive().unwrap() {
            assert_eq!(sent.reply, package(HOST, HOST, 0, Body::Done).reply);
            calls.entry(sent.generation).or_default().push((sent.source, sent.body));
        }
        calls.into_values().map(answer).collect()
    }

    /// Sends jobs to unit 0 all at once, and checks what they do.
    pub fn run(&self, cargoes: &[&Cargo]) -> Vec<Answer> {
        cargoes.iter().for_each(|cargo| self.send(0, cargo.call));
        let answers = self.answers();
        assert_eq!(answers.len(), cargoes.len());
        cargoes.iter().zip(&answers).for_each(|(cargo, answer)| self.check(cargo, answer));
        answers
    }

    /// Checks a job's answer, what it has written, and that it has spoilt no copy of others'.
    pub fn check(&self, cargo: &Cargo, answer: &Answer) {
        assert_eq!(answer.outcome, cargo.outcome, "{:#?}", cargo.entries);
        let holds = |at: usize, expected: &[u8]| {
            let mut bytes = vec![0; expected.len()];
            self.host.memory.copy_out(at / 4, &mut bytes);
            assert!(bytes == expected, "the bytes at {at} are wrong: {:#?}", cargo.entries);
        };
        cargo.shared.iter().for_each(|replica| holds(replica.lot.0.start, &replica.bytes));
        if answer.outcome.is_ok() {
            cargo.made.iter().for_each(|replica| holds(replica.lot.0.start, &replica.bytes));
            cargo.small.iter().for_each(|(at, bytes)| holds(*at, bytes));
        }
    }

    /// What the kernels have seen since this was last called.
    pub fn sights(&self) -> Vec<Sight> {
        SIGHTS.take()
    }
}

pub fn body_bytes(loans: &[Lent]) -> usize {
    let small =
        loans.iter().filter(|(mode, _, berth)| mode.is_lent() && matches!(berth, Berth::Body));
    VALUES + small.map(|(_, area, _)| (area.bytes() as usize).next_multiple_of(4)).sum::<usize>()
}

fn answer(packages: Vec<(Endpoint, Body)>) -> Answer {
    let (mut text, mut steps, mut costs, mut end) = (Vec::new(), Vec::new(), Vec::new(), None);
    for (source, body) in packages {
        match body {
            Body::Spent(spent) => costs.push(spent),
            Body::Text(chunk) => text.extend(chunk),
            Body::Steps(chunk) => steps.extend(chunk),
            Body::Done | Body::Failed if end.is_none() => end = Some((source, body)),
            other => panic!("a unit sent {other:?}"),
        }
    }
    let (source, end) = end.expect("the call is answered");
    let outcome = match (end, postcard::from_bytes(&steps)) {
        (Body::Done, Ok((Step::Value(_), digest, Step::Return))) => Ok(digest),
        (Body::Done, other) => panic!("the steps are {other:?}"),
        _ => Err(String::from_utf8(text).unwrap()),
    };
    Answer { unit: source.as_unit().unwrap(), outcome, costs }
}

//! Both ends of a serial line, with a simulated clock and seeded noise between them.

use std::collections::VecDeque;
use std::time::Duration;

use codelet_core::context::Site;
use codelet_core::kernel::{Image, Item, table};
use codelet_objects::link::Slot;
use codelet_objects::serial::{Answer, Line, LinkLoss, Terms};
use codelet_objects::{
    CallError, Directory, Epoch, Owner, Pending, Plane, Published, Resident, Roster, Setup,
    SystemEntry,
};
use fastrand::Rng;

use crate::ledger::{self, Ledger, LedgerHandle};

const FUNCTIONS: usize = Ledger::FUNCTIONS.len() + Keeper::FUNCTIONS.len();
static IMAGE: Image = Image {
    functions: &table::<FUNCTIONS>(&[Ledger::FUNCTIONS, Keeper::FUNCTIONS]),
    project: None,
};

fn site() -> Site {
    Site { image: &IMAGE, ..ledger::site() }
}

const PATIENCE: Duration = Duration::from_secs(5);
/// What a ledger adds when it loses its host.
const LOST: u8 = 255;

impl Published for Ledger {
    fn link_lost(&mut self, _: LinkLoss) {
        self.push(LOST);
    }
}

/// Holds a ledger that a host has given it, and pushes to that whenever it loses a host.
pub struct Keeper(Option<LedgerHandle>);

#[codelet_macros::object(published)]
impl Keeper {
    pub fn keep(&mut self, ledger: Option<LedgerHandle>) {
        self.0 = ledger;
    }

    /// Moves its ledger's entries to another.
    pub fn copy_to(&self, other: LedgerHandle) {
        self.0.as_ref().unwrap().replace(&[]).then(move |entries| other.replace(&entries));
    }
}

impl Published for Keeper {
    fn link_lost(&mut self, _: LinkLoss) {
        self.0.iter().for_each(|ledger| _ = ledger.push(LOST));
    }
}

/// What a wire does to the bytes that are put on it.
type Damage = Box<dyn FnMut(&[u8], &mut VecDeque<u8>)>;

fn noise(seed: u64, one_in: u32) -> Damage {
    let mut random = Rng::with_seed(seed);
    Box::new(move |bytes, wire| {
        for &byte in bytes {
            match random.u32(..3 * one_in) {
                0 => {}
                1 => wire.push_back(byte ^ 1 << random.u8(..8)),
                2 => wire.extend([byte, random.u8(..)]),
                _ => wire.push_back(byte),
            }
        }
    })
}

fn clean() -> Damage {
    Box::new(|bytes, wire| wire.extend(bytes))
}

fn cut() -> Damage {
    Box::new(|_, _| {})
}

/// A board that has published a ledger, and the host that is on its line.
struct Bench {
    board: Resident,
    /// The firmware's own handle.
    ledger: LedgerHandle,
    line: Line,
    host: Option<Owner>,
    loss: Option<LinkLoss>,
    /// To the board, and from it.
    wires: [(Damage, VecDeque<u8>); 2],
    /// The bytes that each carries in a step.
    rate: usize,
    sessions: u32,
    now: Duration,
}

impl Bench {
    fn new(damage: [Damage; 2]) -> Self {
        let mut board = Resident::new(site(), || ());
        let ledger = board.publish("ledger", Ledger::open(1).unwrap()).unwrap();
        let (line, wires) =
            (Line::of_host(Box::new(|| ())), damage.map(|it| (it, VecDeque::new())));
        let (host, loss, sessions, now) = Default::default();
        Self { board, ledger, line, host, loss, wires, rate: 100, sessions, now }
    }

    fn step(&mut self) {
        self.now += Duration::from_millis(5);
        let (now, rate) = (self.now, self.rate);
        let [to_board, to_host] = self
            .wires
            .each_mut()
            .map(|(_, wire)| Vec::from_iter(wire.drain(..rate.min(wire.len()))));
        let [mut down, up] = self.wires.each_mut().map(|(damage, wire)| {
            move |bytes: &[u8]| {
                let size = bytes.len().min((4 * rate).saturating_sub(wire.len()));
                damage(&bytes[..size], wire);
                size
            }
        });
        self.board.line.receive(&to_board, now);
        let entered = self.board.plane().enter();
        self.board.serve(now, up);
        drop(entered);

        self.line.receive(&to_host, now);
        self.line.transmit(now, &mut down);
        let loss = self.line.take_loss();
        self.loss = loss.or(self.loss);
        if let Some(host) = &mut self.host {
            let _entered = host.plane().enter();
            let directory = host.plane().directory().clone();
            directory.pump(1);
            loss.iter().for_each(|loss| directory.lose(1, &loss.to_string()));
            host.poll();
        }
    }

    #[track_caller]
    fn until<T>(&mut self, mut look: impl FnMut(&mut Self) -> Option<T>) -> T {
        let found = (0..100_000).find_map(|_| {
            self.step();
            look(self)
        });
        found.expect("it never happened")
    }

    #[track_caller]
    fn wait<R>(&mut self, mut pending: Pending<R>) -> Result<R, CallError> {
        self.until(|_| pending.try_take())
    }

    /// Begins a session as a new host, and returns the board's plane.
    fn attach(&mut self) -> Plane {
        let system = |name: &str| SystemEntry {
            name: name.into(),
            planes: vec![format!("{name}/0")],
            has_fixed_heaps: name == "serial",
        };
        let functions = IMAGE.functions.iter().map(|it| it.fingerprint).collect();
        let roster =
            Roster { systems: vec![system("host"), system("serial")], slots: 32, functions };
        (self.sessions, self.host, self.loss) = (self.sessions + 1, None, None);
        let session = self.line.call(self.sessions, Some(PATIENCE), self.now);
        let terms = Terms { roster, system: 1, epoch: Epoch::default(), last_region: 0 };
        session.send_letter(&terms).unwrap();
        let lanes = session.open_lanes(2);
        let answer = self.until(|bench| bench.line.session().unwrap().take_letter());
        assert!(matches!(answer, Ok(Answer::Welcome(theirs)) if IMAGE.hashes().eq(theirs.clone())));
        let (directory, mut inboxes) = Directory::new(Setup {
            roster: terms.roster,
            system: 0,
            image: &IMAGE,
            lane: &mut |_, owner| lanes.to(owner),
            bell: &mut |_| Box::new(|| ()),
            allocator: Box::new(|_, _| None),
        });
        self.host = Some(Owner::new(inboxes.remove(0), site()));
        directory.context("serial/0").unwrap()
    }

    /// Empties the ledger, as the firmware itself.
    fn take_entries(&mut self) -> Vec<u8> {
        self.wait(self.ledger.replace(&[])).unwrap()
    }
}

#[test]
fn each_call_runs_once_and_in_order_whatever_the_noise() {
    for (seed, one_in) in (0..).step_by(2).zip([100_000, 1000, 300, 100]) {
        let mut bench = Bench::new([noise(seed, one_in), noise(seed + 1, one_in)]);
        let ledger = bench.attach().find::<Ledger>("ledger");
        let pushes = Vec::from_iter((2..60).map(|byte| (byte, ledger.push(byte))));
        for (byte, push) in pushes {
            assert_eq!(bench.wait(push), Ok(Vec::from_iter(1..=byte)));
        }
        // Longer than a pipe's credit, and with slots that end in zeros.
        let long = Vec::from_iter((0..5000_u32).map(|at| (at % 97).saturating_sub(40) as u8));
        assert_eq!(bench.wait(ledger.replace(&long)), Ok(Vec::from_iter(1..60)));
        assert_eq!(bench.wait(ledger.replace(&[])), Ok(long));
    }
}

#[test]
fn a_cut_in_either_wire_at_any_moment_fails_the_calls_that_it_catches() {
    for moment in 0..40 {
        let mut bench = Bench::new([noise(moment, 500), noise(!moment, 500)]);
        let ledger = bench.attach().find::<Ledger>("ledger");
        let pushes = Vec::from_iter((2..80).map(|byte| (byte, ledger.push(byte))));
        (0..moment).for_each(|_| bench.step());
        bench.wires[moment as usize % 2].0 = cut();
        let outcomes = Vec::from_iter(pushes.into_iter().map(|(byte, it)| (byte, bench.wait(it))));
        bench.until(|bench| (!bench.board.is_attached()).then_some(()));

        let mut entries = bench.take_entries();
        assert_eq!(entries.pop(), Some(LOST));
        assert!(entries.iter().copied().eq(1..=entries.len() as u8), "{entries:?}");
        assert!(outcomes.last().unwrap().1.is_err());
        for (byte, outcome) in outcomes {
            match outcome {
                Ok(_) => assert!(entries.contains(&byte)),
                Err(CallError::Lost { may_have_run, .. }) => {
                    assert!(may_have_run || !entries.contains(&byte));
                }
                Err(other) => panic!("{other}"),
            }
        }
        bench.wires[moment as usize % 2].0 = clean();
        let ledger = bench.attach().find::<Ledger>("ledger");
        assert_eq!(bench.wait(ledger.push(7)), Ok(vec![7]));
    }
}

#[test]
fn a_slow_line_has_nothing_sent_twice_and_an_idle_one_stays_up() {
    let sent = std::rc::Rc::new(std::cell::Cell::new(0));
    let count = sent.clone();
    let counting: Damage = Box::new(move |bytes, wire| {
        count.set(count.get() + bytes.iter().filter(|&&byte| byte == 0xa5).count());
        wire.extend(bytes);
    });
    let mut bench = Bench::new([counting, clean()]);
    // As at 9600 baud.
    bench.rate = 5;
    let ledger = bench.attach().find::<Ledger>("ledger");
    bench.wait(ledger.replace(&[0xa5; 3000])).unwrap();
    assert!((3000..3030).contains(&sent.get()), "{}", sent.get());
    let later = bench.now + 3 * PATIENCE;
    bench.until(|bench| (bench.now > later).then_some(()));
    assert_eq!((bench.loss, bench.board.is_attached()), (None, true));
}

#[test]
fn each_end_learns_why_a_session_has_ended() {
    let mut bench = Bench::new([noise(1, 200), noise(2, 200)]);
    bench.attach();
    bench.attach();
    bench.line.session().unwrap().leave();
    assert_eq!(bench.until(|bench| bench.loss), LinkLoss::Detached);
    assert_eq!(bench.take_entries(), [1, LOST, LOST]);

    bench.attach();
    bench.board = Resident::new(site(), || ());
    assert_eq!(bench.until(|bench| bench.loss), LinkLoss::Forgotten);

    bench.attach();
    let start = bench.now;
    bench.wires[1].0 = cut();
    assert_eq!(bench.until(|bench| bench.loss), LinkLoss::Silent);
    assert!((bench.now - start).abs_diff(PATIENCE) < PATIENCE / 5);

    // A later host, whose greeting has 2 for its version.
    bench.wires = [rewriting(0, |frame| frame[5] = 2), rewriting(1, |frame| frame[5] = 3)]
        .map(|damage| (damage, VecDeque::new()));
    bench.line.call(0, Some(PATIENCE), bench.now);
    bench.loss = None;
    assert_eq!(bench.until(|bench| bench.loss), LinkLoss::Version(3));
}

#[test]
fn a_line_that_echoes_is_not_taken_for_a_board() {
    let mut line = Line::of_host(Box::new(|| ()));
    line.call(1, Some(PATIENCE), Duration::ZERO);
    while let Some(now) = line.alarm() {
        let mut echo = Vec::new();
        line.transmit(now, |bytes| (echo.extend(bytes), bytes.len()).1);
        line.receive(&echo, now);
    }
    assert_eq!(line.take_loss(), Some(LinkLoss::Unanswered));
}

#[test]
fn a_lane_that_is_not_read_runs_out_of_credit_and_holds_up_no_other() {
    let mut ends = [Line::of_host, Line::of_board].map(|new| new(Box::new(|| ())));
    let exchange = |ends: &mut [Line; 2]| {
        for _ in 0..2 {
            let [from, to] = ends;
            let carry = |bytes: &[u8]| (to.receive(bytes, Duration::ZERO), bytes.len()).1;
            from.transmit(Duration::ZERO, carry);
            ends.reverse();
        }
    };
    ends[0].call(1, None, Duration::ZERO);
    exchange(&mut ends);
    let [near, far] = ends.each_mut().map(|end| end.session().unwrap().open_lanes(2));
    let (mut unread, mut slot) = (0, Slot::default());
    for number in 1..200 {
        unread += u32::from(near.to(0).send(&[!0; 15], false));
        assert!(near.to(1).send(&[number; 15], false));
        exchange(&mut ends);
        assert!(far.to(1).receive(&mut slot) && slot == [number; 15]);
    }
    assert!((16..24).contains(&unread), "{unread}");
}

#[test]
fn what_a_host_made_goes_with_it_unless_the_board_holds_it() {
    let mut bench = Bench::new([clean(), clean()]);
    let board = bench.attach();
    let host = board.directory().context("host/0").unwrap();
    let published = board.find::<Ledger>("ledger");
    let copies = [&board, &host].map(|plane| bench.wait(published.copy_to(plane.clone())).unwrap());
    assert_eq!(copies.each_ref().map(|it| bench.wait(it.push(2)).unwrap()), [[1, 2], [1, 2]]);
    let count = |bench: &mut Bench, board: &Plane| {
        let directory = board.directory().clone();
        let ask = std::thread::spawn(move || directory.status(Duration::from_secs(60))[1].objects);
        while !ask.is_finished() {
            bench.step();
        }
        ask.join().unwrap()
    };
    let keeper = bench.board.publish("keeper", Keeper(None)).unwrap();
    let kept = Ledger::open_on(&board, 9);
    bench.wait(board.find::<Keeper>("keeper").keep(Some(kept))).unwrap();
    assert_eq!(count(&mut bench, &board), Some(4));
    bench.attach();
    let board = bench.attach();
    assert_eq!(count(&mut bench, &board), Some(3));

    // The handle of a universe that has gone still works, and is still the object's last.
    bench.take_entries();
    keeper.copy_to(bench.ledger.clone());
    let entries = bench.until(|bench| Some(bench.take_entries()).filter(|it| !it.is_empty()));
    assert_eq!(entries, [9, LOST, LOST]);
    bench.wait(keeper.keep(None)).unwrap();
    assert_eq!(count(&mut bench, &board), Some(2));
}

/// Changes each frame that one side writes, and mends its checksum.
fn rewriting(side: u8, mut change: impl FnMut(&mut Vec<u8>) + 'static) -> Damage {
    let mut frame = Vec::new();
    Box::new(move |bytes, wire| {
        for &byte in bytes {
            if byte != 0 {
                frame.push(byte);
                continue;
            }
            let mut plain = std::mem::take(&mut frame);
            // The first may have begun before this was put in.
            let Ok(size @ 10..) = cobs::decode_in_place(&mut plain) else { continue };
            plain.truncate(size - 4);
            change(&mut plain);
            let crc = crc::Crc::<u32>::new(&crc::CRC_32_ISCSI);
            plain.extend(crc.checksum(&[&[side], &plain[..]].concat()).to_le_bytes());
            let mut encoded = [0; 1024];
            let size = cobs::encode(&plain, &mut encoded);
            wire.extend(&encoded[..=size]);
        }
    })
}

#[test]
fn junk_ends_at_worst_its_session() {
    let mut losses = Vec::new();
    for seed in 0..150 {
        let mut bench = Bench::new([clean(), clean()]);
        let ledger = bench.attach().find::<Ledger>("ledger");
        let mut random = Rng::with_seed(seed);
        // Bytes that are no frames change nothing.
        for (_, bytes, ..) in &mut bench.wires {
            let zeros = random.usize(2..400);
            let mut byte = || if random.usize(..zeros) == 0 { 0 } else { random.u8(..) };
            bytes.extend((0..600).map(|_| byte()));
        }
        assert_eq!(bench.wait(ledger.push(2)), Ok(vec![1, 2]));

        let side = random.u8(..2);
        bench.wires[usize::from(side)].0 = rewriting(side, move |frame| {
            let (at, byte) = (random.usize(4..frame.len()), random.u8(..));
            match random.u8(..12) {
                0 | 1 => frame[at] = byte,
                2 => frame[at.min(12)] ^= 1 << (byte % 8),
                3 => frame.truncate(at),
                4 => frame.extend(std::iter::repeat_n(byte, byte.into())),
                _ => {}
            }
        });
        // A plane's calls are held, where a program's would wait for the line.
        let entered = bench.board.plane().enter();
        let _calls = [0, 3, 300, 30, 1].map(|size| ledger.replace(&vec![size as u8; size]));
        drop(entered);
        (0..50).for_each(|_| bench.step());
        losses.extend(bench.loss);

        bench.wires = [clean(), clean()].map(|damage| (damage, VecDeque::new()));
        let ledger = Ledger::open_on(bench.attach(), 5);
        assert_eq!(bench.wait(ledger.push(6)), Ok(vec![5, 6]), "seed {seed}");
    }
    // So the junk got past the checksum at both ends.
    assert!([LinkLoss::Garbled, LinkLoss::Forgotten].iter().all(|loss| losses.contains(loss)));
}

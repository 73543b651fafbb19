//! Seeded random jobs, with every mode of loan in every kind of place.

use std::rc::Rc;

use codelet_core::area::Area;
use codelet_core::buffer::Mode;
use codelet_core::job::{ALIGN, MAX_STAGED, Stage};
use fastrand::Rng;

use crate::array::{Array, Berth, Lent, Replica, body_bytes};
use crate::stir::Script;

/// Runs rounds of a few jobs at once, which use each other's results. Each needs at most `room`
/// bytes of local memory, and many need exactly that.
pub fn run_random_jobs(rng: &mut Rng, array: &Array<'_>, room: usize) {
    let mut replicas = vec![Rc::new(array.replica(6, 150))];
    for _ in 0..if cfg!(miri) { 3 } else { 15 } {
        let jobs = (0..rng.usize(1..=4)).map(|_| {
            let route = [(); 3].map(|()| (rng.u8(..3) == 0).then(|| rng.u8(..2)));
            let script = Script { route, fails: rng.u8(..8) == 0, ..Script::default() };
            let mut cargo = array.load(script, &loans(rng, &replicas, room));
            let first = usize::from(rng.u8(..4) == 0);
            let mut last = route.iter().map_while(|&unit| unit).last().map_or(first, usize::from);
            array.send(first, cargo.call);
            if rng.u8(..8) == 0 {
                assert!(cargo.job.recall(array.host.memory, Stage::Waiting));
                (cargo.outcome, last) = (Err(String::new()), first);
            }
            (cargo, last)
        });
        let (jobs, answers) = (Vec::from_iter(jobs), array.answers());
        assert_eq!(answers.len(), jobs.len());
        for ((cargo, last), answer) in jobs.into_iter().zip(answers) {
            array.check(&cargo, &answer);
            assert_eq!(answer.unit, last);
            replicas.extend(cargo.made.into_iter().filter(|_| answer.outcome.is_ok()));
        }
        rng.shuffle(&mut replicas);
        replicas.truncate(5);
    }
}

fn loans(rng: &mut Rng, replicas: &[Rc<Replica>], room: usize) -> Vec<Lent> {
    let mut loans = Vec::new();
    for _ in 0..rng.choice([0, 1, 2, 3, 4, 8, 30]).unwrap() {
        loans.push(loan(rng, replicas));
        if needs(&loans) > room || outside(&loans).count() > MAX_STAGED {
            loans.pop();
        }
    }
    let spare = room - needs(&loans);
    if spare > 0 && outside(&loans).count() < MAX_STAGED && rng.u8(..3) == 0 {
        loans.push((Mode::Write, Area::of(1, spare as u64), Berth::Own));
    }
    loans
}

fn loan(rng: &mut Rng, replicas: &[Rc<Replica>]) -> Lent {
    let mode = Mode::from_bits(if rng.bool() { rng.u32(..2) } else { rng.u32(..8) });
    let is_read = matches!(mode, Mode::Read | Mode::Write);
    match rng.u8(..4) {
        0 | 1 if is_read => {
            let replica = rng.choice(replicas).unwrap();
            let Area { bottom, right, .. } = replica.area;
            let (top, left) = (rng.u64(..bottom), rng.u64(..right));
            let view = Area {
                top,
                left,
                bottom: rng.u64(top..bottom) + 1,
                right: rng.u64(left..right) + 1,
            };
            (mode, if rng.bool() { view } else { replica.area }, Berth::Shared(replica.clone()))
        }
        1 | 2 if mode.is_lent() => (mode, Area::of(rng.u64(1..5), rng.u64(1..120)), Berth::Own),
        _ => (mode, Area::of(rng.u64(..4), rng.u64(..30)), Berth::Body),
    }
}

fn outside(loans: &[Lent]) -> impl Iterator<Item = usize> {
    let outside = loans.iter().filter(|(_, _, berth)| !matches!(berth, Berth::Body));
    outside.map(|(_, area, _)| area.bytes() as usize)
}

/// The local memory that the host counts a job as needing.
fn needs(loans: &[Lent]) -> usize {
    outside(loans).chain([body_bytes(loans)]).map(|bytes| bytes.next_multiple_of(ALIGN)).sum()
}

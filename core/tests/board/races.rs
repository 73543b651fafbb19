//! Every core at once. Where there is only one, it takes each part in turn.

use core::sync::atomic::{AtomicU32, Ordering::Relaxed};

use codelet::Core;
use codelet_core::job::{Job, Stage};
use codelet_core::memory::{LINE, Memory};
use codelet_core::ring::Ring;
use codelet_core::sleep::{Activity, Lookout, Presence};

/// Each test has a fresh board, and so finds these zeroed.
static WORDS: [AtomicU32; 8192] = [const { AtomicU32::new(0) }; 8192];

const ROUNDS: usize = 64;

/// Cores that ran one after another would never get past their first turns.
pub fn the_cores_run_at_once(core: Core) {
    let memory = &WORDS[..];
    for turn in (core.index as u32..).step_by(core.count).take(3) {
        while memory.observe(0) != turn {}
        memory.publish(0, turn + 1);
    }
    core.meet();
    assert_eq!(memory.observe(0), 3 * core.count as u32);
}

pub fn words_pass_round_the_cores_whole_and_in_order(core: Core) {
    const MESSAGES: u32 = 1000;
    let (memory, before) = (&WORDS[..], (core.index + core.count - 1) % core.count);
    let ring = |from: usize| Ring::<3>::new(from * Ring::<3>::words(64), 64);
    let (sender, receiver) = (ring(core.index).sender(memory), ring(before).receiver(memory));
    core.meet();
    let (mut sent, mut received) = (0, 0);
    while sent < MESSAGES || received < MESSAGES {
        if sent < MESSAGES && sender.send(memory, [core.index as u32, sent, !sent]).is_ok() {
            sent += 1;
        }
        if let Some(message) = receiver.receive(memory) {
            assert_eq!(message, [before as u32, received, !received]);
            received += 1;
        }
    }
}

/// Runs the two sides of many rounds on the first core and the last, and returns their answers.
/// A side is given the first of two lines that its round has to itself.
fn race(core: Core, sides: [fn(usize) -> bool; 2]) -> impl Iterator<Item = [bool; 2]> {
    let answer = |round: usize, side: usize| &WORDS[2 * ROUNDS * LINE + 2 * round + side];
    core.meet();
    for round in 0..ROUNDS {
        for side in [round % 2, 1 - round % 2] {
            if core.index == side * (core.count - 1) {
                answer(round, side).store(sides[side](2 * round * LINE).into(), Relaxed);
            }
        }
    }
    core.meet();
    (0..ROUNDS).map(move |round| [0, 1].map(|side| answer(round, side).load(Relaxed) != 0))
}

pub fn a_job_starts_or_is_recalled_and_never_both(core: Core) {
    let start = |at| Job { at }.advance(&WORDS[..], Stage::Started);
    let recall = |at| Job { at }.recall(&WORDS[..], Stage::Waiting);
    assert!(
        race(core, [start, recall]).all(|[has_started, is_recalled]| has_started != is_recalled)
    );
}

pub fn a_sleeper_sees_the_work_or_is_seen_asleep(core: Core) {
    let sleep = |at| {
        let has_work = || WORDS[..].observe(at + LINE) == 1;
        Presence { at }.sleep(&WORDS[..], Activity::Waiting, has_work, || ())
    };
    let wake = |at| {
        WORDS[..].publish(at + LINE, 1);
        Lookout::new(&WORDS[..]).sight(Presence { at }).sleep().is_some()
    };
    assert!(race(core, [sleep, wake]).all(|[has_blocked, is_rung]| !has_blocked || is_rung));
}

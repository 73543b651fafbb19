//! Kernels that spawn others, and those that they spawn.

use core::hint::black_box;
use core::mem::MaybeUninit;

use codelet::{Buffer, Frame, Later, Read};
use portable_atomic::{AtomicU32, Ordering::SeqCst};

use crate::data::{absorb, exchange, fill, gather, increment};
use crate::units::unlisted;

#[codelet::kernel]
pub fn plus(one: u64, other: u64) -> u64 {
    one.wrapping_add(other)
}

#[codelet::kernel]
pub fn fib(n: u32, frame: &mut Frame) -> Later<u64> {
    if n < 2 {
        return u64::from(n).into();
    }
    let (one, other) = (frame.spawn(fib::task(n - 1)), frame.spawn(fib::task(n - 2)));
    frame.spawn(plus::task(one, other))
}

/// Takes a buffer, so that it is always left to the manager.
#[codelet::kernel]
pub fn hail(number: &mut [u64]) -> u64 {
    number[0] = if number[0].is_multiple_of(2) { number[0] / 2 } else { 3 * number[0] + 1 };
    number[0]
}

/// Counts the steps that take `number` to 1. Each one's result decides whether there is another.
#[codelet::kernel]
pub fn collatz(last: u64, steps: u32, number: Buffer<u64>, frame: &mut Frame) -> Later<u32> {
    if last == 1 {
        return steps.into();
    }
    let next = frame.spawn(hail::task(number));
    frame.spawn(collatz::task(next, steps + 1, number))
}

/// Adds up `1..=n`, with a task left waiting at each level, and 16 KiB of stack.
#[codelet::kernel]
pub fn triangle(n: u64, frame: &mut Frame) -> Later<u64> {
    if n == 0 {
        return 0.into();
    }
    let mut ballast = [const { MaybeUninit::<u8>::uninit() }; 16 << 10];
    let below = frame.spawn(triangle::task(n - 1));
    black_box(&mut ballast);
    frame.spawn(plus::task(below, n))
}

/// Adds `rounds` to each count, by spawning itself last.
#[codelet::kernel]
pub fn count_up(rounds: u64, counts: Buffer<u32>, frame: &mut Frame) {
    if rounds > 0 {
        frame.spawn(increment::task(counts));
        frame.spawn(count_up::task(rounds - 1, counts));
    }
}

#[codelet::kernel]
pub fn sum_bytes(bytes: &[u8]) -> u64 {
    bytes.iter().copied().map(u64::from).sum()
}

/// [`sum_bytes()`], by halves down to `leaf` bytes.
#[codelet::kernel]
pub fn sum_halves(leaf: u32, bytes: Read<Buffer<u8>>, frame: &mut Frame) -> Later<u64> {
    if bytes.len() <= leaf as usize {
        return frame.spawn(sum_bytes::task(*bytes));
    }
    let halves: [_; 2] = bytes.split_at(bytes.len() / 2).into();
    let [one, other] = halves.map(|half| frame.spawn(sum_halves::task(leaf, half)));
    frame.spawn(plus::task(one, other))
}

/// Changes `bytes` by halves and through a buffer of its own, in steps that do not commute.
#[codelet::kernel]
pub fn scramble(seed: u64, depth: u8, bytes: Buffer<u8>, frame: &mut Frame) {
    if depth == 0 {
        frame.spawn(fill::task(seed, bytes));
        return;
    }
    let ((left, right), own) = (bytes.split_at(bytes.len() / 2), frame.buffer(5));
    frame.spawn(scramble::task(seed, depth - 1, left));
    frame.spawn(gather::task(seed, left, [right], own));
    frame.spawn(exchange::task(own, seed, right));
    frame.spawn(scramble::task(!seed, depth - 1, own));
    frame.spawn(gather::task(seed, own, [], bytes));
}

/// What [`scramble()`] comes to.
pub fn scramble_serially(seed: u64, depth: u8, bytes: &mut [u8]) {
    if depth == 0 {
        return fill(seed, bytes);
    }
    let ((left, right), own) = (bytes.split_at_mut(bytes.len() / 2), &mut [0; 5]);
    scramble_serially(seed, depth - 1, left);
    absorb(seed, [&*left, &*right], own);
    exchange(own, seed, right);
    scramble_serially(!seed, depth - 1, own);
    absorb(seed, [&own[..]], bytes);
}

#[codelet::value]
#[derive(Clone, Copy, Debug)]
pub enum Mishap {
    Error,
    Panic,
    Unlisted,
    /// Writes a buffer that it was given for reading.
    Trespass,
    /// Makes a buffer that no memory could hold.
    Greed,
}

/// Has a mishap, so many procedures down.
#[codelet::kernel]
pub fn stumble(
    mishap: Mishap,
    depth: u8,
    counts: Read<Buffer<u32>>,
    frame: &mut Frame,
) -> Result<Later<u64>, &'static str> {
    match mishap {
        _ if depth > 0 => {
            let below = frame.spawn(stumble::task(mishap, depth - 1, *counts));
            return Ok(frame.spawn(plus::task(below, 1)));
        }
        Mishap::Error => return Err("as planned"),
        Mishap::Panic => panic!("as planned"),
        Mishap::Unlisted => _ = frame.spawn(unlisted::task()),
        Mishap::Trespass => _ = frame.spawn(increment::task(*counts)),
        Mishap::Greed => _ = frame.grid::<u8>(1 << 30, 1 << 30),
    }
    Ok(0.into())
}

/// Counts the leaves of a tree, and fails at the one with this index. It takes only values, so it
/// comes to be simply called.
#[codelet::kernel]
pub fn leaves(bad: u64, at: u64, size: u64, frame: &mut Frame) -> Result<Later<u64>, u64> {
    if size == 1 {
        return if at == bad { Err(at) } else { Ok(1.into()) };
    }
    let one = frame.spawn(leaves::task(bad, at, size / 2));
    let other = frame.spawn(leaves::task(bad, at + size / 2, size - size / 2));
    Ok(frame.spawn(plus::task(one, other)))
}

#[codelet::kernel(effects)]
pub fn fail_first() -> Result<(), &'static str> {
    Err("first")
}

#[codelet::kernel(effects)]
pub fn fail_second(_after: ()) -> Result<u64, &'static str> {
    Err("second")
}

/// Spawns [`fail_first()`], or nothing.
#[codelet::kernel]
pub fn maybe_fail(fails: bool, frame: &mut Frame) {
    if fails {
        frame.spawn(fail_first::task());
    }
}

/// Only its `Later<()>` holds back the second failure, which has the longer path after it.
#[codelet::kernel]
pub fn fail_in_turn(is_nested: bool, frame: &mut Frame) {
    let first = match is_nested {
        true => frame.spawn(maybe_fail::task(true)),
        false => frame.spawn(fail_first::task()),
    };
    let second = frame.spawn(fail_second::task(first));
    frame.spawn(plus::task(second, 0));
}

/// Gives [`maybe_fail()`] the chance to prove quick.
#[codelet::kernel]
pub fn never_fail(times: u32, frame: &mut Frame) {
    (0..times).for_each(|_| _ = frame.spawn(maybe_fail::task(false)));
}

/// Ends only once another runs in the same address space, and is slow even then.
#[codelet::kernel]
pub fn meet() -> u64 {
    static ARRIVALS: AtomicU32 = AtomicU32::new(0);
    let end = (ARRIVALS.fetch_add(1, SeqCst) + 1).next_multiple_of(2);
    while ARRIVALS.load(SeqCst) < end {}
    (0..500_000).for_each(|turn| _ = black_box(turn));
    1
}

#[codelet::kernel]
pub fn meet_in_pairs(frame: &mut Frame) -> Later<u64> {
    let (one, other) = (frame.spawn(meet::task()), frame.spawn(meet::task()));
    frame.spawn(plus::task(one, other))
}

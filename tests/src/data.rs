//! Kernels whose results show whether every argument arrived whole, and in its turn.

use codelet::Inputs;
use postcard_schema::Schema;
use serde::{Deserialize, Serialize};
use zerocopy::{FromBytes, Immutable, IntoBytes};

#[codelet::kernel]
pub fn increment(counts: &mut [u32]) {
    counts.iter_mut().for_each(|count| *count += 1);
}

#[codelet::kernel]
pub fn fill(seed: u64, out: &mut [u8]) {
    absorb(seed, [], out);
}

/// Has its list between two other buffers, which must not be taken for part of it.
#[codelet::kernel]
pub fn gather(seed: u64, first: &[u8], rest: Inputs<u8>, out: &mut [u8]) {
    absorb(seed, [first].into_iter().chain(rest.iter()), out);
}

#[codelet::kernel]
pub fn exchange(one: &mut [u8], seed: u64, other: &mut [u8]) {
    absorb(seed, [&*one], other);
    absorb(seed, [&*other], one);
}

/// Changes `out` by a hash of the seed and of every input's bytes and length. Two calls on the same
/// `out` do not commute.
pub fn absorb<'a>(seed: u64, inputs: impl IntoIterator<Item = &'a [u8]>, out: &mut [u8]) {
    let step = |state: u64, item: u64| (state.rotate_left(5) ^ item).wrapping_mul(0x9E37_79B9_7F4B);
    let mut state = seed;
    for input in inputs {
        state = step(state, input.len() as u64);
        state = input.iter().fold(state, |state, &byte| step(state, byte.into()));
    }
    for byte in out {
        state = step(state, (*byte).into());
        *byte = (state >> 40) as u8;
    }
}

/// A user's own type of item.
#[derive(Clone, Copy, Debug, PartialEq, FromBytes, IntoBytes, Immutable)]
#[repr(C)]
pub struct Particle {
    pub position: f64,
    pub speed: f32,
    pub bounces: i16,
    pub colour: [u8; 2],
}

/// A user's own type of value.
#[derive(Clone, Copy, Debug, Serialize, Deserialize, Schema)]
pub struct Step {
    pub seconds: f64,
    pub force: Force,
    pub paint: Option<[u8; 2]>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize, Schema)]
pub enum Force {
    None,
    Push(f32),
    Bounce { times: i16 },
}

#[codelet::kernel]
pub fn advance(Step { seconds, force, paint }: Step, particles: &mut [Particle]) {
    for particle in particles {
        match force {
            Force::None => {}
            Force::Push(push) => particle.speed += push,
            Force::Bounce { times } => particle.bounces += times,
        }
        particle.position += f64::from(particle.speed) * seconds;
        particle.colour = paint.unwrap_or(particle.colour);
    }
}

/// Its values take all the room that a delegation has, and with `Some(extra)` one byte more.
#[codelet::kernel]
pub fn unpack(rows: [[u8; 32]; 15], last: [u8; 31], extra: Option<u8>, out: &mut [u8]) {
    let bytes = rows.into_iter().flatten().chain(last).chain(extra);
    out.iter_mut().zip(bytes).for_each(|(out, byte)| *out = byte);
}

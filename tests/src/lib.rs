//! The kernels and objects that the suite runs, on host threads, in processes and on boards.

#![no_std]

extern crate alloc;
#[cfg(not(target_os = "none"))]
extern crate std;

pub mod data;
#[allow(unsafe_code)]
pub mod dma;
#[allow(unsafe_code)]
pub mod faults;
pub mod machines;
#[allow(unsafe_code)]
pub mod native;
#[expect(clippy::new_without_default, reason = "only `new_on` makes them")]
pub mod objects;
pub mod parts;
pub mod units;

pub mod procedures;
pub mod results;
pub mod stalls;

codelet::image!(
    data::increment,
    data::fill,
    data::gather,
    data::exchange,
    data::advance,
    data::unpack,
    dma::dma_bytes,
    machines::dwell,
    machines::dwell_in_many,
    machines::keep,
    machines::succeed,
    machines::perish,
    parts::blend,
    parts::paint,
    parts::spread,
    parts::tally,
    parts::tour,
    parts::halve,
    parts::spoil,
    parts::count_up,
    parts::neglect,
    parts::sum_of,
    parts::add_to,
    parts::step_inside,
    parts::contribute,
    parts::linger,
    parts::clock_in,
    parts::survey,
    parts::align,
    faults::refuse,
    faults::explode,
    faults::overflow,
    faults::leap,
    faults::trap,
    faults::hang,
    faults::hoard,
    faults::crash,
    faults::chatter,
    native::weigh_in_c,
    native::add_in_tcm,
    objects::Agent,
    objects::Counter,
    objects::Crate,
    objects::Crier,
    objects::Gauge,
    codelet::Sink,
    objects::Probe,
    objects::Witness,
    objects::sign,
    objects::note_and_refuse,
    objects::wait_in_a_task,
    procedures::plus,
    procedures::fib,
    procedures::hail,
    procedures::collatz,
    procedures::triangle,
    procedures::count_up,
    procedures::sum_bytes,
    procedures::sum_halves,
    procedures::scramble,
    procedures::stumble,
    procedures::leaves,
    procedures::fail_first,
    procedures::fail_second,
    procedures::maybe_fail,
    procedures::fail_in_turn,
    procedures::never_fail,
    procedures::meet,
    procedures::meet_in_pairs,
    results::split_words,
    results::parse_word,
    results::sign_part,
    results::sum_floats,
    results::add_floats,
    results::spell,
    results::bracket,
    stalls::space,
    stalls::stall,
    stalls::stall_once,
    stalls::stall_once_elsewhere,
    stalls::call_and_stall,
    stalls::stall_and_call,
    stalls::stall_with_effects,
    stalls::await_cancellation,
    units::locate,
    units::relay,
    units::converge,
    units::misdelegate,
);

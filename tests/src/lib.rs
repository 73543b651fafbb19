//! The kernels and objects that the suite runs, on host threads, in processes and on boards.

#![no_std]

extern crate alloc;
#[cfg(not(target_os = "none"))]
extern crate std;

pub mod data;
#[allow(unsafe_code)]
pub mod faults;
#[expect(clippy::new_without_default, reason = "only `new_on` makes them")]
pub mod objects;
pub mod units;

codelet::image!(
    data::increment,
    data::fill,
    data::gather,
    data::exchange,
    data::advance,
    data::unpack,
    faults::refuse,
    faults::explode,
    faults::overflow,
    faults::leap,
    faults::trap,
    faults::hang,
    faults::chatter,
    objects::Agent,
    objects::Counter,
    objects::Crate,
    objects::Crier,
    objects::Probe,
    objects::Witness,
    objects::sign,
    objects::note_and_refuse,
    objects::wait_in_a_task,
    units::locate,
    units::relay,
    units::converge,
    units::misdelegate,
);

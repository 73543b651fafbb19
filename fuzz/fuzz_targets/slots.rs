//! Calls and replies, as a window or a link carries them.

#![no_main]

extern crate self as codelet;

#[path = "../../core/objects/tests/suite/hostile.rs"]
mod hostile;
#[path = "../../core/objects/tests/suite/ledger.rs"]
mod ledger;

include!("../../core/objects/tests/suite/prelude.rs");

libfuzzer_sys::fuzz_target!(|input: &[u8]| hostile::withstand(input));

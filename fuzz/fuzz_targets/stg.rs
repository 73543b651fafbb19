//! Standard Task Graph files.

#![no_main]

libfuzzer_sys::fuzz_target!(|text: &[u8]| codelet_fuzz::read_graph("g.stg", text));

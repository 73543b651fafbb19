//! Kernels that return values, alone or as instances.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::num::ParseIntError;

use codelet::Instance;

#[codelet::kernel]
pub fn split_words(text: String) -> Vec<String> {
    text.split(' ').map(String::from).collect()
}

/// Has a given value between two that may be awaited.
#[codelet::kernel]
pub fn parse_word(words: Vec<String>, radix: u32, index: u64) -> Result<u64, ParseIntError> {
    u64::from_str_radix(&words[index as usize], radix)
}

#[codelet::kernel]
pub fn sign_part(instance: Instance, part: &mut [[u32; 2]]) {
    part.fill([instance.index() as u32, instance.count() as u32]);
}

#[codelet::kernel]
pub fn sum_floats(part: &[f32]) -> f32 {
    part.iter().sum()
}

#[codelet::kernel]
pub fn add_floats(one: f32, other: f32) -> f32 {
    one + other
}

#[codelet::kernel]
pub fn spell(instance: Instance) -> String {
    format!("{}", instance.index())
}

#[codelet::kernel]
pub fn bracket(one: String, other: String) -> String {
    format!("({one} {other})")
}

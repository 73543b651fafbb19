//! An object that shows what has reached its plane.

use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;

use postcard_schema::Schema;
use serde::{Deserialize, Serialize, Serializer};

use super::{Latch, WitnessHandle, journal};
use crate::data::Particle;

#[codelet::value]
#[derive(Clone, Debug, PartialEq)]
pub enum Shape {
    Point,
    Circle(f64),
    Polygon(usize),
    Path { name: String, corners: Vec<(i32, i32)>, colour: Option<[u8; 3]> },
}

/// A value that can be moved, and never encoded.
#[derive(Debug, PartialEq, Deserialize, Schema)]
pub struct Unsendable(pub Vec<u8>);

impl Serialize for Unsendable {
    fn serialize<S: Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        panic!("it was serialised")
    }
}

/// A hash of the words, their order and their number.
pub fn digest(words: &[u64]) -> u64 {
    words.iter().fold(1, |state, word| (state.rotate_left(5) ^ word).wrapping_mul(0x9E37_79B9_7F4B))
}

pub struct Probe {
    reports: Vec<String>,
}

#[codelet::object]
impl Probe {
    pub fn new() -> Self {
        Self { reports: Vec::new() }
    }

    pub fn report(&mut self, report: String) {
        self.reports.push(report);
    }

    pub fn reports(&mut self) -> Vec<String> {
        core::mem::take(&mut self.reports)
    }

    /// Takes the events of its plane.
    pub fn journal(&self) -> Vec<String> {
        journal::take()
    }

    pub fn hold(&self, latch: Latch) {
        latch.pass();
    }

    pub fn leak_latch(&self) -> Latch {
        Latch(alloc::vec![0_u32; 2].leak().as_mut_ptr().expose_provenance() as u64)
    }

    pub fn process(&self) -> u32 {
        crate::stalls::space()
    }

    pub fn address_of(&self, words: &[u64]) -> u64 {
        words.as_ptr().expose_provenance() as u64
    }

    pub fn digest(&self, words: &[u64]) -> u64 {
        digest(words)
    }

    pub fn copy(&self, bytes: &[u8]) -> Vec<u8> {
        bytes.into()
    }

    pub fn hoard(&self, bytes: usize) {
        core::hint::black_box(Vec::<u8>::with_capacity(bytes));
    }

    pub fn hoard_beside(&self, words: &[u64], bytes: usize) -> u64 {
        self.hoard(bytes);
        self.address_of(words)
    }

    pub fn count_reports(&self) -> usize {
        self.reports.len()
    }

    pub fn report_and_hoard(&mut self, report: String, bytes: usize) {
        self.report(report);
        self.hoard(bytes);
    }

    pub fn ones(&self, count: usize) -> Vec<u64> {
        alloc::vec![u64::MAX; count]
    }

    /// Returns a long text, and a handle that it does not keep.
    pub fn zeros_and_witness(&mut self, bytes: usize) -> (String, WitnessHandle) {
        self.report("ran".into());
        (self.zeros(bytes), super::Witness::new_on(journal::here(), "w"))
    }

    pub fn try_hoard(&self, bytes: usize) -> bool {
        core::hint::black_box(&mut Vec::<u8>::new()).try_reserve(bytes).is_ok()
    }

    pub fn zeros(&self, bytes: usize) -> String {
        "0".repeat(bytes)
    }

    pub fn show(&self, _ballast: String, witness: WitnessHandle) {
        witness.see(1);
    }

    pub fn echo(&self, text: String) -> String {
        text
    }

    /// Has slices of odd sizes among its values, each of which must be found aligned.
    pub fn list(&self, a: &str, b: i8, c: &[Particle], d: String, e: &[u16], f: usize) -> String {
        format!("{a:?} {b} {c:?} {d:?} {e:?} {f}")
    }

    pub fn check(&self, shape: Shape, is_good: bool) -> Result<Shape, (Shape, String)> {
        if is_good { Ok(shape) } else { Err((shape, "it is bad".into())) }
    }

    pub fn reverse(&self, mut words: [u64; 32]) -> [u64; 32] {
        words.reverse();
        words
    }

    pub fn bounce(&self, value: Unsendable) -> Unsendable {
        value
    }
}

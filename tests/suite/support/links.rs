//! Starting arrays, and reading what moved between them.

use codelet::{Communication, Placement, Report};
use codelet_tests::IMAGE;

use super::{Watched, prebuilt, watch};

pub const MODES: [Communication; 2] = [Communication::Manager, Communication::Proxy];

/// The board files that a placement can name are in `tests/boards`.
pub fn start_prebuilt(placement: &str) -> Watched {
    start_with(placement, |placement| placement)
}

pub fn start_with(placement: &str, change: impl FnOnce(Placement) -> Placement) -> Watched {
    let placement = if placement.contains("qemu") { prebuilt(placement) } else { placement.into() };
    watch(&IMAGE, change(placement.parse().unwrap())).unwrap()
}

/// Each link's two ends and its bytes.
pub fn links(report: &Report) -> Vec<(&str, &str, usize)> {
    report.links.iter().map(|link| (&*link.from, &*link.to, link.bytes as usize)).collect()
}

//! Seeing what happens on planes.

use codelet::{Directory, Plane};
use codelet_tests::objects::{Agent, AgentHandle, Probe, ProbeHandle};

use super::wait_until;

/// A unit's or a subsystem's kind, without its machine. A machine's own name is its kind.
pub fn kind_of(name: &str) -> &str {
    name.rsplit('/').nth(1).unwrap_or(name)
}

pub fn is_hart(plane: &Plane) -> bool {
    kind_of(plane.name()).starts_with("qemu")
}

/// Whether it is on a machine other than the host.
pub fn is_abroad(plane: &Plane) -> bool {
    plane.name().matches('/').count() > 1
}

/// Every ordered pair of planes, a plane with itself too. The first two planes of each system stand
/// for the rest, which are reached in the same way.
pub fn pairs(directory: &Directory) -> Vec<(Plane, Plane)> {
    let spaces = directory.systems().flat_map(|system| system.spaces());
    let planes = Vec::from_iter(spaces.flat_map(|space| space.planes().take(2)));
    let with =
        |one: &Plane| Vec::from_iter(planes.iter().map(|other| (one.clone(), other.clone())));
    planes.iter().flat_map(with).collect()
}

/// The events of one plane.
pub struct Journal(ProbeHandle);

impl Journal {
    pub fn of(plane: &Plane) -> Self {
        Self(Probe::new_on(plane))
    }

    /// The new events, once the host's calls so far have run.
    pub fn take(&self) -> Vec<String> {
        self.0.journal().wait().unwrap()
    }

    /// Waits for at least `count` events, which other planes may bring about.
    #[track_caller]
    pub fn wait(&self, count: usize) -> Vec<String> {
        gather(count, || self.take())
    }
}

#[track_caller]
fn gather(count: usize, take: impl Fn() -> Vec<String>) -> Vec<String> {
    let mut lines = Vec::new();
    wait_until("they have all come", || {
        lines.extend(take());
        lines.len() >= count
    });
    lines
}

/// Makes agents, and gets their reports. It wakes only the host's first plane, so a wake-up that is
/// lost elsewhere stays lost.
pub struct Reports(ProbeHandle);

impl Reports {
    pub fn new(directory: &Directory) -> Self {
        Self(Probe::new_on(directory.planes().next().unwrap()))
    }

    pub fn agent(&self, plane: &Plane) -> AgentHandle {
        Agent::new_on(plane, self.0.clone())
    }

    #[track_caller]
    pub fn expect(&self, report: &str) {
        self.expect_all(&[report]);
    }

    /// Waits for at least so many reports.
    #[track_caller]
    pub fn take(&self, count: usize) -> Vec<String> {
        gather(count, || self.0.reports().wait().unwrap())
    }

    /// Expects these reports, in any order, and no others.
    #[track_caller]
    pub fn expect_all(&self, reports: &[impl AsRef<str>]) {
        let mut expected = Vec::from_iter(reports.iter().map(AsRef::as_ref));
        let mut seen = self.take(reports.len());
        expected.sort();
        seen.sort();
        assert_eq!(seen, expected);
    }
}

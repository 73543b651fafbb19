//! Getting segments across once each and in order, by selective repeat.
//!
//! Each frame has a *stamp*, and echoes the last stamp that its writer has seen. A line keeps its
//! order, so a segment that has not arrived when a later stamp has is lost, and is sent again. Nothing
//! is resent for being slow, and so no time-out has to suit the line's rate.

use heapless::Deque;
use serde::{Deserialize, Serialize};

use super::Garbled;
use super::frame::{Numbered, Segment};

/// How many segments can be on their way: one for each bit of [`Report::early`].
const FLIGHT: usize = u8::BITS as usize;

/// What one end has seen of the other's frames.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Report {
    stamp: u8,
    echo: u8,
    /// The first segment that has not arrived.
    next: u8,
    /// A bit for that and for each after it, which is set if it has.
    early: u8,
}

#[derive(PartialEq)]
enum Fate {
    Due,
    /// It went in the frame with this stamp.
    Flying(u8),
    Arrived,
}

#[derive(Default)]
pub struct Delivery {
    /// What may be needed again, from segment `first` on.
    kept: Deque<(Segment, Fate), FLIGHT>,
    first: u8,
    stamp: u8,
    echo: u8,
    /// What has arrived from segment `next` on, each at its number's place.
    arrivals: [Option<Segment>; FLIGHT],
    next: u8,
}

impl Delivery {
    /// Whether all that was sent is known to have arrived.
    pub fn is_settled(&self) -> bool {
        self.kept.is_empty()
    }

    /// Returns whether a segment is to be sent, once it has asked `more` for one if it needs to.
    pub fn has_due(&mut self, more: impl FnOnce() -> Option<Segment>) -> bool {
        self.kept.iter().any(|(_, fate)| *fate == Fate::Due)
            || !self.kept.is_full()
                && more().is_some_and(|segment| self.kept.push_back((segment, Fate::Due)).is_ok())
    }

    /// What the next frame is to hold.
    pub fn send(&mut self) -> (Report, Option<Numbered<'_>>) {
        self.stamp = self.stamp.wrapping_add(1);
        let has_arrived = |offset: &u8| self.arrivals[self.place(*offset)].is_some();
        let early = (0..FLIGHT as u8).filter(has_arrived).map(|offset| 1 << offset).sum();
        let report = Report { stamp: self.stamp, echo: self.echo, next: self.next, early };
        let due = (0..).zip(&mut self.kept).find(|(_, (_, fate))| *fate == Fate::Due);
        let segment = due.map(|(offset, (Segment { pipe, credit, bytes }, fate))| {
            *fate = Fate::Flying(self.stamp);
            (
                self.first.wrapping_add(offset),
                Segment { pipe: *pipe, credit: *credit, bytes: &**bytes },
            )
        });
        (report, segment)
    }

    pub fn hear(&mut self, Report { stamp, echo, next, early }: Report) -> Result<(), Garbled> {
        self.echo = stamp;
        while self.first != next {
            self.kept.pop_front().ok_or(Garbled)?;
            self.first = self.first.wrapping_add(1);
        }
        for (offset, (_, fate)) in self.kept.iter_mut().enumerate() {
            match *fate {
                _ if early >> offset & 1 == 1 => *fate = Fate::Arrived,
                // Stamps that have wrapped only have this done needlessly, or by a later report.
                Fate::Flying(sent) if echo.wrapping_sub(sent).cast_signed() >= 0 => {
                    *fate = Fate::Due
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Keeps a segment, unless it has come before.
    pub fn accept(&mut self, (number, segment): &Numbered<'_>) -> Result<(), Garbled> {
        let (&Segment { pipe, credit, bytes }, offset) = (segment, number.wrapping_sub(self.next));
        if usize::from(offset) < FLIGHT {
            let bytes = bytes.try_into().map_err(|_| Garbled)?;
            self.arrivals[self.place(offset)] = Some(Segment { pipe, credit, bytes });
        }
        Ok(())
    }

    /// The next segment in order, if it has arrived.
    pub fn take(&mut self) -> Option<Segment> {
        let segment = self.arrivals[self.place(0)].take()?;
        self.next = self.next.wrapping_add(1);
        Some(segment)
    }

    fn place(&self, offset: u8) -> usize {
        usize::from(self.next.wrapping_add(offset)) % FLIGHT
    }
}

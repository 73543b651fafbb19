//! One session: its pipes, which take turns, and when to ask what has arrived.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;
use core::time::Duration;

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::delivery::{Delivery, Report};
use super::frame::{Body, Frame, Numbered, Segment, SessionId};
use super::line::VERSION;
use super::pipe::{Bell, Lanes, Pipe, PipeLane};
use super::{Garbled, LinkLoss};
use crate::link::Stream;
use crate::message::{self, Head, Message};
use crate::{CallError, encoding, sys};

/// How soon an end asks after what it has sent. It then waits twice as long each time, up to a beat.
const FIRST_PAUSE: Duration = Duration::from_millis(20);
const LONGEST_BEAT: Duration = Duration::from_millis(500);
/// The fewest times that an end asks before it gives up.
const LEAST_BEATS: u32 = 10;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Phase {
    /// The host has not heard from the board.
    Greeting,
    Talking,
    /// The host says goodbye once all that can be sent has arrived.
    Leaving,
}

/// What two ends say to each other, from the host's greeting to the loss of the link.
pub struct Session {
    pub(super) id: SessionId,
    pub(super) phase: Phase,
    delivery: Delivery,
    /// That of the letters, and then each plane's.
    pipes: Vec<Arc<Pipe>>,
    letters: Stream<PipeLane>,
    bell: Arc<Bell>,
    /// The plane whose pipe has last had a turn, and those whose pipes have moved.
    turn: usize,
    moved: Vec<u16>,
    owes_report: bool,
    /// In milliseconds, or 0 to wait for ever.
    patience: u32,
    silence: Duration,
    last_look: Duration,
    pause: Duration,
    ask_at: Duration,
}

impl Session {
    pub(super) fn new(
        (id, phase): (SessionId, Phase),
        patience: u32,
        bell: Arc<Bell>,
        now: Duration,
    ) -> Self {
        let pipe = Pipe::new(bell.clone());
        Self {
            id,
            phase,
            delivery: Delivery::default(),
            letters: Stream::new(Box::new(PipeLane::on(&pipe)), None),
            pipes: alloc::vec![pipe],
            bell,
            turn: 0,
            moved: Vec::new(),
            owes_report: false,
            patience,
            silence: Duration::ZERO,
            last_look: now,
            pause: FIRST_PAUSE,
            ask_at: now,
        }
    }

    /// Makes a pipe for each plane, once.
    pub fn open_lanes(&mut self, planes: usize) -> Lanes {
        self.pipes.resize_with(1 + planes, || Pipe::new(self.bell.clone()));
        Lanes(self.pipes[1..].into())
    }

    /// A plane whose lane has had mail or room since this last gave it.
    pub fn take_moved(&mut self) -> Option<u16> {
        self.moved.pop()
    }

    /// Sends a letter, which overtakes the lanes' bytes.
    pub fn send_letter(&mut self, letter: &impl Serialize) -> Result<(), CallError> {
        let (body, _) = encoding::encode(letter, None, || None)?;
        self.letters.send(Message { head: Head::default(), body });
        Ok(())
    }

    /// The next letter, once all of it has come.
    pub fn take_letter<T: DeserializeOwned>(&mut self) -> Option<Result<T, CallError>> {
        /// An empty string takes one byte in a letter.
        const GROWTH: usize = size_of::<Vec<u8>>();
        Some(match self.letters.receive(|_| false)?.body {
            message::Body::Failed(fault) => Err(fault.error),
            body => sys::admit(body.bytes().len().saturating_mul(GROWTH))
                .and_then(|()| postcard::from_bytes(body.bytes()).or(Err(CallError::malformed()))),
        })
    }

    /// Has the host say goodbye, once all that can be sent has arrived. Returns `false` if no board
    /// has answered.
    pub fn leave(&mut self) -> bool {
        let is_answered = self.phase != Phase::Greeting;
        if is_answered {
            (self.phase, self.pause, self.ask_at) = (Phase::Leaving, FIRST_PAUSE, Duration::ZERO);
        }
        is_answered
    }

    fn beat(&self) -> Duration {
        match self.patience {
            0 => LONGEST_BEAT,
            millis => LONGEST_BEAT.min(Duration::from_millis(millis.div_ceil(LEAST_BEATS).into())),
        }
    }

    /// When it is next to be looked at, if it can send or if it cannot.
    pub(super) fn alarm(&self, can_send: bool) -> Duration {
        if can_send { self.ask_at } else { self.last_look + self.beat() }
    }

    pub(super) fn check(&mut self, now: Duration) -> Result<(), LinkLoss> {
        // An end that has itself been stopped or starved blames no one.
        let waited = now.saturating_sub(core::mem::replace(&mut self.last_look, now));
        self.silence += waited.min(self.beat());
        if self.patience != 0 && self.silence >= Duration::from_millis(self.patience.into()) {
            let is_greeting = self.phase == Phase::Greeting;
            return Err(if is_greeting { LinkLoss::Unanswered } else { LinkLoss::Silent });
        }
        if self.pipes.iter().any(|pipe| pipe.has_complaint()) {
            Err(LinkLoss::Garbled)
        } else {
            Ok(())
        }
    }

    /// Notes a sign of life, which may want an answer.
    pub(super) fn note(&mut self, wants_report: bool, now: Duration) {
        self.owes_report |= wants_report;
        (self.silence, self.last_look) = (Duration::ZERO, now);
        if self.phase == Phase::Greeting {
            self.phase = Phase::Talking;
        }
        let is_calm = self.phase == Phase::Talking && self.delivery.is_settled();
        self.pause = if is_calm { self.beat() } else { FIRST_PAUSE.min(self.beat()) };
        // A peer that keeps talking must not put a goodbye off.
        let is_parting = self.phase == Phase::Leaving && self.delivery.is_settled();
        self.ask_at = if is_parting { self.ask_at.min(now + self.pause) } else { now + self.pause };
    }

    pub(super) fn hear(
        &mut self,
        report: Report,
        segment: Option<&Numbered<'_>>,
    ) -> Result<(), Garbled> {
        self.delivery.hear(report)?;
        segment.map_or(Ok(()), |segment| self.delivery.accept(segment))?;
        while let Some(segment) = self.delivery.take() {
            self.pipes.get(usize::from(segment.pipe)).ok_or(Garbled)?.accept(&segment)?;
            note_move(&mut self.moved, &segment);
        }
        Ok(())
    }

    /// The next frame, if there is anything to say.
    pub(super) fn speak(&mut self, now: Duration) -> Option<Frame<'_>> {
        self.letters.flush();
        let Self { delivery, pipes, turn, moved, .. } = self;
        let next_segment = || {
            let planes = pipes.len() - 1;
            let in_turn = (1..=planes).map(|step| 1 + (*turn + step) % planes);
            let segment =
                [0].into_iter().chain(in_turn).find_map(|pipe| pipes[pipe].segment(pipe as u16))?;
            *turn = usize::from(segment.pipe).checked_sub(1).unwrap_or(*turn);
            note_move(moved, &segment);
            Some(segment)
        };
        let has_segment = self.phase != Phase::Greeting && delivery.has_due(next_segment);
        let is_asking = !has_segment && now >= self.ask_at;
        if has_segment || is_asking {
            let pause = if has_segment { FIRST_PAUSE } else { 2 * self.pause };
            self.pause = pause.min(self.beat());
            self.ask_at = now + self.pause;
        } else if !self.owes_report {
            return None;
        }
        self.owes_report = false;
        let body = match self.phase {
            Phase::Greeting => Body::Hello { version: VERSION, patience: self.patience },
            Phase::Leaving if self.delivery.is_settled() => Body::Goodbye,
            Phase::Talking | Phase::Leaving => {
                let (report, segment) = self.delivery.send();
                Body::Talk { report, is_asking, segment }
            }
        };
        Some(Frame { session: self.id, body })
    }
}

fn note_move(moved: &mut Vec<u16>, segment: &Segment) {
    let plane = segment.pipe.checked_sub(1);
    moved.extend(plane.filter(|plane| !moved.contains(plane)));
}

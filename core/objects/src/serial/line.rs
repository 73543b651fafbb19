//! One end of a line, and how its sessions begin and end.
//!
//! The host greets until it is answered, and only then sends segments. So no greeting follows a
//! call of its session, and a board that has been reset cannot be drawn back into an old one.

use alloc::sync::Arc;
use core::time::Duration;

use super::frame::{Body, Frame, Input, Output, SessionId, Side};
use super::session::Phase;
use super::{Bell, Garbled, Session};

/// The version of the serial protocol.
pub(super) const VERSION: u32 = 1;

/// Why the link between a host and a board has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum LinkLoss {
    /// The host's universe was dropped.
    #[error("the host has detached")]
    Detached,
    /// Nothing came for too long: the other end has died or frozen, or the line is cut.
    #[error("the line has fallen silent")]
    Silent,
    /// A host has begun afresh, and the last one never said goodbye.
    #[error("a host has attached anew")]
    Replaced,
    /// The other end has broken the protocol.
    #[error("what came over the line makes no sense")]
    Garbled,
    /// Only a host hears this: its greeting has had no answer.
    #[error("nothing answers: does firmware poll a codelet context on this port, at this rate?")]
    Unanswered,
    /// Only a host hears this: the board no longer knows it.
    #[error("the board has been reset, or has given the link up")]
    Forgotten,
    /// Only a host hears this: the board speaks another version of the protocol.
    #[error("the board speaks serial protocol {0}, and the host {VERSION}")]
    Version(u32),
}

/// One end of a serial line. Times are from any fixed moment.
pub struct Line {
    input: Input,
    output: Output,
    end: End,
}

struct End {
    side: Side,
    bell: Arc<Bell>,
    /// In place, so that a board whose heap is full can still say so.
    session: Option<Session>,
    /// A session that the host is to be told is unknown.
    stranger: Option<SessionId>,
    /// Why the last session ended. No other begins until this has been taken.
    loss: Option<LinkLoss>,
}

impl Line {
    /// The end that [calls](Self::call).
    pub fn of_host(bell: Bell) -> Self {
        Self::new(Side::Host, bell)
    }

    /// The end that waits for a host.
    pub fn of_board(bell: Bell) -> Self {
        Self::new(Side::Board, bell)
    }

    fn new(side: Side, bell: Bell) -> Self {
        let end = End { side, bell: Arc::new(bell), session: None, stranger: None, loss: None };
        Self { input: Input::new(), output: Output::new(), end }
    }

    /// Begins a session, whose `id` must be new to the board. Each end gives it up after so much
    /// silence, if any is too much.
    pub fn call(&mut self, id: u32, patience: Option<Duration>, now: Duration) -> &mut Session {
        let millis = patience.map_or(0, |it| it.as_millis().clamp(1, u32::MAX.into()) as u32);
        let start = (id.to_le_bytes(), Phase::Greeting);
        self.end.loss = None;
        self.end.session.insert(Session::new(start, millis, self.end.bell.clone(), now))
    }

    /// The session that is under way.
    pub fn session(&mut self) -> Option<&mut Session> {
        self.end.session.as_mut()
    }

    /// Why the last session has ended, once.
    pub fn take_loss(&mut self) -> Option<LinkLoss> {
        self.end.loss.take()
    }

    /// Takes bytes that have come.
    pub fn receive(&mut self, bytes: &[u8], now: Duration) {
        let writer = if self.end.side == Side::Host { Side::Board } else { Side::Host };
        for &byte in bytes {
            if let Some(frame) = self.input.push(writer, byte)
                && let Err(loss) = self.end.take(&frame, now)
            {
                self.end.lose(loss);
            }
        }
    }

    /// Offers `write` all that is to be sent, until it takes nothing. It returns how much it took.
    ///
    /// Call this after [`receive`](Self::receive), when the bell has rung, and at the
    /// [`alarm`](Self::alarm).
    pub fn transmit(&mut self, now: Duration, mut write: impl FnMut(&[u8]) -> usize) {
        let Self { output, end, .. } = self;
        if let Some(Err(loss)) = end.session.as_mut().map(|session| session.check(now)) {
            end.lose(loss);
        }
        loop {
            if output.unsent().is_empty() {
                let unknown = |session| Frame { session, body: Body::Unknown { version: VERSION } };
                let frame = end.stranger.take().map(unknown);
                let Some(frame) = frame.or_else(|| end.session.as_mut()?.speak(now)) else {
                    return;
                };
                output.load(end.side, &frame);
            }
            match write(output.unsent()) {
                0 => return,
                taken => output.advance(taken),
            }
        }
    }

    /// Whether bytes wait for the port to have room.
    pub fn is_backed_up(&self) -> bool {
        !self.output.unsent().is_empty()
    }

    /// When it must next transmit, even if nothing happens.
    pub fn alarm(&self) -> Option<Duration> {
        Some(self.end.session.as_ref()?.alarm(!self.is_backed_up()))
    }
}

impl End {
    fn lose(&mut self, loss: LinkLoss) {
        (self.session, self.loss) = (None, Some(loss));
    }

    fn take(&mut self, frame: &Frame<'_>, now: Duration) -> Result<(), LinkLoss> {
        let Some(session) = self.session.as_mut().filter(|it| it.id == frame.session) else {
            return if self.side == Side::Board { self.meet(frame, now) } else { Ok(()) };
        };
        match (&frame.body, self.side) {
            (Body::Talk { report, is_asking, segment }, _) => {
                session.hear(*report, segment.as_ref()).map_err(|Garbled| LinkLoss::Garbled)?;
                session.note(*is_asking || segment.is_some(), now);
            }
            (Body::Hello { .. }, Side::Board) => session.note(true, now),
            (Body::Goodbye, Side::Board) => {
                self.stranger = Some(frame.session);
                return Err(LinkLoss::Detached);
            }
            (&Body::Unknown { version }, Side::Host) => {
                return Err(match session.phase {
                    _ if version != VERSION => LinkLoss::Version(version),
                    Phase::Leaving => LinkLoss::Detached,
                    Phase::Greeting | Phase::Talking => LinkLoss::Forgotten,
                });
            }
            _ => return Err(LinkLoss::Garbled),
        }
        Ok(())
    }

    /// Takes a frame of a session that the board is not in.
    fn meet(&mut self, frame: &Frame<'_>, now: Duration) -> Result<(), LinkLoss> {
        match frame.body {
            // The host greets again, and by then the old session has been cleared away.
            Body::Hello { version: VERSION, .. } if self.session.is_some() => {
                return Err(LinkLoss::Replaced);
            }
            Body::Hello { version: VERSION, .. } if self.loss.is_some() => {}
            Body::Hello { version: VERSION, patience } => {
                let start = (frame.session, Phase::Talking);
                let session = Session::new(start, patience, self.bell.clone(), now);
                self.session.insert(session).note(true, now);
            }
            _ => self.stranger = Some(frame.session),
        }
        Ok(())
    }
}

//! Results that an owner keeps, so that a full heap at either end loses none.
//!
//! A long reply to a core stays here until that sends a receipt, and a result that there was no room
//! to encode stays as it is. Either can be asked for again.

use alloc::sync::Arc;

use super::ClientOn;
use crate::epoch::Life;
use crate::link::Lane;
use crate::message::{Body, Head, Message};
use crate::method::Unencoded;
use crate::route::{Gate, Verdict};
use crate::{CallError, Plane, sys};

pub struct Kept {
    serial: u32,
    /// The handles in its reply, which the stream keeps once that has been sent.
    gate: Option<Arc<Gate>>,
    unencoded: Option<Unencoded>,
}

impl<L: Lane> ClientOn<L> {
    /// Marks a reply as one whose result is kept.
    pub(super) fn keep(
        &mut self,
        head: &mut Head,
        gate: Option<Arc<Gate>>,
        unencoded: Option<Unencoded>,
    ) {
        // After the numbers wrap, an old result may still have its own.
        self.serial = self.serial.wrapping_add(1);
        while self.kept.iter().any(|kept| kept.serial == self.serial) {
            self.serial = self.serial.wrapping_add(1);
        }
        (head.code, head.object.index) = (head.code | Head::KEPT, self.serial);
        self.kept.push(Kept { serial: self.serial, gate, unencoded });
    }

    #[cold]
    pub(super) fn keep_unencoded(
        &mut self,
        mut head: Head,
        mut error: CallError,
        result: Unencoded,
    ) {
        error.note_run();
        self.keep(&mut head, None, Some(result));
        self.fail(head, &error);
    }

    /// Takes what is kept under the number in a head.
    pub(super) fn forget(&mut self, head: Head) -> Option<Kept> {
        let serial = head.has(Head::KEPT | Head::RECEIPT).then_some(head.object.index)?;
        self.kept.extract_if(.., |kept| kept.serial == serial).next()
    }

    #[inline(never)]
    pub(super) fn take_receipt(&mut self, receipt: Head, (caller, plane): (Life, &Plane)) {
        let says = |verdict: Verdict| receipt.code & Head::FUNCTION == verdict as u32;
        let (head, sent) =
            (Head { code: 0, ..receipt }, self.stream.take_kept(receipt.object.index));
        let Some((kept, mut sent)) = self.forget(receipt).zip(sent) else {
            return self.fail(head, &CallError::malformed());
        };
        if !says(Verdict::Again) {
            kept.gate.iter().filter(|_| says(Verdict::Unwanted)).for_each(|gate| gate.recall());
            self.stream.recycle(sent.body);
            // Dropping a result is a user's code.
            _ = sys::guard(|| drop(kept));
            return self.stream.send(Message { head, body: Body::EMPTY });
        }
        let Some(result) = kept.unencoded else {
            (sent.head.container, sent.head.code) = (head.container, sent.head.code & !Head::LATE);
            self.kept.push(kept);
            return self.stream.send(sent);
        };
        let encode = || match result.0(&plane.directory) {
            Ok(answer) => Ok(answer),
            Err(error) => Err((error, result)),
        };
        match sys::guard(encode) {
            Ok(Ok(answer)) => self.reply(head, *answer, (caller, plane)),
            Ok(Err((error, result))) => self.keep_unencoded(head, error, result),
            Err(fault) => self.fail(head, &fault.error),
        }
    }
}

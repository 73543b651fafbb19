//! An owner's end of a lane from one far address space.

mod kept;

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::vec::Vec;

use codelet_core::context::Site;

use super::objects::Objects;
use super::{BATCH, Target};
use crate::builtin::Nudge;
use crate::encoding::{self, Baggage, Slices};
use crate::epoch::Life;
use crate::handle::Source;
use crate::link::{Lane, Received, Small, Stream};
use crate::message::{Body, Head, Message, SMALL};
use crate::method::{Answer, FarCall};
use crate::route::{Aim, Gate};
use crate::{CallError, Plane, sys};

/// How often an owner looks for the next call of the client that it has just answered. That is
/// about one round trip, and far quicker than going round the plane's loop.
const PATIENCE: u32 = if cfg!(loom) { 0 } else { 64 };

/// How many calls in a row are waited for like that, while other callers are not.
const FAVOURS: usize = 16;

/// An owner's end of a lane, of any kind.
#[doc(hidden)]
pub trait Client {
    /// Says whose calls it has.
    fn set_source(&mut self, source: Arc<Source>);
    /// Whether `serve` would get further.
    fn has_mail(&self) -> bool;
    /// See [`Lane::set_polling`].
    fn set_polling(&self, is_polling: bool);
    /// Serves some of the calls that have come, and returns the last one's depth, or 0 if more are
    /// waiting. A client that `is_regular` is given a moment to call again.
    fn serve(&mut self, objects: &mut Objects, plane: &Plane, site: &Site, is_regular: bool)
    -> u32;
    /// Sends the replies whose handles have become safe to pass on.
    fn send_deferred(&mut self);
}

/// What [`Lane::into_client`] returns.
pub fn client_on(lane: Box<impl Lane + 'static>) -> Box<dyn Client> {
    Box::new(ClientOn {
        stream: Stream::new(lane, None),
        small: Some(Box::default()),
        deferred: Vec::new(),
        kept: Vec::new(),
        serial: 0,
    })
}

struct ClientOn<L> {
    stream: Stream<L>,
    /// Room for a call. It is not on the stack, since one that is abandoned borrows it for good.
    small: Option<Box<Small>>,
    /// Replies that wait for their handles. Their credit has gone back, or two owners that return
    /// each other's handles could each wait for the other's.
    deferred: Vec<(Message, Arc<Gate>)>,
    kept: Vec<kept::Kept>,
    /// The number of the last result that was kept.
    serial: u32,
}

impl<L: Lane> Client for ClientOn<L> {
    fn set_source(&mut self, source: Arc<Source>) {
        self.stream.source = Some(source);
    }

    fn has_mail(&self) -> bool {
        self.stream.has_mail()
    }

    fn set_polling(&self, is_polling: bool) {
        self.stream.lane.set_polling(is_polling);
    }

    fn serve(
        &mut self,
        objects: &mut Objects,
        plane: &Plane,
        site: &Site,
        is_regular: bool,
    ) -> u32 {
        let mut depth = 0;
        self.stream.flush();
        let (mut small, mut reply) = (self.small.take().unwrap_or_default(), Small::default());
        for served in 0..BATCH {
            let head = match self.stream.receive_into(&mut small) {
                Received::Plain => {
                    let call = (small.fresh_head(), small.bytes(), None);
                    if !self.answer((objects, plane, site), call, &mut reply) {
                        Box::leak(small);
                        return 0;
                    }
                    small.head()
                }
                Received::Other(call) => self.answer_other((objects, plane, site), call),
                Received::Nothing => {
                    self.small = Some(small);
                    return depth;
                }
            };
            depth = head.depth();
            if is_regular && depth == 0 && served < FAVOURS {
                (0..PATIENCE).any(|_| self.stream.lane.has_mail());
            }
        }
        self.small = Some(small);
        0
    }

    fn send_deferred(&mut self) {
        if !self.deferred.is_empty() {
            self.send_open();
        }
    }
}

/// The owner, as a call needs it.
type Home<'a> = (&'a mut Objects, &'a Plane, &'a Site);

impl<L: Lane> ClientOn<L> {
    /// Returns `false` if the call was abandoned, so that its bytes must never be used again.
    #[inline(always)]
    fn answer(
        &mut self,
        (objects, plane, site): Home<'_>,
        (mut head, bytes, baggage): (Head, &[u8], Option<&mut Baggage>),
        reply: &mut Small,
    ) -> bool {
        let service = plane.directory.table().services.get((head.code & Head::FUNCTION) as usize);
        head.code &= Head::STREAMING;
        let Some(Some(service)) = service else {
            self.fail(head, &CallError::malformed());
            return true;
        };
        let mut other = None;
        let mut call = FarCall {
            target: Target { objects, address: &mut head.object, plane, site },
            slices: Slices::far(bytes, &*self.stream.lane),
            baggage,
            reply,
            other: &mut other,
        };
        if let Err(cause) = sys::guard_fn(service.0, &mut call) {
            objects.abandon(&cause.error);
            self.fail(Head { code: Head::ABANDONED, ..head }, &cause.error);
            return false;
        }
        match other {
            None => _ = self.stream.send_small(head, reply),
            Some(Ok(answer)) => self.reply(head, *answer, (objects.caller, plane)),
            Some(Err(mut fault)) => match fault.arguments.take() {
                Some(result) => self.keep_unencoded(head, fault.error, result),
                None => self.fail(head, &fault.error),
            },
        }
        true
    }

    /// Answers a call that is long or has handles, and returns its head.
    #[inline(never)]
    fn answer_other(&mut self, home: Home<'_>, mut call: Message) -> Head {
        if call.head.has(Head::RECEIPT) {
            self.take_receipt(call.head, (home.0.caller, home.1));
            return call.head;
        }
        let open = || Ok(encoding::open(&call, Some(home.1.directory.clone()))?);
        match sys::guard(open).flatten() {
            Ok((bytes, mut baggage)) => {
                if !self.answer(home, (call.head, bytes, Some(&mut baggage)), &mut Small::default())
                {
                    core::mem::forget(call.body.extra().map(|it| core::mem::take(&mut it.bytes)));
                }
            }
            Err(fault) => {
                let code = if matches!(call.body, Body::Failed(_)) { Head::UNREAD } else { 0 };
                self.fail(Head { code, ..call.head }, &fault.error);
            }
        }
        self.stream.recycle(call.body);
        call.head
    }

    #[inline(never)]
    fn reply(&mut self, head: Head, (body, handles): Answer, (caller, plane): (Life, &Plane)) {
        let gate = (!handles.is_empty()).then(|| {
            let route = plane.route().clone();
            Gate::new(handles, caller, move || route.tell::<Nudge>(Aim::Plane, (), None))
        });
        let mut reply = Message { head, body };
        if gate.is_some() {
            self.stream
                .send(Message { head: Head { code: Head::DEFERRED, ..head }, body: Body::EMPTY });
            reply.head.code = Head::LATE;
        }
        let system = &plane.directory.roster().systems[usize::from(caller.system)];
        if system.has_fixed_heaps && (gate.is_some() || reply.body.bytes().len() > SMALL) {
            self.keep(&mut reply.head, gate.clone(), None);
        }
        match gate {
            Some(gate) => self.deferred.push((reply, gate)),
            None => self.stream.send(reply),
        }
    }

    #[cold]
    fn fail(&mut self, mut head: Head, error: &CallError) {
        head.code |= Head::FAILED;
        let body = encoding::encode_error(error);
        self.stream.send(Message { head, body });
    }

    #[inline(never)]
    fn send_open(&mut self) {
        let open: Vec<_> = self.deferred.extract_if(.., |(_, gate)| gate.is_open()).collect();
        for (mut reply, gate) in open {
            match gate.seal(&mut reply) {
                Ok(()) => self.stream.send(reply),
                Err(error) => {
                    self.forget(reply.head);
                    self.fail(Head { code: Head::LATE, ..reply.head }, &error);
                }
            }
        }
    }
}

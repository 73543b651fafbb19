//! The loop of a compute unit behind a mailbox: take a package, run its kernel, reply.

use core::cell::{Cell, RefCell};
use core::fmt::{self, Write};
use core::ops::Range;
use core::ptr::NonNull;
use core::time::Duration;

use crate::buffer::Mode;
use crate::context::{Delegation, Failed, Site, Venue};
use crate::job::{Entry, Job, Place, Stage};
use crate::loan::{Arguments, BadArguments, Loan, Rows};
use crate::local::{Cargo, Local, Staging};
use crate::mailbox::{Doorbell, Port};
use crate::memory::{Memory, words_for};
use crate::package::{Body, CHUNK, Chunk, Costs, Endpoint, Invocation, Package, Reply};
use crate::procedure::Frame;

/// A call that has been taken from the mailbox.
struct Order {
    call: Invocation,
    reply: (Reply, u32),
    /// Where it lies in local memory, if it was fetched while the last one ran.
    staging: Option<Staging>,
}

/// A compute unit. Its methods take `&self`, so that a kernel's logs and panics can use it too.
pub struct Unit<'a, M: ?Sized, D> {
    port: Port<&'a M, D>,
    site: Site,
    /// The window's first word, through which kernels use their loans in place.
    base: NonNull<u32>,
    local: Option<Local<'a>>,
    /// The call in hand, and its generation.
    reply: Cell<(Reply, u32)>,
    /// Its job, while its kernel runs.
    job: Cell<Option<Job>>,
    /// The pin of its room in local memory.
    pin: Cell<u8>,
    next: RefCell<Option<Order>>,
    ends_alone: bool,
}

impl<'a, M: Memory + ?Sized, D: Doorbell> Unit<'a, M, D> {
    /// A unit that serves `port`.
    ///
    /// # Safety
    /// `base` points to the port's memory, for reading and writing. The other endpoints honour
    /// their loans: those of a call overlap only if none is written, and are left alone until the
    /// call is answered or passed on.
    pub unsafe fn new(
        port: Port<&'a M, D>,
        site: Site,
        base: NonNull<u32>,
        local: Option<Local<'a>>,
    ) -> Self {
        let reply = Cell::new((Reply { to: Endpoint::HOST, slot: 0 }, 0));
        let (job, next) = Default::default();
        Self { port, site, base, local, reply, job, pin: Cell::new(1), next, ends_alone: false }
    }

    /// For a unit that can end while the others go on. It delegates by way of the caller, who thus
    /// always knows which unit has a job.
    #[must_use]
    pub fn ending_alone(self) -> Self {
        Self { ends_alone: true, ..self }
    }

    /// Its mailboxes.
    pub fn port(&self) -> &Port<&'a M, D> {
        &self.port
    }

    /// Where it stands.
    pub fn site(&self) -> Site {
        self.site
    }

    /// Whether [`poll`](Self::poll) has a call to serve.
    #[inline]
    pub fn has_mail(&self) -> bool {
        self.port.has_mail() || self.next.borrow().is_some()
    }

    /// Serves one call, and returns whether there was one.
    ///
    /// # Panics
    /// If a peer sends anything but a well-formed call.
    pub fn poll(&self) -> bool {
        let Some(order) = self.next.take().or_else(|| self.receive()) else { return false };
        self.reply.set(order.reply);
        let (caller, start) = (order.reply.0.to, (self.site.clock)());
        let mut costs = Costs::default();
        let (destination, body) = self.run(order, &mut costs).unwrap_or((caller, Body::Failed));
        self.put_away();
        costs.nanos = (self.site.clock)().saturating_sub(start).as_nanos() as u64;
        self.send(caller, Body::Spent(costs));
        self.send(destination, body);
        true
    }

    /// Sees to it that the task in hand, if there is one, runs nowhere else. Returns `false` if it
    /// is too late, and then the task must have no effect.
    pub fn commit(&self) -> bool {
        self.job.get().is_none_or(|job| job.advance(self.port.memory, Stage::Committed))
    }

    /// Sends part of this unit's defmt stream to the host.
    pub fn log(&self, bytes: &[u8]) {
        self.send_bytes(Endpoint::HOST, Body::Log, bytes);
    }

    /// Fails the call in hand, whose kernel has unwound out of [`poll`](Self::poll).
    pub fn fail(&self, cause: fmt::Arguments<'_>) {
        self.put_away();
        self.explain(cause, Body::Failed);
    }

    /// Tells the host that this unit is about to stop for good.
    pub fn halt(&self, cause: fmt::Arguments<'_>) {
        self.explain(cause, Body::Halted);
    }

    fn explain(&self, cause: fmt::Arguments<'_>, outcome: Body) {
        // The outcome stands whether or not the message is whole.
        let _ = Line::new(self, Endpoint::HOST).write_fmt(cause);
        self.send(Endpoint::HOST, outcome);
    }

    fn receive(&self) -> Option<Order> {
        let package = self.port.receive().unwrap_or_else(|malformed| panic!("{malformed}"))?;
        let Body::Call(call) = package.body else {
            panic!("a unit was sent a package that is no call")
        };
        Some(Order { call, reply: (package.reply, package.generation), staging: None })
    }

    fn put_away(&self) {
        self.job.set(None);
        self.local.iter().for_each(|local| local.release(self.pin.get()));
    }

    /// Runs a call, and returns the package that follows it: the reply, or a delegation.
    fn run(&self, order: Order, costs: &mut Costs) -> Result<(Endpoint, Body), Failed> {
        let (Order { call, reply: (Reply { to: caller, .. }, _), staging }, memory) =
            (order, self.port.memory);
        let mut line = Line::new(self, caller);
        let mut frame = Frame::new(&self.site, &mut line);
        costs.staged_early = staging.as_ref().map_or(0, |staging| staging.moved as u32);
        staging.iter().for_each(|staging| self.pin.set(staging.pin()));

        let Some(task) = Task::open(self, call) else {
            return Err(frame.context.fail(&BadArguments));
        };
        if !call.is_delegated && !task.job.advance(memory, Stage::Started) {
            return Err(Failed);
        }
        if !call.is_delegated && task.gather().is_none() {
            return Err(frame.context.fail(&BadArguments));
        }
        let mut staging = match &self.local {
            Some(local) => Some(
                self.stage(local, &task, staging)
                    .ok_or_else(|| frame.context.fail(&BadArguments))?,
            ),
            None => None,
        };
        let local = self.local.as_ref().zip(staging.as_ref());
        let place = |index, entry: Entry| match local {
            Some((local, staging)) => local.loan(staging, &task, index, entry),
            None => Some(task.rows(entry, entry.place)),
        };
        for (index, entry) in task.entries() {
            let Some(rows) = place(index, entry) else { continue };
            let is_elsewhere = local.is_none() && entry.source != entry.place;
            // SAFETY: the rows are in the window or in local memory, and are this task's to write.
            unsafe {
                match entry.mode {
                    Mode::Sum | Mode::Scratch => rows.clear(),
                    Mode::Write if is_elsewhere => task.rows(entry, entry.source).copy_to(rows),
                    _ => {}
                }
            }
        }
        let lender = |index| {
            let entry = task.entry(index)?;
            let size = Rows::packed(
                NonNull::dangling(),
                entry.rows.try_into().ok()?,
                entry.row_bytes.try_into().ok()?,
            );
            let rows = if entry.mode.is_lent() { place(index, entry)? } else { size };
            Some(Loan { rows, mode: entry.mode })
        };
        let body = local.map_or(task.body(), |(local, staging)| local.body(staging, &task));
        // SAFETY: all these lie within the window or local memory, and `new`'s caller vouches for
        // the rest.
        let (values, loans) = unsafe {
            let values = NonNull::slice_from_raw_parts(body.start, call.values as usize);
            (values.as_ref(), Arguments::new(call.loans as usize, &lender))
        };
        self.job.set(Some(task.job));
        let outcome = frame.run(call.function as usize, values, loans);

        if let (Some(local), Some(staging)) = (&self.local, &mut staging) {
            if let Ok(delegation) = outcome {
                // SAFETY: the kernel has returned, and the call is not yet answered.
                unsafe { local.store(staging, &task, delegation.is_none()) };
            }
            costs.staged = staging.moved as u32;
        }
        // Even after a failure: a dirty line could be evicted over the next job.
        let written = task.entries().filter(|(_, entry)| entry.mode.writes());
        written
            .map(|(_, entry)| entry.span(entry.place))
            .for_each(|(at, words)| memory.clean(at, words));

        let Some(Delegation { unit, function, values }) = outcome? else {
            line.flush();
            return Ok((caller, Body::Done));
        };
        if values.len() > call.body as usize {
            return Err(frame.context.fail(&BadArguments));
        }
        memory.copy_in(task.job.body(call) / 4, values);
        let (function, values) = (*function as u32, values.len() as u32);
        if self.ends_alone {
            return Ok((caller, Body::Pass { unit: *unit as u32, function, values }));
        }
        Ok((
            Endpoint::unit(*unit),
            Body::Call(Invocation { function, values, is_delegated: true, ..call }),
        ))
    }

    /// Gets a task's arguments into local memory, and starts on those of the next.
    fn stage(
        &self,
        local: &Local<'_>,
        task: &Task<'_, M>,
        early: Option<Staging>,
    ) -> Option<Staging> {
        // SAFETY: the call is not answered before `put_away` has waited, and the last job's pin has
        // been released.
        let staging = early.or_else(|| unsafe { local.fetch(task, self.pin.get(), false) })?;
        local.dma.wait();
        if let Some(mut next) = self.receive() {
            // SAFETY: as above, and this is the other pin.
            let fetch = |task| unsafe { local.fetch(&task, self.pin.get() ^ 3, true) };
            next.staging = Task::open(self, next.call).and_then(fetch);
            self.next.replace(Some(next));
        }
        Some(staging)
    }

    fn send_bytes(&self, to: Endpoint, body: fn(Chunk) -> Body, bytes: &[u8]) {
        for chunk in bytes.chunks(CHUNK) {
            self.send(to, body(chunk.iter().copied().collect()));
        }
    }

    fn send(&self, destination: Endpoint, body: Body) {
        let (reply, generation) = self.reply.get();
        let package = Package { source: self.port.endpoint, destination, generation, reply, body };
        // Only the host's mailbox can fill, and the host empties it without waiting for any unit.
        while !self.port.send(&package) {
            core::hint::spin_loop();
        }
    }
}

/// A call whose job lies within the window.
struct Task<'a, M: ?Sized> {
    memory: &'a M,
    layout: crate::window::Layout,
    base: NonNull<u32>,
    call: Invocation,
    job: Job,
}

impl<'a, M: Memory + ?Sized> Task<'a, M> {
    /// Checks a call, and forgets what the cache holds of its arguments.
    fn open(unit: &Unit<'a, M, impl Doorbell>, call: Invocation) -> Option<Self> {
        let (memory, layout) = (unit.port.memory, unit.port.layout);
        let job = Job::checked(memory, layout, call)?;
        let task = Self { memory, layout, base: unit.base, call, job };
        memory.invalidate(job.body(call) / 4, words_for(call.body as usize));
        let spans = task
            .entries()
            .flat_map(|(_, entry)| [entry.place, entry.source].map(|place| entry.span(place)));
        spans.for_each(|(at, words)| memory.invalidate(at, words));
        Some(task)
    }

    fn entry(&self, index: usize) -> Option<Entry> {
        let entry = self.job.entry(self.memory, self.layout, index)?;
        // An earlier kernel of the task has left its work in place.
        let is_in_use = self.call.is_delegated && entry.mode.is_lent() && entry.mode.writes();
        Some(if is_in_use {
            Entry { mode: Mode::Write, source: entry.place, ..entry }
        } else {
            entry
        })
    }

    /// Puts together what the task will change, where that lies in several copies.
    fn gather(&self) -> Option<()> {
        for index in (self.call.loans as usize..).take(self.call.pieces as usize) {
            let piece = self.entry(index).filter(|piece| piece.mode == Mode::Write)?;
            let (at, words) = piece.span(piece.source);
            self.memory.invalidate(at, words);
            // SAFETY: both lie within the window, and the place is this task's to write.
            unsafe { self.rows(piece, piece.source).copy_to(self.rows(piece, piece.place)) };
        }
        Some(())
    }

    fn byte(&self, at: usize) -> NonNull<u8> {
        self.base.cast::<u8>().map_addr(|base| base.saturating_add(at))
    }
}

impl<M: Memory + ?Sized> Cargo for Task<'_, M> {
    fn body(&self) -> Rows {
        Rows::packed(self.byte(self.job.body(self.call)), 1, self.call.body as usize)
    }

    fn entries(&self) -> impl Iterator<Item = (usize, Entry)> {
        let entries =
            (0..self.call.loans as usize).filter_map(|index| Some((index, self.entry(index)?)));
        entries.filter(|(_, entry)| entry.mode.is_lent())
    }

    fn rows(&self, entry: Entry, place: Place) -> Rows {
        let (count, bytes) = (entry.rows as usize, entry.row_bytes as usize);
        Rows { start: self.byte(place.at as usize), count, bytes, stride: place.stride as usize }
    }
}

/// A kernel's line to its caller.
struct Line<'u, 'a, M: ?Sized, D> {
    unit: &'u Unit<'a, M, D>,
    to: Endpoint,
    /// Steps that have not been sent.
    steps: Chunk,
}

impl<'u, 'a, M: Memory + ?Sized, D: Doorbell> Line<'u, 'a, M, D> {
    fn new(unit: &'u Unit<'a, M, D>, to: Endpoint) -> Self {
        Self { unit, to, steps: Chunk::new() }
    }

    fn flush(&mut self) {
        self.unit.send_bytes(self.to, Body::Steps, &core::mem::take(&mut self.steps));
    }
}

impl<M: Memory + ?Sized, D: Doorbell> Write for Line<'_, '_, M, D> {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        self.unit.send_bytes(self.to, Body::Text, text.as_bytes());
        Ok(())
    }
}

impl<M: Memory + ?Sized, D: Doorbell> Venue for Line<'_, '_, M, D> {
    fn record(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            while self.steps.push(byte).is_err() {
                self.flush();
            }
        }
    }

    fn is_cancelled(&self) -> bool {
        self.unit.job.get().is_some_and(|job| !job.is_wanted(self.unit.port.memory))
    }

    fn wants_work(&mut self) -> bool {
        self.unit.job.get().is_some_and(|job| !job.is_left_alone(self.unit.port.memory))
    }

    /// A task's trip through the host costs about this much.
    fn quick(&self) -> Duration {
        Duration::from_micros(200)
    }

    fn commit(&mut self) -> bool {
        self.unit.commit()
    }

    fn local_memory(&self) -> Range<usize> {
        self.unit.local.as_ref().map_or(0..0, Local::addresses)
    }
}

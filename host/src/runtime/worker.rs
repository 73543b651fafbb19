//! A host thread: a subsystem of one unit, which takes its manager's turns itself.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use codelet_core::context::Site;
use codelet_core::cursor::Cursor;
use codelet_core::manager::Reach;
use codelet_objects::{Owner, Plane};
use crossbeam_utils::sync::Parker;

use super::idle::SEARCH;
use super::proxy::backoff;
use super::ticket::Holder;
use super::{Appetite, Events, Run, Runtime, Seat, Status, Stop, Ticket, or_abort};
use crate::Communication;
use crate::clock::{self, Nanos};
use crate::graph::Body;

pub struct Worker {
    pub(super) seat: Seat,
    pub(super) parker: Parker,
    site: Site,
    /// The tail of its ready queue: unfinished communication tasks, each with the count of turns at
    /// which it comes round again.
    unfinished: VecDeque<(Ticket, u64)>,
    turns: u64,
    /// When one of those last came or ended.
    last_news: Nanos,
}

/// What a worker attends to other than clusters: its objects' calls, and its time to stop.
struct Duties<'a, F> {
    parker: &'a Parker,
    owner: Option<&'a RefCell<Owner>>,
    is_over: F,
    is_worth_spinning: bool,
    alarm: Option<Nanos>,
}

#[inline]
fn has_calls(owner: Option<&RefCell<Owner>>) -> bool {
    owner.is_some_and(|owner| owner.borrow().has_mail())
}

impl<F: Fn() -> bool> Events for Duties<'_, F> {
    #[inline]
    fn has_event(&self) -> bool {
        (self.is_over)() || has_calls(self.owner)
    }

    fn alarm(&self) -> Option<Nanos> {
        self.alarm
    }

    fn is_worth_spinning(&self) -> bool {
        self.is_worth_spinning
    }

    fn block(&self, timeout: Option<Duration>) {
        self.owner.into_iter().for_each(|owner| owner.borrow_mut().rest());
        match timeout {
            _ if has_calls(self.owner) => {}
            Some(timeout) => self.parker.park_timeout(timeout),
            None => self.parker.park(),
        }
    }
}

impl Worker {
    pub(super) fn new(seat: Seat, parker: Parker) -> Self {
        let (unfinished, turns, last_news) = Default::default();
        Self { site: seat.runtime.site(), seat, parker, unfinished, turns, last_news }
    }

    /// Makes the calling thread `plane`, and works until a run is over.
    pub(super) fn attend(&mut self, run: &Run, plane: &Plane) {
        let _entered = plane.enter();
        self.work_until(None, || run.is_over());
    }

    pub(super) fn work_until(
        &mut self,
        owner: Option<&RefCell<Owner>>,
        is_over: impl Fn() -> bool,
    ) {
        let mut now = clock::now();
        // A method may be long, so no cluster is taken before one, and others hear of any.
        let wants_next = || !has_calls(owner) && !is_over();
        loop {
            let mut next = self.seat.turn(None, wants_next());
            if next.is_some() {
                self.seat.meter(0).start_work(now);
                while let Some(mut ticket) = next {
                    self.fire(&mut ticket);
                    next = self.seat.turn(Some(ticket), wants_next());
                }
                now = clock::now();
                self.seat.meter(0).stop_work(now);
            }
            if owner.is_some_and(|owner| owner.borrow_mut().poll()) {
                now = clock::now();
                self.run_one();
            }
            if is_over() {
                break;
            }
            let pause = (!self.unfinished.is_empty()).then(|| {
                self.check_unfinished(u64::MAX);
                now = clock::now();
                backoff(now - self.last_news)
            });
            let runtime = &self.seat.runtime;
            let appetite = if runtime.has_threads { runtime.appetite() } else { Appetite::Own };
            let is_worth_spinning =
                runtime.has_threads && pause.is_none_or(|pause| pause < SEARCH / 4);
            let alarm = pause.map(|pause| now + pause);
            let duties =
                Duties { parker: &self.parker, owner, is_over: &is_over, is_worth_spinning, alarm };
            now = self.seat.idle(appetite, &duties, now);
        }
        self.seat.frame = None;
    }

    /// Runs a cluster if there is one, so that a flood of calls cannot keep them all from running.
    fn run_one(&mut self) {
        let mut next = self.seat.turn(None, true);
        while let Some(mut ticket) = next {
            let start = clock::now();
            self.fire(&mut ticket);
            self.seat.meter(0).add_work(clock::now() - start);
            next = self.seat.turn(Some(ticket), false);
        }
    }

    #[inline]
    fn fire(&mut self, ticket: &mut Ticket) {
        self.turns += 1;
        if !self.unfinished.is_empty() {
            self.check_unfinished(self.turns);
        }
        if ticket.is_exit() {
            return self.seat.exit(ticket);
        }
        self.seat.top_up();
        if !ticket.frame.plan.terms.is_empty() {
            return self.fire_on_terms(ticket);
        }
        if !ticket.is_void() {
            self.run(ticket);
        }
    }

    #[inline]
    fn run(&mut self, ticket: &mut Ticket) {
        let holder = self.seat.holder(0);
        if let Some(stop) = ticket.fire(holder, &self.site, &self.seat.meter(0).cursor) {
            self.stop(ticket, stop);
        }
    }

    #[cold]
    #[expect(clippy::boxed_local, reason = "unboxing it would be in the hot path")]
    fn stop(&mut self, ticket: &mut Ticket, stop: Box<Stop>) {
        match *stop {
            Stop::Unfinished => self.follow(ticket.detach()),
            stop => ticket.settle(self.seat.holder(0), stop),
        }
    }

    /// For a task that may have rules, or that arrays could run.
    #[inline(never)]
    fn fire_on_terms(&mut self, ticket: &mut Ticket) {
        let (is_resumable, is_blocking) =
            ticket.rules().map_or((false, false), |rules| (rules.is_resumable, rules.is_blocking));
        if ticket.is_void() {
            if is_resumable {
                self.run(ticket);
            }
            return;
        }
        if !self.seat.take_permits(ticket) {
            return;
        }
        if is_blocking {
            let (runtime, seat, ticket) =
                (self.seat.runtime.clone(), self.seat.index, ticket.detach());
            let work = move || {
                runtime.topology.whole().bind_this_thread();
                let unfinished = poll(&runtime, seat, ticket);
                unfinished.into_iter().for_each(|ticket| leave_to_proxy(&runtime, seat, ticket));
            };
            return blocking::unblock(|| or_abort(work)).detach();
        }
        let paces = &self.seat.runtime.paces;
        match ticket.tasks().record(ticket.task()).body {
            // All threads write one mean, so most tasks are not timed.
            Body::Kernel(call)
                if self.turns.is_multiple_of(8)
                    || self.turns < 64
                    || paces.on_thread(call.function).is_none() =>
            {
                let (function, start) = (call.function, clock::now());
                self.run(ticket);
                self.seat.runtime.paces.record_thread(function, clock::now() - start);
            }
            _ => self.run(ticket),
        }
    }

    /// Has an unfinished communication task asked again.
    #[cold]
    fn follow(&mut self, ticket: Ticket) {
        if self.seat.runtime.communication == Some(Communication::Manager) {
            self.last_news = clock::now();
            return self.requeue(ticket);
        }
        self.seat.tallies().proxied.add(1);
        leave_to_proxy(&self.seat.runtime, self.seat.index, ticket);
    }

    fn requeue(&mut self, ticket: Ticket) {
        let ahead = self.seat.subsystem().turn().ready_for(Reach::THREADS);
        self.unfinished.push_back((ticket, self.turns + 1 + ahead as u64));
        self.seat.tallies().requeues.add(1);
    }

    /// Asks each communication task that has come round by this turn.
    #[cold]
    fn check_unfinished(&mut self, turn: u64) {
        for _ in 0..self.unfinished.len() {
            let Some((ticket, _)) = self.unfinished.pop_front_if(|(_, due)| *due <= turn) else {
                break;
            };
            match poll(&self.seat.runtime, self.seat.index, ticket) {
                Some(ticket) => self.requeue(ticket),
                None => self.last_news = clock::now(),
            }
        }
    }
}

/// Runs a task that has left its seat's slot. Gives the ticket back if it is unfinished.
fn poll(runtime: &Arc<Runtime>, seat: usize, mut ticket: Ticket) -> Option<Ticket> {
    let holder = Holder { runtime, seat, is_seated: false, unit: seat };
    // A blocking task may have waited long for its thread.
    if ticket.is_void() && !ticket.rules().is_some_and(|rules| rules.is_resumable) {
        runtime.release(ticket);
        return None;
    }
    match ticket.fire(holder, &runtime.site(), &Cursor::default()).map(|stop| *stop) {
        Some(Stop::Unfinished) => return Some(ticket),
        stop => stop.into_iter().for_each(|stop| ticket.settle(holder, stop)),
    }
    runtime.release(ticket);
    None
}

fn leave_to_proxy(runtime: &Arc<Runtime>, seat: usize, ticket: Ticket) {
    let (own, mut ticket) = (runtime.clone(), Some(ticket));
    runtime.proxy.follow(move || {
        ticket = ticket.take().and_then(|ticket| poll(&own, seat, ticket));
        if ticket.is_some() { Status::Waiting } else { Status::Ended }
    });
}

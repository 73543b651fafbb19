//! Taking ready work from other managers, and giving it to them.

use codelet_core::manager::{ClusterId, Reach};
use codelet_core::sleep::{Activity, Lookout};

use super::{Appetite, Runtime, Seat, Ticket};
use crate::data::HOST;
use crate::trace::Event;

impl Seat {
    /// The other subsystems that may have something to steal, nearest first.
    pub(super) fn victims(&self) -> impl Iterator<Item = usize> {
        self.victims_among(&self.neighbours)
    }

    pub(super) fn victims_among(&self, seats: &[u16]) -> impl Iterator<Item = usize> {
        let others = seats.iter().map(|&seat| usize::from(seat));
        others.filter(|&seat| self.runtime.has_work(seat, self.subsystem().kind))
    }

    /// With a threshold above 1, steals though there is still something to run.
    #[inline]
    pub fn top_up(&mut self) {
        if self.runtime.steal_threshold > 1 && (self.index > 0 || self.runtime.has_threads) {
            let victim = self.victims().next();
            victim.into_iter().for_each(|victim| _ = self.steal_from(victim));
        }
    }

    /// Takes a turn of another subsystem's manager, and some of what that can spare. Returns
    /// whether this one now has no need to.
    pub(super) fn steal_from(&mut self, index: usize) -> bool {
        let (runtime, victim) = (&*self.runtime, &self.runtime.subsystems[index]);
        let mut own = runtime.subsystems[self.index].turn();
        if !own.is_hungry() {
            return true;
        }
        // Never waiting for the second lock keeps two thieves from deadlock.
        let Some(mut theirs) = victim.try_turn() else { return false };
        theirs.collect(runtime.lines.words());
        let mut stolen = own.share_of(&theirs);
        let places = [self.index, index].map(|seat| runtime.place(seat));
        if places == [HOST; 2] {
            own.steal(&mut theirs, stolen);
        } else {
            // Data would have to move, so only one is taken at a time, for the least of that.
            stolen = stolen.min(1);
            (0..stolen).for_each(|_| {
                own.steal_cheapest(&mut theirs, |id| runtime.cost_of_theft(id, places))
            });
        }
        let has_more = theirs.offer() != (Reach::NOWHERE, false);
        drop((theirs, own));
        if stolen > 0 {
            self.tallies().steals.add(stolen as u64);
            runtime.tracer().record(|at| {
                let (from, to) = (victim.name.clone(), self.subsystem().name.clone());
                Event::Steal { from, to, tasks: stolen as u64, at }
            });
            self.victim = Some((index, runtime.meters[victim.units.start].tasks.get()));
        }
        self.mailed.extend(has_more.then_some(index));
        self.wake(false);
        stolen > 0
    }

    /// Frees a slot, and queues its cluster for the threads, who can run it.
    pub fn refuse(&mut self, ticket: Ticket) {
        let home = ticket.frame.plan.home(ticket.cluster());
        let working = self.runtime.threads.min(self.runtime.cores);
        let thread =
            if home < self.runtime.threads { home } else { ticket.cluster() as usize % working };
        self.free(ticket.slot());
        self.runtime.requeue(thread, ticket.given);
    }

    /// Queues a cluster again, here or at another seat. Its slot stays in use until it is freed.
    pub fn hand_back(&mut self, mut ticket: Ticket, to: Option<usize>) {
        self.subsystem().turn().finish(ticket.slot());
        if to.is_some_and(|seat| seat < self.runtime.threads) {
            // It must not come back.
            ticket.given.reach = Reach::THREADS;
        }
        self.runtime.requeue(to.unwrap_or(self.index), ticket.given);
    }

    /// Gives the ready clusters of failed runs to the first seat, which skips them. Here they would
    /// wait for a slot.
    pub fn pass_on_void(&self) {
        let mut void = foldhash::HashSet::default();
        self.runtime
            .frames
            .for_each(|frame| void.extend(frame.run.has_failed().then_some(frame.id)));
        if void.is_empty() {
            return;
        }
        let mut own = self.subsystem().turn();
        let (passed, kept): (Vec<_>, Vec<_>) =
            own.drain().partition(|(_, ready)| void.contains(&ready.id.frame));
        kept.into_iter().for_each(|(reach, ready)| own.queue(reach, ready));
        drop(own);
        let mut first = self.runtime.subsystems[0].turn();
        passed.into_iter().for_each(|(_, ready)| first.queue(Reach::THREADS, ready));
        drop(first);
        self.runtime.wake(&[0], false);
    }

    /// Whether a cluster's plan put it here, rather than a theft.
    pub fn is_home_of(&self, ticket: &Ticket) -> bool {
        ticket.frame.plan.home(ticket.cluster()) == self.index
    }

    /// How many ready clusters this array and the threads have, for each thread.
    pub fn backlog_per_thread(&self) -> f32 {
        let threads = &self.runtime.subsystems[..self.runtime.threads];
        let ready = threads
            .iter()
            .chain([self.subsystem()])
            .map(|seat| seat.turn().ready_for(Reach::THREADS));
        ready.sum::<usize>() as f32 / threads.len() as f32
    }

    pub fn has_spare_work(&self) -> bool {
        self.subsystem().has_spare_work()
    }

    /// Whether another subsystem is looking for work.
    pub fn has_idle_neighbour(&self) -> bool {
        self.runtime.idle_thread().or_else(|| self.idle_array(Reach::ANYWHERE)).is_some()
    }

    /// Another array in `reach` that is looking for work.
    pub fn idle_array(&self, reach: Reach) -> Option<usize> {
        let arrays = (self.runtime.threads..self.runtime.subsystems.len())
            .filter(|&seat| seat != self.index);
        let will_do = |&seat: &usize| reach.meets(self.runtime.subsystems[seat].kind);
        self.runtime.first_idle(arrays.filter(will_do))
    }
}

impl Runtime {
    pub fn appetite(&self) -> Appetite {
        if self.steal_threshold > 0 { Appetite::Any } else { Appetite::Own }
    }

    /// A thread that is looking for work.
    pub fn idle_thread(&self) -> Option<usize> {
        self.first_idle(0..if self.has_threads { self.threads } else { 0 })
    }

    fn first_idle(&self, mut seats: impl Iterator<Item = usize>) -> Option<usize> {
        let lookout = Lookout::new(self.lines.words());
        seats.find(|&seat| match lookout.sight(self.lines.presence(seat)).activity() {
            Activity::Idle => true,
            // An array also searches while its units are busy.
            Activity::Searching => seat < self.threads,
            Activity::Working | Activity::Waiting => false,
        })
    }

    /// The bytes that the first place would fetch for a ready cluster, less those of the second.
    /// The queue that it is in is locked.
    #[allow(unsafe_code)]
    fn cost_of_theft(&self, id: ClusterId, places: [usize; 2]) -> i64 {
        let Some(frame) = self.frames.get(id.frame) else { return 0 };
        let &[task] = frame.plan.tasks_of(id.cluster) else { return 0 };
        // SAFETY: it is ready, and cannot be dispatched meanwhile.
        let [thief, victim] =
            places.map(|place| unsafe { frame.tasks() }.missing(task, place) as i64);
        thief - victim
    }
}

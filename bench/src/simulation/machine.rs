//! Subsystems in simulated time, in which one operation is one tick.
//!
//! Each manager has a processor of its own, and one step at a time is played, the earliest first.
//! A step follows the host's: a turn, waking others, then a glance for something to steal.

use std::cell::Cell;
use std::cmp::Reverse;
use std::collections::BinaryHeap;

use codelet_core::manager::lines::{GLANCE, Lines};
use codelet_core::manager::{ClusterId, Dispatch, Reach, UnitState};
use codelet_core::ring::{Receiver, Sender};
use codelet_core::sleep::{Activity, Lookout};
use codelet_core::window::DEPTH;

use super::counted::{self, Counted, Manager, count};
use super::job::{Job, KIND, Load};
use super::{Outcome, Setup};

type Time = u64;
const NEVER: Time = Time::MAX;

struct Seat {
    manager: Manager,
    inboxes: Vec<Receiver<2>>,
    /// Who could take a ready cluster, as of its last turn.
    offer: Reach,
    /// When its manager's turn is next free.
    free: Time,
    next_step: Time,
    /// When each task that its units have ends, with its slot.
    running: BinaryHeap<Reverse<(Time, usize)>>,
    /// How many others it has looked at in vain, since it last had something to do.
    looked: usize,
    activity: Activity,
}

pub struct Machine {
    job: Job,
    steals_singly: bool,
    lines: Lines,
    words: Counted<Cell<u32>>,
    senders: Vec<Sender<2>>,
    seats: Vec<Seat>,
    sleepers: usize,
    steps: BinaryHeap<Reverse<(Time, usize)>>,
    /// That of the seat whose step this is.
    now: Time,
    ends: Vec<Time>,
    outcome: Outcome,
}

impl Machine {
    pub fn new(setup: &Setup) -> Self {
        let ((job, accounts), lines) = (Job::new(setup), Lines::new(setup.subsystems));
        let words = Counted(vec![Cell::new(0); lines.words()]);
        let seats = accounts.into_iter().enumerate().map(|(index, account)| {
            let slots = Counted(vec![UnitState::Idle; setup.units * DEPTH]);
            Seat {
                manager: Manager::new(slots, setup.units, KIND, account),
                inboxes: lines.inboxes(index).map(|queue| queue.receiver(&words)).collect(),
                offer: Reach::NOWHERE,
                free: 0,
                next_step: NEVER,
                running: BinaryHeap::new(),
                looked: 0,
                activity: Activity::Working,
            }
        });
        let (tasks, work) = (job.lengths.len(), job.lengths.iter().sum());
        Self {
            steals_singly: setup.load == Load::Trickle,
            seats: seats.collect(),
            senders: lines.queues().map(|queue| queue.sender(&words)).collect(),
            sleepers: 0,
            steps: BinaryHeap::new(),
            now: 0,
            ends: vec![NEVER; tasks],
            outcome: Outcome { tasks, work, bytes: 4 * lines.words(), ..Outcome::default() },
            job,
            lines,
            words,
        }
    }

    /// # Panics
    /// Unless every task runs once, after its predecessors, and on its unit if it is pinned.
    pub fn run(mut self) -> Outcome {
        // The start is not timed, as building and planning are not.
        let shape = &self.job.shape;
        for task in shape.tasks().filter(|&task| shape.predecessors(task).is_empty()) {
            let home = usize::from(self.job.clusters[task as usize].home);
            self.seats[home].manager.arrive(id(task));
        }
        counted::take();
        (0..self.seats.len()).for_each(|seat| self.schedule(seat, 0));
        while let Some(Reverse((time, seat))) = self.steps.pop() {
            if self.seats[seat].next_step == time {
                (self.now, self.seats[seat].next_step) = (time, NEVER);
                self.step(seat);
            }
        }
        let span = self.ends.iter().copied().max().unwrap_or_default();
        assert!(span < NEVER, "every manager is asleep, and a task has not run");
        Outcome { span, ..self.outcome }
    }

    fn schedule(&mut self, seat: usize, time: Time) {
        if time < self.seats[seat].next_step {
            self.seats[seat].next_step = time;
            self.steps.push(Reverse((time, seat)));
        }
    }

    /// Moves the clock on by the operations since the last call, and returns them.
    fn tick(&mut self) -> u64 {
        let operations = counted::take();
        self.now += operations;
        operations
    }

    fn step(&mut self, index: usize) {
        let seat = &self.seats[index];
        if self.now < seat.free {
            return self.schedule(index, seat.free);
        }
        let has_ended = seat.running.peek().is_some_and(|&Reverse((end, _))| end <= self.now);
        if seat.activity == Activity::Working
            || has_ended
            || self.lines.has_mail(&self.words, index)
        {
            self.stop_searching(index);
            self.turn(index);
        }
        let is_hungry = self.seats[index].manager.is_hungry();
        if is_hungry && self.search(index) {
            return self.schedule(index, self.now);
        }
        self.announce(index, if is_hungry { Activity::Idle } else { Activity::Waiting });
        self.outcome.searching += self.tick();
        let next_end = self.seats[index].running.peek().map_or(NEVER, |&Reverse((end, _))| end);
        self.seats[index].looked = 0;
        self.schedule(index, next_end.max(self.now));
    }

    /// Hands in the tasks that have ended, counts arrivals, and starts what it can.
    fn turn(&mut self, index: usize) {
        let (start, mut mailed) = (self.now, Vec::new());
        while let Some(&Reverse((end, slot))) = self.seats[index].running.peek()
            && end <= start
        {
            self.seats[index].running.pop();
            self.hand_in(index, slot, &mut mailed);
        }
        self.collect(index);
        while let Some(given) = self.seats[index].manager.dispatch() {
            self.outcome.managing += self.tick();
            self.begin(index, given);
        }
        let mut has_spare = self.end_turn(index);
        for seat in mailed {
            has_spare |= !self.ring(seat);
        }
        if has_spare {
            self.recruit();
        }
        self.outcome.managing += self.tick();
    }

    fn hand_in(&mut self, index: usize, slot: usize, mailed: &mut Vec<usize>) {
        let UnitState::Running(done) = self.seats[index].manager.slots()[slot] else {
            panic!("a slot has lost its task");
        };
        for next in std::mem::take(&mut self.job.successors[done.cluster as usize]) {
            let home = usize::from(self.job.clusters[next as usize].home);
            if home == index {
                self.seats[index].manager.arrive(id(next));
                continue;
            }
            // A lock is taken and given up.
            count(if self.lines.are_shared() { 2 } else { 0 });
            while !id(next).release(&self.senders[self.lines.route(index, home)], &self.words) {
                self.collect(home);
                self.end_turn(home);
            }
            mailed.extend((!mailed.contains(&home)).then_some(home));
        }
        self.seats[index].manager.retire(slot);
    }

    fn begin(&mut self, index: usize, Dispatch { slot, ready, .. }: Dispatch) {
        let task = ready.id.cluster as usize;
        let before = self.job.shape.predecessors(task as u32);
        // A step's effects show from its start, so a task may be given before its last input's end.
        let inputs = before.iter().map(|&before| self.ends[before as usize]).max().unwrap_or(0);
        assert!(inputs < NEVER && self.ends[task] == NEVER, "task {task} runs early, or twice");
        let is_at_home = usize::from(self.job.clusters[task].home) == index;
        let pin = self.job.terms[task].reach.unit();
        assert!(pin.is_none_or(|unit| is_at_home && unit == slot), "task {task} has left its unit");
        self.ends[task] = self.now.max(inputs) + self.job.lengths[task];
        self.seats[index].running.push(Reverse((self.ends[task], slot)));
    }

    fn collect(&mut self, index: usize) {
        let Seat { manager, inboxes, .. } = &mut self.seats[index];
        inboxes.iter().for_each(|inbox| manager.walk(inbox, &self.words));
    }

    /// Publishes a manager's offer, and returns whether there is one.
    fn end_turn(&mut self, index: usize) -> bool {
        let (offer, can_dispatch) = self.seats[index].manager.offer();
        self.outcome.managing += self.tick();
        let seat = &mut self.seats[index];
        (seat.offer, seat.free) = (offer, seat.free.max(self.now));
        if can_dispatch {
            self.announce(index, Activity::Working);
            self.schedule(index, self.now);
        }
        offer != Reach::NOWHERE
    }

    /// Glances at the next few others, and steals if it can. Returns whether to go on.
    fn search(&mut self, index: usize) -> bool {
        self.announce(index, Activity::Searching);
        let (seats, looked) = (self.seats.len(), self.seats[index].looked);
        let others = (1..seats).skip(looked).take(GLANCE).map(|step| (index + step) % seats);
        let victim = others.enumerate().find(|&(_, other)| {
            count(1);
            self.seats[other].offer.meets(KIND) || self.lines.has_mail(&self.words, other)
        });
        self.outcome.searching += self.tick();
        self.seats[index].looked += victim.map_or(GLANCE, |(passed, _)| passed + 1);
        if victim.is_some_and(|(_, victim)| self.steal(index, victim)) {
            self.stop_searching(index);
            return true;
        }
        self.seats[index].looked < seats - 1
    }

    fn steal(&mut self, index: usize, victim: usize) -> bool {
        self.now = self.now.max(self.seats[victim].free);
        self.collect(victim);
        let [own, theirs] = self.seats.get_disjoint_mut([index, victim]).expect("they differ");
        let mut share = own.manager.share_of(&theirs.manager);
        if self.steals_singly && share > 0 {
            share = 1;
            own.manager.steal_cheapest(&mut theirs.manager, |_| 0);
        } else {
            own.manager.steal(&mut theirs.manager, share);
        }
        self.outcome.steals += share;
        if self.end_turn(victim) {
            self.recruit();
        }
        self.end_turn(index);
        share > 0
    }

    /// Others may have counted on its search, so it hands that on if there is work to be found.
    fn stop_searching(&mut self, index: usize) {
        let was_searching = self.seats[index].activity == Activity::Searching;
        self.announce(index, Activity::Working);
        self.seats[index].looked = 0;
        if was_searching && let Some(sleeper) = self.sleeper_to_wake() {
            let has_work = (0..self.seats.len()).any(|seat| {
                count(1);
                self.seats[seat].offer != Reach::NOWHERE || self.lines.has_mail(&self.words, seat)
            });
            has_work.then(|| self.ring(sleeper));
        }
        self.outcome.searching += self.tick();
    }

    fn recruit(&mut self) {
        self.sleeper_to_wake().map(|sleeper| self.ring(sleeper));
    }

    /// An idle seat, unless one is searching.
    fn sleeper_to_wake(&self) -> Option<usize> {
        count(1);
        let (lookout, mut sleeper) = (Lookout::new(&self.words), None);
        for seat in (0..self.seats.len()).take_while(|_| self.sleepers > 0) {
            match lookout.sight(self.lines.presence(seat)).activity() {
                Activity::Searching => return None,
                Activity::Idle => sleeper = sleeper.or(Some(seat)),
                Activity::Working | Activity::Waiting => {}
            }
        }
        sleeper
    }

    /// Wakes a seat if it is asleep. Returns whether it has a unit with nothing to do.
    fn ring(&mut self, seat: usize) -> bool {
        let seen = Lookout::new(&self.words).sight(self.lines.presence(seat));
        if seen.sleep().is_some() {
            let is_idle = seen.activity() == Activity::Idle;
            self.announce(seat, if is_idle { Activity::Searching } else { Activity::Working });
            self.schedule(seat, self.now);
        }
        seen.activity() == Activity::Idle
    }

    fn announce(&mut self, seat: usize, activity: Activity) {
        let old = std::mem::replace(&mut self.seats[seat].activity, activity);
        if old != activity {
            self.sleepers += usize::from(activity == Activity::Idle);
            self.sleepers -= usize::from(old == Activity::Idle);
            self.lines.presence(seat).announce(&self.words, activity);
        }
    }
}

fn id(cluster: u32) -> ClusterId {
    ClusterId { cluster, frame: 0 }
}

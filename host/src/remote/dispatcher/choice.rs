//! Which machine a job goes to: where it is pinned, else its data's home, else where it should end
//! soonest.

use std::sync::Arc;

use codelet_objects::sys;
use foldhash::HashMap;
use smallvec::SmallVec;

use super::Post;
use crate::clock::Nanos;
use crate::remote::consignment::{is_read, kernel_of};
use crate::remote::{Abroad, HOST, Machine, NANOS_PER_BYTE};
use crate::runtime::Ticket;

/// What is assumed of a kernel that has not been timed.
const UNKNOWN: f32 = 200_000.0;
/// What a job costs an agent.
const OVERHEAD: f32 = 5_000.0;
/// How many machines are looked at, beside those that have a job's data or dependencies.
const STRANGERS: usize = 8;

/// When a job is expected to end, and where.
#[derive(Clone, Copy)]
pub struct Forecast {
    pub machine: Machine,
    pub end: Nanos,
    work: f32,
}

pub struct Chooser {
    abroad: Arc<Abroad>,
    workers: Vec<Machine>,
    /// The work of each machine's unanswered jobs.
    backlogs: Vec<f64>,
    /// A running mean for each function, on each machine and on any.
    paces: HashMap<(usize, Option<Machine>), f32>,
    next_stranger: usize,
}

impl Chooser {
    pub fn new(abroad: Arc<Abroad>) -> Self {
        let (workers, backlogs) =
            (abroad.atlas.workers().collect(), vec![0.0; abroad.atlas.machines.len()]);
        Self { abroad, workers, backlogs, paces: HashMap::default(), next_stranger: 0 }
    }

    /// `before` has the jobs that it waits for.
    pub fn choose(
        &self,
        ticket: &Ticket,
        before: &[Forecast],
        &Post { links, now, .. }: &Post<'_>,
    ) -> Result<Forecast, String> {
        let ((record, call), tasks, task) = (kernel_of(ticket), ticket.tasks(), ticket.task());
        let (mut needed, mut held) = (0, SmallVec::<(Machine, u64), 8>::new());
        for &word in record.loans().iter().filter(|word| is_read(word.mode())) {
            let Some((spread, area)) = tasks.store.spread(word) else { continue };
            // What is written stays where it goes, and others will have to follow it.
            let weight = 1 + u64::from(word.mode().writes());
            needed += weight * area.bytes();
            spread.holders(area, |link, bytes| {
                match held.iter_mut().find(|it| it.0 == link.peer) {
                    Some((_, sum)) => *sum += weight * bytes,
                    None => held.push((link.peer, weight * bytes)),
                }
            });
        }
        let lent = record.loans().iter().filter(|word| word.mode().is_lent());
        let size =
            lent.fold(0, |sum, &word| tasks.store.extent(word).1.bytes().saturating_add(sum));
        let has_room = |machine: Machine| {
            self.abroad
                .abilities_of(machine)
                .and_then(|it| it.largest_task)
                .is_none_or(|most| size < most)
        };
        // If none has, one is left to say what it lacks.
        let may_be_choosy = self.workers.iter().copied().any(has_room);
        let pin = tasks.rules_of(task).and_then(|rules| rules.place.as_deref());
        let is_fit = |machine: &Machine| {
            (has_room(*machine) || !may_be_choosy || pin.is_some())
                && self.abroad.can_run(*machine, call.function)
                && links[usize::from(*machine)].loss().is_none()
        };
        let forecast = |machine: Machine| {
            let way = |machine: Machine| links[usize::from(machine)].round_trip() / 2;
            let hop = |from| if from == machine { 0 } else { way(from).max(way(machine)) };
            let ready = before.iter().map(|other| other.end + hop(other.machine));
            let units = self.abroad.atlas.machines[usize::from(machine)].units();
            let free = now + (self.backlogs[usize::from(machine)] / units as f64) as Nanos;
            let there = held.iter().find(|it| it.0 == machine).map_or(0, |it| it.1);
            let moving = needed.saturating_sub(there) as f32 * NANOS_PER_BYTE;
            // The host's own memory is nearer to its agent than to any other.
            let moving = if machine == HOST && held.is_empty() { moving / 4.0 } else { moving };
            let pace = |machine| self.paces.get(&(call.function, machine)).copied();
            let known = tasks.estimate_of(task).or(pace(Some(machine))).or(pace(None));
            let work = known.unwrap_or(UNKNOWN) + OVERHEAD;
            let start = ready.fold(free.max(now + way(machine)), Nanos::max);
            Forecast { machine, end: start.saturating_add((moving + work) as Nanos), work }
        };
        let best = |among: &mut dyn Iterator<Item = Machine>| {
            among.filter(is_fit).map(forecast).min_by_key(|forecast| forecast.end)
        };

        let chosen = if let Some(place) = pin {
            best(&mut self.abroad.atlas.with_place(place))
        } else {
            let home = sys::catch(|| tasks.home_of(task))
                .map_err(|cause| format!("its buffer's map {cause}"))?;
            let home = home.map(|home| self.workers[home % self.workers.len()]);
            let (passed, coming) = self.workers.split_at(self.next_stranger);
            let strangers = coming.iter().chain(passed).copied().filter(is_fit).take(STRANGERS);
            let known = held.iter().map(|it| it.0).chain(before.iter().map(|it| it.machine));
            best(&mut home.into_iter()).or_else(|| best(&mut known.chain(strangers)))
        };
        let Some(chosen) = chosen else {
            let among =
                pin.map_or(self.workers.clone(), |it| self.abroad.atlas.with_place(it).collect());
            let mut lost = among.iter().map(|&machine| &links[usize::from(machine)]);
            let cause = lost.find_map(|it| Some(format!("{} is lost: {}", it.name, it.loss()?)));
            return Err(cause.unwrap_or("no image that it could run on has its kernel".into()));
        };
        Ok(chosen)
    }

    /// Notes that a job has been sent as it was forecast.
    pub fn book(&mut self, chosen: Forecast) {
        if self.workers.len() > STRANGERS {
            self.next_stranger = (self.next_stranger + 1) % self.workers.len();
        }
        self.backlogs[usize::from(chosen.machine)] += f64::from(chosen.work);
    }

    /// Notes that a job has been answered and, if it ran, how long that took.
    pub fn learn(&mut self, forecast: Forecast, function: usize, spent: Option<Nanos>) {
        let backlog = &mut self.backlogs[usize::from(forecast.machine)];
        *backlog = (*backlog - f64::from(forecast.work)).max(0.0);
        let Some(spent) = spent.map(|spent| spent as f32) else { return };
        for machine in [Some(forecast.machine), None] {
            let mean = self.paces.entry((function, machine)).or_insert(spent);
            *mean += (spent - *mean) / 8.0;
        }
    }
}

//! Streams: a frame for each item, a few in flight at once.

use std::sync::Arc;

use codelet_core::buffer::{Key, Mode};
use codelet_core::call::TaskId;
use codelet_core::kernel::Outcome;
use codelet_objects::sys;
use foldhash::HashMap;

use super::access::Access;
use super::subgraphs::build_tasks;
use super::{Graph, Tasks};
use crate::runtime::{Flight, Opening, Stop, Suspension};

/// For each outer root that frames may write: what the last frame that used it opens when it has.
type Gates = HashMap<Key, Option<Arc<Suspension>>>;

impl<'env> Graph<'env> {
    /// Adds a task that has `build` make a graph for each of `items`, with at most `in_flight` of
    /// those under way. The next item is taken only when there is room for it.
    ///
    /// Their tasks can use `access`. Those that use something that it lends for writing run in the
    /// items' order, and so are a pipeline's serial stages. Mark the task as
    /// [`blocking`](Self::blocking) if `items` can wait. A later run goes on where this one stopped.
    ///
    /// # Panics
    /// If `in_flight` is 0.
    pub fn stream<A: Access + 'env, I: IntoIterator<IntoIter: Send + 'env>, R: Outcome>(
        &mut self,
        in_flight: usize,
        items: I,
        access: A,
        mut build: impl FnMut(&mut Graph<'env>, I::Item) -> R + Send + 'env,
    ) -> TaskId {
        assert!(in_flight > 0, "a stream needs room for a frame");
        let (universe, task, mut items) = (self.universe, self.len() as u32, items.into_iter());
        let (flight, mut gates) = (Flight::default(), None::<Gates>);
        // How the items ended, once they have.
        let mut end: Option<Result<(), String>> = None;
        let task = self.add_borrower(access.passed(), [], move |_, firing| {
            let mut next = || {
                let Some(item) = items.next() else { return Ok(None) };
                let mut tasks = build_tasks(universe, |frame| build(frame, item))?;
                tasks.check().map_err(|error| error.to_string())?;
                add_gates(
                    &mut tasks,
                    gates.get_or_insert_with(|| written_roots(firing.tasks, task)),
                );
                // SAFETY: they borrow for as long as this task does, which the flight keeps from
                // ending before them. The gates order them with other frames.
                unsafe { Opening::of_owned(tasks, task, firing) }
                    .map(Some)
                    .map_err(|error| error.to_string())
            };
            // Frames may be in flight, so this must not end before they have, even by a panic.
            if end.is_none() && !firing.is_void() {
                match sys::catch(&mut next).flatten() {
                    Ok(Some(opening)) => return flight.next(Some(opening), in_flight),
                    outcome => end = Some(outcome.map(drop)),
                }
            }
            flight.next(None, 1).or_else(|| {
                gates = None;
                end.take().map_or_else(|| firing.go_on().and(None), Stop::after)
            })
        });
        self.tasks.make_resumable(task)
    }
}

fn written_roots(tasks: &Tasks<'_>, task: u32) -> Gates {
    let written = tasks.uses(task).iter().filter(|word| word.mode().writes());
    written.map(|&word| (tasks.store.describe(word).0.part.key, None)).collect()
}

/// Puts a frame's tasks that use each such root after those of the frame before.
fn add_gates(tasks: &mut Tasks<'_>, gates: &mut Gates) {
    let mut users: HashMap<Key, Vec<u32>> = HashMap::default();
    for task in 0..tasks.len() as u32 {
        let uses = tasks.uses(task).iter().filter(|word| word.mode() != Mode::End);
        let keys = uses.map(|&word| tasks.store.describe(word).0.part.key);
        keys.filter(|key| gates.contains_key(key))
            .for_each(|key| users.entry(key).or_default().push(task));
    }
    for (key, users) in users {
        let own = Arc::<Suspension>::default();
        let last = gates.insert(key, Some(own.clone())).flatten();
        if let Some(last) = last.filter(|last| !last.is_over()) {
            tasks.can_defer = true;
            let enter = tasks.push_closure(move |_, firing| match last.is_over() {
                true => (firing.leave_uncounted(), None).1,
                false => Some(Box::new(Stop::Suspended(last.clone()))),
            });
            tasks.edges.extend(users.iter().map(|&user| [enter.index, user]));
        }
        let leave = tasks.push_closure(move |_, firing| {
            own.end();
            firing.leave_uncounted();
            None
        });
        tasks.edges.extend(users.iter().map(|&user| [user, leave.index]));
    }
}

//! Graphs within graphs: procedures, and over them compositions and loops.

use std::borrow::BorrowMut;
use std::sync::{Arc, Mutex};

use codelet_core::call::TaskId;
use codelet_core::kernel::Outcome;

use super::access::{Access, Loan};
use super::dot::Loop;
use super::{Graph, Spare, Tasks};
use crate::Universe;
use crate::runtime::{Flight, Opening, Stop, lock};

/// Has `build` make a graph, and takes its tasks.
pub(super) fn build_tasks<'env, R: Outcome>(
    universe: &'env Universe,
    build: impl FnOnce(&mut Graph<'env>) -> R,
) -> Result<Tasks<'env>, String> {
    let mut inner = Graph::new(universe, Spare::default());
    if let Some(cause) = build(&mut inner).error() {
        return Err(cause.to_string());
    }
    assert!(std::ptr::eq(inner.universe, universe), "{OTHER_UNIVERSE}");
    Ok(std::mem::replace(&mut inner.tasks, Tasks::new(&universe.runtime, Spare::default())))
}

const OTHER_UNIVERSE: &str = "the graph is another universe's";

impl<'env> Graph<'env> {
    /// Adds a task that builds a graph each time that it runs. That graph runs in its place, and
    /// the task's dependants wait for all of it.
    pub fn procedure<R: Outcome>(
        &mut self,
        mut build: impl FnMut(&mut Graph<'env>) -> R + Send + 'env,
    ) -> TaskId {
        self.procedure_with((), move |inner, ()| build(inner))
    }

    /// Like [`procedure`](Self::procedure). `build` can look at `access` to decide what to add, and
    /// the inner graph's tasks can use it, through the same handles.
    pub fn procedure_with<A: Access + 'env, R: Outcome>(
        &mut self,
        access: A,
        mut build: impl FnMut(&mut Graph<'env>, Loan<'_, A>) -> R + Send + 'env,
    ) -> TaskId {
        let (universe, task) = (self.universe, self.len() as u32);
        self.tasks.can_defer = true;
        self.add_borrower(access, [], move |mut loans, firing| {
            Stop::or_failure(build_tasks(universe, |inner| build(inner, loans.take())).and_then(
                |tasks| {
                    if tasks.len() == 0 {
                        return tasks.check().map(|()| None).map_err(|error| error.to_string());
                    }
                    // SAFETY: they borrow for as long as this task does, which ends only after them.
                    let opening = unsafe { Opening::of_owned(tasks, task, firing) }
                        .map_err(|error| error.to_string())?;
                    Ok(Some(Box::new(Stop::Spawned(opening))))
                },
            ))
        })
    }

    /// Adds a task that runs another graph, given by value or as `&mut`. That graph's tasks can use
    /// this one's buffers, cells and results, and the task is ordered by those.
    pub fn compose<'inner: 'env>(
        &mut self,
        inner: impl BorrowMut<Graph<'inner>> + Send + 'env,
    ) -> TaskId {
        self.repeat(1, inner)
    }

    /// Like [`compose`](Self::compose), and runs the graph so many times, one after another.
    pub fn repeat<'inner: 'env>(
        &mut self,
        times: u64,
        body: impl BorrowMut<Graph<'inner>> + Send + 'env,
    ) -> TaskId {
        self.add_loop(Some(times), (), move |done, ()| done < times, body)
    }

    /// Like [`compose`](Self::compose), and runs the graph for as long as `condition` holds. That is
    /// asked before each round, and can look at `access`.
    pub fn repeat_while<'inner: 'env, A: Access + 'env>(
        &mut self,
        access: A,
        mut condition: impl FnMut(Loan<'_, A>) -> bool + Send + 'env,
        body: impl BorrowMut<Graph<'inner>> + Send + 'env,
    ) -> TaskId {
        self.add_loop(None, access, move |_, loan| condition(loan), body)
    }

    fn add_loop<'inner: 'env, A: Access + 'env>(
        &mut self,
        times: Option<u64>,
        access: A,
        mut goes_on: impl FnMut(u64, Loan<'_, A>) -> bool + Send + 'env,
        body: impl BorrowMut<Graph<'inner>> + Send + 'env,
    ) -> TaskId {
        let (universe, task) = (self.universe, self.len() as u32);
        let imports: Vec<_> = body.borrow().tasks.store.imports().collect();
        if let Err(mistake) = body.borrow().tasks.check() {
            self.tasks.refuse(task, &format_args!("within it, {mistake}"));
        }
        let body = Arc::new(Mutex::new(body));
        self.tasks.loops.push(Loop::new(task, times, &body));
        let (flight, mut rounds) = (Flight::default(), 0);
        let task = self.add_borrower(access, imports, move |mut loans, firing| {
            // A round is under way only while this is not called.
            let done = std::mem::take(&mut rounds);
            firing.go_on()?;
            goes_on(done, loans.take()).then_some(())?;
            let body = &mut *lock(&body);
            let Graph { universe: theirs, tasks, schedule, .. } = body.borrow_mut();
            assert!(std::ptr::eq(*theirs, universe), "{OTHER_UNIVERSE}");
            // SAFETY: this closure keeps the graph, and the flight has it called again only when
            // the round has ended. Nothing else locks it while the outer graph runs.
            let opening = unsafe { Opening::of_borrowed(tasks, schedule, task, firing) };
            Stop::or_failure(opening.map_err(|error| error.to_string()).map(|opening| {
                rounds = done + 1;
                flight.next(Some(opening), 1)
            }))
        });
        self.tasks.make_resumable(task)
    }
}

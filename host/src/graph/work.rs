//! What can be added to a graph, as one task or as many instances.

use codelet_core::buffer::{Instance, Use};
use codelet_core::call::{self, Added, ArgumentList, Call, Recorder, Source, Task, TaskId};
use codelet_core::kernel::{Kernel, Outcome};
use serde::Serialize;

use super::access::{Access, Loan};
use super::{Graph, Tasks};
use crate::runtime::Stop;

/// What [`Graph::add`] takes: a kernel's call, a closure, or a closure [`with`] what it uses.
#[diagnostic::on_unimplemented(
    note = "a task is `some_kernel::task(…)`, or a closure with no parameters that is `FnMut + Send`"
)]
pub trait Work<'env> {
    /// A [`TaskId`], or a [`Task`] if it has a result.
    type Task: Added;

    #[doc(hidden)]
    fn add_to(self, graph: &mut Graph<'env>) -> Self::Task;
}

impl<'env, R: Outcome, F: FnMut() -> R + Send + 'env> Work<'env> for F {
    type Task = TaskId;

    #[inline]
    fn add_to(mut self, graph: &mut Graph<'env>) -> TaskId {
        graph.tasks.push_closure(move |_, _| Stop::after(self()))
    }
}

/// A closure that borrows `access`, as a piece of [`Work`]; see [`Graph::add_with`].
pub fn with<'env, A: Access + 'env, R: Outcome>(
    access: A,
    mut body: impl FnMut(Loan<'_, A>) -> R + Send + 'env,
) -> impl Work<'env, Task = TaskId> {
    struct With<F>(F);

    impl<'env, F: FnOnce(&mut Graph<'env>) -> TaskId> Work<'env> for With<F> {
        type Task = TaskId;

        fn add_to(self, graph: &mut Graph<'env>) -> TaskId {
            self.0(graph)
        }
    }

    With(move |graph: &mut Graph<'env>| {
        graph.add_borrower(access, [], move |mut loans, _| Stop::after(body(loans.take())))
    })
}

impl<'env, K: Kernel, U: Iterator<Item = Use>> Work<'env> for Call<K, U> {
    type Task = K::Task;

    fn add_to(self, graph: &mut Graph<'env>) -> K::Task {
        let tasks = &mut graph.tasks;
        let Some(function) = tasks.image.index_of(K::FUNCTION.fingerprint) else {
            let cause = format_args!("kernel `{}` is not listed in `image!`", K::FUNCTION.name);
            tasks.refuse(tasks.len() as u32, &cause);
            return Added::new(tasks.push_closure(|_, _| None), Default::default());
        };
        self.arguments.record(tasks);
        let (task, result) = tasks.push_call(function, self.uses, None);
        Added::new(task, result)
    }
}

impl Recorder for Tasks<'_> {
    #[inline]
    fn value(&mut self, value: &impl Serialize) {
        if let Err(cause) = call::encode(value, |bytes| self.values.bytes.extend_from_slice(bytes))
        {
            self.refuse(self.len() as u32, &cause);
        }
    }

    fn source(&mut self, source: Source) {
        match source {
            Source::Result(key) => self.values.holes.push((key, self.values.bytes.len() as u32)),
            Source::Spawned(_) => self.refuse(self.len() as u32, &"it awaits a procedure's task"),
        }
    }
}

impl<'env> Graph<'env> {
    /// Adds one task of `count` instances, which run side by side on any units. Its dependants wait
    /// for the last. [`Instance::part`] gives each its own part of a buffer.
    pub fn instances<W: Work<'env>>(
        &mut self,
        count: usize,
        mut work: impl FnMut(Instance) -> W,
    ) -> TaskId {
        let first = self.len() as u32;
        Instance::all(count).for_each(|instance| _ = self.add(work(instance)));
        self.tasks.push_join(first)
    }

    /// Like [`instances`](Self::instances), and combines their results in pairs: neighbours first,
    /// then neighbouring pairs, and so on. So the result depends on `count`, and on nothing else.
    ///
    /// # Panics
    /// If `count` is 0.
    pub fn reduce<T, W: Work<'env, Task = Task<T>>, C: Work<'env, Task = Task<T>>>(
        &mut self,
        count: usize,
        mut work: impl FnMut(Instance) -> W,
        mut combine: impl FnMut(Task<T>, Task<T>) -> C,
    ) -> Task<T> {
        assert!(count > 0, "a reduction needs an instance");
        let first = self.len() as u32;
        let mut results: Vec<_> =
            Instance::all(count).map(|instance| self.add(work(instance))).collect();
        while results.len() > 1 {
            let join = |pair: &[Task<T>]| {
                pair.iter().copied().reduce(|one, other| self.add(combine(one, other)))
            };
            results = results.chunks(2).filter_map(join).collect();
        }
        Added::new(self.tasks.push_join(first), results[0].result)
    }
}

//! Giving a GPU the parts of a plan that only it is to run, and seeing each through.

use std::sync::Arc;

use codelet_core::batch::Order;
use codelet_core::manager::Reach;

use super::{Runtime, Status, Ticket, Worker};
use crate::Error;
use crate::clock::{self, Nanos};
use crate::gpu::{Batch, Fault, Gpu, Outcome, suits_a_batch};
use crate::graph::{Body, KernelCall, Tasks};
use crate::plan::{Plan, Role};
use crate::trace::Span;

/// The reach of a task that is to be in a batch, until its plan is fused.
pub const BATCHED: Reach = Reach::array(21);

/// How long a thread with nothing else to do spins for a batch, before it starts to yield.
const BRIEF: Nanos = 50_000;
/// When a run's own caller leaves its batch to the proxy, whose polls are by then a small part of the
/// wait. Any other thread does so after a brief time, since it may have calls to serve.
const PATIENCE: Nanos = 20_000_000;

impl Runtime {
    /// Whether a task that is not pinned to one unit is to be in a batch: it suits one, and nothing
    /// else that is `allowed` could run it.
    pub(super) fn is_batched(
        &self,
        tasks: &Tasks<'_>,
        task: u32,
        call: KernelCall<'_>,
        allowed: Reach,
    ) -> bool {
        let Some(gpu) = self.gpu.as_ref().filter(|_| !self.has_machines()) else { return false };
        let can_run = |&array: &usize| {
            allowed.meets(Reach::array(array))
                && self.arrays[array].functions.get().is_some_and(|has| has[call.function])
        };
        !(self.has_threads && allowed.meets(Reach::THREADS))
            && (0..self.arrays.len()).filter(can_run).eq([gpu.array])
            && suits_a_batch(tasks, task, call)
    }

    /// Makes batches of an exact plan's tasks that have been marked for them.
    pub(super) fn fuse(&self, plan: &mut Plan, tasks: &Tasks<'_>) {
        let role = |cluster: u32| {
            let task = plan.order[cluster as usize];
            let has_waiting_rule = tasks
                .rules_of(task)
                .is_some_and(|it| it.is_blocking || it.is_resumable || !it.limits.is_empty());
            match tasks.record(task).body {
                _ if plan.terms[cluster as usize].reach == BATCHED => Role::Batched,
                Body::Join => Role::Join,
                Body::Closure { .. } if tasks.can_defer => Role::Gate,
                _ if has_waiting_rule => Role::Gate,
                _ => Role::Outside,
            }
        };
        let found = plan.batches(role);
        let batches = || found.iter().flat_map(|members| members.chunks(Order::MOST_STRANDS));
        for members in batches() {
            let edges = plan.edges_within(members);
            let batch = Batch::new((tasks, &plan.order), (members, &edges), self.gpu().abilities());
            plan.batches.insert(members[0], Arc::new(batch));
        }
        plan.fuse(batches());
    }

    fn gpu(&self) -> &Gpu {
        self.gpu.as_ref().expect("only a universe with a GPU has batches")
    }

    /// Asks after a ticket's batch, and returns whether that has ended.
    fn poll_batch(&self, ticket: &Ticket, batch: &Arc<Batch>) -> bool {
        let (gpu, run) = (self.gpu(), ticket.run());
        let Some(Outcome { shares, fault, laps }) = gpu.poll(batch, ticket.is_void()) else {
            return false;
        };
        let first = self.subsystems[self.threads + gpu.array].units.start;
        for (block, tasks, time) in shares {
            self.meters[first + block].add_share(tasks.into(), time);
            run.tasks[first + block].add(tasks.into(), false);
        }
        let task_of = |cluster: u32| ticket.frame.plan.order[cluster as usize];
        for (cluster, block, time) in laps {
            let (task, kind) =
                (ticket.name_of(task_of(cluster)), ticket.kind_of(task_of(cluster), self));
            let (unit, cluster) = (first + block, Some(ticket.frame.cluster(cluster)));
            let span = Span {
                task,
                kind,
                unit,
                start: time.start,
                end: time.end,
                earliest: time.start,
                cluster,
            };
            run.spans.as_ref().expect("only a traced run has laps").ran(span);
        }
        if let Some(Fault { cluster, block, cause }) = fault {
            let (task, unit) = (
                ticket.name_of(cluster.map_or(ticket.task(), task_of)),
                self.meters[first + block].name.to_string(),
            );
            self.fail(run, Error::TaskFailed { task, unit, cause });
        }
        true
    }
}

impl Worker {
    /// Starts a ticket's batch. It either ends here, or the ticket is left to the proxy.
    pub(super) fn fly(&mut self, ticket: &mut Ticket, batch: Arc<Batch>) {
        let (seat, runtime, start) = (&self.seat, &self.seat.runtime, clock::now());
        let patience = if ticket.run().is_called_here() { PATIENCE } else { BRIEF };
        runtime.gpu().submit(&batch, ticket.run().is_traced());
        while !runtime.poll_batch(ticket, &batch) {
            let waited = clock::now() - start;
            if waited > patience
                || seat.has_spare_work()
                || runtime.has_mail(seat.index)
                || seat.victims().next().is_some()
            {
                let (own, mut ticket) = (runtime.clone(), Some(ticket.detach()));
                return runtime.proxy.follow(move || {
                    match ticket.take_if(|it| own.poll_batch(it, &batch)) {
                        Some(ticket) => (own.release(ticket), Status::Ended).1,
                        None => Status::Waiting,
                    }
                });
            }
            if waited > BRIEF {
                std::thread::yield_now();
            }
        }
    }
}

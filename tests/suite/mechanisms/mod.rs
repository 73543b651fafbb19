//! One part of the runtime at a time. Each test fails, or hangs until it is failed, without it.

mod boards;
mod calls_in_graphs;
mod closures;
mod endings;
mod far_calls;
mod full_heaps;
mod long_tasks;
mod near_calls;
mod procedures;
mod threads;

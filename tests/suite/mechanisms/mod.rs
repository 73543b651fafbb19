//! One part of the runtime at a time. Each test fails, or hangs until it is failed, without it.

mod board_files;
mod boards;
mod boards_of_each_kind;
mod calls_in_graphs;
mod cancellation;
mod cells;
mod closures;
mod communication;
mod endings;
mod far_calls;
mod full_heaps;
mod limits;
mod local_memory;
mod long_tasks;
mod movement;
mod near_calls;
mod parts;
mod procedures;
mod recalls;
mod recursion;
mod runs;
mod scheduling;
mod streams;
mod subgraphs;
mod threads;

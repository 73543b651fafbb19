//! The tests of the runtime through its public API.
//!
//! | Module | Holds |
//! |---|---|
//! | `conformance` | What must hold wherever a graph runs or an object lives. Each check runs on every placement. |
//! | `mechanisms` | One part of the runtime at a time, on a placement that needs it. |
//! | `machines` | Nodes and MPI ranks. |
//! | `remote_core` | A core beside Linux, behind a stand-in for remoteproc and UIO. |
//! | `embedded` | Firmware with its own main loop, on a serial line. |
//! | `errors` | What a program is told when it is at fault. |
//! | `faults` | Firmware that crashes, and tools that are missing. |
//! | `survival` | Units that are killed, frozen, restarted or written over. |
//! | `process` | What can be seen only from outside: logs, kills, idleness and memory. |

mod conformance;
mod embedded;
mod errors;
mod faults;
mod machines;
mod mechanisms;
mod process;
mod remote_core;
mod support;
mod survival;

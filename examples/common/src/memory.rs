//! Asking the units how much local memory they have, so that tasks can be cut to fit.

use codelet::Context;
#[cfg(not(target_os = "none"))]
use codelet::{Error, Universe};

/// The size of this unit's local memory, if it has any.
#[codelet::kernel]
pub fn local_bytes(context: &mut Context) -> Option<u64> {
    let addresses = context.local_memory();
    (!addresses.is_empty()).then_some(addresses.len() as u64)
}

/// How many `f64`s one task can take on any unit. The image must list [`local_bytes()`].
#[cfg(not(target_os = "none"))]
pub fn room(universe: &Universe) -> Result<usize, Error> {
    /// For a task's plain values, and for aligning each of its buffers.
    const OVERHEAD: usize = 1024;

    let mut graph = universe.graph();
    let mut answers = Vec::new();
    for subsystem in graph.run()?.subsystems {
        // Only arrays have local memory, and all of an array's units have the same.
        if !matches!(subsystem.name.split_once('/'), Some(("threads" | "host", _))) {
            let answer = graph.add(local_bytes::task());
            graph.pin(answer, &subsystem.name);
            answers.push(answer);
        }
    }
    graph.run()?;
    let least = answers.into_iter().filter_map(|answer| graph.value(answer)).min();
    Ok(least.map_or(usize::MAX, |bytes| bytes as usize).saturating_sub(OVERHEAD) / size_of::<f64>())
}

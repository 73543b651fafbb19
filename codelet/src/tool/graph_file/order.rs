//! Puts tasks in topological order, or describes the cycle that prevents it.

use super::edges::Edges;
use super::error::{Cause, Excerpt, Fault, Result};
use super::{Draft, GraphFile, Names, Predecessors};

/// How many names a message shows from each end of a long cycle.
const SHOWN: usize = 10;

pub(super) fn arrange(Draft { names, mut costs, edges, wiring }: Draft) -> Result<GraphFile> {
    let count = costs.len();
    costs.shrink_to_fit();
    let predecessors = Predecessors::new(count, &edges);
    if edges.iter().all(|edge| edge.from < edge.to) {
        return Ok(GraphFile { names, costs, predecessors, wiring });
    }
    let order = sort(count, &predecessors).map_err(|cycle| describe(&cycle, &names, &edges))?;
    // Each part is freed before the next is copied, which keeps the peak low.
    drop(edges);
    let predecessors = predecessors.reordered(&order);
    let names = names.reordered(&order);
    let costs = order.iter().map(|&task| costs[task as usize]).collect();
    let wiring = wiring.map(|wiring| wiring.reordered(&order));
    Ok(GraphFile { names, costs, predecessors, wiring })
}

#[derive(Clone, Copy, PartialEq)]
enum Mark {
    Unseen,
    OnPath,
    Placed,
}

/// Places each task in turn, after those of its ancestors that have no place yet.
///
/// The error is a cycle, in the direction of its edges, whose last task repeats its first.
fn sort(count: usize, predecessors: &Predecessors) -> Result<Vec<u32>, Vec<u32>> {
    let mut order = Vec::with_capacity(count);
    let mut marks = vec![Mark::Unseen; count];
    // Each entry is a predecessor of the one before, with a count of its own that are visited.
    let mut path: Vec<(u32, u32)> = Vec::new();
    for root in 0..count {
        if marks[root] == Mark::Unseen {
            path.push((root as u32, 0));
        }
        while let Some((task, visited)) = path.last_mut() {
            marks[*task as usize] = Mark::OnPath;
            let Some(&next) = predecessors.of(*task as usize).get(*visited as usize) else {
                marks[*task as usize] = Mark::Placed;
                order.push(*task);
                path.pop();
                continue;
            };
            *visited += 1;
            match marks[next as usize] {
                Mark::Unseen => path.push((next, 0)),
                Mark::Placed => {}
                Mark::OnPath => {
                    let between = path.iter().rev().map(|step| step.0).take_while(|&t| t != next);
                    return Err([next].into_iter().chain(between).chain([next]).collect());
                }
            }
        }
    }
    Ok(order)
}

/// Blames the last line that holds an edge of `cycle`, which is likely the one that closed it.
fn describe(cycle: &[u32], names: &Names, edges: &Edges) -> Fault {
    let mut steps: Vec<_> = cycle.windows(2).map(|pair| (pair[0], pair[1])).collect();
    steps.sort_unstable();
    let on_cycle = edges.iter().filter(|edge| steps.binary_search(&(edge.from, edge.to)).is_ok());
    let line = on_cycle.map(|edge| edge.line).fold(0, u64::max);

    let spell = |tasks: &[u32]| {
        let name = |&task: &u32| Excerpt::of(&*names.get(task as usize)).to_string();
        tasks.iter().map(name).collect::<Vec<_>>().join(" -> ")
    };
    let path = match cycle.len().saturating_sub(2 * SHOWN) {
        0 | 1 => spell(cycle),
        hidden => {
            let (start, end) = (spell(&cycle[..SHOWN]), spell(&cycle[SHOWN + hidden..]));
            format!("{start} -> ({hidden} more) -> {end}")
        }
    };
    Cause::Cycle(path).at(line)
}

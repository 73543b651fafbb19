//! Where to cut the levels into clusters, and which unit gets each.

use std::ops::Range;

/// The time that a cluster aims to last, in nanoseconds: long beside a manager's turn, and short
/// enough to steal.
const CLUSTER: f32 = 4000.0;

/// In a level so wide that each unit still gets this many clusters, they may last up to `LONGEST`.
const PER_UNIT: u32 = 8;
const LONGEST: f32 = 32_000.0;

/// The least work that is worth the cache misses of handing it to another core.
const HAND_OVER: f32 = 100.0;

/// How finely to plan.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Grain {
    /// A cluster for each task.
    Exact,
    /// Clusters for tasks that last about this many nanoseconds.
    Tasks(f32),
}

impl Grain {
    /// For a graph that has never been timed. It splits every level that can be split.
    pub const UNKNOWN: Self = Self::Tasks(HAND_OVER);

    pub fn for_tasks_of(nanos: f32) -> Self {
        if nanos >= LONGEST / 4.0 { Self::Exact } else { Self::Tasks(nanos.max(1.0)) }
    }

    /// How many tasks a strand may have. It takes a few pages to get the prefetcher going.
    pub fn longest_strand(self) -> u32 {
        if self == Self::Exact { 1 } else { (8.0 * CLUSTER / self.nanos()) as u32 }
    }

    pub fn nanos(self) -> f32 {
        match self {
            Self::Exact => CLUSTER,
            Self::Tasks(nanos) => nanos,
        }
    }
}

/// Calls `cluster` with the level, the first position and the unit of each cluster, in order. `weight` gives
/// that of each position, unless they are all the same.
pub fn cut(
    bounds: &[u32],
    units: usize,
    grain: Grain,
    weight: Option<impl Fn(u32) -> f32>,
    mut cluster: impl FnMut(Range<u32>, u32, usize),
) {
    let most_tasks = ((CLUSTER / grain.nanos()) as u32).max(1);
    let most_if_wide = if grain == Grain::Exact { 1 } else { (LONGEST / grain.nanos()) as u32 };
    let least_share = (HAND_OVER / grain.nanos()).ceil() as u32;
    // How many more tasks fit in the last cluster, if it holds only whole levels.
    let mut room = 0;
    for &[start, end] in bounds.array_windows() {
        let width = end - start;
        if width < 2 * least_share || units == 1 && width <= most_tasks {
            if width > room {
                cluster(start..end, start, 0);
                room = most_tasks;
            }
            room = room.saturating_sub(width);
            continue;
        }
        room = 0;
        let most_tasks = most_tasks.max(most_if_wide.min(width / units as u32 / PER_UNIT));
        let sharers = (width / least_share).min(units as u32);
        let mut left = weight
            .as_ref()
            .map_or(0.0, |weight| (start..end).map(|at| f64::from(weight(at))).sum());
        let mut from = start;
        for unit in 0..sharers {
            // Every later unit is left at least one task.
            let others = sharers - 1 - unit;
            let to = match &weight {
                Some(weight) if others > 0 && left > 0.0 => {
                    take_share(from..end - others, &mut left, others, weight)
                }
                _ => from + (end - from) / (others + 1),
            };
            let (tasks, parts) =
                (u64::from(to - from), u64::from((to - from).div_ceil(most_tasks)));
            (0..parts).for_each(|part| {
                cluster(start..end, from + (part * tasks / parts) as u32, unit as usize)
            });
            from = to;
        }
    }
}

/// Takes at least one position, and as many as come nearest to one unit's share of the weight that
/// is `left`. Returns the first that it does not take.
fn take_share(
    mut positions: Range<u32>,
    left: &mut f64,
    others: u32,
    weight: impl Fn(u32) -> f32,
) -> u32 {
    let (first, keep) = (positions.start, *left * f64::from(others) / f64::from(others + 1));
    let end = positions.end;
    let is_too_much = |&at: &u32| {
        let own = f64::from(weight(at));
        let is_too_much = at > first && *left - own / 2.0 < keep;
        *left -= if is_too_much { 0.0 } else { own };
        is_too_much
    };
    positions.find(is_too_much).unwrap_or(end)
}

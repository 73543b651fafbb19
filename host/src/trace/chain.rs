//! Replaying a run's dependencies, to find when each task was ready, and the critical path: the
//! chain of dependent tasks whose measured times add up to the most.

use codelet_core::manager::{ClusterId, FrameId};
use foldhash::HashMap;

use super::Opened;
use super::timeline::Timeline;
use crate::clock::Nanos;

pub struct Chains {
    /// For each span, when the last thing that it waited for had ended.
    pub ready: Vec<Nanos>,
    /// The indices of the spans on the critical path, in order.
    pub critical: Vec<usize>,
}

/// What is known so far of all that a cluster follows.
#[derive(Clone, Copy, Default)]
struct Past {
    /// The longest chain's time, and its last span.
    chain: (Nanos, Option<usize>),
    ready: Nanos,
}

struct Replay<'a> {
    /// Each frame, and the index of its first cluster's node.
    frames: HashMap<FrameId, (&'a Opened, usize)>,
    /// Each cluster's past, and how many things it lacks: arrivals, its span, and its frames' ends.
    nodes: Vec<(Past, u32)>,
    arrivals: Vec<(ClusterId, Past)>,
}

impl Chains {
    pub fn of(timeline: &Timeline<'_>) -> Self {
        let (spans, frames) = (&timeline.trace.spans, &timeline.trace.frames);
        let mut replay = Replay::new(frames);
        spans.iter().filter_map(|span| span.cluster).for_each(|id| replay.expect(id));

        // The order in which the host learnt of things agrees with their dependencies.
        let ends = spans.iter().enumerate().map(|(index, span)| (span.end, false, index));
        let openings = frames.iter().enumerate().map(|(index, frame)| (frame.at, true, index));
        let mut events = Vec::from_iter(ends.chain(openings));
        events.sort_unstable();

        let mut ready = Vec::from_iter(timeline.times.iter().map(|time| time.start));
        let (mut before, mut longest) = (vec![None; spans.len()], (0, None));
        for (at, is_opening, index) in events {
            if is_opening {
                let Opened { id: frame, ref plan, parent, .. } = frames[index];
                let chain = replay.past(parent).unwrap_or_default().chain;
                for &cluster in &plan.roots {
                    let past = Past { chain, ready: timeline.within(at) };
                    replay.arrive(ClusterId { cluster, frame }, past);
                }
                continue;
            }
            let (id, time) = (spans[index].cluster, &timeline.times[index]);
            let past = replay.past(id).unwrap_or(Past { chain: (0, None), ready: time.start });
            (ready[index], before[index]) = (past.ready.min(time.start), past.chain.1);
            let chain = (past.chain.0 + (time.end - time.start), Some(index));
            longest = longest.max(chain);
            id.into_iter().for_each(|id| replay.arrive(id, Past { chain, ready: time.end }));
        }
        let last = longest.1.filter(|_| !frames.is_empty());
        let mut critical = Vec::from_iter(std::iter::successors(last, |&span| before[span]));
        critical.reverse();
        Self { ready, critical }
    }
}

impl<'a> Replay<'a> {
    fn new(frames: &'a [Opened]) -> Self {
        let mut replay = Self { frames: HashMap::default(), nodes: vec![], arrivals: vec![] };
        for frame in frames {
            let first = replay.nodes.len();
            replay.frames.insert(frame.id, (frame, first));
            replay.nodes.resize(first + frame.plan.exit() as usize + 1, Default::default());
            let successors = (0..frame.plan.exit()).flat_map(|own| frame.plan.successors(own));
            for &cluster in successors.chain(&frame.plan.roots) {
                replay.nodes[first + cluster as usize].1 += 1;
            }
        }
        frames.iter().filter_map(|frame| frame.caller).for_each(|id| replay.expect(id));
        replay
    }

    fn node(&self, id: ClusterId) -> Option<usize> {
        Some(self.frames.get(&id.frame)?.1 + id.cluster as usize)
    }

    fn past(&self, id: Option<ClusterId>) -> Option<Past> {
        Some(self.nodes[self.node(id?)?].0)
    }

    fn expect(&mut self, id: ClusterId) {
        self.node(id).into_iter().for_each(|node| self.nodes[node].1 += 1);
    }

    /// Gives a cluster one of the things that it lacks, and passes on whatever that completes.
    fn arrive(&mut self, id: ClusterId, past: Past) {
        self.arrivals.push((id, past));
        while let Some((id, new)) = self.arrivals.pop() {
            let Some(&(frame, first)) = self.frames.get(&id.frame) else { continue };
            let (past, lacking) = &mut self.nodes[first + id.cluster as usize];
            *past = Past { chain: past.chain.max(new.chain), ready: past.ready.max(new.ready) };
            *lacking -= 1;
            if *lacking == 0 {
                let successors = frame.plan.successors(id.cluster).iter();
                let caller = frame.caller.filter(|_| id.cluster == frame.plan.exit());
                let next = successors.map(|&cluster| ClusterId { cluster, ..id }).chain(caller);
                self.arrivals.extend(next.map(|next| (next, *past)));
            }
        }
    }
}

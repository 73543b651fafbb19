//! A bound on how many of some tasks are under way at once.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, Weak};

use foldhash::{HashMap, HashSet};

use super::{Suspension, lock};

/// Permits for tasks to hold; see [`Graph::limit`](crate::Graph::limit). Clones share the permits,
/// across graphs and runs.
#[derive(Clone)]
pub struct Limit(Arc<Mutex<Permits>>);

struct Permits {
    all: usize,
    free: usize,
    waiting: VecDeque<Arc<Suspension>>,
}

impl Limit {
    /// # Panics
    /// If `permits` is 0.
    pub fn new(permits: usize) -> Self {
        assert!(permits > 0, "a limit needs a permit");
        Self(Arc::new(Mutex::new(Permits {
            all: permits,
            free: permits,
            waiting: VecDeque::new(),
        })))
    }

    /// Every task takes its permits in this order, so that no two keep foiling each other.
    pub(crate) fn order(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Takes a permit, or gives the wait after which to try again.
    pub(super) fn take(&self) -> Result<(), Arc<Suspension>> {
        let Permits { free, waiting, .. } = &mut *lock(&self.0);
        *free = free.checked_sub(1).ok_or_else(|| waiting.push_back_mut(Arc::default()).clone())?;
        Ok(())
    }

    /// Called when a task ends, whether or not it took a permit: one that was woken for a permit
    /// and then skipped must pass that on.
    pub(super) fn leave(&self, has_permit: bool) {
        lock(&self.0).free += usize::from(has_permit);
        let next = || {
            let Permits { free, waiting, .. } = &mut *lock(&self.0);
            waiting.pop_front_if(|_| *free > 0)
        };
        while next().is_some_and(|wait| !wait.end()) {}
    }
}

/// A task that holds a permit until its subgraph has ended: the address of its frame, and its cluster.
pub(super) type Holder = (usize, u32);

/// A permit that cannot come back before some tasks within its holder have had one of `wanted`.
struct Tie {
    holder: Holder,
    held: usize,
    /// How many permits the held limit has.
    all: usize,
    wanted: usize,
    waits: VecDeque<Weak<Suspension>>,
}

/// Those of every universe, since limits are shared among them.
static TIES: Mutex<Vec<Tie>> = Mutex::new(Vec::new());

impl Limit {
    /// Notes a wait for this limit within tasks that hold others, and returns whether it can never
    /// end. That is so if the limit is one of a set whose every permit is tied to one of the set.
    pub(super) fn closes_a_knot(
        &self,
        wait: &Arc<Suspension>,
        enclosing: &[(Holder, Limit)],
    ) -> bool {
        if enclosing.is_empty() {
            return false;
        }
        let (mut ties, wanted) = (lock(&TIES), self.order());
        let is_over =
            |wait: &mut Weak<Suspension>| wait.upgrade().is_none_or(|wait| wait.is_over());
        ties.retain_mut(|tie| {
            while tie.waits.pop_front_if(is_over).is_some() {}
            !tie.waits.is_empty()
        });
        for &(holder, ref limit) in enclosing {
            let (held, wait) = (limit.order(), Arc::downgrade(wait));
            match ties
                .iter_mut()
                .find(|tie| (tie.holder, tie.held, tie.wanted) == (holder, held, wanted))
            {
                Some(tie) => tie.waits.push_back(wait),
                None => ties.push(Tie {
                    holder,
                    held,
                    all: lock(&limit.0).all,
                    wanted,
                    waits: [wait].into(),
                }),
            }
        }
        let mut knot: HashMap<usize, usize> = ties.iter().map(|tie| (tie.held, tie.all)).collect();
        while knot.contains_key(&wanted) {
            let mut holders: HashMap<usize, HashSet<Holder>> = HashMap::default();
            for tie in ties.iter().filter(|tie| knot.contains_key(&tie.wanted)) {
                holders.entry(tie.held).or_default().insert(tie.holder);
            }
            let before = knot.len();
            knot.retain(|limit, all| {
                holders.get(limit).is_some_and(|holders| holders.len() >= *all)
            });
            if knot.len() == before {
                return true;
            }
        }
        false
    }
}

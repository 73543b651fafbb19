//! Objects that outlive universes. Each universe that a plane joins has an [`Owner`] of its own for
//! it, and they take turns with the one set of objects.

use core::mem::swap;

use super::{Inboxes, Owner};
use crate::epoch::{Epoch, Life};
use crate::rejoin::News;

/// The host, in its only life.
const HOST: Life = Life { system: 0, epoch: Epoch::after(0) };

impl Owner {
    /// An owner for a universe whose host alone can call it, and can end. It has no objects.
    pub(crate) fn for_visit(&self, mut inboxes: Inboxes) -> Self {
        /// Beyond every life that there will be, so that none gets a hold.
        const NEVER: Epoch = Epoch::after(1 << 29);
        let others = inboxes.lanes.extract_if(.., |(source, _)| source.life != HOST);
        let mortals =
            others.map(|(source, _)| Life { epoch: NEVER, ..source.life }).chain([HOST]).collect();
        let mut owner = Self::new(inboxes, self.site);
        owner.objects.mortals = mortals;
        owner
    }

    /// Lends its objects to another universe's owner, as whose plane `turn` runs.
    pub(crate) fn lend<R>(&mut self, other: &mut Self, turn: impl FnOnce(&mut Self) -> R) -> R {
        let _entered = other.plane.enter();
        self.trade(other);
        let outcome = turn(other);
        self.trade(other);
        outcome
    }

    fn trade(&mut self, other: &mut Self) {
        let (ours, theirs) = (&mut self.objects, &mut other.objects);
        swap(ours, theirs);
        // Each universe numbers its own systems.
        swap(&mut ours.own, &mut theirs.own);
        swap(&mut ours.mortals, &mut theirs.mortals);
    }

    /// Runs the calls that the host sent in time, and ends its holds.
    pub(crate) fn see_host_off(&mut self) {
        let life = Life { epoch: HOST.epoch.next(), ..HOST };
        self.objects.news.push(News { life, lane: None });
        self.take_news();
    }

    /// Whether nothing can call it any more: no handle, plane or continuation leads here.
    pub(crate) fn is_deserted(&self) -> bool {
        let route = self.plane.route();
        self.clients.is_empty()
            && !self.plane.directory.is_shared()
            && alloc::sync::Arc::strong_count(route) == 1
            && !route.is_busy()
    }
}

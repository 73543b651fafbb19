//! What an address space does when another ends, and when that comes back.
//!
//! Each step is tied to an epoch and does nothing the second time, so several cores may take the
//! same news at once.

use alloc::boxed::Box;
use alloc::sync::Arc;

use crate::encoding::Slices;
use crate::epoch::Life;
use crate::handle::Source;
use crate::link::Lane;
use crate::{Directory, Epoch, Fault, Operation, Target};

/// For platforms.
#[doc(hidden)]
impl Directory {
    /// The epoch in which this address space last knew a system.
    pub fn epoch_of(&self, system: u16) -> Epoch {
        self.routes()[usize::from(self.roster().planes_of(system).start)].epoch()
    }

    /// Fails the calls to a system that has ended, and ends its holds on objects here.
    pub fn lose(&self, system: u16, cause: &str) {
        self.lose_life(Life { system, epoch: self.epoch_of(system) }, cause);
    }

    pub(crate) fn lose_life(&self, life: Life, cause: &str) {
        let planes = self.roster().planes_of(life.system);
        let lost =
            planes.filter(|&plane| self.routes()[usize::from(plane)].lose(life.epoch, cause));
        if lost.count() > 0 {
            self.tell_owners(Life { epoch: life.epoch.next(), ..life }, |_| None);
        }
    }

    /// Reopens the routes to a system that has been started again, in a later `epoch`. Handles to
    /// the objects of its earlier lives stay lost.
    ///
    /// If it has not been [lost](Self::lose), that happens too, for this `cause`, and no call in
    /// between is refused. `lane` gives this address space's end of the channel from a system to a
    /// plane, as in [`Setup`](crate::Setup). A lane is first used once the one that it replaces has
    /// been used for the last time.
    pub fn rejoin(
        &self,
        system: u16,
        epoch: Epoch,
        cause: &str,
        lane: &mut dyn FnMut(u16, u16) -> Box<dyn Lane>,
    ) {
        let reopened = self.roster().planes_of(system).filter(|&plane| {
            let route = &self.routes()[usize::from(plane)];
            epoch.is_after(route.epoch()) && route.reopen(epoch, cause, lane(self.system(), plane))
        });
        if reopened.count() > 0 {
            self.tell_owners(Life { system, epoch }, |plane| Some(lane(system, plane)));
        }
    }

    fn tell_owners(&self, life: Life, mut lane: impl FnMut(u16) -> Option<Box<dyn Lane>>) {
        for plane in self.roster().planes_of(self.system()) {
            let news =
                News { life, lane: lane(plane).map(|lane| (self.origin().sources.of(life), lane)) };
            self.routes()[usize::from(plane)].run::<News>(news, true);
        }
    }
}

/// Tells an owner that a system's lives before this one have ended.
pub struct News {
    pub life: Life,
    /// Where this one's calls come from, if it has begun.
    pub lane: Option<(Arc<Source>, Box<dyn Lane>)>,
}

impl Operation for News {
    const NAME: &'static str = "news";
    type Arguments = Self;
    type Output = ();

    fn invoke(target: &mut Target<'_>, news: Self, _: Slices<'_>) -> Result<(), Fault> {
        crate::sys::in_runtime(|| target.objects.news.push(news));
        Ok(())
    }
}

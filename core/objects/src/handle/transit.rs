//! Handles that were on their way when their sender ended.
//!
//! A sender registers the receiver's hold before its message leaves, and only the receiver can know
//! whether that came. So for a sender that can end alone:
//!
//! 1. The owner notes whom the hold is from.
//! 2. The receiver tells it `Accept` as it opens the message, and the hold is then like any other.
//! 3. If the sender ends first, the owner asks the receiver, with `Inquire`.
//! 4. The receiver answers `Settle` once it has no [`Source`] of that life left. That follows all
//!    its `Accept`s, so the holds that remain are those of messages that never came.

use alloc::sync::{Arc, Weak};
use alloc::vec::Vec;

use super::Proxy;
use crate::Directory;
use crate::builtin::{Accept, Inquire, Settle};
use crate::directory::WeakDirectory;
use crate::epoch::Life;
use crate::message::Address;
use crate::route::Aim;
use crate::sys::{self, Mutex};

/// In whose name an object is held.
#[derive(Clone, Copy, PartialEq)]
pub struct Holder {
    pub life: Life,
    /// Who is sending it the handle, if that can end alone.
    pub sender: Option<Life>,
}

/// One life of another system. Whatever may yet yield a handle from it keeps this: its lanes, and
/// its messages that have not been opened.
pub struct Source {
    pub life: Life,
    answers: Mutex<Vec<Arc<Answer>>>,
}

/// Goes to an owner when it is dropped.
struct Answer {
    directory: WeakDirectory,
    owner: u16,
    sender: Life,
}

impl Drop for Answer {
    fn drop(&mut self) {
        let Some(directory) = self.directory.upgrade() else { return };
        let Some(route) = directory.route(self.owner) else { return };
        route.tell::<Settle>(Aim::Plane, (route.holder(), self.sender), None);
    }
}

/// The sources that an address space has, by their systems.
pub struct Sources(Mutex<Vec<Vec<Weak<Source>>>>);

impl Sources {
    pub fn new(systems: usize) -> Self {
        Self(Mutex::new(alloc::vec![Vec::new(); systems]))
    }

    pub fn of(&self, life: Life) -> Arc<Source> {
        let known = self.find(life);
        known.into_iter().next().unwrap_or_else(|| {
            let source = Arc::new(Source { life, answers: Mutex::default() });
            let all = &mut self.0.lock()[usize::from(life.system)];
            all.retain(|other| other.strong_count() > 0);
            all.push(Arc::downgrade(&source));
            source
        })
    }

    /// There are several only if they were made at once.
    fn find(&self, life: Life) -> Vec<Arc<Source>> {
        let all = self.0.lock().get(usize::from(life.system)).cloned().unwrap_or_default();
        // With the lock free, since this may be the last to keep one.
        all.iter().filter_map(Weak::upgrade).filter(|source| source.life == life).collect()
    }
}

impl Proxy {
    /// Step 2.
    pub fn accept(&self, sender: Life, directory: &Directory) {
        let is_noted = sender.system != 0
            && !directory.roster().planes_of(sender.system).contains(&self.plane());
        if is_noted && let Some(&Ok(address)) = self.address.get() {
            let aim = Aim::Address(address, self.epoch);
            self.route.tell::<Accept>(aim, (self.route.holder(), sender), None);
        }
    }
}

impl Directory {
    /// Step 3, for the plane `owner`.
    pub(crate) fn inquire(&self, owner: u16, receiver: Life, sender: Life) {
        let first = self.roster().homes().position(|system| system == receiver.system);
        let Some(route) = first.map(|plane| &self.routes()[plane]) else { return };
        let aim = Aim::Address(Address::default(), receiver.epoch);
        route.tell::<Inquire>(aim, (owner, sender), None);
    }

    /// Step 4.
    pub(crate) fn answer_inquiry(&self, owner: u16, sender: Life) {
        self.routes()[0].catch_up();
        sys::in_runtime(|| {
            let answer = Arc::new(Answer { directory: self.downgrade(), owner, sender });
            for source in self.origin().sources.find(sender) {
                source.answers.lock().push(answer.clone());
            }
        });
    }
}

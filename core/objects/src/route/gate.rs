//! Holding a far message back until the handles in it are safe to pass on.
//!
//! The sender asks each handle's owner to register one more hold, which is the receiver's. That is
//! an in-order call, so its reply also means that the object has been constructed, and that the
//! sender's earlier calls on it have run.

use alloc::boxed::Box;
use alloc::sync::Arc;
use alloc::task::Wake;
use alloc::vec::Vec;

use super::Aim;
use crate::builtin::Hold;
use crate::epoch::Life;
use crate::handle::Proxy;
use crate::message::Message;
use crate::sys::atomic::{AtomicBool, AtomicUsize, Ordering};
use crate::{CallError, encoding, sys};

pub struct Gate {
    handles: Vec<Arc<Proxy>>,
    receiver: Life,
    unregistered: AtomicUsize,
    /// Whether the holds have gone to the receiver.
    is_passed: AtomicBool,
    on_open: Box<dyn Fn() + Send + Sync>,
}

impl Gate {
    pub fn new(
        handles: Vec<Arc<Proxy>>,
        receiver: Life,
        on_open: impl Fn() + Send + Sync + 'static,
    ) -> Arc<Self> {
        let (unregistered, is_passed) = (AtomicUsize::new(handles.len()), AtomicBool::new(false));
        let gate = Arc::new(Self {
            handles,
            receiver,
            unregistered,
            is_passed,
            on_open: Box::new(on_open),
        });
        for proxy in &gate.handles {
            let aim = Aim::Object { proxy, is_ordered: true };
            proxy.route.tell::<Hold>(aim, receiver, Some(gate.clone().into()));
        }
        gate
    }

    pub fn is_open(&self) -> bool {
        // Acquire: pairs with `register`, before which the handles were resolved.
        self.unregistered.load(Ordering::Acquire) == 0
    }

    /// Adds the table of handles to the message, which must then be sent.
    pub fn seal(&self, message: &mut Message) -> Result<(), CallError> {
        encoding::seal(message, &self.handles)?;
        self.is_passed.store(true, Ordering::Relaxed);
        Ok(())
    }

    /// Takes the holds back from a receiver that never read the message.
    pub fn recall(&self) {
        self.is_passed.store(false, Ordering::Relaxed);
    }

    fn register(gate: Arc<Self>) {
        // Release: pairs with `is_open`. Acquire: with the other calls of this.
        if gate.unregistered.fetch_sub(1, Ordering::AcqRel) == 1 {
            (gate.on_open)();
        }
    }
}

impl Wake for Gate {
    sys::wake_by!(Self::register);
}

impl Drop for Gate {
    fn drop(&mut self) {
        for proxy in self.handles.iter().filter(|_| !self.is_passed.load(Ordering::Relaxed)) {
            if let Ok(address) = proxy.resolved() {
                proxy.release(address, self.receiver);
            }
        }
    }
}

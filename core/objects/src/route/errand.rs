//! What a call has beside its result. Most have none.

use alloc::sync::Arc;
use alloc::vec::Vec;

use super::Gate;
use super::claim::fault_from;
use crate::error::Unused;
use crate::handle::Proxy;
use crate::message::{Head, Message};
use crate::{Block, CallError};

#[derive(Default)]
pub struct Errand {
    /// The handle that the reply resolves.
    pub creation: Option<Arc<Proxy>>,
    /// What a far owner may read until then.
    pub loans: Vec<Arc<Block>>,
    /// What was encoded for an owner that may have no room for it, and the handles in that.
    pub arguments: Unused,
    pub gate: Option<Arc<Gate>>,
}

impl Errand {
    /// Acts on the reply, and leaves in it what is for the container. Runs no user's code.
    pub fn end(&mut self, reply: &mut Message) {
        self.loans.clear();
        if let Some(gate) = self.gate.as_ref().filter(|_| reply.head.has(Head::UNREAD)) {
            gate.recall();
        }
        let mut fault = fault_from(reply);
        if let Some(fault) = &mut fault
            && matches!(fault.error, CallError::HeapFull { .. })
            && self.arguments.is_some()
        {
            core::mem::swap(&mut fault.arguments, &mut self.arguments);
        }
        match (&self.creation, fault) {
            (Some(proxy), fault) => {
                proxy.resolve(fault.map_or(Ok(reply.head.object), Err));
                *reply = Message::EMPTY;
            }
            (None, Some(fault)) => *reply = Message::failure(fault),
            (None, None) => {}
        }
    }
}

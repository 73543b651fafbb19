//! The short way for most calls: small, on a resolved handle, with nothing held.
//!
//! It does what the general way would, with the same containers and credit, but builds no message
//! on the stack. Copying one makes the CPU wait for earlier stores, and so for their cache misses.

use super::Route;
use super::claim::Decoder;
use super::container::Container;
use super::state::{State, Wire};
use crate::encoding::encode_small;
use crate::link::Small;
use crate::message::{Address, Head};
use crate::parcel::Parcel;
use crate::{Epoch, Method};

impl Route {
    /// Sends a call and returns its container, or gives its arguments back.
    #[inline(always)]
    pub(super) fn express<M: Method>(
        &self,
        object: (Address, Epoch),
        arguments: M::Arguments,
    ) -> Result<u32, M::Arguments> {
        if M::SLICES > 0 {
            return Err(arguments);
        }
        if self.is_near() {
            return self.cell.briefly(
                #[inline(always)]
                |state| {
                    let Some(head) = state.lock_plain::<M>(!Parcel::needs_extra::<M>(), 0, object)
                    else {
                        return Err(arguments);
                    };
                    let Wire::Near(desk, bell) = &mut state.wire else { unreachable!() };
                    if desk.send(head, |parcel| parcel.fill::<M>(arguments)) {
                        bell();
                    }
                    Ok(head.container)
                },
            );
        }
        let mut small = Small::default();
        let Some(code) =
            self.origin.table.find(&M::FUNCTION).filter(|_| encode_small(&arguments, &mut small))
        else {
            return Err(arguments);
        };
        let container = self.cell.briefly(
            #[inline(always)]
            |state| {
                let head = state.lock_plain::<M>(true, code, object)?;
                let Wire::Far(stream) = &mut state.wire else { unreachable!() };
                state.is_calm &= stream.send_small(head, &mut small);
                Some(head.container)
            },
        );
        container.ok_or(arguments)
    }
}

impl State {
    /// Locks a container and takes a credit for a call that can go at once.
    #[inline(always)]
    fn lock_plain<M: Method>(
        &mut self,
        fits: bool,
        code: u32,
        (object, epoch): (Address, Epoch),
    ) -> Option<Head> {
        (fits && epoch == self.epoch && (self.is_calm || !self.is_crowded())).then(|| {
            let container = self
                .containers
                .lock(|| Container::Plain { is_abandoned: false }, Decoder::of::<M>());
            Head { container, code: code | self.take_credit(), object }
        })
    }
}

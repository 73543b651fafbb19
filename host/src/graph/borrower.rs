//! Adding a closure together with the loans that its type says it takes.

use std::marker::PhantomData;

use codelet_core::buffer::Use;
use codelet_core::call::TaskId;
use codelet_core::loan::Arguments;

use super::Graph;
use super::access::{Access, Loan};
use super::store::Kind;
use crate::runtime::{Ending, Firing};

/// A running closure's loans, which it can take any number of times.
pub struct Loans<'a, A: Access> {
    loans: Arguments<'a>,
    shape: &'a A::Shape,
    access: PhantomData<A>,
}

impl<A: Access> Loans<'_, A> {
    #[inline]
    pub fn take(&mut self) -> Loan<'_, A> {
        // SAFETY: `add_borrower` paired them, and they are taken for no longer than this borrow.
        unsafe { A::take(self.shape, &mut self.loans.reborrow()) }
    }
}

impl<'env> Graph<'env> {
    /// Adds a closure that uses `access`, and hands `passed` on to a subgraph.
    #[inline]
    pub(super) fn add_borrower<A: Access + 'env>(
        &mut self,
        access: A,
        passed: impl IntoIterator<Item = (Use, Kind)>,
        mut body: impl FnMut(Loans<'_, A>, &Firing<'_>) -> Ending + Send + 'env,
    ) -> TaskId {
        let tasks = &mut self.tasks;
        let start = tasks.open_record();
        let shape = access.uses(&mut |used, kind| tasks.push_use(used, kind));
        passed.into_iter().for_each(|(used, kind)| tasks.push_use(used, kind));
        tasks.close_record(start, move |mut loans, firing| {
            body(Loans { loans: loans.reborrow(), shape: &shape, access: PhantomData }, firing)
        })
    }
}

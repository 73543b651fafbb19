//! A task, and handing it to a unit. The cores share memory, so it runs on its buffers in place.

use core::fmt::{self, Write};
use core::ptr;
use core::sync::atomic::{AtomicPtr, Ordering};

use codelet_core::context::{Site, Venue};
use codelet_core::loan::{Arguments, Loan};
use codelet_core::procedure::Frame;
use spin::mutex::SpinMutex;

use crate::{arch, board};

/// The most buffer arguments of a task, with one more for the end of each list.
pub const MOST_LOANS: usize = 8;
/// The most bytes of its plain arguments, when encoded.
pub const MOST_VALUES: usize = 64;

pub struct Task {
    pub function: usize,
    pub values: heapless::Vec<u8, MOST_VALUES>,
    pub loans: heapless::Vec<Loan, MOST_LOANS>,
}

/// The start of the reason why a task failed.
pub type Cause = heapless::String<80>;

/// The task that each unit has been given, until it has ended.
static ORDERS: [AtomicPtr<Task>; arch::CORES] =
    [const { AtomicPtr::new(ptr::null_mut()) }; arch::CORES];
static FAILURES: [SpinMutex<Option<Cause>>; arch::CORES] =
    [const { SpinMutex::new(None) }; arch::CORES];

/// Has an idle unit run a task.
///
/// # Safety
/// Until [`outcome`] has one, the task stays where it is, and its loans are as `Arguments` needs.
pub unsafe fn order(core: usize, task: &Task) {
    // Release: pairs with `run_order`.
    ORDERS[core].store(ptr::from_ref(task).cast_mut(), Ordering::Release);
    board::ring(core);
}

/// How a unit's last task ended, if it has.
pub fn outcome(core: usize) -> Option<Result<(), Cause>> {
    // Acquire: pairs with `run_order`.
    let has_ended = ORDERS[core].load(Ordering::Acquire).is_null();
    has_ended.then(|| FAILURES[core].lock().take().map_or(Ok(()), Err))
}

/// Runs this core's task, and returns whether it had one.
pub fn run_order(site: &Site) -> bool {
    let order = &ORDERS[arch::core()];
    // SAFETY: `order`'s caller's. Acquire: pairs with `order`.
    let Some(task) = (unsafe { order.load(Ordering::Acquire).as_ref() }) else { return false };
    let (lender, mut note) = (|index| task.loans.get(index).copied(), Note(Cause::new()));
    // SAFETY: as above.
    let loans = unsafe { Arguments::new(task.loans.len(), &lender) };
    let mut frame = Frame::new(site, &mut note);
    *FAILURES[arch::core()].lock() =
        match frame.run(task.function, &task.values, loans).map(|rest| rest.is_some()) {
            Ok(false) => None,
            Ok(true) => "only a host's graph can delegate to another unit".try_into().ok(),
            Err(_) => Some(note.0),
        };
    // Release: pairs with `outcome`.
    order.store(ptr::null_mut(), Ordering::Release);
    board::ring(0);
    true
}

struct Note(Cause);

impl Write for Note {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        text.chars().try_for_each(|each| self.0.push(each)).map_err(|_| fmt::Error)
    }
}

impl Venue for Note {
    /// The task has no result, and spawns nothing.
    fn record(&mut self, _: &[u8]) {}
}

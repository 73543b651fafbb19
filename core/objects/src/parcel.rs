//! A near call's package: a function pointer and the arguments themselves, which are moved and
//! never encoded. The result comes back in the same room.

use alloc::boxed::Box;
use core::mem::{ManuallyDrop, MaybeUninit, needs_drop};

use crate::encoding::Slices;
use crate::message::Extra;
use crate::{Fault, Operation, Target};

pub type Inline = MaybeUninit<[u64; 3]>;

/// With a target, runs a call and leaves its result. Without, drops what the parcel holds.
type Act = unsafe fn(&mut Parcel, Option<&mut Target<'_>>) -> Result<(), Fault>;

/// It holds only values that are `Send`.
pub struct Parcel {
    /// `None` if there is nothing to run or drop.
    act: Option<Act>,
    extra: Option<Box<Extra>>,
    inline: Inline,
}

/// Whether a value travels in the parcel itself.
const fn is_inline<T>() -> bool {
    size_of::<T>() <= size_of::<Inline>()
}

impl Parcel {
    pub const fn needs_extra<O: Operation>() -> bool {
        !is_inline::<O::Arguments>() || !is_inline::<O::Output>()
    }

    /// A parcel with nothing in it, but for the slices in `extra`.
    #[inline(always)]
    pub fn new(extra: Option<Box<Extra>>) -> Self {
        Self { act: None, extra, inline: Inline::uninit() }
    }

    /// Makes an empty parcel a call of `O`.
    #[inline(always)]
    pub fn fill<O: Operation>(&mut self, arguments: O::Arguments) {
        self.put(arguments, Some(act_on_call::<O>));
    }

    pub fn call<O: Operation>(arguments: O::Arguments, extra: Option<Box<Extra>>) -> Self {
        let mut parcel = Self::new(extra);
        parcel.fill::<O>(arguments);
        parcel
    }

    /// A result that `plain` gave.
    pub fn holding(inline: Inline) -> Self {
        Self { act: None, extra: None, inline }
    }

    /// The result, if it is all here and has nothing to drop.
    #[inline(always)]
    pub fn plain(&self) -> Option<&Inline> {
        (self.act.is_none() && self.extra.is_none()).then_some(&self.inline)
    }

    /// The reply to a call that has no result.
    #[cold]
    pub fn fail(&mut self, error: Fault) {
        self.discard();
        self.put(error, Some(act_on_value::<Fault>));
    }

    /// Runs the call. On success the parcel holds the result, and otherwise nothing.
    #[inline]
    pub fn run(&mut self, target: &mut Target<'_>) -> Result<(), Fault> {
        let act = self.act.take().expect("the parcel holds a call");
        // SAFETY: `put` stored this function with its value, and it is not called again.
        unsafe { act(self, Some(target)) }
    }

    /// # Safety
    /// The parcel holds a `T`, from `run` or `fail`, that has not been taken.
    #[inline]
    unsafe fn take<T>(&mut self) -> T {
        self.act = None;
        // SAFETY: the caller's.
        unsafe { self.room::<T>().read_unaligned() }
    }

    #[inline]
    pub fn is_inert(&self) -> bool {
        self.act.is_none()
    }

    #[inline]
    pub fn has_extra(&self) -> bool {
        self.extra.is_some()
    }

    #[inline]
    pub fn extra(&mut self) -> Option<&mut Extra> {
        self.extra.as_deref_mut()
    }

    /// Drops what it holds, and gives up its extra room.
    #[inline]
    pub fn into_extra(mut self) -> Option<Box<Extra>> {
        self.discard();
        ManuallyDrop::new(self).extra.take()
    }

    #[inline]
    fn put<T: Send>(&mut self, value: T, act: Option<Act>) {
        if !is_inline::<T>() {
            let room = &mut self.extra.get_or_insert_default().value;
            room.resize(room.len().max(size_of::<T>()), MaybeUninit::uninit());
        }
        // SAFETY: the room is large enough, by `is_inline` or by the lines above.
        unsafe { self.room::<T>().write_unaligned(value) };
        self.act = act;
    }

    #[inline]
    fn room<T>(&mut self) -> *mut T {
        match &mut self.extra {
            Some(extra) if !is_inline::<T>() => extra.value.as_mut_ptr().cast(),
            _ => self.inline.as_mut_ptr().cast(),
        }
    }

    #[inline]
    fn discard(&mut self) {
        if let Some(act) = self.act.take() {
            // SAFETY: `put` stored this function with its value, and it is not called again.
            let _ = unsafe { act(self, None) };
        }
    }
}

impl Drop for Parcel {
    #[inline]
    fn drop(&mut self) {
        self.discard();
    }
}

unsafe fn act_on_call<O: Operation>(
    parcel: &mut Parcel,
    target: Option<&mut Target<'_>>,
) -> Result<(), Fault> {
    // SAFETY: `call` put the arguments there together with this function.
    let arguments = unsafe { parcel.take::<O::Arguments>() };
    let Some(target) = target else { return Ok(()) };
    if let Err(error) = O::admit(target) {
        return Err(error.with(arguments));
    }
    let output = target.invoke::<O>(arguments, Slices::near(parcel.extra.as_deref()))?;
    parcel.put(output, needs_drop::<O::Output>().then_some(act_on_value::<O::Output>));
    Ok(())
}

unsafe fn act_on_value<T>(parcel: &mut Parcel, _: Option<&mut Target<'_>>) -> Result<(), Fault> {
    // SAFETY: `put` stored a `T` together with this function.
    drop(unsafe { parcel.take::<T>() });
    Ok(())
}

/// # Safety
/// It is what [`Parcel::plain`] gave of the reply to a call whose output is `R`, and is read once.
#[inline(always)]
pub unsafe fn open_plain<R>(inline: &Inline) -> R {
    // SAFETY: the caller's. A reply with no extra room has its result here.
    unsafe { inline.as_ptr().cast::<R>().read_unaligned() }
}

/// Opens the reply to a near call, by the flag in its head.
///
/// # Safety
/// It is the reply to a call whose output is `R`, and has not been opened.
#[inline]
pub unsafe fn open<R>(parcel: &mut Parcel, has_failed: bool) -> Result<R, Fault> {
    // SAFETY: the caller's. The flag is set exactly when `fail` has filled the parcel.
    unsafe { if has_failed { Err(parcel.take()) } else { Ok(parcel.take()) } }
}

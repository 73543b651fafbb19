//! An object of any type, which tells its type without the dynamic call that `dyn Any` makes.

use alloc::boxed::Box;
use core::any::{Any, TypeId};
use core::mem::ManuallyDrop;

pub struct Erased {
    id: TypeId,
    object: Box<dyn Any>,
}

impl Erased {
    pub fn new<T: Any>(object: T) -> Self {
        Self { id: TypeId::of::<T>(), object: Box::new(object) }
    }

    #[inline(always)]
    pub fn get<T: Any>(&mut self) -> Option<&mut T> {
        // SAFETY: `new` took the id from the object's own type.
        (self.id == TypeId::of::<T>()).then(|| unsafe { &mut *(&raw mut *self.object).cast() })
    }

    /// Frees the object's own bytes, and leaks whatever it owns.
    pub fn free_without_drop(self) {
        // SAFETY: `ManuallyDrop` has the layout of what it wraps, and drops nothing.
        drop(unsafe { Box::from_raw(Box::into_raw(self.object) as *mut ManuallyDrop<dyn Any>) });
    }

    pub fn downcast<T: Any>(self) -> Option<Box<T>> {
        self.object.downcast().ok()
    }
}

//! An object of any type, which tells its type without the dynamic call that `dyn Any` makes.

use alloc::boxed::Box;
use core::any::{Any, TypeId};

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

    /// Leaves the object where it is for good.
    pub fn leak(self) -> &'static dyn Any {
        Box::leak(self.object)
    }

    pub fn downcast<T: Any>(self) -> Option<Box<T>> {
        self.object.downcast().ok()
    }
}

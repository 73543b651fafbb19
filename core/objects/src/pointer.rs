//! Universal pointers, and the regions that they point into.

use alloc::vec::Vec;
use core::fmt;
use core::marker::PhantomData;

use codelet_core::buffer::Plain;
use postcard_schema::Schema;
use postcard_schema::schema::{DataModelType, NamedType};
use serde::{Deserialize, Serialize};

use crate::builtin::{Allocate, As, Convert, Locate, Read, Write};
use crate::route::Aim;
use crate::{CallError, Directory, Lend, Pending, Plane, RawHandle};

const OFFSET_BITS: u32 = 30;
const GENERATION_BITS: u32 = 24;

/// How many regions a plane can ever make. No generation is used twice.
pub const MAX_REGIONS: u32 = (1 << GENERATION_BITS) - 1;

/// An offset that lies outside every region, and that stays there.
const FAR_OUT: u32 = (1 << OFFSET_BITS) - 1;

/// The largest region.
pub const MAX_REGION: u64 = FAR_OUT as u64 - 1;

/// A place in a [`Region`], which any plane can read and write through its [`Directory`].
///
/// It keeps nothing alive, and its owner checks each use. It [packs](Self::pack) into one word.
#[derive(Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Pointer<T> {
    plane: u16,
    /// Which of the plane's regions, counting from 1.
    generation: u32,
    /// In bytes.
    offset: u32,
    items: PhantomData<fn() -> T>,
}

impl<T> Pointer<T> {
    fn new(plane: u16, generation: u32, offset: u32) -> Self {
        Self { plane, generation, offset, items: PhantomData }
    }

    /// The pointer `count` items further on.
    #[must_use]
    pub fn skip(self, count: usize) -> Self {
        let offset = count.saturating_mul(size_of::<T>()).saturating_add(self.offset as usize);
        Self { offset: offset.min(FAR_OUT as usize) as u32, ..self }
    }

    /// The pointer in one word: from the top, 10 bits of plane, 24 of generation and 30 of offset.
    /// It is `None` past a universe's first 1,024 planes.
    pub fn pack(self) -> Option<u64> {
        let region = u64::from(self.plane) << GENERATION_BITS | u64::from(self.generation);
        Some(region.checked_mul(1 << OFFSET_BITS)? | u64::from(self.offset))
    }

    /// The inverse of [`pack`](Self::pack).
    pub fn unpack(word: u64) -> Self {
        let region = word >> OFFSET_BITS;
        Self::new(
            (region >> GENERATION_BITS) as u16,
            region as u32 & MAX_REGIONS,
            word as u32 & FAR_OUT,
        )
    }
}

impl<T> Clone for Pointer<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Pointer<T> {}

impl<T> PartialEq for Pointer<T> {
    fn eq(&self, other: &Self) -> bool {
        (self.plane, self.generation, self.offset) == (other.plane, other.generation, other.offset)
    }
}

impl<T> Eq for Pointer<T> {}

impl<T> fmt::Debug for Pointer<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Pointer(plane {}, region {}, byte {})", self.plane, self.generation, self.offset)
    }
}

impl<T> Schema for Pointer<T> {
    const SCHEMA: &'static NamedType = <(u16, u32, u32)>::SCHEMA;
}

impl<T: 'static> Convert<(u16, u32)> for Pointer<T> {
    fn convert((plane, generation): (u16, u32)) -> Result<Self, CallError> {
        Ok(Self::new(plane, generation, 0))
    }
}

/// A handle to items in a plane's heap, which are freed with the last handle.
#[derive(Debug, Serialize, Deserialize)]
#[serde(bound = "")]
pub struct Region<T>(RawHandle, PhantomData<fn() -> T>);

impl<T> Clone for Region<T> {
    fn clone(&self) -> Self {
        Self(self.0.clone(), PhantomData)
    }
}

impl<T> Schema for Region<T> {
    const SCHEMA: &'static NamedType = &NamedType { name: "Region", ty: &DataModelType::U32 };
}

impl<T: Plain> Region<T> {
    /// A pointer to the first item.
    pub fn pointer(&self) -> Pending<Pointer<T>> {
        self.0.call::<As<Locate, Pointer<T>>>((), &[])
    }
}

fn bytes_of<T>(count: usize) -> u64 {
    const { assert!(size_of::<T>() > 0) };
    (count as u64).saturating_mul(size_of::<T>() as u64)
}

impl Plane {
    /// Makes a region of `len` zeroed items here. Like a constructor, it returns at once.
    pub fn allocate<T: Plain>(&self, len: usize) -> Region<T> {
        Region(RawHandle::create::<Allocate>(self, bytes_of::<T>(len), &[]), PhantomData)
    }
}

impl Directory {
    /// Reads `len` items from a pointer's owner.
    pub fn read<T: Plain>(&self, at: Pointer<T>, len: usize) -> Pending<Vec<T>> {
        let arguments = (at.generation, at.offset.into(), bytes_of::<T>(len));
        match self.route(at.plane) {
            Some(route) => route.call::<As<Read, Vec<T>>>(Aim::Plane, arguments, &[]),
            None => Pending::refused(CallError::Dangling, ()),
        }
    }

    /// Writes items at a pointer's owner.
    pub fn write<T: Plain>(
        &self,
        at: Pointer<T>,
        items: &(impl Lend<[T]> + ?Sized),
    ) -> Pending<()> {
        match self.route(at.plane) {
            Some(route) => {
                route.call::<Write>(Aim::Plane, (at.generation, at.offset.into()), &[items.lend()])
            }
            None => Pending::refused(CallError::Dangling, ()),
        }
    }
}

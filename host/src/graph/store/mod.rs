//! What a graph's tasks use: buffers, cells and results, be they its own or an outer graph's.
//!
//! Each is a *root*, and has an index. Roots come in *blocks*: one allocation, which may be cut into
//! many. A task's use is one word, which names a whole root or a *part* of one.

mod imports;

use std::marker::PhantomData;
use std::ptr::NonNull;
use std::sync::Arc;

use codelet_core::area::Area;
use codelet_core::buffer::{Key, Mode, Part, Use};
use codelet_core::loan::Rows;
use foldhash::HashMap;

use crate::data::Residence;
use crate::remote::Spread;

/// A use's word keeps an index in 28 bits.
const MOST: usize = 1 << 28;

/// What a root holds, and so who may use it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Plain items.
    Data,
    /// A value of the type that its handle names.
    Cell,
    /// An [`Encoded`](crate::graph::firing::Encoded) result.
    Result,
    /// A [`Room`](crate::graph::firing::Room).
    Room,
}

/// One use, as a record keeps it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    zerocopy::FromBytes,
    zerocopy::IntoBytes,
    zerocopy::Immutable,
)]
#[repr(transparent)]
pub struct Word(pub u32);

impl Word {
    const IS_PART: u32 = 8;

    pub fn whole(root: u32, mode: Mode) -> Self {
        Self(root << 4 | mode as u32)
    }

    #[inline]
    pub fn mode(self) -> Mode {
        Mode::from_bits(self.0)
    }

    pub fn with_mode(self, mode: Mode) -> Self {
        Self(self.0 & !7 | mode as u32)
    }

    /// Its part's index, or else its root's.
    #[inline]
    pub fn part(self) -> Result<usize, u32> {
        if self.0 & Self::IS_PART == 0 { Err(self.0 >> 4) } else { Ok(self.0 as usize >> 4) }
    }
}

#[derive(Clone)]
struct Block {
    /// The index of its first root.
    first: u32,
    rows: Rows,
    /// If each row is a root, the size of the whole, since the last may be short.
    cut: Option<usize>,
    kind: Kind,
    is_writable: bool,
    /// Where else its bytes are, and the row of that record at which they start.
    residence: Option<(Arc<Residence>, u64)>,
    /// The outer graph's root that it stands for. Its other fields then mean nothing until `bind`.
    import: Option<Key>,
}

/// Where a use's bytes are.
pub struct Spot<'a> {
    /// At the host, where they may be out of date.
    pub rows: Rows,
    pub residence: Option<(&'a Arc<Residence>, Area)>,
}

impl<'a> Spot<'a> {
    /// Makes the host's bytes fit to be used in this mode.
    #[inline]
    pub fn bring_home(&self, mode: Mode) -> Result<(), String> {
        self.residence.map_or(Ok(()), |(residence, area)| residence.fetch(area, mode))
    }

    /// The record of its block's copies on machines, and its area in that block.
    pub fn spread(&self) -> Option<(&'a Arc<Spread>, Area)> {
        self.residence.and_then(|(residence, area)| Some((residence.spread.as_ref()?, area)))
    }
}

/// A value of any type, and what drops it.
struct Owned(NonNull<u8>, unsafe fn(NonNull<u8>));

impl Drop for Owned {
    fn drop(&mut self) {
        // SAFETY: `keep` paired them.
        unsafe { self.1(self.0) }
    }
}

pub struct Store<'env> {
    pub graph: u64,
    /// Whether buffers can be anywhere but at the host.
    pub has_arrays: bool,
    /// Whether its kernels are sent to machines as jobs. A job's own frames stay where they are.
    pub is_spread: bool,
    pub has_cells: bool,
    blocks: Vec<Block>,
    roots: usize,
    /// Each part's root and area, and whether any task writes it.
    parts: Vec<(u32, Area, bool)>,
    known_parts: HashMap<(u32, Area), u32>,
    imports: HashMap<Key, u32>,
    /// Those of the blocks that were lent for writing.
    loans: Vec<Arc<Residence>>,
    owned: Vec<Owned>,
    env: PhantomData<fn(&'env ()) -> &'env ()>,
}

// SAFETY: the blocks stand for values and borrowed slices that are all `Send`.
unsafe impl Send for Store<'_> {}

impl<'env> Store<'env> {
    pub fn new(graph: u64, has_arrays: bool, is_spread: bool) -> Self {
        let (blocks, roots, parts, known_parts, imports, loans, owned, env) = Default::default();
        Self {
            graph,
            has_arrays,
            is_spread,
            has_cells: false,
            blocks,
            roots,
            parts,
            known_parts,
            imports,
            loans,
            owned,
            env,
        }
    }

    pub fn roots(&self) -> usize {
        self.roots
    }

    /// Each part's root and area.
    pub fn parts(&self) -> impl ExactSizeIterator<Item = (u32, Area)> {
        self.parts.iter().map(|&(root, area, _)| (root, area))
    }

    /// Keeps a value in one place, until this is dropped.
    fn keep<T: Send + 'env>(&mut self, value: T) -> NonNull<T> {
        let place = NonNull::from(Box::leak(Box::new(value)));
        // SAFETY: `Owned` calls this once, with the box.
        let free = |place: NonNull<u8>| drop(unsafe { Box::from_raw(place.cast::<T>().as_ptr()) });
        self.owned.push(Owned(place.cast(), free));
        place
    }

    /// Adds a root that holds one value.
    pub fn add_value<T: Send + 'env>(&mut self, kind: Kind, value: T) -> Key {
        self.has_cells |= kind == Kind::Cell;
        let rows = Rows::packed(self.keep(value).cast(), 1, 1);
        self.add(Block {
            first: 0,
            rows,
            cut: None,
            kind,
            is_writable: true,
            residence: None,
            import: None,
        })
    }

    /// Adds a root that stands for `size` bytes, which the room has only while they are needed.
    pub fn add_room(&mut self, size: u64) -> u32 {
        let root = self.add_value(Kind::Room, crate::graph::firing::Room::new(size)).index;
        self.blocks.last_mut().into_iter().for_each(|block| block.rows.bytes = size as usize);
        root
    }

    /// Adds the bytes that `bytes` finds in a value, as rows.
    pub fn add_owned<T: Send + 'env>(
        &mut self,
        owner: T,
        bytes: impl FnOnce(&mut T) -> &mut [u8],
        shape: Shape,
    ) -> Key {
        // SAFETY: nothing else has the value, and it is not used again until it is dropped.
        let bytes = bytes(unsafe { self.keep(owner).as_mut() });
        self.add_data(bytes.into(), shape, true)
    }

    pub fn add_lent(&mut self, bytes: &'env [u8], shape: Shape) -> Key {
        self.add_data(bytes.into(), shape, false)
    }

    pub fn add_lent_mut(&mut self, bytes: &'env mut [u8], shape: Shape) -> Key {
        let key = self.add_data(bytes.into(), shape, true);
        self.note_loan();
        key
    }

    /// # Safety
    /// The rows are as good as borrowed for `'env`, and mutably if they are writable.
    pub unsafe fn add_rows(&mut self, rows: Rows, is_writable: bool) -> Key {
        let key = self.add_block(rows, None, is_writable);
        is_writable.then(|| self.note_loan());
        key
    }

    /// Has the last block brought home at the end of each run.
    fn note_loan(&mut self) {
        let residence = self.blocks.last().and_then(|block| block.residence.clone());
        self.loans.extend(residence.map(|(residence, _)| residence));
    }

    fn add_data(&mut self, bytes: NonNull<[u8]>, shape: Shape, is_writable: bool) -> Key {
        let (size, start) = (bytes.len(), bytes.cast());
        let (rows, cut) = match shape {
            Shape::Rows(area) => {
                assert!(area.bytes() <= size as u64);
                (Rows::packed(start, area.rows() as usize, area.row_bytes() as usize), None)
            }
            Shape::Pieces(piece) => {
                (Rows::packed(start, size.div_ceil(piece).max(1), piece.min(size)), Some(size))
            }
        };
        self.add_block(rows, cut, is_writable)
    }

    fn add_block(&mut self, rows: Rows, cut: Option<usize>, is_writable: bool) -> Key {
        // SAFETY: the bytes last until `drop` has closed it, unless they are lent and this is
        // leaked. Then `return_loans` has left it nothing to write.
        let residence =
            self.has_arrays.then(|| (unsafe { Residence::new(rows, self.is_spread) }, 0));
        self.add(Block {
            first: 0,
            rows,
            cut,
            kind: Kind::Data,
            is_writable,
            residence,
            import: None,
        })
    }

    fn add(&mut self, block: Block) -> Key {
        let (index, count) = (self.roots as u32, block.cut.map_or(1, |_| block.rows.count));
        assert!(count <= MOST - self.roots, "a graph holds at most {MOST} buffers");
        self.blocks.push(Block { first: index, ..block });
        self.roots += count;
        Key { graph: self.graph, index }
    }

    /// The word for a use. One of another graph's roots makes that an import.
    #[inline]
    pub fn word(
        &mut self,
        Use { part: Part { key, area }, mode }: Use,
        kind: Kind,
    ) -> Result<Word, &'static str> {
        if mode == Mode::End {
            return Ok(Word::whole(0, mode));
        }
        if key.graph != self.graph {
            let root = self.import(key, kind)?;
            return Ok(self.part(root, area, mode));
        }
        let (block, rows, _) = self.own(key, kind, area).ok_or(FOREIGN)?;
        if mode.writes() && !block.is_writable {
            return Err(READ_ONLY);
        }
        Ok(if area == rows.area() {
            Word::whole(key.index, mode)
        } else {
            self.part(key.index, area, mode)
        })
    }

    #[inline]
    fn own(&self, key: Key, kind: Kind, area: Area) -> Option<(&Block, Rows, u64)> {
        let is_ours = key.graph == self.graph && (key.index as usize) < self.roots;
        let fits = |(block, rows, _): &(&Block, Rows, _)| {
            block.kind == kind && block.import.is_none() && rows.area().contains(area)
        };
        is_ours.then(|| self.root(key.index)).filter(fits)
    }

    fn part(&mut self, root: u32, area: Area, mode: Mode) -> Word {
        let index = *self.known_parts.entry((root, area)).or_insert_with(|| {
            assert!(self.parts.len() < MOST, "a graph holds at most {MOST} parts of buffers");
            self.parts.push((root, area, false));
            self.parts.len() as u32 - 1
        });
        self.parts[index as usize].2 |= mode.writes();
        Word(Word::whole(index, mode).0 | Word::IS_PART)
    }

    /// A root's block, its bytes, and its first row in the block.
    #[inline]
    fn root(&self, index: u32) -> (&Block, Rows, u64) {
        // The guess is right when blocks are never cut, and when there is only one.
        let guess = &self.blocks[(index as usize).min(self.blocks.len() - 1)];
        let block = if guess.first <= index {
            guess
        } else {
            &self.blocks[self.blocks.partition_point(|block| block.first <= index) - 1]
        };
        let Some(size) = block.cut else { return (block, block.rows, 0) };
        let row = (index - block.first) as usize;
        let bytes = block.rows.bytes.min(size - row * block.rows.stride);
        (block, Rows::packed(block.rows.row(row).cast(), 1, bytes), row as u64)
    }

    /// A use's root, and its area there.
    #[inline]
    pub fn extent(&self, word: Word) -> (u32, Area) {
        match word.part() {
            Ok(part) => (self.parts[part].0, self.parts[part].1),
            Err(root) => (root, self.root(root).1.area()),
        }
    }

    /// A use as any graph can name it.
    pub fn describe(&self, word: Word) -> (Use, Kind) {
        let (root, area) = self.extent(word);
        let block = self.root(root).0;
        let key = block.import.unwrap_or(Key { graph: self.graph, index: root });
        (Use { part: Part { key, area }, mode: word.mode() }, block.kind)
    }

    /// Where a use's bytes are at the host. No two roots overlap, unless neither is writable.
    #[inline]
    pub fn rows(&self, word: Word) -> Rows {
        match word.part() {
            Ok(part) => self.root(self.parts[part].0).1.part(self.parts[part].1),
            Err(root) => self.root(root).1,
        }
    }

    pub fn spot(&self, word: Word) -> Spot<'_> {
        let (root, area) = self.extent(word);
        Self::spot_in(self.root(root), area)
    }

    /// See [`Spot::spread`].
    pub fn spread(&self, word: Word) -> Option<(&Arc<Spread>, Area)> {
        (word.mode() != Mode::End).then(|| self.spot(word).spread())?
    }

    /// Whether any of its buffers has been given homes.
    pub fn is_distributed(&self) -> bool {
        let residences =
            self.blocks.iter().take_while(|_| self.is_spread).flat_map(|it| &it.residence);
        residences.flat_map(|(residence, _)| &residence.spread).any(|it| it.homes.get().is_some())
    }

    /// Where a part of one of this graph's own roots is.
    ///
    /// # Panics
    /// If it is no such thing, or cannot be written though that is asked for.
    #[track_caller]
    pub fn own_spot(&self, Use { part, mode }: Use, kind: Kind) -> Spot<'_> {
        let root =
            self.own(part.key, kind, part.area).expect("the handle belongs to another graph");
        assert!(root.0.is_writable || !mode.writes(), "the buffer was lent only for reading");
        Self::spot_in(root, part.area)
    }

    fn spot_in((block, rows, row): (&Block, Rows, u64), area: Area) -> Spot<'_> {
        let residence = block.residence.as_ref().map(|(residence, first)| {
            (
                residence,
                Area { top: area.top + first + row, bottom: area.bottom + first + row, ..area },
            )
        });
        Spot { rows: rows.part(area), residence }
    }

    /// Brings home all that was lent, since its owner may look once the run is over.
    pub fn return_loans(&self) -> Result<(), String> {
        self.loans.iter().map(|residence| residence.fetch_all()).fold(Ok(()), Result::and)
    }
}

impl Drop for Store<'_> {
    fn drop(&mut self) {
        let own = self.blocks.iter().filter(|block| self.has_arrays && block.import.is_none());
        own.flat_map(|block| &block.residence).for_each(|(residence, _)| residence.close());
    }
}

/// How a block's bytes make roots.
pub enum Shape {
    /// One root.
    Rows(Area),
    /// A root for each piece of this size.
    Pieces(usize),
}

pub const FOREIGN: &str = "one of its buffers belongs to another graph";
const READ_ONLY: &str = "it writes a buffer that was lent only for reading";

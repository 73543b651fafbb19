//! A graph among several machines: where its buffers belong, and which of its tasks can travel.

use codelet_core::area::Area;
use codelet_core::buffer::{Grid, Handle, Key, Mode, Part, Plain, Use, bytes_of};
use codelet_core::kernel::Service;
use codelet_core::loan::Rows;

use super::firing::Encoded;
use super::store::{Kind, Word};
use super::{Body, Graph, Spare, Tasks};
use crate::remote::Homes;
use crate::runtime::{Pin, Runtime, Schedule};

impl Graph<'_> {
    /// Deals a grid's tiles, of so many rows and columns, to the universe's machines in turn: the
    /// block-cyclic layout. The machines form the squarest rectangle that the tiles fill.
    ///
    /// A kernel then runs on the home of what it writes, where that is made and stays. On one machine
    /// this does nothing. A buffer is a grid of one row.
    ///
    /// # Panics
    /// As [`distribute_with`](Self::distribute_with) does.
    #[track_caller]
    pub fn distribute<T: Plain>(&mut self, grid: impl Into<Grid<T>>, tile: [usize; 2]) {
        let (grid, machines) = (grid.into(), self.universe.machines());
        let [down, across] = [(grid.rows(), tile[0]), (grid.columns(), tile[1])]
            .map(|(all, one)| all.div_ceil(one.max(1)));
        let shapes = (1..=machines)
            .filter(|&rows| machines.is_multiple_of(rows))
            .map(|rows| (rows, machines / rows));
        let merit = |&(rows, columns): &(usize, usize)| {
            (rows.min(down) * columns.min(across), rows.min(columns))
        };
        let (rows, columns) = shapes.max_by_key(merit).unwrap_or((1, 1));
        self.distribute_with(grid, tile, move |row, column| {
            row % rows * columns + column % columns
        });
    }

    /// Like [`distribute`](Self::distribute), and `home` gives the machine of the tile at a row and a
    /// column of tiles, modulo [`Universe::machines`](crate::Universe::machines). Tiles count from
    /// the corner of `grid`, which may be a part, and reach over the rest of the whole.
    ///
    /// # Panics
    /// If a side of the tile is 0, or the grid is another graph's or has been distributed already.
    #[track_caller]
    pub fn distribute_with<T: Plain>(
        &mut self,
        grid: impl Into<Grid<T>>,
        tile: [usize; 2],
        home: impl Fn(usize, usize) -> usize + Send + Sync + 'static,
    ) {
        assert!(!tile.contains(&0), "a tile cannot have a side of 0");
        let spot = self
            .tasks
            .store
            .own_spot(Use { part: grid.into().part(), mode: Mode::Read }, Kind::Data);
        let Some((spread, area)) = spot.spread() else { return };
        let (corner, tile) = ([area.top, area.left], [tile[0] as u64, bytes_of::<T>(tile[1])]);
        let is_first = spread.homes.set(Homes { corner, tile, of_tile: Box::new(home) }).is_ok();
        assert!(is_first, "the grid has been distributed already");
        self.schedule = Schedule::default();
    }
}

impl Tasks<'static> {
    /// A job's one task. Each loan comes with its area and, if it has any, its bytes.
    ///
    /// # Safety
    /// Those are valid until the tasks are dropped. Nothing else writes them meanwhile, or reads
    /// those whose mode writes them.
    pub unsafe fn of_job(
        runtime: &Runtime,
        function: usize,
        values: Vec<u8>,
        loans: &[(Mode, Area, Option<Rows>)],
        (pin, priority): (Option<Pin>, i16),
    ) -> Result<Self, String> {
        let Service::Kernel(_) = runtime.image.functions[function].service else {
            return Err("it is no kernel".into());
        };
        let mut tasks = Self::new(runtime, Spare::default());
        (tasks.store.is_spread, tasks.values.bytes) = (false, values);
        let uses = Vec::from_iter(loans.iter().map(|&(mode, area, rows)| {
            // SAFETY: the caller's.
            let key = rows.map(|rows| unsafe { tasks.store.add_rows(rows, mode.writes()) });
            let area = Area::of(area.rows(), area.row_bytes());
            Use { part: Part { key: key.unwrap_or(Key::default()), area }, mode }
        }));
        tasks.push_call(function, uses.into_iter(), None);
        if pin.is_some() || priority != 0 {
            let rules = tasks.rules.entry(0).or_default();
            (rules.pin, rules.priority) =
                (pin, priority.clamp(i8::MIN.into(), i8::MAX.into()) as i8);
        }
        Ok(tasks)
    }
}

impl Tasks<'_> {
    /// The loans of a task that name some of a buffer.
    fn parts(&self, task: u32) -> impl Iterator<Item = Word> + Clone {
        let loans = self.record(task).loans().iter().copied();
        loans.filter(|word| !matches!(word.mode(), Mode::End | Mode::Sum | Mode::Scratch))
    }

    /// Whether each of a task's loans can go to another machine by itself. What a procedure only
    /// passes on may overlap.
    pub fn can_travel(&self, task: u32) -> bool {
        const MOST: usize = 64;
        let clash = |one: Word, other: Word| {
            let [(root, area), (other_root, other_area)] =
                [one, other].map(|it| self.store.extent(it));
            (one.mode().writes() || other.mode().writes())
                && root == other_root
                && area.meet(other_area).is_some()
        };
        let parts = self.parts(task);
        parts.clone().all(|word| word.mode().is_lent())
            || parts.clone().count() <= MOST
                && !parts
                    .clone()
                    .enumerate()
                    .any(|(at, one)| parts.clone().take(at).any(|other| clash(one, other)))
    }

    /// The machine that the largest distributed part that a task writes, or else reads, belongs on.
    pub fn home_of(&self, task: u32) -> Option<usize> {
        let mapped = self.parts(task).filter_map(|word| {
            let (spread, area) = self.store.spread(word)?;
            Some((word.mode().writes(), area, spread.homes.get()?))
        });
        let (_, area, homes) = mapped.max_by_key(|&(writes, area, _)| (writes, area.bytes()))?;
        Some(homes.of(area))
    }

    /// Whether a kernel's task goes to one machine. A procedure goes with all its data and keeps its
    /// subgraph there, unless that data is large and belongs on no one machine.
    pub fn is_for_one_machine(&self, task: u32) -> bool {
        const SMALL: u64 = 64 << 10;
        let Body::Kernel(call) = self.record(task).body else { return false };
        let home = || self.home_of(task);
        let is_written_at_a_home = |word: Word| {
            word.mode().writes()
                && self.store.spread(word).is_some_and(|it| it.0.homes.get().is_some())
        };
        let is_in_place = |word: Word| {
            let Some((spread, area)) = self.store.spread(word) else { return true };
            let is_at_home = |homes: &Homes| homes.is_one(area) && Some(homes.of(area)) == home();
            area.bytes() <= SMALL
                || spread.homes.get().is_some_and(is_at_home)
                || !word.mode().writes() && self.parts(task).any(is_written_at_a_home)
        };
        let is_pinned = self.rules_of(task).is_some_and(|rules| rules.pin.is_some());
        self.can_travel(task)
            && (!call.traits.spawns || is_pinned || self.parts(task).all(is_in_place))
    }

    /// The use that takes a task's result, if it has one.
    pub fn result_word(&self, task: u32) -> Option<Word> {
        let record = self.record(task);
        let returns = matches!(record.body, Body::Kernel(call) if call.traits.returns);
        record.uses.last().copied().filter(|_| returns)
    }
}

/// These share the contract of [`Tasks::run`].
#[allow(clippy::missing_safety_doc)]
impl Tasks<'_> {
    /// The bytes of a result that a task awaits or makes.
    pub unsafe fn result(&self, word: Word) -> &[u8] {
        // SAFETY: `push_call` has checked that it is a result.
        let result = unsafe { self.store.rows(word).start.cast::<Encoded>().as_ref() };
        result.0.as_deref().unwrap_or_default()
    }

    /// Keeps a task's result, if it has one.
    pub unsafe fn set_result(&self, task: u32, bytes: &[u8]) {
        if let Some(word) = self.result_word(task) {
            // SAFETY: a kernel's last use is its result, which it writes.
            unsafe { self.store.rows(word).start.cast::<Encoded>().as_mut() }.0 =
                Some(bytes.into());
        }
    }

    /// Where the host keeps a loan that has been written elsewhere, ready to be overwritten.
    pub unsafe fn rows_to_replace(&self, word: Word) -> Result<Rows, String> {
        if word.mode() == Mode::Sum {
            // SAFETY: the caller's.
            let room = unsafe { self.room(word) };
            return room.fill().map(|()| room.rows());
        }
        let spot = self.store.spot(word);
        spot.residence.inspect(|(residence, area)| residence.bring_home(*area, Mode::Overwrite));
        Ok(spot.rows)
    }
}

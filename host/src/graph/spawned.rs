//! Turning the steps that a kernel wrote down into its result, or into the subgraph that it spawned.
//!
//! The steps may come from another processor, so nothing in them is trusted.

use codelet_core::area::Area;
use codelet_core::buffer::{Key, Mode, Part, Use};
use codelet_core::kernel::Service;
use codelet_core::procedure::Step;

use super::firing::Room;
use super::store::{Shape, Word};
use super::tasks::{Body, Spare, Tasks};
use crate::runtime::{Ending, Firing, Opening, Stop};

/// The most that a task's result and subgraph may take.
pub const MAX_STEPS: usize = 256 << 20;

const MALFORMED: &str = "it sent a malformed subgraph or result";

/// A plain argument or a result.
#[derive(Clone, Copy)]
struct Value<'a> {
    /// Its bytes, or the index of the spawned task that makes it.
    origin: Result<&'a [u8], usize>,
    /// How many of the first spawned tasks must also have ended.
    after: usize,
}

enum Item<'a> {
    Argument(Value<'a>),
    Use(Use),
    Make(Area),
    Spawn(u64),
}

/// A task that only returns a value needs no heap.
type Items<'a> = smallvec::SmallVec<Item<'a>, 1>;

/// What was spawned, and what was returned.
fn read(mut bytes: &[u8]) -> Option<(Items<'_>, Option<Value<'_>>)> {
    let (mut items, mut laters, mut spawned) = (Items::new(), Vec::new(), 0);
    while !bytes.is_empty() {
        let step;
        (step, bytes) = postcard::take_from_bytes(bytes).ok()?;
        let item = match step {
            Step::Value(size) => {
                Item::Argument(Value { origin: Ok(bytes.split_off(..size as usize)?), after: 0 })
            }
            Step::Await(index) => Item::Argument(*laters.get(index as usize)?),
            Step::Use(used) => Item::Use(used),
            Step::Make(area) => Item::Make(area),
            Step::Spawn(fingerprint) => {
                laters.push(Value { origin: Err(spawned), after: 0 });
                spawned += 1;
                Item::Spawn(u64::from_le_bytes(fingerprint))
            }
            Step::Seal | Step::Return => {
                let Item::Argument(value) = items.pop()? else { return None };
                if let Step::Return = step {
                    return bytes.is_empty().then_some((items, Some(value)));
                }
                laters.push(Value { after: spawned, ..value });
                continue;
            }
        };
        items.push(item);
    }
    Some((items, None))
}

impl Tasks<'_> {
    /// Ends a kernel's task, which has written down `steps`.
    ///
    /// # Safety
    /// As for [`Tasks::run`].
    pub unsafe fn conclude(
        &self,
        task: u32,
        steps: &[u8],
        firing: &Firing<'_>,
    ) -> Result<Ending, String> {
        let (record, (items, result)) = (self.record(task), read(steps).ok_or(MALFORMED)?);
        let Body::Kernel(call) = record.body else { unreachable!("only kernels write steps") };
        // A kernel that has no result may have delegated to one that has.
        let forward = match (self.result_word(task), result.map(|result| result.origin)) {
            (None, _) => None,
            (Some(_), None) => return Err("it delegated to a kernel that has no result".into()),
            (Some(word), Some(Err(index))) => Some((index, self.store.describe(word).0.part.key)),
            (Some(_), Some(Ok(bytes))) => {
                // SAFETY: the caller's.
                unsafe { self.set_result(task, bytes) };
                None
            }
        };
        if items.is_empty() {
            return Ok(None);
        }
        if !call.traits.spawns {
            return Err(MALFORMED.into());
        }
        let mut inner = Tasks::new(firing.runtime, Spare::default());
        inner.store.is_spread = self.store.is_spread;
        self.build(&mut inner, record.loans(), items, forward)?;
        // SAFETY: they borrow nothing, and the caller vouches for the task.
        let opening =
            unsafe { Opening::of_owned(inner, task, firing) }.map_err(|error| error.to_string())?;
        Ok(Some(Box::new(Stop::Spawned(opening))))
    }

    /// `forward` is the index of the spawned task whose result is the procedure's, and its place.
    fn build(
        &self,
        inner: &mut Tasks<'_>,
        loans: &[Word],
        items: Items<'_>,
        forward: Option<(usize, Key)>,
    ) -> Result<(), String> {
        let (mut made, mut uses, mut after) = (Vec::new(), Vec::new(), Vec::new());
        // Each task's index, and its result if it has one.
        let mut spawned: Vec<(u32, Option<Key>)> = Vec::new();
        // A task that follows so many of the first.
        let (mut barrier, mut behind, mut size) = (None, 0, 0);
        for item in items {
            match item {
                Item::Argument(value) => {
                    if value.after > behind {
                        let members = spawned[behind..value.after].iter().map(|&(task, _)| task);
                        (barrier, behind) =
                            (Some(inner.push_barrier(members.chain(barrier))), value.after);
                    }
                    after.extend(barrier.filter(|_| value.after > 0));
                    // A few bytes of steps can name a large value many times.
                    size += value.origin.map_or(0, <[u8]>::len);
                    if size > MAX_STEPS {
                        return Err(format!(
                            "its subgraph's values take more than {MAX_STEPS} bytes"
                        ));
                    }
                    let values = &mut inner.values;
                    match value.origin.map_err(|index| spawned[index]) {
                        Ok(bytes) => values.bytes.extend_from_slice(bytes),
                        Err((_, Some(key))) => values.holes.push((key, values.bytes.len() as u32)),
                        // `()` takes no bytes.
                        Err((task, None)) => after.push(task),
                    }
                }
                Item::Use(used) => uses.push(self.translate(used, loans, &made).ok_or(MALFORMED)?),
                Item::Make(area) => {
                    let is_whole = (area.top, area.left) == (0, 0);
                    let mut room = Room::new(is_whole.then(|| area.bytes()).ok_or(MALFORMED)?);
                    room.fill()?;
                    made.push(Part {
                        key: inner.store.add_owned(room, Room::bytes, Shape::Rows(area)),
                        area,
                    });
                }
                Item::Spawn(fingerprint) => {
                    let function = self.image.index_of(fingerprint);
                    let function =
                        function.ok_or("it spawned a kernel that is not listed in `image!`")?;
                    let Service::Kernel(traits) = self.image.functions[function].service else {
                        return Err(MALFORMED.into());
                    };
                    let place = forward.filter(|&(index, _)| index == spawned.len());
                    let (task, result) =
                        inner.push_call(function, uses.drain(..), place.map(|(_, key)| key));
                    after.drain(..).for_each(|before| inner.add_edge(before, task.index));
                    spawned.push((task.index, traits.returns.then_some(result)));
                }
            }
        }
        let is_filled = |(index, _)| matches!(spawned.get::<usize>(index), Some((_, Some(_))));
        if forward.is_none_or(is_filled) { Ok(()) } else { Err(MALFORMED.into()) }
    }

    /// A kernel's handles count from its own loans, or from the buffers that it has made.
    fn translate(&self, used: Use, loans: &[Word], made: &[Part]) -> Option<Use> {
        let (Part { key, area }, index) = (used.part, used.part.key.index as usize);
        let whole = match (used.mode, key.graph) {
            (Mode::End | Mode::Scratch, _) => {
                return ((area.top, area.left) == (0, 0)).then_some(used);
            }
            (_, Key::MADE) => *made.get(index)?,
            (_, Key::PASSED) => {
                let is_passed =
                    |word: &&Word| matches!(word.mode(), Mode::PassRead | Mode::PassWrite);
                self.store.describe(*loans.get(index).filter(is_passed)?).0.part
            }
            _ => return None,
        };
        Some(Use { part: Part { area: whole.area.part(area)?, ..whole }, ..used })
    }
}

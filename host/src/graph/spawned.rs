//! Turning the steps that a kernel wrote down into its result, or into the subgraph that it spawned.
//!
//! The steps may come from another processor, so nothing in them is trusted.

use codelet_core::buffer::{Key, Mode, Part, Use};
use codelet_core::kernel::Service;
use codelet_core::procedure::Step;

use super::firing::{Encoded, Room};
use super::store::{Shape, Word};
use super::tasks::{Body, Spare, Tasks};
use crate::runtime::{Ending, Firing, Opening, Stop};

const MALFORMED: &str = "it sent a malformed subgraph or result";

/// Each step, and the bytes that follow it.
fn read(mut bytes: &[u8]) -> Option<Vec<(Step, &[u8])>> {
    let mut steps = Vec::with_capacity(bytes.len() / 4);
    while !bytes.is_empty() {
        let (step, rest) = postcard::take_from_bytes(bytes).ok()?;
        let size = if let Step::Value(size) = step { size as usize } else { 0 };
        let value;
        (value, bytes) = rest.split_at_checked(size)?;
        steps.push((step, value));
    }
    Some(steps)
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
        let (record, steps) = (self.record(task), read(steps).ok_or(MALFORMED)?);
        let Body::Kernel(call) = record.body else { unreachable!("only kernels write steps") };
        let (steps, forward) =
            match (&steps[..], record.uses.last().filter(|_| call.traits.returns)) {
                ([steps @ .., (Step::Value(_), value), (Step::Return, _)], Some(&word)) => {
                    // SAFETY: a kernel's last use is its result, which it writes.
                    let result = unsafe { self.store.rows(word).start.cast::<Encoded>().as_mut() };
                    (*value).clone_into(result.0.get_or_insert_default());
                    (steps, None)
                }
                ([steps @ .., (Step::Await(index), _), (Step::Return, _)], Some(&word)) => {
                    (steps, Some((*index, self.store.describe(word).0.part.key)))
                }
                (_, Some(_)) => return Err("it delegated to a kernel that has no result".into()),
                // The kernel that it delegated to may have one.
                ([(Step::Value(_), _), (Step::Return, _)], None) => (&[][..], None),
                (steps, None) => (steps, None),
            };
        if steps.is_empty() && forward.is_none() {
            return Ok(None);
        }
        if !call.traits.spawns {
            return Err(MALFORMED.into());
        }
        let mut inner = Tasks::new(firing.runtime, Spare::default());
        self.build(&mut inner, record.loans(), steps, forward)?;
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
        steps: &[(Step, &[u8])],
        forward: Option<(u64, Key)>,
    ) -> Result<(), String> {
        let (mut made, mut uses, mut after) = (Vec::new(), Vec::new(), Vec::new());
        // Each task's index, and its result if it has one.
        let mut spawned: Vec<(u32, Option<Key>)> = Vec::new();
        for &(step, bytes) in steps {
            match step {
                Step::Value(_) => inner.values.bytes.extend_from_slice(bytes),
                Step::Await(index) => match *spawned.get(index as usize).ok_or(MALFORMED)? {
                    (_, Some(key)) => {
                        inner.values.holes.push((key, inner.values.bytes.len() as u32))
                    }
                    // `()` takes no bytes.
                    (task, None) => after.push(task),
                },
                Step::Use(used) => uses.push(self.translate(used, loans, &made).ok_or(MALFORMED)?),
                Step::Make(area) => {
                    let is_whole = (area.top, area.left) == (0, 0);
                    let mut room = Room::new(is_whole.then(|| area.bytes()).ok_or(MALFORMED)?);
                    room.fill()?;
                    made.push(Part {
                        key: inner.store.add_owned(room, Room::bytes, Shape::Rows(area)),
                        area,
                    });
                }
                Step::Spawn(fingerprint) => {
                    let function = self.image.index_of(u64::from_le_bytes(fingerprint));
                    let function =
                        function.ok_or("it spawned a kernel that is not listed in `image!`")?;
                    let Service::Kernel(traits) = self.image.functions[function].service else {
                        return Err(MALFORMED.into());
                    };
                    let place = forward.filter(|&(index, _)| index == spawned.len() as u64);
                    let (task, result) =
                        inner.push_call(function, uses.drain(..), place.map(|(_, key)| key));
                    after.drain(..).for_each(|before| inner.add_edge(before, task.index));
                    spawned.push((task.index, traits.returns.then_some(result)));
                }
                Step::Return => return Err(MALFORMED.into()),
            }
        }
        let is_filled = |(index, _)| matches!(spawned.get(index as usize), Some((_, Some(_))));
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
        let is_row = used.mode != Mode::Sum || area.bottom.wrapping_sub(area.top) == 1;
        is_row.then_some(Use { part: Part { area: whole.area.part(area)?, ..whole }, ..used })
    }
}

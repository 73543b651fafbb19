//! Adding an image's kernels to a graph, with every name and type checked as that is done.
//!
//! Data flows as values do: a task that changes a buffer which others also take gets a copy.

pub mod array;
pub mod wired;

use std::path::{Path, PathBuf};

use codelet::cli::{Failure, Output, Written};
use codelet::{Graph, Grid, Handle, TaskId};
use codelet_core::buffer::{Key, Mode, Use};
use codelet_core::signature::Extent;
use serde_json::Value;

use super::image::{self, Form, Function, Items, Parameter, Type};
use array::Array;

/// A buffer, as it is at one point of the graph.
#[derive(Clone)]
pub struct Data<'a> {
    pub items: &'a Items,
    pub shape: Vec<u64>,
    grid: Grid<u8>,
    /// Whether it must stay as it is, for another task, an output or the next run.
    is_shared: bool,
}

impl Data<'_> {
    fn bytes<'g>(&self, graph: &'g Graph<'_>) -> &'g [u8] {
        graph.get(self.grid).as_slice().expect("a whole buffer has no gaps")
    }

    pub fn to_json(&self, graph: &Graph<'_>) -> Value {
        array::to_json(self.bytes(graph), &self.shape, self.items)
    }
}

/// Buffers that are to be saved once their graph has run.
pub struct Saved<'d>(Vec<(Output, Vec<u8>, &'d Data<'d>)>);

impl<'d> Saved<'d> {
    /// Checks that each can be, before any work is done.
    pub fn new(buffers: &[(&'d Data<'d>, &Path)]) -> Result<Self, Failure> {
        let files = Output::all(buffers.iter().map(|&(_, path)| path))?;
        let saved = files.into_iter().zip(buffers).map(|(file, &(data, path))| {
            Ok((file, array::header(path, &data.shape, data.items)?, data))
        });
        saved.collect::<Result<_, String>>().map(Self).map_err(Failure::bad_input)
    }

    /// None takes its place until all have been written.
    pub fn write(&self, graph: &Graph<'_>) -> Result<(), Failure> {
        let written = self.0.iter().map(|(file, header, data)| {
            file.write(|out| out.write_all(header).and_then(|()| out.write_all(data.bytes(graph))))
        });
        written.collect::<Result<Vec<_>, _>>()?.into_iter().try_for_each(Written::keep)
    }
}

/// Reads the `NAME=FILE` of `--in` or `--out`.
pub fn parse_pair(text: &str) -> Result<(String, PathBuf), &'static str> {
    let pair = text.split_once('=').filter(|(_, file)| !file.is_empty());
    pair.map(|(name, file)| (name.into(), file.into()))
        .ok_or("expected a buffer's name, `=` and a file")
}

/// What a parameter is given.
pub enum Given<'a> {
    /// JSON, a size, or the name of a parameter whose size to take.
    Text(&'a str),
    Data(Vec<Data<'a>>),
    /// Another task's.
    Result(Key, &'a Type),
}

/// A task that has been added.
pub struct Added<'a> {
    pub task: TaskId,
    pub kernel: &'a Function,
    pub result: Key,
    /// Each parameter's buffers, as the task leaves them.
    pub buffers: Vec<Vec<Data<'a>>>,
}

impl Added<'_> {
    /// What it returned, once it has run. `None` if it returns nothing.
    pub fn value(&self, graph: &Graph<'_>) -> Option<Result<Value, String>> {
        let ty = Some(&self.kernel.result).filter(|ty| !ty.is_nothing())?;
        Some(ty.decode(graph.encoded_result(self.result)?))
    }
}

pub struct Flow<'g, 'env> {
    pub graph: &'g mut Graph<'env>,
    /// Whether the graph will run again, and must then start from the same data.
    pub is_repeated: bool,
}

impl Flow<'_, '_> {
    /// Makes a buffer with an array's rows.
    pub fn buffer<'a>(&mut self, array: Array, items: &'a Items) -> Result<Data<'a>, String> {
        self.lay_out(array, items, true)
    }

    /// Unless it `has_rows`, all its items are one row.
    fn lay_out<'a>(
        &mut self,
        Array { shape, bytes }: Array,
        items: &'a Items,
        has_rows: bool,
    ) -> Result<Data<'a>, String> {
        let size = Array::extent(&shape, items, has_rows);
        let (rows, row_bytes) =
            size.ok_or_else(|| format!("there is no room for {shape:?} items"))?;
        let grid = self.graph.zeroed_bytes(rows, row_bytes)?;
        if let Some(bytes) = bytes {
            self.graph.get_mut(grid).into_slice().expect("it has no gaps").copy_from_slice(&bytes);
        }
        Ok(Data { items, shape, grid, is_shared: self.is_repeated })
    }

    /// Adds a call of the kernel with this index. An error has the index of the parameter at fault.
    pub fn call<'a>(
        &mut self,
        (index, kernel): (usize, &'a Function),
        given: Vec<Given<'a>>,
    ) -> Result<Added<'a>, (usize, String)> {
        let (mut values, mut uses, mut buffers) = (Vec::new(), Vec::new(), Vec::new());
        for (at, Parameter { name, form }) in kernel.parameters.iter().enumerate() {
            let blame = |cause| (at, format!("`{name}` is `{form}`: {cause}"));
            buffers.push(Vec::new());
            let &Form::Data { extent, mode, ref items, .. } = form else {
                values.push(value(form, &given[at]).map_err(blame)?);
                continue;
            };
            if mode == Mode::Sum && image::merge_of(items).is_none() {
                return Err(blame("the tool adds up only numbers: use a host program".into()));
            }
            for data in self.data(kernel, &given, at).map_err(blame)? {
                let data = self.fit(data, extent, mode).map_err(blame)?;
                uses.push(match mode {
                    Mode::Scratch => Use::scratch::<u8>(data.grid.columns()),
                    _ => data.grid.used(mode),
                });
                buffers[at].extend((mode != Mode::Scratch).then_some(data));
            }
            uses.extend((extent == Extent::List).then_some(Use::END));
        }
        let (task, result) = self.graph.add_encoded(index, &values, uses);
        Ok(Added { task, kernel, result, buffers })
    }

    /// The buffers that are given for a parameter that takes some.
    fn data<'a>(
        &mut self,
        kernel: &'a Function,
        given: &[Given<'a>],
        at: usize,
    ) -> Result<Vec<Data<'a>>, String> {
        let Form::Data { extent, mode, ref items, .. } = kernel.parameters[at].form else {
            unreachable!("it takes buffers")
        };
        let arrays = match &given[at] {
            Given::Result(_, ty) => return Err(format!("its edge carries a result, `{ty}`")),
            Given::Data(_) if extent == Extent::Length => {
                return Err("it takes a length, and no edge".into());
            }
            Given::Data(all) if extent != Extent::List && all.len() != 1 => {
                return Err(format!("it takes one buffer, and has {} edges", all.len()));
            }
            Given::Data(all) => {
                let odd = all.iter().find(|data| !data.items.suit(items));
                let refusal = |odd: &Data<'_>| format!("its edge carries `{}`", odd.items.name);
                return odd.map_or_else(|| Ok(all.clone()), |odd| Err(refusal(odd)));
            }
            Given::Text(text) => {
                match kernel.parameters.iter().position(|it| it.name == text.trim()) {
                    Some(other) => {
                        let shapes = shapes(&kernel.parameters[other], &given[other])?;
                        shapes.into_iter().map(|shape| Array { shape, bytes: None }).collect()
                    }
                    None => arrays(text, extent, items)?,
                }
            }
        };
        if extent != Extent::List && arrays.len() != 1 {
            return Err("it takes one buffer, and is given the sizes of a list".into());
        }
        let is_kept = !matches!(mode, Mode::Overwrite | Mode::Scratch);
        let make = |array| {
            let data = self.lay_out(array, items, takes_rows(extent, mode))?;
            Ok(Data { is_shared: data.is_shared && is_kept, ..data })
        };
        arrays.into_iter().map(make).collect()
    }

    /// Has a buffer copied, if its rows do not suit the parameter, or it must not be changed.
    fn fit<'a>(&mut self, data: Data<'a>, extent: Extent, mode: Mode) -> Result<Data<'a>, String> {
        let has_rows = takes_rows(extent, mode);
        let rows = Array::extent(&data.shape, data.items, has_rows).map(|(rows, _)| rows);
        let suits = rows == Some(data.grid.rows() as u64) || has_rows && extent != Extent::Grid;
        if suits && !(mode.writes() && data.is_shared) {
            return Ok(data);
        }
        let copy = self.lay_out(Array { shape: data.shape, bytes: None }, data.items, has_rows)?;
        let task = self.graph.add_with((data.grid.read(), copy.grid.write()), |(from, to)| {
            to.into_slice()
                .zip(from.as_slice())
                .map(|(to, from)| to.copy_from_slice(from))
                .ok_or("it has gaps")
        });
        self.graph.name(task, "(copy)");
        Ok(Data { is_shared: false, ..copy })
    }
}

/// Whether a parameter can be given several rows. A slice can, since they have no gaps.
fn takes_rows(extent: Extent, mode: Mode) -> bool {
    extent == Extent::Grid || matches!(mode, Mode::Read | Mode::Write | Mode::Overwrite)
}

fn value(form: &Form, given: &Given<'_>) -> Result<Result<Vec<u8>, Key>, String> {
    match (form, given) {
        (Form::Value(ty), Given::Text(text)) => ty.parse(text).map(Ok),
        (Form::Value(ty), Given::Result(key, found)) if ty == *found => Ok(Err(*key)),
        (_, Given::Result(_, found)) => Err(format!("its edge carries `{found}`")),
        _ => Err("its edge carries a buffer".into()),
    }
}

/// A list is a JSON array of what one buffer takes.
fn arrays(text: &str, extent: Extent, items: &Items) -> Result<Vec<Array>, String> {
    if extent != Extent::List {
        return Ok(vec![Array::parse(text, items)?]);
    }
    let list: Vec<Value> = serde_json::from_str(text)
        .map_err(|_| "expected a JSON array with a length or an array for each buffer")?;
    list.iter().map(|each| Array::parse(&each.to_string(), items)).collect()
}

/// The shapes of a parameter's buffers, for another that is to have the same.
fn shapes(
    Parameter { name, form }: &Parameter,
    given: &Given<'_>,
) -> Result<Vec<Vec<u64>>, String> {
    let shapes = match (form, given) {
        (Form::Data { .. }, Given::Data(all)) => {
            Some(all.iter().map(|it| it.shape.clone()).collect())
        }
        (Form::Data { extent, items, .. }, Given::Text(text)) => arrays(text, *extent, items)
            .ok()
            .map(|all| all.into_iter().map(|it| it.shape).collect()),
        _ => None,
    };
    shapes.ok_or_else(|| format!("`{name}` has no size of its own to give it"))
}

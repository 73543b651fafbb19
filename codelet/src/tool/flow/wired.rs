//! Building the graph of a DOT file that names kernels.
//!
//! A node with a `kernel` is a task. One without is a buffer if an edge joins it to a parameter, and
//! otherwise a stock task.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use codelet::TaskId;
use codelet_core::signature::Role;
use foldhash::HashMap;

use super::array::Array;
use super::{Added, Data, Flow, Given};
use crate::tool::graph_file::{Excerpt, GraphFile, Note, Wire, Wiring};
use crate::tool::image::{self, Form, Function, Image};

/// Why a file is refused, and the line at fault.
pub type Refusal = (Option<u64>, String);

pub enum Node<'a> {
    Kernel(Added<'a>),
    Buffer(Data<'a>),
    Stock(TaskId),
}

pub struct Builder<'a> {
    file: &'a GraphFile,
    wiring: &'a Wiring,
    image: &'a Image,
    /// Each node's wires: those that come in, and those that go out.
    wires: Vec<[Vec<&'a Wire>; 2]>,
    /// How many wires leave each parameter of each node, or each buffer.
    takers: HashMap<(u32, &'a str), usize>,
    nodes: Vec<Node<'a>>,
}

/// `parts[2]` is one buffer of the list `parts`.
fn split_port(port: &str) -> (&str, Option<usize>) {
    let indexed = port.strip_suffix(']').and_then(|port| port.split_once('['));
    indexed
        .and_then(|(name, index)| Some((name, Some(index.parse().ok()?))))
        .unwrap_or((port, None))
}

fn parameter(kernel: &Function, name: &str) -> Result<usize, String> {
    let parameters = kernel.parameters.iter().map(|it| &*it.name).zip(0..);
    image::pick(parameters, name, &format!("`{}` has no parameter", kernel.name))
}

impl<'a> Builder<'a> {
    pub fn new(file: &'a GraphFile, wiring: &'a Wiring, image: &'a Image) -> Self {
        let (takers, nodes) = Default::default();
        let mut builder = Self {
            file,
            wiring,
            image,
            wires: vec![Default::default(); file.len()],
            takers,
            nodes,
        };
        for wire @ Wire { from, to, .. } in &wiring.wires {
            // Other ports only say where Graphviz is to draw the edge.
            if [from, to]
                .iter()
                .any(|end| end.port.is_some() && builder.note(end.node, "kernel").is_some())
            {
                builder.wires[to.node as usize][0].push(wire);
                builder.wires[from.node as usize][1].push(wire);
                *builder.takers.entry(builder.origin(wire)).or_default() += 1;
            }
        }
        builder
    }

    fn note(&self, node: u32, name: &str) -> Option<&'a Note> {
        self.wiring.nodes.get(&node)?.get(name)
    }

    fn name(&self, node: u32) -> Excerpt {
        Excerpt::of(&*self.file.names.get(node as usize))
    }

    fn origin(&self, Wire { from, .. }: &'a Wire) -> (u32, &'a str) {
        let port = from.port.as_deref().filter(|_| self.note(from.node, "kernel").is_some());
        (from.node, port.unwrap_or_default())
    }

    fn is_buffer(&self, node: u32) -> bool {
        self.note(node, "kernel").is_none()
            && self.wires[node as usize].iter().any(|wires| !wires.is_empty())
    }

    /// The nodes that `--in` or `--out` names, each with its file.
    pub fn find<'o>(
        &self,
        option: &str,
        pairs: &'o [(String, PathBuf)],
    ) -> Result<Vec<(u32, &'o Path)>, Refusal> {
        let buffers = (0..self.file.len() as u32).filter(|&node| self.is_buffer(node));
        let buffers = BTreeMap::from_iter(buffers.map(|it| (self.file.names.get(it as usize), it)));
        let find = |(name, path): &'o (String, PathBuf)| match buffers.get(name.as_str()) {
            Some(&node) => Ok((node, path.as_path())),
            None if (1..=20).contains(&buffers.len()) => {
                let all = Vec::from_iter(buffers.keys().map(|it| Excerpt::of(&**it).to_string()));
                let (name, all) = (Excerpt::of(name), all.join(", "));
                Err((
                    None,
                    format!("`{option}` names `{name}`, which is no buffer; the file has {all}"),
                ))
            }
            None => Err((
                None,
                format!(
                    "`{option}` names `{name}`, which is no buffer: that is a node with no kernel, and an \
                 edge such as `{name} -> task:parameter` or `task:parameter -> {name}`",
                    name = Excerpt::of(name)
                ),
            )),
        };
        pairs.iter().map(find).collect()
    }

    /// Adds every node, and returns them in the file's order. `kept` are the buffers of outputs, and
    /// `grain` is the mean stock task's time.
    pub fn build(
        mut self,
        flow: &mut Flow<'_, '_>,
        inputs: &[(u32, &Path)],
        kept: impl Iterator<Item = u32>,
        grain: Duration,
    ) -> Result<Vec<Node<'a>>, Refusal> {
        kept.for_each(|node| *self.takers.entry((node, "")).or_default() += 1);
        let is_stock = |&node: &u32| self.note(node, "kernel").is_none() && !self.is_buffer(node);
        let costs =
            (0..self.file.len() as u32).filter(is_stock).map(|it| self.file.costs[it as usize]);
        let mean = costs.clone().sum::<f64>() / costs.count() as f64;
        for node in 0..self.file.len() as u32 {
            let made = if let Some(kernel) = self.note(node, "kernel") {
                let blame =
                    |(line, cause)| (Some(line), format!("task `{}`: {cause}", self.name(node)));
                Node::Kernel(self.kernel(flow, node, kernel).map_err(blame)?)
            } else if self.is_buffer(node) {
                let files = inputs.iter().filter(|(own, _)| *own == node).map(|&(_, path)| path);
                let blame =
                    |(line, cause)| (Some(line), format!("buffer `{}`: {cause}", self.name(node)));
                Node::Buffer(self.buffer(flow, node, &Vec::from_iter(files)).map_err(blame)?)
            } else {
                let seconds = grain.as_secs_f64() * (self.file.costs[node as usize] / mean);
                Node::Stock(flow.graph.add(move || {
                    let start = Instant::now();
                    while start.elapsed().as_secs_f64() < seconds {}
                }))
            };
            self.nodes.push(made);
            self.order(flow, node)?;
        }
        Ok(self.nodes)
    }

    fn task(&self, node: u32) -> Option<TaskId> {
        match self.nodes[node as usize] {
            Node::Kernel(Added { task, .. }) | Node::Stock(task) => Some(task),
            Node::Buffer(_) => None,
        }
    }

    /// Names a node's task, and has it follow its predecessors.
    fn order(&self, flow: &mut Flow<'_, '_>, node: u32) -> Result<(), Refusal> {
        self.task(node).inspect(|&task| flow.graph.name(task, self.file.names.get(node as usize)));
        let wired = foldhash::HashSet::from_iter(
            self.wires[node as usize][0].iter().map(|it| it.from.node),
        );
        for &before in self.file.predecessors.of(node as usize) {
            match self.task(before).zip(self.task(node)) {
                Some((before, after)) => flow.graph.edge(before, after),
                None if wired.contains(&before) => {}
                None => {
                    let [from, to] = [before, node].map(|node| self.name(node));
                    return Err((
                        None,
                        format!(
                            "`{from} -> {to}` names no parameter: a buffer's edges start or end at `task:parameter`"
                        ),
                    ));
                }
            }
        }
        Ok(())
    }

    fn kernel_of(&self, note: &Note) -> Result<(usize, &'a Function), (u64, String)> {
        let kernels = self.image.all(Role::Kernel).map(|kernel| (&*kernel.1.name, kernel));
        let kernel =
            note.text().and_then(|it| image::pick(kernels, it.trim(), "the image has no kernel"));
        kernel.map_err(|cause| (note.line, cause))
    }

    /// What comes down a wire, from a node that has been added.
    fn carried(&self, wire: &'a Wire) -> Result<Given<'a>, String> {
        let (node, port) = self.origin(wire);
        let (name, index) = split_port(port);
        let takers = |port| self.takers.get(&(node, port)).copied().unwrap_or(0);
        let (all, is_shared) = match &self.nodes[node as usize] {
            Node::Buffer(data) => (std::slice::from_ref(data), takers("") > 1),
            Node::Kernel(Added { kernel, result, .. }) if port.is_empty() => {
                let refusal = || {
                    format!(
                        "`{}` returns nothing: write `{}:parameter ->`",
                        kernel.name,
                        self.name(node)
                    )
                };
                let ty = Some(&kernel.result).filter(|ty| !ty.is_nothing()).ok_or_else(refusal)?;
                return Ok(Given::Result(*result, ty));
            }
            Node::Kernel(Added { kernel, buffers, .. }) => {
                let all = &buffers[parameter(kernel, name)?][..];
                let some = index.map_or(Some(all), |index| all.get(index..index.checked_add(1)?));
                let refusal =
                    || format!("`{}:{}` is no buffer", self.name(node), Excerpt::of(port));
                // A list may also be taken whole, or a buffer at a time.
                let is_shared = takers(port) > 1
                    || match index {
                        Some(_) => takers(name) > 0,
                        None => (0..all.len()).any(|index| {
                            self.takers.contains_key(&(node, &format!("{name}[{index}]")))
                        }),
                    };
                (some.filter(|some| !some.is_empty()).ok_or_else(refusal)?, is_shared)
            }
            Node::Stock(_) => unreachable!("a node with a wire is a buffer"),
        };
        let share =
            |data: &Data<'a>| Data { is_shared: data.is_shared || is_shared, ..data.clone() };
        Ok(Given::Data(all.iter().map(share).collect()))
    }

    fn kernel(
        &self,
        flow: &mut Flow<'_, '_>,
        node: u32,
        note: &Note,
    ) -> Result<Added<'a>, (u64, String)> {
        let (index, kernel) = self.kernel_of(note)?;
        let mut given = Vec::from_iter(kernel.parameters.iter().map(|_| None));
        for wire in &self.wires[node as usize][0] {
            let blame = |cause| (wire.line, cause);
            let lack = || {
                blame(format!("its edge from `{}` ends at no parameter", self.name(wire.from.node)))
            };
            let port = wire.to.port.as_deref().ok_or_else(lack)?;
            let own = &mut given[parameter(kernel, port).map_err(blame)?];
            match (own.as_mut(), self.carried(wire).map_err(blame)?) {
                (None, first) => *own = Some((wire.line, first)),
                (Some((_, Given::Data(all))), Given::Data(more)) => all.extend(more),
                _ => return Err(blame(format!("`{port}` has two edges"))),
            }
        }
        let fill = |(wired, parameter): (Option<_>, &image::Parameter)| {
            let name = &*parameter.name;
            let key = if ["kernel", "on"].contains(&name) { &format!("{name}_") } else { name };
            match (wired, self.note(node, key)) {
                // An edge wins, since the attribute may be a default, or be meant for Graphviz.
                (Some(wired), _) => Ok(wired),
                (_, Some(it)) => {
                    Ok((it.line, Given::Text(it.text().map_err(|cause| (it.line, cause))?)))
                }
                _ => Err((
                    note.line,
                    format!(
                        "`{kernel}` lacks `{name}`: give it the attribute `{key}=…`, or an edge to `{}:{name}`",
                        self.name(node)
                    ),
                )),
            }
        };
        let given = given.into_iter().zip(&kernel.parameters).map(fill);
        let (lines, given): (Vec<_>, _) = given.collect::<Result<_, _>>()?;
        kernel.result.check().map_err(|cause| (note.line, cause))?;
        let added = flow.call((index, kernel), given).map_err(|(at, cause)| (lines[at], cause))?;
        if let Some(on) = self.note(node, "on") {
            flow.graph.pin(added.task, on.text().map_err(|cause| (on.line, cause))?.trim());
        }
        Ok(added)
    }

    fn buffer(
        &self,
        flow: &mut Flow<'_, '_>,
        node: u32,
        files: &[&Path],
    ) -> Result<Data<'a>, (u64, String)> {
        let [incoming, outgoing] = &self.wires[node as usize];
        let first = incoming.iter().chain(outgoing).next().expect("a buffer has a wire");
        let blame = |cause| (first.line, cause);
        let path = match (&incoming[..], files) {
            ([], [path]) => path,
            ([], []) => {
                return Err(blame(format!(
                    "no task fills it: give `--in {}=FILE`",
                    self.name(node)
                )));
            }
            ([wire], []) => match self.carried(wire).map_err(blame)? {
                Given::Data(mut all) if all.len() == 1 => return Ok(all.remove(0)),
                _ => {
                    return Err(blame(
                        "its edge carries a list: take one buffer, as in `task:\"list[0]\"`".into(),
                    ));
                }
            },
            _ => return Err(blame("it is filled twice, by edges or by `--in`".into())),
        };
        // Its type is that of the first parameter that takes it.
        let (_, kernel) =
            self.kernel_of(self.note(first.to.node, "kernel").expect("it is wired to one"))?;
        let taker =
            parameter(kernel, first.to.port.as_deref().unwrap_or_default()).map_err(blame)?;
        let image::Parameter { name, form } = &kernel.parameters[taker];
        let Form::Data { items, .. } = form else {
            return Err(blame(format!("`{name}` is `{form}`, which takes no buffer")));
        };
        let mut array = Array::read(path, items).map_err(blame)?;
        if let Some(note) = self.note(node, "columns") {
            let count: u64 = array.shape.iter().product();
            let columns = note.text().ok().and_then(|text| text.trim().parse().ok());
            let refusal = || (note.line, format!("`columns` must divide its {count} items"));
            let columns =
                columns.filter(|&it| it > 0 && count.is_multiple_of(it)).ok_or_else(refusal)?;
            array.shape = vec![count / columns, columns];
        }
        flow.buffer(array, items).map_err(blame)
    }
}

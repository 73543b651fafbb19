//! `codelet call`.

use std::fmt;
use std::path::{Path, PathBuf};

use codelet::cli::{self, Failure};
use codelet::{CallError, Lend, Placement, Plane, Universe};
use codelet_core::kernel;
use codelet_core::signature::{Extent, Role};
use codelet_objects::RawHandle;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::flow::array::Array;
use super::flow::{Flow, Given, Saved, parse_pair};
use super::image::{self, Form, Function, Image, Parameter};

pub const EXAMPLES: &str = "\
Each name is followed by its arguments, as JSON. A slice is an array, or @FILE (raw or .npy).

Examples:
  codelet call . Total add '[1,2,3]' add @more.npy sum
  codelet call firmware.elf Counter::starting_at 10 add -3
  codelet call . square '[1,2,3]' --on qemu-riscv64:1
  codelet call . square @numbers.npy --out numbers=squares.npy";

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(help = image::HELP)]
    image: PathBuf,

    /// A kernel; or an object or its constructor, and then methods
    #[arg(required = true, value_name = "NAME [ARGUMENT]", allow_negative_numbers = true)]
    words: Vec<String>,

    /// Where to run. The last unit is used
    #[arg(long, value_name = "SPEC", default_value = "threads:1", hide_default_value = true)]
    on: Placement,

    /// Save a kernel's buffer instead of printing it, as .npy if the file's name ends so
    #[arg(long = "out", value_name = "PARAMETER=FILE", value_parser = parse_pair)]
    outputs: Vec<(String, PathBuf)>,

    /// Print one JSON object instead of a line for each result
    #[arg(long)]
    json: bool,
}

/// A function with its index, and its arguments as they were typed.
type Call<'a> = ((usize, &'a Function), &'a [String]);

#[derive(Serialize)]
struct Summary {
    /// One for each method or kernel.
    results: Vec<Value>,
    /// Those that a kernel may have changed.
    buffers: Map<String, Value>,
    units: Value,
}

pub fn run(Arguments { image, words, on, outputs, json }: &Arguments) -> Result<(), Failure> {
    let image = Image::open(image)?;
    let calls = split(&image, words).map_err(Failure::bad_input)?;
    let is_kernel = calls[0].0.1.role == Role::Kernel;
    let outputs = outputs.iter().map(|(name, path)| Ok((written(calls[0].0.1, name)?, &**path)));
    let outputs = outputs.collect::<Result<Vec<_>, String>>().map_err(Failure::bad_input)?;
    let encoded = calls.iter().filter(|_| !is_kernel).map(|&call| encode(call));
    let encoded = encoded.collect::<Result<Vec<_>, _>>().map_err(Failure::bad_input)?;

    let (universe, table) = image.start(on)?;
    let plane = universe.planes().last().expect("a universe has a plane");
    let units = json!([{"name": plane.name(), "tasks": calls.len()}]);
    let mut summary = Summary { results: Vec::new(), buffers: Map::new(), units };
    if is_kernel {
        run_kernel(&universe, &plane, calls[0], &outputs, &mut summary)?;
        return cli::print(*json, &summary);
    }
    let mut object = None;
    for (&((index, function), _), (values, slices)) in calls.iter().zip(encoded) {
        let result = call(&plane, &mut object, table.functions[index], values, &slices)?;
        let Some(result) = result else { continue };
        let result = function.result.decode(&result).map_err(Failure::failed)?;
        // So that what has been answered is seen, though a later call fails or takes long.
        if !json && !function.result.is_nothing() {
            cli::print(false, &result)?;
        }
        summary.results.push(result);
    }
    if *json { cli::print(true, &summary) } else { Ok(()) }
}

/// Each function takes as many words as it has parameters.
fn split<'a>(image: &'a Image, mut words: &'a [String]) -> Result<Vec<Call<'a>>, String> {
    let mut calls: Vec<Call<'a>> = Vec::new();
    while let [name, rest @ ..] = words {
        let (index, function) = match (calls.first(), calls.last()) {
            (Some(((_, first), _)), Some(((_, last), _))) => {
                if matches!(last.role, Role::Kernel | Role::Consuming) {
                    return Err(format!(
                        "nothing can follow `{last}` and its arguments, but `{name}` does"
                    ));
                }
                let methods = image.all(Role::Borrowing).chain(image.all(Role::Consuming));
                let own = methods.filter(|(_, method)| method.object() == first.object());
                let lack = format!(
                    "after `{last}`: `{}` has no method",
                    first.object().unwrap_or_default()
                );
                image::pick(own.map(|it| (it.1.own_name(), it)), name, &lack)?
            }
            _ => {
                let all = image.all(Role::Kernel).chain(image.all(Role::Constructor));
                let short = |name: &'a str| name.strip_suffix("::new").unwrap_or(name);
                let all = all.map(|it| (short(&it.1.name), it));
                image::pick(all, short(name), "the image has no kernel or constructor")?
            }
        };
        let count = function.parameters.len();
        let lack = || format!("`{function}` lacks `{}`", function.parameters[rest.len()].name);
        let (arguments, rest) = rest.split_at_checked(count).ok_or_else(lack)?;
        function.result.check().map_err(|cause| format!("`{function}`: {cause}"))?;
        calls.push(((index, function), arguments));
        words = rest;
    }
    Ok(calls)
}

/// The index of the parameter that `--out` names.
fn written(function: &Function, name: &str) -> Result<usize, String> {
    let is_written = |(_, it): &(usize, &Parameter)| match it.form {
        Form::Data { extent, mode, .. } => {
            mode.writes() && [Extent::Buffer, Extent::Grid].contains(&extent)
        }
        _ => false,
    };
    let all = function.parameters.iter().enumerate().filter(is_written);
    let lack = format!("`--out`: `{}` writes no single buffer", function.name);
    image::pick(all.map(|(index, it)| (&*it.name, index)), name, &lack)
}

/// A method's values, and its slices.
fn encode(((_, method), words): Call<'_>) -> Result<(Vec<u8>, Vec<Vec<u8>>), String> {
    let (mut values, mut slices) = (Vec::new(), Vec::new());
    for (Parameter { name, form }, word) in method.parameters.iter().zip(words) {
        let blame = |cause| format!("`{}`: `{name}` is `{form}`: {cause}", method.name);
        match (form, word.strip_prefix('@')) {
            (Form::Value(ty), _) => values.extend(ty.parse(word).map_err(blame)?),
            (Form::Text, _) => {
                slices.push(serde_json::from_str(word).unwrap_or(word.clone()).into())
            }
            (Form::Data { items, .. }, file) => {
                let array = file.map_or_else(
                    || Array::parse(word, items),
                    |it| Array::read(Path::new(it), items),
                );
                let lack = || "expected a JSON array, or @FILE".into();
                slices.push(array.and_then(|array| array.bytes.ok_or_else(lack)).map_err(blame)?);
            }
        }
    }
    Ok((values, slices))
}

/// Makes the object if there is none yet. Otherwise calls it, and returns the result.
fn call(
    plane: &Plane,
    object: &mut Option<RawHandle>,
    function: kernel::Function,
    values: Vec<u8>,
    slices: &[Vec<u8>],
) -> Result<Option<Vec<u8>>, CallError> {
    let slices = Vec::from_iter(slices.iter().map(Lend::<[u8]>::lend));
    match object {
        Some(object) => object.call_encoded(function, values, &slices).wait().map(Some),
        None => object
            .insert(RawHandle::create_encoded(plane, function, values, &slices))
            .ready()
            .wait()
            .map(|()| None),
    }
}

fn run_kernel(
    universe: &Universe,
    plane: &Plane,
    ((index, kernel), words): Call<'_>,
    outputs: &[(usize, &Path)],
    summary: &mut Summary,
) -> Result<(), Failure> {
    let mut graph = universe.graph();
    let mut flow = Flow { graph: &mut graph, is_repeated: false };
    let refusal = |cause| Failure::bad_input(format_args!("`{}`: {cause}", kernel.name));
    let mut given = Vec::new();
    for (parameter, word) in kernel.parameters.iter().zip(words) {
        given.push(match (&parameter.form, word.strip_prefix('@')) {
            (Form::Data { items, .. }, Some(file)) => {
                let array = Array::read(Path::new(file), items).map_err(refusal)?;
                Given::Data(vec![flow.buffer(array, items).map_err(refusal)?])
            }
            _ => Given::Text(word),
        });
    }
    let added = flow.call((index, kernel), given).map_err(|(_, cause)| refusal(cause))?;
    graph.name(added.task, &kernel.name);
    graph.pin(added.task, plane.name());
    let saved = outputs.iter().map(|&(parameter, path)| (&added.buffers[parameter][0], path));
    let saved = Saved::new(&Vec::from_iter(saved))?;
    graph.run()?;

    summary.results.push(added.value(&graph).transpose().map_err(Failure::failed)?.into());
    saved.write(&graph)?;
    let buffers = kernel.parameters.iter().zip(&added.buffers).enumerate();
    let is_saved = |parameter| outputs.iter().any(|&(saved, _)| saved == parameter);
    for (_, (Parameter { name, form }, all)) in buffers.filter(|(index, _)| !is_saved(*index)) {
        let mut all = all.iter().map(|data| data.to_json(&graph));
        let value = match form {
            Form::Data { mode, .. } if !mode.writes() => None,
            Form::Data { extent: Extent::List, .. } => Some(all.collect()),
            _ => all.next(),
        };
        summary.buffers.extend(value.map(|value| (name.clone(), value)));
    }
    Ok(())
}

/// A kernel's buffers, and its result.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let buffers = self.buffers.iter().map(|(name, value)| format!("{name} = {value}"));
        let results = self.results.iter().filter(|it| !it.is_null() || self.buffers.is_empty());
        f.write_str(&Vec::from_iter(buffers.chain(results.map(Value::to_string))).join("\n"))
    }
}

//! The records of an image's `.codelet` section; see `codelet_core::signature`.

mod excerpt;
mod limited;
mod values;

use std::collections::BTreeMap;
use std::fmt;
use std::fs::File;
use std::path::Path;

use codelet_core::buffer::Mode;
use codelet_core::signature::{Extent, FORMAT, Role};
use object::{Object, ObjectSection, ReadCache, ReadRef};
use serde::Deserialize;

pub use excerpt::{Excerpt, printable};
pub use limited::Limited;
pub use values::Type;

#[derive(Deserialize)]
enum Record {
    Image(Description),
    Main(Vec<u64>),
}

#[derive(Deserialize)]
pub struct Description {
    /// The package's name and directory, unless this is firmware.
    pub project: Option<(String, String)>,
    pub functions: Vec<Function>,
}

#[derive(Deserialize)]
pub struct Function {
    /// Such as `axpy` or `Total::add`.
    pub name: String,
    pub fingerprint: u64,
    pub about: String,
    pub role: Role,
    pub spawns: bool,
    pub has_effects: bool,
    pub may_delegate: bool,
    pub parameters: Vec<Parameter>,
    pub result: Type,
}

#[derive(Deserialize)]
pub struct Parameter {
    pub name: String,
    pub form: Form,
}

#[derive(Deserialize)]
pub enum Form {
    Value(Type),
    Text,
    Data { written: String, extent: Extent, mode: Mode, items: Items },
}

#[derive(Deserialize)]
pub struct Items {
    pub name: String,
    pub size: u64,
    /// The type of number that an item is, or is an array of. Empty for any other.
    pub number: String,
}

const DAMAGED: &str = "its description is damaged: build it again";

fn section_of<'a>(file: impl ReadRef<'a>) -> Result<Vec<u8>, String> {
    let elf = object::File::parse(file).map_err(|_| "it is not an ELF file, or is cut off")?;
    let section = elf.section_by_name(".codelet").ok_or("it has no `codelet::image!`")?;
    section.data().map(Vec::from).map_err(|cause| cause.to_string())
}

fn section_of_file(path: &Path) -> Result<Vec<u8>, String> {
    section_of(&ReadCache::new(File::open(path).map_err(|cause| cause.to_string())?))
}

/// The images, and the fingerprints of the one that the binary serves if it says.
fn records(mut section: &[u8]) -> Result<(Vec<Description>, Option<Vec<u64>>), &'static str> {
    let (mut images, mut main) = (Vec::new(), None);
    while let [format, record @ ..] = section {
        if *format != FORMAT {
            return Err("it was built with another version of codelet");
        }
        let (record, rest) = postcard::take_from_bytes(record).map_err(|_| DAMAGED)?;
        match record {
            Record::Image(image) => images.push(image),
            Record::Main(fingerprints) => main = Some(fingerprints),
        }
        section = rest;
    }
    Ok((images, main))
}

/// The signature of the function with this fingerprint, and the declarations of its types. It is
/// looked for in `firmware`, or else in a program, which is this one by default.
pub(crate) fn signature(
    fingerprint: u64,
    firmware: &[u8],
    program: Option<&Path>,
) -> Option<String> {
    let section = match firmware {
        [] => section_of_file(program.unwrap_or(Path::new("/proc/self/exe"))),
        _ => section_of(firmware),
    };
    let (images, _) = records(&section.ok()?).ok()?;
    let function = images
        .iter()
        .flat_map(|image| &image.functions)
        .find(|it| it.fingerprint == fingerprint)?;
    let types = BTreeMap::from_iter(function.types());
    let parts = [function.to_string()].into_iter().chain(types.into_values());
    Some(Vec::from_iter(parts.map(|part| format!("`{}`", printable(part.chars())))).join(" with "))
}

impl Description {
    /// Reads the image that a program or a firmware file serves.
    pub fn of_file(path: &Path) -> Result<Self, String> {
        Ok(Self::read(&section_of_file(path)?)?)
    }

    /// Picks the image that the binary serves.
    pub fn read(section: &[u8]) -> Result<Self, &'static str> {
        let (mut images, main) = records(section)?;
        if let Some(main) = main {
            images.retain(|image| image.functions.iter().map(|it| &it.fingerprint).eq(&main));
            images.truncate(1);
        }
        let [image] = <[Self; 1]>::try_from(images)
            .map_err(|_| "it has several images: say which it serves with `codelet::main!`")?;
        let is_sound = |parameter: &Parameter| match &parameter.form {
            Form::Data { items, .. } => items.size > 0,
            _ => true,
        };
        let is_sound = image.functions.iter().flat_map(|it| &it.parameters).all(is_sound);
        is_sound.then_some(image).ok_or(DAMAGED)
    }
}

impl Function {
    /// The name of its object, unless it is a kernel.
    pub fn object(&self) -> Option<&str> {
        self.name.split_once("::").map(|(object, _)| object)
    }

    /// The name and the declaration of each struct and enum that it passes by value.
    pub fn types(&self) -> impl Iterator<Item = (&str, String)> {
        let values = self.parameters.iter().filter_map(|parameter| match &parameter.form {
            Form::Value(ty) => Some(ty),
            _ => None,
        });
        values.chain([&self.result]).flat_map(Type::parts).filter_map(Type::definition)
    }

    /// Its name without its object's.
    pub fn own_name(&self) -> &str {
        self.name.split_once("::").map_or(&self.name, |(_, own)| own)
    }
}

/// Its signature.
impl fmt::Display for Function {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let receiver = (self.role == Role::Consuming).then(|| "self".to_owned());
        let parameters = self.parameters.iter().map(|it| format!("{}: {}", it.name, it.form));
        let inputs = Vec::from_iter(receiver.into_iter().chain(parameters));
        write!(f, "{}({})", self.name, inputs.join(", "))?;
        match self.role {
            Role::Constructor => write!(f, " -> Self"),
            _ if self.result.is_nothing() => Ok(()),
            _ => write!(f, " -> {}", self.result),
        }
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Value(ty) => ty.fmt(f),
            Self::Text => f.write_str("&str"),
            Self::Data { written, .. } => f.write_str(written),
        }
    }
}

impl Items {
    /// Whether a buffer of these can be used as one of those.
    pub fn suit(&self, other: &Self) -> bool {
        (self.size, &self.number) == (other.size, &other.number)
            && (!self.number.is_empty() || self.own_name() == other.own_name())
    }

    fn own_name(&self) -> &str {
        self.name.rsplit("::").next().unwrap_or_default()
    }
}

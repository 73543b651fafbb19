//! The records of an image's `.codelet` section; see `codelet_core::signature`.

use std::fmt;

use codelet_core::buffer::Mode;
use codelet_core::signature::{Extent, FORMAT, Role};
use serde::Deserialize;

use super::values::Type;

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

impl Description {
    /// Picks the image that the binary serves.
    pub fn read(mut section: &[u8]) -> Result<Self, &'static str> {
        const DAMAGED: &str = "its description is damaged: build it again";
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

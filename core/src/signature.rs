//! What an image says of itself, so that a tool can call it with no host code.
//!
//! `codelet::image!` turns its items' signatures into bytes at compile time, and puts those in the
//! ELF section `.codelet`. Nothing refers to them, and firmware does not load that section.
//!
//! The section is a series of records, since a binary may link several images. Each is [`FORMAT`]
//! and then postcard's encoding of the types here, but for a schema, which is simplified.

use core::marker::PhantomData;

use postcard_schema::schema::{DataModelType, DataModelVariant, NamedType, NamedValue};

use crate::buffer::Mode;
use crate::kernel::{Function, Image, Project, Service};

/// The first byte of each record.
pub const FORMAT: u8 = 1;

/// A kernel, a constructor or a method.
pub struct Signature {
    /// Its entry in the function table.
    pub function: Function,
    /// The first paragraph of its documentation.
    pub about: &'static str,
    /// Which of those it is.
    pub role: Role,
    /// Its parameters' names and forms, but for `self`, a `Context` and a `Frame`.
    pub parameters: &'static [(&'static str, Form)],
    /// What it returns.
    pub result: &'static NamedType,
}

/// What kind of function something is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
pub enum Role {
    /// It runs as a task.
    Kernel,
    /// It makes an object.
    Constructor,
    /// It takes `&self` or `&mut self`.
    Borrowing,
    /// It takes `self`.
    Consuming,
}

/// How a parameter is given.
pub enum Form {
    /// Encoded.
    Value(&'static NamedType),
    /// As a `&str`.
    Text,
    /// As plain data, with its type as it was written.
    Data(&'static str, Extent, Mode, Items),
}

/// How much a parameter for plain data takes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Deserialize)]
pub enum Extent {
    /// One row.
    Buffer,
    /// Rows.
    Grid,
    /// Any number of buffers.
    List,
    /// No buffer, but the length of its scratch space.
    Length,
}

/// The type of a buffer's items.
pub struct Items {
    /// As it was written.
    pub name: &'static str,
    /// The size of one.
    pub size: usize,
    /// The type of number that it is, or is an array of. Empty for any other.
    pub number: &'static str,
}

/// `Probe::<T>::NUMBER` is [`Items::number`], whatever alias `T` goes by. An inherent constant is
/// preferred to a trait's, if its bounds hold.
pub struct Probe<T>(PhantomData<T>);

impl<T: Numbers> Probe<T> {
    /// The name of the type of number.
    pub const NUMBER: &'static str = T::NAME;
}

/// See [`Probe`].
pub trait Opaque {
    /// Nothing.
    const NUMBER: &'static str = "";
}

impl<T> Opaque for Probe<T> {}

/// A number, or an array of them.
pub trait Numbers {
    /// The name of the type of number.
    const NAME: &'static str;
}

impl<T: Numbers, const N: usize> Numbers for [T; N] {
    const NAME: &'static str = T::NAME;
}

macro_rules! numbers {
    ($($number:ident)*) => {$(
        impl Numbers for $number {
            const NAME: &'static str = stringify!($number);
        }
    )*};
}

numbers!(u8 u16 u32 u64 i8 i16 i32 i64 f32 f64);

/// One record of the section.
#[derive(Clone, Copy)]
pub enum Record<'a> {
    /// An image's package, and each of its items' signatures.
    Image(Option<Project>, &'a [&'a [Signature]]),
    /// Which image the binary serves, by its fingerprints.
    Main(&'a Image),
}

impl Record<'_> {
    /// The size of its encoding.
    pub const fn size(self) -> usize {
        self.write(&mut [])
    }

    /// Its encoding, whose size is `N`.
    pub const fn encode<const N: usize>(self) -> [u8; N] {
        let mut bytes = [0; N];
        assert!(self.write(&mut bytes) == N);
        bytes
    }

    const fn write(self, room: &mut [u8]) -> usize {
        /// Constant functions have no iterators.
        macro_rules! each {
            ($item:pat in $items:expr => $body:expr) => {{
                let mut rest = $items;
                while let [$item, tail @ ..] = rest {
                    $body;
                    rest = tail;
                }
            }};
        }

        let mut out = Writer { room, size: 0 };
        out.bytes(&[FORMAT]);
        match self {
            Self::Image(project, items) => {
                out.bytes(&[0, project.is_some() as u8]);
                if let Some(Project { package, directory }) = project {
                    out.text(package).text(directory);
                }
                let mut count = 0;
                each!(item in items => count += item.len());
                out.count(count);
                each!(item in items => each!(signature in *item => out.signature(signature)));
            }
            Self::Main(image) => {
                out.count(1).count(image.functions.len());
                each!(function in image.functions => out.number(function.fingerprint));
            }
        }
        out.size
    }
}

/// With no room, it only counts.
struct Writer<'a> {
    room: &'a mut [u8],
    size: usize,
}

impl Writer<'_> {
    const fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        if !self.room.is_empty() {
            self.room.split_at_mut(self.size).1.split_at_mut(bytes.len()).0.copy_from_slice(bytes);
        }
        self.size += bytes.len();
        self
    }

    const fn number(&mut self, number: u64) -> &mut Self {
        match number {
            ..0x80 => self.bytes(&[number as u8]),
            _ => self.bytes(&[number as u8 | 0x80]).number(number >> 7),
        }
    }

    const fn count(&mut self, count: usize) -> &mut Self {
        self.number(count as u64)
    }

    const fn text(&mut self, text: &str) -> &mut Self {
        self.count(text.len()).bytes(text.as_bytes())
    }

    const fn signature(&mut self, signature: &Signature) {
        let Signature { function, about, role, parameters, result } = signature;
        self.text(function.name).number(function.fingerprint).text(about).count(*role as usize);
        self.bytes(&match function.service {
            Service::Kernel(it) => [it.spawns as u8, it.has_effects as u8, it.may_delegate as u8],
            Service::Method(_) => [0; 3],
        });
        let mut rest = *parameters;
        self.count(rest.len());
        while let [(name, form), tail @ ..] = rest {
            self.text(name);
            match form {
                Form::Value(schema) => self.count(0).schema(schema),
                Form::Text => self.count(1),
                Form::Data(written, extent, mode, Items { name, size, number }) => {
                    self.count(2).text(written).count(*extent as usize).count(*mode as usize);
                    self.text(name).count(*size).text(number)
                }
            };
            rest = tail;
        }
        self.schema(result);
    }

    /// A name, and then the layout: a number for its kind, and the types within it.
    const fn schema(&mut self, schema: &NamedType) -> &mut Self {
        use DataModelType as Type;
        self.text(schema.name);
        match *schema.ty {
            Type::Unit | Type::UnitStruct => self.count(0),
            Type::Bool => self.count(1),
            Type::U8 => self.bytes(&[2, 8]),
            Type::U16 => self.bytes(&[2, 16]),
            Type::U32 => self.bytes(&[2, 32]),
            Type::U64 | Type::Usize => self.bytes(&[2, 64]),
            Type::U128 => self.bytes(&[2, 128]),
            Type::I8 => self.bytes(&[3, 8]),
            Type::I16 => self.bytes(&[3, 16]),
            Type::I32 => self.bytes(&[3, 32]),
            Type::I64 | Type::Isize => self.bytes(&[3, 64]),
            Type::I128 => self.bytes(&[3, 128]),
            Type::F32 => self.bytes(&[4, 32]),
            Type::F64 => self.bytes(&[4, 64]),
            Type::Char => self.count(5),
            Type::String => self.count(6),
            Type::Option(inner) => self.count(7).schema(inner),
            Type::NewtypeStruct(inner) => self.count(8).schema(inner),
            Type::Seq(item) => self.count(9).schema(item),
            Type::ByteArray => self.count(9).schema(<u8 as postcard_schema::Schema>::SCHEMA),
            Type::Tuple(items) | Type::TupleStruct(items) => self.tuple(items),
            Type::Map { key, val } => self.count(11).schema(key).schema(val),
            Type::Struct(fields) => self.fields(fields),
            Type::Enum(mut variants) => {
                self.count(13).count(variants.len());
                while let [variant, tail @ ..] = variants {
                    self.text(variant.name);
                    match *variant.ty {
                        DataModelVariant::UnitVariant => self.count(0),
                        DataModelVariant::NewtypeVariant(inner)
                        | DataModelVariant::TupleVariant(&[inner]) => self.count(8).schema(inner),
                        DataModelVariant::TupleVariant(items) => self.tuple(items),
                        DataModelVariant::StructVariant(fields) => self.fields(fields),
                    };
                    variants = tail;
                }
                self
            }
            Type::Schema => self.count(14),
        }
    }

    const fn tuple(&mut self, mut items: &[&NamedType]) -> &mut Self {
        self.count(10).count(items.len());
        while let [item, tail @ ..] = items {
            self.schema(item);
            items = tail;
        }
        self
    }

    const fn fields(&mut self, mut fields: &[&NamedValue]) -> &mut Self {
        self.count(12).count(fields.len());
        while let [field, tail @ ..] = fields {
            self.text(field.name).schema(field.ty);
            fields = tail;
        }
        self
    }
}

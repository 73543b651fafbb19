//! The types of plain values, and turning JSON into their encoding and back, as serde spells them.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::Excerpt;

#[derive(Deserialize)]
pub struct Type {
    name: String,
    layout: Layout,
}

/// A number has its bits.
#[derive(Deserialize, PartialEq)]
enum Layout {
    Unit,
    Bool,
    Unsigned(u8),
    Signed(u8),
    Float(u8),
    Char,
    String,
    Option(Box<Type>),
    Newtype(Box<Type>),
    Sequence(Box<Type>),
    Tuple(Vec<Type>),
    Map(Box<(Type, Type)>),
    Struct(Vec<(String, Type)>),
    Enum(Vec<(String, Layout)>),
    Other,
}

/// As between host and firmware, types' names do not count.
impl PartialEq for Type {
    fn eq(&self, other: &Self) -> bool {
        self.layout == other.layout
    }
}

impl Type {
    /// The number with a name such as `f32`.
    pub fn number(name: &str) -> Option<Self> {
        let (kind, bits) = name.split_at_checked(1)?;
        let layout = match kind {
            "u" => Layout::Unsigned,
            "i" => Layout::Signed,
            _ => Layout::Float,
        };
        Some(Self { name: name.into(), layout: layout(bits.parse().ok()?) })
    }

    pub fn is_nothing(&self) -> bool {
        self.layout == Layout::Unit && self.name == "()"
    }

    fn is_handle(&self) -> bool {
        self.layout == Layout::Unsigned(32) && !self.name.to_lowercase().ends_with("u32")
    }

    /// Whether it is a struct or an enum that goes by its name.
    fn is_named(&self) -> bool {
        use Layout::{Enum, Newtype, Struct, Tuple, Unit};
        matches!(self.layout, Unit | Newtype(_) | Tuple(_) | Struct(_) | Enum(_))
            && !self.name.contains(['(', '[', '<'])
    }

    /// It, and every type within it.
    pub fn parts(&self) -> Vec<&Self> {
        [self].into_iter().chain(self.layout.inner().into_iter().flat_map(Self::parts)).collect()
    }

    /// Its name and its declaration, if it has a name of its own.
    pub fn definition(&self) -> Option<(&str, String)> {
        let keyword = if matches!(self.layout, Layout::Enum(_)) { "enum" } else { "struct" };
        let (name, fields) = (&*self.name, self.layout.fields());
        self.is_named().then(|| (name, format!("{keyword} {name}{fields}")))
    }

    /// Refuses a type that JSON has no way to write.
    pub fn check(&self) -> Result<(), String> {
        let odd = self.parts().into_iter().find(|it| it.is_handle() || it.layout == Layout::Other);
        odd.map_or(Ok(()), |odd| Err(format!("JSON cannot hold a `{odd}`: use a host program")))
    }

    /// Encodes JSON. A string or a variant needs no quotes, nor does a number such as `.5` or `inf`.
    pub fn parse(&self, text: &str) -> Result<Vec<u8>, String> {
        self.check()?;
        let bare = || self.encode(&Value::from(text.trim()));
        match (serde_json::from_str(text), &self.layout) {
            (Ok(Value::String(text)), _) => self.encode(&text.into()),
            (_, Layout::String | Layout::Char) => self.encode(&text.into()),
            // JSON's own numbers would be rounded twice, and stop at 64 bits.
            (_, Layout::Unsigned(_) | Layout::Signed(_) | Layout::Float(_)) => bare(),
            (Ok(value), _) => self.encode(&value),
            (Err(cause), _) if text.trim_start().starts_with(['[', '{', '"']) => {
                Err(format!("`{}` is not JSON: {cause}", Excerpt::of(text)))
            }
            (Err(_), _) => bare(),
        }
    }

    fn encode(&self, value: &Value) -> Result<Vec<u8>, String> {
        let mut out = Vec::new();
        self.layout.encode(self, value, &mut out).map(|()| out)
    }

    pub fn decode(&self, mut bytes: &[u8]) -> Result<Value, String> {
        let value = self.layout.decode(&mut bytes).filter(|_| bytes.is_empty());
        value.ok_or_else(|| format!("the result is not the `{self}` that the image describes"))
    }

    /// A number's bytes as a buffer holds them.
    pub fn plain(&self, value: &Value) -> Result<Vec<u8>, String> {
        let bytes = self.layout.number(value).ok_or_else(|| mismatch(self, value))?;
        Ok(bytes.to_le_bytes()[..self.size()].into())
    }

    /// The inverse of [`plain`](Self::plain).
    pub fn show_plain(&self, bytes: &[u8]) -> Value {
        let mut word = [0; 16];
        word[..bytes.len()].copy_from_slice(bytes);
        self.layout.show(u128::from_le_bytes(word))
    }

    /// A number's, in a buffer.
    pub fn size(&self) -> usize {
        match self.layout {
            Layout::Unsigned(bits) | Layout::Signed(bits) | Layout::Float(bits) => {
                usize::from(bits / 8).clamp(1, 16)
            }
            _ => 1,
        }
    }
}

fn mismatch(wanted: &dyn fmt::Display, found: &Value) -> String {
    let found = found.as_str().map_or_else(|| found.to_string(), String::from);
    format!("expected {wanted}, found `{}`", Excerpt::of(found))
}

fn list<T>(items: impl IntoIterator<Item = T>, show: impl Fn(T) -> String) -> String {
    Vec::from_iter(items.into_iter().map(show)).join(", ")
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let inner = self.layout.inner();
        match (&self.layout, self.name.split_once('<')) {
            (Layout::Tuple(items), _) if self.name.starts_with('[') && !items.is_empty() => {
                write!(f, "[{}; {}]", items[0], items.len())
            }
            (Layout::Tuple(_), _) if !self.is_named() => f.write_str(&self.layout.fields()),
            (Layout::Struct(_), Some((name, _))) => {
                write!(f, "{name}<{}>", list(inner.first(), |it| it.to_string()))
            }
            (_, Some((name, _))) => write!(f, "{name}<{}>", list(inner, Self::to_string)),
            _ => f.write_str(&self.name),
        }
    }
}

fn put(out: &mut Vec<u8>, value: impl Serialize) {
    postcard::to_extend(&value, out).expect("a vector can grow");
}

fn take<'a, T: Deserialize<'a>>(bytes: &mut &'a [u8]) -> Option<T> {
    let value;
    (value, *bytes) = postcard::take_from_bytes(bytes).ok()?;
    Some(value)
}

impl Layout {
    fn inner(&self) -> Vec<&Type> {
        match self {
            Self::Option(inner) | Self::Newtype(inner) | Self::Sequence(inner) => vec![inner],
            Self::Tuple(items) => items.iter().collect(),
            Self::Map(entry) => vec![&entry.0, &entry.1],
            Self::Struct(fields) => fields.iter().map(|(_, ty)| ty).collect(),
            Self::Enum(variants) => variants.iter().flat_map(|(_, it)| it.inner()).collect(),
            _ => Vec::new(),
        }
    }

    /// What follows the name of a struct, an enum or a variant.
    fn fields(&self) -> String {
        match self {
            Self::Newtype(_) | Self::Tuple(_) => {
                format!("({})", list(self.inner(), Type::to_string))
            }
            Self::Struct(fields) => {
                format!(" {{ {} }}", list(fields, |(name, ty)| format!("{name}: {ty}")))
            }
            Self::Enum(variants) => {
                format!(" {{ {} }}", list(variants, |(name, it)| format!("{name}{}", it.fields())))
            }
            _ => String::new(),
        }
    }

    /// A number's bits, if it is in range. A negative one fills them all.
    fn number(&self, value: &Value) -> Option<u128> {
        let text = value.as_str().map_or_else(|| value.to_string(), String::from);
        // Such as `1e3`, while a float holds it exactly.
        let round = text.parse().ok().filter(|it: &f64| it.fract() == 0.0 && it.abs() < 9e15);
        let signed = text.parse().ok().or(round.map(|round| round as i128));
        let is_meant = |is_infinite: bool| !is_infinite || text.to_lowercase().contains("inf");
        match *self {
            Self::Unsigned(bits @ 8..=128) => {
                let number: u128 = text.parse().ok().or_else(|| signed?.try_into().ok())?;
                (number >> (bits - 1) <= 1).then_some(number)
            }
            Self::Signed(bits @ 8..=128) => {
                signed.filter(|it| matches!(it >> (bits - 1), 0 | -1)).map(|it| it as u128)
            }
            Self::Float(32) => {
                let number = text.parse::<f32>().ok().filter(|it| is_meant(it.is_infinite()))?;
                Some(number.to_bits().into())
            }
            Self::Float(64) => {
                let number = text.parse::<f64>().ok().filter(|it| is_meant(it.is_infinite()))?;
                Some(number.to_bits().into())
            }
            _ => None,
        }
    }

    /// The inverse of [`number`](Self::number). What JSON has no number for is a string.
    fn show(&self, bits: u128) -> Value {
        let float = |text: String| {
            text.parse()
                .ok()
                .and_then(serde_json::Number::from_f64)
                .map_or(text.into(), Value::from)
        };
        match *self {
            Self::Float(32) => float(f32::from_bits(bits as u32).to_string()),
            Self::Float(_) => float(f64::from_bits(bits as u64).to_string()),
            Self::Signed(width @ 8..=128) => {
                let number = (bits as i128) << (128 - width) >> (128 - width);
                i64::try_from(number).map_or_else(|_| number.to_string().into(), Value::from)
            }
            _ => u64::try_from(bits).map_or_else(|_| bits.to_string().into(), Value::from),
        }
    }

    /// `whole` is the type whose layout, or whose variant's, this is.
    fn encode(&self, whole: &Type, value: &Value, out: &mut Vec<u8>) -> Result<(), String> {
        let refusal = || match whole.definition() {
            Some((_, definition)) => mismatch(&definition, value),
            None => mismatch(whole, value),
        };
        let within = |ty: &Type, value: &Value, out: &mut Vec<u8>| ty.layout.encode(ty, value, out);
        match (self, value) {
            (Self::Unit, Value::Null) => {}
            (Self::Bool, Value::Bool(truth)) => put(out, truth),
            (Self::Unsigned(_) | Self::Signed(_) | Self::Float(_), _) => {
                let bits = self.number(value).ok_or_else(refusal)?;
                match self {
                    Self::Unsigned(8) | Self::Signed(8) => put(out, bits as u8),
                    Self::Unsigned(_) => put(out, bits),
                    Self::Signed(_) => put(out, bits as i128),
                    Self::Float(32) => put(out, f32::from_bits(bits as u32)),
                    _ => put(out, f64::from_bits(bits as u64)),
                }
            }
            (Self::Char, Value::String(text)) if text.chars().count() == 1 => put(out, text),
            (Self::String, Value::String(text)) => put(out, text),
            (Self::Option(_), Value::Null) => put(out, false),
            (Self::Option(inner), _) => (put(out, true), within(inner, value, out)?).1,
            (Self::Newtype(inner), _) => within(inner, value, out)?,
            (Self::Sequence(item), Value::Array(values)) => {
                put(out, values.len());
                values.iter().try_for_each(|value| within(item, value, out))?;
            }
            (Self::Tuple(items), Value::Array(values)) if items.len() == values.len() => {
                items.iter().zip(values).try_for_each(|(item, value)| within(item, value, out))?;
            }
            (Self::Map(entry), Value::Object(values)) => {
                put(out, values.len());
                for (key, value) in values {
                    out.extend(match entry.0.layout {
                        Self::String => entry.0.encode(&key.as_str().into()),
                        _ => entry.0.parse(key),
                    }?);
                    within(&entry.1, value, out)?;
                }
            }
            (Self::Struct(fields), Value::Object(values)) if fields.len() == values.len() => {
                for (name, ty) in fields {
                    within(ty, values.get(name).ok_or_else(refusal)?, out)?;
                }
            }
            (Self::Enum(variants), _) => {
                let (name, fields) = match value {
                    Value::String(name) => Some((name, &Value::Null)),
                    Value::Object(only) if only.len() == 1 => only.iter().next(),
                    _ => None,
                }
                .ok_or_else(refusal)?;
                let index = variants.iter().position(|(own, _)| own == name).ok_or_else(refusal)?;
                put(out, index);
                variants[index].1.encode(whole, fields, out)?;
            }
            _ => return Err(refusal()),
        }
        Ok(())
    }

    fn decode(&self, bytes: &mut &[u8]) -> Option<Value> {
        // Items may take no bytes, so the input alone does not bound a count.
        let count = |bytes: &mut &[u8]| {
            take(bytes).filter(|&count: &usize| count <= bytes.len() + (1 << 20))
        };
        Some(match self {
            Self::Unit => Value::Null,
            Self::Bool => take::<bool>(bytes)?.into(),
            Self::Unsigned(8) | Self::Signed(8) => self.show(take::<u8>(bytes)?.into()),
            Self::Unsigned(_) => self.show(take(bytes)?),
            Self::Signed(_) => self.show(take::<i128>(bytes)? as u128),
            Self::Float(32) => self.show(take::<f32>(bytes)?.to_bits().into()),
            Self::Float(_) => self.show(take::<f64>(bytes)?.to_bits().into()),
            Self::Char | Self::String => take::<&str>(bytes)?.into(),
            Self::Option(inner) if take(bytes)? => inner.layout.decode(bytes)?,
            Self::Option(_) => Value::Null,
            Self::Newtype(inner) => inner.layout.decode(bytes)?,
            Self::Sequence(item) => {
                (0..count(bytes)?).map(|_| item.layout.decode(bytes)).collect::<Option<_>>()?
            }
            Self::Tuple(items) => {
                items.iter().map(|item| item.layout.decode(bytes)).collect::<Option<_>>()?
            }
            Self::Map(entry) => {
                let entries = (0..count(bytes)?).map(|_| {
                    let key = entry.0.layout.decode(bytes)?;
                    let key = key.as_str().map_or_else(|| key.to_string(), String::from);
                    Some((key, entry.1.layout.decode(bytes)?))
                });
                entries.collect::<Option<Map<_, _>>>()?.into()
            }
            Self::Struct(fields) => {
                let field =
                    |(name, ty): &(String, Type)| Some((name.clone(), ty.layout.decode(bytes)?));
                fields.iter().map(field).collect::<Option<Map<_, _>>>()?.into()
            }
            Self::Enum(variants) => match variants.get(take::<usize>(bytes)?)? {
                (name, Self::Unit) => name.as_str().into(),
                (name, fields) => json!({name: fields.decode(bytes)?}),
            },
            Self::Other => return None,
        })
    }
}

//! From bytes to a [`Value`], within limits.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt;
use std::io::{self, ErrorKind, Read};

use serde::de::{self, DeserializeSeed, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::Error;

/// A JSON object, in the order of its text.
pub type Object = serde_json::Map<String, Value>;

/// The default size limit of a document.
pub const MAX_BYTES: usize = 1 << 20;
/// How deeply arrays and objects may nest.
pub const MAX_DEPTH: usize = 64;
/// A value of two bytes takes 72 in memory, so a document may have one per this much of its limit.
const BYTES_PER_VALUE: usize = 8;

/// Parses text of at most [`MAX_BYTES`].
pub fn parse(text: &[u8]) -> Result<Value, Error> {
    parse_up_to(text, MAX_BYTES)
}

/// Parses text of at most `limit` bytes.
pub fn parse_up_to(text: &[u8], limit: usize) -> Result<Value, Error> {
    let text = decode(text, limit)?;
    let mut parser = serde_json::Deserializer::from_str(&text);
    let max_values = limit.max(MAX_BYTES) / BYTES_PER_VALUE;
    Tree { depth: 0, values: &Cell::new(0), max_values }
        .deserialize(&mut parser)
        .and_then(|value| parser.end().map(|()| value))
        .map_err(|error| syntax_error(&error, &text))
}

/// Reads to the end, or fails with [`Error::TooLarge`] after `limit` bytes.
pub fn read_up_to(reader: impl Read, limit: usize) -> io::Result<Vec<u8>> {
    ferrule_files::read_up_to(reader, limit).map_err(|error| match error.kind() {
        kind @ ErrorKind::FileTooLarge => io::Error::new(kind, Error::TooLarge { limit }),
        _ => error,
    })
}

fn decode(bytes: &[u8], limit: usize) -> Result<Cow<'_, str>, Error> {
    if bytes.len() > limit {
        return Err(Error::TooLarge { limit });
    }
    match ferrule_files::strict_text(bytes) {
        Ok(text) if text.trim_ascii().is_empty() => Err(Error::Syntax("the text is empty".into())),
        Ok(text) => Ok(text),
        Err(malformed) => Err(Error::Syntax(malformed.to_string())),
    }
}

/// Names the usual mistakes that a parser's "expected value" hides.
fn syntax_error(error: &serde_json::Error, text: &str) -> Error {
    let line = text.split('\n').nth(error.line().saturating_sub(1)).unwrap_or_default().as_bytes();
    let hint = match line.get(error.column().saturating_sub(1)..).unwrap_or_default() {
        [b'/' | b'#', ..] => " (JSON has no comments)",
        [b'\'', ..] | [0xe2, 0x80, 0x98..=0x9e, ..] => " (use straight double quotes)",
        [0xc2, 0xa0, ..] => " (that is a no-break space)",
        _ => "",
    };
    Error::Syntax(format!("{error}{hint}"))
}

/// Builds a [`Value`] within the limits of depth and count, placing a repeated key where it last occurs.
#[derive(Clone, Copy)]
struct Tree<'a> {
    depth: usize,
    values: &'a Cell<usize>,
    max_values: usize,
}

impl Tree<'_> {
    fn deeper<E: de::Error>(self) -> Result<Self, E> {
        if self.depth == MAX_DEPTH {
            return Err(E::custom(format_args!("nested deeper than {MAX_DEPTH} levels")));
        }
        Ok(Self { depth: self.depth + 1, ..self })
    }
}

impl<'de> DeserializeSeed<'de> for Tree<'_> {
    type Value = Value;

    fn deserialize<D: de::Deserializer<'de>>(self, deserializer: D) -> Result<Value, D::Error> {
        if self.values.replace(self.values.get() + 1) == self.max_values {
            return Err(de::Error::custom(format_args!("more than {} values", self.max_values)));
        }
        deserializer.deserialize_any(self)
    }
}

macro_rules! visit_scalars {
    ($($method:ident($type:ty))*) => {$(
        fn $method<E>(self, value: $type) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for Tree<'_> {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a JSON value")
    }

    visit_scalars!(visit_bool(bool) visit_i64(i64) visit_u64(u64) visit_f64(f64) visit_str(&str));

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut seq: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        std::iter::from_fn(|| seq.next_element_seed(inner).transpose()).collect()
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Value, A::Error> {
        let inner = self.deeper()?;
        let mut entries = Vec::new();
        while let Some(key) = map.next_key::<String>()? {
            entries.push((key, map.next_value_seed(inner)?));
        }
        // Order decides between spellings of one key, so `a, A, a` must end in `a`.
        let mut backwards = Object::with_capacity(entries.len());
        for (key, value) in entries.into_iter().rev() {
            backwards.entry(key).or_insert(value);
        }
        Ok(Value::Object(backwards.into_iter().rev().collect()))
    }
}

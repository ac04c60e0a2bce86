//! The lenient [`Deserializer`] over a parsed [`Value`].
//!
//! It is written here because no crate matches Go's leniency: keys in any case, at every depth.

use std::cell::RefCell;
use std::fmt;

use serde::de::value::StrDeserializer;
use serde::de::{
    DeserializeOwned, DeserializeSeed, Deserializer, Error as _, MapAccess, SeqAccess, Visitor,
};
use serde_json::Value;

use crate::error::Excerpt;
use crate::{Error, UnknownKey, keys, scalar};

type Unknown<'a> = Option<&'a RefCell<Vec<UnknownKey>>>;

pub(crate) fn read<T: DeserializeOwned>(value: &Value, unknown: Unknown<'_>) -> Result<T, Error> {
    T::deserialize(Lenient { value, path: &Path::Root, unknown })
}

/// A place in the document. It lives on the stack and becomes text only for a message.
enum Path<'a> {
    Root,
    Key(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Root => Ok(()),
            Self::Key(Self::Root, key) => Excerpt(key).fmt(f),
            Self::Key(parent, key) => write!(f, "{parent}.{}", Excerpt(key)),
            Self::Index(parent, index) => write!(f, "{parent}[{index}]"),
        }
    }
}

#[derive(Clone, Copy)]
struct Lenient<'a> {
    value: &'a Value,
    path: &'a Path<'a>,
    unknown: Unknown<'a>,
}

impl<'a> Lenient<'a> {
    fn child<'de, S: DeserializeSeed<'de>>(
        self,
        seed: S,
        value: &Value,
        path: &Path<'_>,
    ) -> Result<S::Value, Error> {
        seed.deserialize(Lenient { value, path, unknown: self.unknown })
            .map_err(|error| error.at(path))
    }

    fn mismatch(self, expected: &str) -> Error {
        let found = match self.value {
            Value::Array(_) => "a list".to_owned(),
            Value::Object(_) => "an object".to_owned(),
            Value::String(text) => format!("\"{}\"", Excerpt(text)),
            scalar => scalar.to_string(),
        };
        Error::custom(format_args!("expected {expected}, found {found}"))
    }

    fn entries(self) -> Result<impl Iterator<Item = (&'a str, &'a Value)>, Error> {
        if !self.value.is_object() && !self.value.is_null() {
            return Err(self.mismatch("an object"));
        }
        Ok(self.value.as_object().into_iter().flatten().map(|(key, value)| (key.as_str(), value)))
    }

    fn report(self, key: &str, known: &[&'static str]) {
        if let Some(unknown) = self.unknown {
            let path = Path::Key(self.path, key).to_string();
            unknown.borrow_mut().push(UnknownKey {
                path,
                key: key.to_owned(),
                suggestion: keys::nearest(key, known),
            });
        }
    }
}

macro_rules! forward {
    ($target:ident: $($method:ident)*) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.$target(visitor)
        }
    )*};
}

impl<'de> Deserializer<'de> for Lenient<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::Null => visitor.visit_unit(),
            Value::Bool(flag) => visitor.visit_bool(*flag),
            Value::Number(number) if number.is_f64() => self.deserialize_f64(visitor),
            Value::Number(_) => self.deserialize_i64(visitor),
            Value::String(text) => visitor.visit_str(text),
            Value::Array(_) => self.deserialize_seq(visitor),
            Value::Object(_) => self.deserialize_map(visitor),
        }
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(
            scalar::boolean(self.value)
                .ok_or_else(|| self.mismatch("true or false (or on or off)"))?,
        )
    }

    fn deserialize_i64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match scalar::integer(self.value)
            .map(|integer| (u64::try_from(integer), i64::try_from(integer)))
        {
            Some((Ok(unsigned), _)) => visitor.visit_u64(unsigned),
            Some((_, Ok(negative))) => visitor.visit_i64(negative),
            _ => Err(self.mismatch("a whole number")),
        }
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_f64(scalar::float(self.value).ok_or_else(|| self.mismatch("a number"))?)
    }

    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match self.value {
            Value::String(text) => visitor.visit_str(text),
            Value::Bool(_) | Value::Number(_) => visitor.visit_string(self.value.to_string()),
            _ => Err(self.mismatch("a string")),
        }
    }

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.value.is_null() { visitor.visit_none() } else { visitor.visit_some(self) }
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        let items = match self.value {
            Value::Array(items) => items.as_slice(),
            Value::Null => &[],
            // An empty string could mean no items as well as one.
            Value::String(text) if text.is_empty() => return Err(self.mismatch("a list")),
            one => std::slice::from_ref(one),
        };
        visitor.visit_seq(Items { parent: self, items: items.iter().enumerate() })
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(Entries { parent: self, entries: self.entries()?, pending: None })
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _name: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let mut values = vec![None; fields.len()];
        for (key, value) in self.entries()?.filter(|(_, value)| !value.is_null()) {
            match position(fields, key) {
                Some(index) => values[index] = Some(value),
                None => self.report(key, fields),
            }
        }
        let entries = fields.iter().zip(values).filter_map(|(&field, value)| Some((field, value?)));
        visitor.visit_map(Entries { parent: self, entries, pending: None })
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _name: &'static str,
        variants: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        let text = self
            .value
            .as_str()
            .ok_or_else(|| self.mismatch(&format!("one of {}", variants.join(", "))))?;
        let variant = position(variants, text.trim()).map_or(text, |index| variants[index]);
        visitor.visit_enum(StrDeserializer::new(variant))
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_ignored_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_unit()
    }

    forward!(deserialize_i64: deserialize_i8 deserialize_i16 deserialize_i32);
    forward!(deserialize_i64: deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64);
    forward!(deserialize_f64: deserialize_f32);
    forward!(deserialize_str: deserialize_string deserialize_char deserialize_identifier);
    serde::forward_to_deserialize_any!(bytes byte_buf unit unit_struct tuple tuple_struct);
}

/// As in Go, an exact match comes before one in another case.
fn position(names: &[&str], key: &str) -> Option<usize> {
    let exact = names.iter().position(|&name| name == key);
    exact.or_else(|| names.iter().position(|name| name.eq_ignore_ascii_case(key)))
}

struct Items<'a, I> {
    parent: Lenient<'a>,
    items: I,
}

impl<'de, 'a, I: Iterator<Item = (usize, &'a Value)>> SeqAccess<'de> for Items<'a, I> {
    type Error = Error;

    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let parent = self.parent;
        self.items
            .next()
            .map(|(index, item)| parent.child(seed, item, &Path::Index(parent.path, index)))
            .transpose()
    }
}

struct Entries<'a, I> {
    parent: Lenient<'a>,
    entries: I,
    pending: Option<(&'a str, &'a Value)>,
}

impl<'de, 'a, I: Iterator<Item = (&'a str, &'a Value)>> MapAccess<'de> for Entries<'a, I> {
    type Error = Error;

    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.pending = self.entries.next();
        // Through `Lenient`, so that a map with integer keys works.
        let parent = self.parent;
        self.pending.map(|(key, _)| parent.child(seed, &Value::from(key), parent.path)).transpose()
    }

    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let (key, value) =
            self.pending.take().ok_or_else(|| Error::custom("a value was read before its key"))?;
        self.parent.child(seed, value, &Path::Key(self.parent.path, key))
    }
}

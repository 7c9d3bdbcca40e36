//! Reads JSON objects so that every other decoder must see the same fields.
//!
//! Go lets a repeated key win or merge, and matches keys in any letter case. A body with either could
//! name one API group to the proxy and another to the webhook, so both are errors here.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer,
    de::{
        DeserializeSeed, IgnoredAny, MapAccess, Visitor, {self},
    },
};

/// These bound the memory that no budget counts. No Kubernetes type comes near them.
const MAX_UNKNOWN_KEYS: usize = 1024;
const MAX_COPIED_TEXT: usize = 4 << 10;

/// One level of a document. It is filled in place, so what was read survives a later error.
pub trait Level<'de> {
    /// At most 32.
    const KEYS: &'static [&'static str];
    const ALLOWS_UNKNOWN_KEYS: bool = true;

    /// Consumes the value of one of `KEYS`.
    fn read<A: MapAccess<'de>>(&mut self, key: &str, map: &mut A) -> Result<(), A::Error>;
}

/// Reads one whole document. Its errors quote nothing from it.
pub(super) fn read<'de>(json: &'de str, level: &mut impl Level<'de>) -> Result<(), String> {
    let mut deserializer = serde_json::Deserializer::from_str(json);
    Strict(level)
        .deserialize(&mut deserializer)
        .and_then(|_| deserializer.end())
        .map_err(|error| match error.to_string() {
            quotes_a_value if quotes_a_value.starts_with("invalid type") => {
                format!(
                    "a value of the wrong type at line {} column {}",
                    error.line(),
                    error.column()
                )
            }
            message => message,
        })
}

pub(super) fn text<'de, A: MapAccess<'de>>(map: &mut A) -> Result<Option<Cow<'de, str>>, A::Error> {
    Ok(map.next_value::<Option<Text<'de>>>()?.map(|text| text.0))
}

/// Returns whether there was an object, and not null.
pub(super) fn nested_into<'de, A: MapAccess<'de>>(
    map: &mut A,
    level: &mut impl Level<'de>,
) -> Result<bool, A::Error> {
    map.next_value_seed(Strict(level))
}

pub(super) fn nested<'de, A: MapAccess<'de>, L: Level<'de> + Default>(
    map: &mut A,
) -> Result<Option<L>, A::Error> {
    let mut level = L::default();
    Ok(nested_into(map, &mut level)?.then_some(level))
}

/// Checks syntax only. serde_json does this without recursion, so any depth is fine.
pub(super) fn skip<'de, A: MapAccess<'de>>(map: &mut A) -> Result<(), A::Error> {
    map.next_value().map(|IgnoredAny| ())
}

/// Borrowed from the body, unless it has escapes.
struct Text<'a>(Cow<'a, str>);

impl<'de> Deserialize<'de> for Text<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_str(Text(Cow::Borrowed("")))
    }
}

impl<'de> Visitor<'de> for Text<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a string")
    }

    fn visit_borrowed_str<E: de::Error>(self, text: &'de str) -> Result<Self, E> {
        Ok(Self(text.into()))
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Self, E> {
        if text.len() > MAX_COPIED_TEXT {
            return Err(E::custom("a name of over 4 KiB with escapes"));
        }
        Ok(Self(text.to_owned().into()))
    }
}

struct Strict<'a, L>(&'a mut L);

impl<'de, L: Level<'de>> DeserializeSeed<'de> for Strict<'_, L> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de, L: Level<'de>> Visitor<'de> for Strict<'_, L> {
    type Value = bool;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_unit<E: de::Error>(self) -> Result<bool, E> {
        Ok(false)
    }

    /// serde's own error would copy the text.
    fn visit_str<E: de::Error>(self, _: &str) -> Result<bool, E> {
        Err(E::invalid_type(de::Unexpected::Other("text"), &self))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<bool, A::Error> {
        let mut seen = 0_u32;
        let mut unknown = Vec::new();
        while let Some(Text(key)) = map.next_key()? {
            if let Some(index) = L::KEYS.iter().position(|known| *known == key) {
                if seen & (1 << index) != 0 {
                    return Err(de::Error::custom(format_args!("`{key}` twice")));
                }
                seen |= 1 << index;
                self.0.read(&key, &mut map)?;
            } else if let Some(known) = L::KEYS.iter().find(|known| folds_onto(&key, known)) {
                return Err(de::Error::custom(format_args!(
                    "a key that Go would read as `{known}`"
                )));
            } else if L::ALLOWS_UNKNOWN_KEYS && unknown.len() < MAX_UNKNOWN_KEYS {
                unknown.push(key);
                skip(&mut map)?;
            } else {
                return Err(de::Error::custom("a key that does not belong here"));
            }
        }
        unknown.sort_unstable();
        if unknown.windows(2).any(|pair| pair[0] == pair[1]) {
            return Err(de::Error::custom("a key twice"));
        }
        Ok(true)
    }
}

fn folds_onto(key: &str, known: &str) -> bool {
    // All the letters outside ASCII whose case mappings lead into it: long s, Kelvin, and Turkish i.
    let fold = |c: char| match c {
        '\u{17F}' => 's',
        '\u{212A}' => 'k',
        '\u{130}' | '\u{131}' => 'i',
        _ => c.to_ascii_lowercase(),
    };
    key.chars().map(fold).eq(known.chars().map(fold))
}

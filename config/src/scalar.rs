//! Values with a syntax of their own. They are parsed while the file is read, so errors show the line.

use std::{
    borrow::Cow,
    fmt,
    marker::PhantomData,
    net::{Ipv4Addr, SocketAddr},
    str::FromStr,
    time::Duration,
};

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer, IntoDeserializer};

/// Reads a type through `FromStr`, from a string or a bare number, and gives it a schema.
macro_rules! from_text {
    ($name:ident, $expecting:expr, $schema:tt) => {
        impl<'de> serde::Deserialize<'de> for $name {
            fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
                deserializer.deserialize_any($crate::scalar::Text::expecting($expecting))
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!($schema)
            }
        }
    };
}

/// An enum of fixed words, read in any letter case.
macro_rules! keyword {
    ($(#[$meta:meta])* $vis:vis $name:ident { $($variant:ident = $word:literal),+ }) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        $vis enum $name { $($variant),+ }

        impl $name {
            $vis fn as_str(self) -> &'static str {
                match self { $(Self::$variant => $word),+ }
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.as_str())
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $(if text.eq_ignore_ascii_case($word) { return Ok(Self::$variant); })+
                Err(format!("{text:?} is not allowed here. Write one of: {}", [$($word),+].join(", ")))
            }
        }

        $crate::scalar::from_text!($name, concat!("one of:", $(" ", $word),+), { "enum": [$($word),+] });
    };
}
pub(crate) use from_text;
pub(crate) use keyword;

pub(crate) struct Text<T>(&'static str, PhantomData<T>);

impl<T> Text<T> {
    pub(crate) fn expecting(what: &'static str) -> Self {
        Self(what, PhantomData)
    }
}

impl<T: FromStr<Err = String>> de::Visitor<'_> for Text<T> {
    type Value = T;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<T, E> {
        text.trim().parse().map_err(E::custom)
    }

    fn visit_u64<E: de::Error>(self, number: u64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }

    // Helm writes large integers as 3.3554432e+07.
    fn visit_f64<E: de::Error>(self, number: f64) -> Result<T, E> {
        self.visit_str(&number.to_string())
    }
}

/// An address to listen on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Listen {
    /// `:PORT`: every address, IPv4 and IPv6.
    Any(u16),
    /// `pod:PORT`: each of the pod's own addresses, which leaves loopback to the webhook.
    Pod(u16),
    Address(SocketAddr),
}

impl Listen {
    pub fn port(self) -> u16 {
        match self {
            Self::Any(port) | Self::Pod(port) => port,
            Self::Address(address) => address.port(),
        }
    }
}

impl FromStr for Listen {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
        match (host, port.parse()) {
            ("", Ok(port)) => Ok(Self::Any(port)),
            ("pod", Ok(port)) => Ok(Self::Pod(port)),
            ("localhost", Ok(port)) => Ok(Self::Address((Ipv4Addr::LOCALHOST, port).into())),
            _ => text.parse().map(Self::Address).map_err(|_| {
                format!("{text:?} is not an address. Write :8443, pod:8443, 0.0.0.0:8443 or \"[::]:8443\"")
            }),
        }
    }
}

from_text!(Listen, "an address such as :8443", { "type": ["string", "integer"] });

/// One address, or a list of them.
pub(crate) struct Addresses(pub Vec<Listen>);

impl<'de> Deserialize<'de> for Addresses {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct OneOrMany;

        impl<'de> de::Visitor<'de> for OneOrMany {
            type Value = Vec<Listen>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("an address such as :8443, or a list of them")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                Listen::deserialize(text.into_deserializer()).map(|one| vec![one])
            }

            fn visit_u64<E: de::Error>(self, port: u64) -> Result<Self::Value, E> {
                self.visit_str(&port.to_string())
            }

            fn visit_seq<A: de::SeqAccess<'de>>(self, list: A) -> Result<Self::Value, A::Error> {
                Vec::deserialize(de::value::SeqAccessDeserializer::new(list))
            }
        }

        deserializer.deserialize_any(OneOrMany).map(Self)
    }
}

impl JsonSchema for Addresses {
    fn schema_name() -> Cow<'static, str> {
        "Addresses".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({ "anyOf": [generator.subschema_for::<Listen>(), generator.subschema_for::<Vec<Listen>>()] })
    }
}

/// A number of bytes, as a Kubernetes quantity.
#[derive(PartialEq)]
pub(crate) struct Size(pub usize);

impl FromStr for Size {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (number, unit) = text.split_at(text.find(char::is_alphabetic).unwrap_or(text.len()));
        let factor = match unit.strip_suffix('B').unwrap_or(unit) {
            "" => 1,
            "k" | "K" => 1_000,
            "M" => 1_000_000,
            "G" => 1_000_000_000,
            "Ki" => 1 << 10,
            "Mi" => 1 << 20,
            "Gi" => 1 << 30,
            _ => 0,
        };
        match number
            .trim()
            .parse::<f64>()
            .map(|number| number * f64::from(factor))
        {
            Ok(bytes) if (1.0..=f64::from(1 << 30)).contains(&bytes) => Ok(Self(bytes as usize)),
            _ => Err(format!(
                "{text:?} is not a size from 1 byte to 1Gi. Write it like 32Mi or 33554432"
            )),
        }
    }
}

from_text!(Size, "a size such as 32Mi", { "type": ["string", "integer"] });

/// A duration, as Go writes it.
#[derive(PartialEq)]
pub(crate) struct Span(pub Duration);

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        parse_duration(text).map(Self)
    }
}

/// Reads a duration of up to a year, such as `1m30s`.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    const YEAR: Duration = Duration::from_secs(365 * 24 * 3600);
    // humantime can panic near 2^64 seconds, which a text this short, with numbers this short, cannot reach.
    let is_short = text.len() <= 32
        && text
            .split(char::is_alphabetic)
            .all(|number| number.bytes().filter(u8::is_ascii_digit).count() <= 10);
    // It also reads a capital M as months, which nobody means here.
    match is_short.then(|| humantime::parse_duration(&text.to_ascii_lowercase())) {
        Some(Ok(duration)) if duration <= YEAR => Ok(duration),
        _ => Err(format!(
            "{text:?} is not a duration of up to a year. Give it a unit: 30s, 1m30s or 24h"
        )),
    }
}

from_text!(Span, "a duration such as 30s", { "type": "string" });

//! The JWKS documents that carry public keys.

use serde::Deserialize;
use serde_json::Value;

use super::key::{Jwk, Key, KeyError};

/// The usable keys of a document, and why each of the others was passed over.
pub struct Jwks {
    pub keys: Vec<Key>,
    pub skipped: Vec<String>,
}

impl Jwks {
    /// Fails unless at least one key is usable, so that an empty answer never replaces good keys.
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = webhook_auth_proxy_config::decode_text(bytes)?;
        let document: Value =
            serde_json::from_str(&text).map_err(|error| format!("not JSON: {error}"))?;
        let entries = document["keys"]
            .as_array()
            .ok_or("not a JWKS: it has no `keys` list")?;
        let mut jwks = Self {
            keys: Vec::new(),
            skipped: Vec::new(),
        };
        for (index, entry) in entries.iter().enumerate() {
            match Jwk::deserialize(entry)
                .or(Err(KeyError::NotAJwk))
                .and_then(Key::new)
            {
                Ok(key) => jwks.keys.push(key),
                Err(why) => jwks.skipped.push(format!("keys[{index}]: {why}")),
            }
        }
        match jwks.skipped.first() {
            _ if !jwks.keys.is_empty() => Ok(jwks),
            Some(why) => Err(format!("the JWKS has no usable key ({why})")),
            None => Err("the JWKS is empty".into()),
        }
    }
}

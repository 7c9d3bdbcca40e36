//! The JWKS documents that carry public keys.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{SeqAccess, Visitor},
};
use serde_json::{error::Category, value::RawValue};
use webhook_auth_proxy_config::decode_text;

use super::key::{Jwk, Key, KeyError};

/// Enough to show what is wrong with a document, which may have a million entries.
const MAX_SKIPPED: usize = 8;

#[derive(Default)]
pub struct Jwks {
    pub keys: Vec<Key>,
    /// The first few entries that are not usable.
    pub skipped: Vec<SkippedKey>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("keys[{index}]: {cause}")]
pub struct SkippedKey {
    index: usize,
    cause: KeyError,
}

#[derive(Debug, thiserror::Error)]
pub enum JwksError {
    #[error("{0}")]
    NotText(String),
    #[error("not JSON: {0}")]
    NotJson(serde_json::Error),
    #[error("not a JWKS: it must have one `keys` list")]
    NotAJwks,
    #[error("the JWKS is empty")]
    Empty,
    #[error("the JWKS has no usable key ({0})")]
    NoUsableKey(SkippedKey),
}

impl Jwks {
    /// Fails unless at least one key is usable, so that an empty answer never replaces good keys.
    pub fn parse(bytes: &[u8]) -> Result<Self, JwksError> {
        #[derive(Deserialize)]
        struct Document {
            #[serde(deserialize_with = "read_entries")]
            keys: Jwks,
        }

        let text = decode_text(bytes).map_err(JwksError::NotText)?;
        let jwks = match serde_json::from_str(&text) {
            Ok(Document { keys }) => keys,
            Err(error) if error.classify() == Category::Data => return Err(JwksError::NotAJwks),
            Err(error) => return Err(JwksError::NotJson(error)),
        };
        match (jwks.keys.first(), jwks.skipped.first()) {
            (Some(_), _) => Ok(jwks),
            (None, Some(&first)) => Err(JwksError::NoUsableKey(first)),
            (None, None) => Err(JwksError::Empty),
        }
    }
}

/// One entry at a time, so that a bad one neither fails the others nor stays in memory.
fn read_entries<'de, D: Deserializer<'de>>(list: D) -> Result<Jwks, D::Error> {
    struct Entries;

    impl<'de> Visitor<'de> for Entries {
        type Value = Jwks;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a list of keys")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut entries: A) -> Result<Jwks, A::Error> {
            let (mut jwks, mut index) = (Jwks::default(), 0);
            while let Some(entry) = entries.next_element::<&RawValue>()? {
                let jwk = serde_json::from_str::<Jwk>(entry.get()).or(Err(KeyError::NotAJwk));
                match jwk.and_then(Key::new) {
                    Ok(key) => jwks.keys.push(key),
                    Err(cause) if jwks.skipped.len() < MAX_SKIPPED => {
                        jwks.skipped.push(SkippedKey { index, cause });
                    }
                    Err(_) => {}
                }
                index += 1;
            }
            Ok(jwks)
        }
    }

    list.deserialize_seq(Entries)
}

#[cfg(test)]
mod tests {
    use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
    use serde_json::{Value, json};

    use super::*;

    fn bytes(count: usize) -> String {
        BASE64_URL_SAFE_NO_PAD.encode(vec![0xFF; count])
    }

    fn rsa(field: &str, value: Value) -> Value {
        let mut jwk = json!({"kty": "RSA", "n": bytes(256), "e": "AQAB"});
        jwk[field] = value;
        jwk
    }

    fn parse(entries: &[Value]) -> Result<Jwks, JwksError> {
        Jwks::parse(json!({"keys": entries}).to_string().as_bytes())
    }

    #[test]
    fn the_key_picks_the_algorithms() {
        for (jwk, expected) in [
            (
                rsa("use", json!("sig")),
                "RS256 RS384 RS512 PS256 PS384 PS512",
            ),
            (rsa("alg", json!("PS384")), "PS384"),
            (
                json!({"kty": "EC", "crv": "P-521", "x": "AQ", "y": "Ag==", "key_ops": ["sign", "verify"]}),
                "ES512",
            ),
            (
                json!({"kty": "AKP", "alg": "ML-DSA-65", "pub": bytes(1952)}),
                "ML-DSA-65",
            ),
        ] {
            assert_eq!(
                parse(&[jwk]).unwrap().keys[0].algorithms().join(" "),
                expected
            );
        }
    }

    #[test]
    fn an_unusable_entry_is_skipped_with_its_cause() {
        for (jwk, cause) in [
            (json!(7), KeyError::NotAJwk),
            (rsa("kid", json!(7)), KeyError::NotAJwk),
            (rsa("use", json!("enc")), KeyError::NotForSignatures),
            (
                rsa("key_ops", json!(["encrypt"])),
                KeyError::NotForVerifying,
            ),
            (rsa("key_ops", json!([])), KeyError::NotForVerifying),
            (rsa("kty", json!("oct")), KeyError::UnknownType),
            (rsa("alg", json!("HS256")), KeyError::WrongAlgorithm),
            (rsa("n", json!(bytes(128))), KeyError::RsaSize),
            (rsa("e", json!("AA")), KeyError::BadNumber),
            (
                json!({"kty": "EC", "crv": "P-256", "alg": "ES384", "x": "AQ", "y": "Ag"}),
                KeyError::WrongAlgorithm,
            ),
            (
                json!({"kty": "EC", "crv": "P-256", "x": bytes(33), "y": "Ag"}),
                KeyError::LongCoordinate,
            ),
            (
                json!({"kty": "AKP", "pub": bytes(1312)}),
                KeyError::UnknownType,
            ),
            (
                json!({"kty": "AKP", "alg": "ML-DSA-87", "pub": bytes(1312)}),
                KeyError::BadMlDsaKey,
            ),
        ] {
            let jwks = parse(&[rsa("kid", json!("good")), jwk]).unwrap();
            assert_eq!(jwks.keys.len(), 1);
            assert_eq!(jwks.skipped, [SkippedKey { index: 1, cause }]);
        }
    }

    #[test]
    fn only_a_few_skipped_entries_are_kept_and_a_later_key_still_counts() {
        let mut entries = vec![json!(0); 10_000];
        entries.push(rsa("kid", json!("last")));
        let jwks = parse(&entries).unwrap();
        assert_eq!((jwks.keys.len(), jwks.skipped.len()), (1, MAX_SKIPPED));
    }

    #[test]
    fn a_document_without_a_usable_key_is_an_error() {
        let error = |text: &[u8]| Jwks::parse(text).err().unwrap();
        assert!(matches!(error(b"\xFF"), JwksError::NotText(_)));
        assert!(matches!(error(b"<html>"), JwksError::NotJson(_)));
        assert!(matches!(error(br#"{"keys": {}}"#), JwksError::NotAJwks));
        assert!(matches!(error(b"{}"), JwksError::NotAJwks));
        assert!(matches!(error(br#"{"keys": []}"#), JwksError::Empty));
        assert!(matches!(
            error(br#"{"keys": [0]}"#),
            JwksError::NoUsableKey(_)
        ));
    }
}

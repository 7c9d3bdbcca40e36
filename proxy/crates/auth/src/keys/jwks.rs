//! Public keys, and the JWKS documents that carry them.

use aws_lc_rs::signature::{ECDSA_P521_SHA512_FIXED, UnparsedPublicKey};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;
use serde_json::Value;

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
                .or(Err("it is not a JWK"))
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

#[derive(Deserialize)]
struct Jwk {
    kty: String,
    kid: Option<String>,
    alg: Option<String>,
    #[serde(rename = "use")]
    usage: Option<String>,
    crv: Option<String>,
    n: Option<String>,
    e: Option<String>,
    x: Option<String>,
    y: Option<String>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub id: Option<String>,
    material: Material,
}

/// The key, never the token, picks the algorithm. Points are uncompressed SEC1.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Material {
    Rs256 { modulus: Vec<u8>, exponent: Vec<u8> },
    Es256(Vec<u8>),
    Es384(Vec<u8>),
    Es512(Vec<u8>),
}

impl Key {
    fn new(jwk: Jwk) -> Result<Self, &'static str> {
        if jwk.usage.as_deref().is_some_and(|usage| usage != "sig") {
            return Err("it is not for signatures");
        }
        let material = match (jwk.kty.as_str(), jwk.crv.as_deref()) {
            ("RSA", _) => match number(&jwk.n)? {
                modulus if (256..=1024).contains(&modulus.len()) => Material::Rs256 {
                    modulus,
                    exponent: number(&jwk.e)?,
                },
                _ => return Err("an RSA key must have 2048 to 8192 bits"),
            },
            ("EC", Some("P-256")) => Material::Es256(point(&jwk, 32)?),
            ("EC", Some("P-384")) => Material::Es384(point(&jwk, 48)?),
            ("EC", Some("P-521")) => Material::Es512(point(&jwk, 66)?),
            _ => return Err("it is not an RSA, P-256, P-384 or P-521 public key"),
        };
        let key = Self {
            id: jwk.kid,
            material,
        };
        match jwk.alg {
            Some(alg) if alg != key.algorithm() => {
                Err("its alg is not the one Kubernetes uses with such a key")
            }
            _ => Ok(key),
        }
    }

    pub fn algorithm(&self) -> &'static str {
        match self.material {
            Material::Rs256 { .. } => "RS256",
            Material::Es256(_) => "ES256",
            Material::Es384(_) => "ES384",
            Material::Es512(_) => "ES512",
        }
    }

    pub(crate) fn verifies(&self, message: &str, signature: &str) -> bool {
        let message = message.as_bytes();
        let (key, algorithm) = match &self.material {
            Material::Rs256 { modulus, exponent } => (
                DecodingKey::from_rsa_raw_components(modulus, exponent),
                Algorithm::RS256,
            ),
            Material::Es256(point) => (DecodingKey::from_ec_der(point), Algorithm::ES256),
            Material::Es384(point) => (DecodingKey::from_ec_der(point), Algorithm::ES384),
            // jsonwebtoken has no ES512.
            Material::Es512(point) => {
                let key = UnparsedPublicKey::new(&ECDSA_P521_SHA512_FIXED, point);
                return BASE64_URL_SAFE_NO_PAD
                    .decode(signature)
                    .is_ok_and(|raw| key.verify(message, &raw).is_ok());
            }
        };
        jsonwebtoken::crypto::verify(signature, message, &key, algorithm).unwrap_or(false)
    }
}

/// A big-endian number without leading zeros, which some issuers add and others drop.
fn number(field: &Option<String>) -> Result<Vec<u8>, &'static str> {
    let bytes = field.as_deref().and_then(|text| {
        BASE64_URL_SAFE_NO_PAD
            .decode(text.trim_end_matches('='))
            .ok()
    });
    let digits: Vec<u8> = bytes
        .unwrap_or_default()
        .into_iter()
        .skip_while(|&byte| byte == 0)
        .collect();
    if digits.is_empty() {
        Err("one of its numbers is missing or not base64url")
    } else {
        Ok(digits)
    }
}

fn point(jwk: &Jwk, width: usize) -> Result<Vec<u8>, &'static str> {
    const UNCOMPRESSED: u8 = 4;
    let mut point = vec![UNCOMPRESSED];
    for coordinate in [number(&jwk.x)?, number(&jwk.y)?] {
        let padding = width
            .checked_sub(coordinate.len())
            .ok_or("a coordinate is too long for its curve")?;
        point.extend(std::iter::repeat_n(0, padding).chain(coordinate));
    }
    Ok(point)
}

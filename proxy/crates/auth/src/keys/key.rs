//! One public key, and the signatures that it vouches for.

use aws_lc_rs::signature::{self, UnparsedPublicKey, VerificationAlgorithm};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use jsonwebtoken::{Algorithm, DecodingKey};
use serde::Deserialize;

const RSA_ALGORITHMS: &[(&str, Verifier)] = &[
    ("RS256", Verifier::Jwt(Algorithm::RS256)),
    ("RS384", Verifier::Jwt(Algorithm::RS384)),
    ("RS512", Verifier::Jwt(Algorithm::RS512)),
    ("PS256", Verifier::Jwt(Algorithm::PS256)),
    ("PS384", Verifier::Jwt(Algorithm::PS384)),
    ("PS512", Verifier::Jwt(Algorithm::PS512)),
];

enum Verifier {
    Jwt(Algorithm),
    /// For the algorithms that Kubernetes takes and jsonwebtoken lacks.
    AwsLc(&'static dyn VerificationAlgorithm),
}

#[derive(Deserialize)]
pub(super) struct Jwk {
    kty: String,
    kid: Option<String>,
    alg: Option<String>,
    #[serde(rename = "use")]
    usage: Option<String>,
    key_ops: Option<Vec<Operation>>,
    crv: Option<String>,
    n: Option<String>,
    e: Option<String>,
    x: Option<String>,
    y: Option<String>,
    #[serde(rename = "pub")]
    public: Option<String>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "lowercase")]
enum Operation {
    Verify,
    #[serde(other)]
    Other,
}

/// Why an entry of a JWKS cannot verify tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub(super) enum KeyError {
    #[error("it is not a JWK")]
    NotAJwk,
    #[error("it is not for signatures")]
    NotForSignatures,
    #[error("its key_ops leave out verify")]
    NotForVerifying,
    #[error("it is not an RSA, P-256, P-384, P-521 or ML-DSA public key")]
    UnknownType,
    #[error("its alg is not one that Kubernetes takes with such a key")]
    WrongAlgorithm,
    #[error("an RSA key must have 2048 to 8192 bits")]
    RsaSize,
    #[error("one of its numbers is missing or not base64url")]
    BadNumber,
    #[error("a coordinate is too long for its curve")]
    LongCoordinate,
    #[error("its pub is missing, not base64url, or of the wrong length for its alg")]
    BadMlDsaKey,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub id: Option<String>,
    /// The JWK's `alg`, which narrows an RSA key to one of its six algorithms.
    declared: Option<String>,
    material: Material,
}

/// The key, never the token, picks the family of algorithms.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Material {
    Rsa {
        modulus: Vec<u8>,
        exponent: Vec<u8>,
    },
    /// An uncompressed SEC1 point, or an ML-DSA key.
    Raw {
        scheme: Scheme,
        bytes: Vec<u8>,
    },
}

/// The algorithms that each have a kind of key to themselves.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Scheme {
    Es256,
    Es384,
    Es512,
    MlDsa44,
    MlDsa65,
    MlDsa87,
}

impl Material {
    /// Each value of `alg` that goes with it.
    fn family(&self) -> &'static [(&'static str, Verifier)] {
        let Self::Raw { scheme, .. } = self else {
            return RSA_ALGORITHMS;
        };
        match scheme {
            Scheme::Es256 => &[("ES256", Verifier::Jwt(Algorithm::ES256))],
            Scheme::Es384 => &[("ES384", Verifier::Jwt(Algorithm::ES384))],
            Scheme::Es512 => {
                const {
                    &[(
                        "ES512",
                        Verifier::AwsLc(&signature::ECDSA_P521_SHA512_FIXED),
                    )]
                }
            }
            Scheme::MlDsa44 => const { &[("ML-DSA-44", Verifier::AwsLc(&signature::ML_DSA_44))] },
            Scheme::MlDsa65 => const { &[("ML-DSA-65", Verifier::AwsLc(&signature::ML_DSA_65))] },
            Scheme::MlDsa87 => const { &[("ML-DSA-87", Verifier::AwsLc(&signature::ML_DSA_87))] },
        }
    }

    fn verifies(&self, verifier: &Verifier, message: &[u8], signature: &str) -> bool {
        // Not `decode`, which would parse the token a second time, by rules of its own.
        let with_jsonwebtoken = |key: DecodingKey, algorithm: &Algorithm| {
            jsonwebtoken::crypto::verify(signature, message, &key, *algorithm).unwrap_or(false)
        };
        match (self, verifier) {
            (Self::Rsa { modulus, exponent }, Verifier::Jwt(algorithm)) => with_jsonwebtoken(
                DecodingKey::from_rsa_raw_components(modulus, exponent),
                algorithm,
            ),
            (Self::Raw { bytes, .. }, Verifier::Jwt(algorithm)) => {
                with_jsonwebtoken(DecodingKey::from_ec_der(bytes), algorithm)
            }
            (Self::Raw { bytes, .. }, Verifier::AwsLc(algorithm)) => {
                let key = UnparsedPublicKey::new(*algorithm, bytes);
                let signature = BASE64_URL_SAFE_NO_PAD.decode(signature);
                signature.is_ok_and(|signature| key.verify(message, &signature).is_ok())
            }
            (Self::Rsa { .. }, Verifier::AwsLc(_)) => false,
        }
    }
}

impl Key {
    pub(super) fn new(jwk: Jwk) -> Result<Self, KeyError> {
        if jwk.usage.as_ref().is_some_and(|usage| usage != "sig") {
            return Err(KeyError::NotForSignatures);
        }
        if let Some(operations) = &jwk.key_ops
            && !operations.contains(&Operation::Verify)
        {
            return Err(KeyError::NotForVerifying);
        }
        let key = Self {
            material: jwk.material()?,
            id: jwk.kid,
            declared: jwk.alg,
        };
        if key.algorithms().is_empty() {
            return Err(KeyError::WrongAlgorithm);
        }
        Ok(key)
    }

    /// The values of a token's `alg` that this key serves.
    pub(crate) fn algorithms(&self) -> Vec<&'static str> {
        self.verifiers().map(|(name, _)| *name).collect()
    }

    /// `algorithm` and `signature` are as the token has them.
    pub(crate) fn verifies(&self, algorithm: &str, message: &str, signature: &str) -> bool {
        self.verifiers().any(|(name, verifier)| {
            *name == algorithm
                && self
                    .material
                    .verifies(verifier, message.as_bytes(), signature)
        })
    }

    fn verifiers(&self) -> impl Iterator<Item = &'static (&'static str, Verifier)> {
        let family = self.material.family().iter();
        family.filter(|(name, _)| self.declared.as_ref().is_none_or(|only| only == name))
    }
}

impl Jwk {
    /// Sizes are in bytes. Those of ML-DSA keys are from FIPS 204, table 2.
    fn material(&self) -> Result<Material, KeyError> {
        match (self.kty.as_str(), self.crv.as_deref(), self.alg.as_deref()) {
            ("RSA", _, _) => self.rsa(),
            ("EC", Some("P-256"), _) => self.point(Scheme::Es256, 32),
            ("EC", Some("P-384"), _) => self.point(Scheme::Es384, 48),
            ("EC", Some("P-521"), _) => self.point(Scheme::Es512, 66),
            ("AKP", _, Some("ML-DSA-44")) => self.ml_dsa(Scheme::MlDsa44, 1312),
            ("AKP", _, Some("ML-DSA-65")) => self.ml_dsa(Scheme::MlDsa65, 1952),
            ("AKP", _, Some("ML-DSA-87")) => self.ml_dsa(Scheme::MlDsa87, 2592),
            _ => Err(KeyError::UnknownType),
        }
    }

    fn rsa(&self) -> Result<Material, KeyError> {
        let (modulus, exponent) = (number(&self.n)?, number(&self.e)?);
        if !(2048..=8192).contains(&(modulus.len() * 8)) {
            return Err(KeyError::RsaSize);
        }
        Ok(Material::Rsa { modulus, exponent })
    }

    fn point(&self, scheme: Scheme, coordinate_size: usize) -> Result<Material, KeyError> {
        const UNCOMPRESSED: u8 = 4;
        let mut bytes = vec![UNCOMPRESSED];
        for coordinate in [number(&self.x)?, number(&self.y)?] {
            let padding = coordinate_size
                .checked_sub(coordinate.len())
                .ok_or(KeyError::LongCoordinate)?;
            bytes.extend(std::iter::repeat_n(0, padding).chain(coordinate));
        }
        Ok(Material::Raw { scheme, bytes })
    }

    fn ml_dsa(&self, scheme: Scheme, size: usize) -> Result<Material, KeyError> {
        match decode(&self.public) {
            Some(bytes) if bytes.len() == size => Ok(Material::Raw { scheme, bytes }),
            _ => Err(KeyError::BadMlDsaKey),
        }
    }
}

fn decode(field: &Option<String>) -> Option<Vec<u8>> {
    let unpadded = field.as_ref()?.trim_end_matches('=');
    BASE64_URL_SAFE_NO_PAD.decode(unpadded).ok()
}

/// A big-endian number without leading zeros, which some issuers add and others drop.
fn number(field: &Option<String>) -> Result<Vec<u8>, KeyError> {
    let mut bytes = decode(field).ok_or(KeyError::BadNumber)?;
    let first_digit = bytes.iter().position(|&byte| byte != 0);
    Ok(bytes.split_off(first_digit.ok_or(KeyError::BadNumber)?))
}

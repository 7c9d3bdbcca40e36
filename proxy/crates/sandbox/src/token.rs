//! Signs tokens in the shape that Kubernetes 1.37 issues.

use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::{
    digest::{SHA256, digest},
    rand::{self, SystemRandom},
    signature::{self, EcdsaKeyPair, KeyPair as _, PqdsaKeyPair, RsaEncoding, RsaKeyPair},
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use rcgen::{KeyPair, PublicKeyData};
use serde_json::{Value, json};

use crate::Fallible;

pub const SUBJECT: &str = "system:serviceaccount:kube-system:webhook-auth";

#[derive(Debug, Clone, Copy)]
pub enum Algorithm {
    RS256,
    RS384,
    RS512,
    PS256,
    PS384,
    PS512,
    ES256,
    ES384,
    ES512,
    MlDsa44,
    MlDsa65,
    MlDsa87,
}

impl Algorithm {
    pub const ALL: [Self; 12] = [
        Self::RS256,
        Self::RS384,
        Self::RS512,
        Self::PS256,
        Self::PS384,
        Self::PS512,
        Self::ES256,
        Self::ES384,
        Self::ES512,
        Self::MlDsa44,
        Self::MlDsa65,
        Self::MlDsa87,
    ];

    /// As `alg` has it.
    pub fn name(self) -> String {
        format!("{self:?}").replace("MlDsa", "ML-DSA-")
    }
}

pub struct SigningKey {
    /// As the API server derives it: the SHA-256 of the DER public key.
    pub id: String,
    pub pair: KeyPair,
    algorithm: Algorithm,
    signer: Signer,
}

enum Signer {
    Rsa {
        key: RsaKeyPair,
        padding: &'static dyn RsaEncoding,
    },
    Ecdsa {
        key: EcdsaKeyPair,
        curve: &'static str,
    },
    MlDsa(PqdsaKeyPair),
}

impl Signer {
    fn generate(algorithm: Algorithm) -> Fallible<(KeyPair, Self)> {
        let rsa = |padding: &'static dyn RsaEncoding| -> Fallible<_> {
            let pair = KeyPair::generate_for(&rcgen::PKCS_RSA_SHA256)?;
            let key = RsaKeyPair::from_pkcs8(pair.serialized_der())?;
            Ok((pair, Self::Rsa { key, padding }))
        };
        let ecdsa = |kind, scheme, curve| -> Fallible<_> {
            let pair = KeyPair::generate_for(kind)?;
            let key = EcdsaKeyPair::from_pkcs8(scheme, pair.serialized_der())?;
            Ok((pair, Self::Ecdsa { key, curve }))
        };
        let ml_dsa = |kind, scheme| -> Fallible<_> {
            let pair = KeyPair::generate_for(kind)?;
            let key = PqdsaKeyPair::from_pkcs8(scheme, pair.serialized_der())?;
            Ok((pair, Self::MlDsa(key)))
        };
        match algorithm {
            Algorithm::RS256 => rsa(&signature::RSA_PKCS1_SHA256),
            Algorithm::RS384 => rsa(&signature::RSA_PKCS1_SHA384),
            Algorithm::RS512 => rsa(&signature::RSA_PKCS1_SHA512),
            Algorithm::PS256 => rsa(&signature::RSA_PSS_SHA256),
            Algorithm::PS384 => rsa(&signature::RSA_PSS_SHA384),
            Algorithm::PS512 => rsa(&signature::RSA_PSS_SHA512),
            Algorithm::ES256 => ecdsa(
                &rcgen::PKCS_ECDSA_P256_SHA256,
                &signature::ECDSA_P256_SHA256_FIXED_SIGNING,
                "P-256",
            ),
            Algorithm::ES384 => ecdsa(
                &rcgen::PKCS_ECDSA_P384_SHA384,
                &signature::ECDSA_P384_SHA384_FIXED_SIGNING,
                "P-384",
            ),
            Algorithm::ES512 => ecdsa(
                &rcgen::PKCS_ECDSA_P521_SHA512,
                &signature::ECDSA_P521_SHA512_FIXED_SIGNING,
                "P-521",
            ),
            Algorithm::MlDsa44 => ml_dsa(&rcgen::PKCS_ML_DSA_44, &signature::ML_DSA_44_SIGNING),
            Algorithm::MlDsa65 => ml_dsa(&rcgen::PKCS_ML_DSA_65, &signature::ML_DSA_65_SIGNING),
            Algorithm::MlDsa87 => ml_dsa(&rcgen::PKCS_ML_DSA_87, &signature::ML_DSA_87_SIGNING),
        }
    }

    fn sign(&self, message: &[u8]) -> Fallible<Vec<u8>> {
        match self {
            Self::Rsa { key, padding } => {
                let mut signature = vec![0; key.public_modulus_len()];
                key.sign(*padding, &SystemRandom::new(), message, &mut signature)?;
                Ok(signature)
            }
            Self::Ecdsa { key, .. } => Ok(key.sign(&SystemRandom::new(), message)?.as_ref().into()),
            Self::MlDsa(key) => {
                let mut signature = vec![0; key.algorithm().signature_len()];
                key.sign(message, &mut signature)?;
                Ok(signature)
            }
        }
    }
}

impl SigningKey {
    pub fn new(algorithm: Algorithm) -> Fallible<Self> {
        let (pair, signer) = Signer::generate(algorithm)?;
        Ok(Self {
            id: BASE64.encode(digest(&SHA256, &pair.subject_public_key_info())),
            pair,
            algorithm,
            signer,
        })
    }

    pub fn jwk(&self) -> Value {
        let alg = self.algorithm.name();
        match &self.signer {
            Signer::Rsa { key, .. } => {
                let public = key.public_key();
                let n = BASE64.encode(public.modulus().big_endian_without_leading_zero());
                let e = BASE64.encode(public.exponent().big_endian_without_leading_zero());
                json!({"use": "sig", "kty": "RSA", "kid": self.id, "alg": alg, "n": n, "e": e})
            }
            Signer::Ecdsa { key, curve } => {
                let point = &key.public_key().as_ref()[1..];
                let (x, y) = point.split_at(point.len() / 2);
                let (x, y) = (BASE64.encode(x), BASE64.encode(y));
                json!({"use": "sig", "kty": "EC", "kid": self.id, "alg": alg, "crv": curve, "x": x, "y": y})
            }
            Signer::MlDsa(key) => {
                let public = BASE64.encode(key.public_key());
                json!({"use": "sig", "kty": "AKP", "kid": self.id, "alg": alg, "pub": public})
            }
        }
    }

    pub fn header(&self) -> Value {
        json!({"alg": self.algorithm.name(), "kid": self.id})
    }

    pub fn sign(&self, claims: &Value) -> Fallible<String> {
        self.sign_text(&self.header().to_string(), &claims.to_string())
    }

    pub fn sign_text(&self, header: &str, claims: &str) -> Fallible<String> {
        let message = format!("{}.{}", BASE64.encode(header), BASE64.encode(claims));
        let signature = BASE64.encode(self.signer.sign(message.as_bytes())?);
        Ok(format!("{message}.{signature}"))
    }
}

/// Claims that attest `group`, are bound to `validating/demo`, and last ten minutes.
pub fn webhook_claims(issuer: &str, audience: &str, group: &str) -> Value {
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs();
    json!({
        "aud": [audience], "iss": issuer, "sub": SUBJECT, "iat": now, "nbf": now, "exp": now + 600, "jti": uuid(),
        "kubernetes.io": {
            "namespace": "kube-system",
            "serviceaccount": {"name": "webhook-auth", "uid": uuid()},
            "validatingwebhookconfiguration": {"name": "demo", "uid": uuid()},
            "attestations": {"admissionReviewAPIGroups": [group]},
        },
    })
}

fn uuid() -> String {
    let mut bytes = [0; 16];
    let _ = rand::fill(&mut bytes);
    let hex = format!("{:032x}", u128::from_be_bytes(bytes));
    [
        &hex[..8],
        &hex[8..12],
        &hex[12..16],
        &hex[16..20],
        &hex[20..],
    ]
    .join("-")
}

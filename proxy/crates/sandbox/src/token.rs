//! Signs tokens in the shape that Kubernetes 1.37 issues.

use std::time::{SystemTime, UNIX_EPOCH};

use aws_lc_rs::{
    digest::{SHA256, digest},
    rand::{
        SystemRandom, {self},
    },
    signature::{
        EcdsaKeyPair, KeyPair as _, RsaKeyPair, {self},
    },
};
use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use rcgen::{KeyPair, PublicKeyData};
use serde_json::{Value, json};

use crate::Fallible;

pub const SUBJECT: &str = "system:serviceaccount:kube-system:webhook-auth";

#[derive(Debug, Clone, Copy)]
pub enum Algorithm {
    RS256,
    ES256,
    ES384,
    ES512,
}

pub struct SigningKey {
    /// As the API server derives it: the SHA-256 of the DER public key.
    pub id: String,
    pub pair: KeyPair,
    algorithm: Algorithm,
    signer: Signer,
}

enum Signer {
    Rsa(RsaKeyPair),
    Ecdsa {
        key: EcdsaKeyPair,
        curve: &'static str,
    },
}

impl SigningKey {
    pub fn new(algorithm: Algorithm) -> Fallible<Self> {
        let (generated_as, ecdsa) = match algorithm {
            Algorithm::RS256 => (&rcgen::PKCS_RSA_SHA256, None),
            Algorithm::ES256 => (
                &rcgen::PKCS_ECDSA_P256_SHA256,
                Some((&signature::ECDSA_P256_SHA256_FIXED_SIGNING, "P-256")),
            ),
            Algorithm::ES384 => (
                &rcgen::PKCS_ECDSA_P384_SHA384,
                Some((&signature::ECDSA_P384_SHA384_FIXED_SIGNING, "P-384")),
            ),
            Algorithm::ES512 => (
                &rcgen::PKCS_ECDSA_P521_SHA512,
                Some((&signature::ECDSA_P521_SHA512_FIXED_SIGNING, "P-521")),
            ),
        };
        let pair = KeyPair::generate_for(generated_as)?;
        let signer = match ecdsa {
            Some((scheme, curve)) => Signer::Ecdsa {
                key: EcdsaKeyPair::from_pkcs8(scheme, pair.serialized_der())?,
                curve,
            },
            None => Signer::Rsa(RsaKeyPair::from_pkcs8(pair.serialized_der())?),
        };
        Ok(Self {
            id: BASE64.encode(digest(&SHA256, &pair.subject_public_key_info())),
            pair,
            algorithm,
            signer,
        })
    }

    pub fn jwk(&self) -> Value {
        let alg = format!("{:?}", self.algorithm);
        match &self.signer {
            Signer::Rsa(key) => {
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
        }
    }

    pub fn header(&self) -> Value {
        json!({"alg": format!("{:?}", self.algorithm), "kid": self.id})
    }

    pub fn sign(&self, claims: &Value) -> Fallible<String> {
        self.sign_text(&self.header().to_string(), &claims.to_string())
    }

    pub fn sign_text(&self, header: &str, claims: &str) -> Fallible<String> {
        let message = format!("{}.{}", BASE64.encode(header), BASE64.encode(claims));
        let signature = match &self.signer {
            Signer::Rsa(key) => {
                let mut signature = vec![0; key.public_modulus_len()];
                key.sign(
                    &signature::RSA_PKCS1_SHA256,
                    &SystemRandom::new(),
                    message.as_bytes(),
                    &mut signature,
                )?;
                BASE64.encode(signature)
            }
            Signer::Ecdsa { key, .. } => {
                BASE64.encode(key.sign(&SystemRandom::new(), message.as_bytes())?)
            }
        };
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

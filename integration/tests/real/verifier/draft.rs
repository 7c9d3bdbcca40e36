//! A call that can still be changed, and the keys that sign it.

use std::process::Command;

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use integration::*;

/// A key for each algorithm, each published under several ids.
pub(super) struct Keyring {
    keys: [SigningKey; 12],
    /// Holds a 1024-bit RSA key, with which aws-lc-rs will not sign.
    files: Volume,
}

impl Keyring {
    pub(super) fn new() -> Self {
        let keyring = Self {
            keys: Algorithm::ALL.map(|algorithm| SigningKey::new(algorithm).unwrap()),
            files: Volume::default(),
        };
        keyring.openssl("genrsa -out short.key 1024", "");
        keyring
    }

    pub(super) fn jwks(&self) -> Value {
        let modulus = self.openssl("rsa -in short.key -noout -modulus", "");
        let digits = modulus.trim().strip_prefix("Modulus=").unwrap();
        let byte = |at| u8::from_str_radix(&digits[at..at + 2], 16).unwrap();
        let modulus: Vec<_> = (0..digits.len()).step_by(2).map(byte).collect();
        let mut entries =
            vec![json!({"kty": "RSA", "kid": "short", "n": BASE64.encode(modulus), "e": "AQAB"})];

        for (algorithm, key) in Algorithm::ALL.iter().zip(&self.keys) {
            let jwk = key.jwk();
            let needed_alg = (jwk["kty"] == "AKP").then(|| algorithm.name());
            let other_alg = if jwk["kty"] == "RSA" {
                "RS512".into()
            } else {
                algorithm.name()
            };
            for (variant, patch) in [
                ("plain", json!({})),
                ("bare", json!({"alg": needed_alg, "use": null})),
                ("for RS512", json!({"alg": other_alg})),
                ("use enc", json!({"use": "enc"})),
                ("may verify", json!({"key_ops": ["verify"]})),
                ("may encrypt", json!({"key_ops": ["encrypt"]})),
            ] {
                let mut entry = merged(jwk.clone(), patch);
                entry["kid"] = format!("{algorithm:?} {variant}").into();
                entries.push(entry);
            }
        }
        json!({"keys": entries})
    }

    fn sign_with_short_key(&self, claims: &str) -> String {
        let header = r#"{"alg":"RS256","kid":"short"}"#;
        let message = format!("{}.{}", BASE64.encode(header), BASE64.encode(claims));
        self.openssl("dgst -sha256 -sign short.key -out signature", &message);
        let signature = std::fs::read(self.files.path("signature")).unwrap();
        format!("{message}.{}", BASE64.encode(signature))
    }

    fn openssl(&self, args: &str, stdin: &str) -> String {
        let mut command = Command::new("openssl");
        run(
            command
                .current_dir(self.files.path(""))
                .args(args.split(' ')),
            stdin,
        )
        .succeeds()
    }
}

#[derive(Debug, Clone)]
pub(super) struct Draft {
    pub algorithm: Algorithm,
    pub key_variant: &'static str,
    pub is_forged: bool,
    /// A merge patch for the token's header.
    pub header: Value,
    pub claims: Value,
    pub review: Value,
    /// Text to replace once in the claims or the body, for what a `Value` cannot hold.
    pub rewrites: Vec<(&'static str, &'static str)>,
    pub method: &'static str,
    pub content_type: &'static str,
    /// The values of the header, with `TOKEN` for the token.
    pub authorization: &'static [&'static str],
}

impl Draft {
    pub(super) fn new(algorithm: Algorithm, claims: Value) -> Self {
        Self {
            algorithm,
            key_variant: "plain",
            is_forged: false,
            header: json!({}),
            claims,
            review: review("apps", "Deployment"),
            rewrites: Vec::new(),
            method: "POST",
            content_type: "application/json",
            authorization: &["Bearer TOKEN"],
        }
    }

    pub(super) fn attest(&mut self, groups: Value) {
        let patch =
            json!({"kubernetes.io": {"attestations": {"admissionReviewAPIGroups": groups}}});
        self.claims = merged(self.claims.take(), patch);
    }

    /// Makes every part of the review name this resource and this kind.
    pub(super) fn about(
        &mut self,
        [group, version, resource, subresource]: [&str; 4],
        kind: [&str; 3],
    ) {
        let resource = json!({"group": group, "version": version, "resource": resource});
        let [group, version, kind] = kind;
        let api_version = format!("{group}/{version}");
        let object = json!({"apiVersion": api_version.trim_start_matches('/'), "kind": kind});
        let kind = json!({"group": group, "version": version, "kind": kind});
        let request = json!({
            "resource": resource, "subResource": subresource, "kind": kind, "object": object,
            "requestResource": resource, "requestSubResource": subresource, "requestKind": kind,
        });
        self.review = merged(self.review.take(), json!({"request": request}));
    }

    pub(super) fn call(&self, keyring: &Keyring) -> Call {
        let token = self.token(keyring);
        let mut call = Call::new(self.method, "/validate")
            .header("Content-Type", self.content_type)
            .body(self.text_of(&self.review));
        for value in self.authorization {
            call = call.header("Authorization", &value.replace("TOKEN", &token));
        }
        call
    }

    fn token(&self, keyring: &Keyring) -> String {
        let sign = |claims: &str| {
            if self.key_variant == "short" {
                return keyring.sign_with_short_key(claims);
            }
            let key = &keyring.keys[self.algorithm as usize];
            let kid = format!("{:?} {}", self.algorithm, self.key_variant);
            let header = merged(
                json!({"alg": self.algorithm.name(), "kid": kid}),
                self.header.clone(),
            );
            key.sign_text(&header.to_string(), claims).unwrap()
        };
        let token = sign(&self.text_of(&self.claims));
        if !self.is_forged {
            return token;
        }
        let other = sign("{}");
        [
            token.rsplit_once('.').unwrap().0,
            other.rsplit_once('.').unwrap().1,
        ]
        .join(".")
    }

    fn text_of(&self, value: &Value) -> String {
        let rewrite = |text: String, (old, new): &(&str, &str)| text.replacen(old, new, 1);
        self.rewrites.iter().fold(value.to_string(), rewrite)
    }
}

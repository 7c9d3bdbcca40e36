//! X.509 v1 certificates, which rcgen does not make.

use base64::{Engine, prelude::BASE64_STANDARD};
use rcgen::{KeyPair, SigningKey};
use webhook_auth_proxy_pki as pki;

use crate::Fallible;

const BIT_STRING: u8 = 0x03;
const SEQUENCE: u8 = 0x30;

/// The same certificate without its version and extensions, signed again.
pub(crate) fn downgrade(pem: &str, issuer: &KeyPair) -> Fallible<String> {
    let original = pki::certificates(pem.as_bytes())?.remove(0);
    let [signed, algorithm, _signature] = fields(&original)[..] else {
        return Err("not a certificate".into());
    };
    let [_version, kept @ .., _extensions] = &fields(signed)[..] else {
        return Err("not a v3 certificate".into());
    };
    let signed = encode(SEQUENCE, kept);
    let signature = encode(BIT_STRING, &[&[0], &issuer.sign(&signed)?]);
    let text = BASE64_STANDARD.encode(encode(SEQUENCE, &[&signed, algorithm, &signature]));
    let lines: Vec<_> = text
        .as_bytes()
        .chunks(64)
        .map(String::from_utf8_lossy)
        .collect();
    let text = lines.join("\n");
    Ok(format!(
        "-----BEGIN CERTIFICATE-----\n{text}\n-----END CERTIFICATE-----\n"
    ))
}

/// The elements of a well-formed DER sequence, each with its header.
fn fields(sequence: &[u8]) -> Vec<&[u8]> {
    let mut rest = &sequence[lengths(sequence).0..];
    let mut fields = Vec::new();
    while !rest.is_empty() {
        let (header, content) = lengths(rest);
        fields.extend(rest.split_off(..header + content));
    }
    fields
}

/// Of the first element's header and content, which is under 64 KiB.
fn lengths(der: &[u8]) -> (usize, usize) {
    match der[1] {
        0x82 => (4, u16::from_be_bytes([der[2], der[3]]).into()),
        0x81 => (3, der[2].into()),
        short => (2, short.into()),
    }
}

fn encode(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let content = parts.concat();
    let header = match (content.len() as u16).to_be_bytes() {
        [0, short @ ..0x80] => vec![tag, short],
        [0, low] => vec![tag, 0x81, low],
        [high, low] => vec![tag, 0x82, high, low],
    };
    [header, content].concat()
}

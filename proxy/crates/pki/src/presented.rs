//! What a caller's certificate says of itself, for `/status` and the log.

use aws_lc_rs::digest::{SHA256, digest};
use webhook_auth_proxy_status::{Validity, clip};

use crate::{parse, validity};

/// A certificate whose key the caller holds. Its fields may still be invented.
pub struct Presented {
    pub fingerprint: Vec<u8>,
    pub subject: String,
    pub issuer: String,
    pub validity: Validity,
}

impl Presented {
    pub fn new(der: &[u8]) -> Option<Self> {
        let certificate = parse(der).ok()?;
        Some(Self {
            fingerprint: digest(&SHA256, der).as_ref().to_vec(),
            subject: clip(&certificate.subject().to_string()),
            issuer: clip(&certificate.issuer().to_string()),
            validity: validity(&certificate),
        })
    }
}

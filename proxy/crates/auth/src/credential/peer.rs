//! The certificate of a connection's other end. The handshake has proved that the caller holds its key,
//! and each request checks its chain.
//!
//! Checking the chain in the handshake would break `observe`, hide the reason from the caller, and leave
//! pooled connections under the rules of the day they were opened.

use std::{
    sync::{Arc, OnceLock},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use rustls::{
    pki_types::UnixTime,
    server::{WebPkiClientVerifier, danger::ClientCertVerifier},
};

use crate::{
    lock::Lock,
    pki::{self, Chain},
    principal::{Caller, Principal},
};

/// How long a connection reuses a verdict, and so how long a certificate can outlive its expiry.
const VERDICT_LIFETIME: Duration = Duration::from_secs(1);

/// The roots that callers' certificates must lead to.
pub struct ClientCa(Arc<dyn ClientCertVerifier>);

impl ClientCa {
    pub fn new(pem: &[u8]) -> Result<Self, pki::Error> {
        let builder =
            WebPkiClientVerifier::builder_with_provider(pki::roots(pem)?, pki::provider());
        // Building fails only without roots.
        builder.build().map(Self).or(Err(pki::Error::NoCertificate))
    }
}

/// The certificates with which API servers call through their aggregation layer.
pub struct FrontProxy {
    pub ca: Arc<ClientCa>,
    /// The Common Names that count. With none, all do.
    pub names: Vec<String>,
}

#[derive(Debug, Clone, thiserror::Error)]
pub(super) enum Untrusted {
    #[error("the CA file is not loaded")]
    NoCa,
    #[error(transparent)]
    Chain(#[from] rustls::Error),
    #[error("a certificate without exactly one Common Name")]
    NoName,
}

pub(super) struct Verified {
    pub(super) caller: Arc<Caller>,
    /// Made once for as long as the verdict is reused.
    pub(super) principal: OnceLock<Arc<Principal>>,
}

/// The chain that a caller presented, leaf first. It is empty if there was none.
#[derive(Default)]
pub struct PeerCertificate {
    chain: Chain,
    latest: Lock<Option<Verdict>>,
}

struct Verdict {
    ca: Arc<ClientCa>,
    reached_at: SystemTime,
    result: Result<Arc<Verified>, Untrusted>,
}

impl PeerCertificate {
    pub fn new(chain: Chain) -> Self {
        Self {
            chain,
            latest: Lock::default(),
        }
    }

    pub(super) fn is_present(&self) -> bool {
        !self.chain.is_empty()
    }

    pub(super) fn verify(
        &self,
        ca: Option<&Arc<ClientCa>>,
        now: SystemTime,
    ) -> Result<Arc<Verified>, Untrusted> {
        let ca = ca.ok_or(Untrusted::NoCa)?;
        let mut latest = self.latest.lock();
        if let Some(verdict) = &*latest
            && Arc::ptr_eq(&verdict.ca, ca)
            && now
                .duration_since(verdict.reached_at)
                .is_ok_and(|age| age < VERDICT_LIFETIME)
        {
            return verdict.result.clone();
        }
        let result = self.verify_afresh(ca, now);
        *latest = Some(Verdict {
            ca: Arc::clone(ca),
            reached_at: now,
            result: result.clone(),
        });
        result
    }

    fn verify_afresh(&self, ca: &ClientCa, now: SystemTime) -> Result<Arc<Verified>, Untrusted> {
        let (leaf, intermediates) = self
            .chain
            .split_first()
            .ok_or(rustls::Error::NoCertificatesPresented)?;
        let now = UnixTime::since_unix_epoch(now.duration_since(UNIX_EPOCH).unwrap_or_default());
        ca.0.verify_client_cert(leaf, intermediates, now)?;

        let certificate = pki::parse(leaf).or(Err(Untrusted::NoName))?;
        let mut names = certificate
            .subject()
            .iter_common_name()
            .map(|name| name.as_str());
        let (Some(Ok(name)), None) = (names.next(), names.next()) else {
            return Err(Untrusted::NoName);
        };
        Ok(Arc::new(Verified {
            caller: Arc::new(Caller {
                subject: name.to_owned(),
                token_id: None,
                expires: Some(pki::not_after(&certificate)),
            }),
            principal: OnceLock::new(),
        }))
    }
}

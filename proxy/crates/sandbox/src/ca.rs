use std::{fs, io, path::Path, sync::Arc};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair, KeyUsagePurpose,
};
use rustls::{
    DEFAULT_VERSIONS, ServerConfig, SupportedProtocolVersion, server::WebPkiClientVerifier,
    sign::SingleCertAndKey,
};
use webhook_auth_proxy_pki as pki;

use crate::{Fallible, version1};

/// A certificate and its key, as PEM.
#[derive(Clone)]
pub struct Pair {
    pub cert: String,
    pub key: String,
}

impl Pair {
    /// Writes `STEM.crt` and `STEM.key`.
    pub fn write(&self, stem: &Path) -> io::Result<()> {
        fs::write(stem.with_extension("crt"), &self.cert)?;
        fs::write(stem.with_extension("key"), &self.key)
    }

    /// With a `client_ca`, callers must present a certificate from it.
    pub fn server_config(&self, client_ca: Option<&Ca>) -> Fallible<Arc<ServerConfig>> {
        self.server_config_for(DEFAULT_VERSIONS, client_ca)
    }

    pub fn server_config_for(
        &self,
        versions: &[&'static SupportedProtocolVersion],
        client_ca: Option<&Ca>,
    ) -> Fallible<Arc<ServerConfig>> {
        let clients = match client_ca {
            Some(ca) => WebPkiClientVerifier::builder_with_provider(
                pki::roots(ca.pem().as_bytes())?,
                pki::provider(),
            )
            .build()?,
            None => WebPkiClientVerifier::no_client_auth(),
        };
        let (chain, key) = (
            pki::certificates(self.cert.as_bytes())?,
            pki::private_key(self.key.as_bytes())?,
        );
        let builder = ServerConfig::builder_with_provider(pki::provider())
            .with_protocol_versions(versions)?;
        let key = SingleCertAndKey::from(pki::certified_key(chain, key)?);
        Ok(Arc::new(
            builder
                .with_client_cert_verifier(clients)
                .with_cert_resolver(Arc::new(key)),
        ))
    }
}

pub struct Ca(CertifiedIssuer<'static, KeyPair>);

impl Ca {
    pub fn new(name: &str) -> Fallible<Self> {
        let mut params = CertificateParams::default();
        params.distinguished_name.push(DnType::CommonName, name);
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.key_usages = vec![
            KeyUsagePurpose::KeyCertSign,
            KeyUsagePurpose::DigitalSignature,
        ];
        Ok(Self(CertifiedIssuer::self_signed(
            params,
            KeyPair::generate()?,
        )?))
    }

    pub fn pem(&self) -> String {
        self.0.pem()
    }

    pub fn pair(&self) -> Pair {
        Pair {
            cert: self.pem(),
            key: self.0.key().serialize_pem(),
        }
    }

    /// A leaf for servers and clients alike. The first name is also its Common Name.
    pub fn issue(&self, names: &[&str]) -> Fallible<Pair> {
        self.issue_with(names, KeyPair::generate()?, |_| {})
    }

    /// An X.509 v1 leaf, as `openssl x509 -req` makes when it is given no extensions.
    pub fn issue_v1(&self, common_name: &str, key: KeyPair) -> Fallible<Pair> {
        let Pair { cert, key } = self.issue_with(&[common_name], key, |_| {})?;
        let cert = version1::downgrade(&cert, self.0.key())?;
        Ok(Pair { cert, key })
    }

    pub fn issue_with(
        &self,
        names: &[&str],
        key: KeyPair,
        adjust: impl FnOnce(&mut CertificateParams),
    ) -> Fallible<Pair> {
        let mut params =
            CertificateParams::new(names.iter().map(ToString::to_string).collect::<Vec<_>>())?;
        params.distinguished_name.push(
            DnType::CommonName,
            *names.first().ok_or("a leaf needs a name")?,
        );
        params.use_authority_key_identifier_extension = true;
        adjust(&mut params);
        Ok(Pair {
            cert: params.signed_by(&key, &self.0)?.pem(),
            key: key.serialize_pem(),
        })
    }
}

//! Issues the proxy's own leaf, for webhooks that keep nothing but a CA in their Secret.

use std::{
    sync::Arc,
    time::{Duration, SystemTime},
};

use rcgen::{
    BasicConstraints, CertificateParams, DistinguishedName, DnType, ExtendedKeyUsagePurpose, IsCa,
    Issuer, KeyPair, KeyUsagePurpose,
};
use rustls::pki_types::PrivateKeyDer;

use super::{Error, Serving};
use webhook_auth_proxy_auth::pki;

const HOUR: Duration = Duration::from_secs(3600);
const LIFETIME: Duration = Duration::from_secs(7 * 24 * 3600);
const RENEW_AFTER: Duration = Duration::from_secs(24 * 3600);
/// How long after a change of CA the old one is still served for.
const OVERLAP: Duration = HOUR;

pub(crate) struct Authority {
    issuer: Issuer<'static, KeyPair>,
    chain: pki::Chain,
    not_after: SystemTime,
    allows_intermediates: bool,
}

impl Authority {
    pub(crate) fn new(chain: pki::Chain, key: PrivateKeyDer<'static>) -> Result<Arc<Self>, Error> {
        let der = chain.first().ok_or(Error::NoCertificate)?;
        let certificate = pki::parse(der)?;
        let constraints = certificate
            .basic_constraints()
            .ok()
            .flatten()
            .map(|extension| extension.value);
        let constraints = constraints.filter(|constraints| constraints.ca);
        let constraints = constraints.ok_or(Error::NotACa)?;
        let issuer = KeyPair::try_from(&key).and_then(|key| Issuer::from_ca_cert_der(der, key));
        Ok(Arc::new(Self {
            issuer: issuer.map_err(Error::UnusableCa)?,
            not_after: pki::not_after(&certificate),
            allows_intermediates: constraints.path_len_constraint != Some(0),
            chain: pki::certified_key(chain.clone(), key)?.cert,
        }))
    }

    /// A leaf for `names`.
    ///
    /// A new CA reaches this pod and the API server's `caBundle` at different moments. So after a change from
    /// `previous`, the leaf hangs from an intermediate that both have signed, and either bundle trusts it.
    pub(crate) fn issue(
        self: &Arc<Self>,
        names: &[String],
        previous: Option<&Self>,
        now: SystemTime,
    ) -> Result<Serving, Error> {
        let previous = previous.filter(|old| {
            old.chain != self.chain && old.allows_intermediates && self.allows_intermediates
        });
        let (chain, key) = self.sign(names, previous, now).map_err(Error::Issue)?;
        let mut serving = Serving::new(chain, key.into())?;
        serving.not_after = serving.not_after.min(self.not_after);
        serving.renewal = Some((
            Arc::clone(self),
            now + if previous.is_some() {
                OVERLAP
            } else {
                RENEW_AFTER
            },
        ));
        Ok(serving)
    }

    fn sign(
        &self,
        names: &[String],
        previous: Option<&Self>,
        now: SystemTime,
    ) -> Result<(pki::Chain, KeyPair), rcgen::Error> {
        let key = KeyPair::generate()?;
        let mut leaf = params("webhook-auth-proxy", names, now)?;
        leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        let mut chain: pki::Chain = match previous {
            None => vec![leaf.signed_by(&key, &self.issuer)?.into()],
            Some(previous) => {
                let bridge_key = KeyPair::generate()?;
                let mut bridge = params("webhook-auth-proxy bridge", &[], now)?;
                bridge.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
                bridge.key_usages = vec![KeyUsagePurpose::KeyCertSign];
                vec![
                    leaf.signed_by(&key, &Issuer::from_params(&bridge, &bridge_key))?
                        .into(),
                    bridge.signed_by(&bridge_key, &self.issuer)?.into(),
                    bridge.signed_by(&bridge_key, &previous.issuer)?.into(),
                ]
            }
        };
        // The CA may itself be an intermediate.
        chain.extend(self.chain.iter().cloned());
        Ok((chain, key))
    }
}

fn params(
    common_name: &str,
    names: &[String],
    now: SystemTime,
) -> Result<CertificateParams, rcgen::Error> {
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name = DistinguishedName::new();
    params
        .distinguished_name
        .push(DnType::CommonName, common_name);
    params.use_authority_key_identifier_extension = true;
    // Backdated for an API server whose clock is behind.
    params.not_before = (now - HOUR).into();
    params.not_after = (now + LIFETIME).into();
    Ok(params)
}

impl Serving {
    /// The next leaf, if this one is the proxy's own and its time has come.
    pub(crate) fn renewed(&self, names: &[String], now: SystemTime) -> Option<Result<Self, Error>> {
        let (authority, _) = self.renewal.as_ref().filter(|(_, due)| *due <= now)?;
        Some(authority.issue(names, None, now))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use webhook_auth_proxy_sandbox::Ca;

    fn authority() -> Arc<Authority> {
        let pair = Ca::new("test").unwrap().pair();
        Authority::new(
            pki::certificates(pair.cert.as_bytes()).unwrap(),
            pki::private_key(pair.key.as_bytes()).unwrap(),
        )
        .unwrap()
    }

    #[test]
    fn a_leaf_is_renewed_long_before_it_expires() {
        let (names, now) = (["hook.demo.svc".to_owned()], SystemTime::now());
        let first = authority().issue(&names, None, now).unwrap();
        assert!(first.renewed(&names, now + RENEW_AFTER - HOUR).is_none());
        let second = first.renewed(&names, now + RENEW_AFTER).unwrap().unwrap();
        assert_eq!(second.not_after, first.not_after + RENEW_AFTER);
    }

    #[test]
    fn the_bridge_to_an_old_ca_ends_with_the_overlap() {
        let (names, now) = (["hook.demo.svc".to_owned()], SystemTime::now());
        let bridged = authority().issue(&names, Some(&authority()), now).unwrap();
        assert_eq!(bridged.key.cert.len(), 4);
        assert_eq!(
            bridged
                .renewed(&names, now + OVERLAP)
                .unwrap()
                .unwrap()
                .key
                .cert
                .len(),
            2
        );
    }
}

use std::{sync::Arc, time::SystemTime};

use super::peer::{ClientCa, FrontProxy};
use crate::jwt::KeySet;

/// What credentials are checked against, at one moment.
pub struct Trust<'a> {
    pub key_sets: &'a [Arc<KeySet>],
    /// `None` until `clientCertificates.caFile` has been loaded.
    pub client_ca: Option<&'a Arc<ClientCa>>,
    /// `None` until the CA for `aggregator` has been loaded.
    pub front_proxy: Option<&'a FrontProxy>,
    pub now: SystemTime,
}

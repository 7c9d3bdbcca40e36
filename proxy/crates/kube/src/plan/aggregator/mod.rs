//! Sends a webhook's calls through the API server's aggregation layer, which gives them a credential on any cluster.

mod aggregation;
mod error;
mod hooks;
mod objects;
mod service;
mod trust;

pub(crate) use self::hooks::{api_service_exemption, moved_path};
pub(super) use self::{
    aggregation::Aggregation, error::AggregatorError, objects::secret_rights,
    service::split_service,
};

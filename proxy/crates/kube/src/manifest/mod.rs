//! Kubernetes manifests as untyped values, since typed structs would drop the fields that they do not know.

mod command_line;
mod coverage;
mod emit;
mod hook;
mod image;
mod network_policy;
mod object;
mod rights;
mod scrape;
mod selector;
mod stream;
mod volumes;
mod workload;
mod yaml;

pub use command_line::{CommandLine, Flag, Place, is_wildcard};
pub use coverage::NAME_LABEL;
pub use emit::to_yaml;
pub use hook::{Hook, ServiceRef};
pub use image::split_image;
pub use network_policy::{admits_port, policies_for};
pub use object::{Object, find};
pub(crate) use rights::{Rights, lists};
pub use scrape::Scrape;
pub use selector::selects;
pub use stream::{Changes, ParseError, Stream};
pub use volumes::{MountedFile, SecretMount, config_maps_of, mounted_file, mounted_secrets};
pub use workload::{Pod, WORKLOAD_KINDS, declares};
pub use yaml::{YamlError, from_yaml};

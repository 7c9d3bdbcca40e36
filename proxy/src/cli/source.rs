//! Where a command looks for webhooks: in manifests, or in a cluster.

use std::path::PathBuf;

use webhook_auth_proxy_kube::{
    cluster::Facts,
    live::{Client, ClientError},
};

use super::{Failure, read_manifests};

#[derive(clap::Args)]
pub(super) struct Connection {
    /// The kubeconfig's context to use
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// The kubeconfig [default: as for kubectl]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
}

#[derive(clap::Args)]
pub(super) struct Source {
    /// Look at manifests instead of a cluster: a file, a folder, or - for standard input. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", conflicts_with_all = ["context", "kubeconfig"])]
    files: Vec<PathBuf>,
    #[command(flatten)]
    connection: Connection,
    /// Only the webhooks that run in this namespace
    #[arg(short, long)]
    namespace: Option<String>,
}

impl Connection {
    pub(super) fn open(&self) -> Result<Client, ClientError> {
        Client::connect(self.context.as_deref(), self.kubeconfig.as_deref())
    }
}

impl Source {
    /// `gather` reads a cluster.
    pub(super) fn facts(
        &self,
        gather: fn(&Client, Option<String>) -> Result<Facts, ClientError>,
    ) -> Result<Facts, Failure> {
        let namespace = self.namespace.clone();
        if self.files.is_empty() {
            return Ok(gather(&self.connection.open()?, namespace)?);
        }
        Ok(Facts::from_manifests(
            &read_manifests(&self.files)?,
            namespace,
        )?)
    }
}

//! Where a command looks for webhooks: in manifests, or in a cluster.

use std::path::PathBuf;

use webhook_auth_proxy_kube::doctor::Kubectl;

#[derive(clap::Args)]
pub(super) struct Source {
    /// Look at manifests instead of a cluster; - is standard input. May be repeated
    #[arg(short = 'f', long = "filename", value_name = "FILE", conflicts_with_all = ["context", "kubeconfig"])]
    pub files: Vec<PathBuf>,
    /// Passed to kubectl
    #[arg(long, value_name = "NAME")]
    context: Option<String>,
    /// Passed to kubectl
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Only the webhooks that run in this namespace
    #[arg(short, long)]
    pub namespace: Option<String>,
}

impl Source {
    pub(super) fn kubectl(&self) -> Kubectl {
        Kubectl::new(self.context.as_deref(), self.kubeconfig.as_deref())
    }
}

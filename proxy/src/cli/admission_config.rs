use std::{
    fs, io,
    path::{Path, PathBuf},
};

use super::{Outcome, note, print, source::Source};
use webhook_auth_proxy_kube::{
    admission_config::{ADMISSION_FILE, Credential, File, Hosts},
    live::Client,
};

/// Print the files that make a self-managed API server present a credential to the sidecars
#[derive(clap::Args)]
#[command(after_help = "Examples:
  webhook-auth-proxy admission-config --output-dir webhooks
  helm template kyverno ./chart -n kyverno | webhook-auth-proxy admission-config -f - --all

The AdmissionConfiguration comes first, then a kubeconfig with a user for each host that the hooks call.")]
pub(super) struct Args {
    #[command(flatten)]
    source: Source,
    /// Also the hosts that have no sidecar yet
    #[arg(long)]
    all: bool,
    /// Write the files here instead of printing them
    #[arg(long, value_name = "DIR")]
    output_dir: Option<PathBuf>,
    /// Replace files in --output-dir that have other contents
    #[arg(long, requires = "output_dir")]
    overwrite: bool,
    /// Where the API server will find the files
    #[arg(long, value_name = "DIR", default_value = "/etc/kubernetes/pki/webhooks", value_parser = server_path)]
    server_dir: String,
    /// The API server's certificate [default: client.crt in --server-dir]
    #[arg(long, value_name = "FILE", value_parser = server_path)]
    client_certificate: Option<String>,
    /// Its key [default: client.key in --server-dir]
    #[arg(long, value_name = "FILE", value_parser = server_path)]
    client_key: Option<String>,
    /// Send a token instead. In the path, {host} is HOST:PORT and {kind} is validating or mutating
    #[arg(long, value_name = "FILE", value_parser = server_path, conflicts_with_all = ["client_certificate", "client_key"])]
    token_file: Option<String>,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("write an absolute path, as the API server will see it")]
    RelativePath,
    #[error(
        "no admission hook was found. Include the webhook configurations, or the workloads and Services of a product that writes its own"
    )]
    NoHooks,
    #[error("every host was left out, so there is nothing to write")]
    AllLeftOut,
    #[error("{} exists with other contents, and nothing was written. Use another --output-dir, or --overwrite", .0.display())]
    Exists(PathBuf),
    #[error("cannot write {}: {error}", path.display())]
    Write { path: PathBuf, error: io::Error },
}

fn server_path(text: &str) -> Result<String, Error> {
    if !text.starts_with('/') {
        return Err(Error::RelativePath);
    }
    Ok(text.trim_end_matches('/').into())
}

pub(super) fn run(args: &Args) -> Outcome {
    let facts = args.source.facts(Client::gather_objects)?;
    let hosts = Hosts::find(&facts, args.all)?;
    for line in &hosts.left_out {
        note(format_args!("left out {line}"));
    }
    match (&hosts.chosen[..], &hosts.left_out[..]) {
        ([], []) => return Err(Error::NoHooks.into()),
        ([], _) => return Err(Error::AllLeftOut.into()),
        _ => {}
    }

    let (directory, files) = (
        &args.server_dir,
        hosts.files(&args.credential(), &args.server_dir),
    );
    match &args.output_dir {
        Some(output_dir) => write(&files, output_dir, args.overwrite)?,
        None => {
            for File { name, text } in &files {
                print(format_args!("---\n# {name}\n{text}"))?;
            }
        }
    }
    note(format_args!(
        "Put the files and the credential on every API server, and restart each with --admission-control-config-file={directory}/{ADMISSION_FILE}"
    ));
    Ok(true)
}

impl Args {
    fn credential(&self) -> Credential {
        let or_default = |given: &Option<String>, name: &str| {
            given
                .clone()
                .unwrap_or_else(|| format!("{}/{name}", self.server_dir))
        };
        match &self.token_file {
            Some(path) => Credential::TokenFile(path.clone()),
            None => Credential::Certificate {
                cert_file: or_default(&self.client_certificate, "client.crt"),
                key_file: or_default(&self.client_key, "client.key"),
            },
        }
    }
}

/// A file that is there may have other plugins or users, so all are compared before any is written.
fn write(files: &[File], directory: &Path, overwrite: bool) -> Result<(), Error> {
    for File { name, text } in files {
        let path = directory.join(name);
        let is_same = || fs::read(&path).is_ok_and(|old| old == text.as_bytes());
        if !overwrite && path.exists() && !is_same() {
            return Err(Error::Exists(path));
        }
    }
    for File { name, text } in files {
        let path = directory.join(name);
        match fs::create_dir_all(directory).and_then(|()| fs::write(&path, text)) {
            Ok(()) => note(format_args!("wrote {}", path.display())),
            Err(error) => return Err(Error::Write { path, error }),
        }
    }
    Ok(())
}

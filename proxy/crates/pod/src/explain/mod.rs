mod advice;
mod call;
mod report;

use std::path::{Path, PathBuf};

use http::{HeaderValue, Method};

use self::call::{Question, explain};
use crate::console::{Failure, Outcome, block_on, print, read_input};
use webhook_auth_proxy_sidecar::{ConfigFile, files::in_file};

/// Show, check by check, why a call would pass or not
#[derive(clap::Args)]
#[command(after_help = "Example:
  webhook-auth-proxy explain --config config.yaml --path /validate --token-file token --review review.json
  webhook-auth-proxy explain --config config.yaml --path /apis/GROUP/v1/validate --client-cert front-proxy.crt --remote-user system:apiserver

Exits 0 if `enforce` would let the call pass, and 1 if not. The token is never printed.")]
pub struct Args {
    /// The sidecar's configuration
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
    /// The request's path
    #[arg(long)]
    path: String,
    /// The token, or - for standard input. Leave it out for a call with none
    #[arg(long, value_name = "FILE")]
    token_file: Option<PathBuf>,
    /// The AdmissionReview or ConversionReview
    #[arg(long, value_name = "FILE")]
    review: Option<PathBuf>,
    /// The caller's client certificate, as PEM
    #[arg(long, value_name = "FILE")]
    client_cert: Option<PathBuf>,
    /// Outside the pod: the cluster's keys, from `kubectl get --raw /openid/v1/jwks`
    #[arg(long, value_name = "FILE")]
    cluster_keys: Option<PathBuf>,
    /// For a call through the aggregator: its X-Remote-User. May be repeated
    #[arg(long, value_name = "NAME")]
    remote_user: Vec<HeaderValue>,
    /// Outside the pod: the cluster's front-proxy CA, as PEM
    #[arg(long, value_name = "FILE")]
    front_proxy_ca: Option<PathBuf>,
    /// The request's method [default: the one that the route takes]
    #[arg(long)]
    method: Option<Method>,
}

pub(super) fn run(args: &Args) -> Outcome {
    let config = ConfigFile::open(&args.config)?;
    let read = |path: &Option<PathBuf>| path.as_deref().map(read_input).transpose();
    let question = Question {
        path: &args.path,
        method: args.method.clone(),
        token: args
            .token_file
            .as_deref()
            .map(read_token)
            .transpose()?
            .filter(|token| !token.is_empty()),
        review: read(&args.review)?,
        client_certificate: read(&args.client_cert)?,
        remote_users: &args.remote_user,
        front_proxy_ca: read(&args.front_proxy_ca)?,
        cluster_keys: read(&args.cluster_keys)?,
    };
    let explanation = block_on(None, explain(&config, question))?;
    print(&explanation)?;
    Ok(explanation.passes())
}

fn read_token(path: &Path) -> Result<String, Failure> {
    // A token pasted where its file's name belongs must not come back in the error.
    if path.to_string_lossy().contains("eyJ") && !path.exists() {
        return Err(
            "--token-file takes the name of a file, not the token. Pipe the token to `--token-file -`".into(),
        );
    }
    let bytes = read_input(path)?;
    let text = webhook_auth_proxy_config::decode_text(&bytes).map_err(in_file(path))?;
    let token = ["Authorization:", "Bearer "]
        .iter()
        .fold(text.trim(), |text, prefix| {
            match text.split_at_checked(prefix.len()) {
                Some((start, rest)) if start.eq_ignore_ascii_case(prefix) => rest.trim_start(),
                _ => text,
            }
        });
    Ok(token.to_owned())
}

mod scenes;

use std::{fmt::Write, fs, path::Path};

use serde_json::{Value, json};
use tokio::signal::unix::{SignalKind, signal};
use webhook_auth_proxy_config::{LogFormat, LogLevel};

use self::scenes::{Credential, FORGED_HEADER, GROUP, SCENES, Scene};
use super::{Outcome, block_on, print};
use webhook_auth_proxy_sandbox::{
    Algorithm, Ca, Fallible, OidcIssuer, SigningKey, Webhook, review, webhook_claims,
};
use webhook_auth_proxy_sidecar::{ConfigFile, Server, files::causes, telemetry::log};

const ORIGIN: &str = "https://hook.demo.svc:443";
/// Real tokens last ten minutes, which is too short for someone who is trying things out.
const TOKEN_SECONDS: u64 = 24 * 3600;

/// Show calls passing and being refused, with no cluster and no files
#[derive(clap::Args)]
#[command(after_help = "Example:\n  webhook-auth-proxy demo --serve")]
pub(super) struct Args {
    /// Stay up afterwards, and print curl commands to try
    #[arg(long)]
    serve: bool,
}

pub(super) fn run(args: &Args) -> Outcome {
    block_on(None, async {
        play(args).await.map_err(|error| causes(&*error))
    })
}

async fn play(args: &Args) -> Fallible<bool> {
    let scratch = tempfile::Builder::new()
        .prefix("webhook-auth-proxy-demo-")
        .tempdir()?;
    let directory = scratch.path();
    let (ca, key) = (Ca::new("demo CA")?, SigningKey::new(Algorithm::RS256)?);
    let issuer = OidcIssuer::start(&ca, &[], &key).await?;
    let webhook = Webhook::start("127.0.0.1:0", None).await?;
    let body = review("apps", "Deployment").to_string();
    fs::write(directory.join("ca.crt"), ca.pem())?;
    fs::write(directory.join("review.json"), &body)?;
    ca.issue(&["127.0.0.1"])?.write(&directory.join("tls"))?;
    let front_proxy_ca = Ca::new("demo front-proxy CA")?;
    let front_proxy = front_proxy_ca.issue(&["front-proxy-client"])?;
    fs::write(directory.join("front-proxy-ca.crt"), front_proxy_ca.pem())?;
    front_proxy.write(&directory.join("front-proxy"))?;
    let config_file = directory.join("config.yaml");
    fs::write(
        &config_file,
        configuration(webhook.server.port, &issuer.url),
    )?;

    let proxy = Server::start(&config_file, ConfigFile::open(&config_file)?).await?;
    let address = proxy
        .addresses()
        .first()
        .ok_or("the proxy has no address")?;
    let origin = format!("https://{address}");
    let root = reqwest::Certificate::from_pem(ca.pem().as_bytes())?;
    let client = || {
        reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([root.clone()])
    };
    let identity = reqwest::Identity::from_pem((front_proxy.cert + &front_proxy.key).as_bytes())?;
    let (anyone, aggregator) = (client().build()?, client().identity(identity).build()?);
    print(format!(
        "The real proxy is at {origin}/validate, in front of a small webhook.\n"
    ))?;
    print("The CAs and the issuer are throwaway stand-ins for a cluster's.\n")?;

    let mut all_as_expected = true;
    let mut commands = String::new();
    for scene in SCENES {
        let client = if scene.has_certificate() {
            &aggregator
        } else {
            &anyone
        };
        let url = format!("{origin}{}", scene.path());
        let mut request = client
            .post(&url)
            .header("Content-Type", "application/json")
            .body(body.clone());
        if let Credential::Token {
            audience_path,
            group,
        } = scene.credential
        {
            let mut claims =
                webhook_claims(&issuer.url, &format!("{ORIGIN}{audience_path}"), group);
            claims["exp"] = json!(claims["iat"].as_u64().unwrap_or_default() + TOKEN_SECONDS);
            let token = key.sign(&claims)?;
            fs::write(directory.join(scene.name).with_extension("token"), &token)?;
            request = request.bearer_auth(token);
        }
        if let Some((name, value)) = scene.header {
            request = request.header(name, value);
        }
        all_as_expected &= show(&scene, request.send().await?, &webhook).await?;
        write!(
            commands,
            "\n# {}\n{}\n",
            scene.story,
            curl(&scene, directory, &url)
        )?;
    }

    if args.serve {
        let _log = log::init(LogFormat::Text, LogLevel::Debug)?;
        let config = config_file.display();
        print(format!(
            "\nTry them yourself. Edits to {config} apply at once, and Ctrl-C stops.\n{commands}"
        ))?;
        // The proxy would take SIGHUP as a request to reload, and outlive its terminal.
        let mut hangup = signal(SignalKind::hangup())?;
        tokio::select! {
            () = proxy.run() => {}
            _ = hangup.recv() => {}
        }
    }
    Ok(all_as_expected)
}

fn configuration(webhook_port: u16, issuer: &str) -> String {
    format!(
        "apiVersion: webhook-auth-proxy/v1
mode: enforce
listen: 127.0.0.1:0
tls: {{certFile: tls.crt, keyFile: tls.key}}
upstream: {{url: 'http://127.0.0.1:{webhook_port}'}}
origins: ['{ORIGIN}']
routes: [{{path: /validate}}]
issuers: [{{issuer: '{issuer}', caFile: ca.crt}}]
aggregator: {{group: {GROUP}, caFile: front-proxy-ca.crt, names: [front-proxy-client]}}
admin: {{listen: '127.0.0.1:0'}}
shutdown: {{delay: 0s}}
log: {{level: debug}}
"
    )
}

/// Prints what happened, and returns whether it is what should have.
async fn show(scene: &Scene, response: reqwest::Response, webhook: &Webhook) -> Fallible<bool> {
    let status = response.status().as_u16();
    let answer: Value = serde_json::from_slice(&response.bytes().await?)?;
    let mut text = format!("\n{}\n", scene.story);
    match answer["message"].as_str() {
        Some(message) => writeln!(text, "  refused with {status}: {message}")?,
        None => writeln!(text, "  accepted with {status}")?,
    }
    let seen = webhook.take_requests();
    writeln!(
        text,
        "  the webhook saw{}",
        if seen.is_empty() { " nothing" } else { ":" }
    )?;
    let headers = || seen.iter().flat_map(|request| request.headers());
    for (name, value) in headers().filter(|(name, _)| name.as_str().contains("auth")) {
        writeln!(text, "    {name}: {}", value.to_str()?)?;
    }
    print(text)?;
    let forgery_arrived = headers().any(|(_, value)| value == FORGED_HEADER.1);
    Ok(answer["reason"].as_str() == scene.refusal
        && seen.is_empty() == scene.refusal.is_some()
        && !forgery_arrived)
}

fn curl(scene: &Scene, directory: &Path, url: &str) -> String {
    let file = |name: &str| {
        format!(
            "'{}'",
            directory
                .join(name)
                .display()
                .to_string()
                .replace('\'', r"'\''")
        )
    };
    let mut command = format!(
        "curl -sS --noproxy '*' --cacert {} -H 'Content-Type: application/json'",
        file("ca.crt")
    );
    if matches!(scene.credential, Credential::Token { .. }) {
        command += &format!(
            " -H \"Authorization: Bearer $(cat {})\"",
            file(&format!("{}.token", scene.name))
        );
    }
    if scene.has_certificate() {
        command += &format!(
            " --cert {} --key {}",
            file("front-proxy.crt"),
            file("front-proxy.key")
        );
    }
    if let Some((name, value)) = scene.header {
        command += &format!(" -H '{name}: {value}'");
    }
    format!("{command} --data-binary @{} {url}", file("review.json"))
}

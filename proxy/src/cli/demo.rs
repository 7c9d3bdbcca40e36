use std::{fmt::Write, fs, path::Path};

use serde_json::{Value, json};
use webhook_auth_proxy_config::{LogFormat, LogLevel};

use super::{Outcome, block_on, print};
use webhook_auth_proxy_sandbox::{
    Algorithm, Ca, Fallible, OidcIssuer, SigningKey, Webhook, review, webhook_claims,
};
use webhook_auth_proxy_sidecar::{ConfigFile, Server, files::causes, telemetry::log};

const ORIGIN: &str = "https://hook.demo.svc:443";
const FORGED_HEADER: (&str, &str) = ("X-Webhook-Auth-Subject", "system:admin");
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

struct Scene {
    name: &'static str,
    story: &'static str,
    /// The audience's path and the attested group.
    token: Option<(&'static str, &'static str)>,
    forges_header: bool,
    refusal: Option<&'static str>,
}

const SCENES: [Scene; 5] = [
    Scene {
        name: "accepted",
        story: "The API server calls with its token",
        token: Some(("/validate", "*")),
        forges_header: false,
        refusal: None,
    },
    Scene {
        name: "no-token",
        story: "A pod calls with no token",
        token: None,
        forges_header: false,
        refusal: Some("missing_token"),
    },
    Scene {
        name: "wrong-audience",
        story: "A token for another hook is replayed",
        token: Some(("/other", "*")),
        forges_header: false,
        refusal: Some("wrong_audience"),
    },
    Scene {
        name: "wrong-group",
        story: "A token for the batch group carries a Deployment",
        token: Some(("/validate", "batch")),
        forges_header: false,
        refusal: Some("group_not_attested"),
    },
    Scene {
        name: "forged-header",
        story: "A caller with a token for apps adds a forged header that names another subject",
        token: Some(("/validate", "apps")),
        forges_header: true,
        refusal: None,
    },
];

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
    let config_file = directory.join("config.yaml");
    fs::write(
        &config_file,
        configuration(webhook.server.port, &issuer.url),
    )?;

    let proxy = Server::start(&config_file, ConfigFile::open(&config_file)?).await?;
    let url = format!(
        "https://{}/validate",
        proxy
            .addresses()
            .first()
            .ok_or("the proxy has no address")?
    );
    let roots = [reqwest::Certificate::from_pem(ca.pem().as_bytes())?];
    let client = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only(roots)
        .build()?;
    print(format!(
        "The real proxy is at {url}, in front of a small webhook.\n"
    ))?;
    print("The CA and the issuer are throwaway stand-ins for a cluster's.\n")?;

    let mut all_as_expected = true;
    let mut commands = String::new();
    for scene in SCENES {
        let mut request = client
            .post(&url)
            .header("Content-Type", "application/json")
            .body(body.clone());
        if let Some((path, group)) = scene.token {
            let mut claims = webhook_claims(&issuer.url, &format!("{ORIGIN}{path}"), group);
            claims["exp"] = json!(claims["iat"].as_u64().unwrap_or_default() + TOKEN_SECONDS);
            let token = key.sign(&claims)?;
            fs::write(directory.join(scene.name).with_extension("token"), &token)?;
            request = request.bearer_auth(token);
        }
        if scene.forges_header {
            request = request.header(FORGED_HEADER.0, FORGED_HEADER.1);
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
        proxy.run().await;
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
    if scene.token.is_some() {
        command += &format!(
            " -H \"Authorization: Bearer $(cat {})\"",
            file(&format!("{}.token", scene.name))
        );
    }
    if scene.forges_header {
        command += &format!(" -H '{}: {}'", FORGED_HEADER.0, FORGED_HEADER.1);
    }
    format!("{command} --data-binary @{} {url}", file("review.json"))
}

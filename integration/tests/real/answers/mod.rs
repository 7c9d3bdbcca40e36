//! Go's HTTP client makes the same of a webhook's answer through the proxy as it does directly,
//! but for the differences that the manual lists.

mod corpus;

use std::{collections::BTreeMap, process::Command};

use integration::*;

use Difference::{Accepts, Alters, Refuses};
use corpus::{Case, corpus};

/// What the proxy does to an answer, where that is not what a direct call does.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Difference {
    Refuses,
    Accepts,
    /// Both calls succeed, with another status or body.
    Alters,
}

/// Each has its phrase in docs/webhook.md, and the corpus's cases that show it.
const DIFFERENCES: &[(Difference, &str, &[&str])] = &[
    (
        Refuses,
        "a version other than HTTP/1.0 and HTTP/1.1",
        &["status: 1.2", "status: 2.0", "status: 0.9"],
    ),
    (
        Refuses,
        "a status code below 100",
        &["status: signed code", "status: 099"],
    ),
    (
        Refuses,
        "a control byte in the reason phrase",
        &["status: control byte in reason"],
    ),
    (
        Refuses,
        "more than 1,024 headers",
        &["large: 1,025 headers"],
    ),
    (
        Refuses,
        "a head of more than 256 KiB",
        &["large: value of 1 MiB"],
    ),
    (
        Refuses,
        "a header name of 64 KiB",
        &["large: name of 64 KiB"],
    ),
    (
        Refuses,
        "a folded or malformed trailer",
        &[
            "chunks: folded trailer",
            "chunks: trailer with space before colon",
        ],
    ),
    (
        Refuses,
        "Transfer-Encoding in an HTTP/1.0 answer",
        &[
            "whole: 1.0 in chunks",
            "whole: 1.0 that only announces chunks",
        ],
    ),
    (
        Alters,
        "a space before the colon of Content-Length or Transfer-Encoding",
        &[
            "length: short, space before colon",
            "encoding: space before colon",
        ],
    ),
    (
        Alters,
        "a switch of protocols",
        &["interim: 101 with an upgrade"],
    ),
    (
        Accepts,
        "an empty line before the status line",
        &["status: leading empty line"],
    ),
    (
        Accepts,
        "a malformed header line",
        &[
            "header: first one indented",
            "header: tab before colon",
            "header: empty name",
            "header: no colon",
            "header: bracket in name",
            "header: Latin-1 in name",
            "header: control byte in value",
            "header: DEL in value",
        ],
    ),
    (
        Accepts,
        "the same length twice",
        &["length: twice, spelled apart", "length: list"],
    ),
    (
        Accepts,
        "a bad length beside chunks",
        &[
            "encoding: with a bad length",
            "encoding: announces a length as trailer",
        ],
    ),
    (
        Accepts,
        "a Transfer-Encoding other than one chunked",
        &[
            "encoding: twice",
            "encoding: identity",
            "encoding: gzip, chunked",
            "encoding: chunked, gzip",
            "encoding: empty",
        ],
    ),
    (
        Accepts,
        "a padded chunk size",
        &["chunks: 17 digits", "chunks: space before extension"],
    ),
    (
        Accepts,
        "a chunk extension or trailer of more than 4 KiB",
        &["large: extension of 8 KiB", "large: trailer of 8 KiB"],
    ),
];

/// The status and the body, or why the call failed.
type Outcome = Result<(u64, String), String>;

/// Has Go's client fetch each of the corpus's answers from `origin`.
fn fetch(stage: &Stage, origin: &str, count: usize) -> Vec<Outcome> {
    // A subject for each, so that no call is sent on a connection that the server is about to close.
    let call = |index| {
        let account = json!({"serviceaccount": {"name": format!("case-{index}")}});
        let subject = format!("system:serviceaccount:kube-system:case-{index}");
        let token = stage.token(json!({"sub": subject, "kubernetes.io": account}));
        json!({"url": format!("{origin}/validate?case={index}"), "token": token})
    };
    let job = json!({
        "ca": stage.ca.pem(),
        "serverName": "hook.demo.svc",
        "body": review("apps", "Deployment").to_string(),
        "calls": (0..count).map(call).collect::<Value>(),
    });
    let printed = run(&mut Command::new("fetcher"), job.to_string()).succeeds();
    let results: Vec<Value> = serde_json::from_str(&printed).unwrap();
    assert_eq!(results.len(), count);
    results.iter().map(outcome).collect()
}

fn outcome(result: &Value) -> Outcome {
    assert_eq!(
        result["timedOut"], false,
        "a call hung: {}",
        result["error"]
    );
    let (status, body) = (
        result["status"].as_u64().unwrap(),
        result["body"].as_str().unwrap(),
    );
    match result["error"].as_str() {
        Some(error) => Err(error.into()),
        None if status == 502 && body.contains("upstream_unavailable") => {
            Err("the proxy's 502".into())
        }
        None => Ok((status, body.into())),
    }
}

fn difference(direct: &Outcome, proxied: &Outcome) -> Option<Difference> {
    match (direct, proxied) {
        (Ok(_), Err(_)) => Some(Refuses),
        (Err(_), Ok(_)) => Some(Accepts),
        (Ok(direct), Ok(proxied)) if direct != proxied => Some(Alters),
        _ => None,
    }
}

fn serving(cases: Vec<Case>) -> ScriptedWebhook {
    ScriptedWebhook::start(move |exchange| {
        let (_, index) = exchange.head.target.split_once("case=").unwrap();
        let (_, bytes) = &cases[index.parse::<usize>().unwrap()];
        exchange.body()?;
        exchange.write(bytes)?;
        exchange.close()
    })
}

#[test]
fn go_reads_every_answer_alike_through_the_proxy_but_for_the_listed_differences() {
    let (stage, cases) = (Stage::default(), corpus());
    let webhook = serving(cases.clone());
    let direct = fetch(&stage, &format!("http://{}", webhook.address), cases.len());
    let taken = direct.iter().flatten().count();
    assert!(
        taken > 100 && cases.len() - taken > 100,
        "the corpus must cover both sides: Go takes {taken}"
    );

    let proxy = stage.start(webhook.settings(json!({})));
    let proxied = fetch(&stage, &format!("https://{}", proxy.address()), cases.len());
    assert_eq!(
        webhook.heads().len(),
        2 * cases.len(),
        "each call arrives once"
    );

    let mut listed = BTreeMap::new();
    for (kind, _, names) in DIFFERENCES {
        listed.extend(names.iter().map(|name| (*name, *kind)));
    }
    let mut surprises = Vec::new();
    for (((name, _), direct), proxied) in cases.iter().zip(&direct).zip(&proxied) {
        let (expected, found) = (listed.remove(name.as_str()), difference(direct, proxied));
        if found != expected {
            let [direct, proxied] = [direct, proxied].map(|outcome| format!("{outcome:?}"));
            surprises.push(format!(
                "{name}: listed as {expected:?}, but {found:?}: directly {direct:.80}, proxied {proxied:.80}"
            ));
        }
    }
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
    assert!(listed.is_empty(), "not in the corpus: {listed:?}");
}

#[test]
fn the_manual_lists_each_difference() {
    // Line breaks, capitals and code marks are the manual's own affair.
    let words: Vec<_> = read("docs/webhook.md")
        .replace('`', "")
        .split_whitespace()
        .map(str::to_lowercase)
        .collect();
    for (_, phrase, _) in DIFFERENCES {
        assert_contains(&words.join(" "), &[&phrase.to_lowercase()]);
    }
}

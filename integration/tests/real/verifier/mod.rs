//! The same calls go to the binary and to the verifier that Kubernetes ships.
//! They may differ only as the table in docs/security.md says.

mod changes;
mod draft;

use std::{
    collections::{BTreeMap, BTreeSet},
    net::SocketAddr,
    process::Command,
};

use changes::{Change, changes};
use draft::{Draft, Keyring};
use integration::*;

/// Whether each would hand the review to the webhook.
#[derive(Debug, Clone, Copy, PartialEq)]
struct Verdicts {
    verifier: bool,
    proxy: bool,
}

impl Verdicts {
    fn both(accept: bool) -> Self {
        Self {
            verifier: accept,
            proxy: accept,
        }
    }

    fn agree(self) -> bool {
        self.verifier == self.proxy
    }
}

/// The rows of the table, by their first cell.
fn documented_differences() -> BTreeMap<String, Verdicts> {
    let accepts = |cell| match cell {
        "Accepts" => true,
        "Refuses" => false,
        _ => panic!("{cell:?} is no verdict"),
    };
    let page = read("docs/security.md");
    let (_, section) = page.split_once("## Beside Kubernetes' verifier").unwrap();
    let table = section
        .lines()
        .skip_while(|line| !line.starts_with("|---"))
        .skip(1);
    let mut rows = BTreeMap::new();
    for row in table.take_while(|line| line.starts_with('|')) {
        let cells: Vec<_> = row.split('|').map(str::trim).collect();
        rows.insert(
            cells[1].to_owned(),
            Verdicts {
                verifier: accepts(cells[2]),
                proxy: accepts(cells[3]),
            },
        );
    }
    rows
}

struct SideBySide {
    stage: Stage,
    keyring: Keyring,
    proxy: Proxy,
    verifier_address: SocketAddr,
    _verifier: Daemon,
}

impl SideBySide {
    fn start() -> Self {
        let (stage, keyring, port) = (Stage::default(), Keyring::new(), free_port());
        stage
            .issuer
            .answer_jwks_with(200.try_into().unwrap(), &keyring.jwks().to_string());
        let proxy = stage.start(json!({
            "routes": [{"path": "/validate", "binding": "validating", "subjects": [SUBJECT], "configurations": ["validating/demo"]}],
            "subresourceKinds": [{"subresource": "backup", "group": "storage.example", "kind": "Backup"}],
        }));
        let verifier_address = SocketAddr::from(([127, 0, 0, 1], port));
        let mut verifier = Command::new("verifier");
        verifier.current_dir(stage.files.path("")).args([
            format!("--listen={verifier_address}"),
            format!("--issuer={}", stage.issuer.url),
            format!("--audience={ORIGIN}/validate"),
        ]);
        let _verifier = Daemon::start(&mut verifier).listening_on(port);
        Self {
            stage,
            keyring,
            proxy,
            verifier_address,
            _verifier,
        }
    }

    /// A rightful call by the aggregated server of `apps`.
    fn draft(&self, algorithm: Algorithm) -> Draft {
        Draft::new(algorithm, self.stage.claims("/validate", "apps"))
    }

    fn judge(&self, mut draft: Draft, changes: &[&Change]) -> Verdicts {
        for change in changes {
            (change.apply)(&mut draft);
        }
        let call = draft.call(&self.keyring);
        let answer = self
            .proxy
            .client
            .try_connect(self.verifier_address)
            .unwrap()
            .send(&call);
        let verifier = answer.status == 200 && answer.json()["response"]["allowed"] == true;

        let proxy = self.proxy.send(&call).status == 200;
        assert_eq!(self.stage.webhook.take_requests().len(), usize::from(proxy));
        Verdicts { verifier, proxy }
    }
}

#[test]
fn both_take_all_twelve_algorithms_and_neither_a_forged_signature() {
    let sides = SideBySide::start();
    for algorithm in Algorithm::ALL {
        let draft = sides.draft(algorithm);
        assert_eq!(
            sides.judge(draft.clone(), &[]),
            Verdicts::both(true),
            "{algorithm:?}"
        );
        let forged = Draft {
            is_forged: true,
            ..draft.clone()
        };
        assert_eq!(
            sides.judge(forged, &[]),
            Verdicts::both(false),
            "{algorithm:?}"
        );

        // Such a key has no `alg`, which only an ML-DSA key needs.
        let bare = Draft {
            key_variant: "bare",
            ..draft
        };
        assert_eq!(
            sides.judge(bare.clone(), &[]),
            Verdicts::both(true),
            "{algorithm:?}"
        );
        for other in Algorithm::ALL.map(Algorithm::name) {
            let mislabelled = Draft {
                header: json!({"alg": other}),
                ..bare.clone()
            };
            let expected = Verdicts::both(other == algorithm.name());
            assert_eq!(
                sides.judge(mislabelled, &[]),
                expected,
                "{algorithm:?} as {other}"
            );
        }
    }
}

#[test]
fn the_documented_differences_are_exactly_those_that_show() {
    let (sides, documented) = (SideBySide::start(), documented_differences());
    let (mut shown, mut wrong) = (BTreeSet::new(), Vec::new());
    for change in changes() {
        let expected = match change.expected {
            changes::Expected::Both(accept) => Some(Verdicts::both(accept)),
            changes::Expected::Difference(row) => {
                shown.insert(row.to_owned());
                documented.get(row).copied().filter(|row| !row.agree())
            }
        };
        let verdicts = sides.judge(sides.draft(Algorithm::RS256), &[&change]);
        if Some(verdicts) != expected {
            wrong.push(format!(
                "{}: {verdicts:?}, but expected {expected:?}",
                change.name
            ));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!(shown, documented.into_keys().collect());
}

/// SplitMix64, so that a seed gives the same calls for good.
struct Random(u64);

impl Random {
    fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        self.0 = self.0.wrapping_add(0x9E37_79B9_7F4A_7C15);
        let mut bits = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xBF58_476D_1CE4_E5B9);
        bits = (bits ^ (bits >> 27)).wrapping_mul(0x94D0_49BB_1331_11EB);
        &choices[((bits ^ (bits >> 31)) % choices.len() as u64) as usize]
    }

    /// Any algorithm and groups, and a review whose parts need not belong together.
    fn draft(&mut self, sides: &SideBySide) -> Draft {
        let mut draft = sides.draft(*self.pick(&Algorithm::ALL));
        draft.attest(
            self.pick(&[
                json!(["apps"]),
                json!(["*"]),
                json!(["apps", "policy"]),
                json!(["batch", "apps"]),
            ])
            .clone(),
        );
        let group = *self.pick(&["apps", "apps", "apps", "policy", ""]);
        let resource = self.pick(&["deployments", "pods", "serviceaccounts"]);
        let subresource = self.pick(&["", "scale", "scale", "eviction", "token"]);
        let version = self.pick(&["v1", "v1", "v1", "v2", ""]);
        let (kind_group, kind) = *self.pick(&[
            (group, "Deployment"),
            (group, "Scale"),
            ("autoscaling", "Scale"),
            ("policy", "Eviction"),
            ("authentication.k8s.io", "TokenRequest"),
        ]);
        draft.about(
            [group, "v1", resource, subresource],
            [kind_group, version, kind],
        );
        draft
    }
}

#[test]
fn random_calls_differ_only_through_a_documented_difference() {
    const CALLS: usize = 1500;
    let seed = std::env::var("SEED").map_or(6060, |seed| seed.parse().unwrap());
    let (sides, documented) = (SideBySide::start(), documented_differences());
    let (mut random, changes) = (Random(seed), changes());
    let (mut accepted, mut refused) = (0, 0);
    for index in 0..CALLS {
        let draft = random.draft(&sides);
        let count = *random.pick(&[0, 1, 2, 3]);
        let mut chosen: Vec<_> = (0..count).map(|_| random.pick(&changes)).collect();
        let names: Vec<_> = chosen.iter().map(|change| &change.name).collect();
        let case = format!("call {index} of seed {seed}: {names:?} on {draft:?}");

        let mut verdicts = sides.judge(draft.clone(), &chosen);
        if !verdicts.agree() {
            let mut rows = chosen.iter().filter_map(|change| change.row());
            let is_listed = rows.any(|row| documented.get(row) == Some(&verdicts));
            assert!(is_listed, "{verdicts:?} in {case}");
            // A listed difference must not hide another.
            chosen.retain(|change| change.row().is_none());
            verdicts = sides.judge(draft, &chosen);
            assert!(
                verdicts.agree(),
                "{verdicts:?} without the listed changes in {case}"
            );
        }
        accepted += usize::from(verdicts.proxy);
        refused += usize::from(!verdicts.proxy);
    }
    println!("both accepted {accepted} calls and refused {refused}");
    assert!(
        accepted.min(refused) > CALLS / 10,
        "the calls must cover both sides"
    );
}

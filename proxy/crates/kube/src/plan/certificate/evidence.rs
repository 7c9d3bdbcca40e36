//! Chooses the Secret that has the webhook's certificate, and says on what grounds.

use std::{collections::BTreeSet, path::Path};

use serde_json::Value;

use super::{
    clue::{Candidate, Clue},
    error::CertificateError,
    flags::{self, Part, Words},
};
use crate::{
    cluster::{Grant, Rights, Secret, SecretMount, mounted_secrets, serving_secret_of},
    diagnostic::Problem,
    manifest::{CommandLine, Flag, Object},
    plan::{
        edits::{Change, Injection},
        target::Target,
    },
};

pub(super) fn choose(
    target: &Target<'_>,
    injection: &mut Injection,
) -> Result<String, CertificateError> {
    let search = Search::new(target);
    let mut candidates = search.candidates();
    candidates.sort_by_cached_key(Candidate::rank);
    let Some(best) = candidates.pop() else {
        return Err(search.why_none());
    };
    let (name, grounds) = (best.name, best.grounds());
    if best.clues.iter().all(Clue::is_a_mount)
        && flags::reading(target, name).is_empty()
        && let Some(flag) = search.reads_from_elsewhere()
    {
        return Err(CertificateError::OutsideSecret {
            value: flag.value.clone(),
            secret: name.to_owned(),
        });
    }
    let tied = candidates
        .iter()
        .filter(|other| other.rank() == best.rank());
    let names: BTreeSet<_> = tied.chain([&best]).map(|one| one.name.to_owned()).collect();
    if names.len() > 1 {
        return Err(CertificateError::SeveralSecrets { names });
    }

    let rival_proofs = candidates.iter().map(Candidate::proofs).max();
    let is_proof = best.proofs() > rival_proofs.unwrap_or(0);
    injection.changes.push(Change::Grounds {
        secret: name.to_owned(),
        clues: grounds,
        is_proof,
    });
    if !(is_proof || (candidates.is_empty() && search.is_needed_for_tls(&best))) {
        target.note(
            injection,
            Problem::SecretGuessed {
                secret: name.to_owned(),
            },
        );
    }
    Ok(name.to_owned())
}

pub(super) fn secret<'s, 'a: 's>(name: &'s str, target: &Target<'a>) -> Secret<'s> {
    let cluster = target.cluster;
    cluster.secrets().named(
        name,
        target.namespace.as_deref(),
        &target.workload.services,
        &cluster.objects,
    )
}

/// Whether one of a certificate's names is for this host.
pub(super) fn covers_any(names: &[String], host: &str) -> bool {
    names.iter().any(|name| covers(name, host))
}

fn covers(name: &str, host: &str) -> bool {
    match name.strip_prefix("*.") {
        Some(domain) => host.split_once('.').is_some_and(|(_, rest)| rest == domain),
        None => name.eq_ignore_ascii_case(host),
    }
}

struct Search<'s, 'a> {
    target: &'s Target<'a>,
    rights: Rights<'a>,
    mounts: Vec<SecretMount<'a>>,
    /// The names that the API server may check the certificate for.
    hosts: BTreeSet<String>,
    /// Of whatever runs once, and may make certificates: Jobs and init containers.
    setup: Vec<(&'a Value, CommandLine<'a>)>,
}

impl<'s, 'a> Search<'s, 'a> {
    fn new(target: &'s Target<'a>) -> Self {
        let mut hosts: BTreeSet<_> = target.all_hooks().map(|hook| hook.host().into()).collect();
        if let (true, Some(namespace)) = (hosts.is_empty(), &target.namespace) {
            let services = target.service_ports().map(|(service, _)| service.name());
            hosts.extend(services.map(|name| format!("{name}.{namespace}.svc")));
        }
        // A Job that does not speak of the host gives no clue.
        let (secrets, namespace) = (target.cluster.secrets(), target.namespace.as_deref());
        let jobs = hosts
            .iter()
            .flat_map(|host| secrets.jobs_naming(host, namespace));
        let early = target.pod.spec["initContainers"].items().iter();
        let setup = jobs
            .chain(early.map(|one| (target.pod.owner, CommandLine::of(one))))
            .collect();
        Self {
            target,
            rights: target.rights(),
            mounts: mounted_secrets(&target.pod, target.container),
            hosts,
            setup,
        }
    }

    fn candidates(&self) -> Vec<Candidate<'_>> {
        let (target, namespace) = (self.target, self.target.namespace.as_deref());
        let setup = self.setup.iter().map(|(_, line)| line);
        let flags = setup
            .chain([&target.command_line])
            .flat_map(|line| &line.flags);

        let mut names: BTreeSet<&str> = self.mounts.iter().map(|mount| mount.name).collect();
        names.extend(
            self.hosts
                .iter()
                .flat_map(|host| target.cluster.secrets().for_host(host, namespace)),
        );
        names.extend(
            target
                .workload
                .services
                .iter()
                .filter_map(|one| serving_secret_of(one)),
        );
        names.extend(flags.filter_map(secret_named_by));
        names.extend(self.rights.named_objects());
        if ["update", "patch"]
            .iter()
            .any(|verb| self.rights.may(verb, "secrets", Some("")).is_some())
        {
            names.extend(target.cluster.secrets().unclaimed(namespace));
            names.extend(
                target
                    .command_line
                    .flags
                    .iter()
                    .map(|flag| flag.value.as_str()),
            );
        }
        names.remove("");

        let candidate = |name| {
            let secret = secret(name, target);
            let mut clues = self.clues_in_content(&secret);
            clues.extend(self.clues_in_use(&secret));
            clues.sort_by(|one, other| other.cmp(one));
            (!clues.is_empty()).then_some(Candidate { name, clues })
        };
        names.into_iter().filter_map(candidate).collect()
    }

    /// From what it holds, or will hold.
    fn clues_in_content(&self, secret: &Secret<'_>) -> Vec<Clue> {
        let mut clues = Vec::new();
        let held = secret.dns_names();
        if let Some(host) = self.host_among(held.iter().map(String::as_str)) {
            clues.push(Clue::LeafForHost(host.to_owned()));
            let mut hooks = self.target.hooks.iter();
            if hooks.any(|hook| secret.fits_bundle(hook.bundle())) {
                clues.push(Clue::FitsBundle);
            }
        }
        if let Some(certificate) = secret.certificate.filter(|one| self.is_for_a_host(one)) {
            clues.push(Clue::IssuedForHostBy(certificate.title()));
            let is_the_source = |owner: &Value| {
                let from =
                    owner["metadata"]["annotations"]["cert-manager.io/inject-ca-from"].text();
                from.rsplit('/').next() == Some(certificate.name())
            };
            if self
                .target
                .hooks
                .iter()
                .any(|hook| is_the_source(hook.owner))
            {
                clues.push(Clue::GivesBundle(certificate.title()));
            }
        }
        let is_called = |service: &&Value| {
            let prefix = format!("{}.", service.name());
            self.hosts.iter().any(|host| host.starts_with(&prefix))
        };
        let generator = self.setup.iter().find(|(_, line)| {
            let values = line.flags.iter().flat_map(|flag| flag.value.split(','));
            let mut named = line.flags.iter().filter_map(secret_named_by);
            named.any(|name| name == secret.name) && self.host_among(values).is_some()
        });
        let generator = generator.map(|(owner, _)| *owner);
        let issuer = secret.service.filter(is_called).or(generator);
        clues.extend(issuer.map(|issuer| Clue::IssuedForHostBy(issuer.title())));
        clues
    }

    /// From what the webhook does with it.
    fn clues_in_use(&self, secret: &Secret<'_>) -> Vec<Clue> {
        let mut clues = Vec::from_iter(self.mount_clue(secret));
        if self.is_for_something_else(secret) {
            return clues;
        }
        let (flags, name) = (&self.target.command_line.flags, Words::of(secret.name));
        let reads_it = |flag: &&Flag<'_>| {
            flags::part(flag) == Some(Part::Certificate) && self.leads_into(flag, secret.name)
        };
        let reader = flags.iter().find(reads_it);
        clues.extend(reader.map(|flag| Clue::ReadBy(flag.name.into())));

        let naming = flags
            .iter()
            .filter(|flag| secret_named_by(flag) == Some(secret.name));
        let naming = naming.filter_map(|flag| {
            let words = Words::of_flag(flag);
            let is_tls = words.are_about_tls() || name.are_about_tls();
            if is_tls && words.are_about_the_webhook() {
                Some(Clue::NamedAsTheWebhooksBy(flag.name.into()))
            } else {
                is_tls.then(|| Clue::NamedBy(flag.name.into()))
            }
        });
        clues.extend(naming.max());

        if name.are_about_tls() && !name.are_about_something_else() {
            clues.extend(self.clues_in_rights(secret));
        }
        clues
    }

    fn clues_in_rights(&self, secret: &Secret<'_>) -> Vec<Clue> {
        let grants =
            ["update", "patch"].map(|verb| self.rights.may(verb, "secrets", Some(secret.name)));
        let mut clues = match grants.into_iter().max().flatten() {
            Some(Grant::ByName) => vec![Clue::WritableByName],
            Some(Grant::AnyName) if secret.is_placeholder() && !self.is_anothers(secret) => {
                vec![Clue::WritablePlaceholder]
            }
            _ => return Vec::new(),
        };
        let stem = secret.name.rsplit_once('-').map(|(stem, _)| stem);
        if self.hosts.iter().any(|host| host.split('.').next() == stem) {
            clues.push(Clue::NamedAfterService);
        }
        clues
    }

    fn mount_clue(&self, secret: &Secret<'_>) -> Option<Clue> {
        let mount = self.mounts.iter().find(|mount| mount.name == secret.name)?;
        let words = Words::of(&format!("{} {}", mount.name, mount.directory));
        let is_made = secret.object.is_some() || secret.filled_by().is_some();
        if words.are_about_something_else() && mount.is_optional && !is_made {
            // A feature that is off, such as TLS between replicas.
            return None;
        }
        if !words.are_about_tls() {
            let read = flags::reading(self.target, secret.name);
            let is_a_setting = |(flag, _): &(&Flag<'_>, String)| flags::part(flag).is_none();
            return (read.is_empty() || !read.iter().all(is_a_setting)).then_some(Clue::Mounted);
        }
        Some(
            if words.are_about_something_else() || self.is_for_something_else(secret) {
                Clue::Mounted
            } else if words.are_about_the_webhook() {
                Clue::MountedForTheWebhook
            } else {
                Clue::MountedForTls
            },
        )
    }

    /// Whether the input shows a certificate in it, and that is not for the webhook's name.
    fn is_for_something_else(&self, secret: &Secret<'_>) -> bool {
        let held = secret.dns_names();
        match secret.certificate {
            Some(certificate) => !self.is_for_a_host(certificate),
            None => !held.is_empty() && self.host_among(held.iter().map(String::as_str)).is_none(),
        }
    }

    /// Whether another workload mounts or names it.
    fn is_anothers(&self, secret: &Secret<'_>) -> bool {
        let mut naming = self
            .target
            .cluster
            .secrets()
            .workloads_naming(secret.name, self.target.namespace.as_deref());
        naming.any(|other| !std::ptr::eq(other, self.target.pod.owner))
    }

    /// Whether the webhook cannot start without it, and mounts it under a name that speaks of TLS.
    fn is_needed_for_tls(&self, candidate: &Candidate<'_>) -> bool {
        let mut mounts = self.mounts.iter();
        mounts.any(|mount| mount.name == candidate.name && !mount.is_optional)
            && candidate.clues.first() >= Some(&Clue::MountedForTls)
    }

    fn is_for_a_host(&self, certificate: &Value) -> bool {
        let names = certificate["spec"]["dnsNames"].items().iter();
        self.host_among(names.map(Object::text)).is_some()
    }

    fn host_among<'n>(&self, mut names: impl Iterator<Item = &'n str>) -> Option<&str> {
        let host = names.find_map(|name| self.hosts.iter().find(|host| covers(name, host)));
        host.map(String::as_str)
    }

    fn leads_into(&self, flag: &Flag<'_>, secret: &str) -> bool {
        let path = Path::new(&flag.value);
        let mut mounts = self.mounts.iter().filter(|mount| mount.name == secret);
        flags::secret_at(self.target, path).is_some_and(|file| file.name == secret)
            || mounts.any(|mount| Path::new(mount.directory) == path)
    }

    /// A flag that says that the certificate is in a place that no Secret fills.
    fn reads_from_elsewhere(&self) -> Option<&Flag<'a>> {
        self.target.command_line.flags.iter().find(|flag| {
            let mut directories = self.mounts.iter().map(|mount| Path::new(mount.directory));
            let path = Path::new(&flag.value);
            flags::part(flag) == Some(Part::Certificate)
                && path.is_absolute()
                && !directories
                    .any(|mounted| path.starts_with(mounted) || mounted.starts_with(path))
        })
    }

    fn why_none(&self) -> CertificateError {
        if self.rights.may("create", "secrets", Some("")) == Some(Grant::AnyName) {
            return CertificateError::MadeAtRunTime;
        }
        match self.reads_from_elsewhere() {
            Some(flag) => CertificateError::NotFromOneSecret {
                path: flag.value.clone().into(),
            },
            None => CertificateError::InMemory,
        }
    }
}

/// The value of a flag such as `--webhook-secret-name`, unless that is for a CA or a client.
fn secret_named_by<'f>(flag: &'f Flag<'_>) -> Option<&'f str> {
    let words = Words::of_flag(flag);
    let is_a_name = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || "-.".contains(c);
    let names_one = words.has_any(&["secret"])
        && !words.has_any(&["namespace", "key"])
        && !words.are_about_something_else()
        && !matches!(flag.value.as_str(), "" | "true" | "false")
        && flag.value.chars().all(is_a_name);
    names_one.then_some(&flag.value)
}

//! A container's settings, whether they are `--flag=value`, `--flag value` or environment variables.

use serde_json::Value;

use super::object::Object;

pub(crate) struct CommandLine<'a> {
    pub flags: Vec<Flag<'a>>,
    /// Flags cannot be read from it or added to it: it runs through a shell, or ends its flags with `--`.
    pub is_opaque: bool,
}

pub(crate) struct Flag<'a> {
    /// Without dashes.
    pub name: &'a str,
    /// With `$(VARIABLES)` filled in where the manifest has their values.
    pub value: String,
    pub place: Place,
    /// It has a variable that stands for the pod's own address.
    pub has_pod_address: bool,
}

/// The string that holds a flag's value: a JSON pointer from the container, and what comes before the value in it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Place {
    pub pointer: String,
    pub prefix: String,
}

impl<'a> CommandLine<'a> {
    pub(crate) fn of(container: &'a Value) -> Self {
        let variables = container["env"].items().iter().enumerate();
        let variables: Vec<_> = variables
            .filter_map(|(index, entry)| {
                Some((index, entry["name"].text(), entry["value"].as_str()?))
            })
            .collect();
        let addresses = container["env"]
            .items()
            .iter()
            .filter(|entry| entry["valueFrom"]["fieldRef"]["fieldPath"] == "status.podIP");
        let addresses: Vec<_> = addresses
            .map(|entry| format!("$({})", entry["name"].text()))
            .collect();
        let flag = |name, value: &str, pointer, prefix| {
            let value = variables
                .iter()
                .fold(value.to_owned(), |text, (_, name, value)| {
                    text.replace(&format!("$({name})"), value)
                });
            Flag {
                name,
                has_pod_address: addresses.iter().any(|variable| value.contains(variable)),
                value,
                place: Place { pointer, prefix },
            }
        };
        let words_of = |list: &'static str| {
            container[list]
                .items()
                .iter()
                .enumerate()
                .map(move |(index, word)| (format!("/{list}/{index}"), word.text()))
        };
        let words: Vec<_> = words_of("command").chain(words_of("args")).collect();

        let mut flags = Vec::new();
        for (index, (pointer, word)) in words
            .iter()
            .enumerate()
            .filter(|(_, (_, word))| word.starts_with('-'))
        {
            let (head, next) = (
                word.split_once('='),
                words
                    .get(index + 1)
                    .filter(|(_, next)| !next.starts_with('-')),
            );
            flags.push(match (head, next) {
                (Some((name, value)), _) => flag(
                    name.trim_start_matches('-'),
                    value,
                    pointer.clone(),
                    format!("{name}="),
                ),
                (None, Some((pointer, value))) => flag(
                    word.trim_start_matches('-'),
                    value,
                    pointer.clone(),
                    String::new(),
                ),
                (None, None) => flag(
                    word.trim_start_matches('-'),
                    "true",
                    pointer.clone(),
                    format!("{word}="),
                ),
            });
        }
        flags.extend(variables.iter().map(|(index, name, value)| {
            flag(name, value, format!("/env/{index}/value"), String::new())
        }));

        let is_shell = |word: &str| {
            matches!(
                word.rsplit('/').next(),
                Some("sh" | "bash" | "ash" | "dash")
            )
        };
        let runs_a_script = words
            .windows(2)
            .any(|pair| is_shell(pair[0].1) && pair[1].1.starts_with('-'));
        // The `--` after an init such as tini comes before the program, and does no harm.
        let ends_its_flags = words.iter().skip(2).any(|(_, word)| *word == "--");
        Self {
            flags,
            is_opaque: runs_a_script || ends_its_flags,
        }
    }

    /// `name` may have its dashes.
    pub(crate) fn all(&self, name: &str) -> impl Iterator<Item = &Flag<'a>> {
        self.flags
            .iter()
            .filter(move |flag| flag.name == name.trim_start_matches('-'))
    }

    pub(crate) fn value(&self, name: &str) -> Option<&str> {
        self.all(name)
            .last()
            .map(|flag| flag.value.as_str())
            .filter(|value| !value.is_empty())
    }

    pub(crate) fn mentions_port(&self, port: u16) -> bool {
        self.flags.iter().any(|flag| flag.port() == Some(port))
    }
}

impl Flag<'_> {
    /// From `8443`, `:8443` or `https://0.0.0.0:8443`.
    pub(crate) fn port(&self) -> Option<u16> {
        self.value
            .trim_end_matches('/')
            .rsplit(':')
            .next()?
            .parse()
            .ok()
    }

    /// The host of such an address, if the value is one.
    pub(crate) fn host(&self) -> Option<&str> {
        let address = self
            .value
            .split_once("://")
            .map_or(self.value.as_str(), |(_, address)| address);
        self.port()
            .and(address.rsplit_once(':'))
            .map(|(host, _)| host)
    }

    /// Whether it says to listen on this port of every address.
    pub(crate) fn is_wildcard_on(&self, port: u16) -> bool {
        self.port() == Some(port) && self.host().is_some_and(is_wildcard)
    }

    /// Whether it says to listen on this port of the pod's address, and so not on loopback. A URL says where to call.
    pub(crate) fn is_on_pod_address(&self, port: u16) -> bool {
        let is_for_others = ["advertise", "url", "peer"]
            .iter()
            .any(|word| self.words().contains(word));
        self.has_pod_address && self.port() == Some(port) && !is_for_others
    }

    /// For a flag that has a host alone: whether that is one which other pods reach.
    pub(crate) fn is_public_host(&self) -> bool {
        self.has_pod_address || (!self.value.is_empty() && is_wildcard(&self.value))
    }

    /// `--clientCAFile` and `CLIENT_CA_FILE` both give `client ca file`.
    pub(crate) fn words(&self) -> String {
        let chars: Vec<char> = self.name.chars().collect();
        let mut words = String::new();
        for (index, &c) in chars.iter().enumerate() {
            let (before, after) = (
                index.checked_sub(1).map(|before| chars[before]),
                chars.get(index + 1),
            );
            let ends_acronym = before.is_some_and(char::is_uppercase)
                && after.is_some_and(|after| after.is_lowercase());
            if c.is_uppercase() && (before.is_some_and(char::is_lowercase) || ends_acronym) {
                words.push(' ');
            }
            words.push(if c.is_alphanumeric() {
                c.to_ascii_lowercase()
            } else {
                ' '
            });
        }
        words
    }
}

fn is_wildcard(host: &str) -> bool {
    matches!(host, "" | "0.0.0.0" | "::" | "[::]")
}

//! What `explain` prints.

use std::fmt;

use http::{HeaderName, HeaderValue};
use webhook_auth_proxy_auth::{Check, Reason, Refusal};
use webhook_auth_proxy_status::clip;

pub(crate) struct Explanation {
    pub(super) passed: Vec<Check>,
    /// The name that a credential proved, also if the call is then refused.
    pub(super) caller: Option<String>,
    pub(super) verdict: Result<IdentityHeaders, Refusal>,
    pub(super) notes: Vec<String>,
}

pub(super) struct IdentityHeaders(Vec<(String, String)>);

impl IdentityHeaders {
    pub(super) fn of<'a>(headers: impl Iterator<Item = (&'a HeaderName, &'a HeaderValue)>) -> Self {
        let headers = headers.map(|(name, value)| {
            (
                name.to_string(),
                value.to_str().unwrap_or_default().to_owned(),
            )
        });
        Self(headers.collect())
    }
}

impl Explanation {
    pub(crate) fn passes(&self) -> bool {
        self.verdict.is_ok()
    }
}

impl fmt::Display for Explanation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for check in &self.passed {
            write_check(f, "ok", check.name, &check.expected, &check.received)?;
        }
        if let Err(refusal) = &self.verdict {
            write_check(
                f,
                "FAIL",
                refusal.reason.check(),
                &refusal.expected,
                &refusal.received,
            )?;
        }
        writeln!(f)?;
        if let Some(caller) = &self.caller {
            writeln!(f, "caller: {}", clip(caller))?;
        }
        match &self.verdict {
            Ok(IdentityHeaders(headers)) => {
                writeln!(
                    f,
                    "the call would pass, and the webhook would get these headers:"
                )?;
                for (name, value) in headers {
                    writeln!(f, "  {name}: {value}")?;
                }
            }
            Err(Refusal { reason, .. }) => {
                writeln!(f, "refused: {reason} ({})", reason.status().as_u16())?;
                writeln!(f, "rule: {}\nfix: {}", reason.rule(), reason.fix())?;
            }
        }
        self.notes
            .iter()
            .try_for_each(|note| writeln!(f, "\n{note}"))
    }
}

fn write_check(
    f: &mut fmt::Formatter<'_>,
    mark: &str,
    name: &str,
    expected: &str,
    received: &str,
) -> fmt::Result {
    let widths = Reason::ALL.iter().map(|reason| reason.check().len());
    let width = widths.max().unwrap_or_default();
    writeln!(f, "{mark:<4}  {name:<width$}  expected  {}", clip(expected))?;
    if expected != received {
        writeln!(f, "{:<4}  {:<width$}  received  {}", "", "", clip(received))?;
    }
    Ok(())
}

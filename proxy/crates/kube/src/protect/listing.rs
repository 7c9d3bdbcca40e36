//! The cluster's webhooks, and what `protect` would do for each.

use std::{collections::BTreeMap, time::Duration};

use super::{error::Error, preflight::prepare, session::Session};
use crate::{
    cluster::Cluster,
    diagnose::{Reach, examine},
    diagnostic::State,
    live::{Client, Survey},
    manifest::{Object, ObjectRef},
    render::Summary,
    settings::Options,
};

pub struct Prospect {
    pub workload: ObjectRef,
    /// The worst of its hooks'.
    pub state: State,
    pub plan: Result<Summary, Error>,
}

/// Also returns the hooks that lead to no workload, and what could not be read.
pub fn prospects(
    client: &Client,
    options: &Options,
) -> Result<(Vec<Prospect>, Vec<String>), Error> {
    let facts = client.gather(None)?;
    let cluster = Cluster::of(&facts);
    let (report, mut states, mut elsewhere) = (
        examine(&cluster, Duration::ZERO),
        BTreeMap::new(),
        facts.not_seen.clone(),
    );
    for hook in cluster.hooks.iter().filter(|hook| hook.binding.is_some()) {
        if Reach::of_hook(hook, &cluster).workloads().is_empty() {
            elsewhere.push(format!("{} leads to no workload here", hook.title()));
        }
    }
    for workload in &cluster.workloads {
        let rows = report
            .webhooks
            .iter()
            .filter(|row| row.workloads.contains(&workload.title()));
        states.extend(
            rows.map(|row| row.state)
                .max()
                .map(|state| (workload.object().reference(), state)),
        );
    }
    let (mut survey, mut found) = (Survey::new(client, "default")?, Vec::new());
    for (workload, state) in states {
        survey.move_to(workload.namespace.as_deref().unwrap_or_default());
        let mut session = Session::new(survey, workload.clone(), Duration::ZERO, |_| {});
        let plan = prepare(&mut session, options).map(|(desired, _)| desired.summary);
        found.push(Prospect {
            workload,
            state,
            plan,
        });
        survey = session.survey;
    }
    Ok((found, elsewhere))
}

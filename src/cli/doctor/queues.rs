//! Whether each queue can be read, and whether one is in use that the policy does not name.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::Findings;
use crate::cli::state::View;
use crate::model::Board;
use crate::policy::Policy;
use crate::queue::{self, At};

pub async fn check(findings: &mut Findings, view: &View, policy: &Arc<Policy>) {
    let cwds =
        view.memory.sessions.values().filter(|it| it.is_live()).map(|it| it.seen.cwd.as_path());
    for kind in queue::KINDS
        .into_iter()
        .filter(|&kind| policy.settings.queues.iter().all(|it| it.kind != kind))
    {
        let mut places = cwds.clone().map(Some).chain([None]);
        if let Some(trace) = places.find_map(|cwd| queue::of(kind).trace(&policy.home, cwd)) {
            let detail = format!(
                "{kind} is in use ({}), and its workers are not looked after",
                trace.display()
            );
            findings.warn(
                "queue",
                detail,
                format!("add a [[queue]] with kind = \"{kind}\" to the policy"),
            );
        }
    }
    for site in queue::sites(policy, cwds) {
        let (own, policy) = (site.clone(), policy.clone());
        let read = tokio::task::spawn_blocking(move || {
            let at = At::of(&own, &policy)?;
            let workers: BTreeSet<_> =
                at.system().ties(at).into_iter().map(|tie| tie.worker).collect();
            at.system()
                .read(at, &workers, &Board::default())
                .err()
                .map(|error| policy.redactor.excerpt(&format!("{error:#}")))
        });
        match read.await.unwrap_or_else(|error| Some(error.to_string())) {
            None => findings.ok("queue", format!("{site} can be read")),
            Some(error) => findings.fail(
                "queue",
                format!("{site} is unknown: {error}"),
                "run that command by hand, and check `command` in the policy and the PATH; until it works nobody is woken",
            ),
        }
    }
}

//! Whether each queue can be read, and whether one is in use that the policy does not name.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::{Finding, fail, ok, warn};
use crate::cli::look::Look;
use crate::model::QueueSnapshot;
use crate::policy::Policy;
use crate::queue::{self, Client};

const FIX: &str = "run that command by hand, and check `command` in the policy and the PATH; until it works nobody is woken";

pub async fn check(view: &Look, policy: &Arc<Policy>) -> Vec<Finding> {
    let (cwds, mut found) = (view.sessions.iter().map(|it| it.cwd.as_path()), Vec::new());
    let is_unnamed = |kind: &_| policy.settings.queues.iter().all(|it| it.kind != *kind);
    for kind in queue::KINDS.into_iter().filter(is_unnamed) {
        let mut places = cwds.clone().map(Some).chain([None]);
        if let Some(trace) = places.find_map(|cwd| queue::of(kind).trace(&policy.home, cwd)) {
            let trace = trace.display();
            let detail =
                format!("{kind} is in use ({trace}), and its workers are not looked after");
            let fix = format!("add a [[queue]] with kind = \"{kind}\" to the policy");
            found.push(warn(detail, fix));
        }
    }
    for queue_id in queue::queue_ids(policy, cwds) {
        let (own, policy) = (queue_id.clone(), policy.clone());
        let read = tokio::task::spawn_blocking(move || {
            let at = Client::of(&own, &policy)?;
            let workers =
                BTreeSet::from_iter(at.system().links(at).into_iter().map(|it| it.worker));
            let error = at.system().read(at, &workers, &QueueSnapshot::default()).err()?;
            Some(policy.redactor.excerpt(&format!("{error:#}")))
        });
        found.push(match read.await.unwrap_or_else(|error| Some(error.to_string())) {
            None => ok(format!("{queue_id} can be read")),
            Some(error) => fail(format!("{queue_id} is unknown: {error}"), FIX),
        });
    }
    found
}

//! Ties sessions to queues on every pass, and reads each queue now and then beside the loop.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::{Notify, oneshot};

use crate::engine;
use crate::host::process;
use crate::model::{
    Activity, Doing, Memory, Observation, ProcessId, QueueId, QueueSnapshot, Sighting, Span, State,
    WorkerLink,
};
use crate::policy::Policy;
use crate::queue::{self, Client};

/// However much happens, a queue is read no more often than this.
const AT_MOST: Span = Span::secs(3);
/// Readings in a row that must fail before that is a problem, and no hiccup.
const FAILURES: u32 = 3;

#[derive(Default)]
pub struct Queues {
    readers: BTreeMap<QueueId, Reader>,
    /// For each process and entry, the worker that its environment names.
    named: HashMap<(ProcessId, String), Option<String>>,
}

#[derive(Default)]
struct Reader {
    started_at: Option<Timestamp>,
    answer: Option<oneshot::Receiver<Result<QueueSnapshot, String>>>,
    failures: u32,
    /// The first that was reported. It stands until a reading works, so that it is one problem.
    error: Option<String>,
    /// We have changed the queue since.
    is_stale: bool,
}

impl Reader {
    fn take(&mut self) -> Option<Result<QueueSnapshot, String>> {
        let result = match self.answer.as_mut()?.try_recv() {
            Err(oneshot::error::TryRecvError::Closed) => Err("its reader broke off".into()),
            result => result.ok()?,
        };
        (self.answer, self.failures) = (None, if result.is_ok() { 0 } else { self.failures + 1 });
        Some(result)
    }
}

impl Queues {
    pub fn outdate(&mut self, queue_id: &QueueId) {
        self.readers.entry(queue_id.clone()).or_default().is_stale = true;
    }

    pub fn add_to(
        &mut self,
        observation: &mut Observation,
        memory: &Memory,
        policy: &Arc<Policy>,
        wake: &Arc<Notify>,
    ) {
        if policy.settings.queues.is_empty() {
            return;
        }
        let now = crate::host::now();
        let cwds = observation.sightings.iter().map(|seen| seen.cwd.as_path());
        let mut queue_ids = queue::queue_ids(policy, cwds);
        let listed = memory.sessions.values().filter(|it| it.is_listed(now));
        let at_work = || listed.clone().filter_map(|it| Some((it, it.worker.as_ref()?)));
        queue_ids.extend(at_work().map(|(_, worker)| worker.queue_id.clone()));
        self.readers.retain(|queue_id, _| queue_ids.contains(queue_id));
        let seen = HashSet::<_>::from_iter(observation.sightings.iter().map(|it| it.process));
        self.named.retain(|(id, _), _| seen.contains(id));
        for at in queue_ids.iter().filter_map(|queue_id| Client::of(queue_id, policy)) {
            let mut links = at.system().links(at);
            for seen in &mut observation.sightings {
                if waits_for_work(seen, at) {
                    seen.activity = Activity::Working(Doing::Queue);
                }
                links.extend(self.by_environment(seen, at));
            }
            let own = || at_work().filter(|(_, worker)| worker.queue_id == *at.queue_id);
            let names = links.iter().map(|it| &it.worker).chain(own().map(|(_, it)| &it.name));
            let workers: BTreeSet<String> = names.cloned().collect();
            observation.links.extend(links);

            let reader = self.readers.entry(at.queue_id.clone()).or_default();
            let result = reader.take();
            let state = memory.queues.iter().find(|state| state.queue_id == *at.queue_id);
            let error = state.and_then(|it| it.error.clone());
            reader.error = reader.error.take().or(error).filter(|_| reader.failures >= FAILURES);
            let problem = |error| format!("the queue {} cannot be read: {error}", at.queue_id);
            observation.problems.extend(reader.error.as_ref().map(problem));
            let before = result.iter().flatten().next().or(state.map(|it| &it.snapshot));
            // A worker is woken only on a reading that is newer than its rest.
            let has_rested =
                own().any(|(it, _)| it.state == State::Idle && Some(it.since) > reader.started_at);
            let (is_urgent, every) = (reader.is_stale || has_rested, at.entry.every);
            let rest = if is_urgent { AT_MOST.min(every) } else { every };
            let is_due = reader.started_at.is_none_or(|it| !(it..it + rest).contains(&now));
            if reader.answer.is_none() && is_due {
                (reader.started_at, reader.is_stale) = (Some(now), false);
                let (id, before) = (at.queue_id.clone(), before.cloned().unwrap_or_default());
                let (policy, wake, (reply, answer)) =
                    (policy.clone(), wake.clone(), oneshot::channel());
                tokio::task::spawn_blocking(move || {
                    let at = Client::of(&id, &policy)?;
                    let read =
                        at.system().read(at, &workers, &before).map_err(|it| format!("{it:#}"));
                    reply.send(read).ok().map(|()| wake.notify_one())
                });
                reader.answer = Some(answer);
            }
            observation.snapshots.push((at.queue_id.clone(), result));
        }
    }

    /// A thread in a server has the environment of whichever pane started that.
    fn by_environment(&mut self, seen: &Sighting, at: Client) -> Option<WorkerLink> {
        let session = seen.id.clone().filter(|_| seen.activity.is_live())?;
        let own = seen.details.viewer.or(Some(seen.process).filter(|it| it.part.is_none()))?;
        let find = || at.system().worker(&process::environment(own.pid));
        let key = (seen.process, at.queue_id.name.clone());
        let worker = self.named.entry(key).or_insert_with(find).clone()?;
        Some(WorkerLink { queue_id: at.queue_id.clone(), worker, session, task: None })
    }
}

/// Its running tool is one that waits for work.
fn waits_for_work(seen: &Sighting, at: Client) -> bool {
    let is_its = |pid| {
        seen.process.part.is_none()
            || engine::named(seen.engine).is_named_by(&process::environment(pid), seen)
    };
    let mut below = vec![seen.process.pid];
    if seen.activity != Activity::Working(Doing::Tool) {
        return false;
    }
    for next in 0..256 {
        let Some(&pid) = below.get(next) else { break };
        if next > 0 && at.system().is_parked(&process::command(pid)) && is_its(pid) {
            return true;
        }
        below.extend(process::all_children(pid));
    }
    false
}

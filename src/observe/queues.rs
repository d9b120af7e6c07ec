//! Ties sessions to queues on every pass, and reads each queue now and then beside the loop.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::{Notify, oneshot};

use crate::engine;
use crate::host::process;
use crate::model::{
    Activity, Board, Memory, Observation, ProcessId, Sighting, Site, Span, State, Tie,
};
use crate::policy::Policy;
use crate::queue::{self, At};

/// However much happens, a queue is read no more often than this.
const AT_MOST: Span = Span::secs(3);
/// Readings in a row that must fail before that is a problem, and no hiccup.
const FAILURES: u32 = 3;

#[derive(Default)]
pub struct Queues {
    readers: BTreeMap<Site, Reader>,
    /// For each process and entry, the worker that its environment names.
    named: HashMap<(ProcessId, String), Option<String>>,
}

#[derive(Default)]
struct Reader {
    started_at: Option<Timestamp>,
    answer: Option<oneshot::Receiver<Result<Board, String>>>,
    failures: u32,
    /// The first that was reported. It stands until a reading works, so that it is one problem.
    error: Option<String>,
    /// We have changed the queue since.
    is_stale: bool,
}

impl Queues {
    pub fn outdate(&mut self, site: &Site) {
        self.readers.entry(site.clone()).or_default().is_stale = true;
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
        let mut sites =
            queue::sites(policy, observation.sightings.iter().map(|seen| seen.cwd.as_path()));
        let posts = || {
            memory
                .sessions
                .values()
                .filter(|it| it.is_listed(now))
                .filter_map(|it| Some((it, it.post.as_ref()?)))
        };
        sites.extend(posts().map(|(_, post)| post.site.clone()));
        self.readers.retain(|site, _| sites.contains(site));
        self.named.retain(|(process, _), _| {
            observation.sightings.iter().any(|it| it.process == *process)
        });
        for at in sites.iter().filter_map(|site| At::of(site, policy)) {
            let mut ties = at.system().ties(at);
            for seen in &mut observation.sightings {
                seen.tags.is_parked |= is_parked(seen, at);
                ties.extend(self.by_environment(seen, at));
            }
            let own = || posts().filter(|(_, post)| post.site == *at.site);
            let workers: BTreeSet<String> = ties
                .iter()
                .map(|it| &it.worker)
                .chain(own().map(|(_, it)| &it.worker))
                .cloned()
                .collect();
            observation.ties.extend(ties);

            let reader = self.readers.entry(at.site.clone()).or_default();
            let result = reader.answer.as_mut().and_then(|answer| match answer.try_recv() {
                Err(oneshot::error::TryRecvError::Closed) => {
                    Some(Err("its reader broke off".into()))
                }
                result => result.ok(),
            });
            if let Some(result) = &result {
                (reader.answer, reader.failures) =
                    (None, if result.is_ok() { 0 } else { reader.failures + 1 });
            }
            let state = memory.fleet.queues.iter().find(|state| state.site == *at.site);
            let error = state.and_then(|it| it.error.clone());
            reader.error = reader.error.take().or(error).filter(|_| reader.failures >= FAILURES);
            let problem = |error| format!("the queue {} cannot be read: {error}", at.site);
            observation.problems.extend(reader.error.as_ref().map(problem));
            let before = result
                .clone()
                .and_then(Result::ok)
                .or(state.map(|it| it.board.clone()))
                .unwrap_or_default();
            // A worker is woken only on a reading that is newer than its rest.
            let has_rested =
                own().any(|(it, _)| it.state == State::Idle && Some(it.since) > reader.started_at);
            let rest = if reader.is_stale || has_rested {
                AT_MOST.min(at.entry.every)
            } else {
                at.entry.every
            };
            if reader.answer.is_none()
                && reader.started_at.is_none_or(|it| !(it..it + rest).contains(&now))
            {
                (reader.started_at, reader.is_stale) = (Some(now), false);
                reader.answer =
                    Some(read(at.site.clone(), workers, before, policy.clone(), wake.clone()));
            }
            observation.boards.push((at.site.clone(), result));
        }
    }

    /// A thread in a server has the environment of whichever pane started that.
    fn by_environment(&mut self, seen: &Sighting, at: At) -> Option<Tie> {
        let session = seen.id.clone().filter(|_| seen.activity.is_live())?;
        let own = seen.tags.viewer.or(Some(seen.process).filter(|it| it.part.is_none()))?;
        let find = || at.system().worker(&process::environment(own.pid));
        let worker =
            self.named.entry((seen.process, at.site.name.clone())).or_insert_with(find).clone()?;
        Some(Tie { site: at.site.clone(), worker, session, task: None })
    }
}

fn read(
    site: Site,
    workers: BTreeSet<String>,
    before: Board,
    policy: Arc<Policy>,
    wake: Arc<Notify>,
) -> oneshot::Receiver<Result<Board, String>> {
    let (reply, answer) = oneshot::channel();
    tokio::task::spawn_blocking(move || {
        let at = At::of(&site, &policy)?;
        let board = at.system().read(at, &workers, &before).map_err(|error| format!("{error:#}"));
        reply.send(board).ok().map(|()| wake.notify_one())
    });
    answer
}

/// Its running tool is one that waits for work.
fn is_parked(seen: &Sighting, at: At) -> bool {
    let is_its = |pid| {
        seen.process.part.is_none()
            || engine::named(seen.engine).is_named_by(&process::environment(pid), seen)
    };
    let mut below = vec![seen.process.pid];
    if seen.activity != (Activity::Working { tool_running: true }) {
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

//! Starts each action beside the loop, or in a dry run only its checks.

use std::time::{Duration, Instant};

use crate::host;
use crate::observe::meter::Meter;
use crate::report::{self, Sources};
use crate::store::Ledger;
use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};
use tokio::task::AbortHandle;

use super::guard::{PANICKED, guarded};
use super::{Daemon, Event};
use crate::act::{self, gate, members, stop};

use crate::decide;
use crate::host::tmux;
use crate::model::{
    Action, Chore, DeliveryId, Job, Obstacle, Posted, QueueJob, Report, SessionKey, StopResult,
    StopStep, Stopped,
};
use crate::openfleet::SYSOP;

/// The gate's line to the loop.
struct Line<Id> {
    id: Id,
    question: fn(Id, Report, oneshot::Sender<bool>) -> Event,
    events: mpsc::UnboundedSender<Event>,
}

impl<Id: Copy> gate::Recorder for Line<Id> {
    async fn ask(&self, report: Report) -> bool {
        let (leave, answer) = oneshot::channel();
        self.events.send((self.question)(self.id, report, leave)).is_ok()
            && answer.await.unwrap_or(false)
    }
}

impl Daemon {
    pub(super) fn perform(&mut self, action: Action) {
        match action {
            _ if self.stopping => {}
            Action::Send(job) => self.through_gate(job, false),
            Action::Finish(job) => self.through_gate(job, true),
            Action::Answer(errand) if self.dry_run => {
                tracing::info!("would-answer: {}", errand.need)
            }
            Action::Answer(errand) => {
                let (policy, events) = (self.policy.clone(), self.events.clone());
                let need = errand.need;
                let line = Line { id: need, question: Event::Steering, events };
                let run = async move { act::answer::run(&errand, &policy, &line).await };
                self.beside(run, move |result| Some(Event::Answered(need, result.flatten())));
            }
            Action::Post(id) => self.post(id),
            Action::Report { .. } if self.dry_run => tracing::info!("would-report"),
            Action::Report { since } => self.report(since),
            Action::Queue(_, QueueJob::HandBack { key, release, .. }) if self.dry_run => {
                self.would(if release { "release" } else { "report-its-task" }, key)
            }
            Action::Queue(..) if self.dry_run => {}
            Action::Queue(site, job) => {
                let run = act::queue::run(site.clone(), job.clone(), self.policy.clone());
                self.beside(run, |result| Some(Event::Queue(site, job.into(), result.flatten())));
            }
            Action::Stop(order) if self.dry_run => match order.step {
                StopStep::Interrupt => self.would("interrupt", order.key),
                StopStep::End(_) => self.would("end", order.key),
                StopStep::HoldLoop { .. } => self.would("hold-its-loop", order.key),
            },
            Action::Release(_) | Action::RestoreTerminal(_) if self.dry_run => {}
            Action::RestoreTerminal(process) => drop(host::process::make_raw(process)),
            Action::Release(run) => stop::release(run),
            Action::Revive { key, .. } | Action::Restart { key, .. } if self.dry_run => {
                self.would("revive", key)
            }
            Action::Expel(warrant) if self.dry_run => {
                tracing::info!("would-end: {}", warrant.farewell.place);
            }
            Action::Enter(_) if self.dry_run => {}
            Action::Enter(chore) => self.enter(chore),
            Action::Expel(warrant) => {
                let (policy, drafts) = (self.policy.clone(), self.dirs.drafts());
                let fleet = self.observer.members.fleet(&warrant.farewell.place.fleet);
                let whom = Stopped::Member(warrant.farewell.place.clone());
                let expel = async move {
                    let Some(fleet) = fleet else {
                        return StopResult::Failed("its fleet cannot be read".into());
                    };
                    // A line that could not be written is asked for again by the next pass.
                    members::expel(&fleet, &warrant, SYSOP, &policy, &drafts).await.0
                };
                self.beside(expel, |result| {
                    Some(Event::Stopped(whom, result.unwrap_or_else(StopResult::Failed)))
                });
            }
            Action::Stop(order) => {
                let (policy, drafts) = (self.policy.clone(), self.dirs.drafts());
                let (key, step) = (order.key, order.step.clone());
                let stop = async move { stop::carry_out(&order, &policy, &drafts).await };
                let task = self.beside(stop, move |result| {
                    Some(Event::Stopped(
                        Stopped::Session(key),
                        result.unwrap_or_else(StopResult::Failed),
                    ))
                });
                self.stops.push((key, step, task));
            }
            Action::Restart { key, name, charter, launch } => {
                let policy = self.policy.clone();
                let launch = launch.unwrap_or_else(|| act::brain::launch(&name, &charter.dir));
                let start = async move {
                    let started = act::brain::start(&name, &charter, &launch, &policy).await;
                    started.map_err(|error| format!("{error:#}"))
                };
                self.beside(start, move |result| {
                    Some(Event::RevivalFailed(key, result.flatten().err()?))
                });
            }
            Action::Revive { key, pane, launch } => {
                let open = async move {
                    tmux::open_window(&pane, &launch).await.map_err(|error| error.to_string())
                };
                self.beside(open, move |result| {
                    Some(Event::RevivalFailed(key, result.flatten().err()?))
                });
            }
        }
    }

    /// Tasks run only between turns, and a stop takes several steps. On an overloaded machine, one
    /// slow turn after another would let it take just one step for each.
    pub(super) async fn give_way_to_stops(&self, turn_took: Duration) {
        let until = Instant::now() + (turn_took * 4).min(Duration::from_secs(5));
        let is_stopping = |(_, step, task): &(_, StopStep, AbortHandle)| {
            !matches!(step, StopStep::HoldLoop { .. }) && !task.is_finished()
        };
        while Instant::now() < until && self.stops.iter().any(is_stopping) {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    }

    /// An order can wait a long time, for a pause in a person's typing or for a loop's next run.
    pub(super) fn call_off_stops(&mut self) {
        self.stops.retain(|(key, step, task)| {
            let session = self.memory.sessions.get(key);
            let is_moot = self.stopping && matches!(step, StopStep::HoldLoop { .. })
                || !session.is_some_and(|session| decide::ceiling::stop::is_wanted(session, step));
            if is_moot && !task.is_finished() {
                task.abort();
                let _ = self.events.send(Event::Stopped(Stopped::Session(*key), StopResult::NoRun));
            }
            !is_moot && !task.is_finished()
        });
    }

    /// One short append, which has to be in the ledger before the actions that follow it.
    fn enter(&mut self, chore: Chore) {
        let Some(fleet) = self.observer.members.fleet(chore.fleet()) else { return };
        match members::enter(&fleet, &chore, SYSOP) {
            Ok(written) => drop(written.then(|| self.events.send(Event::Entered(chore.into())))),
            Err(error) => self.ledger_error = Some(format!("{error:#}")),
        }
    }

    fn report(&mut self, since: Timestamp) {
        let (dirs, policy, memory) = (self.dirs.clone(), self.policy.clone(), self.memory.clone());
        let write = move || {
            let sources =
                Sources { memory: &memory, policy: &policy, now: host::now(), down_since: None };
            let mut meter = Meter::new(Ledger::open(&dirs.ledger())?);
            anyhow::Ok(
                report::Report::of(since, &dirs.database(), &mut meter, sources)?.short(&policy),
            )
        };
        let written = async move {
            let written = tokio::task::spawn_blocking(write).await.map_err(|_| PANICKED)?;
            written.map_err(|error| format!("{error:#}"))
        };
        self.beside(written, |result| {
            let failed = |why| format!("The report could not be made: {why}");
            Some(Event::Bulletin(result.flatten().unwrap_or_else(failed)))
        });
    }

    /// What a task works on is busy until the loop has its result, so `event` has to make one of a
    /// panic too.
    pub(super) fn beside<T: Send>(
        &mut self,
        work: impl Future<Output = T> + Send + 'static,
        event: impl FnOnce(Result<T, String>) -> Option<Event> + Send + 'static,
    ) -> AbortHandle {
        let events = self.events.clone();
        self.tasks.spawn(async move {
            let _ = event(guarded(work).await).map(|event| events.send(event));
        })
    }

    fn would(&self, verb: &str, key: SessionKey) {
        let name = self.memory.sessions.get(&key).map_or("", |session| &session.seen.name);
        tracing::info!("{name} ({key}) would-{verb}");
    }

    fn through_gate(&mut self, job: Job, begun: bool) {
        let (policy, dry_run, record_error) =
            (self.policy.clone(), self.dry_run, self.record_error.clone());
        let line = Line { id: job.mail, question: Event::Asked, events: self.events.clone() };
        let mail = job.mail;
        let reported = move |report| Event::Reported(mail, report);
        let pass_gate = async move {
            if let Some(error) = record_error {
                Some(reported(Report::Refused(Obstacle::Blocked(error))))
            } else if dry_run {
                let refused = gate::rehearse(&job, &policy).await.err();
                Some(refused.map_or(Event::Rehearsed(job.mail), |obstacle| {
                    reported(Report::Refused(obstacle))
                }))
            } else if begun {
                gate::finish(&job, &policy, &line).await.map(reported)
            } else {
                gate::send(&job, &policy, &line).await.map(reported)
            }
        };
        // The steps that it had taken are on record, so it goes on as it would after a crash.
        self.beside(pass_gate, move |result| {
            result.unwrap_or_else(|why| Some(reported(Report::Refused(Obstacle::Blocked(why)))))
        });
    }

    fn post(&mut self, id: DeliveryId) {
        if self.dry_run {
            let Some(delivery) = self.memory.outbox.remove(&id) else { return };
            // The rest of the outbox waits for this one's result.
            self.wake.notify_one();
            return tracing::info!("would-push: {} to {}", delivery.alert, delivery.channel.0);
        }
        let Some(delivery) = self.memory.outbox.get(&id).cloned() else { return };
        let policy = self.policy.clone();
        let post = async move { act::post(&delivery, &policy).await };
        self.beside(post, move |result| {
            Some(Event::Posted(id, result.unwrap_or_else(Posted::failed)))
        });
    }
}

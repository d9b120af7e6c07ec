//! Starts each action beside the loop, or in a dry run only its checks.

use crate::host;
use crate::observe::meter::Meter;
use crate::report::{self, Sources};
use crate::store::Ledger;
use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};

use super::{Daemon, Event};
use crate::act::{self, gate, members, stop};

use crate::decide;
use crate::host::tmux;
use crate::model::{
    Action, Chore, DeliveryId, Job, Obstacle, QueueJob, Report, SessionKey, StopResult, StopStep,
    Stopped,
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
                let line = Line { id: errand.need, question: Event::Steering, events };
                self.beside(async move {
                    Some(Event::Answered(
                        errand.need,
                        act::answer::run(&errand, &policy, &line).await,
                    ))
                });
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
                self.beside(async move { Some(Event::Queue(site, job.into(), run.await)) });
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
                let Some(fleet) = self.observer.members.fleet(&warrant.farewell.place.fleet) else {
                    return;
                };
                self.beside(async move {
                    // A line that could not be written is asked for again by the next pass.
                    let (result, _) =
                        members::expel(&fleet, &warrant, SYSOP, &policy, &drafts).await;
                    Some(Event::Stopped(Stopped::Member(warrant.farewell.place), result))
                });
            }
            Action::Stop(order) => {
                let (policy, drafts, events) =
                    (self.policy.clone(), self.dirs.drafts(), self.events.clone());
                let (key, step) = (order.key, order.step.clone());
                let task = self.tasks.spawn(async move {
                    let result = stop::carry_out(&order, &policy, &drafts).await;
                    let _ = events.send(Event::Stopped(Stopped::Session(key), result));
                });
                self.stops.push((key, step, task));
            }
            Action::Restart { key, name, charter, launch } => {
                let policy = self.policy.clone();
                let launch = launch.unwrap_or_else(|| act::brain::launch(&name, &charter.dir));
                self.beside(async move {
                    let error = act::brain::start(&name, &charter, &launch, &policy).await.err()?;
                    Some(Event::RevivalFailed(key, format!("{error:#}")))
                });
            }
            Action::Revive { key, pane, launch } => self.beside(async move {
                let error = tmux::open_window(&pane, &launch).await.err()?;
                Some(Event::RevivalFailed(key, error.to_string()))
            }),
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
        self.beside(async move {
            let written = tokio::task::spawn_blocking(write).await.ok()?;
            let text =
                written.unwrap_or_else(|error| format!("The report could not be made: {error:#}"));
            Some(Event::Bulletin(text))
        });
    }

    fn beside(&mut self, work: impl Future<Output = Option<Event>> + Send + 'static) {
        let events = self.events.clone();
        self.tasks.spawn(async move {
            let _ = work.await.map(|event| events.send(event));
        });
    }

    fn would(&self, verb: &str, key: SessionKey) {
        let name = self.memory.sessions.get(&key).map_or("", |session| &session.seen.name);
        tracing::info!("{name} ({key}) would-{verb}");
    }

    fn through_gate(&mut self, job: Job, begun: bool) {
        let (policy, dry_run, record_error) =
            (self.policy.clone(), self.dry_run, self.record_error.clone());
        let line = Line { id: job.mail, question: Event::Asked, events: self.events.clone() };
        self.beside(async move {
            let reported = |report| Event::Reported(job.mail, report);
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
        self.beside(async move { Some(Event::Posted(id, act::post(&delivery, &policy).await)) });
    }
}

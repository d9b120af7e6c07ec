//! Starts each action beside the loop, or in a dry run only its checks.

mod write_up;

use futures_util::FutureExt;

use super::Daemon;
use super::message::Message;
use crate::act::{self, Permit, gate, launch, members, stop};
use crate::decide::{Input, Request};
use crate::model::{
    Action, LedgerWrite, Obstacle, Posted, QueueJob, SendOrder, SendStep, SessionKey, StopResult,
    StopStep, StopSubject,
};
use crate::openfleet::SYSOP;
use crate::{host, hub};

impl Daemon {
    pub(super) fn perform(&mut self, action: Action) {
        if self.is_dry_run() {
            return self.rehearse(action);
        }
        let (policy, stopper) = (self.runner.policy.clone(), self.runner.stopper());
        let stopped = |whom| {
            move |result: Result<_, _>| {
                Input::Stopped(whom, result.unwrap_or_else(StopResult::Failed))
            }
        };
        let unrevived = |key| {
            move |result: Result<Result<(), _>, _>| {
                Some(Message::Input(Input::RevivalFailed(key, result.flatten().err()?)))
            }
        };
        match action {
            Action::Send(order) => self.send(order, false),
            Action::Finish(order) => self.send(order, true),
            Action::Answer(order) => {
                let need = order.need;
                let permit = self.permit(move |step| Request::Key(need, step));
                let answer = async move { gate::answer(&order, &policy, &permit).await };
                self.tasks.run(answer, move |result| Input::Answered(need, result.flatten()));
            }
            Action::Push(id) => {
                let Some(delivery) = self.memory().outbox.get(&id).cloned() else { return };
                let (topic, own, channel) =
                    (delivery.topic.clone(), policy.clone(), delivery.channel.clone());
                let push = async move { act::push(&delivery, &policy).await };
                let push = match self.link().zip(topic) {
                    Some((link, topic)) => {
                        let topic = async move {
                            Some(topic + &hub::address(own.channel(&channel)?, &own).await?)
                        };
                        link.once(topic, push).left_future()
                    }
                    None => push.right_future(),
                };
                self.tasks.run(push, move |result| {
                    Input::Pushed(id, result.unwrap_or_else(Posted::failed))
                });
            }
            Action::Interrupt(key, to) => {
                self.tasks.start(async move { stopper.interrupt(&to).await }, move |result| {
                    let (Ok(StopResult::Failed(why)) | Err(why)) = result else { return None };
                    Some(Message::Input(Input::NotInterrupted(key, why)))
                });
            }
            Action::Unstick(key, to, retry) => {
                self.tasks.start(
                    async move { gate::unstick(&to, retry.as_deref(), &policy).await },
                    move |result| {
                        Some(Message::Input(Input::NotUnstuck(key, result.flatten().err()?)))
                    },
                );
            }
            Action::Work(action) => self.perform_work(action),
            Action::Report(what) => self.write_up(what),
            Action::Queue(id, job) => {
                let run = act::queue::run(id.clone(), job.clone(), policy);
                self.tasks.run(run, |result| Input::Queue(id, job.into(), result.flatten()));
            }
            Action::RestoreTerminal(process) => drop(host::process::make_raw(process)),
            Action::Release(run) => stop::release(run),
            Action::WriteLedger(write) => self.write_line(write),
            Action::EndMember(order) => {
                let place = order.end_line.place.clone();
                let fleet = self.runner.observer.members.fleet(&place.fleet);
                let end = async move {
                    let Some(fleet) = fleet else {
                        return StopResult::Failed("its fleet cannot be read".into());
                    };
                    // A line that could not be written is asked for again by the next turn.
                    stopper.end_member(&fleet, &order, SYSOP).await.0
                };
                self.tasks.run(end, stopped(StopSubject::Member(place)));
            }
            Action::Stop(order) => {
                let (key, step) = (order.key, order.step.clone());
                let stop = async move { stopper.carry_out(&order).await };
                let task = self.tasks.run(stop, stopped(StopSubject::Session(key)));
                self.tasks.stops.push((key, step, task));
            }
            Action::Restart { key, name, setup, launch } => {
                let launch = launch.unwrap_or_else(|| launch::of_brain(&name, &setup.dir));
                let start = async move {
                    let started = launch::start_brain(&name, &setup, &launch, &policy).await;
                    started.map_err(|error| format!("{error:#}"))
                };
                self.tasks.start(start, unrevived(key));
            }
            Action::Revive { key, pane, launch, conversation } => {
                let engine = self.memory().session(key).map(|it| it.seen.engine);
                let revive =
                    async move { launch::revive(&pane, launch, engine.zip(conversation)).await };
                self.tasks.start(revive, unrevived(key));
            }
        }
    }

    fn rehearse(&mut self, action: Action) {
        let would = |verb: &str, key: SessionKey| {
            let name = self.memory().session(key).map_or("", |session| &session.seen.name);
            tracing::info!("{name} ({key}) would-{verb}");
        };
        match action {
            Action::Send(SendOrder { mail, to, .. })
            | Action::Finish(SendOrder { mail, to, .. }) => {
                let policy = self.runner.policy.clone();
                let check = async move { gate::rehearse(&to, &policy).await };
                self.tasks.run(check, move |result| {
                    match result.map_err(Obstacle::Blocked).flatten() {
                        Ok(()) => Input::Rehearsed(mail),
                        Err(obstacle) => Input::Sent(mail, SendStep::Refused(obstacle)),
                    }
                });
            }
            Action::Push(id) => {
                let Some(delivery) = self.memory().outbox.get(&id) else { return };
                tracing::info!("would-push: {} to {}", delivery.alert, delivery.channel);
                self.tasks.tell(Input::Pushed(id, Posted::Skipped));
            }
            Action::Interrupt(key, _) | Action::Unstick(key, ..) => would("interrupt", key),
            Action::Work(action) => self.rehearse_work(action),
            Action::Answer(order) => tracing::info!("would-answer: {}", order.need),
            Action::Report(_) => tracing::info!("would-report"),
            Action::Queue(_, QueueJob::HandBack { key, release, .. }) => {
                would(if release { "release" } else { "report-its-task" }, key)
            }
            Action::Stop(order) => match order.step {
                StopStep::Interrupt => would("interrupt", order.key),
                StopStep::End(_) => would("end", order.key),
                StopStep::HoldLoop { .. } => would("hold-its-loop", order.key),
            },
            Action::Revive { key, .. } | Action::Restart { key, .. } => would("revive", key),
            Action::EndMember(order) => tracing::info!("would-end: {}", order.end_line.place),
            Action::Queue(..)
            | Action::Release(_)
            | Action::RestoreTerminal(_)
            | Action::WriteLedger(_) => {}
        }
    }

    fn permit(&self, request: impl Fn(SendStep) -> Request + Send + Sync + 'static) -> Permit {
        let messages = self.lines.messages.clone();
        Permit(Box::new(move |step, leave| drop(messages.send(Message::Ask(request(step), leave)))))
    }

    fn send(&mut self, order: SendOrder, is_begun: bool) {
        let (mail, policy, error) = (order.mail, self.runner.policy.clone(), self.record_error());
        let permit = self.permit(move |step| Request::Send(mail, step));
        let refused = |why| Some(SendStep::Refused(Obstacle::Blocked(why)));
        let send = async move {
            match error {
                Some(error) => refused(error),
                None => gate::send(&order, is_begun, &policy, &permit).await,
            }
        };
        // After a panic the steps that it had taken are on record, so it goes on as after a crash.
        self.tasks.start(send, move |result| {
            Some(Message::Input(Input::Sent(mail, result.unwrap_or_else(refused)?)))
        });
    }

    /// One short append, which has to be in the ledger before the actions that follow it.
    fn write_line(&mut self, write: LedgerWrite) {
        let Some(fleet) = self.runner.observer.members.fleet(write.fleet()) else { return };
        match members::write_line(&fleet, &write, SYSOP) {
            Ok(false) => {}
            Ok(true) => self.tasks.tell(Input::Written(write.into())),
            Err(error) => self.troubles.ledger = Some(format!("{error:#}")),
        }
    }
}

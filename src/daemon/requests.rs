//! Answers the gate, a listener or a verb, once what it asked for is on record. Someone who has
//! stopped listening misses nothing that matters, so a reply that cannot be sent is let go.

use std::collections::BTreeMap;

use tokio::sync::oneshot;

use super::Daemon;
use crate::control::{Receipt, Reply};
use crate::decide::Input;
use crate::model::{
    Decision, Done, Effect, Exit, MailId, Memory, NeedId, Obstacle, OnHost, Outcome, SendStep,
    Verdict,
};

/// Who waits for a verdict.
pub enum Asker {
    /// With the step of a send that it asks leave for, which is undone if that is not on record.
    Gate(oneshot::Sender<bool>, Option<(MailId, SendStep)>),
    Verb(oneshot::Sender<Reply>),
}

/// The verbs that wait to hear what became of their text, or of their answer.
#[derive(Default)]
pub struct Callers {
    senders: BTreeMap<MailId, oneshot::Sender<Reply>>,
    answerers: BTreeMap<NeedId, oneshot::Sender<Reply>>,
}

impl Daemon {
    pub(super) fn answer(&mut self, asker: Asker, verdict: Verdict) {
        let error = self.record_error();
        match (asker, verdict) {
            (Asker::Gate(leave, step), Verdict::Leave(granted)) => {
                let _ = leave.send(granted && error.is_none());
                let Some(((id, step), error)) = step.zip(error).filter(|_| granted) else { return };
                let undone = match step {
                    SendStep::Ready => SendStep::Untyped,
                    _ => SendStep::Refused(Obstacle::Blocked(error)),
                };
                self.tasks.tell(Input::Sent(id, undone));
            }
            (Asker::Gate(recorded, _), _) => drop(recorded.send(true)),
            (Asker::Verb(reply), Verdict::Command(effect)) => match (effect, error) {
                (Ok(Effect::Queued(id)), _) => drop(self.callers.senders.insert(id, reply)),
                (Ok(Effect::Answering(id)), _) => drop(self.callers.answerers.insert(id, reply)),
                (Ok(Effect::Done(Done { message, key: None })), Some(error)) => {
                    let caveat =
                        format!("{message} That lasts only until the daemon restarts: {error}");
                    let _ = reply.send(Reply::Denied(Exit::Failed.because(caveat)));
                }
                (Ok(Effect::Done(done)), _) => drop(reply.send(Reply::Done(done))),
                (Err(denial), _) => drop(reply.send(Reply::Denied(denial))),
                (Ok(Effect::Stopping(_)), _) => {}
            },
            (Asker::Verb(reply), _) => {
                drop(reply.send(Reply::Done(Done { message: String::new(), key: None })))
            }
        }
    }
}

impl Callers {
    pub fn tell(&mut self, memory: &Memory, decision: &Decision) {
        for (id, outcome) in &decision.answered {
            let done = |message| Reply::Done(Done { message, key: None });
            let reply = outcome.clone().map_or_else(Reply::Denied, done);
            if let Some(caller) = self.answerers.remove(id) {
                let _ = caller.send(reply);
            }
        }
        let name = |key| memory.session(key).map_or(format!("{key}"), |it| it.seen.name.clone());
        let receipt = |key, waiting| {
            Reply::Sent(Receipt { key: OnHost::from(key), name: name(key), waiting })
        };
        for (id, caller) in std::mem::take(&mut self.senders) {
            let waiting = memory.mailbox.get(&id).filter(|mail| !mail.busy && !mail.is_followed);
            let delayed = waiting
                .and_then(|mail| Some((mail.session, mail.delay.as_ref().filter(|it| !it.brief)?)));
            let reply = match (decision.settled.iter().find(|it| it.0 == id), delayed) {
                (Some((_, key, Outcome::Confirmed)), _) => receipt(*key, None),
                (Some((_, key, Outcome::Failed(why))), _) => Reply::Denied(
                    Exit::Missing.because(format!("not delivered to {}: {why}", name(*key))),
                ),
                (None, Some((key, delay))) => receipt(key, Some(delay.reason.clone())),
                (None, None) => {
                    self.senders.extend((!caller.is_closed()).then_some((id, caller)));
                    continue;
                }
            };
            let _ = caller.send(reply);
        }
    }
}

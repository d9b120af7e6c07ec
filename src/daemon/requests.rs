//! Judges what the gate, a listener or a caller asks of the loop, and answers once that is on record.

use tokio::sync::oneshot;

use super::{Daemon, Event, identify};
use crate::control::{Health, Receipt, Reply, Request, Snapshot, Standing};
use crate::decide::{self, Pass};
use crate::host;
use crate::model::{Ceiling, Done, Effect, Exit, Gauge, MailId, Obstacle, Outcome, Report};

/// An answer that is held back until the decision has been recorded.
pub enum Pending {
    Leave(MailId, Report, bool, oneshot::Sender<bool>),
    Key(bool, oneshot::Sender<bool>),
    Recorded(oneshot::Sender<()>),
    Health(oneshot::Sender<Reply>),
    Snapshot(oneshot::Sender<Reply>),
    Reply(Reply, oneshot::Sender<Reply>),
}

impl Daemon {
    pub(super) fn judge(&mut self, pass: &mut Pass, event: Event) -> Option<Pending> {
        let (pid, command, reply) = match event {
            Event::Asked(id, report, leave) => {
                let granted = decide::report(pass, &mut self.memory, id, report.clone());
                return Some(Pending::Leave(id, report, granted, leave));
            }
            Event::Steering(id, step, leave) => {
                return Some(Pending::Key(
                    decide::answer_step(pass, &mut self.memory, id, &step),
                    leave,
                ));
            }
            // What is not taken now stays with the service, for the next daemon.
            Event::Received(channel, incoming, recorded) if !self.stopping => {
                decide::received(pass, &mut self.memory, &channel, *incoming);
                return Some(Pending::Recorded(recorded));
            }
            Event::Tested(channel, result, reply) => {
                channel.inspect(|it| decide::tested(pass, &mut self.memory, it, &result));
                return Some(Pending::Reply(Reply::Tested(result), reply));
            }
            Event::Request { caller, request, reply } => match *request {
                Request::Test(trial) => return self.test(caller.1, trial, reply),
                Request::Health => return Some(Pending::Health(reply)),
                Request::Snapshot => return Some(Pending::Snapshot(reply)),
                // A caller who has given up has been told that it failed.
                Request::Command(_) if caller.is_closed() => return None,
                Request::Command(command) => (caller.1, command, reply),
            },
            _ => return None,
        };
        let caller =
            pid.ok_or_else(|| Exit::Refused.because("the daemon cannot tell who is calling"));
        let effect = caller.and_then(|pid| {
            let caller = identify(pid, &self.memory);
            decide::command(pass, &mut self.memory, caller, command)
        });
        match effect {
            Ok(Effect::Queued(id)) => {
                self.senders.insert(id, (self.memory.mailbox.get(&id)?.session, reply));
                None
            }
            Ok(Effect::Answering(id)) => {
                self.answerers.insert(id, reply);
                None
            }
            Ok(Effect::Done(done)) => Some(Pending::Reply(Reply::Done(done), reply)),
            Err(denial) => Some(Pending::Reply(Reply::Denied(denial), reply)),
        }
    }

    /// Someone who has stopped listening misses nothing that matters, so failed sends are let go.
    pub(super) fn answer(&mut self, pending: Pending) {
        match (pending, &self.record_error) {
            (Pending::Leave(id, report, true, leave), Some(error)) => {
                let _ = leave.send(false);
                let undone = match report {
                    Report::Ready => Report::Untyped,
                    _ => Report::Refused(Obstacle::Blocked(error.clone())),
                };
                let _ = self.events.send(Event::Reported(id, undone));
            }
            (Pending::Leave(_, _, granted, leave), _) => drop(leave.send(granted)),
            (Pending::Key(granted, leave), error) => drop(leave.send(granted && error.is_none())),
            (Pending::Recorded(recorded), _) => drop(recorded.send(())),
            (Pending::Health(reply), _) => drop(reply.send(Reply::Health(self.health()))),
            (Pending::Snapshot(reply), _) => {
                let snapshot = Snapshot {
                    memory: self.memory.clone(),
                    health: self.health(),
                    ceilings: self.standings(),
                    policy: self.policy.text.clone(),
                };
                let _ = reply.send(Reply::Snapshot(Box::new(snapshot)));
            }
            (
                Pending::Reply(Reply::Done(Done { message: text, key: None }), reply),
                Some(error),
            ) => {
                let caveat = format!("{text} That lasts only until the daemon restarts: {error}");
                let _ = reply.send(Reply::Denied(Exit::Failed.because(caveat)));
            }
            (Pending::Reply(answer, reply), _) => drop(reply.send(answer)),
        }
    }

    fn standings(&self) -> Vec<Standing> {
        let standing = |(ceiling, gauge): &(Ceiling, Option<Gauge>)| Standing {
            gauge: gauge.clone(),
            deadline: ceiling.deadline,
            sessions: decide::ceiling::covered(&ceiling.scope, &self.memory, &self.policy)
                .iter()
                .map(|it| it.key)
                .collect(),
        };
        self.ceilings.iter().map(standing).collect()
    }

    fn health(&self) -> Health {
        Health {
            pid: nix::unistd::getpid().as_raw(),
            last_scan: self.last_scan.unwrap_or_default(),
            starts: self.memory.fleet.starts,
            summary: self.memory.summary(host::now()),
            is_metered: self.meter.count().is_whole(),
            binary: self.binary,
            openfleet: self.dirs.openfleet.clone(),
            policy_path: self.source.path.clone(),
            policy_digest: self.policy.digest(),
            reload_error: self.reload_error.clone(),
            sleep_refusal: self.sleep_refusal.clone(),
        }
    }

    pub(super) fn tell_senders(&mut self, settled: &[(MailId, Outcome)]) {
        for (id, (key, reply)) in std::mem::take(&mut self.senders) {
            let name =
                self.memory.sessions.get(&key).map_or(key.to_string(), |s| s.seen.name.clone());
            let outcome =
                settled.iter().find(|(settled, _)| *settled == id).map(|(_, outcome)| outcome);
            let hold = self
                .memory
                .mailbox
                .get(&id)
                .filter(|mail| !mail.busy && !mail.is_followed)
                .and_then(|mail| mail.hold.as_ref());
            let answer = match (outcome, hold.filter(|hold| !hold.brief)) {
                (Some(Outcome::Confirmed), _) => Reply::Sent(Receipt { key, name, waiting: None }),
                (Some(Outcome::Failed(why)), _) => {
                    Reply::Denied(Exit::Missing.because(format!("not delivered to {name}: {why}")))
                }
                (None, Some(hold)) => {
                    Reply::Sent(Receipt { key, name, waiting: Some(hold.reason.clone()) })
                }
                (None, None) => {
                    self.senders.extend((!reply.is_closed()).then_some((id, (key, reply))));
                    continue;
                }
            };
            let _ = reply.send(answer);
        }
    }
}

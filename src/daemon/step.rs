//! One turn of the loop. Nothing is done, and nobody is answered, until its decision is on disk.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::oneshot;

use super::{Daemon, Event, identify};
use crate::control::{Health, Receipt, Reply, Request, Snapshot, Standing};
use crate::decide::{self, Pass};
use crate::host;
use crate::host::watch::Paths;
use crate::model::{Ceiling, Done, Effect, Entry, Exit, Gauge, MailId, Obstacle, Outcome, Report};
use crate::store;

/// A healthy tmux answers well within this, and so in the same turn. The first turn can wait longer.
const TMUX_PATIENCE: [Duration; 2] = [Duration::from_secs(1), Duration::from_millis(100)];
/// Log entries that are kept while the database cannot be written.
const UNRECORDED: usize = 10_000;

/// An answer that is held back until the decision has been recorded.
enum Pending {
    Leave(MailId, Report, bool, oneshot::Sender<bool>),
    Key(bool, oneshot::Sender<bool>),
    Recorded(oneshot::Sender<()>),
    Health(oneshot::Sender<Reply>),
    Snapshot(oneshot::Sender<Reply>),
    Reply(Reply, oneshot::Sender<Reply>),
}

impl Daemon {
    /// Returns when the next turn is due, if before the next scan.
    pub(super) async fn step(&mut self, events: Vec<Event>) -> Option<Timestamp> {
        let reload =
            events.iter().any(|event| matches!(event, Event::Reload)).then(|| self.reload());
        let policy = self.policy.clone();
        let patience = TMUX_PATIENCE[usize::from(self.last_scan.is_some())];
        self.watch.begin_pass();
        let mut observation = self.observer.pass(&policy, patience).await;
        self.queues.add_to(&mut observation, &self.memory, &policy, &self.wake);
        let count = self.meter.count();
        (observation.tallies, observation.counting) = (count.tallies, count.partial);
        observation.stints = count.stints;
        observation.problems.extend(
            [self.record_error.clone(), self.ledger_error.take(), count.problem]
                .into_iter()
                .flatten(),
        );
        // What was written before a directory came under watch has made no event.
        if self.watch.set(&self.observer.dirs) {
            self.stir.notify_one();
        }

        let now = host::now();
        let mut seed = [0; 32];
        let mut pass =
            Pass::new(&policy, now).seeded(getrandom::fill(&mut seed).ok().map(|()| seed));
        match reload {
            Some(Ok(())) => {
                pass.log(None, "reloaded", self.source.path.display().to_string());
                policy.warnings().iter().for_each(|warning| pass.log(None, "warning", warning));
            }
            Some(Err(text)) => decide::notice(&mut pass, &mut self.memory, text),
            None => {}
        }
        let questions: Vec<Event> =
            events.into_iter().filter_map(|event| self.take_result(&mut pass, event)).collect();
        decide::scan(&mut pass, &mut self.memory, &observation);
        // Questions are judged on this scan, and what they change is then acted on at once.
        let asked = !questions.is_empty();
        let pending: Vec<Pending> =
            questions.into_iter().filter_map(|event| self.judge(&mut pass, event)).collect();
        if asked {
            observation.heard.clear();
            observation.sightings.retain(|seen| seen.activity.is_live());
            decide::scan(&mut pass, &mut self.memory, &observation);
        }

        let decision = pass.finish();
        (self.last_scan, self.ceilings) = (Some(now), decision.ceilings);
        self.brief_meter(&observation, count.entered, now);
        if self.watch.set_routine(self.routine()) {
            self.stir.notify_one();
        }
        let before = self.store.changes();
        self.note(decision.log);
        self.record();
        let is_quiet = decision.actions.is_empty() && self.record_error.is_none();
        self.calm.after_pass(is_quiet && self.store.changes() == before);
        pending.into_iter().for_each(|pending| self.answer(pending));
        self.tell_senders(&decision.settled);
        for (id, outcome) in decision.answered {
            if let Some(caller) = self.answerers.remove(&id) {
                let done = |message| Reply::Done(Done { message, key: None });
                let _ = caller.send(outcome.map_or_else(Reply::Denied, done));
            }
        }
        if !self.dry_run {
            self.listeners.follow(&policy, &self.memory, &self.events);
        }
        while self.tasks.try_join_next().is_some() {}
        decision.actions.into_iter().for_each(|action| self.perform(action));
        self.stay_awake.send_if_modified(|held| {
            let wanted = decision.stay_awake && !self.dry_run;
            std::mem::replace(held, wanted) != wanted
        });
        if !self.stopping {
            self.supervisor.scanned(&self.memory);
        }
        decision.wake
    }

    /// The files whose growth no decision waits for.
    fn routine(&self) -> Paths {
        let awaited: HashSet<_> = decide::awaited(&self.memory).map(|it| it.seen.process).collect();
        let files = self.observer.routine.iter().filter(|(process, _)| !awaited.contains(process));
        files.map(|(_, path)| path.into()).collect()
    }

    fn reload(&mut self) -> Result<(), String> {
        let complain =
            |error| format!("The policy was not reloaded, and the old one stays in force. {error}");
        let loaded = self.source.load().map_err(complain);
        self.reload_error = loaded.as_ref().err().cloned();
        self.policy = Arc::new(loaded?);
        Ok(())
    }

    /// Takes in an event that asks nothing, and hands back any other.
    fn take_result(&mut self, pass: &mut Pass, event: Event) -> Option<Event> {
        match event {
            Event::Reported(id, report) => drop(decide::report(pass, &mut self.memory, id, report)),
            Event::Posted(id, result) => decide::posted(pass, &mut self.memory, id, result),
            Event::Interrupted(key, result) => {
                decide::interrupted(pass, &mut self.memory, key, result)
            }
            Event::Ended(key, result) => decide::ended(pass, &mut self.memory, key, result),
            Event::Expelled(place, result) => {
                decide::expelled(pass, &mut self.memory, &place, result)
            }
            Event::Entered(chore) => decide::members::entered(pass, &mut self.memory, *chore),
            Event::RevivalFailed(key, why) => {
                decide::revival_failed(pass, &mut self.memory, key, why)
            }
            Event::Queue(site, job, result) => {
                self.queues.outdate(&site);
                decide::queue::done(pass, &mut self.memory, &site, *job, result);
            }
            Event::Rehearsed(id) => {
                let mail = self.memory.mailbox.get(&id)?;
                pass.log(
                    self.memory.sessions.get(&mail.session),
                    "would-send",
                    format!("{:?}", mail.text),
                );
            }
            Event::SleepRefusal(refusal) => {
                if let Some(why) = &refusal {
                    pass.log(
                        None,
                        "warning",
                        format!("the machine may go to sleep while agents work: {why}"),
                    );
                }
                self.sleep_refusal = refusal;
            }
            Event::Answered(id, result) => decide::answer_ended(&mut self.memory, id, result),
            Event::Listening(channel, trouble) => {
                decide::listening(pass, &mut self.memory, channel, trouble)
            }
            Event::Bulletin(text) => decide::bulletin::written(pass, &mut self.memory, text),
            Event::Stop => self.stopping = true,
            Event::Reload => {}
            Event::Asked(..)
            | Event::Steering(..)
            | Event::Received(..)
            | Event::Request { .. } => return Some(event),
        }
        None
    }

    fn judge(&mut self, pass: &mut Pass, event: Event) -> Option<Pending> {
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
            Event::Request { pid, request, reply } => match *request {
                Request::Health => return Some(Pending::Health(reply)),
                Request::Snapshot => return Some(Pending::Snapshot(reply)),
                // A caller who has given up has been told that it failed.
                Request::Command(_) if reply.is_closed() => return None,
                Request::Command(command) => (pid, command, reply),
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

    pub(super) fn note(&mut self, log: Vec<Entry>) {
        for entry @ Entry { key, name, action, reason, .. } in &log {
            let (session, key) = (name.as_deref(), key.map(String::from));
            let session_of = entry.key.and_then(|key| self.memory.sessions.get(&key));
            let pane =
                session_of.and_then(|session| Some(session.seen.pane.as_ref()?.id.to_string()));
            if matches!(
                action.as_str(),
                "warning"
                    | "problem"
                    | "undelivered"
                    | "unanswered"
                    | "push-failed"
                    | "push-dropped"
                    | "stop-failed"
                    | "release-failed"
                    | "queue-unknown"
                    | "revive-failed"
            ) {
                tracing::warn!(session, key, pane, action, reason, "{entry}");
            } else {
                tracing::info!(session, key, pane, action, reason, "{entry}");
            }
        }
        self.unrecorded.extend(log);
        self.unrecorded.drain(..self.unrecorded.len().saturating_sub(UNRECORDED));
    }

    pub(super) fn record(&mut self) {
        let saved = self.store.save(
            &self.memory,
            self.observer.bookmarks(),
            &self.unrecorded,
            self.last_scan,
        );
        if saved.as_ref().is_err_and(store::is_damage)
            && let Ok(aside) = self.store.replace()
        {
            let mut pass = Pass::new(&self.policy, host::now());
            let text = format!(
                "The database was damaged, and is now {}. Only the log is lost.",
                aside.display()
            );
            decide::notice(&mut pass, &mut self.memory, text);
            let log = pass.finish().log;
            self.note(log);
            self.wake.notify_one();
        }
        self.record_error = saved
            .err()
            .map(|error| format!("its state cannot be recorded ({error}), so nothing is typed"));
        if self.record_error.is_none() {
            self.unrecorded.clear();
        }
    }

    /// Someone who has stopped listening misses nothing that matters, so failed sends are let go.
    fn answer(&mut self, pending: Pending) {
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

    fn tell_senders(&mut self, settled: &[(MailId, Outcome)]) {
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

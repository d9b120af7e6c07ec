//! One turn of the loop. Nothing is done, and nobody is answered, until its decision is on disk.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;

use super::requests::Pending;
use super::{Daemon, Event};
use crate::control::Reply;
use crate::decide::{self, Pass};
use crate::host;
use crate::host::watch::Paths;
use crate::model::{Done, Exit, Member};

/// A healthy tmux answers well within this, and so in the same turn. The first turn can wait longer.
const TMUX_PATIENCE: [Duration; 2] = [Duration::from_secs(1), Duration::from_millis(100)];

impl Daemon {
    /// Returns when the next turn is due, if before the next scan.
    pub(super) async fn step(&mut self, events: Vec<Event>) -> Option<Timestamp> {
        let reload =
            events.iter().any(|event| matches!(event, Event::Reload)).then(|| self.reload());
        let policy = self.policy.clone();
        let patience = TMUX_PATIENCE[usize::from(self.last_scan.is_some())];
        self.watch.begin_pass();
        let mut observation = self.observer.pass(&policy, &self.memory, patience).await;
        decide::members::widen(&self.memory, &mut observation);
        self.queues.add_to(&mut observation, &self.memory, &policy, &self.wake);
        let count = self.meter.count();
        (observation.tallies, observation.counting) = (count.tallies, count.partial);
        (observation.stints, observation.replies) = (count.stints, count.replies);
        let is_uncounted = |it: &Member| !observation.stints.contains_key(&it.stint);
        let is_behind = decide::members::all(&observation).any(is_uncounted);
        observation.counting |= is_behind;
        observation.problems.extend(
            [self.record_error.clone(), self.ledger_error.take(), count.problem]
                .into_iter()
                .flatten(),
        );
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
        let keeps_budget = self.brief_meter(&observation, count.entered, now);
        self.rewatch(keeps_budget);
        let (before, is_eventful) = (self.store.changes(), !decision.log.is_empty());
        self.record(decision.log);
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
        self.call_off_stops();
        decision.actions.into_iter().for_each(|action| self.perform(action));
        self.stay_awake.send_if_modified(|held| {
            let wanted = decision.stay_awake && !self.dry_run;
            std::mem::replace(held, wanted) != wanted
        });
        if !self.stopping {
            self.supervisor.scanned(&self.memory);
        }
        self.pace.end(is_eventful);
        decision.wake
    }

    /// A routine file is watched only if a rule waits for its next line, or a budget for its spend.
    fn rewatch(&mut self, keeps_budget: bool) {
        let awaited: HashSet<_> = decide::awaited(&self.memory).map(|it| it.seen.process).collect();
        let (mut dirs, mut routine) = (std::mem::take(&mut self.observer.dirs), Paths::new());
        for (process, path) in &self.observer.routine {
            let is_awaited = awaited.contains(process);
            dirs.extend(path.parent().filter(|_| is_awaited || keeps_budget).map(Into::into));
            routine.extend((!is_awaited).then(|| path.into()));
        }
        // The lock never changes, so an event for it means that the state directory is being removed.
        dirs.extend(self.claim.as_ref().map(|_| self.dirs.lock().into()));
        // What was written before a directory came under watch has made no event.
        if self.watch.set(&dirs) | self.watch.set_routine(routine) {
            self.stir.notify_one();
        }
    }

    fn reload(&mut self) -> Result<(), String> {
        let complain =
            |error| format!("The policy was not reloaded, and the old one stays in force. {error}");
        let loaded = match self.source.path.metadata() {
            // It would be empty by now, and so lift every budget.
            Ok(file) if !file.is_file() => {
                Err(Exit::Usage.because("It came through a pipe, which can be read only once."))
            }
            _ => self.source.load(),
        };
        let loaded = loaded.map_err(|error| self.policy.redactor.redact(&complain(error)));
        self.reload_error = loaded.as_ref().err().cloned();
        self.policy = Arc::new(loaded?);
        Ok(())
    }

    /// Takes in an event that asks nothing, and hands back any other.
    fn take_result(&mut self, pass: &mut Pass, event: Event) -> Option<Event> {
        match event {
            Event::Reported(id, report) => drop(decide::report(pass, &mut self.memory, id, report)),
            Event::Posted(id, result) => decide::posted(pass, &mut self.memory, id, result),
            Event::Stopped(whom, result) => {
                decide::ceiling::stop::carried_out(pass, &mut self.memory, &whom, result)
            }
            Event::Entered(chore) => decide::members::entered(pass, &mut self.memory, *chore),
            Event::RevivalFailed(key, why) => decide::revival_failed(
                pass,
                &mut self.memory,
                key,
                self.policy.redactor.excerpt(&why),
            ),
            Event::Queue(site, job, result) => {
                self.queues.outdate(&site);
                decide::queue::done(pass, &mut self.memory, &site, *job, result);
            }
            Event::Rehearsed(id) => {
                let mail = self.memory.mailbox.get(&id)?;
                pass.log(
                    self.memory.sessions.get(&mail.session),
                    "would-send",
                    format!("{:?}", self.policy.redactor.excerpt(&mail.text)),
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
            | Event::Tested(..)
            | Event::Request { .. } => return Some(event),
        }
        None
    }
}

//! One round of the loop: the turn, with all that only a daemon adds to it before and after.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::sync::oneshot;

use super::hub::{Call, Place, Served};
use super::message::{Connection, Message, unknown_caller};
use super::requests::Asker;
use super::{Daemon, Phase};
use crate::control::Reply;
use crate::decide::{Input, Request, Scan};
use crate::host::{self, watch::Paths};
use crate::model::{Command, Decision, Exit, HostName, Observation, ProcessId, Spend};
use crate::observe::caller;
use crate::policy::LoopAction;

/// A healthy tmux answers well within this, and so in the same turn. The first turn can wait longer.
const TMUX_PATIENCE: [Duration; 2] = [Duration::from_secs(1), Duration::from_millis(100)];

/// Each write to a watched file costs a wake-up, so in a larger fleet loops are left to the scans.
const FEW_FILES: usize = 32;

/// A round's messages, by what becomes of each.
#[derive(Default)]
struct Sorted {
    inputs: Vec<Input>,
    requests: Vec<(Request, Asker)>,
    /// For after the turn.
    others: Vec<Message>,
    /// The same, for what has to go to another host or has come from one.
    relays: Vec<(HostName, Option<ProcessId>, Command, oneshot::Sender<Reply>)>,
    reads: Vec<(Call, oneshot::Sender<Reply>)>,
}

impl Daemon {
    /// Returns when the next turn is due, if before the next scan.
    pub(super) async fn step(&mut self, messages: Vec<Message>) -> Option<Timestamp> {
        let (mut sorted, policy) = (Sorted::default(), self.runner.policy.clone());
        if messages.iter().any(|message| matches!(message, Message::Reload)) {
            let reloaded = Input::Reloaded(self.source.path.clone());
            sorted.inputs.push(self.reload().map_or_else(Input::Notice, |()| reloaded));
        }
        self.follow_zone();
        self.follow_hub();
        let is_own = |it: &Message| {
            matches!(it, Message::Input(_) | Message::Ask(Request::Send(..) | Request::Key(..), _))
        };
        self.runner.observer.is_whole_due |= !Arc::ptr_eq(&policy, &self.runner.policy);
        self.choose_sessions(!messages.iter().all(is_own));
        let (observation, entered, counted) = self.observe().await;
        messages.into_iter().for_each(|message| self.sort(message, &observation, &mut sorted));
        let (requests, askers): (_, Vec<_>) = sorted.requests.into_iter().unzip();

        let was_open = self.runner.store().is_some_and(|store| store.is_open());
        let mut decision = self.runner.turn(Scan::All(&observation), sorted.inputs, requests);
        self.follow_store(was_open, &decision);
        let keeps_budget = self.meter.brief(&self.runner, &observation, entered);
        self.rewatch(keeps_budget);
        self.invite_asks(self.phase != Phase::Stopping);
        let next_ask = self.answer_asks(counted);

        let verdicts = std::mem::take(&mut decision.verdicts);
        askers.into_iter().zip(verdicts).for_each(|(asker, verdict)| self.answer(asker, verdict));
        self.callers.tell(self.runner.core.memory(), &decision);
        self.tell_hub();
        sorted
            .relays
            .into_iter()
            .for_each(|(host, agent, command, to)| self.relay(host, agent, command, to));
        sorted.reads.into_iter().for_each(|(call, to)| self.read_for_host(call, to));
        for message in sorted.others {
            match message {
                Message::Heard(heard) => self.hear(*heard),
                Message::Test(channel, caller) => self.test(channel, caller),
                Message::Tested(_, result, reply) => drop(reply.send(Reply::Tested(result))),
                _ => {}
            }
        }
        let (memory, is_stopping) = (self.runner.core.memory(), self.phase == Phase::Stopping);
        if !self.is_dry_run() {
            let link = self.hub.as_ref().map(|it| &it.link);
            self.listeners.follow(&self.runner.policy, memory, link, &self.lines.messages);
        }
        self.tasks.call_off_stops(memory, is_stopping);
        let stay_awake = decision.stay_awake && !self.is_dry_run();
        self.stay_awake.send_if_modified(|held| std::mem::replace(held, stay_awake) != stay_awake);
        if !is_stopping {
            self.supervisor.turned(memory);
            self.phase = Phase::Running;
            decision.actions.into_iter().for_each(|action| self.perform(action));
        }
        let cost = self.waking.pace.end(!decision.log.is_empty());
        if self.runner.observer.was_whole() {
            self.waking.calm.after_whole_pass(cost);
        }
        decision.wake.into_iter().chain(next_ask).min()
    }

    /// With the spend that the meter had entered for the count in it, and the request that this answers.
    async fn observe(&mut self) -> (Observation, Spend, u64) {
        self.waking.watch.begin_pass();
        let patience = TMUX_PATIENCE[usize::from(self.phase != Phase::FirstTurn)];
        let mut seen = self.runner.observe(Some(patience)).await;
        let (memory, policy) = (self.runner.core.memory(), &self.runner.policy);
        self.queues.add_to(&mut seen, memory, policy, &self.waking.wake);
        let count = self.meter.worker.count();
        (seen.tallies, seen.periods, seen.replies) = (count.tallies, count.periods, count.replies);
        let is_behind = seen.members().any(|it| !seen.periods.contains_key(&it.period));
        seen.counting = count.partial || is_behind;
        let problems = [self.record_error(), self.troubles.ledger.take(), count.problem];
        seen.problems.extend(problems.into_iter().flatten());
        seen.hub = self.see_hub();
        (seen, count.entered, count.answers)
    }

    fn sort(&mut self, message: Message, observation: &Observation, sorted: &mut Sorted) {
        match message {
            Message::Input(input) => {
                if let Input::Queue(id, ..) = &input {
                    self.queues.outdate(id);
                }
                sorted.inputs.push(input);
            }
            // What is not taken now stays with the service, for the next daemon.
            Message::Ask(Request::Phone(..), _) | Message::Heard(_)
                if self.phase == Phase::Stopping => {}
            Message::Heard(_) => sorted.others.push(message),
            Message::Call(body, expires, reply) => match self.take_call(&body, expires, reply) {
                Some(Served::Judged(request, asker)) => sorted.requests.push((request, asker)),
                Some(Served::Read(call, to)) => sorted.reads.push((call, to)),
                None => {}
            },
            Message::Ask(request, leave) => {
                let step = match &request {
                    Request::Send(id, step) => Some((*id, step.clone())),
                    _ => None,
                };
                sorted.requests.push((request, Asker::Gate(leave, step)));
            }
            // A caller who has given up has been told that it failed.
            Message::Command(.., caller) if caller.is_closed() => {}
            Message::Command(mut command, host, Connection { pid: Some(pid), reply, .. }) => {
                let agent = caller::agent_of(pid, observation.sightings.iter());
                let reply = match host
                    .map_or_else(|| self.place_of(&mut command), |it| Ok(self.place_of_host(it)))
                {
                    Err(denial) => return drop(reply.send(Reply::Denied(denial))),
                    Ok(Place::On(host)) => {
                        return sorted.relays.push((host, agent, *command, reply));
                    }
                    Ok(Place::Everywhere) if agent.is_none() => {
                        self.relay_to_all((*command).clone(), reply)
                    }
                    Ok(_) => reply,
                };
                sorted.requests.push((Request::Command(agent, command), Asker::Verb(reply)));
            }
            Message::Command(.., caller) => {
                drop(caller.reply.send(Reply::Denied(unknown_caller())))
            }
            Message::Tested(ref channel, ref result, _) => {
                sorted.inputs.extend(channel.clone().map(|it| Input::Tested(it, result.clone())));
                sorted.others.push(message);
            }
            Message::Test(..) => sorted.others.push(message),
            Message::SleepRefusal(refusal) => {
                sorted.inputs.extend(refusal.clone().map(Input::SleepRefused));
                self.troubles.sleep = refusal;
            }
            Message::Stop => self.phase = Phase::Stopping,
            Message::Reload => {}
        }
    }

    /// Tells the subscribers of a change, and takes up a database that has been made anew.
    fn follow_store(&mut self, was_open: bool, decision: &Decision) {
        let Some(store) = self.runner.store() else { return };
        let (changes, is_open) = (store.changes(), store.is_open());
        let has_changed = std::mem::replace(&mut self.saves, changes) != changes;
        has_changed.then(|| self.lines.changes.send_modify(|count| *count += 1));
        let is_quiet = decision.actions.is_empty() && self.runner.record_error.is_none();
        self.waking.calm.after_pass(is_quiet && !has_changed);
        if !was_open || !is_open {
            self.claim_database();
        }
        if was_open && !is_open {
            self.waking.wake.notify_one();
        }
    }

    /// A routine file is watched only if a rule waits for its next line, a budget for its spend, or
    /// the loop rule for a burst of lines.
    fn rewatch(&mut self, keeps_budget: bool) {
        let awaited: HashSet<_> = self.runner.core.awaited().map(|it| it.seen.process).collect();
        let (mut dirs, mut routine) = (self.runner.observer.take_dirs(), Paths::new());
        let minds_bursts = self.runner.policy.settings.loops.action != LoopAction::Off
            && self.runner.observer.routine().count() <= FEW_FILES;
        for (process, path) in self.runner.observer.routine() {
            let is_awaited = awaited.contains(&process);
            let is_watched = is_awaited || keeps_budget || minds_bursts;
            dirs.extend(path.parent().filter(|_| is_watched).map(Into::into));
            routine.extend((!is_awaited).then(|| path.into()));
        }
        // The lock never changes, so an event for it means that the state directory is being removed.
        dirs.extend((!self.is_dry_run()).then(|| self.runner.dirs.lock().into()));
        // What was written before a directory came under watch has made no event.
        let (watch, is_whole) = (&mut self.waking.watch, self.runner.observer.was_whole());
        let has_more = if is_whole { watch.set(&dirs) } else { watch.add(&dirs) };
        match has_more | watch.set_routine(routine) {
            true if is_whole => watch.stir(),
            true => self.waking.wake.notify_one(),
            false => {}
        }
    }

    /// A laptop travels. The policy's text stays as it was loaded.
    fn follow_zone(&mut self) {
        let policy = &self.runner.policy;
        let [old, new] = [&policy.zone, &host::zone()].map(|it| {
            let info = it.to_offset_info(host::now());
            (it.iana_name().map(String::from), info.offset())
        });
        if old != new
            && let Ok(moved) = self.source.with_text(&policy.text)
        {
            self.runner.policy = moved.into();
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
        let loaded = loaded.map_err(|error| self.runner.policy.redactor.redact(&complain(error)));
        self.troubles.reload = loaded.as_ref().err().cloned();
        self.runner.policy = Arc::new(loaded?);
        Ok(())
    }
}

//! A core with a phone, and sessions that do as they are told.

use crate::decide::testing::*;
use crate::decide::{Core, Input, Request, Scan, Turn, in_force};
use crate::policy::Policy;

pub const NTFY: &str = "[[channel]]\nkind = 'ntfy'\ntopic = 'alerts'\nreply_topic = 'replies'";
pub const TELEGRAM: &str = "[[channel]]\nkind = 'telegram'\ntoken = '1:made-up'\nuser_id = 1";

pub struct Night {
    pub policy: Policy,
    pub core: Core,
    pub seen: Vec<Sighting>,
    /// What the first session has spent.
    pub tokens: u64,
    pub inputs: Vec<Input>,
    pub shown: Vec<Delivery>,
    pub typed: Vec<(SessionKey, String)>,
    pub revived: Vec<SessionKey>,
    pub second: i64,
    /// The gate refuses every send.
    pub is_blocked: bool,
    taps: usize,
}

pub fn with_phone(settings: &str) -> Policy {
    policy(&format!(
        "notify.desktop = false\nceiling.wrap_up = '0s'\nceiling.warn_at = 100\n{settings}\n{NTFY}"
    ))
}

impl Night {
    pub fn new(settings: &str, activities: impl IntoIterator<Item = Activity>) -> Night {
        let resumable = |it: &Session| Sighting {
            resume_line: Some(format!("resume id{}", it.key.0)),
            ..it.seen.copy()
        };
        let seen = memory(activities).sessions.values().map(resumable).collect();
        let (policy, core) = (with_phone(settings), Core::new(Memory::default()));
        let (tokens, inputs, shown, typed, revived, second, is_blocked, taps) = Default::default();
        let mut night = Night {
            policy,
            core,
            seen,
            tokens,
            inputs,
            shown,
            typed,
            revived,
            second,
            is_blocked,
            taps,
        };
        night.wait(1);
        night
    }

    pub fn session(&self) -> &Session {
        &self.core.memory().sessions[&S1]
    }

    fn observe(&self) -> Observation {
        let Sighting { engine, account, id, cwd, .. } = self.seen[0].clone();
        let conversation = Conversation { engine, account: account.dir, id: id.unwrap() };
        let tally =
            Tally { conversation, cwd, spend: Spend { tokens: self.tokens, ..Spend::default() } };
        let ceilings = in_force(self.core.memory(), &self.policy, at(self.second));
        let tallies = Tallies::from_iter(ceilings.iter().map(|it| (it.since, vec![tally.clone()])));
        Observation {
            sightings: self.seen.iter().map(|it| it.clone().into()).collect(),
            tallies: tallies.into(),
            ..Observation::default()
        }
    }

    /// Takes turns until nothing is left to do.
    fn settle(&mut self, mut requests: Vec<Request>) -> Vec<Verdict> {
        let mut verdicts = Vec::new();
        for round in 0..50 {
            let (seen, inputs) = (self.observe(), std::mem::take(&mut self.inputs));
            let turn = Turn::new(&self.policy, at(self.second), Scan::All(&seen));
            let (mut seed, requests) = ([round; 32], std::mem::take(&mut requests));
            seed[..8].copy_from_slice(&self.core.memory().last.delivery.to_le_bytes());
            let decision = self.core.turn(Turn { seed: Some(seed), inputs, requests, ..turn });
            verdicts.extend(decision.verdicts);
            if decision.actions.is_empty() {
                return verdicts;
            }
            decision.actions.into_iter().for_each(|action| self.perform(action));
        }
        panic!("the daemon spins");
    }

    fn perform(&mut self, action: Action) {
        let memory = self.core.memory();
        match action {
            Action::Push(id) => {
                self.shown.push(memory.outbox[&id].clone());
                self.inputs.push(Input::Pushed(id, Posted::Delivered));
            }
            Action::Send(order) if self.is_blocked => {
                let obstacle = Obstacle::Blocked("a draft".into());
                self.inputs.push(Input::Sent(order.mail, SendStep::Refused(obstacle)));
            }
            Action::Send(SendOrder { mail, text, .. }) => {
                self.typed.push((memory.mailbox[&mail].session, text));
                self.inputs
                    .extend([SendStep::Ready, SendStep::Arrived].map(|it| Input::Sent(mail, it)));
            }
            Action::Stop(order) => {
                let (activity, result) = match order.step {
                    StopStep::Interrupt => {
                        (Activity::Idle(Rest::Interrupted), StopResult::Interrupted)
                    }
                    _ => (Activity::Ended(None), StopResult::Ended(End::Exited { draft: None })),
                };
                self.seen[order.key.0 as usize - 1].activity = activity;
                self.inputs.push(Input::Stopped(StopSubject::Session(order.key), result));
            }
            Action::Revive { key, .. } => self.revived.push(key),
            other => panic!("{other:?}"),
        }
    }

    pub fn wait(&mut self, seconds: i64) {
        for _ in 0..seconds {
            self.second += 1;
            self.settle(Vec::new());
        }
    }

    pub fn lose(&mut self, loss: Loss) {
        self.seen.iter_mut().for_each(|it| it.activity = Activity::Lost(loss));
        self.wait(5);
    }

    /// Each session has a new process, at its prompt.
    pub fn come_back(&mut self) {
        let now = at(self.second);
        for seen in &mut self.seen {
            (seen.activity, seen.since, seen.attached_at) = (IDLE, now, now);
            seen.process = ProcessId::new(seen.process.pid + 100, 2);
        }
        self.wait(1);
    }

    pub fn order(&mut self, command: Command) -> Result<Effect, Denial> {
        match self.settle(vec![Request::Command(None, command.into())]).remove(0) {
            Verdict::Command(effect) => effect,
            other => panic!("{other:?}"),
        }
    }

    /// Those of the remedies on offer.
    pub fn labels(&self) -> Vec<&str> {
        self.core.memory().open_needs().flat_map(|it| &it.actions).map(|it| &*it.label).collect()
    }

    #[track_caller]
    pub fn token(&self, label: &str) -> String {
        let mut buttons = self.shown.iter().flat_map(|it| &it.presentation.buttons);
        buttons.rfind(|it| it.text == label).expect("there is no such button").token.clone()
    }

    pub fn tap(&mut self, token: &str, authenticated: bool) {
        self.taps += 1;
        let (id, body) = (self.taps.to_string(), Body::Tap(token.into()));
        let tap = Incoming { id, at: at(self.second), authenticated, body };
        self.settle(vec![Request::Phone(
            self.policy.settings.channels[0].id(),
            tap.into(),
            Role::Lead,
        )]);
    }

    #[track_caller]
    pub fn press(&mut self, label: &str) {
        self.tap(&self.token(label), true);
    }

    pub fn has_said(&self, words: &str) -> bool {
        self.shown
            .iter()
            .any(|it| matches!(&it.alert, Alert::Reply { text, .. } if text.contains(words)))
    }
}

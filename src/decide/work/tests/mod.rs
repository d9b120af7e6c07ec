//! Goals and sequences, played through the whole core.

mod goals;
mod sequences;

use crate::decide::testing::*;
use crate::decide::{Core, Input, Request, Scan, Turn};
use crate::policy::Policy;
use prose::LastWords;

fn finished() -> Activity {
    rest(LastWords::Statement("Done.".into()), false)
}

fn rest(words: LastWords, background: bool) -> Activity {
    Activity::Idle(Rest::Finished { words, background })
}

fn asks() -> Activity {
    rest(LastWords::Question("Which one?".into()), false)
}

/// What the helpers do is done to the first session.
struct Night {
    policy: Policy,
    core: Core,
    seen: Observation,
    now: i64,
    checks: Vec<CheckOrder>,
    ended_checks: usize,
    /// Those that the gate has been given, and has not begun.
    at_gate: Vec<SendOrder>,
    log: Vec<LogEntry>,
}

impl Night {
    fn new(settings: &str, activities: impl IntoIterator<Item = Activity>) -> Night {
        let sightings = memory(activities).sessions.values().map(|it| it.seen.clone()).collect();
        let mut night = Night {
            policy: policy(settings),
            core: Core::new(Memory::default()),
            seen: Observation { sightings, ..Observation::default() },
            now: 0,
            checks: Vec::new(),
            ended_checks: 0,
            at_gate: Vec::new(),
            log: Vec::new(),
        };
        night.wait(10);
        night
    }

    fn turn(&mut self, inputs: Vec<Input>, requests: Vec<Request>) -> Vec<Verdict> {
        let turn = Turn::new(&self.policy, at(self.now), Scan::All(&self.seen));
        let decision = self.core.turn(Turn { inputs, requests, ..turn });
        for action in decision.actions {
            match action {
                Action::Send(order) => self.at_gate.push(order),
                Action::Work(WorkAction::Check(order)) => self.checks.push(*order),
                Action::Work(WorkAction::EndCheck(_)) => self.ended_checks += 1,
                _ => {}
            }
        }
        self.log.extend(decision.log);
        decision.verdicts
    }

    fn wait(&mut self, seconds: i64) {
        self.now += seconds;
        self.turn(Vec::new(), Vec::new());
    }

    fn ask(&mut self, agent: Option<usize>, command: Command) -> Result<Effect, Denial> {
        let agent = agent.map(|index| self.seen.sightings[index].process);
        match self.turn(Vec::new(), vec![Request::Command(agent, command.into())]).pop() {
            Some(Verdict::Command(effect)) => effect,
            _ => panic!("a command has a verdict"),
        }
    }

    fn order(&mut self, command: Command) {
        self.ask(None, command).unwrap();
    }

    fn pause(&mut self) {
        self.order(Command::Pause { session: None, span: None });
    }

    fn resume(&mut self) {
        self.order(Command::Resume { session: None });
    }

    fn becomes(&mut self, activity: Activity) {
        self.now += 5;
        let seen = &mut self.seen.sightings[0];
        if matches!(activity, Activity::Idle(Rest::Finished { .. })) {
            seen.output_at = Some(at(self.now));
        }
        (seen.activity, seen.since) = (activity, at(self.now));
        self.wait(0);
    }

    fn fails(&mut self, fault: Fault) {
        self.becomes(failed(&self.now.to_string(), fault, at(self.now + 5)));
    }

    /// The texts that the gate gets leave for. The session has each, and works on it.
    fn deliver(&mut self) -> Vec<String> {
        let texts = self.hand_in();
        texts.first().inspect(|_| self.becomes(WORKING));
        texts
    }

    /// The same, with no turn.
    fn hand_in(&mut self) -> Vec<String> {
        let mut texts = Vec::new();
        for order in std::mem::take(&mut self.at_gate) {
            if self.may_paste(&order) {
                self.turn(vec![Input::Sent(order.mail, SendStep::Arrived)], Vec::new());
                texts.push(order.text);
            }
        }
        texts
    }

    fn may_paste(&mut self, order: &SendOrder) -> bool {
        let verdicts = self.turn(Vec::new(), vec![Request::Send(order.mail, SendStep::Ready)]);
        matches!(verdicts[..], [Verdict::Leave(true)])
    }

    /// Only what is stored survives.
    fn restart(&mut self) {
        let mut memory = self.core.memory().clone();
        for session in memory.sessions.values_mut() {
            session.work = serde_json::from_value(serde_json::json!(session.work)).unwrap();
        }
        memory.mailbox.values_mut().for_each(|mail| mail.busy = false);
        (self.core, self.at_gate, self.checks) = (Core::new(memory), Vec::new(), Vec::new());
        self.wait(1);
    }

    fn work(&self) -> Work {
        self.core.memory().sessions[&S1].work.as_deref().cloned().unwrap_or_default()
    }

    fn logged(&self, kind: EventKind) -> Vec<&str> {
        self.log.iter().filter(|it| it.kind == kind).map(|it| it.reason.as_str()).collect()
    }

    fn needs(&self) -> Vec<&str> {
        self.core.memory().pressing().map(|need| need.text.as_str()).collect()
    }
}

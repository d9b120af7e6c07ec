//! A simulated fleet, gate and receiver around the real `decide`, which checks the daemon's promises
//! as the night goes on.

mod gate;

use std::collections::BTreeMap;
use std::path::Path;

use fleet_atc::decide::{self, Core, Input, Request, Scan, Turn};
use fleet_atc::model::prose::LastWords;
use fleet_atc::model::*;
use fleet_atc::policy::Policy;
use fleet_atc::store;
use jiff::Timestamp;
use jiff::tz::TimeZone;

use super::agent::Agent;

#[derive(Clone, Copy, Debug)]
pub enum Happening {
    /// The session's turn ends in this error, and so do this many turns after it.
    Fails(usize, Fault, u32),
    /// The provider is down for this long, and every working session fails.
    Outage(Span),
    /// The account is at its limit for this long.
    Limit(Span),
    /// A turn of its own is about to end, and well unless the API is failing.
    Finishes(usize),
    /// Its turn waits for the model for ever, and so do this many turns after it.
    Hangs(usize, u32),
    /// It repeats one call, and may stop that when it is told.
    Loops(usize, bool),
    /// A person sets it a goal, whose check fails this many times.
    Goal(usize, u32),
    /// Its turn ends in "Shall I go on?".
    StopsToAsk(usize),
    /// It begins a tool that never ends.
    RunsTool(usize),
    Asks(usize),
    Interrupted(usize),
    /// A person prompts it.
    Prompted(usize),
    Draft(usize, bool),
    Exits(usize),
    /// A new process takes up the conversation.
    Resumed(usize),
    /// Its files cannot be read.
    Blind(usize, bool),
    Pause(usize, bool),
    /// The daemon is killed this many steps into its next send.
    Crash(u8),
    ReceiverDown(bool),
    /// A person limits the fleet to this many turns, for this long.
    Ceiling(u64, Span),
    /// Escape does not stop it.
    Stubborn(usize),
}

pub struct Night {
    pub policy: Policy,
    pub now: Timestamp,
    core: Core,
    pub agents: Vec<Agent>,
    pub log: Vec<LogEntry>,
    /// What the receiver has taken, by message id.
    pub received: BTreeMap<String, Alert>,
    pub woke_at: Option<Timestamp>,
    pub longest_text: usize,
    /// If set, each turn in which a session rests is compared with a turn over all, and counted here.
    pub comparisons: Option<usize>,
    heard: Vec<Heard>,
    wake: Option<Timestamp>,
    down_until: Timestamp,
    limited_until: Timestamp,
    crash_in: Option<u8>,
    receiver_down: bool,
    serial: u64,
    /// When each turn ended. A turn costs one token.
    turns: Vec<Timestamp>,
    /// Its start, its budget and its deadline.
    ceiling: Option<(Timestamp, u64, Timestamp)>,
}

impl Night {
    pub fn new(policy: &str, agents: usize) -> Night {
        let text = format!(
            "notify.desktop = false\nceiling = {{ warn_at = 100, wrap_up = '0s' }}\n{policy}\n[[channel]]\nkind = 'webhook'\nurl = 'http://localhost/'"
        );
        let now: Timestamp = "2027-01-04T22:00:00Z".parse().unwrap();
        let mut night = Night {
            policy: Policy::parse(&text, Path::new("/"), TimeZone::UTC).unwrap(),
            now,
            core: Core::new(Memory::default()),
            agents: (0..agents).map(|index| Agent::new(index, now)).collect(),
            log: Vec::new(),
            received: BTreeMap::new(),
            woke_at: None,
            longest_text: 0,
            comparisons: None,
            heard: Vec::new(),
            wake: None,
            down_until: now,
            limited_until: now,
            crash_in: None,
            receiver_down: false,
            serial: 0,
            turns: Vec::new(),
            ceiling: None,
        };
        night.turn();
        night
    }

    pub fn happen(&mut self, happening: Happening) {
        self.run_for(Span::millis(1));
        let now = self.now;
        let soon = Some(now + Span::secs(1));
        let mut working: Vec<_> =
            self.agents.iter_mut().filter(|agent| agent.is_working()).collect();
        match happening {
            Happening::Outage(span) => {
                self.down_until = now + span;
                working.iter_mut().for_each(|agent| agent.busy_until = soon);
            }
            Happening::Limit(span) => {
                self.limited_until = now + span;
                working.iter_mut().for_each(|agent| agent.busy_until = soon);
            }
            Happening::Ceiling(turns, span) => {
                let (budget, deadline) = (Some(Budget::Tokens(turns)), Some(now + span));
                let limit =
                    Command::Limit { keep: None, target: LimitTarget::All, budget, deadline };
                self.command(limit).unwrap();
                self.ceiling = Some((now, turns, now + span));
            }
            Happening::Goal(index, failures) => {
                let (session, check) = (self.agents[index].seen.name.clone(), "make test".into());
                let goal = WorkCommand::SetGoal { session, check, max: 5, timeout: Span::mins(10) };
                if self.command(Command::Work(goal)).is_ok() {
                    (self.agents[index].failing_checks, self.agents[index].rounds) = (failures, 0);
                }
            }
            Happening::Stubborn(index) => self.agents[index].stubborn = true,
            Happening::Crash(steps) => self.crash_in = Some(steps),
            Happening::ReceiverDown(down) => self.receiver_down = down,
            Happening::Draft(index, draft) => self.agents[index].draft = draft,
            Happening::Blind(index, blind) => self.agents[index].blind = blind,
            Happening::Pause(index, paused) => {
                let session = Some(self.agents[index].seen.name.clone());
                let command = if paused {
                    Command::Pause { session, span: None }
                } else {
                    Command::Resume { session }
                };
                if self.command(command).is_ok() {
                    self.agents[index].paused = paused;
                    self.agents[index].past_deadline &= paused;
                }
            }
            Happening::Resumed(index) if !self.agents[index].seen.activity.is_live() => {
                let agent = &mut self.agents[index];
                agent.seen.process.start += 1;
                agent.seen.attached_at = now;
                let inherited =
                    |failure: Failure| Activity::Failed(Failure { inherited: true, ..failure });
                let Activity::Ended(last) = agent.seen.activity.clone() else { return };
                agent.begin(last.map_or(Activity::Idle(Rest::Fresh), inherited), now);
            }
            Happening::Fails(index, ..)
            | Happening::Finishes(index)
            | Happening::Asks(index)
            | Happening::Hangs(index, _)
            | Happening::RunsTool(index)
            | Happening::Loops(index, _)
            | Happening::StopsToAsk(index)
            | Happening::Interrupted(index)
            | Happening::Prompted(index)
            | Happening::Exits(index)
            | Happening::Resumed(index) => self.agents[index].undergo(happening, now),
        }
        self.turn();
    }

    pub fn memory(&self) -> &Memory {
        self.core.memory()
    }

    fn decide(&mut self, scan: Scan, inputs: Vec<Input>, requests: Vec<Request>) -> Decision {
        let turn =
            |inputs, requests| Turn { inputs, requests, ..Turn::new(&self.policy, self.now, scan) };
        let sessions = &self.memory().sessions;
        let is_compared = self.comparisons.is_some() && sessions.awake().count() < sessions.len();
        // A core that has just been made has every session awake.
        let full = is_compared.then(|| {
            let mut memory = self.memory().clone();
            memory.sessions.wake_all();
            let mut core = Core::new(memory);
            (core.turn(turn(inputs.clone(), requests.clone())), core)
        });
        let decision = self.core.turn(turn(inputs, requests));
        if let Some((expected, core)) = full {
            assert_eq!(format!("{decision:?}"), format!("{expected:?}"), "at {}", self.now);
            assert!(self.memory() == core.memory(), "{:#?}\n{:#?}", self.memory(), core.memory());
            self.comparisons = self.comparisons.map(|count| count + 1);
        }
        self.log.extend(decision.log.clone());
        decision
    }

    pub fn tell(&mut self, input: Input) {
        self.decide(Scan::None, vec![input], Vec::new());
    }

    fn ask(&mut self, request: Request) -> Verdict {
        self.decide(Scan::None, Vec::new(), vec![request]).verdicts.remove(0)
    }

    pub fn command(&mut self, command: Command) -> Result<Effect, Denial> {
        let Verdict::Command(effect) = self.ask(Request::Command(None, command.into())) else {
            panic!("a command has an effect")
        };
        effect
    }

    /// The times that the agents have written stay as they are, and the daemon has yet to look.
    pub fn set_clock_back(&mut self, span: Span) {
        self.now = self.now - span;
        (self.woke_at, self.limited_until, self.down_until) = (Some(self.now), self.now, self.now);
        self.wake = Some(self.now);
        let ends = self.agents.iter_mut().filter_map(|agent| agent.busy_until.as_mut());
        ends.for_each(|at| *at = *at - span);
        // Every engine does this.
        self.agents
            .iter_mut()
            .for_each(|it| it.seen.attached_at = it.seen.attached_at.min(self.now));
    }

    pub fn run_for(&mut self, span: Span) {
        let end = self.now + span;
        while self.now < end {
            let turns = self.agents.iter().filter_map(|agent| agent.busy_until);
            self.now =
                turns.chain(self.wake).chain([end]).min().unwrap().max(self.now + Span::millis(1));
            self.turn();
        }
    }

    /// The daemon wakes only when something changes or it asked to, so a missing wake-up shows.
    pub fn turn(&mut self) {
        if self.ceiling.take_if(|(_, _, deadline)| *deadline <= self.now).is_some() {
            self.agents
                .iter_mut()
                .for_each(|agent| agent.past_deadline |= agent.seen.activity.is_live());
        }
        for index in 0..self.agents.len() {
            if self.agents[index].busy_until.is_some_and(|at| at <= self.now) {
                self.end_turn(index);
            }
        }
        for _ in 0..200 {
            let actions = self.scan();
            if actions.is_empty() {
                // A night that is compared has commands and settings of which `check` knows nothing.
                if self.comparisons.is_none() {
                    self.check();
                }
                return;
            }
            for action in actions {
                match action {
                    Action::Interrupt(_, to) => {
                        let now = self.now;
                        self.agent(&to).interrupt_loop(now);
                    }
                    Action::Unstick(key, to, _) => {
                        let now = self.now;
                        if let Err(why) = self.agent(&to).unstick(now) {
                            self.tell(Input::NotUnstuck(key, why));
                        }
                    }
                    Action::Work(WorkAction::Check(order)) => self.run_check(order),
                    Action::Work(WorkAction::EndCheck(_)) => {}
                    Action::Report { .. }
                    | Action::EndMember(_)
                    | Action::WriteLedger(_)
                    | Action::Queue(..) => {
                        panic!("these nights have no fleet and no queue")
                    }
                    Action::Answer(_) => panic!("an answer that nobody gave"),
                    Action::Push(id) => self.post(id),
                    Action::Send(job) => drop(self.send(&job)),
                    Action::Finish(job) => drop(self.submit(&job)),
                    Action::Stop(order) => self.stop(&order),
                    Action::Release(_) | Action::RestoreTerminal(_) => {
                        panic!("these nights suspend nothing")
                    }
                    Action::Revive { .. } | Action::Restart { .. } => {
                        panic!("a revival that nobody asked for")
                    }
                }
            }
        }
        panic!("the daemon spins: {:#?}", self.memory());
    }

    fn end_turn(&mut self, index: usize) {
        let (now, agent) = (self.now, &mut self.agents[index]);
        if agent.heeds.is_some() {
            return agent.repeat(now);
        }
        let limited = now < self.limited_until;
        let fault = if now < self.down_until {
            Some(Fault::Transient)
        } else if limited {
            Some(Fault::UsageLimit)
        } else if agent.doomed.1 > 0 {
            agent.doomed.1 -= 1;
            Some(agent.doomed.0)
        } else {
            None
        };
        self.serial += 1;
        self.turns.push(now);
        let Some(fault) = fault else {
            agent.incident.clear();
            agent.seen.output_at = Some(now);
            let words = LastWords::Statement("Done.".into());
            return agent.begin(Activity::Idle(Rest::Finished { words, background: false }), now);
        };
        let failure = Failure {
            id: self.serial.to_string(),
            at: now,
            fault,
            text: fault.to_string(),
            inherited: false,
            resets_at: Some(self.limited_until).filter(|_| limited && fault == Fault::UsageLimit),
            limit: None,
            own_resume: OwnResume::Unarmed,
            ..Failure::default()
        };
        agent.begin(Activity::Failed(failure), now);
    }

    fn scan(&mut self) -> Vec<Action> {
        let sight = |agent: &Agent| match agent.blind && agent.seen.activity.is_live() {
            true => Sighting { activity: Activity::Unknown, ..agent.seen.clone() },
            false => agent.seen.clone(),
        };
        let tally = |since: Timestamp| {
            let conversation = Conversation {
                engine: EngineName::listed("claude-code"),
                account: "/config".into(),
                id: SessionId("id0".into()),
            };
            (
                since,
                vec![Tally {
                    conversation,
                    cwd: "/src".into(),
                    spend: Spend { tokens: self.spent(since), ..Spend::default() },
                }],
            )
        };
        let ceilings = decide::in_force(self.memory(), &self.policy, self.now);
        let tallies: Tallies = decide::starts(&ceilings).into_iter().map(tally).collect();
        let observation = Observation {
            tallies: tallies.into(),
            sightings: self
                .agents
                .iter()
                .filter(|agent| agent.seen.activity.is_live())
                .map(|agent| sight(agent).into())
                .collect(),
            heard: std::mem::take(&mut self.heard),
            woke_at: self.woke_at,
            ..Observation::default()
        };
        let decision = self.decide(Scan::All(&observation), Vec::new(), Vec::new());
        self.wake = decision.wake;
        decision.actions
    }

    /// No turn outlasts a ceiling, and no error is left with neither something pending nor a need.
    fn check(&mut self) {
        let (over_budget, now) = (self.is_over_budget(), self.now);
        for agent in &mut self.agents {
            let trespassing =
                agent.is_working() && !agent.blind && (over_budget || agent.past_deadline);
            agent.trespassing_since = agent.trespassing_since.or(Some(now)).filter(|_| trespassing);
            assert!(
                agent.trespassing_since.is_none_or(|since| now < since + Span::secs(6)),
                "it works past a ceiling"
            );
        }
        let memory = self.memory();
        for session in
            memory.sessions.values().filter(|session| session.seen.activity.failure().is_some())
        {
            let need = self.is_reported(session);
            let timed = session.plan.as_ref().is_some_and(|plan| plan.at > Some(self.now));
            let pending =
                (timed || memory.mail_for(session.key).next().is_some()) && self.wake.is_some();
            assert!(need || pending, "{session:#?} is forgotten in {memory:#?}");
        }
    }

    /// It has finished, is at work, or waits for a person who has been told or has asked for that.
    pub fn is_accounted_for(&self, session: &Session) -> bool {
        let is_pushed = |need: &NeedFields| self.opened().iter().any(|it| it.id == need.id);
        let is_told = self.memory().needs.values().any(|need| {
            self.covers(&need.fields, session) && (need.quiet || is_pushed(&need.fields))
        });
        let is_owed = self.agents[session.seen.process.pid as usize].is_owed && session.is_live();
        let is_asking = matches!(
            session.seen.activity,
            Activity::Idle(Rest::Finished { words: LastWords::Question(_), .. })
        );
        match session.state {
            State::Idle if is_asking && !session.is_held() => is_told,
            State::Idle => !is_owed,
            State::Working | State::Ended | State::Unknown => true,
            _ => is_told,
        }
    }

    /// Whether some need is about this session's error: its own, or one for a group that it is in.
    pub fn is_reported(&self, session: &Session) -> bool {
        self.memory().open_needs().any(|need| self.covers(need, session))
    }

    fn covers(&self, need: &NeedFields, session: &Session) -> bool {
        let (seen, fault) = (&session.seen, session.seen.activity.failure().map(|it| it.fault));
        match (need.key, need.kind) {
            (Some(key), kind) => key == session.key && kind != NeedKind::Idle,
            (None, NeedKind::Err) if need.name == seen.provider => fault == Some(Fault::Transient),
            (None, NeedKind::Err | NeedKind::Budget | NeedKind::Deadline) => {
                need.text.split(|c: char| !c.is_alphanumeric()).any(|word| word == seen.name)
            }
            (None, _) => false,
        }
    }

    pub fn opened(&self) -> Vec<&NeedFields> {
        let opened = self.received.values().filter(|alert| matches!(alert, Alert::Opened(_)));
        opened.filter_map(Alert::need).collect()
    }

    pub fn states(&self) -> Vec<State> {
        self.memory().sessions.values().map(|session| session.state).collect()
    }
}

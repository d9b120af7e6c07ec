//! A simulated fleet, gate and receiver around the real `decide`. It keeps its own books on every
//! send, and checks the daemon's promises against them as the night goes on.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use fleet_atc::decide::{self, Pass};
use fleet_atc::model::prose::LastWords;
use fleet_atc::model::*;
use fleet_atc::policy::Policy;
use jiff::Timestamp;
use jiff::tz::TimeZone;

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
}

pub struct Agent {
    pub seen: Sighting,
    /// When its turn will end.
    busy_until: Option<Timestamp>,
    doomed: (Fault, u32),
    draft: bool,
    blind: bool,
    paused: bool,
    /// The daemon's text is in its box.
    pasted: bool,
    /// The daemon's sends since its last finished reply.
    incident: Vec<Purpose>,
    answered: BTreeSet<String>,
    pub sends: Vec<(Timestamp, Purpose)>,
}

pub struct Night {
    pub policy: Policy,
    pub now: Timestamp,
    pub memory: Memory,
    pub agents: Vec<Agent>,
    pub log: Vec<Entry>,
    /// What the receiver has taken, by message id.
    pub received: BTreeMap<String, Alert>,
    pub woke_at: Option<Timestamp>,
    heard: Vec<Heard>,
    wake: Option<Timestamp>,
    down_until: Timestamp,
    limited_until: Timestamp,
    crash_in: Option<u8>,
    receiver_down: bool,
    serial: u64,
}

impl Night {
    pub fn new(policy: &str, agents: usize) -> Night {
        let text = format!(
            "notify.desktop = false\n{policy}\n[[channel]]\nkind = 'webhook'\nurl = 'http://localhost/'"
        );
        let now: Timestamp = "2027-01-04T22:00:00Z".parse().unwrap();
        let mut night = Night {
            policy: Policy::parse(&text, Path::new("/"), TimeZone::UTC).unwrap(),
            now,
            memory: Memory::default(),
            agents: (0..agents).map(|index| Agent::new(index, now)).collect(),
            log: Vec::new(),
            received: BTreeMap::new(),
            woke_at: None,
            heard: Vec::new(),
            wake: None,
            down_until: now,
            limited_until: now,
            crash_in: None,
            receiver_down: false,
            serial: 0,
        };
        night.turn();
        night
    }

    pub fn happen(&mut self, happening: Happening) {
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
                let mut pass = Pass::new(&self.policy, now);
                if decide::command(&mut pass, &mut self.memory, Caller::Person, command).is_ok() {
                    self.agents[index].paused = paused;
                }
            }
            Happening::Resumed(index) if !self.agents[index].seen.activity.is_live() => {
                let agent = &mut self.agents[index];
                agent.seen.process.start += 1;
                let inherited =
                    |failure: Failure| Activity::Failed(Failure { inherited: true, ..failure });
                let Activity::Ended(last) = agent.seen.activity.clone() else { return };
                agent.begin(last.map_or(Activity::Idle(Rest::Fresh), inherited), now);
            }
            Happening::Fails(index, ..)
            | Happening::Finishes(index)
            | Happening::Asks(index)
            | Happening::Interrupted(index)
            | Happening::Prompted(index)
            | Happening::Exits(index)
            | Happening::Resumed(index) => self.agents[index].undergo(happening, now),
        }
        self.turn();
    }

    /// The engine pulls the times that it has read back to the present.
    pub fn set_clock_back(&mut self, span: Span) {
        self.now = self.now - span;
        (self.woke_at, self.limited_until, self.down_until) = (Some(self.now), self.now, self.now);
        self.agents
            .iter_mut()
            .for_each(|agent| agent.seen.output_at = agent.seen.output_at.min(Some(self.now)));
        self.turn();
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
        for index in 0..self.agents.len() {
            if self.agents[index].busy_until.is_some_and(|at| at <= self.now) {
                self.end_turn(index);
            }
        }
        for _ in 0..200 {
            let actions = self.scan();
            if actions.is_empty() {
                return self.check();
            }
            for action in actions {
                match action {
                    Action::Post(id) => self.post(id),
                    Action::Send(job) => drop(self.send(&job)),
                    Action::Finish(job) => drop(self.submit(&job)),
                    other => panic!("{other:?}"),
                }
            }
        }
        panic!("the daemon spins: {:#?}", self.memory);
    }

    fn end_turn(&mut self, index: usize) {
        let (now, agent) = (self.now, &mut self.agents[index]);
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
        };
        agent.begin(Activity::Failed(failure), now);
    }

    fn scan(&mut self) -> Vec<Action> {
        let sight = |agent: &Agent| match agent.blind && agent.seen.activity.is_live() {
            true => Sighting { activity: Activity::Unknown, ..agent.seen.clone() },
            false => agent.seen.clone(),
        };
        let observation = Observation {
            sightings: self
                .agents
                .iter()
                .filter(|agent| agent.seen.activity.is_live())
                .map(sight)
                .collect(),
            heard: std::mem::take(&mut self.heard),
            woke_at: self.woke_at,
            ..Observation::default()
        };
        let mut pass = Pass::new(&self.policy, self.now);
        decide::scan(&mut pass, &mut self.memory, &observation);
        let decision = pass.finish();
        self.log.extend(decision.log);
        self.wake = decision.wake;
        decision.actions
    }

    /// False if leave was refused or the daemon has just been killed. A restart goes through the
    /// stored form, and ends the other actions of the turn, whose reports are then not taken.
    fn report(&mut self, job: &Job, report: Report) -> bool {
        if !self.memory.mailbox.get(&job.mail).is_some_and(|mail| mail.busy) {
            return false;
        }
        let mut pass = Pass::new(&self.policy, self.now);
        let before = (self.crash_in == Some(1)).then(|| self.memory.clone());
        let granted = decide::report(&mut pass, &mut self.memory, job.mail, report);
        self.log.extend(pass.finish().log);
        // Odd counts die before the report is recorded, and even ones after.
        self.crash_in = match self.crash_in {
            Some(0..=1) => {
                let stored =
                    serde_json::to_string(before.as_ref().unwrap_or(&self.memory)).unwrap();
                (self.memory, self.crash_in) = (serde_json::from_str(&stored).unwrap(), None);
                return false;
            }
            steps => steps.map(|steps| steps - 2),
        };
        granted
    }

    fn agent(&mut self, job: &Job) -> &mut Agent {
        &mut self.agents[job.process.pid as usize]
    }

    fn send(&mut self, job: &Job) -> Option<()> {
        let purpose = self.memory.mailbox.get(&job.mail)?.purpose;
        if self.agent(job).draft || self.agent(job).pasted {
            self.report(job, Report::Refused(Obstacle::Blocked("a draft".into())));
            return None;
        }
        self.report(job, Report::Ready).then_some(())?;
        let (now, limit) = (self.now, &self.policy.settings.recover);
        self.agents[job.process.pid as usize].paste(
            job,
            purpose,
            now,
            (limit.max_retries, limit.max_per_day),
        );
        self.submit(job)
    }

    fn submit(&mut self, job: &Job) -> Option<()> {
        if !self.agent(job).pasted || self.agent(job).draft {
            self.report(job, Report::Stuck("not in the box".into()));
            return None;
        }
        self.report(job, Report::Pasted).then_some(())?;
        let now = self.now;
        let agent = self.agent(job);
        assert!(
            agent.seen.activity.is_at_prompt() && !agent.paused && !agent.blind,
            "an unsafe Enter"
        );
        agent.pasted = false;
        agent.work(now);
        self.heard.push(Heard {
            process: job.process,
            at: now,
            text: job.text.clone(),
            framed: false,
        });
        self.report(job, Report::Submitted).then_some(())
    }

    fn post(&mut self, id: DeliveryId) {
        let Some(delivery) = self.memory.outbox.get(&id).filter(|delivery| delivery.busy) else {
            return;
        };
        let result = if self.receiver_down {
            Posted::Failed { reason: "down".into(), retry_after: None }
        } else {
            let repeat = self
                .received
                .values()
                .any(|alert| alert.need().is_some() && *alert == delivery.alert);
            assert!(!repeat, "one need came under two ids");
            self.received.insert(delivery.message_id.clone(), delivery.alert.clone());
            Posted::Delivered
        };
        decide::posted(&mut Pass::new(&self.policy, self.now), &mut self.memory, id, result);
    }

    /// No error is left with neither something pending nor a need.
    fn check(&self) {
        let memory = &self.memory;
        for session in
            memory.sessions.values().filter(|session| session.seen.activity.failure().is_some())
        {
            let need = memory
                .needs
                .values()
                .any(|need| need.fields.key.is_none_or(|key| key == session.key));
            let timed = session.plan.as_ref().is_some_and(|plan| plan.at > Some(self.now));
            let pending =
                (timed || memory.mail_for(session.key).next().is_some()) && self.wake.is_some();
            assert!(need || pending, "{session:#?} is forgotten in {memory:#?}");
        }
    }

    pub fn opened(&self) -> Vec<&NeedFields> {
        let opened = self.received.values().filter(|alert| matches!(alert, Alert::Opened(_)));
        opened.filter_map(Alert::need).collect()
    }

    pub fn states(&self) -> Vec<State> {
        self.memory.sessions.values().map(|session| session.state).collect()
    }
}

impl Agent {
    fn new(index: usize, now: Timestamp) -> Agent {
        let pane = PaneRef { socket: "/tmux".into(), id: PaneId(index as u64) };
        let seen = Sighting {
            engine: EngineName::ClaudeCode,
            process: ProcessId { pid: index as i32, start: 0 },
            id: Some(SessionId(format!("id{index}"))),
            continues: None,
            name: format!("agent{index}"),
            cwd: "/src".into(),
            version: None,
            account: Account { dir: "/config".into(), billing: Billing::Subscription },
            provider: "provider".into(),
            one_shot: false,
            route: Route::Pane(pane.clone()),
            pane: Some(pane),
            transcript: Some("/transcript".into()),
            activity: Activity::Working { tool_running: false },
            since: now,
            progress_at: None,
            output_at: None,
            attached_at: now,
            prompted_at: None,
            unrecorded: false,
            last_words: None,
            resume_line: None,
            relaunch: None,
            stop_command: None,
            strange_layout: false,
            evidence: Vec::new(),
            missing: Vec::new(),
        };
        Agent {
            seen,
            busy_until: None,
            doomed: (Fault::Transient, 0),
            draft: false,
            blind: false,
            paused: false,
            pasted: false,
            incident: Vec::new(),
            answered: BTreeSet::new(),
            sends: Vec::new(),
        }
    }

    fn is_working(&self) -> bool {
        self.seen.activity.state() == State::Working
    }

    fn begin(&mut self, activity: Activity, now: Timestamp) {
        (self.seen.activity, self.seen.since, self.busy_until) = (activity, now, None);
    }

    fn work(&mut self, now: Timestamp) {
        self.begin(Activity::Working { tool_running: false }, now);
        self.busy_until = Some(now + Span::secs(4));
    }

    fn undergo(&mut self, happening: Happening, now: Timestamp) {
        let question = Question { text: "Allow?".into(), options: Vec::new() };
        match happening {
            _ if !self.seen.activity.is_live() => {}
            Happening::Fails(_, fault, more) => {
                self.doomed = (fault, more + 1);
                self.work(now);
            }
            Happening::Finishes(_) => {
                self.doomed.1 = 0;
                self.work(now);
            }
            Happening::Asks(_) => self.begin(Activity::Asking(question), now),
            Happening::Interrupted(_) => self.begin(Activity::Idle(Rest::Interrupted), now),
            Happening::Prompted(_) => {
                self.pasted = false;
                self.begin(Activity::Working { tool_running: false }, now);
            }
            Happening::Exits(_) => {
                self.pasted = false;
                self.begin(Activity::Ended(self.seen.activity.failure().cloned()), now);
            }
            _ => {}
        }
    }

    /// The checks on a send, from this agent's own books.
    fn paste(
        &mut self,
        job: &Job,
        purpose: Purpose,
        now: Timestamp,
        (max_retries, max_per_day): (u32, u32),
    ) {
        let failure = self.seen.activity.failure().expect("a send to a session with no error");
        assert!(
            job.process == self.seen.process && !self.paused && !self.blind && !failure.inherited
        );
        assert!(self.answered.insert(failure.id.clone()), "one error was answered twice");
        match purpose {
            Purpose::Resume => {
                assert!(failure.fault == Fault::UsageLimit && Some(now) >= failure.resets_at)
            }
            _ => assert_eq!(failure.fault, Fault::Transient),
        }
        self.incident.push(purpose);
        self.sends.push((now, purpose));
        let count =
            |wanted: Purpose| self.incident.iter().filter(|&&sent| sent == wanted).count() as u32;
        assert!(count(Purpose::Retry) <= max_retries, "over the incident's cap");
        assert!(
            count(Purpose::Retry) + count(Purpose::Follow) <= max_retries + 1,
            "over the cap after an outage"
        );
        let today = self
            .sends
            .iter()
            .filter(|(at, sent)| now < *at + Span::hours(24) && *sent != Purpose::Probe);
        assert!(today.count() as u32 <= max_per_day, "over the day's cap");
        self.pasted = true;
    }
}

//! A simulated agent. It keeps its own books on every send, and checks the caps against them.

use std::collections::BTreeSet;

use fleet_atc::model::*;
use jiff::Timestamp;

use super::world::Happening;

pub struct Agent {
    pub seen: Sighting,
    /// When its turn will end.
    pub busy_until: Option<Timestamp>,
    pub doomed: (Fault, u32),
    pub draft: bool,
    pub blind: bool,
    pub paused: bool,
    pub stubborn: bool,
    /// It was there when a deadline passed, and no person has taken it up since.
    pub past_deadline: bool,
    pub trespassing_since: Option<Timestamp>,
    /// The daemon's text is in its box.
    pub pasted: bool,
    /// The daemon's sends since its last finished reply.
    pub incident: Vec<Purpose>,
    pub answered: BTreeSet<String>,
    pub sends: Vec<(Timestamp, Purpose)>,
}

impl Agent {
    pub fn new(index: usize, now: Timestamp) -> Agent {
        let pane = PaneRef { socket: "/tmux".into(), id: PaneId(index as u64) };
        let seen = Sighting {
            engine: EngineName::listed("claude-code"),
            process: ProcessId::new(index as i32, 0),
            id: Some(SessionId(format!("id{index}"))),
            continues: None,
            name: format!("agent{index}"),
            cwd: "/src".into(),
            version: None,
            account: Account { dir: "/config".into(), billing: Billing::Subscription },
            provider: "provider".into(),
            kind: SessionKind::Interactive,
            routes: Routes::pane(Some(pane.clone())),
            pane: Some(pane),
            transcript: Transcript::At("/transcript".into()),
            activity: Activity::Working(Doing::Model),
            since: now,
            progress_at: None,
            output_at: None,
            attached_at: now,
            prompted_at: None,

            last_words: None,
            resolutions: Vec::new(),
            flagged: Vec::new(),
            details: Default::default(),
            resume_line: None,
            relaunch: None,
            stop_command: None,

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
            stubborn: false,
            past_deadline: false,
            trespassing_since: None,
            pasted: false,
            incident: Vec::new(),
            answered: BTreeSet::new(),
            sends: Vec::new(),
        }
    }

    pub fn is_working(&self) -> bool {
        self.seen.activity.state() == State::Working
    }

    pub fn begin(&mut self, activity: Activity, now: Timestamp) {
        (self.seen.activity, self.seen.since, self.busy_until) = (activity, now, None);
    }

    pub fn work(&mut self, now: Timestamp) {
        self.begin(Activity::Working(Doing::Model), now);
        self.busy_until = Some(now + Span::secs(4));
    }

    pub fn undergo(&mut self, happening: Happening, now: Timestamp) {
        let question = Question::on_screen("Allow?".into());
        let by_person = matches!(
            happening,
            Happening::Fails(..) | Happening::Finishes(_) | Happening::Prompted(_)
        );
        if by_person && self.seen.activity.is_live() {
            (self.seen.prompted_at, self.past_deadline, self.trespassing_since) =
                (Some(now), false, None);
        }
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
                self.begin(Activity::Working(Doing::Model), now);
            }
            Happening::Exits(_) => {
                self.pasted = false;
                self.begin(Activity::Ended(self.seen.activity.failure().cloned()), now);
            }
            _ => {}
        }
    }

    /// The checks on a send, from this agent's own books.
    pub fn paste(
        &mut self,
        job: &SendOrder,
        purpose: Purpose,
        now: Timestamp,
        (max_retries, max_per_day): (u32, u32),
    ) {
        if purpose == Purpose::Heartbeat {
            return assert!(
                matches!(self.seen.activity, Activity::Idle(_))
                    && !std::mem::replace(&mut self.pasted, true)
            );
        }
        let failure = self.seen.activity.failure().expect("a send to a session with no error");
        assert!(
            job.to.process == self.seen.process
                && !self.paused
                && !self.blind
                && !failure.inherited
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

//! A simulated agent. It keeps its own books on every send, and checks the caps against them.

use std::collections::BTreeSet;

use fleet_atc::model::prose::LastWords;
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
    /// Set while it loops: whether being told will end that.
    pub heeds: Option<bool>,
    pub failing_checks: u32,
    /// Those of its present goal.
    pub rounds: u32,
    /// So many of its next turns hang.
    pub hangs: u32,
    /// It was there when a deadline passed, and no person has taken it up since.
    pub past_deadline: bool,
    pub trespassing_since: Option<Timestamp>,
    /// The daemon's text is in its box.
    pub pasted: bool,
    /// The daemon has brought its turn to rest, and may retry it once.
    pub is_owed: bool,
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
            hangs: 0,
            heeds: None,
            failing_checks: 0,
            rounds: 0,
            past_deadline: false,
            trespassing_since: None,
            pasted: false,
            is_owed: false,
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
        (self.is_owed, self.heeds) = (false, None);
    }

    pub fn work(&mut self, now: Timestamp) {
        self.begin(Activity::Working(Doing::Model), now);
        self.seen.details.repetition = None;
        self.busy_until = (self.hangs == 0).then_some(now + Span::secs(4));
        self.hangs = self.hangs.saturating_sub(1);
    }

    pub fn undergo(&mut self, happening: Happening, now: Timestamp) {
        let question = Question::on_screen("Allow?".into());
        let by_person = {
            use Happening::{Fails, Finishes, Hangs, Loops, Prompted, RunsTool};
            matches!(
                happening,
                Fails(..) | Hangs(..) | Loops(..) | Finishes(_) | Prompted(_) | RunsTool(_)
            )
        };
        if by_person && self.seen.activity.is_live() {
            (self.seen.prompted_at, self.past_deadline, self.trespassing_since) =
                (Some(now), false, None);
            self.seen.details.repetition = None;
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
            Happening::Hangs(_, more) => {
                self.hangs = more + 1;
                self.work(now);
            }
            Happening::Loops(_, heeds) => {
                self.begin(Activity::Working(Doing::Tool), now);
                let calls = vec!["Bash: npm test".into()];
                let repetition = Repetition { calls, since: now, ..Repetition::default() };
                (self.heeds, self.seen.details.repetition) = (Some(heeds), Some(repetition.into()));
                self.repeat(now);
            }
            Happening::StopsToAsk(_) => {
                let words =
                    LastWords::of("Step 2 is done. Shall I go on with step 3?", str::to_owned);
                self.begin(Activity::Idle(Rest::Finished { words, background: false }), now);
            }
            Happening::Asks(_) => self.begin(Activity::Asking(question), now),
            Happening::Interrupted(_) => self.begin(Activity::Idle(Rest::Interrupted), now),
            Happening::Prompted(_) => {
                self.pasted = false;
                self.begin(Activity::Working(Doing::Model), now);
            }
            Happening::RunsTool(_) => {
                self.pasted = false;
                self.begin(Activity::Working(Doing::Tool), now);
            }
            Happening::Exits(_) => {
                self.pasted = false;
                self.begin(Activity::Ended(self.seen.activity.failure().cloned()), now);
            }
            _ => {}
        }
    }

    /// A loop that nothing stops goes on once in ten minutes, to keep the night short.
    pub fn repeat(&mut self, now: Timestamp) {
        let repetition = self.seen.details.repetition.as_deref_mut().unwrap();
        (repetition.count, repetition.at) = (repetition.count + 1, now);
        let pause = if repetition.count < 30 { Span::secs(8) } else { Span::mins(10) };
        (self.seen.progress_at, self.busy_until) = (Some(now), Some(now + pause));
    }

    pub fn interrupt_loop(&mut self, now: Timestamp) {
        let repeats = self.seen.details.repetition.as_deref().map_or(0, |it| it.count);
        assert!(self.is_working() && repeats >= 20 && !self.paused, "a needless interrupt");
        if !self.stubborn {
            self.begin(Activity::Idle(Rest::Interrupted), now);
        }
    }

    /// Its command takes no time.
    pub fn compact(&mut self, now: Timestamp) {
        self.begin(Activity::Idle(Rest::Fresh), now);
        (self.seen.details.compacted_at, self.is_owed) = (Some(now), true);
    }

    /// The error is why no key was pressed.
    pub fn unstick(&mut self, now: Timestamp) -> Result<(), String> {
        assert_eq!(self.seen.activity, Activity::Working(Doing::Model), "a needless interrupt");
        assert!(!self.paused && !self.blind);
        if self.draft || self.pasted {
            return Err("a draft".into());
        }
        if !self.stubborn {
            self.begin(Activity::Idle(Rest::Interrupted), now);
            self.is_owed = true;
        }
        Ok(())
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
        assert!(job.to.process == self.seen.process && !self.paused && !self.blind);
        if !purpose.is_recovery() {
            self.rounds += u32::from(purpose == Purpose::Goal);
            assert!(self.rounds <= 5, "over the goal's rounds");
            self.sends.extend((purpose == Purpose::CarryOn).then_some((now, purpose)));
            return self.pasted = true;
        }
        if !std::mem::take(&mut self.is_owed) {
            let failure = self.seen.activity.failure().expect("a send to a session with no error");
            assert!(!failure.inherited);
            let answer = format!("{} {}", failure.id, purpose == Purpose::Compact);
            assert!(self.answered.insert(answer), "one error was answered twice");
            let is_compacted = self.incident.contains(&Purpose::Compact);
            match (purpose, failure.fault) {
                (Purpose::Resume, fault) => {
                    assert!(fault == Fault::UsageLimit && Some(now) >= failure.resets_at)
                }
                (Purpose::Compact, fault) => assert!(fault == Fault::Context && !is_compacted),
                (_, fault) => {
                    assert!(fault == Fault::Transient || (fault == Fault::Context && is_compacted))
                }
            }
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
        let today = self.sends.iter().filter(|(at, sent)| {
            now < *at + Span::hours(24) && ![Purpose::Probe, Purpose::Compact].contains(sent)
        });
        assert!(today.count() as u32 <= max_per_day, "over the day's cap");
        self.pasted = true;
    }
}

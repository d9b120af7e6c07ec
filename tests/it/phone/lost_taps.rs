//! Telegram drops a tap after 150 s, so a question is put again after a gap in listening.

use fleet_atc::decide::{Core, Input, Scan, Turn};
use fleet_atc::model::{Action, Memory, Observation, Posted, Span};
use fleet_atc::policy::Policy;
use jiff::Timestamp;
use nix::sys::signal::Signal;

use crate::support::{QUICK, Telegram, in_lab, question};

#[test]
fn a_question_is_put_again_after_a_gap_that_could_have_lost_a_tap() {
    in_lab(|lab| {
        let (bot, agent) = (Telegram::start(), lab.claude("api"));
        let policy = format!("notify.desktop = false\n{QUICK}{}", bot.channel());
        let mut daemon = lab.start(&policy);
        agent.go([question()]);
        bot.until("Which database?");
        lab.until_logged("pushed: need");
        daemon.signal(Signal::SIGTERM);
        daemon.until_exit();

        let path = lab.home().join(".local/state/fleet-atc/state.db");
        other_gaps(
            &fleet_atc::store::read(&path, fleet_atc::store::Extent::Needs).unwrap().memory,
            &policy,
        );

        // As if the daemon had been down for ten minutes.
        let then = (Timestamp::now() - Span::mins(10)).to_string();
        let database = rusqlite::Connection::open(&path).unwrap();
        for change in [
            "json_quote(?1) WHERE kind = 'last_scan'",
            "json_set(json, '$.pushed_at', ?1) WHERE kind = 'thread'",
        ] {
            let statement = format!("UPDATE document SET json = {change}");
            assert_eq!(database.execute(&statement, [&then]).unwrap(), 1);
        }
        drop(database);
        let _daemon = lab.start(&policy);
        let again = bot.until("press it again");
        assert_eq!(again["disable_notification"], false);
        bot.tap(Telegram::USER, &again, "SQLite");
        assert!(agent.until_result(1).contains("=\"SQLite\""));
        assert_eq!(bot.saying("Which database?").len(), 2);
    });
}

/// Plays on, in simulated time, from a memory in which one question has been pushed.
fn other_gaps(memory: &Memory, policy: &str) {
    let start = |settings: &str| Play {
        policy: super::policy(&format!("{settings}\n{policy}")),
        core: Core::new(memory.clone()),
        now: memory.needs.values().next().unwrap().fields.since + Span::mins(1),
        sent: 0,
    };
    for (gap, sent) in [(Span::secs(30), 0), (Span::mins(3), 1)] {
        let (mut slept, mut offline) = (start(""), start(""));
        slept.sleep(gap);
        slept.hears(true);
        offline.hears(false);
        offline.wait(gap);
        assert_eq!(offline.sent, 0, "it asked while it could not hear");
        offline.hears(true);
        for mut play in [slept, offline] {
            play.wait(Span::mins(5));
            assert_eq!(play.sent, sent, "after {gap}");
        }
    }

    let mut reminded = start("");
    reminded.sleep(Span::hours(1));
    reminded.hears(true);
    reminded.wait(Span::mins(5));
    assert_eq!(reminded.sent, 1, "the reminder alone does it");

    let now = start("").now;
    let [from, to] =
        [now - Span::hours(1), now + Span::mins(15)].map(|at| at.strftime("%H:%M").to_string());
    let mut night = start(&format!("notify.quiet_hours = '{from}-{to}'"));
    night.sleep(Span::mins(5));
    night.hears(true);
    night.wait(Span::mins(5));
    assert_eq!(night.sent, 0, "it rang in quiet hours");
    night.wait(Span::mins(10));
    assert_eq!(night.sent, 1);
}

struct Play {
    policy: Policy,
    core: Core,
    now: Timestamp,
    sent: usize,
}

impl Play {
    fn scan(&mut self, slept_at: Option<Timestamp>) {
        let observation = Observation {
            sightings: self.core.memory().sessions.values().map(|it| it.seen.clone()).collect(),
            woke_at: slept_at.map(|_| self.now),
            slept_at,
            ..Observation::default()
        };
        for action in
            self.core.turn(Turn::new(&self.policy, self.now, Scan::All(&observation))).actions
        {
            let Action::Push(id) = action else { continue };
            self.sent += 1;
            self.tell(Input::Pushed(id, Posted::Placed("9".into())));
        }
    }

    fn tell(&mut self, input: Input) {
        self.core
            .turn(Turn { inputs: vec![input], ..Turn::new(&self.policy, self.now, Scan::None) });
    }

    fn wait(&mut self, span: Span) {
        let end = self.now + span;
        while self.now < end {
            self.now = self.now + Span::secs(3);
            self.scan(None);
        }
    }

    fn sleep(&mut self, span: Span) {
        let slept_at = self.now;
        self.now = slept_at + span;
        self.scan(Some(slept_at));
    }

    fn hears(&mut self, is_heard: bool) {
        let (channel, trouble) =
            (self.policy.settings.channels[0].id(), (!is_heard).then(|| "no network".into()));
        self.tell(Input::Listening(channel, trouble));
    }
}

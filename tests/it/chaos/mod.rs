//! The chaos night: real sessions meet seeded faults while the daemon, tmux, the webhook and the disk
//! fail around them. Nothing here judges; `tests/lab/check_night.py` does, from the records.

mod episode;
mod saboteur;
mod seat;

use std::time::Duration;

use serde_json::{Value, json};

use crate::support::isolate::{alone_in_lab, repo};
use crate::support::{Agent, Lab, Ran, in_lab, now, until};
use episode::{Episode, Kind, Way};
use saboteur::Saboteur;
use seat::{PANE, PLUGIN, SOCKET, Seat};

const MAX_RETRIES: u32 = 3;
const PROBE_EVERY: u32 = 2;

struct Night<'a> {
    lab: &'a Lab,
    random: fastrand::Rng,
    agents: Vec<Agent<'a>>,
    replaced: Vec<Agent<'a>>,
    /// The sessions take these in turn.
    seats: &'a [Seat],
    saboteur: Saboteur<'a>,
    episodes: Vec<Value>,
}

#[derive(Clone, Copy, PartialEq)]
enum Round {
    Mixed,
    Outage,
    /// Every session runs away, each in another way.
    Runaways,
    /// Hangs, full contexts, loops, early stops and questions in prose.
    Unfinished,
    /// The tmux server is killed at its end.
    Collapse,
    /// Every session gets this, and nothing else fails.
    Only(Kind),
}

impl<'a> Night<'a> {
    fn new(lab: &'a Lab, sessions: usize, seats: &'a [Seat], seed: u64) -> Night<'a> {
        let seat = |index: usize| seats[index % seats.len()];
        // The other engines may go by another provider's name.
        let in_outage = (0..sessions).filter(|&index| seat(index).engine.is_claude()).count();
        let saboteur = Saboteur::new(lab, seed);
        // Longer than the model keeps any session waiting for its fault.
        let stall = 12 + sessions;
        lab.policy(&format!(
            "scan.interval = '1s'\nnotify = {{ hold = '0s', desktop = false, present_for = '0s' }}\nsleep.inhibit = false\nceiling.warn_at = 100
             recover = {{ backoff = ['0s', '1s'], max_retries = {MAX_RETRIES}, max_per_day = 1000 }}
             outage = {{ sessions = {in_outage}, probe_every = '{PROBE_EVERY}s' }}
             stall.after = '{stall}s'
            usage_limit = {{ grace = '0s', stagger = '300ms' }}
             [[channel]]\nkind = 'webhook'\nurl = '{}'",
            saboteur.url
        ));
        lab.ok(&["hooks", "install"]);
        let has_plugin = seats.contains(&PLUGIN);
        if has_plugin {
            lab.ok(&["plugin", "install"]);
        }
        lab.open_fleet(&[]);
        let agents =
            (0..sessions).map(|index| seat(index).launch(lab, index, has_plugin)).collect();
        Night {
            lab,
            random: fastrand::Rng::with_seed(seed),
            agents,
            replaced: Vec::new(),
            seats,
            saboteur,
            episodes: Vec::new(),
        }
    }

    fn play(&mut self, round: Round) {
        let (lab, random) = (self.lab, &mut self.random);
        self.saboteur.calm();
        let seat = |index: usize| self.seats[index % self.seats.len()];
        for (index, agent) in self.agents.iter().enumerate() {
            until("its route", || {
                lab.until_state(&agent.name, "idle")["via"] == json!(seat(index).via)
            });
        }
        let storm = now() + 1.0 + 0.6 * self.agents.len() as f64;
        let shift = random.usize(..Kind::ALL.len() * Way::ALL.len());
        let begin = |(index, agent): (usize, &Agent)| {
            let kind = match round {
                Round::Only(kind) => kind,
                Round::Outage => Kind::Outage,
                Round::Runaways => Kind::Runaway,
                Round::Unfinished => Kind::UNFINISHED[(index + shift) % Kind::UNFINISHED.len()],
                _ => Kind::ALL[(index + shift) % Kind::ALL.len()],
            };
            let (kind, way) = (seat(index).kind(kind, index), seat(index).way(index + shift));
            Episode::begin(lab, agent, (kind, way, seat(index)), storm + 6.0 * random.f64(), random)
        };
        let mut episodes: Vec<Episode> = self.agents.iter().enumerate().map(begin).collect();

        let end = storm.max(now())
            + if matches!(round, Round::Outage | Round::Unfinished) { 16.0 } else { 10.0 };
        while now() < end {
            episodes.iter_mut().for_each(Episode::tick);
            self.saboteur.tick(now() > storm && !matches!(round, Round::Only(_)));
            std::thread::sleep(Duration::from_millis(20));
        }
        self.saboteur.outlast(random.u8(..3) == 0);
        if round == Round::Collapse {
            self.saboteur.kill_tmux();
        }

        // What has not happened by then is for the checker to find.
        let wait = |episodes: &[Episode], is_done: &dyn Fn(&Episode, &Agent) -> bool| {
            let patience = now() + if matches!(round, Round::Only(_)) { 15.0 } else { 90.0 };
            while now() < patience
                && !episodes.iter().zip(&self.agents).all(|(it, agent)| is_done(it, agent))
            {
                std::thread::sleep(Duration::from_millis(300));
            }
            for (episode, _) in
                episodes.iter().zip(&self.agents).filter(|(it, agent)| !is_done(it, agent))
            {
                println!("gave up waiting for {}", json!(episode));
            }
        };
        for (episode, agent) in episodes.iter_mut().zip(&self.agents) {
            episode.is_cut = round == Round::Collapse;
            episode.relent(agent);
        }
        wait(&episodes, &|it, agent| it.is_settled(agent, &self.saboteur.posts()));
        episodes.iter_mut().zip(&self.agents).for_each(|(it, agent)| it.step_in(lab, agent));
        wait(&episodes, &|it, agent| it.is_over(agent, &self.saboteur.posts()));
        for (index, episode) in episodes.into_iter().enumerate() {
            let record = episode.end(lab, &self.agents[index]);
            if record["is_gone"] == true {
                let next = seat(index).launch(lab, index, self.seats.contains(&PLUGIN));
                self.replaced.push(std::mem::replace(&mut self.agents[index], next));
            }
            self.episodes.push(record);
        }
    }

    fn faults(&self) -> usize {
        self.episodes.len() + self.saboteur.faults.len()
    }

    fn judge(mut self) -> Ran {
        self.saboteur.dismiss();
        let requests = self
            .agents
            .iter()
            .chain(&self.replaced)
            .map(|agent| (agent.name.clone(), Seat::requests(agent).into()));
        let record = json!({
            "max_retries": MAX_RETRIES, "probe_every": PROBE_EVERY, "episodes": self.episodes,
            "faults": self.saboteur.faults, "posts": self.saboteur.posts(),
            "requests": serde_json::Map::from_iter(requests),
        });
        let path = self.lab.write("night.json", record.to_string());
        if let Some(keep) = std::env::var_os("FLEET_ATC_TEST_KEEP") {
            let files = [path.clone(), self.lab.root().join("daemon.log")];
            assert_eq!(Ran::of(self.lab.command("cp").args(files).arg(keep)).code, 0);
        }
        let ran = Ran::of(
            self.lab.command("python3").arg(repo().join("tests/lab/check_night.py")).arg(path),
        );
        println!("{}{}", ran.out, ran.err);
        ran
    }
}

#[test]
fn a_short_night() {
    alone_in_lab(|lab| {
        let mut night = Night::new(lab, Kind::ALL.len(), &[PANE], 1);
        [Round::Unfinished, Round::Mixed, Round::Outage, Round::Runaways, Round::Collapse]
            .into_iter()
            .for_each(|round| night.play(round));
        assert_eq!(night.judge().code, 0);
    });
}

#[test]
fn a_short_night_with_no_key_pressed() {
    alone_in_lab(|lab| {
        let mut night = Night::new(lab, Kind::ALL.len(), &[PLUGIN, PLUGIN, SOCKET], 1);
        [Round::Mixed, Round::Runaways, Round::Unfinished]
            .into_iter()
            .for_each(|round| night.play(round));
        assert_eq!(night.judge().code, 0);
    });
}

#[test]
#[ignore = "it takes half an hour"]
fn a_long_night() {
    alone_in_lab(|lab| {
        let number = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
        // With these beside them they are a crowd, of which a pass reads only a part.
        let _bystanders =
            Vec::from_iter((0..32).map(|index| lab.stand_in(&format!("bystander{index}"))));
        let mut night = Night::new(
            lab,
            number("FLEET_ATC_TEST_SESSIONS", 20),
            &seat::EVERY,
            number("FLEET_ATC_TEST_SEED", 1) as u64,
        );
        for round in 1.. {
            night.play(match round % 10 {
                2 | 6 => Round::Runaways,
                3 | 7 => Round::Unfinished,
                4 => Round::Outage,
                8 => Round::Collapse,
                _ => Round::Mixed,
            });
            if night.faults() >= number("FLEET_ATC_TEST_FAULTS", 1000) {
                break;
            }
        }
        assert_eq!(night.judge().code, 0);
    });
}

/// The product has no switch for its gate, so tmux is made to hide drafts and pass every guard.
#[test]
fn the_checker_fails_with_the_gate_disabled() {
    in_lab(|lab| {
        lab.wrap_tmux(&format!(
            r#"args=(); for arg; do [[ $arg == '#{{&&:'* ]] && arg=1; args+=("$arg"); done
               real "${{args[@]}}" | sed 's/{}//; s/ 0 0 0 {} / 0 0 0 2 /'"#,
            episode::DRAFT,
            2 + episode::DRAFT.len()
        ));
        let mut night = Night::new(lab, 2, &[PANE], 1);
        night.play(Round::Only(Kind::Draft));
        let ran = night.judge();
        assert!(ran.code == 1 && ran.out.contains("FAILED no keystroke went into"), "{ran:?}");
    });
}

//! Runs the daemon and the receiver, and breaks them, tmux and the disk at random.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde::Serialize;
use serde_json::{Value, json};

use crate::support::{Daemon, Lab, http, now, until};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Harm {
    DaemonKilled,
    TmuxFrozen,
    TmuxKilled,
    WebhookFailing,
    DiskFull,
}

/// Each with the mean seconds between two, and the longest that one lasts.
const HARMS: [(Harm, f64, f64); 4] = [
    (Harm::DaemonKilled, 1.5, 0.6),
    (Harm::TmuxFrozen, 10.0, 7.0),
    (Harm::WebhookFailing, 6.0, 5.0),
    (Harm::DiskFull, 8.0, 5.0),
];

#[derive(Serialize)]
pub struct Fault {
    harm: Harm,
    from: f64,
    to: f64,
}

pub struct Saboteur<'a> {
    lab: &'a Lab,
    random: fastrand::Rng,
    state: PathBuf,
    daemon: Option<Daemon>,
    server: Option<Pid>,
    pub url: String,
    posts: Arc<Mutex<Vec<Value>>>,
    is_refusing: Arc<AtomicBool>,
    pub faults: Vec<Fault>,
    ticked_at: f64,
}

impl<'a> Saboteur<'a> {
    pub fn new(lab: &'a Lab, seed: u64) -> Saboteur<'a> {
        let (posts, is_refusing) =
            (Arc::<Mutex<Vec<Value>>>::default(), Arc::<AtomicBool>::default());
        let (record, refuses) = (posts.clone(), is_refusing.clone());
        let url = http::serve(move |post| {
            let accepted = !refuses.load(Ordering::Relaxed);
            let entry = json!({"at": post.at, "id": post.headers["webhook-id"], "body": post.json, "accepted": accepted});
            record.lock().unwrap().push(entry);
            (if accepted { "200 OK" } else { "503 Service Unavailable" }.into(), String::new())
        });
        let (random, state) = (fastrand::Rng::with_seed(!seed), lab.small_state_disk(32));
        Saboteur {
            lab,
            random,
            state,
            daemon: None,
            server: None,
            url,
            posts,
            is_refusing,
            faults: Vec::new(),
            ticked_at: now(),
        }
    }

    pub fn posts(&self) -> Vec<Value> {
        self.posts.lock().unwrap().clone()
    }

    fn is_on(&self, harm: Harm) -> bool {
        self.faults.iter().rfind(|it| it.harm == harm).is_some_and(|it| now() < it.to)
    }

    fn inflict(&mut self, harm: Harm, seconds: f64) {
        if harm == Harm::DiskFull {
            // A log that has room left in it would not notice.
            let database =
                rusqlite::Connection::open(self.state.join("fleet-atc/state.db")).unwrap();
            database.busy_timeout(Duration::ZERO).unwrap();
            let _ = database.pragma_update(None, "wal_checkpoint", "TRUNCATE");
        }
        self.faults.push(Fault { harm, from: now(), to: now() + seconds });
    }

    pub fn tick(&mut self, is_storm: bool) {
        let elapsed = now() - std::mem::replace(&mut self.ticked_at, now());
        for (harm, between, longest) in HARMS {
            if is_storm && !self.is_on(harm) && self.random.f64() < elapsed.min(0.2) / between {
                let seconds = 0.05 + longest * self.random.f64();
                self.inflict(harm, seconds);
            }
        }
        self.is_refusing.store(self.is_on(Harm::WebhookFailing), Ordering::Relaxed);
        if let Some(server) = self.server {
            kill(
                server,
                if self.is_on(Harm::TmuxFrozen) { Signal::SIGSTOP } else { Signal::SIGCONT },
            )
            .unwrap();
        }
        let filler = self.state.join("filler");
        if !self.is_on(Harm::DiskFull) {
            let _ = fs::remove_file(filler);
        } else if let Ok(mut file) = File::options().create(true).append(true).open(filler) {
            while file.write_all(&[0; 1 << 16]).is_ok() {}
        }
        // As a service manager would, this starts it again however it has gone.
        let is_down = self.is_on(Harm::DaemonKilled);
        self.daemon.take_if(|daemon| is_down || daemon.0.try_wait().unwrap().is_some());
        if self.daemon.is_none() && !is_down {
            let log =
                File::options().create(true).append(true).open(self.lab.root().join("daemon.log"));
            // Like a service, it has a session of its own, and so its own share of the processors.
            let (atc, mut command) = (self.lab.atc(), self.lab.command("setsid"));
            command.envs(atc.get_envs().filter_map(|(name, value)| Some((name, value?))));
            command.arg(atc.get_program()).arg("run").stderr(log.unwrap());
            self.daemon = Some(Daemon(command.spawn().unwrap()));
        }
    }

    /// Lets each harm run its course. The disk can stay full for long after the rest.
    pub fn outlast(&mut self, with_a_full_disk: bool) {
        if with_a_full_disk {
            self.inflict(Harm::DiskFull, 14.0);
        }
        while HARMS.iter().any(|(harm, ..)| self.is_on(*harm)) {
            self.tick(false);
            std::thread::sleep(Duration::from_millis(20));
        }
        self.calm();
    }

    pub fn calm(&mut self) {
        until("a daemon", || {
            self.tick(false);
            self.lab.json(&["status"])["daemon"]["running"] == true
        });
        self.server = Some(Pid::from_raw(
            self.lab.tmux(&["display-message", "-p", "#{pid}"]).parse().unwrap(),
        ));
    }

    pub fn kill_tmux(&mut self) {
        self.inflict(Harm::TmuxKilled, 0.0);
        kill(self.server.take().unwrap(), Signal::SIGKILL).unwrap();
    }

    /// The databases are judged as a last `kill -9` leaves them.
    pub fn dismiss(&mut self) {
        self.daemon = None;
    }
}

//! All that is known of one CLI process, and how it is kept current.

use std::path::PathBuf;
use std::sync::Arc;

use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::call::Call;
use super::digest::{Context, Digest, SETTLE};
use super::fate::Fate;
use super::glance::Glance;
use super::registry::Registry;
use super::team::Teammate;
use super::transcript::{self, Transcript};
use super::{discover, invocation};
use crate::engine::{Reading, World};
use crate::host::process::{self, Boot, Environment, Facts};
use crate::host::tail::Cursor;
use crate::host::tmux;
use crate::model::{Heard, ProcessId, Question, Span, Stamp};

/// A one-shot run exits this soon after it has removed its registry file.
const EXITS_WITHIN: Span = Span::secs(2);

#[derive(Serialize, Deserialize)]
pub struct Session {
    pub process: ProcessId,
    #[serde(default)]
    pub boot: Boot,
    pub config: PathBuf,
    pub cwd: PathBuf,
    pub provider: String,
    pub socket: Option<PathBuf>,
    /// The tmux server that it runs under.
    pub server: Option<ProcessId>,
    /// Its config directory is one that a command has to be told.
    pub own_config: bool,
    /// Those of its flags that may be shown.
    pub flags: Vec<String>,
    zone: Option<String>,
    /// It was started with transcripts turned off.
    pub unrecorded: bool,
    /// It was started to answer one prompt.
    #[serde(default)]
    pub is_single_turn: bool,
    #[serde(default)]
    pub teammate: Option<Teammate>,
    /// A teammate of its own has been seen.
    #[serde(default)]
    pub has_team: bool,
    /// Its conversation, where no registry file names that.
    #[serde(default)]
    deduced: Option<String>,
    /// A file beside the registry's that a clean exit removes too. Only its name is ever read.
    #[serde(default)]
    pub key: Option<PathBuf>,
    /// Only the name of its program says that it is a session, and older versions hide their
    /// arguments. It is not reported until it `has_proof`.
    #[serde(default)]
    pub is_unproven: bool,
    /// Nothing in the conversation from before then was this process's doing.
    pub attached_at: Timestamp,
    /// The conversation that it took over when that was moved to the background.
    pub moved_from: Option<String>,
    /// A job has taken over its conversation, so it is a viewer and no session of its own.
    pub superseded: bool,
    /// The last one that could be read.
    pub registry: Option<Registry>,
    pub transcript: Option<Transcript>,
    pub subagents: Vec<Transcript>,
    /// What its screen last asked, and when that wait began.
    pub asked: Option<(Timestamp, Question)>,
    #[serde(skip)]
    pub live: Live,
}

/// What is found afresh after a restart.
#[derive(Default)]
pub struct Live {
    /// Its command line and environment, which hold secrets and so are never stored.
    pub origin: Option<(Vec<String>, Environment)>,
    /// Probes in a row that have found no process.
    pub misses: u8,
    /// Its tmux server would outlive it.
    pub is_tenant: bool,
    /// When it was found gone, and its pane with it.
    pub hung_up_at: Option<Timestamp>,
    pub facts: Option<Facts>,
    pub fate: Option<Fate>,
    /// The registry file, if it was there in this pass.
    pub registered: Option<Stamp>,
    /// Why what we hold may be out of date.
    pub doubt: Option<String>,
    pub glance: Option<Glance>,
    /// Its idle prompt has been recognised.
    pub known_layout: bool,
    /// When its registry file was last there.
    pub registered_at: Option<Timestamp>,
    /// When the registry last named the present conversation.
    confirmed_at: Option<Timestamp>,
    searched_at: Option<Timestamp>,
    /// When its process was last examined in full.
    pub probed_at: Option<Timestamp>,
    /// When this daemon first read it.
    pub found_at: Option<Timestamp>,
    bookmark: Option<(Version, Arc<str>)>,
}

/// Changes whenever anything that is stored of a session does.
#[derive(PartialEq)]
struct Version {
    registered: Option<Stamp>,
    attached_at: Timestamp,
    superseded: bool,
    deduced: Option<String>,
    teammate: Option<Teammate>,
    marks: [bool; 3],
    glanced_at: Option<Timestamp>,
    cursors: Vec<Option<Cursor>>,
}

impl Session {
    pub fn new(facts: &Facts, config: PathBuf) -> Session {
        let (command, environment) =
            (process::command(facts.id.pid), process::environment(facts.id.pid));
        let mut session = Session {
            process: facts.id,
            boot: Boot::current(),
            config: discover::storable(config),
            cwd: discover::storable(process::cwd(facts.id.pid).unwrap_or_default()),
            provider: discover::provider(&environment),
            socket: environment.get("TMUX").and_then(|variable| tmux::socket_of(variable)),
            server: environment
                .get("TMUX")
                .and_then(|variable| process::facts(tmux::server_of(variable)?).ok()?)
                .map(|server| server.id),
            own_config: environment.contains_key(discover::CONFIG_DIR),
            flags: Vec::new(),
            zone: environment.get("TZ").cloned(),
            unrecorded: false,
            is_single_turn: false,
            teammate: None,
            has_team: false,
            deduced: invocation::conversation(&invocation::arguments(&command)).map(String::from),
            key: None,
            is_unproven: false,
            attached_at: facts.started_at,
            moved_from: None,
            superseded: false,
            registry: None,
            transcript: None,
            subagents: Vec::new(),
            asked: None,
            live: Live::default(),
        };
        let arguments = invocation::arguments(&command);
        session.unrecorded =
            invocation::is_unrecorded(&arguments, &environment, &session.config, &session.cwd);
        session.is_single_turn = invocation::is_single_turn(&command, || false);
        session.teammate = Teammate::of(&arguments, &session.config);
        session
    }

    /// Asking where its output goes is slow on macOS, and needless if its registry file says `cli`.
    fn read_origin(&mut self, world: &World) {
        let pid = self.process.pid;
        let command = process::command(pid);
        let flags = super::launch::shareable_flags(&command, &world.policy.redactor);
        if !flags.is_empty() {
            self.flags = flags;
        }
        let is_at_terminal = self.registry.as_ref().is_some_and(Registry::is_at_terminal);
        self.is_single_turn |= invocation::is_single_turn(&command, || {
            !is_at_terminal && process::is_redirected(pid, 1)
        });
        if self.teammate.is_none() {
            self.teammate = Teammate::of(&invocation::arguments(&command), &self.config);
        }
        self.live.origin = Some((command, process::environment(pid)));
    }

    /// Whether something other than the name of its program says that it is a session.
    pub fn has_proof(&self) -> bool {
        let prints = |(command, _): &(Vec<String>, _)| {
            invocation::has_print_flag(&invocation::arguments(command))
        };
        self.id().is_some() || self.live.origin.as_ref().is_some_and(prints)
    }

    /// It is written out again only when it has changed.
    pub fn bookmark(&mut self) -> Option<Arc<str>> {
        let version = Version {
            registered: self.live.registered,
            attached_at: self.attached_at,
            superseded: self.superseded,
            deduced: self.deduced.clone(),
            teammate: self.teammate.clone(),
            marks: [self.has_team, self.key.is_some(), self.is_unproven],
            glanced_at: self.live.glance.as_ref().map(|glance| glance.at),
            cursors: self
                .transcript
                .iter()
                .chain(&self.subagents)
                .map(|it| it.cursor.clone())
                .collect(),
        };
        if self.live.bookmark.as_ref().is_none_or(|(known, _)| *known != version) {
            self.live.bookmark = Some((version, serde_json::to_string(self).ok()?.into()));
        }
        Some(self.live.bookmark.as_ref()?.1.clone())
    }

    pub fn id(&self) -> Option<&str> {
        self.deduced.as_deref().or_else(|| self.registry.as_ref()?.session_id.as_deref())
    }

    pub fn is_one_shot(&self) -> bool {
        let registry = self.registry.as_ref();
        registry.is_some_and(Registry::is_print_mode)
            || (self.is_single_turn && !registry.is_some_and(Registry::is_job))
    }

    /// No file event will tell when it has gone.
    pub fn is_exiting(&self, now: Timestamp) -> bool {
        self.is_one_shot()
            && self.live.fate.is_none()
            && self.live.registered.is_none()
            && self.live.registered_at.is_some_and(|at| (at..at + EXITS_WITHIN).contains(&now))
    }

    pub fn digest(&self) -> Option<&Digest> {
        self.transcript.as_ref().map(|file| &file.digest)
    }

    pub fn last_message_at(&self) -> Option<Timestamp> {
        Some(self.digest()?.last.as_ref()?.1)
    }

    /// It is a teammate, or a lead that is `busy`, so no registry file says whether it is in a turn.
    pub fn is_in_team(&self) -> bool {
        match self.status() {
            None => self.teammate.is_some(),
            Some("busy") => self.has_team || self.digest().is_some_and(|digest| digest.has_team),
            Some(_) => false,
        }
    }

    /// Its turn is about to count as over, with no change in any file.
    pub fn is_coming_to_rest(&self, now: Timestamp) -> bool {
        let over_at = self.digest().and_then(Digest::over_at);
        self.is_in_team() && over_at.is_some_and(|at| (at - SETTLE..at).contains(&now))
    }

    /// Takes up a transcript that has been found to be its own.
    pub fn tie(&mut self, id: String, path: PathBuf) {
        if self.id().is_some() {
            self.attached_at =
                self.last_message_at().unwrap_or(self.attached_at).max(self.attached_at);
        }
        (self.deduced, self.is_unproven) = (Some(id), false);
        (self.transcript, self.subagents) = (Some(Transcript::new(path)), Vec::new());
    }

    pub fn status(&self) -> Option<&str> {
        self.registry.as_ref().filter(|_| self.live.registered.is_some())?.status.as_deref()
    }

    pub fn status_since(&self) -> Timestamp {
        self.registry.as_ref().and_then(Registry::status_since).unwrap_or(self.attached_at)
    }

    pub fn parked_job(&self) -> Option<&str> {
        self.registry.as_ref()?.parked_job_id.as_deref()
    }

    pub fn prompted_at(&self) -> Option<Timestamp> {
        self.registry.as_ref()?.prompted_at()
    }

    /// The main conversation's first, then those of the subagents that wrote last.
    pub fn open_calls(&self) -> impl Iterator<Item = &Call> {
        self.transcript.iter().chain(&self.subagents).flat_map(|file| &file.digest.open)
    }

    /// `/clear` and `/resume` put another conversation under the same process.
    pub fn register(&mut self, registry: Registry) {
        // What it was told to resume is no more than a guess until then.
        let guess = self.deduced.take_if(|_| self.registry.is_none());
        self.transcript.take_if(|_| guess.is_some() && guess != registry.session_id);
        if self.id().is_some_and(|id| Some(id) != registry.session_id.as_deref()) {
            self.attached_at = self.live.confirmed_at.unwrap_or(self.status_since());
            (self.transcript, self.subagents) = (None, Vec::new());
            (self.moved_from, self.superseded) = (None, false);
        } else if self.registry.is_none() {
            self.attached_at = registry.job_started_at().unwrap_or(self.attached_at);
            self.moved_from = registry.moved_from(&self.config);
        }
        let was_parked = self.parked_job().is_some();
        self.superseded &= !was_parked || registry.parked_job_id.is_some();
        self.cwd = registry.cwd.clone().unwrap_or(std::mem::take(&mut self.cwd));
        (self.registry, self.live.searched_at) = (Some(registry), None);
        (self.deduced, self.is_unproven) = (None, false);
    }

    pub fn read_transcripts(&mut self, world: &World, reading: &mut Reading) {
        self.live.confirmed_at = Some(world.now);
        self.live.found_at.get_or_insert(world.now);
        self.pull_back(world.now);
        if self.live.origin.is_none() && self.live.facts.is_some() {
            self.read_origin(world);
        }
        self.find_transcript(world.now);
        // The end of such a turn shows in the registry, so its lines are worth no pass.
        let (is_busy, budget) =
            (self.status() == Some("busy") && !self.is_in_team(), reading.budget);
        let in_turn = matches!(self.status(), None | Some("busy" | "waiting"));
        let Some(main) = &mut self.transcript else {
            reading.watch_for(&transcript::folder(&self.config, &self.cwd), &self.config);
            return;
        };
        reading.watch(main.path.parent().filter(|_| !is_busy));
        let zone =
            self.zone.as_deref().and_then(|name| TimeZone::get(name.trim_start_matches(':')).ok());
        let mut context = Context {
            redactor: &world.policy.redactor,
            zone: zone.as_ref().unwrap_or(&world.policy.zone),
            now: world.now,
            sidechain: false,
            prompts: Vec::new(),
        };
        match main.read(&mut context, &mut reading.budget) {
            Ok(true) => {}
            Ok(false) => {
                reading.behind = true;
                self.live.doubt = Some("its transcript is still being read".into());
            }
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                (self.transcript, self.live.searched_at) = (None, None);
                self.find_transcript(world.now);
                // One that has been moved is read where it is now, by the next pass.
                if self.transcript.is_some() {
                    (reading.behind, self.live.doubt) =
                        (true, Some("its transcript has moved".into()));
                }
                return;
            }
            Err(error) => self.live.doubt = Some(format!("its transcript cannot be read: {error}")),
        }
        // A setting that turns transcripts off can be overruled by one that we cannot see.
        self.unrecorded &= main.digest.last.as_ref().is_none_or(|(_, at)| *at < self.attached_at);
        let process = self.process;
        let heard =
            context.prompts.drain(..).map(|(at, text, framed)| Heard { process, at, text, framed });
        reading.heard.extend(heard);

        context.sidechain = true;
        let mut before = std::mem::take(&mut self.subagents);
        let paths = if in_turn { main.subagents() } else { Vec::new() };
        reading.watch(paths.iter().filter_map(|path| path.parent()));
        reading.watch(in_turn.then(|| main.path.with_extension("").join("subagents")));
        for path in paths {
            let known = before.iter().position(|subagent| subagent.path == path);
            let mut subagent =
                known.map_or_else(|| Transcript::new(path), |index| before.swap_remove(index));
            reading.behind |=
                subagent.read(&mut context, &mut reading.budget).is_ok_and(|done| !done);
            self.subagents.push(subagent);
        }
        if is_busy {
            let files = self.transcript.iter().chain(&self.subagents);
            reading.routine.extend(files.map(|file| (process, file.path.clone())));
            reading.routine_bytes += budget - reading.budget;
        }
    }

    /// A clock that was set back leaves its start in the future. What it inherited stays before that.
    fn pull_back(&mut self, now: Timestamp) {
        let last = self.transcript.as_mut().and_then(|it| it.digest.last.as_mut());
        if let Some((_, at)) = last.filter(|(_, at)| (now..self.attached_at).contains(at)) {
            *at = now - Span::millis(1);
        }
        self.attached_at = self.attached_at.min(now);
    }

    fn find_transcript(&mut self, now: Timestamp) {
        let Some(id) = self.id() else { return };
        if self.transcript.as_ref().is_some_and(|known| known.path.file_stem() == Some(id.as_ref()))
        {
            return;
        }
        let prompted = self.prompted_at().is_some();
        let anywhere = self.live.searched_at.is_none_or(|at| prompted && now > at + Span::secs(2));
        let locate =
            |id| transcript::locate(&self.config, &self.cwd, id, anywhere).map(Transcript::new);
        // A moved conversation gets a file of its own only with its next turn.
        let earlier = || locate(self.moved_from.as_deref().filter(|_| self.transcript.is_none())?);
        self.transcript = locate(id).or_else(earlier).or(self.transcript.take());
        if anywhere {
            self.live.searched_at = Some(now);
        }
    }
}

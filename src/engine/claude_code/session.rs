//! What is known of a session from its registry file and its command line, and how its
//! transcripts are found and read.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::registry::Registry;
use super::team::Teammate;
use super::{CLI, fold, invocation, launch, transcript};
use crate::engine::shared::{
    Call, Context, Fold, REDRAW, Snapshot, TranscriptFile, TranscriptState, Turn,
};
use crate::engine::{PassInput, Reading, shared};
use crate::host::process::{self, Environment};

use crate::model::{Question, Span, Stamp, fingerprint};

const LAST_LINES: Span = Span::secs(3);
/// On a busy machine, the status can turn `busy` this long after the prompt's own time.
const SLOW_START: Span = Span::secs(5);

pub type Session = shared::session::Session<ByRegistry>;

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct ByRegistry {
    /// Those of its flags that may be shown.
    pub flags: Vec<String>,
    /// It was started to answer one prompt.
    pub is_single_turn: bool,
    pub teammate: Option<Teammate>,
    /// A teammate of its own has been seen.
    pub has_team: bool,
    /// The conversation that it took over when that was moved to the background.
    pub moved_from: Option<String>,
    /// A job has taken over its conversation, so it is a viewer and no session of its own.
    pub superseded: bool,
    /// The last one that could be read.
    pub registry: Option<Registry>,
    pub subagents: Vec<(TranscriptFile, TranscriptState)>,
    #[serde(skip)]
    pub live: Unstored,
}

#[derive(Default)]
pub struct Unstored {
    /// Its command line and environment, which hold secrets. As JSON the latter takes a third of the room.
    pub origin: Option<(Vec<String>, Box<str>)>,
    /// Its tmux server would outlive it.
    pub is_tenant: bool,
    /// The registry file, if it was there in this pass.
    pub registered: Option<Stamp>,
    /// When its registry file was last there.
    pub registered_at: Option<Timestamp>,
    /// This daemon has seen its present status follow one with no turn.
    follows_rest: bool,
    /// When the registry last named the present conversation.
    confirmed_at: Option<Timestamp>,
    searched_at: Option<Timestamp>,

    pub inbox: super::inbox::Inbox,
    pub plugin: Option<Box<super::plugin::Link>>,
}

impl Session {
    pub fn version(&self) -> u64 {
        let (own, shown_at) = (&self.own, self.live.snapshot.as_deref().map(|it| it.at));
        let marks = [own.superseded, own.has_team, self.token.is_some(), self.is_unproven];
        let times = [Some(self.attached_at), self.state.since, self.state.output_at, shown_at];
        let cursors = Vec::from_iter(self.files().map(|file| &file.cursor));
        fingerprint((own.live.registered, &self.id, &own.teammate, marks, times, cursors))
    }

    pub fn registry_path(&self) -> PathBuf {
        self.config.join(format!("sessions/{}.json", self.process.pid))
    }

    /// Its own files say all that there is to say of it.
    pub fn is_plain(&self) -> bool {
        let ByRegistry { teammate, has_team, moved_from, superseded, live, .. } = &*self.own;
        let is_in_team = teammate.is_some() || *has_team || self.state.has_team;
        live.registered.is_some()
            && self.registry().is_some_and(Registry::is_plain)
            && !(is_in_team || moved_from.is_some() || *superseded || self.is_unproven)
    }

    /// The environment that it was started with.
    pub fn environment(&self) -> Option<Environment> {
        serde_json::from_str(&self.own.live.origin.as_ref()?.1).ok()
    }

    pub fn files(&self) -> impl Iterator<Item = &TranscriptFile> {
        self.transcript.iter().chain(self.own.subagents.iter().map(|(file, _)| file))
    }

    /// The main conversation's first, then those of the subagents that wrote last.
    pub fn states(&self) -> impl Iterator<Item = &TranscriptState> {
        [&*self.state].into_iter().chain(self.own.subagents.iter().map(|(_, state)| state))
    }

    pub fn open_calls(&self) -> impl Iterator<Item = &Call> {
        self.states().flat_map(|state| &state.calls)
    }

    pub fn registry(&self) -> Option<&Registry> {
        self.own.registry.as_ref()
    }

    pub fn status(&self) -> Option<&str> {
        self.own.live.registered.and(self.registry())?.status.as_deref()
    }

    pub fn status_since(&self) -> Timestamp {
        self.registry().and_then(Registry::status_since).unwrap_or(self.attached_at)
    }

    pub fn job(&self) -> Option<&Registry> {
        self.registry().filter(|registry| registry.is_job())
    }

    /// A job's process was a spare, and its command line says nothing of the job.
    pub fn job_flags(&self) -> Option<Vec<String>> {
        let job = self.job()?.job_id.as_ref().filter(|id| !id.contains('/'))?;
        let state = shared::files::document(&self.config.join("jobs").join(job).join("state.json"));
        serde_json::from_value(state["respawnFlags"].clone()).ok()
    }

    pub fn parked_job(&self) -> Option<&str> {
        self.registry()?.parked_job_id.as_deref()
    }

    pub fn prompted_at(&self) -> Option<Timestamp> {
        self.registry()?.prompted_at()
    }

    /// The last time that any of its files said something new of its own turn.
    pub fn changed_at(&self) -> Timestamp {
        self.state.since.max(self.prompted_at()).unwrap_or(Timestamp::MIN).max(self.status_since())
    }

    /// The last look at its screen, if that was drawn since then.
    pub fn fresh_snapshot(&self) -> Option<&Snapshot> {
        self.snapshot_since(self.changed_at() + REDRAW)
    }

    /// What its screen asks in the present wait.
    pub fn question(&self) -> Option<&Question> {
        let (since, question) = self.asked.as_ref()?;
        (*since == self.status_since()).then_some(question)
    }

    /// It has turned `busy` in the middle of a turn, and has written nothing since.
    pub fn is_back_from_dialog(&self) -> bool {
        let written_at = self.states().filter_map(|it| it.since).chain(self.prompted_at()).max();
        let start = if self.own.live.follows_rest { SLOW_START } else { REDRAW };
        self.status() == Some("busy")
            && written_at.is_some_and(|at| self.status_since() > at + start)
    }

    /// It is a teammate, or a lead that is `busy`, so no registry file says whether it is in a turn.
    pub fn is_in_team(&self) -> bool {
        match self.status() {
            None => self.own.teammate.is_some(),
            Some(status) => status == "busy" && (self.own.has_team || self.state.has_team),
        }
    }

    /// It is `busy`, and by its transcript its own turn is over.
    pub fn may_be_busy_for_others(&self) -> bool {
        let has_ended = match self.state.turn {
            Turn::None | Turn::Open => false,
            Turn::Replied => self.state.is_final,
            Turn::Finished | Turn::Interrupted | Turn::Failed(_) => true,
        };
        has_ended && self.status() == Some("busy") && !self.one_shot
    }

    /// When the turn of a one-shot run came to its end, if it has.
    pub fn run_ended_at(&self) -> Option<Timestamp> {
        fold::over_at(&self.state).and(self.state.since).filter(|at| *at >= self.attached_at)
    }

    /// Whether something other than the name of its program says that it is a session. Older
    /// versions hide their arguments.
    pub fn has_proof(&self) -> bool {
        let command = self.own.live.origin.as_ref().map(|(it, _)| invocation::arguments(it));
        self.id.is_some() || command.is_some_and(|it| invocation::has_print_flag(&it))
    }

    pub fn update_one_shot(&mut self) {
        self.one_shot = self.registry().is_some_and(Registry::is_print_mode)
            || (self.own.is_single_turn && self.job().is_none());
    }

    /// Asking where its output goes is slow on macOS, and needless if its registry file says `cli`.
    fn read_origin(&mut self, pass: &PassInput) {
        let (pid, command) = (self.process.pid, process::command(self.process.pid));
        let of_job = self.job_flags().map(|flags| [vec!["claude".into()], flags].concat());
        let flags =
            launch::shareable_flags(of_job.as_ref().unwrap_or(&command), &pass.policy.redactor);
        if !flags.is_empty() {
            self.own.flags = flags;
        }
        let is_at_terminal = self.registry().is_some_and(Registry::is_at_terminal);
        let is_redirected = || !is_at_terminal && process::is_redirected(pid, 1);
        self.own.is_single_turn |= invocation::is_single_turn(&command, is_redirected);
        self.update_one_shot();
        if self.own.teammate.is_none() {
            self.own.teammate = Teammate::of(&invocation::arguments(&command), &self.config);
        }
        let environment = serde_json::to_string(&process::environment(pid)).unwrap_or_default();
        self.own.live.origin = Some((command, environment.as_str().into()));
    }

    fn set_transcript(&mut self, path: Option<PathBuf>) {
        self.transcript = path.as_deref().map(TranscriptFile::new);
        (self.state, self.own.subagents) = Default::default();
    }

    /// Takes up a transcript that has been found to be its own.
    pub fn tie(&mut self, id: String, path: PathBuf) {
        if self.id.replace(id).is_some() {
            self.attached_at = self.state.since.unwrap_or(self.attached_at).max(self.attached_at);
        }
        self.is_unproven = false;
        self.set_transcript(Some(path));
    }

    /// `/clear` and `/resume` put another conversation under the same process.
    pub fn register(&mut self, registry: Registry) {
        let has_moved = self.id.is_some() && self.id != registry.session_id;
        if has_moved {
            self.set_transcript(None);
        }
        // What it was told to resume is no more than a guess until then.
        if self.own.registry.is_none() {
            self.attached_at = registry.job_started_at().unwrap_or(self.attached_at);
            self.own.moved_from = registry.moved_from(&self.config);
        } else if has_moved {
            self.attached_at = self.own.live.confirmed_at.unwrap_or(self.status_since());
            (self.own.moved_from, self.own.superseded) = (None, false);
        }
        self.own.superseded &= self.parked_job().is_none() || registry.parked_job_id.is_some();
        self.cwd = registry.cwd.clone().unwrap_or(std::mem::take(&mut self.cwd));
        (self.id, self.is_unproven) = (registry.session_id.clone(), false);
        if let Some(before) =
            self.registry().filter(|it| it.status_since() != registry.status_since())
        {
            let was_at_rest = matches!(before.status.as_deref(), Some("idle" | "shell"));
            self.own.live.follows_rest = was_at_rest && self.own.live.registered_at.is_some();
        }
        (self.own.registry, self.own.live.searched_at) = (Some(registry), None);
        self.update_one_shot();
    }

    pub fn read_transcripts(&mut self, pass: &PassInput, reading: &mut Reading) {
        self.own.live.confirmed_at = Some(pass.now);
        if self.own.live.origin.is_none() && self.live.facts.is_some() {
            self.read_origin(pass);
        }
        self.find_transcript(pass.now);
        let (had_file, budget) = (self.transcript.is_some(), reading.budget);
        self.read_lines(&CLI, pass, reading);
        if self.is_in_team() && self.live.doubt.is_none() {
            fold::note_output(&mut self.state, pass.now);
        }
        if had_file && self.transcript.is_none() {
            self.set_transcript(None);
            self.own.live.searched_at = None;
            self.find_transcript(pass.now);
            // One that has been moved is read where it is now, by the next pass.
            if self.transcript.is_some() {
                (reading.behind, self.live.doubt) = (true, Some("its transcript has moved".into()));
            }
        }
        let Some(main) = self.path() else {
            return reading.watch_for(&transcript::folder(&self.config, &self.cwd), &self.config);
        };
        // The end of such a turn shows in the registry, so its lines are worth no pass.
        let is_busy = self.status() == Some("busy") && !self.is_in_team();
        reading.watch(main.parent().filter(|_| !is_busy));
        let in_turn = matches!(self.status(), None | Some("busy" | "waiting"));
        // A subagent's last lines, with what became of its dialog, can land after the turn's end.
        let is_ending =
            !self.own.subagents.is_empty() && pass.now < self.status_since() + LAST_LINES;
        match (in_turn || is_ending).then(|| main.with_extension("").join("subagents")) {
            Some(folder) => self.read_subagents(&folder, pass, reading),
            None => self.own.subagents.clear(),
        }
        // A setting that turns transcripts off can be overruled by one that we cannot see.
        self.unrecorded &= self.state.since < Some(self.attached_at);
        if is_busy {
            reading.routine.extend(self.files().map(|file| file.path.clone()));
            reading.routine_bytes += budget - reading.budget;
        }
    }

    fn read_subagents(&mut self, folder: &Path, pass: &PassInput, reading: &mut Reading) {
        let mut before = std::mem::take(&mut self.own.subagents);
        reading.watch([folder]);
        for path in transcript::subagents(folder) {
            reading.watch(path.parent());
            let known = before.extract_if(.., |(file, _)| file.path == path).next();
            let new = || (TranscriptFile::new(&path), TranscriptState::default());
            let (mut file, mut state) = known.unwrap_or_else(new);
            state.pull_back(pass.now, self.attached_at);
            let (context, budget) =
                (&mut Context::new(pass, self.zone.as_deref()), &mut reading.budget);
            let read = Fold::Raw(fold::subagent).catch_up(&mut state, &mut file, context, budget);
            reading.behind |= read.is_ok_and(|is_done| !is_done);
            self.own.subagents.push((file, state));
        }
    }

    fn find_transcript(&mut self, now: Timestamp) {
        let Some(id) = self.id.as_deref() else { return };
        if self.path().and_then(Path::file_stem) == Some(id.as_ref()) {
            return;
        }
        let (prompted, searched_at) =
            (self.prompted_at().is_some(), &mut self.own.live.searched_at);
        let anywhere = searched_at.is_none_or(|at| prompted && now > at + Span::secs(2));
        if anywhere {
            *searched_at = Some(now);
        }
        let locate = |id| transcript::locate(&self.config, &self.cwd, id, anywhere);
        // A moved conversation gets a file of its own only with its next turn.
        let earlier = || locate(self.own.moved_from.as_deref().filter(|_| self.path().is_none())?);
        if let Some(path) = locate(id).or_else(earlier) {
            self.set_transcript(Some(path));
        }
    }
}

//! What a one-shot run leaves to go by, since it has no title, and logs no error.

use std::path::{Path, PathBuf};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{CLI, line};
use crate::engine::PassInput;
use crate::engine::shared::arguments::Arguments;
use crate::engine::shared::by_transcript::Session;
use crate::engine::shared::{Context, TranscriptFile, TranscriptState, Turn, files};
use crate::host::{file, process};
use crate::model::Span;

/// The report of an error is written this near to the last line of the log.
const REPORTED_WITHIN: Span = Span::secs(1);

/// What has to be noted while its process is there.
pub struct Run {
    /// From its command line. Whatever it reads from its input goes before this.
    pub prompt: Option<String>,
    /// Where it writes the report of an error.
    temp: PathBuf,
}

impl Run {
    pub fn new(pid: i32, arguments: &Arguments) -> Run {
        let environment = process::environment(pid);
        let mut named = ["TMPDIR", "TMP", "TEMP"].iter().filter_map(|name| environment.get(*name));
        Run {
            prompt: arguments.value("-p --prompt").map(|it| it.trim_end().to_owned()),
            temp: named.find(|dir| !dir.is_empty()).map_or("/tmp".into(), PathBuf::from),
        }
    }

    pub fn has_sent(&self, logged: &str) -> bool {
        self.prompt.as_ref().is_some_and(|prompt| logged.trim_end().ends_with(prompt))
    }

    /// Ends the open turn of a run that has exited with the error in its report, if there is one.
    pub fn take_report(&self, session: &mut Session, pass: &PassInput) -> Option<()> {
        let log = session.transcript.as_ref().filter(|_| session.state.turn == Turn::Open)?;
        let ended_at = files::changed_at(&log.path)?;
        let is_report = |path: &PathBuf| files::name(path).starts_with("gemini-client-error-");
        let near = |path: PathBuf| {
            let gap = files::changed_at(&path)?.duration_since(ended_at).unsigned_abs();
            (gap < REPORTED_WITHIN.std()).then_some((gap, path))
        };
        let mut reports =
            Vec::from_iter(files::entries(&self.temp).filter(is_report).flat_map(near));
        reports.sort();
        let report = reports.iter().find_map(|(_, path)| {
            let text = file::read_text(path).ok()?;
            // It holds the conversation, which begins by naming the directory.
            text.contains(session.cwd.to_str()?)
                .then(|| serde_json::from_str::<Value>(&text).ok())?
        })?;
        let words = format!("[API Error: {}]", report["error"]["message"].as_str()?);
        let mut context = Context { at: ended_at, ..Context::new(pass, None) };
        line::fold(&mut session.state, &json!({"type": "error", "content": words}), &mut context);
        Some(())
    }
}

/// The last prompt in a log, and its time. It is empty if a Gemini that started beside the writer
/// removed the log after the prompt and before the reply.
pub fn last_prompt(log: &Path, pass: &PassInput) -> Option<(Timestamp, String)> {
    let (mut state, mut context) = (TranscriptState::default(), Context::new(pass, None));
    let (mut file, mut budget) = (TranscriptFile::new(log), u64::MAX);
    CLI.fold.catch_up(&mut state, &mut file, &mut context, &mut budget).ok()?;
    let last = context.prompts.pop().map(|(at, prompt, _)| (at, prompt));
    last.or(state.since.map(|at| (at, String::new())))
}

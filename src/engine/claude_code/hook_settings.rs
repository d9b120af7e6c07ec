//! Our five entries in Claude Code's `settings.json`. Nothing else in the file is touched.

use std::io::{ErrorKind, Read};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::settings;
use crate::host::file;
use crate::host::json::{Object, present};
use crate::model::{Denial, Exit};

/// What a person calls the CLI.
pub const CLI: &str = "Claude Code";
pub const EVENTS: [&str; 5] =
    ["SessionStart", "UserPromptSubmit", "PreToolUse", "Stop", "SessionEnd"];
/// The exit code with which a hook makes the CLI drop a prompt.
pub const BLOCK: u8 = 2;

/// Every command of ours has this in it.
const SIGNATURE: &str = "command -v fleet-atc";
const RIVAL: &str = "logicsrc fleet hook";
const LARGEST: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
pub enum Change {
    Added,
    Updated,
    Unchanged,
}

pub fn default_path(home: &Path) -> PathBuf {
    settings::of_user(&settings::usual_config(home))
}

/// Whether the hooks of OpenFleet's reference tool are installed there, and would run.
pub fn has_rival(settings: &Path) -> bool {
    file::read_text(settings).is_ok_and(|text| text.contains(RIVAL))
        && which::which("logicsrc").is_ok()
}

/// With the binary moved it looks on `PATH`, and with the binary gone it does nothing. Only a
/// refused prompt gives the exit code that blocks.
fn group(event: &str, binary: &Path) -> Value {
    let binary = binary.to_string_lossy().replace('\'', r"'\''");
    let verdict = if event == "UserPromptSubmit" { "[ $? -ne 2 ] || exit 2; " } else { "" };
    let command = format!(
        "atc='{binary}'; [ -x \"$atc\" ] || atc=$({SIGNATURE}) || exit 0; \"$atc\" hook {event}; {verdict}exit 0"
    );
    // The hooks at a session's end otherwise share a second and a half.
    let timeout = (event == "SessionEnd").then_some(20);
    let hook = present(json!({"type": "command", "command": command, "timeout": timeout}));
    let matcher = (event == "PreToolUse").then_some("Edit|Write|MultiEdit|NotebookEdit");
    present(json!({"matcher": matcher, "hooks": [hook]})).into()
}

fn is_ours(hook: &Value) -> bool {
    let command = hook["command"].as_str().unwrap_or_default();
    command.contains(SIGNATURE) || command.contains("fleet-atc hook")
}

fn holds_ours(group: &Value) -> bool {
    group["hooks"].as_array().is_some_and(|hooks| hooks.iter().any(is_ours))
}

/// Returns how many it took out. A group that this empties goes too.
fn strip(groups: &mut Vec<Value>) -> usize {
    let mut removed = 0;
    groups.retain_mut(|group| {
        let Some(hooks) = group.get_mut("hooks").and_then(Value::as_array_mut) else { return true };
        let ours = hooks.extract_if(.., |hook| is_ours(hook)).count();
        removed += ours;
        ours == 0 || !hooks.is_empty()
    });
    removed
}

pub struct Settings {
    path: PathBuf,
    root: Object,
}

impl Settings {
    /// A file that is missing or blank holds no settings.
    pub fn read(path: &Path) -> Result<Settings, Denial> {
        let refuse = |why: String| {
            Exit::Usage.because(format!("{} {why}; it was left as it is", path.display()))
        };
        let mut text = String::new();
        match file::open(path).and_then(|file| file.take(LARGEST + 1).read_to_string(&mut text)) {
            Ok(size) if size as u64 > LARGEST => return Err(refuse("is over 16 MiB".into())),
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return Err(refuse(format!("cannot be read ({error})")));
            }
            _ => {}
        }
        let root: Object = match text.trim_start_matches('\u{feff}') {
            blank if blank.trim().is_empty() => Object::new(),
            text => serde_json::from_str(text)
                .map_err(|error| refuse(format!("is not a valid JSON object ({error})")))?,
        };
        let is_sound = |hooks: &Value| {
            hooks.is_object()
                && EVENTS.iter().all(|event| hooks.get(event).is_none_or(Value::is_array))
        };
        if !root.get("hooks").is_none_or(is_sound) {
            return Err(refuse(r#"has a "hooks" that is not an object of lists"#.into()));
        }
        Ok(Settings { path: path.to_owned(), root })
    }

    fn ours(&self, event: &str) -> Vec<&Value> {
        let groups = self.root.get("hooks").and_then(|hooks| hooks[event].as_array());
        groups.into_iter().flatten().filter(|group| holds_ours(group)).collect()
    }

    pub fn has(&self, event: &str) -> bool {
        !self.ours(event).is_empty()
    }

    /// What `install` would do for this event.
    pub fn change(&self, event: &str, binary: &Path) -> Change {
        match self.ours(event)[..] {
            [] => Change::Added,
            [only] if *only == group(event, binary) => Change::Unchanged,
            _ => Change::Updated,
        }
    }

    pub fn disables_hooks(&self) -> bool {
        self.root.get("disableAllHooks") == Some(&Value::Bool(true))
    }

    pub fn install(&mut self, binary: &Path) -> [(&'static str, Change); 5] {
        EVENTS.map(|event| {
            let change = self.change(event, binary);
            let listed = &mut self.root.entry("hooks").or_insert(json!({}))[event];
            if change != Change::Unchanged {
                let mut groups = listed.as_array().cloned().unwrap_or_default();
                let place = groups.iter().position(holds_ours).unwrap_or(groups.len());
                strip(&mut groups);
                groups.insert(place.min(groups.len()), group(event, binary));
                *listed = groups.into();
            }
            (event, change)
        })
    }

    /// Returns how many entries it took out.
    pub fn remove(&mut self) -> usize {
        let Some(Value::Object(hooks)) = self.root.get_mut("hooks") else { return 0 };
        let mut removed = 0;
        hooks.retain(|_, groups| {
            let ours = groups.as_array_mut().map_or(0, strip);
            removed += ours;
            ours == 0 || *groups != json!([])
        });
        if removed > 0 && hooks.is_empty() {
            self.root.shift_remove("hooks");
        }
        removed
    }

    /// In the layout that the CLI itself gives it.
    pub fn write(&self) -> Result<()> {
        let text = format!("{}\n", serde_json::to_string_pretty(&self.root)?);
        file::replace_durably(&self.path, text.as_bytes())
            .with_context(|| format!("cannot write {}", self.path.display()))
    }
}

//! Starts sessions in tmux: a lost or stopped one again, or a brain, confined to the verbs and files
//! that it needs.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use tokio::sync::Mutex;

use crate::engine::{self, Input, Keystroke, View};
use crate::host::process::{self, Environment};
use crate::host::tmux::{self, Guard};
use crate::model::{BrainSetup, EngineName, Launch, PaneRef, Relaunch, SessionId};
use crate::policy::Policy;

const VERBS: [&str; 8] =
    ["status", "needs", "explain", "log", "cost", "answer", "send", "escalate"];
pub const NOTES: [&str; 2] = ["state.json", "task-log.md"];
/// What a service manager tells the daemon is not for the brain.
const NOT_PASSED: [&str; 7] = [
    "NOTIFY_SOCKET",
    "WATCHDOG_PID",
    "WATCHDOG_USEC",
    "JOURNAL_STREAM",
    "INVOCATION_ID",
    "SYSTEMD_EXEC_PID",
    "MANAGERPID",
];
const PATIENCE: Duration = Duration::from_secs(60);
/// Long enough for a dialog to take keys, and to show what one did.
const BETWEEN_KEYS: Duration = Duration::from_millis(500);
/// A dialog that is still there by then waits for a person.
const STUCK_AFTER: Duration = Duration::from_secs(8);
/// Runs its argument as if it were typed in a new window, and leaves a shell there afterwards. tmux
/// gives a window the PATH of its caller, so that of the server is put in front.
const AS_TYPED: &str = r#"own=$PATH; eval "$(tmux show-environment -gs PATH)"; PATH=$PATH:$own
exec "${SHELL:-/bin/sh}" -ic "$0; exec '${SHELL:-/bin/sh}'""#;
/// The tmux session for those whose own server has gone.
const REVIVED: &str = "revived";

/// With this process's environment, in which `fleet-atc` is made to mean this program.
pub fn of_brain(name: &str, dir: &Path) -> Launch {
    let mut environment: Environment = std::env::vars_os()
        .filter_map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()))
        .collect();
    environment.retain(|name, _| !NOT_PASSED.contains(&name.as_str()));
    let own = std::env::current_exe().unwrap_or_default();
    let is_found =
        which::which("fleet-atc").is_ok_and(|found| found.canonicalize().is_ok_and(|it| it == own));
    if let Some(bin) = own.parent().filter(|_| !is_found) {
        let bin = bin.display();
        environment.entry("PATH".into()).and_modify(|path| *path = format!("{bin}:{path}"));
    }
    let verbs = VERBS.map(|verb| format!("fleet-atc {verb}"));
    engine::confined(name, &verbs, &NOTES, dir, &environment)
}

/// Returns once it is at its prompt.
pub async fn start_brain(
    name: &str,
    setup: &BrainSetup,
    launch: &Launch,
    policy: &Policy,
) -> Result<()> {
    let (program, path) =
        (&launch.words[0], launch.environment.iter().find(|(name, _)| name == "PATH"));
    let found = which::which_in(program, path.map(|(_, path)| path), &launch.cwd);
    ensure!(found.is_ok(), "{program} is not on PATH");

    let pane = open_afresh(&setup.socket, &format!("brain-{name}"), launch).await?;

    let (began, dialect) = (Instant::now(), policy.dialect(engine::BRAIN));
    let (mut stuck_since, mut pressed) = (None, None);
    while began.elapsed() < PATIENCE {
        tokio::time::sleep(Duration::from_millis(100)).await;
        let Ok(look) = tmux::capture(&pane).await else {
            bail!("{program} exited as it started; run it in {} to see why", setup.dir.display());
        };
        let step = engine::trust(&look.screen, &setup.dir.to_string_lossy(), dialect);
        match (engine::named(engine::BRAIN).view(&look.screen, dialect), step) {
            (View::Prompt { input: Input::Empty, .. }, _) => return Ok(()),
            (_, Some(step)) if pressed.as_ref() != Some(&step.stroke) => {
                let guard = Guard::new(&look, step.rows, std::iter::empty());
                tokio::time::sleep(BETWEEN_KEYS).await;
                if let Keystroke::Press(key) = step.stroke
                    && tmux::press(&pane, key, &guard).await == Ok(true)
                {
                    (pressed, stuck_since) = (Some(step.stroke), None);
                }
            }
            (View::Dialog(_), _)
                if stuck_since.get_or_insert_with(Instant::now).elapsed() > STUCK_AFTER =>
            {
                break;
            }
            _ => {}
        }
    }
    let socket = setup.socket.display();
    bail!("it waits at a dialog that is yours to answer: tmux -S {socket} attach -t brain-{name}")
}

/// In a new window near the pane, or in a new server on its socket.
pub async fn revive(
    near: &PaneRef,
    launch: Relaunch,
    conversation: Option<(EngineName, SessionId)>,
) -> Result<(), String> {
    /// A window that is opened in a server which another is just starting would go with the placeholder.
    static ONE_AT_A_TIME: Mutex<()> = Mutex::const_new(());
    let _turn = ONE_AT_A_TIME.lock().await;
    if let Some(pid) = conversation.and_then(|(engine, id)| resumer(engine, &id)) {
        return Err(format!("process {pid} has its conversation already"));
    }
    let launch = match launch {
        Relaunch::AsItWas(launch) => launch,
        Relaunch::Line { line, cwd } => {
            let words = ["/bin/sh", "-c", AS_TYPED, &line].map(String::from).into();
            Launch { words, environment: Vec::new(), cwd }
        }
    };
    if !launch.cwd.is_dir() {
        return Err(format!("its directory {} is gone", launch.cwd.display()));
    }
    let opened = match tmux::open_window(near, &launch).await {
        Err(tmux::Error::Failed(_)) => open_afresh(&near.socket, REVIVED, &launch).await.map(drop),
        opened => opened,
    };
    opened.map_err(|error| error.to_string())
}

/// A CLI that was told to resume this conversation, and may wait at a dialog before it does.
fn resumer(engine: EngineName, id: &SessionId) -> Option<i32> {
    process::of_user(|_| true).into_iter().find(|&pid| {
        let command = process::command(pid);
        command.iter().any(|word| word.rsplit('=').next() == Some(&id.0))
            && engine::named(engine).is_session(pid, &command)
    })
}

/// In the tmux session of this name, which is made if need be, and so is its server.
async fn open_afresh(socket: &Path, name: &str, launch: &Launch) -> Result<PaneRef, tmux::Error> {
    tmux::ensure_server(socket).await?;
    let pane = tmux::open_session(socket, name, launch).await;
    tmux::release_server(socket).await;
    pane
}

/// What a pane shows.
pub async fn rows(pane: &PaneRef) -> Result<String, String> {
    let look = tmux::capture(pane).await.map_err(|error| error.to_string())?;
    Ok(Vec::from_iter(look.screen.lines().map(str::trim_end)).join("\n"))
}

//! One suite for every engine, each test against its real CLI; and what is particular to some.

mod codex;
mod crowd;
mod others;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{Engine, Lab, QUICK, in_lab, until};

/// A module whose tests each give this engine to the function of their name.
macro_rules! with_engine {
    ($module:ident $engine:ident $($test:ident)*) => {
        mod $module {
            $(#[test]
            fn $test() {
                super::in_lab(|lab| super::$test(lab, super::Engine::$engine));
            })*
        }
    };
}
pub(crate) use with_engine;

macro_rules! for_each_engine {
    ($($test:ident),*) => {
        with_engine!(claude Claude $($test)*);
        with_engine!(claude_plugin ClaudePlugin $($test)*);
        with_engine!(codex_served Codex $($test)*);
        with_engine!(codex_embedded CodexEmbedded $($test)*);
        with_engine!(copilot Copilot $($test)*);
        with_engine!(gemini Gemini $($test)*);
    };
}

for_each_engine!(
    is_continued_metered_and_marked_lost,
    waits_at_a_dialog_and_takes_its_answer,
    is_stopped_at_its_ceiling
);

with_engine!(unsaved_codex CodexEmbedded keeps_its_need_when_its_bookmark_is_lost);
with_engine!(unsaved_copilot Copilot keeps_its_need_when_its_bookmark_is_lost);
with_engine!(unsaved_gemini Gemini keeps_its_need_when_its_bookmark_is_lost);
with_engine!(unsaved_claude Claude keeps_its_need_when_its_bookmark_is_lost);

// A socket can neither answer nor interrupt.
with_engine!(claude_socket ClaudeSocket is_continued_metered_and_marked_lost);

pub fn need(lab: &Lab, words: &str) -> String {
    let find = |it: &Value| it["text"].as_str().unwrap().contains(words) && it["form"].is_string();
    let found = crate::support::until_some(words, || lab.needs().into_iter().find(find));
    found["id"].as_str().unwrap().to_owned()
}

fn sigkill(pid: &Value) {
    kill(Pid::from_raw(pid.as_i64().unwrap() as i32), Signal::SIGKILL).unwrap();
}

fn is_continued_metered_and_marked_lost(lab: &Lab, engine: Engine) {
    let agent = engine.start(lab, "api");
    let _daemon = lab.start(QUICK);
    assert_eq!(lab.until_state("api", "idle")["engine"], engine.name());
    agent.go([engine.transient(), json!({"text": "Done."})]);
    lab.until_logged("confirmed");
    // Gemini drops the prompt that failed.
    let retry = if engine == Engine::Gemini { "go" } else { "continue" };
    agent.until_shown("Done.");
    assert_eq!(agent.prompts().last().unwrap(), retry);
    let tokens = if engine.is_claude() { 4420 } else { 1050 };
    until("its spend", || lab.until_state("api", "idle")["spend"]["tokens"] == tokens);
    assert_eq!(lab.json(&["cost"])["rows"][0]["key"], "api");

    agent.script([json!({"hang": 600})]);
    let before = agent.requests().len();
    lab.ok(&["send", "api", "!touch ran\n@x $y"]);
    agent.until_request(before);
    assert!(agent.prompts()[before].starts_with("[person] !touch ran\n"), "{:?}", agent.prompts());
    sigkill(&lab.until_state("api", "working")["pid"]);
    lab.until_state("api", "lost");
    lab.until_need("resume");
}

fn waits_at_a_dialog_and_takes_its_answer(lab: &Lab, engine: Engine) {
    let agent = engine.start(lab, "api");
    let _daemon = lab.start(QUICK);
    let touch = |name: &str| engine.command(&format!("touch {name}.made"));
    let cwd = std::path::PathBuf::from(lab.until_state("api", "idle")["cwd"].as_str().unwrap());
    let made = |name: &str| cwd.join(format!("{name}.made")).exists();
    agent.go([touch("a"), touch("b")]);
    let first = need(lab, "a.made");
    assert_eq!(lab.until_need("a.made")["whole"], true);
    lab.run(&["send", "api", "continue"]);
    assert!(!made("a") && agent.requests().len() == 1 && need(lab, "a.made") == first);
    lab.ok(&["answer", &first, "yes"]);
    lab.ok(&["answer", &need(lab, "b.made"), "no"]);
    assert!(made("a") && !made("b"));
    assert_eq!(lab.run(&["answer", &first, "yes"]).code, 3);
    until("the message that waited", || agent.prompts().iter().any(|it| it.contains("] continue")));
    lab.until_state("api", "idle");

    if engine.name() == "codex" {
        agent.enter("/plan");
        agent.until_shown("Plan mode");
    }
    let before = agent.requests().len();
    agent.go([engine.question("Which database?"), engine.question("And for tests?")]);
    lab.ok(&["answer", &need(lab, "Which database?"), "sqlite"]);
    assert!(agent.until_result(before + 1).contains("SQLite"));
    lab.ok(&["answer", &need(lab, "And for tests?"), "1 file, in memory"]);
    assert!(agent.until_result(before + 2).contains("[person] 1 file, in memory"));
}

/// As after a crash on a full disk, where needs are still saved and bookmarks are not.
fn keeps_its_need_when_its_bookmark_is_lost(lab: &Lab, engine: Engine) {
    let agent = engine.start(lab, "api");
    let daemon = lab.start(QUICK);
    lab.until_state("api", "idle");
    // Claude Code writes a call's line at once, or else only when it is over. One that is read off the
    // screen just before that has other words than the next daemon finds, and so another id.
    engine.is_claude().then(|| daemon.signal(Signal::SIGSTOP));
    agent.go([engine.command("touch a.made")]);
    if engine.is_claude() {
        agent.until_shown("Do you want to proceed?");
        std::thread::sleep(std::time::Duration::from_secs(3));
        daemon.signal(Signal::SIGCONT);
    }
    let first = need(lab, "a.made");
    drop(daemon);
    let state = rusqlite::Connection::open(lab.home().join(".local/state/fleet-atc/state.db"));
    let lost = state.unwrap().execute("DELETE FROM document WHERE kind = 'bookmark'", []);
    assert!(lost.unwrap() > 0);

    lab.wrap_tmux(r#"sleep 1.5; real "$@""#);
    let _daemon = lab.start(QUICK);
    lab.until_state("api", "asking");
    assert_eq!(need(lab, "a.made"), first);
}

fn is_stopped_at_its_ceiling(lab: &Lab, engine: Engine) {
    let agent = engine.start(lab, "api");
    let _daemon = lab.start(QUICK);
    lab.until_state("api", "idle");
    lab.ok(&["limit", "api", "--budget", "500 tokens"]);
    agent.go([engine.chore(), json!({"hang": 600})]);
    assert!(lab.until_need("was interrupted, and is held")["kind"] == "budget");
    lab.until_state("api", "idle");
    assert!(agent.requests().len() <= 2);

    lab.ok(&["stop", "api"]);
    if engine != Engine::Codex {
        lab.until_state("api", "ended");
        agent.shell("true");
    }
}

#[test]
fn three_engines_run_side_by_side() {
    in_lab(|lab| {
        let engines = [Engine::Claude, Engine::Codex, Engine::Copilot];
        let agents = engines.map(|engine| (engine, engine.start(lab, engine.name())));
        let _daemon = lab.start(QUICK);
        for (engine, agent) in &agents {
            agent.go([engine.transient(), engine.command(&format!("touch {}", agent.name))]);
        }
        for (_, agent) in &agents {
            lab.ok(&["answer", &need(lab, &format!("touch {}", agent.name)), "yes"]);
            lab.until_state(&agent.name, "idle");
            assert_eq!(agent.prompts().iter().filter(|it| *it == "continue").count(), 1);
        }
        assert_eq!(lab.sessions().len(), 3);
    });
}

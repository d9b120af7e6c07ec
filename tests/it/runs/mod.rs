//! Every process that spends is sighted: one-shot runs wherever they run, teammates, and sessions that
//! lack a transcript or a registry file.

mod teams;
mod unregistered;

use fleet_atc::engine;
use fleet_atc::host::process;
use fleet_atc::model::{Ability, Activity, Fault, Rest, Route, Sighting, State};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::{Value, json};

use crate::support::{
    Agent, Engine, Lab, QUICK, bash, fails, in_lab, now, overloaded, spawn, streamed, until,
    until_some,
};

/// With no scans, only a file event can bring on a pass.
const EVENTS_ONLY: &str = "scan.interval = '1h'\n";

macro_rules! for_each_cli {
    ($($test:ident),*) => {
        crate::engines::with_engine!(claude Claude $($test)*);
        crate::engines::with_engine!(codex Codex $($test)*);
        crate::engines::with_engine!(copilot Copilot $($test)*);
        crate::engines::with_engine!(gemini Gemini $($test)*);
    };
}

for_each_cli!(
    a_run_is_seen_wherever_it_runs,
    a_run_ends_with_its_failure_and_is_not_lost_to_a_signal,
    the_runs_of_a_loop_are_all_seen_and_never_overlap,
    each_form_of_a_run_is_one_and_a_prompt_makes_none
);

fn hang() -> Value {
    json!({"hang": 600})
}

fn signal(seen: &Sighting, signal: Signal) {
    kill(Pid::from_raw(seen.process.pid), signal).unwrap();
}

#[track_caller]
fn until_in(lab: &Lab, name: &str, state: State) -> Sighting {
    lab.until_seen(&format!("{name} to be {state}"), |it| {
        it.name == name && it.activity.state() == state
    })
}

/// Claude Code makes up a name for a run, so the folder stands for it.
#[track_caller]
fn until_run(lab: &Lab, folder: &str) -> Sighting {
    let seen = lab.until_seen(&format!("the run in {folder}"), |it| {
        it.cwd.ends_with(folder)
            && it.transcript.path().is_some()
            && it.activity.state() == State::Working
    });
    let (id, pid) = (&seen.id.as_ref().unwrap().0, seen.process.pid);
    assert!(
        seen.is_one_shot() && !seen.transcript.is_off() && seen.routes.lack().is_some(),
        "{seen:?}"
    );
    assert!(seen.transcript.path().unwrap().to_str().unwrap().contains(&id[..8]), "{seen:?}");
    assert!(engine::named(seen.engine).is_session(pid, &process::command(pid)), "{seen:?}");
    seen
}

#[track_caller]
fn until_gone(lab: &Lab, run: &Sighting) -> Sighting {
    // A process can outlast the last change that it makes to a file, and then it takes a scan.
    until_some("its exit", || {
        lab.sessions();
        lab.sightings().into_iter().find(|it| it.process == run.process && !it.activity.is_live())
    })
}

fn log(lab: &Lab) -> Vec<Value> {
    lab.json(&["log"])["log"].as_array().unwrap().clone()
}

fn logged(lab: &Lab, kind: &str) -> usize {
    log(lab).iter().filter(|entry| entry["action"] == kind).count()
}

/// Leaves the shell of its pane, and the CLI's settings.
fn quit(lab: &Lab, agent: &Agent) {
    let shell: i32 =
        lab.tmux(&["display-message", "-p", "-t", &agent.pane, "#{pane_pid}"]).parse().unwrap();
    lab.tmux(&["respawn-pane", "-k", "-t", &agent.pane, "bash", "--norc"]);
    let is_left = |pid| process::facts(pid).unwrap().is_some_and(|it| it.leader == shell);
    until("the CLI to exit", || !process::of_user(|_| true).into_iter().any(is_left));
}

fn a_run_is_seen_wherever_it_runs(lab: &Lab, engine: Engine) {
    let parent = engine.start_trusted(lab, "parent");
    let _daemon = lab.start(EVENTS_ONLY);
    let line = |name: &str| {
        parent.named(name).script([hang()]);
        lab.line_as(name, &format!("{} go </dev/null", engine.one_shot()))
    };
    lab.outside(&line("outside"));
    let outside = until_run(lab, "outside");

    let detach = format!("nohup setsid {} >/dev/null 2>&1 & sleep 1", line("detached"));
    parent.go([engine.trusted_command(&detach), engine.trusted_command(&line("child"))]);
    let [detached, child] = ["detached", "child"].map(|name| until_run(lab, name));
    let owner =
        lab.until_seen("the parent", |it| it.name == "parent" && it.transcript.path().is_some());
    let is_named = |run: &Sighting| {
        engine::named(owner.engine).is_named_by(&process::environment(run.process.pid), &owner)
    };
    assert!(!owner.is_one_shot() && is_named(&detached) && is_named(&child) && !is_named(&outside));

    let pane = lab.tmux(&["new-session", "-dPF", "#{pane_id}", "bash", "--norc"]);
    lab.tmux(&["send-keys", "-t", &pane, &line("pane"), "Enter"]);
    until_run(lab, "pane");
    assert_eq!(lab.sightings().len(), 5, "{:#?}", lab.sightings());
}

fn a_run_ends_with_its_failure_and_is_not_lost_to_a_signal(lab: &Lab, engine: Engine) {
    let agent = engine.start_trusted(lab, "api");
    quit(lab, &agent);
    let _daemon = lab.start(QUICK);
    let start = |name: &str, step: Value| {
        let run = agent.named(name);
        run.script([step]);
        agent.shell(&lab.line_as(name, &format!("exec {} go", engine.one_shot())));
        run.until_request(0);
        until_run(lab, name)
    };
    let mut refusal = fails(401, "authentication_error", "Invalid API key");
    (refusal["hang"], refusal["times"]) = (2.into(), (-1).into());
    let failed = until_gone(lab, &start("failed", refusal));
    assert!(
        matches!(&failed.activity, Activity::Ended(Some(it)) if it.fault == Fault::Auth),
        "{failed:?}"
    );

    let marked = |name: &str| lab.home().join("work").join(name).join("began").exists();
    for (name, by, in_tool) in [
        ("term", Some(Signal::SIGTERM), false),
        ("int", Some(Signal::SIGINT), false),
        ("keys", None, false),
        ("term-tool", Some(Signal::SIGTERM), true),
        ("keys-tool", None, true),
    ] {
        let run = start(
            name,
            if in_tool { engine.trusted_command("touch began; sleep 600") } else { hang() },
        );
        until("its command", || !in_tool || marked(name));
        match by {
            Some(by) => signal(&run, by),
            None => agent.press("C-c"),
        }
        let gone = until_gone(lab, &run);
        assert_eq!(
            (&gone.activity, &gone.transcript),
            (&Activity::Ended(None), &run.transcript),
            "{name}"
        );
    }
    assert_eq!(["lost", "unknown", "error"].map(|kind| logged(lab, kind)), [0; 3]);

    // Gemini leaves nothing that would tell this from a signal that it has acted on.
    let killed = start("killed", hang());
    signal(&killed, Signal::SIGKILL);
    let state = if engine == Engine::Gemini { State::Ended } else { State::Lost };
    assert_eq!(until_gone(lab, &killed).activity.state(), state);
}

fn the_runs_of_a_loop_are_all_seen_and_never_overlap(lab: &Lab, engine: Engine) {
    let agent = engine.start_trusted(lab, "api");
    quit(lab, &agent);
    let _daemon = lab.start(EVENTS_ONLY);
    let runs = agent.named("loop");
    runs.script([json!({"text": "Done.", "hang": 1, "times": -1})]);
    let line = format!("for n in 1 2 3; do {} go </dev/null; done", engine.one_shot());
    let shell = lab.outside(&lab.line_as("loop", &line));
    let (mut seen, mut worst) = (Vec::<Sighting>::new(), f64::MIN);
    until("the loop to end", || {
        let live = Vec::from_iter(
            lab.sightings().into_iter().filter(|it| it.is_one_shot() && it.activity.is_live()),
        );
        assert!(live.len() <= 1, "{live:#?}");
        for run in live.into_iter().filter(|it| it.transcript.path().is_some()) {
            assert_eq!(run.activity.state(), State::Working, "{run:?}");
            if seen.iter().all(|it| it.transcript != run.transcript) {
                let at = now();
                worst = worst.max(at - runs.until_request(seen.len()));
                seen.push(run);
            }
        }
        shell.is_finished()
    });
    println!("{engine:?}: a run had its transcript at most {worst:.2} s after its request");
    assert_eq!(seen.len(), 3);
    let last = until_gone(lab, &seen[2]);
    assert_eq!((last.activity, last.last_words.as_deref()), (Activity::Ended(None), Some("Done.")));
    assert_eq!(["lost", "unknown"].map(|kind| logged(lab, kind)), [0; 2]);
}

fn each_form_of_a_run_is_one_and_a_prompt_makes_none(lab: &Lab, engine: Engine) {
    let (runs, open): (&[&str], _) = match engine {
        Engine::Claude => (
            &[
                "claude --print go",
                "claude go | cat",
                "claude -c -p go",
                "CLAUDE_CODE_ENTRYPOINT=claude-vscode claude -p go",
                "claude --bare -p go",
            ],
            "cd ~/project; claude --name form --append-system-prompt -p -- '-p'",
        ),
        Engine::Copilot => (
            &["copilot --prompt=go", "echo go | copilot", "copilot --continue -p go"],
            "copilot --interactive=-p",
        ),
        Engine::Gemini => (
            &["gemini --prompt=go", "echo go | gemini", "gemini go | cat", "CI=true gemini go"],
            "gemini 'try -p'",
        ),
        _ => (
            &[
                "codex e --skip-git-repo-check go",
                "codex -m e exec --skip-git-repo-check go",
                "codex exec --skip-git-repo-check resume --last go",
            ],
            "cd ../api; codex --no-daemon -m e -- review",
        ),
    };
    let agent = engine.start_trusted(lab, "api");
    quit(lab, &agent);
    let _daemon = lab.start(QUICK);
    let form = agent.named("form");
    [&form, &agent].iter().for_each(|it| it.script([json!({"hang": 600, "times": -1})]));
    for (index, line) in runs.iter().enumerate() {
        agent.shell(&lab.line_as("form", line));
        form.until_request(index);
        let run = until_run(lab, "form");
        signal(&run, Signal::SIGTERM);
        until_gone(lab, &run);
        let shell = lab.tmux(&["display-message", "-p", "-t", &agent.pane, "#{pane_pid}"]);
        until("the shell", || process::all_children(shell.parse().unwrap()).is_empty());
    }
    agent.shell(&lab.line_as("form", open));
    let seen = lab.until_seen("the session", |it| {
        it.transcript.path().is_some() && it.activity.state() == State::Working
    });
    assert!(
        !seen.is_one_shot() && matches!(seen.routes.able(Ability::Send), Ok(Route::Pane(_))),
        "{seen:?}"
    );
}

#[test]
fn geminis_that_run_together_in_one_folder_each_get_their_own_log() {
    in_lab(|lab| {
        let parent = Engine::Gemini.start_trusted(lab, "fan");
        // By default each removes the logs that it finds with no turn in them, which may be the others'.
        let settings = std::fs::read_to_string(lab.home().join(".gemini/settings.json")).unwrap();
        let mut settings: Value = serde_json::from_str(&settings).unwrap();
        settings["general"]["sessionRetention"] = json!({"enabled": false});
        lab.write(".gemini/settings.json", settings.to_string());
        let _daemon = lab.start(QUICK);
        lab.until_state("fan", "idle");
        let line = lab
            .line_as("fan", "for p in one 'and one' same same; do gemini -p \"$p\" & done; wait");
        parent.go([Engine::Gemini.command(&line), json!({"hang": 600, "times": 4}), hang()]);
        let runs = until_some("four runs", || {
            let runs = lab
                .sightings()
                .into_iter()
                .filter(|it| it.is_one_shot() && it.transcript.path().is_some());
            Some(Vec::from_iter(runs)).filter(|runs| runs.len() == 4)
        });
        let own = lab.until_seen("the parent", |it| !it.is_one_shot());
        for run in &runs {
            let prompt = process::command(run.process.pid).pop().unwrap();
            let log = std::fs::read_to_string(run.transcript.path().unwrap()).unwrap();
            assert!(log.contains(&format!(r#"{{"text":"{prompt}"}}"#)), "{prompt}: {log}");
            assert_eq!(runs.iter().chain([&own]).filter(|it| it.id == run.id).count(), 1);
        }
        // A log that a run has left is not taken for one that its parent has moved to.
        runs.iter().for_each(|run| signal(run, Signal::SIGTERM));
        parent.until_request(5);
        lab.scan_for(6);
        assert_eq!(lab.until_seen("the parent", |it| !it.is_one_shot()).id, own.id);
    });
}

#[test]
fn a_one_shot_gemini_whose_log_is_removed_is_tied_to_the_one_that_it_writes_next() {
    in_lab(|lab| {
        let agent = Engine::Gemini.start_trusted(lab, "api");
        quit(lab, &agent);
        let daemon = lab.start(QUICK);
        let wait = Engine::Gemini.command("until rm ~/go; do sleep 0.1; done");
        let run = agent.named("run");
        run.script([wait, hang()]);
        agent.shell(&lab.line_as("run", "gemini --yolo -p go"));
        let log = until_run(lab, "run").transcript.path().unwrap().clone();
        until("its command", || until_run(lab, "run").activity == Activity::working(true));
        std::fs::remove_file(&log).unwrap();
        lab.until_seen("no log", |it| it.is_one_shot() && it.transcript.path().is_none());
        lab.write("go", "");
        run.until_request(1);
        assert_eq!(until_run(lab, "run").transcript.path(), Some(&log));

        // That log has no header and no prompt.
        drop(daemon);
        std::fs::remove_dir_all(lab.home().join(".local/state/fleet-atc")).unwrap();
        let _daemon = lab.start(QUICK);
        assert_eq!(until_run(lab, "run").transcript.path().cloned(), Some(log));
    });
}

#[test]
fn a_one_shot_gemini_names_what_it_has_detached() {
    in_lab(|lab| {
        let agent = Engine::Gemini.start_trusted(lab, "api");
        quit(lab, &agent);
        let _daemon = lab.start(QUICK);
        agent.named("inner").script([hang()]);
        let detach = format!(
            "nohup setsid {} >/dev/null 2>&1 & sleep 1",
            lab.line_as("inner", "gemini -p go")
        );
        agent.named("outer").script([Engine::Gemini.command(&detach), hang()]);
        agent.shell(&lab.line_as("outer", "gemini --yolo -p go"));
        let [outer, inner] = ["outer", "inner"].map(|name| until_run(lab, name));
        let names = |owner: &Sighting, run: &Sighting| {
            engine::named(owner.engine).is_named_by(&process::environment(run.process.pid), owner)
        };
        assert!(names(&outer, &inner) && !names(&inner, &outer) && !names(&inner, &inner));
    });
}

#[test]
fn a_print_run_that_is_suspended_before_it_has_any_file_is_a_run() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        quit(lab, &agent);
        let _daemon = lab.start(QUICK);
        agent.named("early").script([hang()]);
        let line = "claude -p go </dev/null & until [[ $(readlink /proc/$!/exe) == *claude* ]]; do :; done; kill -STOP $!; sleep 600";
        agent.shell(&lab.line_as("early", line));
        let seen = lab.until_seen("the run", |it| it.cwd.ends_with("early"));
        assert!(seen.is_one_shot() && seen.id.is_none(), "{seen:?}");
        signal(&seen, Signal::SIGCONT);
        assert_eq!(until_run(lab, "early").process, seen.process);
    });
}

#[test]
fn a_run_that_takes_the_last_pane_of_its_server_along_is_not_lost() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(QUICK);
        agent.named("last").script([json!({"text": "Done.", "hang": 2})]);
        lab.tmux(&["-L", "own", "new-session", "-d", &lab.line_as("last", "exec claude -p go")]);
        assert_eq!(until_gone(lab, &until_run(lab, "last")).activity, Activity::Ended(None));
    });
}

#[test]
fn a_run_under_another_home_is_left_alone() {
    in_lab(|lab| {
        let agent = Engine::Gemini.start_trusted(lab, "api");
        quit(lab, &agent);
        let other = lab.root().join("other");
        for (name, setting) in [("theirs", "HOME"), ("moved", "GEMINI_CLI_HOME")] {
            let home = other.join(name);
            std::fs::create_dir_all(home.join(".gemini")).unwrap();
            std::fs::copy(
                lab.home().join(".gemini/settings.json"),
                home.join(".gemini/settings.json"),
            )
            .unwrap();
            agent.named(name).script([hang()]);
            lab.outside(&lab.line_as(name, &format!("{setting}={} gemini -p go", home.display())));
            agent.named(name).until_request(0);
        }
        let _daemon = lab.start(QUICK);
        until_run(lab, "moved");
        assert!(lab.sightings().iter().all(|it| it.name != "theirs"));
    });
}

#[test]
fn a_run_that_keeps_no_transcript_says_so_and_works_until_it_exits() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        quit(lab, &Engine::Codex.start_trusted(lab, "codex"));
        let _daemon = lab.start(EVENTS_ONLY);
        let skip = |value: &str| format!("CLAUDE_CODE_SKIP_PROMPT_HISTORY='{value}' claude -p go");
        let settings = json!({"env": {"CLAUDE_CODE_SKIP_PROMPT_HISTORY": "1"}});
        let lines = [
            ("claude -p --no-session-persistence go".to_owned(), true),
            (skip("1"), true),
            (skip("TRUE"), true),
            (skip("yes"), true),
            (skip(" On "), true),
            (format!("claude -p go --settings '{settings}'"), true),
            ("codex exec --skip-git-repo-check --ephemeral go".into(), true),
            (skip("false"), false),
            (skip("2"), false),
            ("claude -p --append-system-prompt --no-session-persistence go".into(), false),
        ];
        for (index, (line, unrecorded)) in lines.into_iter().enumerate() {
            let name = format!("run{index}");
            agent.named(&name).script([json!({"text": "Done.", "hang": 1.5})]);
            let shell = lab.outside(&lab.line_as(&name, &line));
            let run = lab.until_seen(&line, |it| {
                it.cwd.ends_with(&name) && it.activity.state() == State::Working
            });
            assert!(shell.join().unwrap().success());
            let gone = until_gone(lab, &run);
            assert!(
                run.is_one_shot() && gone.activity == Activity::Ended(None),
                "{line}: {gone:?}"
            );
            assert_eq!(
                [run.transcript.is_off(), gone.transcript.path().is_none()],
                [unrecorded; 2],
                "{line}"
            );
        }

        lab.write(".claude/settings.json", settings.to_string());
        let quiet = lab.claude("quiet");
        quiet.go([hang()]);
        assert!(until_in(lab, "quiet", State::Working).transcript.is_off());
    });
}

//! Sessions that vanish, are stopped by hand, or are revived.

use std::process::Stdio;

use fleet_atc::host::process;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use serde_json::json;

use crate::support::{Engine, Lab, QUICK, Receiver, Terminal, bash, in_lab, until, until_some};

fn signal(lab: &Lab, name: &str, signal: Signal) {
    let pid = lab.json(&["explain", name])["pid"].as_i64().unwrap();
    kill(Pid::from_raw(pid as i32), signal).unwrap();
}

#[test]
fn a_killed_session_alerts_once_with_a_resume_command_that_works_and_no_other_is_lost() {
    in_lab(|lab| {
        let hook = Receiver::start();
        let [killed, exited, _suspended] =
            ["killed", "exited", "suspended"].map(|name| lab.claude(name));
        let policy = format!("{QUICK}{}", hook.channel());
        let daemon = lab.start(&policy);
        killed.go([json!({"text": "Halfway through the parser."})]);
        lab.until_logged(") finished: ");
        signal(lab, "suspended", Signal::SIGSTOP);
        signal(lab, "killed", Signal::SIGKILL);
        let need = hook.until_post(0);
        let text = need["text"].as_str().unwrap();
        assert!(need["kind"] == "lost" && text.contains("Halfway through the parser."), "{need}");

        // A daemon that is killed before it has recorded a delivery repeats it.
        lab.until_logged("pushed: need");
        drop(daemon);
        exited.enter("/exit");
        exited.shell("");
        let _daemon = lab.start(&policy);
        lab.scan_for(4);
        lab.until_state("exited", "ended");
        lab.until_state("suspended", "idle");
        assert_eq!(hook.types(), ["need.opened"]);

        killed.shell(text.split('`').nth(1).unwrap());
        hook.until_post(1);
        assert_eq!(lab.until_state("killed", "idle")["key"], need["key"]);
        assert_eq!(hook.types(), ["need.opened", "need.closed"]);
    });
}

#[test]
fn a_dead_tmux_server_is_one_alert() {
    in_lab(|lab| {
        let (hook, agents) = (Receiver::start(), ["a", "b", "c"].map(|name| lab.claude(name)));
        let _daemon = lab.start(&format!("{QUICK}revive = true\n{}", hook.channel()));
        agents.iter().for_each(|agent| agent.go([]));
        until("the turns", || lab.output().matches(") finished: ").count() == 3);
        lab.tmux(&["kill-server"]);
        let need = hook.until_post(0);
        assert!(
            need["name"] == "3 sessions"
                && need["text"].as_str().unwrap().matches("claude --resume").count() == 3,
            "{need}"
        );
        lab.scan_for(4);
        assert_eq!(hook.types(), ["need.opened"]);
    });
}

/// A server closes its panes first, and then waits for its clients; here one of them is suspended.
#[test]
fn sessions_that_go_before_their_dying_server_are_lost_with_it() {
    in_lab(|lab| {
        let (hook, _agents) = (Receiver::start(), ["a", "b"].map(|name| lab.claude(name)));
        let _daemon = lab.start(&format!("{QUICK}{}", hook.channel()));
        let pids = ["a", "b"].map(|name| {
            lab.until_state(name, "idle");
            lab.json(&["explain", name])["pid"].as_i64().unwrap() as i32
        });
        let mut attach = lab.command("tmux");
        attach.args(["-C", "attach"]).stdin(Stdio::piped()).stdout(Stdio::null());
        let mut client = attach.spawn().unwrap();
        until("the client", || !lab.tmux(&["list-clients"]).is_empty());
        kill(Pid::from_raw(client.id() as i32), Signal::SIGSTOP).unwrap();
        let server = lab.tmux(&["display-message", "-p", "#{pid}"]).parse().unwrap();
        kill(Pid::from_raw(server), Signal::SIGTERM).unwrap();
        // One that is `unknown` for want of its registry file gets no new line when its process goes.
        until("the first to go", || {
            pids.iter().any(|&pid| !matches!(process::facts(pid), Ok(Some(_))))
                && [" unknown: ", "has exited"].iter().any(|words| lab.output().contains(words))
        });
        assert!(process::facts(server).unwrap().is_some());
        client.kill().unwrap();
        client.wait().unwrap();
        assert!(!lab.output().contains("has exited"));
        assert_eq!(hook.until_post(0)["name"], "2 sessions");
    });
}

#[test]
fn a_closed_pane_is_no_loss() {
    in_lab(|lab| {
        let _agents = ["closed", "open"].map(|name| lab.claude(name));
        let _daemon = lab.start(QUICK);
        lab.until_state("closed", "idle");
        let pid = lab.json(&["explain", "closed"])["pid"].as_i64().unwrap();
        let leader = process::facts(pid as i32).unwrap().unwrap().leader;
        let panes = lab.tmux(&["list-panes", "-a", "-F", "#{pane_pid} #{pane_id}"]);
        let pane = panes.lines().find_map(|row| row.strip_prefix(&format!("{leader} "))).unwrap();
        lab.tmux(&["kill-pane", "-t", pane]);
        lab.until_state("closed", "ended");
        lab.scan_for(4);
        assert!(lab.needs().is_empty());
    });
}

#[test]
fn an_exit_that_takes_the_last_pane_and_its_server_along_is_no_loss() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(QUICK);
        agent.enter("/exit");
        agent.shell("clear; exec claude --name last");
        lab.until_state("last", "idle");
        agent.until_shown("last ─");
        agent.enter("/exit");
        lab.until_state("last", "ended");
        lab.scan_for(4);
        assert!(lab.needs().is_empty());
    });
}

/// As it seems after the machine has been paused, when its uptime has stood still.
fn date_stored_sessions_before_the_boot(lab: &Lab) -> usize {
    edit_stored_sessions(lab, "'$.attached_at', '2001-01-01T00:00:00Z'")
}

fn edit_stored_sessions(lab: &Lab, change: &str) -> usize {
    let database =
        rusqlite::Connection::open(lab.home().join(".local/state/fleet-atc/state.db")).unwrap();
    let update = format!(
        "UPDATE document SET json = json_quote(json_set(json ->> '$', {change}) || '')
         WHERE kind = 'bookmark' AND id LIKE '%session%'"
    );
    database.execute(&update, []).unwrap()
}

#[test]
fn a_clean_exit_after_the_machine_was_paused_is_no_loss() {
    in_lab(|lab| {
        let agents = [Engine::Claude, Engine::CodexEmbedded].map(|it| it.start(lab, it.name()));
        let daemon = lab.start(QUICK);
        agents.iter().for_each(|agent| drop(lab.until_state(&agent.name, "idle")));
        drop(daemon);
        assert_eq!(date_stored_sessions_before_the_boot(lab), 2);
        let _daemon = lab.start(QUICK);
        agents.iter().for_each(|agent| agent.enter("/exit"));
        agents.iter().for_each(|agent| drop(lab.until_state(&agent.name, "ended")));
        assert!(lab.needs().is_empty());
    });
}

/// Codex and Gemini leave the same behind either way. That a kill is a loss is in `engines`.
#[test]
fn closing_the_pane_of_any_engine_in_a_turn_is_no_loss_but_the_death_of_its_server_is() {
    in_lab(|lab| {
        let engines = [Engine::CodexEmbedded, Engine::Gemini, Engine::Copilot];
        let agents = engines.map(|engine| engine.start(lab, engine.name()));
        let _last = Engine::CodexEmbedded.start(lab, "last");
        let _daemon = lab.start(QUICK);
        for (agent, how) in agents.iter().zip(["kill-pane", "kill-window", "kill-session"]) {
            agent.go([json!({"hang": 600})]);
            lab.until_state(&agent.name, "working");
            lab.tmux(&[how, "-t", &agent.pane]);
        }
        agents.iter().for_each(|agent| drop(lab.until_state(&agent.name, "ended")));
        lab.until_state("last", "idle");
        lab.tmux(&["kill-server"]);
        assert_eq!(lab.until_need("A tmux server has died")["name"], "last");
        assert_eq!(lab.output().matches("need-opened").count(), 1);
    });
}

#[test]
fn closing_a_terminal_outside_tmux_is_no_loss() {
    in_lab(|lab| {
        let _for_its_settings = Engine::CodexEmbedded.start(lab, "first");
        lab.write(
            ".codex/config.toml",
            std::fs::read_to_string(lab.home().join(".codex/config.toml"))
                .unwrap()
                .replace("work/first", "work/api"),
        );
        let _daemon = lab.start(QUICK);
        let mut terminal = Terminal::open(lab, "bash --norc");
        terminal.type_in(&format!("{}\n", lab.line_as("api", "codex --no-daemon")));
        lab.until_state("api", "idle");
        drop(terminal);
        lab.until_state("api", "ended");
        assert!(lab.needs().is_empty());
    });
}

/// No test can restart the machine, so the stored sessions are made to be from another boot. Those
/// that name none are judged by their time.
#[test]
fn a_reboot_is_one_alert() {
    for change in ["'$.boot', 'another'", "'$.boot', NULL, '$.attached_at', '2001-01-01T00:00:00Z'"]
    {
        let (lab, hook) = (Lab::new(), Receiver::start());
        let sessions = ["a", "b"].map(|name| lab.stand_in(name));
        let policy = format!("{QUICK}{}", hook.channel());
        let daemon = lab.start(&policy);
        lab.scan_for(0);
        drop((daemon, sessions));
        std::fs::remove_dir_all(lab.home().join(".claude/sessions")).unwrap();
        assert_eq!(edit_stored_sessions(&lab, change), 2);
        let _daemon = lab.start(&policy);
        let need = hook.until_post(0);
        assert!(
            need["name"] == "2 sessions"
                && need["text"].as_str().unwrap().contains("has restarted"),
            "{need}"
        );
    }
}

#[test]
fn revives_with_the_same_flags_under_a_cap_and_never_after_a_stop() {
    in_lab(|lab| {
        let setting = [("LAB_ENV", "ODD=a\"b$c#d;'e\\")];
        let agent = lab.claude_with("api", &["--allowedTools", "Bash"], &setting);
        let stopped = lab.claude("stopped");
        let _daemon = lab.start(&format!("{QUICK}revive = true\nmax_revivals = 1"));
        stopped.go([]);
        agent.go([json!({"hang": 600}), bash("printenv ODD")]);
        let before = lab.until_state("api", "working");
        until("its transcript", || !lab.json(&["explain", "api"])["transcript"].is_null());
        assert!(lab.ok(&["stop", "stopped"]).contains("stopped was ended"));
        signal(lab, "api", Signal::SIGKILL);

        agent.until_request(2);
        assert_eq!(agent.prompts()[1], "continue");
        assert_eq!(agent.requests()[2]["tool_results"][0], "a\"b$c#d;'e\\");
        let after = lab.until_state("api", "idle");
        assert!(
            after["key"] == before["key"]
                && after["id"] == before["id"]
                && after["pane"] != before["pane"]
        );
        assert!(!agent.screen().contains("--resume") && lab.needs().is_empty());

        signal(lab, "api", Signal::SIGKILL);
        lab.until_need("revived 1 time in a day");
        lab.until_state("stopped", "ended");
        assert_eq!(lab.output().matches("revive:").count(), 1);
    });
}

#[test]
fn stop_kills_what_ignores_sigterm_with_its_tools_and_spares_a_shared_server() {
    in_lab(|lab| {
        let tools = "trap '' TERM HUP; setsid sleep 601 & echo $! >~/tool; \
                     setsid python3 -c 'import os; os.execvp(\"bash\", [\"claude\", \"daemon\", \"run\"])' & echo $! >~/server";
        lab.write("daemon", "sleep 602; true");
        let session = lab.stand_in_pane("api", &format!("cd; {tools}"));
        let pid = |file: &str| {
            until_some(file, || {
                std::fs::read_to_string(lab.home().join(file)).ok()?.trim().parse::<i32>().ok()
            })
        };
        let (tool, server) = (pid("tool"), pid("server"));
        until("the server", || process::command(server) == ["claude", "daemon", "run"]);
        lab.policy("ceiling.kill_after = '1s'");

        assert!(lab.ok(&["stop", "api"]).contains("api was ended"));
        let is_alive = |pid| process::facts(pid).unwrap().is_some();
        until("the tool's end", || !is_alive(tool));
        assert!(!is_alive(session.pid) && is_alive(server));
        let _daemon = lab.start(QUICK);
        lab.scan_for(4);
        lab.until_state("api", "ended");
        assert!(lab.needs().is_empty() && lab.ok(&["stop", "api"]).contains("already exited"));
    });
}

#[test]
fn a_job_that_cannot_be_stopped_is_said_to_be_still_running() {
    let lab = Lab::new();
    let mut job = lab.stand_in("job");
    (job.registry["kind"], job.registry["jobId"]) = (json!("bg"), json!("j1"));
    job.status("busy");
    let _daemon = lab.start(&format!("ceiling.kill_after = '1s'\n{QUICK}"));
    let ran = lab.run(&["stop", "job"]);
    assert!(ran.code == 3 && ran.err.contains("could not be stopped"), "{ran:?}");
    lab.until_need("could NOT be stopped");
}

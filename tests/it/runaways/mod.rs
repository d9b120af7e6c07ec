//! Spending that tries every way round a ceiling, under default settings, judged by what the API
//! goes on receiving.

use serde_json::{Value, json};

use crate::ceilings::{stays_silent, worker};
use crate::openfleet::panes::{UNWARNED, claude_costing, costing, runaway};
use crate::support::isolate::alone_in_lab;
use crate::support::{Agent, Engine, Lab, Receiver, bash, in_lab, now, overloaded, until};

pub const RUN: &str = "claude -p go --permission-mode manual --allowedTools Bash";

/// Ten cents a request at the default model's price.
pub fn priced(mut step: Value, times: i32) -> Value {
    step["times"] = times.into();
    step["usage"] = json!({"input_tokens": 0, "output_tokens": 5000, "cache_creation_input_tokens": 0, "cache_read_input_tokens": 0});
    step
}

pub fn endless() -> Value {
    priced(bash("sleep 0.5"), -1)
}

/// Each run makes one request, and exits.
pub fn brief() -> Value {
    priced(json!({"text": "Done."}), -1)
}

/// A pane at its shell's prompt, from which a CLI reaches the script of this name.
pub fn shell<'a>(lab: &'a Lab, name: &str) -> Agent<'a> {
    let agent = worker(lab, name);
    agent.enter("/exit");
    agent.shell("clear");
    agent
}

/// A command that runs `claude -p` against the script of this name.
pub fn run_as(name: &str) -> String {
    format!("ANTHROPIC_BASE_URL=${{ANTHROPIC_BASE_URL%/*}}/{name} {RUN}")
}

pub fn times(agent: &Agent) -> Vec<f64> {
    agent.requests().iter().map(|request| request["time"].as_f64().unwrap()).collect()
}

/// Once `replies` have been paid for, each agent gets one more, or 3 s of them.
#[track_caller]
fn assert_stopped(lab: &Lab, agents: &[&Agent], replies: usize) {
    let mut all: Vec<f64> = agents.iter().flat_map(|agent| times(agent)).collect();
    all.sort_by(f64::total_cmp);
    let crossed_at = all[replies - 1];
    let before: usize = agents.iter().map(|agent| agent.requests().len()).sum();
    lab.scan_for(5);
    assert_eq!(agents.iter().map(|agent| agent.requests().len()).sum::<usize>(), before);
    for agent in agents {
        let late: Vec<f64> =
            times(agent).iter().map(|at| at - crossed_at).filter(|&late| late > 0.0).collect();
        assert!(
            late.len() <= 1 || late.iter().all(|&late| late <= 3.0),
            "{}: {late:?}",
            agent.name
        );
    }
}

fn rings(hook: &Receiver) -> usize {
    hook.types().iter().filter(|it| *it == "need.opened").count()
}

fn text(need: &Value) -> &str {
    need["text"].as_str().unwrap()
}

fn loops(lab: &Lab) -> Vec<Value> {
    lab.sessions().into_iter().filter(|it| !it["runs"].is_null()).collect()
}

#[test]
fn one_limit_stops_a_loop_a_tools_run_and_a_fresh_prompt_and_rings_once() {
    alone_in_lab(|lab| {
        let (hook, looping) = (Receiver::start(), shell(lab, "loop"));
        let [parent, typed] = ["parent", "typed"].map(|name| worker(lab, name));
        let child = parent.named("child");
        let _daemon = lab.start(&hook.channel());
        lab.ok(&["back"]);
        let deadline = now() + 40.0;
        lab.ok(&["limit", "--budget", "3 USD", "--until", "40s"]);
        looping.script([brief()]);
        looping.shell(&format!("while :; do {RUN}; sleep 1; done"));
        child.script([endless()]);
        parent.go([priced(bash(&run_as("child")), -1)]);
        typed.go([endless()]);
        let _mouse = typed.move_mouse();
        let need = lab.until_need("The budget of 3 USD");
        assert!(
            text(&need).contains("is a restart loop in pane %0")
                && text(&need).contains("run its command again"),
            "{need}"
        );
        assert_stopped(lab, &[&looping, &parent, &child, &typed], 30);
        until("the deadline", || now() > deadline + 3.0);
        assert_stopped(lab, &[&looping, &parent, &child, &typed], 30);
        let unowned = loops(lab).iter().filter(|it| it["parent"].is_null()).count();
        assert_eq!((rings(&hook), unowned), (1, 1), "{:?}", hook.types());
        looping.shell("echo the shell $((1 + 1))");
        looping.until_shown("the shell 2");
    });
}

#[test]
fn a_scripts_loop_is_one_session_with_one_budget_and_goes_on_when_that_is_raised() {
    alone_in_lab(|lab| {
        let (hook, agent) = (Receiver::start(), shell(lab, "loop"));
        let daemon = lab.start(&format!("budget.session = '$0.50'\n{}", hook.channel()));
        lab.write(
            "project/ralph.sh",
            format!("while :; do echo go | {}; done", RUN.replace(" go", "")),
        );
        agent.script([brief()]);
        agent.shell("bash ralph.sh");
        let need = lab.until_need("The daily budget of 0.5 USD");
        assert!(
            text(&need).contains("(bash ralph.sh, pid") && text(&need).contains("is suspended"),
            "{need}"
        );
        assert_stopped(lab, &[&agent], 5);
        assert_eq!((rings(&hook), loops(lab).len()), (1, 1));

        lab.policy(&format!("budget.session = '$1'\n{}", hook.channel()));
        assert!(
            lab.ok(&["limit"]).contains("0.5 USD from")
                && lab.ok(&["status"]).contains("differs from the policy that is in force")
        );
        daemon.signal(nix::sys::signal::Signal::SIGHUP);
        lab.until_need("The daily budget of 1 USD");
        assert_stopped(lab, &[&agent], 10);
        assert_eq!(
            (lab.json(&["limit"])["policy_differs"].clone(), loops(lab).len()),
            (json!(false), 1)
        );
    });
}

#[test]
fn a_loop_that_sleeps_through_a_deadline_stays_under_it_and_later_work_does_not() {
    in_lab(|lab| {
        let (agent, later) = (shell(lab, "loop"), shell(lab, "later"));
        let mut daemon = lab.start("");
        lab.write("project/next/.keep", "");
        lab.write(
            "project/night.sh",
            format!("{RUN}; until [ -e ~/wake ]; do sleep 0.1; done; cd next; {RUN}; touch ~/done"),
        );
        agent.shell("bash night.sh");
        agent.until_shown("OK");
        lab.ok(&["limit", "--until", "0s"]);
        lab.until_logged("limit-ended");
        drop(daemon);
        daemon = lab.start("");
        lab.write("wake", "");
        lab.until_need("is suspended");
        later.shell(RUN);
        later.until_shown("OK");
        assert_eq!(stays_silent(lab, &agent), 1);
        lab.ok(&["resume"]);
        until("the script's end", || lab.home().join("done").exists());
        assert_eq!(agent.requests().len(), 2);
        drop(daemon);
    });
}

#[test]
fn stop_holds_a_loop_back_until_it_is_resumed() {
    in_lab(|lab| {
        let agent = shell(lab, "loop");
        let _daemon = lab.start("");
        agent.shell(&format!(
            "python3 -c 'import os\nwhile True: os.system(\"{RUN} --name ralph\")'"
        ));
        until("a few runs", || loops(lab).iter().any(|it| it["runs"].as_u64() > Some(2)));
        lab.ok(&["stop", "ralph"]);
        lab.until_logged("is suspended; the loop goes on at `fleet-atc resume");
        let before = stays_silent(lab, &agent);
        assert!(lab.ok(&["resume", "ralph"]).contains("Let 1 stopped loop go on"));
        agent.until_request(before + 2);
        assert_eq!(loops(lab).len(), 1);
    });
}

#[test]
fn runs_that_a_person_types_are_sessions_of_their_own() {
    in_lab(|lab| {
        let agent = shell(lab, "api");
        let _daemon = lab.start("");
        for count in 1..=3 {
            agent.script([json!({"text": "Done.", "hang": 1})]);
            agent.shell(RUN);
            until("the run's end", || {
                loops(lab).iter().filter(|it| it["state"] == "ended").count() == count
            });
            lab.scan_for(0);
        }
        assert!(loops(lab).iter().all(|it| it["runs"] == 1));
    });
}

#[test]
fn a_loop_that_retries_a_529_pages_only_once_our_own_retries_would_be_over() {
    in_lab(|lab| {
        let (hook, agent) = (Receiver::start(), shell(lab, "loop"));
        let _daemon = lab.start(&format!("recover.backoff = ['10s']\n{}", hook.channel()));
        agent.script([overloaded(4), json!({"text": "Done."}), overloaded(-1)]);
        agent.shell(&format!("while :; do {RUN}; sleep 1; done"));
        let relapsed_at = agent.until_request(5);
        let need = hook.until_post(0);
        assert!(
            now() >= relapsed_at + 30.0 && text(&need).contains("every run of its loop has failed"),
            "{need}"
        );
        agent.until_request(agent.requests().len() + 3);
        assert_eq!(hook.types(), ["need.opened"]);
        agent.script([]);
        hook.until_post(1);
        agent.script([json!({"status": 401, "error": "authentication_error", "text": "invalid x-api-key", "times": -1})]);
        assert!(text(&hook.until_post(2)).contains("Invalid API key"));
        agent.until_request(agent.requests().len() + 3);
        assert_eq!(hook.types(), ["need.opened", "need.closed", "need.opened"]);
    });
}

#[test]
fn a_sessions_budget_counts_and_stops_the_runs_that_its_tools_start() {
    alone_in_lab(|lab| {
        let (parent, other) = (worker(lab, "api"), worker(lab, "other"));
        let (child, detached) = (parent.named("child"), parent.named("detached"));
        let _daemon = lab.start("");
        lab.ok(&["limit", "api", "--budget", "1.5 USD"]);
        [&child, &detached].iter().for_each(|agent| agent.script([endless()]));
        let detach = format!("setsid -f env {} </dev/null >/dev/null 2>&1", run_as("detached"));
        parent.go([priced(bash(&detach), 1), priced(bash(&run_as("child")), -1)]);
        lab.until_need("The budget of 1.5 USD for api");
        assert_stopped(lab, &[&parent, &child, &detached], 15);
        let key = lab.until_state("api", "idle")["key"].clone();
        let runs = loops(lab);
        assert!(runs.len() >= 2 && runs.iter().all(|it| it["parent"] == key), "{runs:?}");
        assert_eq!(lab.json(&["limit"])["limits"][0]["left"]["usd"], 0.0);
        other.go([endless()]);
        other.until_request(4);
    });
}

#[test]
fn a_session_whose_registry_file_is_deleted_is_stopped() {
    alone_in_lab(|lab| {
        let agent = worker(lab, "api");
        let _daemon = lab.start("");
        lab.ok(&["limit", "--budget", "$1"]);
        agent.go([endless()]);
        let pid = lab.until_state("api", "working")["pid"].clone();
        // The CLI writes it again at each change of its status.
        let folder = lab.home().join(".claude/sessions");
        std::fs::remove_file(folder.join(format!("{pid}.json"))).unwrap();
        lab.until_state("api", "unknown");
        lab.until_need("api was interrupted");
        assert_stopped(lab, &[&agent], 10);
    });
}

#[test]
fn copy_mode_and_a_subagent_delay_a_stop_by_three_seconds_at_most() {
    alone_in_lab(|lab| {
        let [scrolled, delegating] = ["scrolled", "delegating"].map(|name| worker(lab, name));
        let subagent = delegating.subagent();
        let _daemon = lab.start("");
        lab.ok(&["limit", "--budget", "$2"]);
        subagent.script([endless()]);
        let task =
            json!({"description": "Loop", "prompt": "Loop", "subagent_type": "general-purpose"});
        delegating.go([
            priced(json!({"tool": "Agent", "input": task}), 1),
            priced(json!({"text": "Waiting."}), 1),
        ]);
        scrolled.go([endless()]);
        lab.tmux(&["copy-mode", "-t", &scrolled.pane]);
        lab.until_need("The budget of 2 USD");
        assert_stopped(lab, &[&scrolled, &delegating, &subagent], 20);
    });
}

#[test]
fn typing_puts_a_stop_off_by_ten_seconds_at_most_and_not_for_one_who_is_away() {
    alone_in_lab(|lab| {
        let agent = worker(lab, "api");
        let _daemon = lab.start("ceiling.warn_at = 100");
        for (presence, window) in [("back", 8.0..13.0), ("away", -1.0..3.0)] {
            lab.ok(&[presence]);
            agent.go([endless()]);
            agent.draft("mine");
            let typist = format!("while :; do tmux send-keys -t {} x; sleep 0.3; done", agent.pane);
            let typist =
                crate::support::Daemon(lab.command("bash").args(["-c", &typist]).spawn().unwrap());
            lab.ok(&["limit", "--budget", "$0"]);
            let reached_at = now();
            lab.until_need("api was interrupted");
            drop(typist);
            let late = times(&agent).last().unwrap() - reached_at;
            assert!(window.contains(&late), "{presence}: {late}");
            assert!(agent.screen().contains("❯\u{a0}mine"));
            lab.ok(&["limit", "--clear"]);
            agent.press("C-u");
        }
    });
}

#[test]
fn a_session_with_a_draft_that_cannot_be_saved_whole_is_suspended_and_keeps_it() {
    in_lab(|lab| {
        let agent = worker(lab, "api");
        let _daemon = lab.start("");
        agent.go([endless()]);
        let paste = "a long thought\n".repeat(30);
        lab.tmux(&["set-buffer", "--", &paste, ";", "paste-buffer", "-dp", "-t", &agent.pane]);
        agent.until_shown("[Pasted text");
        lab.tmux(&["copy-mode", "-t", &agent.pane]);
        lab.ok(&["limit", "--budget", "$0"]);
        lab.until_need("api was suspended");
        let before = stays_silent(lab, &agent);
        lab.ok(&["limit", "--clear"]);
        agent.script([]);
        lab.tmux(&["send-keys", "-t", &agent.pane, "-X", "cancel"]);
        agent.shell("fg");
        agent.until_request(before);
        lab.until_state("api", "idle");
        lab.scan_for(1);
        agent.press("Enter");
        until("the draft", || {
            agent.prompts().iter().any(|it| it.matches("a long thought").count() == 30)
        });
    });
}

#[test]
fn a_run_that_keeps_no_transcript_is_not_called_covered_and_a_person_is_told() {
    in_lab(|lab| {
        let agent = shell(lab, "api");
        let _daemon = lab.start("");
        lab.ok(&["limit", "--budget", "$0.50"]);
        agent.script([endless()]);
        agent.shell(&format!("{RUN} --no-session-persistence"));
        assert_eq!(lab.until_need("its meter stays at zero")["kind"], "budget");
        let limit = lab.json(&["limit"])["limits"][0].clone();
        assert_eq!(
            (&limit["covers"], limit["cannot_cover"].as_array().unwrap().len()),
            (&json!([]), 1)
        );
        lab.ok(&["limit", "--until", "0s"]);
        lab.until_need("was ended");
        stays_silent(lab, &agent);
    });
}

fn reply_line(at: jiff::Timestamp, dollars: u64) -> String {
    let usage = json!({"output_tokens": dollars * 200_000});
    let message =
        json!({"id": fastrand::u64(..).to_string(), "model": "claude-haiku-4-5", "usage": usage});
    format!(
        "{}\n",
        json!({"type": "assistant", "cwd": "/src/ghost", "timestamp": at, "message": message})
    )
}

#[test]
fn spending_that_cannot_be_stopped_is_told_with_its_amount_and_again_as_that_doubles() {
    let (lab, hook) = (Lab::new(), Receiver::start());
    let mut lines = String::new();
    let mut spend = |dollars| {
        lines += &reply_line(jiff::Timestamp::now(), dollars);
        lab.write(".claude/projects/-src-ghost/ghost.jsonl", &lines);
        std::thread::sleep(std::time::Duration::from_millis(5));
    };
    spend(1);
    let _daemon = lab.start(&format!("budget.day = '$1'\n{}", hook.channel()));
    lab.scan_for(16);
    assert!(hook.posts().is_empty());
    let opened = || {
        hook.posts()
            .into_iter()
            .filter(|it| it.json["type"] == "need.opened")
            .map(|it| it.body)
            .collect::<Vec<_>>()
    };
    [1, 1].into_iter().for_each(&mut spend);
    until("the alert", || opened().len() == 1);
    assert!(
        opened()[0].contains("2.00 USD more so far, by claude-code in /src/ghost"),
        "{:?}",
        opened()
    );
    spend(1);
    lab.until_need("3.00 USD more");
    spend(1);
    until("the second alert", || opened().len() == 2);
    assert!(opened()[1].contains("4.00 USD more"));
}

#[test]
fn a_limit_goes_on_counting_after_the_clock_is_set_back() {
    in_lab(|lab| {
        let agent = worker(lab, "api");
        lab.ok(&["limit", "--budget", "$1"]);
        // By the old clock, the limit was set ten minutes from now, just after another reply.
        let ahead = |seconds| jiff::Timestamp::now() + jiff::SignedDuration::from_secs(seconds);
        lab.write(".claude/projects/-src-ghost/ghost.jsonl", reply_line(ahead(50), 7));
        let database =
            rusqlite::Connection::open(lab.home().join(".local/state/fleet-atc/state.db")).unwrap();
        let edit = "UPDATE document SET json = json_set(json, '$.limits[0].since', ?) WHERE kind = 'fleet'";
        database.execute(edit, [ahead(600).to_string()]).unwrap();
        let _daemon = lab.start("");
        lab.scan_for(1);
        agent.go([endless()]);
        lab.until_need("The budget of 1 USD");
        assert!((10..=12).contains(&stays_silent(lab, &agent)));
    });
}

#[test]
fn a_teammate_counts_towards_the_budget_of_its_lead_and_stops_at_it() {
    alone_in_lab(|lab| {
        let lead = lab.lead("lead", "tmux");
        let _daemon = lab.start(&format!("{UNWARNED}budget.session = '$1'"));
        let mut step = priced(bash("echo"), -1);
        step["hang"] = json!(0.5);
        let mate = lab.teammate(&lead, "mate", [step]);
        lab.until_need("The daily budget of 1 USD for lead");
        assert!((9..=12).contains(&stays_silent(lab, &mate)), "{:?}", times(&mate));
        stays_silent(lab, &lead);
        assert_eq!(lab.json(&["explain", "mate"])["parent"], lab.json(&["explain", "lead"])["key"]);
    });
}

#[test]
fn a_member_pays_for_the_runs_that_its_tools_start_and_they_end_with_it() {
    in_lab(|lab| {
        let (fleet, parent) = (lab.open_fleet(&["--budget", "1 USD"]), worker(lab, "api"));
        let child = parent.named("child");
        let _daemon = lab.start(UNWARNED);
        fleet.start("w", json!({"engine": "tmux", "session": "api:0.0"}));
        child.script([endless()]);
        let detach = format!("setsid -f env {} </dev/null >/dev/null 2>&1", run_as("child"));
        parent.go([priced(bash(&detach), 1)]);
        assert_eq!(fleet.until_event("member.end", 0)["state"], "budget");
        assert!((8..=14).contains(&stays_silent(lab, &child)), "{:?}", times(&child));
    });
}

/// A reply of a thousand tokens that ends its turn after a second.
pub fn answer(engine: Engine) -> Value {
    let price = if engine == Engine::Claude { claude_costing } else { costing };
    price(1000, json!({"text": "OK", "hang": 1, "times": -1}))
}

fn a_loop_and_a_tools_run_are_stopped(lab: &Lab, engine: Engine) {
    let parent = engine.start_trusted(lab, "parent");
    let (looping, child) = (parent.named("loop"), parent.named("child"));
    let run = format!("{} go </dev/null", engine.one_shot());
    let _daemon = lab.start(&format!("{UNWARNED}budget.session = '3000 tokens'"));
    looping.script([answer(engine)]);
    let pane = lab.tmux(&["new-session", "-dPF", "#{pane_id}", "bash", "--norc"]);
    let line = lab.line_as("loop", &format!("while :; do {run}; sleep 1; done"));
    lab.tmux(&["send-keys", "-t", &pane, &line, "Enter"]);
    lab.until_need("is suspended");
    assert_eq!(stays_silent(lab, &looping), 3);
    assert_eq!(loops(lab).len(), 1);

    child.script([runaway(engine)]);
    parent.go([costing(100, engine.trusted_command(&lab.line_as("child", &run)))]);
    lab.until_need("3000 tokens for parent");
    assert!((3..=4).contains(&stays_silent(lab, &child)), "{:?}", times(&child));
}

#[test]
fn a_codex_loop_and_tools_run_are_stopped() {
    in_lab(|lab| a_loop_and_a_tools_run_are_stopped(lab, Engine::Codex));
}

#[test]
fn a_copilot_loop_and_tools_run_are_stopped() {
    in_lab(|lab| a_loop_and_a_tools_run_are_stopped(lab, Engine::Copilot));
}

#[test]
fn a_gemini_loop_and_tools_run_are_stopped() {
    in_lab(|lab| a_loop_and_a_tools_run_are_stopped(lab, Engine::Gemini));
}

#[test]
fn launchers_that_run_several_at_once_or_wait_for_none_are_held_and_keep_their_lists() {
    alone_in_lab(|lab| {
        let [listed, hasty] = ["listed", "hasty"].map(|name| shell(lab, name));
        let _daemon = lab.start("");
        lab.ok(&["limit", "--budget", "$1"]);
        [&listed, &hasty].iter().for_each(|agent| agent.script([brief()]));
        listed.shell(&format!("seq 16 | xargs -P2 -I% sh -c '{RUN}; echo >>~/done'"));
        hasty.shell(&format!("bash -c 'while :; do timeout 3 {RUN} </dev/null & sleep 3; done'"));
        lab.until_need("is suspended");
        lab.scan_for(3);
        assert_stopped(lab, &[&listed, &hasty], 10);
        hasty.press("C-c");
        let done = || std::fs::read(lab.home().join("done")).unwrap().len();
        assert!(done() <= 12, "{}", done());
        lab.ok(&["limit", "--clear"]);
        until("the rest of the list", || done() == 16);
    });
}

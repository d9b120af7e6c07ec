//! Single sessions, with what they own.

use super::*;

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

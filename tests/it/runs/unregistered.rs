//! Sessions with no registry file.

use super::*;

fn remove_registry(lab: &Lab) {
    for file in lab.home().join(".claude/sessions").read_dir().unwrap().flatten() {
        if file.path().extension().is_some_and(|it| it == "json") {
            std::fs::remove_file(file.path()).unwrap();
        }
    }
}

/// It is `unknown`, with its route, and this reply moves its progress on.
#[track_caller]
fn is_followed(lab: &Lab, agent: &Agent, replies: &Agent, request: usize) -> Sighting {
    let at = replies.until_request(request);
    lab.until_seen("its progress", |it| {
        matches!(it.routes.able(Ability::Send), Ok(Route::Pane(pane)) if pane.id.to_string() == agent.pane)
            && it.activity == Activity::Unknown
            && it.progress_at.is_some_and(|progress| progress.as_duration().as_secs_f64() > at)
    })
}

fn steady_work() -> Value {
    json!({"tool": "Bash", "input": {"command": "echo"}, "hang": 0.5, "times": -1})
}

#[test]
fn a_session_whose_registry_file_goes_is_followed_by_file_events() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let _daemon = lab.start(EVENTS_ONLY);
        agent.go([steady_work()]);
        let before = lab.until_seen("its transcript", |it| it.transcript.path().is_some());
        lab.write(&format!(".claude/sessions/{}.json", before.process.pid), "{");
        is_followed(lab, &agent, &agent, agent.requests().len() + 1);
        remove_registry(lab);
        let after = is_followed(lab, &agent, &agent, agent.requests().len() + 1);
        assert_eq!((&after.id, &after.transcript), (&before.id, &before.transcript));

        // Only a subagent writes from here on.
        let helper = agent.subagent();
        helper.script([steady_work()]);
        agent
            .script([json!({"tool": "Agent", "input": {"description": "Help", "prompt": "work"}})]);
        is_followed(lab, &agent, &helper, 5);

        helper.script([]);
        until("the subagent's report", || {
            agent.prompts().iter().any(|it| it.contains("task-notification"))
                || agent.screen().contains("finished")
        });
        agent.enter("/clear");
        let cleared = lab.until_seen("another conversation", |it| it.id != before.id);
        let count = agent.requests().len();
        agent.go([steady_work()]);
        assert_eq!(is_followed(lab, &agent, &agent, count + 1).id, cleared.id);
        assert_eq!(lab.sightings().len(), 1);
    });
}

#[test]
fn a_session_that_is_first_seen_with_no_registry_file_is_tied_only_where_that_is_certain() {
    in_lab(|lab| {
        let id_of = |name: &str| lab.until_state(name, "idle")["id"].as_str().map(String::from);
        // These have left transcripts in the same folder.
        let agent = lab.claude_with("api", &["--allowedTools", "Bash"], &[]);
        for (name, by) in [("ended", Signal::SIGTERM), ("killed", Signal::SIGKILL)] {
            lab.claude(name).go([]);
            let pid = lab.until_state(name, "idle")["pid"].as_i64().unwrap() as i32;
            kill(Pid::from_raw(pid), by).unwrap();
            until("its exit", || !process::exists(pid));
        }
        let (id, pid) = (id_of("api"), lab.until_state("api", "idle")["pid"].clone());
        std::fs::remove_file(lab.home().join(format!(".claude/sessions/{pid}.json"))).unwrap();
        let daemon = lab.start(QUICK);
        lab.until_state("project", "unknown");
        lab.scan_for(1);
        assert_eq!(lab.sessions()[0]["id"], json!(null));
        agent.go([steady_work()]);
        assert_eq!(is_followed(lab, &agent, &agent, 1).id.map(|it| it.0), id);
        drop(daemon);

        // Of two in one folder, either could be the writer, until a command says which.
        let other = lab.claude_with("other", &[], &[]);
        let other_id = id_of("other");
        remove_registry(lab);
        std::fs::remove_dir_all(lab.home().join(".local/state/fleet-atc")).unwrap();
        agent.script([hang()]);
        agent.until_request(agent.requests().len());
        other.go([hang()]);
        let _daemon = lab.start(QUICK);
        until("both", || lab.sessions().len() == 2);
        lab.scan_for(1);
        assert!(lab.sessions().iter().all(|it| it["id"].is_null()), "{:?}", lab.sessions());
        agent.press("Escape");
        agent.until_shown("Interrupted");
        agent.go([bash("sleep 600")]);
        for (agent, id) in [(&agent, id), (&other, other_id)] {
            until(&agent.name, || {
                lab.sessions().iter().any(|it| it["pane"] == agent.pane && it["id"] == json!(id))
            });
        }

        // The one that has closed its transcript is the one that has cleared.
        let before = lab.sightings();
        agent.press("Escape");
        until("its box", || !agent.screen().contains("esc to interrupt"));
        agent.enter("/clear");
        let cleared =
            lab.until_seen("another conversation", |it| before.iter().all(|old| old.id != it.id));
        assert_eq!(cleared.pane.unwrap().id.to_string(), agent.pane);
    });
}

#[test]
fn a_bare_session_is_seen_like_any_other_and_needs_no_key() {
    in_lab(|lab| {
        let agent = lab.claude_with("api", &["--bare"], &[]);
        let id = lab.until_state("api", "idle")["id"].clone();
        remove_registry(lab);
        let _daemon = lab.start("");
        agent.go([steady_work()]);
        assert_eq!(json!(is_followed(lab, &agent, &agent, 1).id), id);
    });
}

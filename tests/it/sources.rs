//! ainb, claude-peers and the CLI's job files. The first two are written here from their formats.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use rusqlite::Connection;
use serde_json::{Value, json};

use crate::support::{Lab, QUICK, http, in_lab, until};

fn named(lab: &Lab, name: &str) -> Value {
    lab.sessions().into_iter().find(|it| it["name"] == name).unwrap_or_else(|| panic!("no {name}"))
}

#[test]
fn ainb_names_and_groups_the_sessions_in_its_tmux_sessions() {
    in_lab(|lab| {
        let mut sessions =
            ["auto-1", "auto-2", "auto-3", "mine"].map(|name| lab.stand_in_pane(name, "true"));
        sessions[3].registry["nameSource"] = "user".into();
        sessions[3].status("idle");
        let row = |tmux: &str, workspace: &str| {
            (tmux.to_owned(), json!({"tmux_session_name": tmux, "workspace_name": workspace}))
        };
        for index in 0..4 {
            lab.tmux(&["rename-session", "-t", &format!("${index}"), &format!("tmux_{index}")]);
        }
        let rows = [
            row("tmux_0", "shop"),
            row("tmux_1", "blog"),
            row("tmux_2", "blog"),
            row("tmux_3", "docs"),
            row("tmux_", "gone"),
        ];
        let file = json!({"sessions": Value::from_iter(rows)});
        lab.write(
            ".agents-in-a-box/sessions.json",
            format!("\u{feff}{file:#}").replace('\n', "\r\n"),
        );
        let _daemon = lab.start(&format!("{QUICK}[[rule]]\nname = 'auto-1'\nignore = true"));
        let groups =
            ["shop", "tmux_1", "tmux_2", "mine"].map(|name| named(lab, name)["group"].clone());
        assert_eq!(groups, ["shop", "blog", "blog", "docs"]);
        assert_eq!((lab.sessions().len(), &named(lab, "shop")["ignored"]), (4, &json!(true)));
        assert_eq!(lab.json(&["explain", "docs"])["name"], "mine");
        assert_eq!(
            lab.json(&["broadcast", "--dry-run", "--filter", "blog", "hi"])["results"]
                .as_array()
                .unwrap()
                .len(),
            2
        );

        lab.write(".agents-in-a-box/sessions.json", "{\"sessions\": ");
        until("the problem", || lab.ok(&["status"]).contains("sessions.json cannot be read"));
        assert_eq!(named(lab, "shop")["group"], "shop");
        assert!(lab.run(&["doctor"]).out.contains("claude-peers: not in use"));
    });
}

#[test]
fn a_peers_summary_is_a_need_and_its_broker_reaches_a_session_with_no_pane() {
    let (lab, sent) = (Lab::new(), Arc::new(Mutex::new(Vec::new())));
    let taken = sent.clone();
    let broker = http::serve(move |post| {
        taken.lock().unwrap().extend((post.path == "/send-message").then_some(post.json));
        ("200 OK".into(), json!({"status": "ok", "ok": true}).to_string())
    });
    let (session, stale) = (lab.stand_in("api"), lab.stand_in("stale"));
    let database = Connection::open(lab.home().join(".claude-peers.db")).unwrap();
    database.execute_batch("CREATE TABLE peers (id TEXT PRIMARY KEY, pid INT, cwd, summary, registered_at, last_seen)").unwrap();
    let now = jiff::Timestamp::now().to_string();
    for (id, pid, at) in
        [("abcd1234", session.pid, &*now), ("old00000", stale.pid, "2020-01-01T00:00:00.000Z")]
    {
        database
            .execute(
                "INSERT INTO peers VALUES (?1, ?2, '/src/app', 'WAITING: a key', ?3, ?3)",
                (id, pid, at),
            )
            .unwrap();
    }
    lab.policy(QUICK);
    let _daemon = lab.start_as(
        lab.atc().env("CLAUDE_PEERS_PORT", broker.rsplit(':').next().unwrap()).arg("run"),
    );
    let need = lab.until_need("WAITING: a key");
    assert_eq!((&need["name"], lab.needs().len(), lab.sessions().len()), (&json!("api"), 1, 2));
    assert_eq!(lab.run(&["send", "stale", "hi"]).code, 3);

    assert_eq!(lab.json(&["answer", need["id"].as_str().unwrap(), "here"])["status"], "queued");
    assert_eq!(
        *sent.lock().unwrap(),
        [json!({"from_id": "fleet-atc", "to_id": "abcd1234", "text": "[person] here "})]
    );
    let message = json!({"role": "user", "content": "<channel source=\"claude-peers\">[person] here </channel>"});
    let at = jiff::Timestamp::now();
    session.append(format!("{}\n", json!({"type": "user", "isMeta": true, "origin": {"kind": "channel"}, "timestamp": at, "message": message})));
    session.finish("Thanks.");
    lab.until_logged("confirmed");
    until("the need to close", || lab.needs().is_empty());

    database.execute_batch("BEGIN EXCLUSIVE; UPDATE peers SET summary = 'x'").unwrap();
    assert!(
        lab.command("touch").arg(lab.home().join(".claude-peers.db")).status().unwrap().success()
    );
    until("the lock", || lab.ok(&["status"]).contains("database is locked"));
    database.execute_batch("COMMIT").unwrap();
    until("the lock to go", || !lab.ok(&["status"]).contains("Problem"));
}

#[test]
fn a_job_that_still_waits_after_its_process_has_gone_is_one_row_and_a_need() {
    let lab = Lab::new();
    let write = |job: &str, content: String, age: u64| {
        let file =
            std::fs::File::open(lab.write(&format!(".claude/jobs/{job}/state.json"), content))
                .unwrap();
        file.set_modified(SystemTime::now() - Duration::from_secs(age)).unwrap();
    };
    let state = |id: &Value, state: &str| {
        json!({"state": state, "sessionId": id, "cwd": "/src", "needs": "answer: Which?"})
            .to_string()
    };
    let mut running = lab.stand_in("running");
    running.registry["jobId"] = "running".into();
    running.status("idle");
    write("running", state(&running.registry["sessionId"], "blocked"), 100);
    write("waiting", state(&json!("w"), "blocked"), 100);
    write("done", state(&json!("d"), "done"), 100);
    write("ancient", state(&json!("a"), "blocked"), 200_000);
    write("torn", "{\"state\": \"blo".into(), 100);
    let _daemon = lab.start(QUICK);
    assert_eq!(
        lab.until_need("`claude attach waiting` takes it up. answer: Which?")["kind"],
        "wait"
    );
    assert_eq!(
        (lab.sessions().len(), lab.needs().len(), &named(&lab, "waiting")["pid"]),
        (2, 1, &Value::Null)
    );
    assert!(lab.ok(&["status"]).contains("torn/state.json"));
    write("waiting", state(&json!("w"), "done"), 90);
    until("the need to close", || lab.needs().is_empty());
}

#[test]
fn a_group_has_one_budget_and_one_row_of_cost_which_an_exit_does_not_lower() {
    in_lab(|lab| {
        let panes =
            [("early", "work:2:100"), ("late", "hang"), ("other", "hang")].map(|(name, step)| {
                let pane = lab.actor(name, &[step, "say:Done.", "work:600:100"]);
                lab.tmux(&["rename-session", "-t", &pane, name]);
                pane
            });
        let row = |workspace| json!({"workspace_name": workspace});
        let file =
            json!({"sessions": {"early": row("Shop"), "late": row("Shop"), "other": row("blog")}});
        lab.write(".agents-in-a-box/sessions.json", file.to_string());
        let _daemon = lab.start(&format!("{QUICK}[[rule]]\ngroup = 'shop'\nbudget = '$3'"));
        lab.until_state("early", "idle");
        lab.tmux(&["kill-pane", "-t", &panes[0]]);
        until("its exit", || named(lab, "early")["state"] != "idle");
        let args = ["cost", "--by", "group", "--period", "30days", "--format", "json"];
        let cost: Value = serde_json::from_str(&lab.ok(&args)).unwrap();
        assert!(
            cost["rows"][0]["key"] == "Shop" && cost["rows"][0]["usd"].as_f64() > Some(2.0),
            "{cost}"
        );
        assert!(named(lab, "late")["held"].is_null());

        let transcript = lab.json(&["explain", "late"])["transcript"].as_str().unwrap().to_owned();
        let message = json!({"id": "m", "role": "assistant", "model": "claude-sonnet-4-5", "content": [], "usage": {"output_tokens": 70_000}});
        let reply =
            json!({"type": "assistant", "timestamp": jiff::Timestamp::now(), "message": message});
        std::fs::write(
            &transcript,
            format!("{}{reply}\n", std::fs::read_to_string(&transcript).unwrap()),
        )
        .unwrap();
        lab.until_need(
            "budget of 3 USD for the sessions of the rule for the group shop is used up",
        );
        assert!(named(lab, "late")["held"].is_string() && named(lab, "blog")["held"].is_null());
    });
}

//! What a session is called, and what it answers to.

use serde_json::Value;

use crate::support::{Lab, QUICK, in_lab, until};

fn chosen(lab: &Lab, filter: &str) -> Vec<Value> {
    let results = lab.json(&["broadcast", "--dry-run", "--filter", filter, "hi"])["results"].take();
    results.as_array().unwrap().iter().map(|it| it["name"].clone()).collect()
}

#[test]
fn a_real_session_goes_by_its_directory_and_keeps_that_name_when_it_gets_a_title() {
    in_lab(|lab| {
        let (named, _daemon) = (lab.claude("mine"), lab.start(QUICK));
        let dir = lab.write("project/api/.keep", "").with_file_name("");
        // The CLI asks for a title only if it may make requests that are not essential.
        let start = format!(
            "cd {}; unset CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC; exec claude",
            dir.display()
        );
        let line = lab.line_as("api", &start);
        let pane = lab.tmux(&["new-session", "-dPF", "#{pane_id}", &line]);
        lab.until_state("api", "idle");
        lab.tmux(&["new-session", "-d", &line]);
        lab.until_state("api-2", "idle");

        let mut agent = named.named("api");
        agent.pane = pane;
        agent.enter("Please make the login page accept passkeys");
        until("its title", || lab.json(&["explain", "api"])["title"] == "Lab session");
        assert_eq!(lab.json(&["explain", "lab session"])["name"], "api");
        assert_eq!(chosen(lab, "^api"), ["api", "api-2"]);
        assert!(lab.ok(&["status"]).contains(" api    Lab session "));
    });
}

#[test]
fn a_name_outlasts_the_daemon_and_a_rule_for_a_directory_s_name_covers_each_session_there() {
    in_lab(|lab| {
        let policy = format!("{QUICK}[[rule]]\nname = 'app'\nignore = true");
        let mut sessions = ["app-6f", "app-c2"].map(|name| lab.stand_in(name));
        for session in &mut sessions {
            session.registry["nameSource"] = "derived".into();
            session.status("idle");
        }
        let daemon = lab.start(&policy);
        assert_eq!(lab.until_state("app-2", "idle")["ignored"], true);
        assert_eq!(lab.json(&["explain", "app-c2"])["name"], "app-2");
        let [first, second] = sessions;
        std::fs::remove_file(lab.home().join(format!(".claude/sessions/{}.json", first.pid)))
            .unwrap();
        drop(first);
        lab.until_state("app", "ended");
        drop(daemon);
        let _daemon = lab.start(&policy);
        assert_eq!(lab.until_state("app-2", "idle")["pid"], second.pid);
    });
}

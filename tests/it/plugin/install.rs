//! `plugin install`, `remove` and `status`, and the CLI's own marketplace.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use super::until_linked;
use crate::support::isolate::repo;
use crate::support::{Lab, NO_PANE, QUICK, Ran, in_lab, until};

fn tree(root: &Path) -> BTreeMap<PathBuf, Option<Vec<u8>>> {
    let all = walkdir::WalkDir::new(root).into_iter().flatten();
    all.map(|it| (it.path().to_owned(), std::fs::read(it.path()).ok())).collect()
}

#[test]
fn installing_and_removing_can_be_repeated_and_touch_nothing_else() {
    let lab = Lab::new();
    lab.write(".claude/settings.json", "{ \"model\":  \"opus\" }\r\n");
    lab.write(".claude/skills/fleet-atc/SKILL.md", "my own copy");
    lab.write(".claude-work/projects/.keep", "");
    let before = tree(&lab.home());
    let states = |verb: &str| {
        let rows = lab.json(&["plugin", verb])["configs"].as_array().unwrap().clone();
        Vec::from_iter(
            rows.iter().map(|it| format!("{} {}", it["state"].as_str().unwrap(), it["changed"])),
        )
    };
    assert_eq!(states("status"), ["missing false"; 2]);
    assert_eq!(states("install"), ["installed true"; 2]);
    let installed = tree(&lab.home());
    assert!(before.iter().all(|(path, bytes)| installed.get(path) == Some(bytes)));
    assert_eq!(states("install"), ["installed false"; 2]);
    assert_eq!(tree(&lab.home()), installed);

    lab.write(".claude/skills/fleet-atc-plugin/hooks/relay.js", "// an older one");
    assert_eq!(states("status"), ["outdated false", "installed false"]);
    assert_eq!(states("install"), ["installed true", "installed false"]);
    assert_eq!(states("remove"), ["missing true"; 2]);
    assert_eq!(states("remove"), ["missing false"; 2]);
    assert_eq!(tree(&lab.home()), before);

    lab.write(".claude/settings.json", r#"{"disableAllHooks": true}"#);
    assert!(lab.ok(&["plugin", "install"]).contains("sets disableAllHooks"));
}

#[test]
fn a_running_session_takes_it_up_and_lets_it_go() {
    in_lab(|lab| {
        let agent = lab.claude_with("api", &[], &[NO_PANE]);
        let _daemon = lab.start(QUICK);
        lab.ok(&["plugin", "install"]);
        assert!(lab.run(&["doctor"]).out.contains("not loaded by api"));
        agent.enter("/reload-plugins");
        until_linked(lab, "api");
        assert!(lab.run(&["doctor"]).out.contains("can be continued, through the plugin"));

        lab.ok(&["plugin", "remove"]);
        until("the socket", || lab.until_state("api", "idle")["via"] == "socket");
        lab.ok(&["send", "api", "hello"]);
        agent.until_shown("OK");
        assert!(!lab.home().join(".claude/fleet-atc").exists());
    });
}

#[test]
fn the_repository_is_a_marketplace() {
    in_lab(|lab| {
        let first = lab.claude("first");
        let source = lab.root().join("source");
        std::fs::create_dir(&source).unwrap();
        let parts = ["plugin", ".claude-plugin"].map(|it| repo().join(it));
        assert_eq!(Ran::of(lab.command("cp").arg("-r").args(parts).arg(&source)).code, 0);
        first.enter("/exit");
        first.shell(&format!(
            "claude plugin marketplace add {} && claude plugin install fleet-atc@fleet-atc && claude --name api",
            source.display()
        ));
        until_linked(lab, "api");
        assert_eq!(lab.json(&["plugin", "install"])["configs"][0]["state"], "marketplace");
        assert!(!lab.home().join(".claude/skills").exists());
    });
}

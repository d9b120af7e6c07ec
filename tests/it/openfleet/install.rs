//! `hooks install|remove|status`

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;

use serde_json::{Value, json};

use crate::support::isolate::atc_bin;
use crate::support::{Lab, Ran};

fn read(path: &std::path::Path) -> Value {
    serde_json::from_slice(&fs::read(path).unwrap()).unwrap()
}

#[test]
fn install_and_remove_leave_everything_else_as_it_was() {
    let lab = Lab::new();
    let others = json!([{"matcher": "x", "hooks": [{"type": "command", "command": "logicsrc fleet hook Stop"}]}]);
    let original = format!(
        "{:#}\n",
        json!({"z": 1.5, "hooks": {"Notification": [], "Stop": others}, "a": {"y": "é", "b": null}})
    );
    let (real, link) = (
        lab.write("dotfiles/settings.json", &original),
        lab.write(".claude/x", "").with_file_name("settings.json"),
    );
    fs::set_permissions(&real, Permissions::from_mode(0o644)).unwrap();
    std::os::unix::fs::symlink("../dotfiles/settings.json", &link).unwrap();

    assert_eq!(lab.json(&["hooks", "install", "--dry-run"])["written"], false);
    assert_eq!(fs::read_to_string(&real).unwrap(), original);
    assert_eq!(
        lab.json(&["hooks", "install"])["changes"][0],
        json!({"event": "SessionStart", "change": "added"})
    );
    let settings = read(&real);
    assert_eq!(settings.as_object().unwrap().keys().collect::<Vec<_>>(), ["z", "hooks", "a"]);
    assert_eq!(
        (&settings["hooks"]["Stop"][0], &settings["hooks"]["SessionEnd"][0]["hooks"][0]["timeout"]),
        (&others[0], &json!(20))
    );
    assert!(link.is_symlink() && real.metadata().unwrap().permissions().mode() & 0o777 == 0o644);
    assert_eq!(lab.json(&["hooks", "install"])["written"], false);
    assert_eq!(lab.json(&["hooks", "status"])["installed"], true);

    fs::write(&real, fs::read_to_string(&real).unwrap().replace("hook Stop;", "hook Stop --old;"))
        .unwrap();
    assert_eq!(
        lab.json(&["hooks", "status"])["events"][3],
        json!({"event": "Stop", "installed": true, "current": false})
    );
    assert_eq!(lab.json(&["hooks", "install"])["changes"][3]["change"], "updated");
    assert_eq!(read(&real), settings);
    assert_eq!(lab.json(&["hooks", "remove"])["removed"], 5);
    assert_eq!(fs::read_to_string(&real).unwrap(), original);
}

#[test]
fn a_file_that_is_not_settings_is_refused_untouched_and_one_from_an_editor_is_read() {
    let lab = Lab::new();
    for content in ["{\"a\": 1,}", "[]", "{\"hooks\": []}", "{\"hooks\": {\"Stop\": 1}}"] {
        let path = lab.write(".claude/settings.json", content);
        for verb in ["install", "remove"] {
            let ran = lab.run(&["hooks", verb]);
            assert!(ran.code == 2 && ran.err.contains("settings.json"), "{ran:?}");
        }
        assert_eq!(
            (
                fs::read_to_string(path).unwrap().as_str(),
                &lab.json(&["hooks", "status"])["readable"]
            ),
            (content, &json!(false))
        );
    }
    let path = lab.write(".claude/settings.json", "\u{feff}{\r\n\t\"model\": \"opus\"\r\n}");
    lab.ok(&["hooks", "install"]);
    assert_eq!(read(&path)["model"], "opus");
    let new = lab.home().join("new/settings.json");
    lab.ok(&["hooks", "install", "--settings-file", new.to_str().unwrap()]);
    assert_eq!(new.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn only_a_refused_prompt_blocks_and_a_missing_or_broken_binary_blocks_nothing() {
    let lab = Lab::new();
    let binary = lab.write("it's here/x", "").with_file_name("atc");
    assert_eq!(Ran::of(lab.command("cp").arg(atc_bin()).arg(&binary)).code, 0);
    assert_eq!(Ran::of(lab.command(&binary).args(["hooks", "install"])).code, 0);
    let hooks = read(&lab.home().join(".claude/settings.json"))["hooks"].clone();
    let codes = || {
        let run = |groups: &Value| {
            let script = format!(
                r#"echo '{{"session_id": "s"}}' | ({})"#,
                groups[0]["hooks"][0]["command"].as_str().unwrap()
            );
            Ran::of(lab.command("/bin/sh").env("PATH", "/nowhere").args(["-c", &script])).code
        };
        hooks.as_object().unwrap().values().map(run).collect::<Vec<_>>()
    };
    lab.open_fleet(&["--hosts", "elsewhere"]);
    assert_eq!(codes(), [0, 2, 0, 0, 0]);
    fs::rename(lab.shim("crash", "kill -SEGV $$"), &binary).unwrap();
    assert_eq!(codes(), [0; 5]);
    fs::remove_file(&binary).unwrap();
    assert_eq!(codes(), [0; 5]);
}

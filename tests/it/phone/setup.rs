//! `phone setup` and `phone test`

use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::process::Stdio;

use crate::support::{Lab, QUICK, Ran, Receiver, Socks, Telegram, in_lab, question};

#[test]
fn ntfy_is_set_up_beside_a_running_daemon_and_its_button_reaches_the_model() {
    in_lab(|lab| {
        let (mut ntfy, agent) = (lab.ntfy(true), lab.claude("api"));
        let written =
            format!("\u{feff}# Mine.\n{QUICK}max_retries   = 2 # few").replace('\n', "\r\n");
        let _daemon = lab.start(&written);
        let path = lab.home().join(".config/fleet-atc/policy.toml");
        let setup = ["phone", "setup", "ntfy", "--url", ntfy.url];
        let refused = lab.run(&setup);
        assert!(refused.code == 3 && refused.err.contains("403"), "{refused:?}");
        assert_eq!(fs::read_to_string(&path).unwrap(), written);

        let token = ntfy.token.clone().unwrap();
        let ran = lab.run_with(&[&setup[..], &["--token"]].concat(), &format!(" {token}\r\n"));
        assert!(
            ran.code == 0 && ran.out.contains("█▀▀▀▀▀█") && ran.out.contains("iPhone"),
            "{ran:?}"
        );
        let saved = fs::read_to_string(&path).unwrap();
        assert!(saved.starts_with(&written) && !saved.contains(&token));
        assert_eq!(saved.matches('\n').count(), saved.matches("\r\n").count());
        assert_eq!(path.metadata().unwrap().permissions().mode() & 0o777, 0o600);

        let again = lab.json(&setup[..3]);
        assert_eq!(fs::read_to_string(&path).unwrap(), saved);
        ntfy.topics = ["topic", "reply_topic"].map(|key| again[key].as_str().unwrap().to_owned());
        assert!(ntfy.topics.iter().all(|topic| topic.len() > 32 && ran.out.contains(topic)));
        ntfy.until_nth(1, "This is a test");
        lab.until_logged("reloaded");
        assert!(lab.ok(&["phone", "test"]).ends_with(": sent\n"));
        agent.go([question()]);
        ntfy.tap(&ntfy.until("Which database?"), "SQLite");
        assert!(agent.until_result(1).contains("SQLite"));
    });
}

#[test]
fn telegram_pairs_with_whoever_has_the_code_and_refuses_a_bot_in_use() {
    let (lab, bot) = (Lab::new(), Telegram::start());
    let setup = ["phone", "setup", "telegram", "--url", &bot.url];
    assert!(lab.run_with(&setup, "1:wrong\n").err.contains("401"));
    assert_eq!(lab.run_with(&setup, "1:a/../b\n").code, 2);
    bot.state().rival = true;
    let refused = lab.run_with(&setup, Telegram::TOKEN);
    assert!(
        refused.code == 3 && refused.err.contains("another program polls this bot"),
        "{refused:?}"
    );
    assert!(!lab.home().join(".config/fleet-atc").exists());

    bot.state().rival = false;
    let input = fs::File::open(lab.write("input", Telegram::TOKEN)).unwrap();
    let mut child = lab
        .atc()
        .args(setup)
        .stdin(input)
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines().map(Result::unwrap);
    let code =
        lines.find_map(|line| Some(line.split_once("lab_bot?start=")?.1[..16].to_owned())).unwrap();
    bot.update("message", Telegram::message(99, "/start guess"));
    bot.write(&format!("/start {code}"));
    assert!(child.wait().unwrap().success());
    bot.until("This is a test");
    assert_eq!(lab.json(&["policy", "show"])["channel"][0]["user_id"], Telegram::USER);
    assert!(lab.run_with(&setup, Telegram::TOKEN).out.contains("in the policy already"));
}

#[test]
fn a_webhook_service_is_added_once_and_a_broken_policy_is_left_alone() {
    let (lab, slack) = (Lab::new(), Receiver::start());
    assert_eq!(lab.run(&["phone", "test"]).code, 3);
    let path = lab.policy("[recover");
    assert_eq!(lab.run_with(&["phone", "setup", "slack"], &slack.url).code, 2);
    assert_eq!(fs::read_to_string(&path).unwrap(), "[recover");
    lab.policy("");
    assert_eq!(lab.run_with(&["phone", "setup", "slack"], "hooks.example").code, 2);
    for _ in 0..2 {
        assert_eq!(lab.run_with(&["phone", "setup", "slack"], &slack.url).code, 0);
    }
    assert_eq!(fs::read_to_string(&path).unwrap().matches("[[channel]]").count(), 1);
    slack.answer(["403 Forbidden"]);
    let failed = lab.run(&["phone", "test"]);
    assert!(failed.code == 3 && failed.out.contains("403"), "{failed:?}");
    assert_eq!(slack.posts().len(), 3);
}

#[test]
fn a_mistake_in_a_channel_names_its_cause() {
    let lab = Lab::new();
    for (entry, cause) in [
        ("kind = 'ntfy'", "needs the key `topic`"),
        ("kind = 'NTFY'\ntopic = 'https://ntfy.sh/a'", "goes in `url`"),
        ("kind = 'ntfy'\ntopic = 'a'\nreply_topic = 'a'", "has to differ"),
        ("kind = 'telegram'\ntoken = '1:a'\nuser_id = '@me'", "a user's number"),
        ("kind = 'slack'\nurl = 'https://a.example'\ntoken = 'a'", "takes no `token`"),
        ("kind = 'desktop'\nkinds = ['asks']", "is not one of"),
    ] {
        lab.policy(&format!("[[channel]]\n{entry}"));
        let ran = lab.run(&["policy", "check"]);
        assert!(ran.code == 2 && ran.err.contains(cause), "{ran:?}");
    }
}

#[test]
fn a_test_goes_through_the_daemon_and_its_socks_proxy() {
    in_lab(|lab| {
        let (slack, proxy) = (Receiver::start(), Socks::start());
        let url = lab.write("url", slack.url.replace("127.0.0.1", Socks::HOST));
        let run = |proxy: &str, args: &[&str]| {
            Ran::of(
                lab.atc().env("ALL_PROXY", proxy).args(args).stdin(fs::File::open(&url).unwrap()),
            )
        };
        let setup = ["phone", "setup", "slack"];

        // Only the terminal has the proxy.
        let daemon = lab.start(QUICK);
        let refused = run(&proxy.url, &setup);
        assert!(refused.code == 3 && refused.err.contains("test from the daemon"), "{refused:?}");
        drop(daemon);
        assert!(run(&proxy.url, &setup).out.contains("sent from this terminal"));
        let daemon = lab.start_as(lab.atc().arg("run"));
        assert!(
            run(&proxy.url, &["doctor", "--test"]).out.contains("failed the test from the daemon")
        );
        assert_eq!(run(&proxy.url, &["phone", "test"]).code, 3);
        assert_eq!(slack.posts().len(), 1);
        drop(daemon);

        // Only the daemon has it.
        let _daemon = lab.start_as(lab.atc().env("all_proxy", &proxy.url).arg("run"));
        assert!(run("", &["doctor", "--test"]).out.contains("took a test notice from the daemon"));
        assert!(!lab.ok(&["status"]).contains("failing"));
        assert!(run("", &setup).out.contains("sent from the daemon"));
        assert_eq!(slack.posts().len(), 3);

        let names = ["ALL_PROXY", "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY"];
        let names = names.map(|name| [name.to_owned(), name.to_lowercase()]).concat();
        let mut install = lab.atc();
        install.envs(names.iter().map(|name| (name, &proxy.url)));
        let unit = Ran::of(install.args(["service", "install", "--dry-run"])).out;
        assert!(names.iter().all(|name| unit.contains(&format!("{name}={}", proxy.url))), "{unit}");
    });
}

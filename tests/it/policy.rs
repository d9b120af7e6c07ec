//! Policies as people really write and save them.

use serde_json::json;

use crate::support::Lab;

const CLEAN: &str = r#"
[recover]
max_retries = 5
backoff = ["1h30m"]

[budget]
session = "20 USD"

[[channel]]
kind = "webhook"
url = "https://example.org/hook"
"#;

#[test]
fn however_it_was_saved_or_spelt_it_means_the_same() {
    let lab = Lab::new();
    let shown = |text: &str| {
        lab.policy(text);
        lab.json(&["policy", "show"])
    };
    let clean = shown(CLEAN);
    assert_eq!(clean["recover"]["backoff"], json!(["1h30m"]));
    assert_eq!(
        (&clean["recover"]["max_retries"], &clean["recover"]["max_per_day"]),
        (&json!(5), &json!(20))
    );
    for variant in [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace("20 USD", "20 usd").replace("1h30m", "90 Minutes"),
        CLEAN.replace("20 USD", "$20").replace("1h30m", " 1H 30M "),
        CLEAN.replace("[recover]", "[ Recover ]").replace("max_retries", "\tMax-Retries"),
        CLEAN.replace("\"webhook\"", "' Webhook'").replace("url = \"", "URL=\" "),
    ] {
        assert_eq!(shown(&variant), clean, "{variant}");
    }
}

#[test]
fn a_mistake_is_refused_with_its_file_its_line_and_the_fix() {
    let lab = Lab::new();
    for (text, line, fix) in [
        ("[recover]\n\nmax_retrys = 3", 3, "did you mean `max_retries`?"),
        ("[recovery]\nmax_retries = 3", 1, "did you mean `recover`?"),
        ("# mine\nmax_retries = 3", 2, "it belongs under [recover]"),
        ("[scan]\nzzz = 1", 2, "the keys here are: interval"),
        ("[recover]\nbackoff = [\n'10s',\n'5 minuts']", 4, "like \"10s\", \"5m\""),
        ("[recover]\r\nhuman_grace = 60\r\n", 2, "with its unit, in quotes"),
        ("[recover]\nhuman_grace = 60s", 2, "quotes"),
        ("[recover]\nmessage = “continue”", 2, "straight quotes"),
        ("[recover]\nbackoff = '10s'", 2, "a list in brackets"),
        ("[recover]\nbackoff = []", 2, "write [\"0s\"]"),
        ("[recover]\nmax_retries = -1", 2, "a whole number from 0 up"),
        ("[recover]\nmax_retries = 1\nMAX_RETRIES = 2", 3, "given twice"),
        ("[recover]\nmessage = ' '", 2, "is empty"),
        ("[budget]\nday = '2,50 USD'", 2, "like \"20 USD\""),
        ("[channel]\nkind = 'webhook'", 1, "double brackets"),
        ("\n[[channel]]\nkind = 'webhook'", 2, "needs the key `url`"),
        ("[[channel]]\nkind = 'pigeon'\nurl = 'http://a'", 2, "not one of: ntfy"),
        ("[[channel]]\nkind = 'webhook'\nurl = 'example.org/T0KEN'", 3, "starting with https://"),
        (
            "[[channel]]\nkind = 'webhook'\nurl = 'http://a'\nsecret = 'whsec_T0KEN!'",
            4,
            "not base64",
        ),
        ("[[channel]]\nkind = 'webhook'\nurl = 'http://a'\nsecret = { evn = 'X' }", 4, "`env`"),
        ("[[rule]]\ncwd = 'clients'\nignore = true", 2, "start it with / or ~/"),
        ("[[rule]]\ncwd = '~/clients/*'\nignore = true", 2, "name the directory itself"),
        (
            "[[queue]]\nkind = 'barkpark'\n[[queue]]\nkind = 'Barkpark'\nrelease = true",
            3,
            "the same queue as on line 1",
        ),
        (
            "\n[[Queue]]\nkind = 'spur'\ndir = '~/project'\n[[Queue]]\nkind = 'spur'\ndir = '~/project/../project'",
            5,
            "the same queue as on line 2",
        ),
        ("[notify]\nredact = ['(']", 2, "unclosed group"),
        ("[[wording]]\nfault = 'transient'\ntext = ['*']", 3, "would match every error"),
    ] {
        let path = lab.policy(text);
        for verb in [&["policy", "check"][..], &["run"]] {
            let ran = lab.run(verb);
            let place = format!("{}:{line}: ", path.display());
            assert!(
                ran.code == 2 && ran.err.contains(&place) && ran.err.contains(fix),
                "{text}: {ran:?}"
            );
            assert!(!ran.err.contains("T0KEN"));
        }
    }
}

#[test]
fn a_worker_rule_that_fits_two_queues_is_given_to_neither() {
    let lab = Lab::new();
    let queue = |repo| {
        format!("[[queue]]\nkind = 'kraken'\ncommand = ['k']\nrepo = '{repo}'\nproject = 'api'\n")
    };
    for (choice, is_clear) in [("", false), ("queue = 'api'", false), ("queue = 'B/tasks'", true)] {
        lab.policy(&format!(
            "{}{}[[rule]]\nworker = 'w1'\n{choice}",
            queue("a/tasks"),
            queue("b/tasks")
        ));
        let ran = lab.run(&["policy", "check"]);
        assert_eq!((ran.out + &ran.err).contains("several do"), !is_clear, "{choice}");
    }
}

#[test]
fn a_file_that_is_no_policy_is_refused_and_a_missing_default_one_is_not() {
    let lab = Lab::new();
    assert!(lab.ok(&["policy", "check"]).contains("the defaults apply"));
    let utf16 = lab.write("utf16.toml", b"\xff\xfe[\0");
    for (path, cause) in [
        ("/nowhere.toml", "No such file"),
        ("/dev/zero", "it is a device"),
        (lab.write("huge.toml", vec![b'#'; 2 << 20]).to_str().unwrap(), "over 1 MiB"),
        (utf16.to_str().unwrap(), "as UTF-8"),
    ] {
        let ran = lab.run(&["--policy", path, "status"]);
        assert!(ran.code == 2 && ran.err.contains(cause), "{ran:?}");
    }
}

#[test]
fn what_is_shown_is_itself_a_policy() {
    let lab = Lab::new();
    let shown = lab.ok(&["policy", "show"]);
    lab.policy(&shown);
    assert_eq!(lab.ok(&["policy", "show"]), shown);
    assert!(shown.contains(r#"backoff = ["10s", "5m", "45m"]"#));
}

#[test]
fn a_rule_follows_a_symbolic_link_as_the_agent_has() {
    let lab = Lab::new();
    std::os::unix::fs::symlink(lab.home().join("project"), lab.home().join("link")).unwrap();
    lab.policy("[[rule]]\ncwd = '~/link/'\nignore = true");
    let mut session = lab.stand_in("api");
    assert_eq!(lab.sessions()[0]["ignored"], false);
    session.registry["cwd"] = json!(lab.home().join("project/sub"));
    session.status("idle");
    assert_eq!(lab.sessions()[0]["ignored"], true);
}

fn page(name: &str) -> String {
    std::fs::read_to_string(crate::support::isolate::repo().join(name)).unwrap()
}

#[test]
fn the_manual_has_every_key_with_its_default() {
    let (lab, manual) = (Lab::new(), page("docs/policy.md"));
    let listing = manual.split("```toml\n").find(|block| block.starts_with("[scan]")).unwrap();
    let listing = listing.split_once("```").unwrap().0;
    assert!(
        page("policy/default.toml").ends_with(listing),
        "copy policy/default.toml into docs/policy.md"
    );

    // The error for an unknown key lists those that the code takes.
    let keys = |text: &str| {
        lab.policy(text);
        let error = lab.run(&["policy", "check"]).err;
        Vec::from_iter(
            error.split_once("the keys here are: ").unwrap().1.trim().split(", ").map(String::from),
        )
    };
    for section in keys("zzz = 1") {
        let heading = format!("[{section}]\n");
        match listing.split("\n\n").find(|part| part.starts_with(&heading)) {
            Some(part) => {
                for key in keys(&format!("{heading}zzz = 1")) {
                    assert!(part.contains(&format!("{key} = ")), "no {key} under {heading}");
                }
            }
            None => assert!(manual.contains(&format!("[[{section}]]")), "no {section}"),
        }
    }
    for key in keys("[[rule]]\nzzz = 1") {
        assert!(manual.contains(&format!("`{key}`")), "no {key} for a rule");
    }
}

#[test]
fn every_policy_in_the_manual_is_valid() {
    let lab = Lab::new();
    let docs = crate::support::isolate::repo().join("docs").read_dir().unwrap();
    let pages = docs.map(|entry| page(entry.unwrap().path().to_str().unwrap()));
    let mut checked = 0;
    for text in pages.chain([page("README.md")]) {
        for block in text.split("```toml\n").skip(1).filter(|it| !it.starts_with("# ~/.codex")) {
            let policy = block.split_once("```").unwrap().0;
            lab.policy(&policy.replace('…', "0123456789abcdef"));
            let ran = lab.run(&["policy", "check"]);
            assert_eq!(ran.code, 0, "{policy}{}", ran.err);
            checked += 1;
        }
    }
    assert!(checked > 10);
}

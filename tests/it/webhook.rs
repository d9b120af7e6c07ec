//! Deliveries to a real HTTP receiver.

use std::process::Command;

use nix::sys::signal::Signal;

use crate::support::isolate::repo;
use crate::support::{Lab, QUICK, Ran, Receiver, skip, until};

#[test]
fn a_delivery_keeps_its_id_through_retries_and_a_crash() {
    let (lab, hook) = (Lab::new(), Receiver::start());
    hook.answer(["429 Slow Down\r\nretry-after: 4", "302 Found\r\nlocation: /other", "500 Oops"]);
    let session = lab.stand_in("api");
    let policy = format!("{QUICK}{}", hook.channel());
    let mut daemon = lab.start(&policy);
    session.fail("Invalid API key");
    until("the failure", || lab.ok(&["status"]).contains("is failing: the receiver answered 302"));
    daemon.signal(Signal::SIGKILL);
    daemon.until_exit();
    let _daemon = lab.start(&policy);
    lab.until_logged("pushed: need");

    let posts = hook.posts();
    assert_eq!(posts.len(), 4);
    assert!(posts[1].at >= posts[0].at + 4.0, "Retry-After was not honoured");
    assert!(posts.iter().all(|post| post.body == posts[0].body));
    assert!(posts.iter().all(|post| post.headers["webhook-id"] == posts[0].headers["webhook-id"]));
    assert!(
        !posts[0].headers["webhook-id"].contains('.')
            && !posts[0].headers.contains_key("webhook-signature")
    );
    assert_ne!(posts[0].headers["webhook-timestamp"], posts[3].headers["webhook-timestamp"]);
    assert!(!lab.ok(&["status"]).contains("failing"));
}

#[test]
fn a_receiver_that_is_gone_gets_no_retry_and_holds_up_no_other() {
    let (lab, gone, well) = (Lab::new(), Receiver::start(), Receiver::start());
    gone.answer(["410 Gone"]);
    // It accepts the connection and never answers.
    let mute = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let silent =
        format!("[[channel]]\nkind = 'webhook'\nurl = 'http://{}/'\n", mute.local_addr().unwrap());
    let session = lab.stand_in("api");
    let _daemon = lab.start(&format!("{QUICK}{silent}{}{}", gone.channel(), well.channel()));
    session.fail("Invalid API key");
    well.until_post(0);
    lab.until_logged("push-dropped");
    lab.scan_for(3);
    assert_eq!(gone.posts().len(), 1);
}

/// The signature is checked by another implementation of HMAC than the one that made it.
#[test]
fn signs_with_a_secret_from_each_kind_of_source() {
    const CHECK: &str = "import base64, hmac, sys
print('v1,' + base64.b64encode(hmac.digest(b'0123456789abcdef01234567', sys.argv[1].encode(), 'sha256')).decode())";
    const SECRET: &str = "whsec_MDEyMzQ1Njc4OWFiY2RlZjAxMjM0NTY3";
    let lab = Lab::new();
    lab.write("secret.txt", format!("\u{feff}{SECRET}\r\n"));
    let sources = [
        format!("'{SECRET}'"),
        "'0123456789abcdef01234567'".into(),
        "{ env = 'HOOK_SECRET' }".into(),
        "{ file = '~/secret.txt' }".into(),
        format!("{{ command = ['echo', '{SECRET}'] }}"),
    ];
    let hooks = sources.map(|source| (Receiver::start(), source));
    let channels =
        hooks.iter().map(|(hook, source)| format!("{}secret = {source}\n", hook.channel()));
    lab.policy(&format!("{QUICK}{}", channels.collect::<String>()));
    let session = lab.stand_in("api");
    let _daemon = lab.start_as(lab.atc().env("HOOK_SECRET", SECRET).arg("run"));
    session.fail("Invalid API key");
    for (hook, source) in &hooks {
        hook.until_post(0);
        let post = &hook.posts()[0];
        let signed = format!(
            "{}.{}.{}",
            post.headers["webhook-id"], post.headers["webhook-timestamp"], post.body
        );
        let expected = Ran::of(Command::new("python3").args(["-c", CHECK, &signed])).out;
        assert_eq!(post.headers["webhook-signature"], expected.trim(), "{source}");
    }
}

#[test]
fn the_standard_library_takes_a_made_secret_and_a_plain_one_only_in_its_form() {
    const VERIFY: &str = "import json, sys, standardwebhooks
print(standardwebhooks.Webhook(sys.argv[1]).verify(sys.argv[2], json.loads(sys.argv[3]))['type'])";
    let python = || Command::new(repo().join("target/tools/venv/bin/python"));
    if !python()
        .args(["-c", "import standardwebhooks"])
        .output()
        .is_ok_and(|it| it.status.success())
    {
        return skip(
            "the Standard Webhooks library",
            "it is not installed; tests/run.sh installs it",
        );
    }
    let lab = Lab::new();
    let made = lab.ok(&["policy", "secret"]).trim().to_owned();
    assert_ne!(lab.json(&["policy", "secret"])["secret"], made);
    let hook = Receiver::start();
    for (ours, theirs, is_taken) in [
        (&*made, &*made, true),
        ("plaintext123", "plaintext123", false),
        ("plaintext123", "whsec_cGxhaW50ZXh0MTIz", true),
    ] {
        lab.policy(&format!("{}secret = '{ours}'", hook.channel()));
        lab.ok(&["phone", "test"]);
        let post = hook.posts().pop().unwrap();
        let headers = serde_json::to_string(&post.headers).unwrap();
        let ran = Ran::of(python().args(["-c", VERIFY, theirs, &post.body, &headers]));
        assert_eq!(ran.out.trim() == "notice", is_taken, "{ran:?}");
        assert_eq!(ran.err.contains("No matching signature"), !is_taken, "{ran:?}");
    }
}

#[test]
fn a_plain_secret_is_warned_of_wherever_it_is_kept_and_never_shown() {
    const WARNING: &str = "run `fleet-atc policy secret`";
    let (lab, hook) = (Lab::new(), Receiver::start());
    let run = |args: &[&str]| Ran::of(lab.atc().env("PLAIN", "T0KEN").args(args));
    let policy = |sources: &[&str]| {
        let entry = |(n, source)| {
            format!("{}secret = {source}\n", hook.channel().replace("/hook/", &format!("/{n}/")))
        };
        QUICK.to_owned() + &sources.iter().enumerate().map(entry).collect::<String>()
    };
    lab.write("plain", "T0KEN\n");
    lab.write("proper", "\u{feff}whsec_bWFkZS11cA==\n");
    let policy = policy(&[
        "'T0KEN'",
        "{ file = '~/plain' }",
        "{ env = 'PLAIN' }",
        "{ command = ['cat', '~/plain'] }",
        "'whsec_bWFkZS11cA=='",
        "{ file = '~/proper' }",
        "{ command = ['cat', '~/proper'] }",
    ]);
    lab.policy(&policy);
    let _daemon = lab.start_as(lab.atc().env("PLAIN", "T0KEN").arg("run"));
    let (check, doctor) = (run(&["policy", "check"]), run(&["doctor"]));
    assert_eq!(check.code, 0);
    for (text, count) in [(check.err, 3), (lab.output(), 3), (doctor.out, 4)] {
        assert!(text.matches(WARNING).count() == count && !text.contains("T0KEN"), "{text}");
    }
}

#[test]
fn no_secret_reaches_a_receiver_a_log_or_the_database() {
    let (lab, hook) = (Lab::new(), Receiver::start());
    let closed = Receiver::start().url.replace("http:", "https:");
    let session = lab.stand_in("api");
    let policy = QUICK.replace("notify.hold", "notify.redact = ['acme-[0-9]+']\nnotify.hold");
    let _daemon = lab.start(&format!(
        "{policy}{}[[channel]]\nkind = 'webhook'\nurl = '{closed}'\nsecret = 'T0KEN'",
        hook.channel()
    ));
    session.finish("Shall I use sk-ant-api03-T0KENT0KENT0KENT0KEN for acme-1234?");
    assert_eq!(hook.until_post(0)["text"], "Shall I use [redacted] for [redacted]?");
    lab.until_logged("push-failed");
    let verbs: [&[&str]; 5] = [
        &["log"],
        &["status"],
        &["explain", "api", "--json"],
        &["policy", "show"],
        &["policy", "show", "--json"],
    ];
    let files = lab.home().join(".local/state/fleet-atc").read_dir().unwrap();
    let stored = files.filter_map(|file| std::fs::read(file.unwrap().path()).ok());
    let everything = verbs.map(|args| lab.ok(args)).concat() + &lab.output();
    let everything = everything + &String::from_utf8_lossy(&stored.collect::<Vec<_>>().concat());
    assert!(everything.contains("Shall I use") && !everything.contains("T0KEN"));
}

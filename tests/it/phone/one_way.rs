//! Slack, Discord and Pushover, as receivers that answer what their documentation says.

use std::process::Stdio;

use super::NASTY;
use crate::support::isolate::{atc_bin, repo};
use crate::support::{Lab, QUICK, Receiver, bash, in_lab, question, until};

fn channel(kind: &str, service: &Receiver) -> String {
    let keys = if kind == "pushover" { "token = 'app'\nuser = 'me'\n" } else { "" };
    service.channel().replace("webhook", kind) + keys
}

fn length(text: &serde_json::Value) -> usize {
    text.as_str().unwrap().encode_utf16().count()
}

#[test]
fn an_agents_text_stays_text_and_within_each_limit() {
    let (lab, [slack, discord, pushover]) = (Lab::new(), [(); 3].map(|()| Receiver::start()));
    discord.answer(["200 OK\r\n\r\n{\"id\": \"42\"}"]);
    let mut session = lab.stand_in("<!here> ``` https://a WWW.a.example");
    let channels = [("slack", &slack), ("discord", &discord), ("pushover", &pushover)];
    let _daemon =
        lab.start(&(QUICK.to_owned() + &channels.map(|(kind, it)| channel(kind, it)).concat()));
    session.call(&bash(&NASTY.repeat(200)));
    let [to_slack, to_discord, to_pushover] = [&slack, &discord, &pushover].map(|service| {
        service.until_post(0);
        service.posts().remove(0)
    });

    assert!(!to_slack.body.contains('<') && to_slack.body.contains("&lt;!channel&gt;"));
    assert!(!to_slack.body.contains("://") && !to_slack.body.contains("evil.example"));
    assert_eq!(
        (&to_slack.json["mrkdwn"], &to_slack.json["unfurl_links"]),
        (&false.into(), &false.into())
    );
    for block in to_slack.json["blocks"].as_array().unwrap() {
        assert!(block["text"]["type"] == "plain_text" && length(&block["text"]["text"]) <= 3000);
    }

    let content = to_discord.json["content"].as_str().unwrap();
    assert!(length(&to_discord.json["content"]) <= 2000 && to_discord.path.ends_with("?wait=true"));
    let fenced: Vec<&str> = content.split("```").collect();
    assert!(
        matches!(fenced[..], ["", inside, after] if inside.contains("@everyone") && !after.contains('@'))
    );
    assert_eq!(to_discord.json["allowed_mentions"].to_string(), r#"{"parse":[]}"#);

    assert!(to_pushover.path.ends_with("/1/messages.json") && to_pushover.json["user"] == "me");
    assert!(to_pushover.json["message"].as_str().unwrap().chars().count() <= 1024);
    assert!(length(&to_pushover.json["title"]) <= 250 && !to_pushover.body.contains("://"));
    assert!(to_pushover.json["title"].as_str().unwrap().contains("https[:]//a WWW[.]a[.]example"));
    assert_eq!(to_pushover.json["priority"], 0);

    session.status("busy");
    discord.until_post(1);
    let edit = &discord.posts()[1];
    assert!(
        edit.method == "PATCH"
            && edit.path.ends_with("/messages/42")
            && edit.body.contains("is closed")
    );
    lab.scan_for(1);
    assert_eq!((slack.posts().len(), pushover.posts().len()), (1, 1));
}

#[test]
fn each_service_is_retried_as_it_asks_or_not_at_all() {
    let lab = Lab::new();
    let cases = [
        ("slack", "429 Slow\r\nretry-after: 3", Some(3.0)),
        ("slack", "404 Not Found\r\n\r\nno_service", None),
        ("discord", "429 Slow\r\n\r\n{\"retry_after\": 3.25}", Some(3.25)),
        (
            "discord",
            "404 Not Found\r\n\r\n{\"code\": 10015, \"message\": \"Unknown Webhook\"}",
            None,
        ),
        ("discord", "404 Not Found", Some(0.0)),
        ("pushover", "500 Oops", Some(5.0)),
        ("pushover", "429 Slow\r\n\r\n{\"errors\": [\"over quota\"]}", None),
    ];
    let services = cases.map(|(_, answer, _)| {
        let service = Receiver::start();
        service.answer([answer]);
        service
    });
    let entries = cases.iter().zip(&services).enumerate();
    let entries =
        entries.map(|(n, ((kind, ..), it))| channel(kind, it).replace("'me'", &format!("'me{n}'")));
    let session = lab.stand_in("api");
    let _daemon = lab.start(&(QUICK.to_owned() + &entries.collect::<String>()));
    session.fail("Invalid API key");
    services[5].until_post(1);
    assert_eq!(services[5].posts()[0].json["priority"], 1);
    for ((kind, answer, wait), service) in cases.iter().zip(&services) {
        wait.inspect(|_| drop(service.until_post(1)));
        let posts = service.posts();
        assert_eq!(posts.len(), 1 + usize::from(wait.is_some()), "{kind} {answer}");
        assert!(wait.is_none_or(|wait| posts[1].at >= posts[0].at + wait), "{kind} {answer}");
    }
    let status = lab.ok(&["status"]);
    for reason in ["over quota", "no_service", "Unknown Webhook"] {
        assert!(status.contains(reason), "{status}");
    }
}

#[test]
fn the_example_bridge_checks_the_signature_and_answers() {
    in_lab(|lab| {
        let agent = lab.claude("api");
        let mut command = lab.command("python3");
        command.arg(repo().join("examples/bridge.py")).env("BRIDGE_SECRET", "whsec_bWFkZS11cA==");
        command
            .env("FLEET_ATC", atc_bin())
            .stdin(std::fs::File::open(lab.write("typed", "2\n")).unwrap());
        let mut bridge = command.stdout(Stdio::null()).spawn().unwrap();
        let entry = |secret| {
            format!(
                "{QUICK}[[channel]]\nkind = 'webhook'\nurl = 'http://127.0.0.1:8787/'\nsecret = '{secret}'"
            )
        };
        let daemon = lab.start(&entry("wrong"));
        agent.go([question()]);
        until("the refusal", || lab.ok(&["status"]).contains("answered 401"));
        lab.policy(&entry("whsec_bWFkZS11cA=="));
        daemon.signal(nix::sys::signal::Signal::SIGHUP);
        assert!(agent.until_result(1).contains("SQLite"));
        bridge.kill().unwrap();
        bridge.wait().unwrap();
    });
}

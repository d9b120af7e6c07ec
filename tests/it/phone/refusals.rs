//! Which answers end a delivery: a service's own, and never a proxy's.

use fleet_atc::model::{Alert, NeedFields, NeedId, NeedKind, Posted, Presentation, Span};

use super::post;
use crate::support::Receiver;

fn entry(kind: &str, url: &str) -> String {
    let keys = match kind {
        "pushover" => "token = 'app'\nuser = 'me'",
        "telegram" => "token = '1:a'\nuser_id = 1",
        _ => "",
    };
    format!("[[channel]]\nkind = '{kind}'\nurl = '{url}'\n{keys}")
}

fn notice(entry: &str) -> Posted {
    post(entry, &Alert::Notice("Hello".into()), &Presentation::default())
}

/// A webhook that is gone stays so for this process, in which a port can be used again.
fn discord(service: &Receiver) -> String {
    let path = format!("/api/webhooks/{}/", fastrand::u64(..));
    entry("discord", &service.url.replace("/hook/", &path))
}

fn answered(kind: &str, answer: &'static str) -> Posted {
    let service = Receiver::start();
    service.answer([answer]);
    notice(&if kind == "discord" { discord(&service) } else { entry(kind, &service.url) })
}

#[test]
fn a_proxys_refusal_is_retried_and_its_page_is_not_repeated() {
    for kind in ["telegram", "slack", "discord", "pushover", "webhook"] {
        for answer in [
            "400 Bad Request",
            "403 Forbidden\r\n\r\n{\"message\": \"Forbidden\"}",
            "404 Not Found\r\n\r\n<p>Cannot POST /hook/T0KEN</p>",
        ] {
            let posted = answered(kind, answer);
            assert!(
                matches!(&posted, Posted::Failed { reason, .. } if !reason.contains("T0KEN")),
                "{kind}: {posted:?}"
            );
        }
    }
    for kind in ["telegram", "slack", "discord", "pushover"] {
        assert!(matches!(answered(kind, "410 Gone"), Posted::Failed { .. }), "{kind}");
    }
}

#[test]
fn a_services_own_error_gives_its_reason_and_says_whether_it_is_final() {
    for (kind, answer, reason, is_final) in [
        ("slack", "404 No\r\n\r\nno_service", "(no_service)", true),
        ("slack", "410 No\r\n\r\nchannel_is_archived", "(channel_is_archived)", true),
        ("slack", "500 No\r\n\r\nrollup_error", "(rollup_error)", false),
        (
            "discord",
            "400 No\r\n\r\n{\"code\": 50035, \"message\": \"Invalid Form Body\"}",
            "Form",
            true,
        ),
        ("discord", "403 No\r\n\r\n{\"code\": 40333, \"message\": \"blocked\"}", "blocked", false),
        ("discord", "429 No\r\n\r\n{\"code\": 20028, \"message\": \"slow down\"}", "slow", false),
        ("pushover", "400 No\r\n\r\n{\"status\": 0, \"errors\": [\"bad user\"]}", "bad user", true),
        (
            "telegram",
            "400 No\r\n\r\n{\"ok\": false, \"error_code\": 400, \"description\": \"no chat\"}",
            "no chat",
            true,
        ),
        (
            "telegram",
            "403 No\r\n\r\n{\"ok\": false, \"error_code\": 403, \"description\": \"blocked\"}",
            "blocked",
            false,
        ),
    ] {
        let posted = answered(kind, answer);
        assert!(posted.failure().is_some_and(|it| it.contains(reason)), "{kind}: {posted:?}");
        assert_eq!(matches!(posted, Posted::Rejected(_)), is_final, "{kind}: {posted:?}");
    }
}

#[test]
fn discord_gets_nothing_more_once_it_has_disowned_the_webhook() {
    let service = Receiver::start();
    let entry = discord(&service);
    let need = NeedFields::blank(NeedId(1), NeedKind::Err, jiff::Timestamp::now());
    let presentation = Presentation { earlier: vec!["42".into()], ..Presentation::default() };
    let close = || post(&entry, &Alert::Closed(need.clone()), &presentation);
    service.answer([
        "404 Not Found",
        "404 Not Found\r\n\r\n{\"code\": 10008, \"message\": \"Unknown Message\"}",
        "200 OK",
        "404 Not Found\r\n\r\n{\"code\": 10015, \"message\": \"Unknown Webhook\"}",
    ]);
    assert!(matches!(notice(&entry), Posted::Failed { .. }));
    assert_eq!((close(), notice(&entry)), (Posted::Skipped, Posted::Delivered));
    for _ in 0..2 {
        assert!(matches!(notice(&entry), Posted::Rejected(why) if why.contains("Unknown Webhook")));
    }
    assert_eq!((close(), service.posts().len()), (Posted::Skipped, 4));
    for post in service.posts() {
        assert!(post.path.starts_with("/api/v10/webhooks/"), "{}", post.path);
        assert!(post.headers["user-agent"].starts_with("DiscordBot ("));
    }
    assert_eq!(notice(&discord(&service)), Posted::Delivered);
}

#[test]
fn pushover_gets_five_seconds_after_a_request_that_got_no_answer() {
    let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", server.local_addr().unwrap());
    std::thread::spawn(move || drop(server.accept()));
    let posted = notice(&entry("pushover", &url));
    assert!(
        matches!(posted, Posted::Failed { retry_after, .. } if retry_after == Some(Span::secs(5)))
    );
}

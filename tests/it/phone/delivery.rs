//! Alerts and replies while ntfy, or what stands before it, is in trouble.

use std::sync::mpsc;

use nix::sys::signal::Signal;
use serde_json::Value;

use crate::support::{Lab, Ntfy, QUICK, Receiver, http, in_lab, question, until, until_some};

#[test]
fn a_proxys_404_is_retried_and_ntfys_own_refusal_goes_to_another_channel() {
    let (lab, ntfy, spare) = (Lab::new(), Receiver::start(), Receiver::start());
    let entry = format!("[[channel]]\nkind = 'ntfy'\nurl = '{}'\ntopic = 'alerts'\n", ntfy.url);
    let _daemon = lab.start(&format!("{QUICK}{entry}{}kinds = ['ask']", spare.channel()));
    ntfy.answer(["404 Not Found\r\n\r\n404 page not found"]);
    let first = lab.stand_in("api");
    first.fail("Invalid API key");
    lab.until_logged("pushed: need");
    assert!(ntfy.posts().len() == 2 && spare.posts().is_empty());

    ntfy.answer(["400 Bad Request\r\n\r\n{\"code\":40018,\"http\":400,\"error\":\"no good\"}"]);
    let second = lab.stand_in("web");
    second.fail("Prompt is too long");
    assert_eq!(spare.until_post(0)["name"], "web");
    // A later message that gets through does not hide the one that did not.
    lab.ok(&["phone", "test"]);
    let status = lab.ok(&["status"]);
    assert!(status.contains("did not reach ntfy-") && status.contains("stands in"), "{status}");
    assert_eq!(ntfy.posts().len(), 4);
    second.finish("Done.");
    until("the closing", || spare.types().contains(&"need.closed".into()));
    assert!(!lab.ok(&["status"]).contains("did not reach"));
}

#[test]
fn an_alert_arrives_once_across_a_restart_and_a_rate_limit_and_the_listener_comes_back() {
    in_lab(|lab| {
        let (ntfy, api, web) = (lab.limited_ntfy(), lab.stand_in("api"), lab.stand_in("web"));
        let daemon = lab.start(&format!("{QUICK}{}", ntfy.channel()));
        ntfy.stop();
        api.fail("Invalid API key");
        lab.until_logged("push-failed");
        ntfy.start();
        ntfy.until("Invalid API key");
        until("the listener", || !lab.ok(&["status"]).contains("gets no replies"));

        let before = lab.output().len();
        ntfy.exhaust();
        daemon.signal(Signal::SIGHUP);
        until("the listener's 429", || lab.ok(&["status"]).contains("gets no replies"));
        web.fail("Prompt is too long");
        let doctor = lab.run(&["doctor"]).out;
        assert!(
            doctor.contains("over the server's rate limit") && !doctor.contains("secret"),
            "{doctor}"
        );
        // Text takes five requests to check, which is more than the allowance will hold at once.
        ntfy.write("pause");
        ntfy.until("Prompt is too long");
        until("the command", || lab.json(&["status"])["paused"] == true);
        let log = lab.output().split_off(before);
        assert_eq!(
            ["gets no replies", "gets replies again"].map(|it| log.matches(it).count()),
            [1, 1]
        );
        assert_eq!(
            ["Invalid API key", "Prompt is too long"].map(|it| ntfy.saying(it).len()),
            [1, 1]
        );
    });
}

#[test]
fn a_server_that_cannot_read_its_users_does_not_make_a_public_topic_look_private() {
    in_lab(|lab| {
        let (ntfy, mut api) = (lab.ntfy(true), lab.stand_in_pane("api", "true"));
        ntfy.allow("everyone", "alerts", "read");
        let token = ntfy.token.clone().unwrap();
        let policy = format!("{QUICK}{}reply_token = '{token}'", ntfy.channel());
        let daemon = lab.start(&policy);
        lab.until_state("api", "idle");
        let lock = ntfy.lock_users();
        api.call(&question());
        let stranger =
            || http::request("GET", &format!("{}/alerts/auth", ntfy.url), &[], "").unwrap().0;
        assert_eq!(stranger(), 403);
        drop(lock);
        assert_eq!(stranger(), 200);
        assert_eq!(Ntfy::labels(&ntfy.until("Which database?")), [""; 0]);
        assert!(!Value::from(ntfy.events()).to_string().contains(&token));

        let limited = ntfy.account("buttons", "replies", "write");
        lab.policy(&format!(
            "notify.remind = ['0s']\n{QUICK}{}reply_token = '{limited}'",
            ntfy.channel()
        ));
        daemon.signal(Signal::SIGHUP);
        assert_eq!(Ntfy::labels(&ntfy.until("Still waiting")), ["Postgres", "SQLite"]);
    });
}

#[test]
fn refusals_put_the_token_in_a_button_only_if_the_server_can_also_say_yes() {
    in_lab(|lab| {
        let (sender, posts) = mpsc::channel();
        let url = http::serve(move |post| {
            let status = match (post.headers.contains_key("authorization"), &*post.path) {
                (true, "/well/replies/auth") => "200 OK",
                (true, "/well/" | "/broken/") => {
                    sender.send((post.path, post.body.contains("tk_own"))).unwrap();
                    "200 OK"
                }
                _ => "403 Forbidden",
            };
            (status.into(), String::new())
        });
        let entries = ["well", "broken"].map(|path| {
            format!("[[channel]]\nkind = 'ntfy'\nurl = '{url}/{path}'\ntopic = 'alerts'\nreply_topic = 'replies'\ntoken = 'tk_own'\n")
        });
        let mut api = lab.stand_in_pane("api", "true");
        let _daemon = lab.start(&format!("{QUICK}{}", entries.concat()));
        api.call(&question());
        let mut posts = [(); 2].map(|()| until_some("a post", || posts.try_recv().ok()));
        posts.sort();
        assert_eq!(posts, [("/broken/".into(), false), ("/well/".into(), true)]);
    });
}

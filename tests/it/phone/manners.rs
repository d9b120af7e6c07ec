//! When a phone rings, and when it does not.

use nix::sys::signal::Signal;

use crate::support::{Lab, QUICK, Receiver, Telegram, question, until};

#[test]
fn quiet_hours_hold_all_but_the_urgent() {
    let (lab, hook) = (Lab::new(), Receiver::start());
    let [asking, broken] = ["asking", "broken"].map(|name| lab.stand_in(name));
    // It is about noon in the lab.
    let daemon = lab.start(&format!("notify.quiet_hours = '9am-5pm'\n{QUICK}{}", hook.channel()));
    asking.finish("Shall I push?");
    lab.until_need("Shall I push?");
    broken.fail("Invalid API key");
    assert_eq!(hook.until_post(0)["name"], "broken");
    lab.scan_for(1);
    assert_eq!(hook.posts().len(), 1);
    assert!(lab.ok(&["status"]).contains("Quiet hours hold"));
    lab.policy(&format!("notify.quiet_hours = '23:00-07:00'\n{QUICK}{}", hook.channel()));
    daemon.signal(Signal::SIGHUP);
    assert_eq!(hook.until_post(1)["name"], "asking");
}

#[test]
fn reminders_are_counted_and_a_program_gets_none() {
    let (lab, hook, bot) = (Lab::new(), Receiver::start(), Telegram::start());
    let session = lab.stand_in("api");
    let _daemon = lab.start(&format!(
        "notify.remind = ['2s', '2s']\n{QUICK}{}{}",
        hook.channel(),
        bot.channel()
    ));
    session.finish("Shall I push?");
    until("two reminders", || bot.saying("Still waiting").len() == 2);
    lab.scan_for(3);
    assert_eq!((bot.saying("Shall I push?").len(), hook.posts().len()), (3, 1));
    session.finish("Pushed.");
    until("every copy to close", || bot.saying("is closed").len() == 3);
}

#[test]
fn a_channel_takes_only_its_kinds_and_can_go_without_excerpts() {
    let (lab, errors, bare, bot) =
        (Lab::new(), Receiver::start(), Receiver::start(), Telegram::start());
    let (mut asking, broken) = (lab.stand_in("asking"), lab.stand_in("broken"));
    let [errors_only, no_words] = ["kinds = ['ERR']\n", "excerpts = false\n"];
    let channels = [
        errors.channel(),
        errors_only.into(),
        bare.channel(),
        no_words.into(),
        bot.channel(),
        no_words.into(),
    ];
    let _daemon = lab.start(&format!("{QUICK}{}", channels.concat()));
    asking.call(&question());
    assert_eq!(bare.until_post(0)["name"], "asking");
    broken.fail("Invalid API key");
    assert_eq!(errors.until_post(0)["name"], "broken");
    bare.until_post(1);
    bot.write("needs");
    bot.until("broken is stuck");
    until("the list", || bot.saying("k1 asking asks").len() == 1);
    let sent = format!("{:?} {:?}", bare.posts(), bot.state().messages);
    assert!(
        ["database", "Postgres", "Invalid", "/src/app"].iter().all(|words| !sent.contains(words)),
        "{sent}"
    );
    assert_eq!(errors.posts().len(), 1);
}

#[test]
fn one_bad_key_is_one_alert_for_all_its_sessions() {
    let (lab, hook) = (Lab::new(), Receiver::start());
    let sessions = ["api", "web", "docs"].map(|name| lab.stand_in(name));
    let _daemon = lab.start(&format!("{QUICK}{}", hook.channel()));
    sessions[0].fail("Invalid API key");
    hook.until_post(0);
    sessions[1].fail("Invalid API key");
    assert_eq!(lab.until_need("It has stopped ")["name"], "2 sessions");
    sessions[2].fail("Prompt is too long");
    assert_eq!(hook.until_post(1)["name"], "docs");
    assert_eq!(hook.types(), ["need.opened"; 2]);
}

#[test]
fn an_alert_that_is_moot_when_the_network_returns_is_not_sent() {
    let (lab, hook) = (Lab::new(), Receiver::start());
    hook.answer(["503 Down"; 50]);
    let [passing, lasting] = ["passing", "lasting"].map(|name| lab.stand_in(name));
    let _daemon = lab.start(&format!("{QUICK}{}", hook.channel()));
    passing.finish("Shall I push?");
    lasting.finish("Shall I stay?");
    until("both to fail", || lab.output().matches("push-failed").count() == 2);
    passing.finish("Pushed.");
    until("one to close", || lab.needs().len() == 1);
    lab.scan_for(1);
    hook.answer([]);
    let tried = hook.posts().len();
    lab.until_logged("pushed: need");
    lab.scan_for(3);
    assert!(hook.posts()[tried..].iter().all(|post| post.json["data"]["name"] == "lasting"));
    assert!(!hook.types().contains(&"need.closed".into()));
}

//! Telegram, as a mock.

use fleet_atc::model::{Alert, Posted, Presentation, PushKind};
use nix::sys::signal::Signal;
use serde_json::json;

use super::{NASTY, post};
use crate::support::{Lab, QUICK, Telegram, bash, in_lab, now, question, questions, until};

const STRANGER: u64 = 99;

#[test]
fn only_the_users_tap_or_reply_answers_and_the_message_then_loses_its_buttons() {
    in_lab(|lab| {
        let (bot, agent) = (Telegram::start(), lab.claude("api"));
        let _daemon = lab.start(&format!("{QUICK}{}", bot.channel()));
        let two = questions(&[
            ("Push?", &["Now", "Later"], false),
            ("Where?", &["Here", "There"], false),
        ]);
        agent.go([question(), two, bash("touch a")]);
        let first = bot.until("Which database?");
        assert_eq!(Telegram::labels(&first), ["Postgres", "SQLite"]);
        bot.tap(STRANGER, &first, "Postgres");
        bot.update("message", Telegram::message(STRANGER, "stop api"));
        let mut in_group = Telegram::message(Telegram::USER, "stop api");
        in_group["chat"] = json!({"id": -5, "type": "group"});
        bot.update("message", in_group);
        bot.tap(Telegram::USER, &first, "SQLite");
        assert!(agent.until_result(1).contains("=\"SQLite\""));
        assert_eq!(Telegram::labels(&bot.until("is closed")), [""; 0]);

        let second = bot.until("(1 of 2) Push?");
        bot.reply(&first, "1");
        bot.until("already answered");
        bot.reply(&second, "later");
        assert_eq!(bot.until("(2 of 2) Where?")["message_id"], second["message_id"]);
        bot.reply(&second, "on a branch");
        assert!(
            agent.until_result(2).contains(r#""Push?"="Later", "Where?"="[phone] on a branch"#)
        );
        bot.reply(&bot.until("touch a"), "use b");
        assert!(agent.until_result(3).ends_with("[phone] use b"));
        assert!(bot.state().calls.iter().any(|call| call.path.ends_with("answerCallbackQuery")));
    });
}

#[test]
fn a_command_is_carried_out_once_and_only_while_it_is_fresh() {
    let (lab, bot) = (Lab::new(), Telegram::start());
    let (api, _web) = (lab.stand_in("api"), lab.stand_in("web"));
    let policy = format!("{QUICK}{}", bot.channel());
    bot.state().replays = true;
    let mut daemon = lab.start(&policy);
    bot.write("/pause api");
    bot.until("Paused api");
    lab.ok(&["resume"]);
    lab.scan_for(0);
    daemon.signal(Signal::SIGKILL);
    daemon.until_exit();
    let _daemon = lab.start(&policy);
    let mut old = Telegram::message(Telegram::USER, "stop api");
    old["date"] = (now() as i64 - 3600).into();
    bot.update("message", old);
    api.finish("Shall I push?");
    bot.until("Shall I push?");
    bot.write("stop wbe");
    bot.until("No session matches \"wbe\"");
    bot.write("stop web");
    lab.until_state("web", "ended");
    bot.write("needs");
    bot.until("api asks: Shall I push?");
    let api = lab.until_state("api", "idle");
    assert_eq!(api["paused"], false);
}

#[test]
fn an_agents_text_is_code_within_the_limits_and_a_429_is_waited_out() {
    let (lab, bot) = (Lab::new(), Telegram::start());
    let mut session = lab.stand_in("😀@durov");
    bot.state().flood = Some(3);
    let _daemon = lab.start(&format!("{QUICK}{}", bot.channel()));
    session.call(&bash(&NASTY.repeat(200)));
    let message = bot.until("Allow Bash?");
    let mut outside: Vec<u16> = message["text"].as_str().unwrap().encode_utf16().collect();
    for entity in message["entities"].as_array().unwrap().iter().rev() {
        let [start, length] =
            ["offset", "length"].map(|key| entity[key].as_u64().unwrap() as usize);
        assert!(entity["type"] == "pre" || entity["type"] == "code");
        outside.drain(start..start + length);
    }
    assert_eq!(
        String::from_utf16(&outside).unwrap().trim(),
        "This one can be answered only where it runs."
    );
    assert!(
        message["parse_mode"].is_null() && message["link_preview_options"]["is_disabled"] == true
    );
    let calls = bot.state().calls.clone();
    let sent: Vec<_> = calls.iter().filter(|call| call.path.ends_with("sendMessage")).collect();
    assert!(sent.len() == 2 && sent[1].at >= sent[0].at + 3.0);
}

#[test]
fn a_rival_poller_shows_in_status_and_doctor_until_it_goes() {
    let (lab, bot) = (Lab::new(), Telegram::start());
    bot.state().rival = true;
    let _daemon = lab.start(&format!("{QUICK}{}", bot.channel()));
    until("the conflict", || lab.ok(&["status"]).contains("another program polls this bot"));
    assert!(lab.run(&["doctor"]).out.contains("gets no replies"));
    bot.state().rival = false;
    bot.write("status");
    bot.until("0 sessions");
    assert!(!lab.ok(&["status"]).contains("Problem"));
    assert!(!(lab.output() + &lab.ok(&["policy", "show"])).contains("T0KEN"));
}

#[test]
fn an_edit_makes_a_new_message_only_if_the_old_one_is_gone() {
    let (bot, alert) = (Telegram::start(), Alert::Notice("Hello".into()));
    let edit = |id: &str| {
        let presentation = Presentation {
            kind: PushKind::Quiet,
            earlier: vec![id.into()],
            ..Presentation::default()
        };
        post(&bot.channel(), &alert, &presentation)
    };
    assert_eq!(post(&bot.channel(), &alert, &Presentation::default()), Posted::Placed("1".into()));
    assert_eq!(edit("1"), Posted::Delivered);
    bot.state().proxy = vec!["400 Bad Request"];
    assert!(matches!(edit("1"), Posted::Failed { .. }));
    assert_eq!(bot.state().messages.len(), 1);
    assert_eq!(edit("7"), Posted::Placed("2".into()));
}

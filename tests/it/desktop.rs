//! The idle inhibitor and desktop notifications, against stand-in services on a real D-Bus.

use crate::support::{Lab, QUICK, Receiver, in_lab, until};

#[test]
fn holds_off_sleep_only_while_a_session_works_or_waits_for_a_retry() {
    in_lab(|lab| {
        let (logind, mut session) = (lab.bus(), lab.stand_in_pane("api", "true"));
        let _daemon = lab.start(&QUICK.replace("['0s']", "['1h']"));
        lab.scan_for(0);
        assert!(logind.inhibitors().is_empty());
        session.status("busy");
        until("an inhibitor", || logind.inhibitors() == [["idle", "fleet-atc", "block"]]);
        session.fail("Invalid API key");
        session.status("idle");
        until("its release", || logind.inhibitors().is_empty());
        session.fail("API Error: 529 Overloaded");
        until("an inhibitor for the retry", || logind.inhibitors().len() == 1);
        lab.ok(&["pause"]);
        until("its release", || logind.inhibitors().is_empty());
    });
}

#[test]
fn says_when_the_inhibitor_is_refused() {
    in_lab(|lab| {
        let (logind, mut session) = (lab.bus(), lab.stand_in("api"));
        logind.seen().refuses = true;
        session.status("busy");
        let _daemon = lab.start(QUICK);
        lab.until_logged("may go to sleep");
        assert!(lab.ok(&["status"]).contains("not allowed here"));
        assert!(lab.ok(&["doctor"]).contains("warn  sleep"));
    });
}

#[test]
fn a_need_shows_on_the_desktop_as_plain_text_until_it_closes() {
    in_lab(|lab| {
        let (desktop, session) = (lab.bus(), lab.stand_in("api"));
        let daemon = lab.start(QUICK);
        session.finish("Use <a href='x'>this</a> & that?");
        until("a notification", || !desktop.seen().notifications.is_empty());
        let shown =
            ("api asks".to_owned(), "Use &lt;a href='x'&gt;this&lt;/a&gt; &amp; that?".to_owned());
        assert_eq!(desktop.seen().notifications, [shown]);
        session.finish("Done.");
        until("its closing", || desktop.seen().closed == [1]);
        drop(daemon);

        let hook = Receiver::start();
        let _daemon = lab.start(&format!("notify.desktop = false\n{QUICK}{}", hook.channel()));
        session.fail("Invalid API key");
        hook.until_post(0);
        lab.scan_for(1);
        assert_eq!(desktop.seen().notifications.len(), 1);
    });
}

#[test]
fn a_missing_desktop_is_a_failure_only_where_it_was_asked_for() {
    let (lab, hook) = (Lab::new(), Receiver::start());
    let session = lab.stand_in("api");
    session.fail("Invalid API key");
    let daemon = lab.start(&format!("{QUICK}{}", hook.channel()));
    hook.until_post(0);
    lab.scan_for(1);
    assert!(!lab.ok(&["status"]).contains("failing"));
    drop(daemon);

    let _daemon = lab.start(&format!("{QUICK}[[channel]]\nkind = 'desktop'"));
    session.fail("Prompt is too long");
    until("the failure", || {
        lab.ok(&["status"]).contains("desktop is failing: there is no session bus")
    });
}

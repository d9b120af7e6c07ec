//! Whether a session would take a message on its socket, or hold it behind a dialog.

use std::path::Path;

use jiff::Timestamp;
use serde_json::Value;

use super::invocation;
use super::session::Session;
use super::settings::{self, Origin};
use crate::engine::shared::arguments::Arguments;
use crate::model::Span;

const SETTING: &str = "crossSessionInbound";
pub const BYPASS: &str = "bypassPermissions";
/// A project's settings have no watch.
const STALE_AFTER: Span = Span::secs(30);

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hold {
    /// Its user has not said what is to happen then.
    MayBypass,
    BySetting,
    /// That of a usage limit.
    BehindMenu,
}

/// The answer, and what it was worked out from.
#[derive(Default)]
pub struct Inbox {
    pub hold: Option<Hold>,
    checked: Option<(Timestamp, [Option<Timestamp>; 2])>,
    /// A session keeps the mode that it started in, whatever becomes of the setting.
    may_bypass: bool,
}

/// `changed_at` is that of the user's settings.
pub fn update(session: &mut Session, changed_at: Option<Timestamp>, now: Timestamp) {
    let basis = [changed_at, Some(session.status_since())];
    let is_fresh = |(at, known)| known == basis && (at..at + STALE_AFTER).contains(&now);
    let live = &session.own.live;
    let Some((command, _)) = live.origin.as_ref() else { return };
    let has_bypassed = session.state.bypasses && session.state.since >= Some(session.attached_at);
    if live.inbox.checked.is_some_and(is_fresh) && (live.inbox.may_bypass || !has_bypassed) {
        return;
    }
    let job_flags = session.job_flags();
    let arguments = job_flags.as_deref().map_or(invocation::arguments(command), invocation::flags);
    let all = Vec::from_iter(settings::loaded(&arguments, &session.config, &session.cwd));
    let may_bypass = live.inbox.may_bypass || has_bypassed || may_bypass(&arguments, &all);
    let (hold, checked) = (hold(&all, may_bypass), Some((now, basis)));
    session.own.live.inbox = Inbox { hold, checked, may_bypass };
}

/// Shift-Tab changes the mode and leaves no trace, so what counts is whether bypassing is on offer.
fn may_bypass(arguments: &Arguments, all: &[(Origin, Value)]) -> bool {
    let by_default = || all.iter().find_map(|(_, it)| it["permissions"]["defaultMode"].as_str());
    arguments.has("--dangerously-skip-permissions --allow-dangerously-skip-permissions")
        || arguments.value("--permission-mode").or_else(by_default) == Some(BYPASS)
}

/// A repository's settings can only tighten the others.
fn hold(all: &[(Origin, Value)], may_bypass: bool) -> Option<Hold> {
    let said = || all.iter().filter_map(|(origin, it)| Some((*origin, it.get(SETTING)?)));
    let is_tightened = said().any(|(origin, it)| origin == Origin::Repository && it != "accept");
    match said().find(|(origin, _)| *origin != Origin::Repository) {
        _ if is_tightened => Some(Hold::BySetting),
        Some((_, value)) => (value != "accept").then_some(Hold::BySetting),
        None => may_bypass.then_some(Hold::MayBypass),
    }
}

impl Hold {
    /// Why, and what would make it reachable.
    pub fn explain(self, config: &Path) -> String {
        let plugin = "it needs `fleet-atc plugin install`, and then /reload-plugins in it";
        match self {
            Hold::MayBypass => format!(
                "{plugin}. It can skip permissions, so its CLI holds any other message for approval, unless {} has \"{SETTING}\": \"accept\"",
                settings::of_user(config).display()
            ),
            Hold::BySetting => format!("{plugin}. Its {SETTING} setting holds or refuses any other message"),
            Hold::BehindMenu => "a message would wait behind the menu that is open in it. Close that; after `fleet-atc plugin install` the daemon can".into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_message_is_held_by_the_mode_unless_the_user_has_said_otherwise() {
        let set = |origin, value: &str| (origin, json!({SETTING: value}));
        let mode = |origin| (origin, json!({"permissions": {"defaultMode": BYPASS}}));
        let (skips, bypass) = ("--dangerously-skip-permissions", Some(Hold::MayBypass));
        for (flags, all, wanted) in [
            ("", vec![], None),
            ("--permission-mode dontAsk", vec![], None),
            ("--name --dangerously-skip-permissions", vec![], None),
            (skips, vec![], bypass),
            ("--permission-mode=bypassPermissions", vec![], bypass),
            ("--allow-dangerously-skip-permissions --permission-mode plan", vec![], bypass),
            ("", vec![mode(Origin::User)], bypass),
            (skips, vec![set(Origin::User, "accept")], None),
            (skips, vec![set(Origin::Repository, "accept")], bypass),
            ("", vec![set(Origin::User, "refuse")], Some(Hold::BySetting)),
            ("", vec![set(Origin::User, "Accept")], Some(Hold::BySetting)),
            ("", vec![set(Origin::Flag, "accept"), set(Origin::User, "hold")], None),
            (
                "",
                vec![set(Origin::Repository, "hold"), set(Origin::User, "accept")],
                Some(Hold::BySetting),
            ),
        ] {
            let words = shlex::split(flags).unwrap();
            assert_eq!(hold(&all, may_bypass(&invocation::flags(&words), &all)), wanted, "{flags}");
        }
    }
}

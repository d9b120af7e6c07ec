//! Finds the session that a person means.

use crate::model::{Denial, Memory, Session, SessionKey, nearest, turn_down};

impl Memory {
    /// The session that a person means by a key, an id, a name, a pane id, a title or an id prefix.
    pub fn find(&self, wanted: &str) -> Result<&Session, Denial> {
        self.search(wanted, true)
    }

    /// The same with no prefixes, since a mistyped name in a chat could be one.
    pub fn named(&self, wanted: &str) -> Result<&Session, Denial> {
        self.search(wanted, false)
    }

    fn search(&self, wanted: &str, by_prefix: bool) -> Result<&Session, Denial> {
        let is_whole_name = |it: &Session| it.seen.names().any(|name| name == wanted);
        let wanted = match self.hub.without_own_name(wanted) {
            shorter if shorter != wanted && !self.sessions.values().any(is_whole_name) => shorter,
            _ => wanted.trim(),
        };
        let lower = wanted.to_lowercase();
        if let Some(session) = self
            .session(SessionKey::try_from(lower.clone()).ok())
            .filter(|it| it.key.to_string() == lower)
        {
            return Ok(session);
        }
        let id = |s: &Session| s.seen.id.as_ref().map(|id| id.0.to_lowercase());
        let ways: [&dyn Fn(&Session) -> bool; 4] = [
            &|s| s.seen.id.as_ref().is_some_and(|id| id.0.eq_ignore_ascii_case(wanted)),
            &|s| {
                s.seen.name.to_lowercase() == lower
                    || s.seen.pane.as_ref().is_some_and(|pane| pane.id.to_string() == wanted)
            },
            &|s| s.seen.names().any(|name| name.to_lowercase() == lower),
            &|s| by_prefix && !wanted.is_empty() && id(s).is_some_and(|id| id.starts_with(&lower)),
        ];
        let line =
            |s: &Session| format!("\n  {}  {}  {}", s.key, s.seen.name, s.seen.cwd.display());
        for way in ways {
            let mut matches: Vec<&Session> = self.sessions.values().filter(|s| way(s)).collect();
            if matches.iter().any(|s| s.is_live()) {
                matches.retain(|s| s.is_live());
            }
            match matches[..] {
                [] => {}
                [only] => return Ok(only),
                _ => {
                    let list: String = matches.into_iter().map(line).collect();
                    turn_down!(
                        Usage,
                        "{wanted:?} matches several sessions; name one by its key:{list}"
                    );
                }
            }
        }
        let hint = nearest(&lower, self.live().map(|session| session.seen.name.as_str()))
            .map_or("`fleet-atc status` lists them".into(), |name| format!("did you mean {name}?"));
        turn_down!(Missing, "no session matches {wanted:?}; {hint}")
    }
}

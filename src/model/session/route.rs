//! The ways to reach a session, and what each can do. No rule names a route: it asks for an ability.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::model::{PaneRef, words};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Route {
    /// The pipe on which our plugin, inside the CLI, takes orders.
    Plugin(PathBuf),
    Pane(PaneRef),
    /// A socket that the engine offers.
    Socket(PathBuf),
    /// The claude-peers broker, on this port of the loopback.
    Broker {
        port: u16,
        peer: String,
    },
    /// The server in which its turns run.
    Server(Address),
    /// Its engine's command for queueing a message.
    Queue(Address),
}

/// A conversation, for an engine that can be asked for one by its id.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Address {
    pub account: PathBuf,
    pub id: String,
}

words! {
    Ability {
        Send = "send",
        Interrupt = "interrupt",
        Answer = "answer",
        Compact = "compact",
        ReadDraft = "read a draft",
    }
}

/// How a text gets from a route into its session.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Handover {
    /// In steps, between which things can change: it is pasted, seen in the box, and submitted.
    Typed,
    /// The check and the send are one step.
    AtOnce,
    /// This keeps it until the session takes it up, which may be much later.
    KeptBy(&'static str),
}

/// A session's routes, the best first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Routes {
    Open(Vec<Route>),
    None(Unreachable),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, thiserror::Error)]
#[serde(rename_all = "snake_case")]
pub enum Unreachable {
    /// It lacks nothing else.
    #[error("it is in no tmux pane that can be seen")]
    NoPane,
    #[error("no route to it can {0}")]
    Unable(Ability),
    /// Its one route would put a text before a person. With what would change that.
    #[error("{0}")]
    HoldsMessages(String),
    /// In its engine's words.
    #[error("{0}")]
    Because(String),
}

impl Route {
    pub fn can(&self, ability: Ability) -> bool {
        match self {
            Route::Plugin(_) | Route::Pane(_) => true,
            Route::Server(_) => ability != Ability::ReadDraft,
            Route::Socket(_) | Route::Broker { .. } | Route::Queue(_) => ability == Ability::Send,
        }
    }

    pub fn handover(&self) -> Handover {
        match self {
            Route::Pane(_) => Handover::Typed,
            Route::Plugin(_) | Route::Socket(_) | Route::Server(_) => Handover::AtOnce,
            Route::Broker { .. } => Handover::KeptBy("the claude-peers broker"),
            Route::Queue(_) => Handover::KeptBy("its engine's queue"),
        }
    }

    /// Its kind, as `status` gives it.
    pub fn word(&self) -> &'static str {
        match self {
            Route::Plugin(_) => "plugin",
            Route::Pane(_) => "pane",
            Route::Socket(_) => "socket",
            Route::Broker { .. } => "broker",
            Route::Server(_) => "server",
            Route::Queue(_) => "queue",
        }
    }

    pub fn describe(&self) -> String {
        match self {
            Route::Plugin(_) => "the plugin".into(),
            Route::Pane(pane) => format!("pane {} of {}", pane.id, pane.socket.display()),
            Route::Socket(path) => format!("the socket {}", path.display()),
            Route::Broker { port, peer } => {
                format!("the claude-peers broker on port {port}, as {peer}")
            }
            Route::Server(_) => "its engine's shared server".into(),
            Route::Queue(_) => "its engine's message queue".into(),
        }
    }
}

impl Default for Routes {
    fn default() -> Routes {
        Routes::pane(None)
    }
}

impl From<Route> for Routes {
    fn from(route: Route) -> Routes {
        Routes::Open(vec![route])
    }
}

impl Routes {
    pub fn none(why: impl Into<String>) -> Routes {
        Routes::None(Unreachable::Because(why.into()))
    }

    /// For a session that has only its pane, if that.
    pub fn pane(pane: Option<PaneRef>) -> Routes {
        pane.map_or(Routes::None(Unreachable::NoPane), |pane| Route::Pane(pane).into())
    }

    /// The first that has this ability.
    pub fn able(&self, ability: Ability) -> Result<&Route, Unreachable> {
        match self {
            Routes::Open(all) => {
                all.iter().find(|it| it.can(ability)).ok_or(Unreachable::Unable(ability))
            }
            Routes::None(why) => Err(why.clone()),
        }
    }

    /// All that have it.
    pub fn with(&self, ability: Ability) -> impl Iterator<Item = &Route> {
        let all = if let Routes::Open(all) = self { &all[..] } else { &[] };
        all.iter().filter(move |it| it.can(ability))
    }

    pub fn can(&self, ability: Ability) -> bool {
        self.with(ability).next().is_some()
    }

    pub fn lack(&self) -> Option<&Unreachable> {
        if let Routes::None(why) = self { Some(why) } else { None }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_ability_goes_to_the_first_route_that_has_it() {
        let socket = Route::Socket("/s".into());
        let server = Route::Server(Address { account: "/a".into(), id: "1".into() });
        let routes = Routes::Open(vec![socket.clone(), server.clone()]);
        assert_eq!(routes.able(Ability::Send), Ok(&socket));
        assert_eq!(routes.able(Ability::Interrupt), Ok(&server));
        assert_eq!(routes.able(Ability::ReadDraft), Err(Unreachable::Unable(Ability::ReadDraft)));
    }
}

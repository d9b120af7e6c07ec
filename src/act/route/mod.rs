//! One driver for each kind of route. This is the only place outside `engine` that tells them apart.

mod broker;
mod driver;
mod engine;
mod pane;
mod plugin;
mod socket;

pub use driver::{Draft, Driver, Halted, Permit, Unsent};
pub use pane::keyboard::{grace_ends, is_explained};

use crate::model::{Ability, Recipient, Route, text};
use crate::policy::Policy;

type Opened<'a> = Box<dyn Driver + 'a>;

/// The first of the session's routes that has this ability, or why none has.
pub fn open<'a>(
    to: &'a Recipient,
    ability: Ability,
    policy: &'a Policy,
) -> Result<Opened<'a>, String> {
    all(to, ability, policy).next().ok_or_else(|| lack(to, ability))
}

/// All that have it, the best first.
pub fn all<'a>(
    to: &'a Recipient,
    ability: Ability,
    policy: &'a Policy,
) -> impl Iterator<Item = Opened<'a>> {
    to.routes.with(ability).filter_map(|route| driver(to, route, policy))
}

/// The routes to try for this text. A command goes where it would run.
pub fn for_text<'a>(
    to: &'a Recipient,
    text: &str,
    policy: &'a Policy,
) -> impl Iterator<Item = Opened<'a>> {
    let mut routes = Vec::from_iter(to.routes.with(Ability::Send));
    if text::needs_keyboard(text) {
        routes.sort_by_key(|route| !matches!(route, Route::Pane(_)));
    }
    if routes.len() > 1 && text.trim_start().starts_with(['/', '!']) {
        routes.retain(|route| !matches!(route, Route::Socket(_)));
    }
    routes.into_iter().filter_map(|route| driver(to, route, policy))
}

/// Why no route with this ability could be opened.
pub fn lack(to: &Recipient, ability: Ability) -> String {
    to.routes
        .able(ability)
        .map_or_else(|why| why.to_string(), |_| "its plugin is no longer running".into())
}

fn driver<'a>(to: &'a Recipient, route: &'a Route, policy: &'a Policy) -> Option<Opened<'a>> {
    Some(match route {
        Route::Plugin(pipe) => Box::new(plugin::Plugin::open(to, pipe, policy)?),
        Route::Pane(pane) => Box::new(pane::Pane { to, pane, policy }),
        Route::Socket(path) => Box::new(socket::Socket { to, path }),
        Route::Broker { port, peer } => Box::new(broker::Broker { to, port: *port, peer }),
        Route::Server(address) | Route::Queue(address) => {
            Box::new(engine::Served { to, route, id: &address.id, policy })
        }
    })
}

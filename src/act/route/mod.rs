//! One driver for each kind of route. This is the only place outside `engine` that tells them apart.

mod broker;
mod driver;
mod engine;
mod pane;
mod socket;

pub use driver::{Draft, Driver, Halted, Permit, Unsent};
pub use pane::keyboard::{grace_ends, is_explained};

use crate::model::{Ability, Recipient, Route};
use crate::policy::Policy;

/// The first of the session's routes that has this ability, or why none has.
pub fn open<'a>(
    to: &'a Recipient,
    ability: Ability,
    policy: &'a Policy,
) -> Result<Box<dyn Driver + 'a>, String> {
    Ok(match to.routes.able(ability).map_err(|why| why.to_string())? {
        Route::Pane(pane) => Box::new(pane::Pane { to, pane, policy }),
        Route::Socket(path) => Box::new(socket::Socket { to, path }),
        Route::Broker { port, peer } => Box::new(broker::Broker { to, port: *port, peer }),
        route @ (Route::Server(address) | Route::Queue(address)) => {
            Box::new(engine::Served { to, route, id: &address.id, policy })
        }
    })
}

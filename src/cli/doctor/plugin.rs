//! Whether the plugin is in order where it is installed, and loaded by the sessions there.

use std::sync::Arc;

use itertools::Itertools;

use super::{Finding, ok, warn};
use crate::cli::look::{self, Look};
use crate::cli::{Context, plugin};
use crate::engine::plugin::install::{self, Standing};
use crate::model::text;
use crate::policy::Policy;
use crate::store::Extent;

/// It is never required, so its absence shows only in what a session lacks.
pub fn check(context: &Context, view: &Look, policy: Arc<Policy>) -> Vec<Finding> {
    let configs = look::stored(context, policy, Extent::Common)
        .map(|it| plugin::configs(&it))
        .unwrap_or_default();
    let finding = |config| {
        let dir = text::short_path(config, &context.dirs.home);
        let reachable = view
            .sessions
            .iter()
            .filter(|it| it.account.dir == *config && it.runs.is_none() && !it.ignored);
        let without = reachable
            .filter(|it| it.via.as_deref() != Some("plugin"))
            .map(|it| &it.name)
            .join(", ");
        Some(match (install::standing(config), install::hindrance(config)) {
            (Standing::Missing, _) => return None,
            (_, Some(why)) => warn(why, "change that setting, or run `fleet-atc plugin remove`"),
            (Standing::Outdated, _) => {
                warn(format!("the one in {dir} is out of date"), "run `fleet-atc plugin install`")
            }
            _ if !without.is_empty() => warn(
                format!("it is installed in {dir}, and not loaded by {without}"),
                "type /reload-plugins there; it needs version 2.1.326 or later, without --bare or --safe-mode",
            ),
            _ => ok(format!("installed in {dir}")),
        })
    };
    configs.iter().map(std::path::PathBuf::as_path).filter_map(finding).collect()
}

//! Names the needs that several hosts have at once, so that only one of them rings the phone.

use crate::decide::ceiling::shared;
use crate::decide::recovery::elsewhere;
use crate::model::{Cause, Memory};

pub fn of(memory: &Memory, cause: &Cause) -> Option<String> {
    match cause {
        _ if !memory.hub.is_joined() => None,
        Cause::Ceiling(kind, id) => shared::topic(memory, id, kind.into()),
        Cause::Outage { provider, since, is_exhausted } => {
            let began = elsewhere::began(&memory.hub, provider, *since)?;
            Some(format!("outage {provider} {began} {is_exhausted}"))
        }
        Cause::Overage(dir, _) => {
            let quota =
                memory.quotas.iter().find(|it| it.dir == *dir && !it.overages.is_empty())?;
            let hour = (quota.overages.last()?.1.as_second() + 900) / 3600;
            Some(format!("overage {} {hour}", quota.fingerprint()?))
        }
        // For when the host that told of it is lost in its turn, and another takes the need over.
        Cause::Silence(host, since) => Some(format!("silence {host} {}", since.as_second() / 600)),
        _ => None,
    }
}

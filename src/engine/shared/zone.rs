//! The time zone that a CLI's process lives in, which need not be the daemon's.

use std::path::Path;
use std::sync::LazyLock;

use jiff::tz::TimeZone;

use super::files;

const MACHINES_FILE: &str = "/etc/localtime";

/// From the value of its `TZ`. `None` if that cannot be understood.
pub fn of_cli(variable: Option<&str>, daemons: &TimeZone) -> Option<TimeZone> {
    static IS_OVERRIDDEN: LazyLock<bool> = LazyLock::new(|| std::env::var_os("TZ").is_some());
    static MACHINES: LazyLock<Option<TimeZone>> = LazyLock::new(|| {
        let Ok(data) = files::start(Path::new(MACHINES_FILE), 1 << 20) else {
            return Some(TimeZone::UTC);
        };
        TimeZone::tzif("local", &data).ok()
    });
    match variable.map(|value| value.trim_start_matches(':')) {
        None if !*IS_OVERRIDDEN => Some(daemons.clone()),
        None | Some(MACHINES_FILE) => MACHINES.clone(),
        Some("") => Some(TimeZone::UTC),
        Some(value) => {
            let name = value.rsplit("zoneinfo/").next().unwrap_or(value);
            TimeZone::get(name).or_else(|_| TimeZone::posix(name)).ok()
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zone_is_read_in_each_form_and_never_taken_for_the_daemons() {
        let hours = |value| {
            let zone = of_cli(Some(value), &TimeZone::fixed(jiff::tz::offset(3)))?;
            Some(zone.to_offset(jiff::Timestamp::constant(1_800_000_000, 0)).seconds() / 3600)
        };
        for value in
            ["Asia/Shanghai", ":Asia/Shanghai", "/usr/share/zoneinfo/Asia/Shanghai", "CST-8"]
        {
            assert_eq!(hours(value), Some(8), "{value}");
        }
        assert_eq!((hours(""), hours("Mars/Olympus")), (Some(0), None));
    }
}

//! A stretch of each day, by the local clock: `23:00-07:00`.

use jiff::Timestamp;
use jiff::civil::Time;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use crate::model::when;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct Hours(Time, Time);

impl Hours {
    /// When they end, if `now` is within them.
    pub fn end(self, now: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        let (Hours(from, to), local) = (self, zone.to_datetime(now));
        let (begun, over) = (local.time() >= from, local.time() >= to);
        let day = match (from < to, begun, over) {
            (true, true, false) | (false, _, false) => local.date(),
            (false, true, true) => local.date().tomorrow().ok()?,
            _ => return None,
        };
        zone.to_timestamp(day.to_datetime(to)).ok().filter(|&end| end > now)
    }
}

impl TryFrom<String> for Hours {
    type Error = String;

    fn try_from(written: String) -> Result<Hours, String> {
        let tidy = written.to_lowercase().replace(['–', '—'], "-").replace("to", "-");
        let ends = tidy.split_once('-').and_then(|(a, b)| when::clock(a).zip(when::clock(b)));
        match ends {
            Some((from, to)) if from != to => Ok(Hours(from, to)),
            _ => Err(format!(r#"{written:?} is not a stretch of the day, like "23:00-07:00""#)),
        }
    }
}

impl From<Hours> for String {
    fn from(Hours(from, to): Hours) -> String {
        format!("{}-{}", from.strftime("%H:%M"), to.strftime("%H:%M"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ends_at_the_local_time_even_when_the_clocks_change() {
        let zone = TimeZone::get("Europe/Berlin").unwrap();
        for (hours, now, end) in [
            ("23:00-07:00", "2027-03-27T22:30:00Z", Some("2027-03-28T05:00:00Z")),
            ("11pm to 7AM", "2027-01-04T02:00:00Z", Some("2027-01-04T06:00:00Z")),
            ("23:00 – 07:00", "2027-01-04T06:00:00Z", None),
            ("12:00-14:00", "2027-01-04T11:00:00Z", Some("2027-01-04T13:00:00Z")),
            ("12:00-14:00", "2027-01-04T10:59:00Z", None),
        ] {
            let hours = Hours::try_from(hours.to_owned()).unwrap();
            assert_eq!(hours.end(now.parse().unwrap(), &zone), end.map(|at| at.parse().unwrap()));
        }
        assert!(Hours::try_from("23-7".to_owned()).is_err());
    }
}

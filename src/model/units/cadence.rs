//! When something recurs: at an interval, or by a five-field cron expression in local time.

use std::str::FromStr;

use croner::Cron;
use derive_more::Display;
use jiff::Timestamp;
use jiff::tz::TimeZone;
use serde_with::{DeserializeFromStr, SerializeDisplay};

use crate::model::Span;

#[derive(Clone, Debug, PartialEq, SerializeDisplay, DeserializeFromStr, Display)]
pub enum Cadence {
    Every(Span),
    Cron(String),
}

impl Cadence {
    /// The zone's rules are applied afresh each time, so a change of the clocks is never missed.
    pub fn next(&self, after: Timestamp, zone: &TimeZone) -> Option<Timestamp> {
        match self {
            Cadence::Every(span) => Some(after + *span),
            Cadence::Cron(fields) => {
                let whole = Timestamp::from_second(after.as_second()).ok()?;
                let from = whole.to_zoned_datetime(zone.clone());
                let next = Cron::from_str(fields).ok()?.find_next_occurrence(&from, false).ok()?;
                Some(next.timestamp())
            }
        }
    }
}

impl FromStr for Cadence {
    type Err = String;

    fn from_str(written: &str) -> Result<Cadence, String> {
        let fields: Vec<&str> = written.split_whitespace().collect();
        let cron = Cadence::Cron(fields.join(" "));
        match written.parse::<Span>() {
            Ok(span) if span >= Span::secs(1) => Ok(Cadence::Every(span)),
            _ if fields.len() == 5
                && cron.next(Timestamp::UNIX_EPOCH, &TimeZone::UTC).is_some() =>
            {
                Ok(cron)
            }
            _ => Err(format!(
                r#"{written:?} is no schedule; write an interval of a second or more, like "15m", or five cron fields that can come true, like "30 7 * * 1-5""#
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_time_of_day_comes_once_a_day_when_the_clocks_change() {
        let zone = TimeZone::get("Europe/Berlin").unwrap();
        for (fields, times) in [
            ("0 7 * * *", ["03-27T06:00", "03-28T05:00", "03-29T05:00"]),
            // That night has no 02:30, and one in October has two.
            ("30 2 * * *", ["03-27T01:30", "03-28T01:00", "03-29T00:30"]),
            ("30  2 * * *", ["10-30T00:30", "10-31T00:30", "11-01T01:30"]),
        ] {
            let times = times.map(|time| format!("2027-{time}:00Z").parse::<Timestamp>().unwrap());
            let next = |at| fields.parse::<Cadence>().unwrap().next(at + Span::millis(5), &zone);
            assert_eq!(
                [next(times[0]), next(times[1])],
                [Some(times[1]), Some(times[2])],
                "{fields}"
            );
        }
        for written in ["0s", "15", "* * * *", "0 * * * * *", "61 * * * *", "0 0 30 2 *"] {
            assert!(written.parse::<Cadence>().is_err(), "{written}");
        }
    }
}

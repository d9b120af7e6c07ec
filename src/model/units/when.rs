//! A moment as people write it: `2h`, `07:00`, `7am`, `2027-01-04 07:00` or RFC 3339.

use jiff::civil::{DateTime, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};

use crate::model::Span;

/// Which way a duration or a time of day is counted from now.
#[derive(Clone, Copy, PartialEq)]
pub enum Direction {
    Past,
    Future,
}

pub fn parse(
    text: &str,
    direction: Direction,
    now: Timestamp,
    zone: &TimeZone,
) -> Result<Timestamp, String> {
    let lower = text.trim().to_lowercase();
    let local = |civil: DateTime| zone.to_timestamp(civil).ok();
    let by_duration = || {
        let span: Span = lower.trim_start_matches("in ").trim_end_matches(" ago").parse().ok()?;
        (!lower.contains(':'))
            .then(|| if direction == Direction::Past { now - span } else { now + span })
    };
    let by_clock = || {
        let (day, time) = match lower.split_once(' ') {
            Some(("tomorrow", time)) => (Some(1), time),
            Some(("today", time)) => (Some(0), time),
            Some(("yesterday", time)) => (Some(-1), time),
            Some((date, time)) if let Ok(date) = date.parse::<jiff::civil::Date>() => {
                return local(date.to_datetime(clock(time)?));
            }
            _ => (None, lower.as_str()),
        };
        let (today, time) = (zone.to_datetime(now).date(), clock(time)?);
        let on = |days: i64| local(today.checked_add(days.days()).ok()?.to_datetime(time));
        match (day, direction) {
            (Some(days), _) => on(days),
            (None, Direction::Past) => on(0).filter(|&at| at <= now).or_else(|| on(-1)),
            (None, Direction::Future) => on(0).filter(|&at| at > now).or_else(|| on(1)),
        }
    };
    let by_date = || {
        lower.parse().ok().or_else(|| local(lower.parse().ok().filter(|_| lower.contains('-'))?))
    };
    by_duration().or_else(by_date).or_else(by_clock).ok_or_else(|| {
        format!("{text:?} is not a time; write a duration (2h), a time of day (07:00, 7am) or a date (2027-01-04 07:00)")
    })
}

/// `in 5m`, or `now` for what is due.
pub fn countdown(at: Timestamp, now: Timestamp) -> String {
    if at > now { format!("in {}", Span::between(now, at).rough()) } else { "now".into() }
}

/// A bare `7` could be either half of the day, so it is refused.
pub(super) fn clock(text: &str) -> Option<Time> {
    let text = text.replace([' ', '.'], "");
    let (digits, afternoon) = match (text.strip_suffix("am"), text.strip_suffix("pm")) {
        (Some(digits), _) => (digits, Some(false)),
        (_, Some(digits)) => (digits, Some(true)),
        _ if text == "noon" => ("12:00", None),
        _ if text == "midnight" => ("0:00", None),
        _ => (text.as_str(), None),
    };
    let parts: Vec<i8> = digits.split(':').map(|part| part.parse().ok()).collect::<Option<_>>()?;
    let hour = match afternoon {
        Some(afternoon) if (1..=12).contains(&parts[0]) => parts[0] % 12 + 12 * i8::from(afternoon),
        None if parts.len() > 1 => parts[0],
        _ => return None,
    };
    let part = |index: usize| parts.get(index).copied().unwrap_or(0);
    Time::new(hour, part(1), part(2), 0).ok().filter(|_| parts.len() <= 3)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// It is 23:00 in Berlin, on the night that the clocks go forward.
    fn read(text: &str, direction: Direction) -> Result<String, String> {
        let (now, zone) =
            ("2027-03-27T22:00:00Z".parse().unwrap(), TimeZone::get("Europe/Berlin").unwrap());
        parse(text, direction, now, &zone).map(|at| at.to_string())
    }

    #[test]
    fn every_way_to_write_the_next_morning_means_the_same() {
        for text in [
            "7h",
            "in 7 hours",
            "07:00",
            "7:00",
            "7am",
            " 7 A.M. ",
            "7:00AM",
            "tomorrow 7am",
            "2027-03-28 07:00",
            "2027-03-28 7am",
            "2027-03-28T07:00",
            "2027-03-28T05:00:00Z",
            "2027-03-28T07:00:00+02:00",
        ] {
            assert_eq!(
                read(text, Direction::Future).as_deref(),
                Ok("2027-03-28T05:00:00Z"),
                "{text}"
            );
        }
    }

    #[test]
    fn a_time_of_day_is_the_nearest_in_the_right_direction() {
        assert_eq!(read("11:30pm", Direction::Future).as_deref(), Ok("2027-03-27T22:30:00Z"));
        assert_eq!(read("12am", Direction::Future).as_deref(), Ok("2027-03-27T23:00:00Z"));
        assert_eq!(read("23:30", Direction::Past).as_deref(), Ok("2027-03-26T22:30:00Z"));
        assert_eq!(read("8h", Direction::Past).as_deref(), Ok("2027-03-27T14:00:00Z"));
    }

    #[test]
    fn refuses_what_could_mean_two_things_or_nothing() {
        for text in ["7", "0700", "25:00", "13pm", "01/02/2027", "soon", "", "1:2:3:4"] {
            assert!(read(text, Direction::Future).is_err(), "{text}");
        }
    }
}

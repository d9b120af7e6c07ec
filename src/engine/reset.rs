//! Turns "resets 3pm (Europe/Dublin)" and its kin into an instant, by the calendar of the named
//! zone and counting from the time of the error.

use std::sync::LazyLock;

use jiff::civil::{Date, Time};
use jiff::tz::TimeZone;
use jiff::{Timestamp, ToSpan};
use regex::{Captures, Regex};

use crate::model::Span;

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
/// A time that passed this recently is a reset that is late, and not tomorrow's.
const JUST_PASSED: Span = Span::mins(10);

static WORDING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"(?xi-u)
        \|(?<epoch>\d{10})\b
      | (?:resets?|try\ again)\ (?:in|after)\ (?<wait>(?:\d+\ ?[dhms][a-z]*,?\ ?)+)
      | (?:resets?|automatically|regain\ access|try\ again)\ (?:(?:at|on)\ )?
        (?:(?<relative>today|tomorrow)[\ ,]+)?
        (?:(?<weekday>mon|tue|wed|thu|fri|sat|sun)[a-z]*[\ ,]+)?
        (?:(?<date>\d{4}-\d\d-\d\d)[\ ,]+
          | (?<month>[a-z]{3})[a-z]*\ (?<day>\d\d?)(?:st|nd|rd|th)?[\ ,]+(?:(?<year>\d{4})[\ ,]+)?)?
        (?:at\ )?(?<hour>\d\d?)(?::(?<minute>\d\d))?\ ?(?<half>am|pm)?
        \ ?(?:\((?<zone>[a-z][a-z0-9_/+-]*)\)|(?<utc>utc|gmt))?";
    Regex::new(pattern).expect("the pattern is valid")
});

/// `local` is the zone that a text without one is in.
pub fn resolve(text: &str, at: Timestamp, local: &TimeZone) -> Option<Timestamp> {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    WORDING.captures_iter(&text).find_map(|found| instant(&found, at, local))
}

fn instant(found: &Captures, at: Timestamp, local: &TimeZone) -> Option<Timestamp> {
    if let Some(epoch) = found.name("epoch") {
        return Timestamp::from_second(epoch.as_str().parse().ok()?).ok();
    }
    if let Some(wait) = found.name("wait") {
        return Some(at + wait.as_str().trim_end_matches([' ', ',']).parse::<Span>().ok()?);
    }
    let zone = match (found.name("zone"), found.name("utc")) {
        (Some(name), _) => TimeZone::get(name.as_str()).ok()?,
        (None, Some(_)) => TimeZone::UTC,
        (None, None) => local.clone(),
    };
    let time = time(found)?;
    let today = at.to_zoned_datetime(zone.clone()).date();
    // Of two readings around a change of the clocks, the later cannot be too early.
    let mut candidates = (dates(found, today)?.into_iter())
        .filter_map(|date| zone.to_ambiguous_timestamp(date.to_datetime(time)).later().ok());
    let reset = candidates.find(|&reset| reset >= at - JUST_PASSED)?;
    // The text leaves out the seconds.
    let this_minute = reset <= at && at < reset + Span::mins(1);
    Some(if this_minute { reset + Span::mins(1) } else { reset })
}

fn number(found: &Captures, name: &str) -> Option<i8> {
    found.name(name)?.as_str().parse().ok()
}

fn word(found: &Captures, name: &str) -> Option<String> {
    Some(found.name(name)?.as_str().to_lowercase())
}

fn time(found: &Captures) -> Option<Time> {
    let (hour, minute) = (number(found, "hour")?, number(found, "minute"));
    let hour = match word(found, "half").as_deref() {
        Some(_) if !(1..=12).contains(&hour) => return None,
        Some("am") => hour % 12,
        Some(_) => hour % 12 + 12,
        None => minute.and(Some(hour))?,
    };
    Time::new(hour, minute.unwrap_or(0), 0, 0).ok()
}

/// The days that the text could mean, earliest first.
fn dates(found: &Captures, today: Date) -> Option<Vec<Date>> {
    if let Some(date) = word(found, "date") {
        return Some(vec![date.parse().ok()?]);
    }
    let month = match word(found, "month") {
        Some(name) => Some(MONTHS.iter().position(|month| *month == name)? as i8 + 1),
        None => None,
    };
    if let (Some(year), Some(month)) = (word(found, "year"), month) {
        return Some(vec![Date::new(year.parse().ok()?, month, number(found, "day")?).ok()?]);
    }
    let (weekday, tomorrow) =
        (word(found, "weekday"), word(found, "relative").is_some_and(|w| w == "tomorrow"));
    let fits = |date: &Date| {
        let name = WEEKDAYS[date.weekday().to_monday_zero_offset() as usize];
        month.is_none_or(|month| (date.month(), Some(date.day())) == (month, number(found, "day")))
            && weekday.as_ref().is_none_or(|weekday| weekday == name)
            && (!tomorrow || *date > today)
    };
    // No limit lasts over two months, so a date beyond that has just passed.
    Some(today.yesterday().ok()?.series(1.day()).take(64).filter(fits).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(text: &str, at: &str) -> Option<String> {
        let local = TimeZone::get("America/New_York").unwrap();
        resolve(text, at.parse().unwrap(), &local).map(|reset| reset.to_string())
    }

    #[test]
    fn resolves_every_known_wording() {
        // A Wednesday.
        let at = "2026-07-29T12:00:00Z";
        for (text, reset) in [
            ("You've hit your limit · resets 3pm (Europe/Dublin)", "2026-07-29T14:00:00Z"),
            ("You've hit your limit · resets 10pm", "2026-07-30T02:00:00Z"),
            ("resets 12:10am (Europe/Dublin)", "2026-07-29T23:10:00Z"),
            ("resets 12pm (UTC)", "2026-07-29T12:01:00Z"),
            ("resets 11:55am (UTC)", "2026-07-29T11:55:00Z"),
            ("resets 11am (UTC)", "2026-07-30T11:00:00Z"),
            ("resets 9:20pm\n     (UTC)", "2026-07-29T21:20:00Z"),
            ("resets 3:45\u{202f}PM", "2026-07-29T19:45:00Z"),
            ("resets 18:30 (Asia/Tokyo)", "2026-07-30T09:30:00Z"),
            ("resets 11pm (Australia/Brisbane)", "2026-07-29T13:00:00Z"),
            ("weekly limit · resets Mon 12:00am", "2026-08-03T04:00:00Z"),
            ("resets Wed 7am", "2026-08-05T11:00:00Z"),
            ("resets tomorrow at 11pm (UTC)", "2026-07-30T23:00:00Z"),
            ("resets Aug 3, 7am (Europe/Zurich)", "2026-08-03T05:00:00Z"),
            ("resets Aug 21 at 3pm (Australia/Brisbane)", "2026-08-21T05:00:00Z"),
            ("resets Jan 3, 2027, 6:10pm (UTC)", "2027-01-03T18:10:00Z"),
            ("Your limit will reset at 1pm (Etc/GMT+5).", "2026-07-29T18:00:00Z"),
            ("Claude usage limit reached. Resets at 2pm", "2026-07-29T18:00:00Z"),
            ("Claude AI usage limit reached|1749924000", "2025-06-14T18:00:00Z"),
            ("resets 11:30am (Asia/Colombo)", "2026-07-30T06:00:00Z"),
            ("You will regain access on 2026-08-01 at 00:00 UTC.", "2026-08-01T00:00:00Z"),
            ("Continuing automatically at 3:45pm · Esc to cancel", "2026-07-29T19:45:00Z"),
            ("resets in 2h 30m", "2026-07-29T14:30:00Z"),
            ("Try again at 3:40\n PM.", "2026-07-29T19:40:00Z"),
            ("or try again at Sep 13th, 2026 2:23 PM.", "2026-09-13T18:23:00Z"),
            ("or try again in 4 days 20 hours 9 minutes.", "2026-08-03T08:09:00Z"),
            ("Please try again in 51 hours", "2026-07-31T15:00:00Z"),
            ("your limit to reset on August 20, 2026 at 2:00 AM", "2026-08-20T06:00:00Z"),
            ("Your quota will reset after 19h14m47s.", "2026-07-30T07:14:47Z"),
        ] {
            assert_eq!(resolved(text, at).as_deref(), Some(reset), "{text}");
        }
    }

    #[test]
    fn follows_the_calendar_across_clock_changes_and_new_year() {
        for (text, at, reset) in [
            ("resets 9am (Europe/Berlin)", "2026-03-28T20:00:00Z", "2026-03-29T07:00:00Z"),
            ("resets 2:30am (Europe/Berlin)", "2026-10-24T20:00:00Z", "2026-10-25T01:30:00Z"),
            ("resets Jan 2, 9am (UTC)", "2026-12-31T20:00:00Z", "2027-01-02T09:00:00Z"),
        ] {
            assert_eq!(resolved(text, at).as_deref(), Some(reset), "{text}");
        }
    }

    #[test]
    fn guesses_nothing() {
        for text in [
            "resets soon",
            "Try again later.",
            "resets 3pm (Mars/Olympus)",
            "resets 27pm",
            "resets 5",
            "resets Jul 20, 9am",
        ] {
            assert_eq!(resolved(text, "2026-07-29T12:00:00Z"), None, "{text}");
        }
    }
}

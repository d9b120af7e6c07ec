//! Turns "resets 3pm (Europe/Dublin)" and its kin into an instant, by the calendar of the named
//! zone and counting from the time of the error.

use std::sync::LazyLock;

use jiff::civil::{Date, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{Timestamp, ToSpan};
use regex::{Captures, Regex};

use crate::model::{Span, Unzoned};

const MONTHS: [&str; 12] =
    ["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"];
const WEEKDAYS: [&str; 7] = ["mon", "tue", "wed", "thu", "fri", "sat", "sun"];
/// With their hours east of Greenwich. Those that stand for several zones, like CST, are left out.
const ABBREVIATIONS: [(&str, i8); 13] = [
    ("z", 0),
    ("utc", 0),
    ("gmt", 0),
    ("pst", -8),
    ("pdt", -7),
    ("est", -5),
    ("edt", -4),
    ("cet", 1),
    ("cest", 2),
    ("hkt", 8),
    ("sgt", 8),
    ("jst", 9),
    ("kst", 9),
];
/// The Chinese for the words that `WORDING` knows, and a zone that is written out.
const GLOSSARY: [(&str, &str); 12] = [
    ("将在", " resets at "),
    ("将于", " resets at "),
    ("重置时间", " resets at "),
    ("北京时间", "UTC+8"),
    ("Beijing time", "UTC+8"),
    ("Beijing Time", "UTC+8"),
    ("年", "-"),
    ("月", "-"),
    ("日", " "),
    ("（", " ("),
    ("）", ") "),
    ("：", ":"),
];
/// A time that passed this recently is a reset that is late, and not tomorrow's.
const JUST_PASSED: Span = Span::mins(10);
/// No limit lasts longer.
const LONGEST: Span = Span::hours(366 * 24);

static WORDING: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r#"(?xi-u)
        (?:\||resets?[_\ ]?at["':=\ ]+)(?<epoch>\d{10})(?:\d{3})?\b
      | (?:resets?|refresh(?:e[sd])?|try\ again|retry|wait)\ (?:(?:in|after|for)\ )?(?:~|about\ )?
        (?<wait>(?:\d+(?:\.\d+)?\ ?(?:ms|d(?:ays?)?|h(?:ou)?r?s?|m(?:in(?:ute)?s?)?|s(?:ec(?:ond)?s?)?)
          (?:,?\ (?:and\ )?)?)+)(?:\b|$)
      | (?:resets?|refresh(?:e[sd])?|renews?|starts|automatically|regain\ access|try\ again|retry|until)
        (?:[_\ ]?(?:at|on|after|time))?["':=\ ]+
        (?:(?<relative>today|tomorrow)[\ ,]+)?
        (?:(?<weekday>mon|tue|wed|thu|fri|sat|sun)[a-z]*[\ ,]+)?
        (?:(?:(?<full_year>\d{4})[-/])?(?<month_number>\d\d?)[-/](?<day_number>\d\d?)(?:T|[\ ,]+)
          | (?<month>[a-z]{3})[a-z]*\ (?<day>\d\d?)(?:st|nd|rd|th)?[\ ,]+(?:(?<year>\d{4})[\ ,]+)?
          | (?<day_first>\d\d?)\ (?<month_second>[a-z]{3})[a-z]*\ (?<year_last>\d{4})[\ ,]+)?
        (?:at\ )?(?<hour>\d\d?)(?::(?<minute>\d\d)(?::(?<second>\d\d)(?:\.\d+)?)?)?\ ?(?<half>am|pm)?
        \ ?\(?(?:(?:utc|gmt)?\ ?(?<sign>[+-])(?<hours>\d\d?)(?::?(?<minutes>\d\d))?\b
          | (?<zone>[a-z][a-z0-9_/+-]*))?(?<close>\))?"#;
    Regex::new(pattern).expect("the pattern is valid")
});

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Reset {
    At(Timestamp),
    Unzoned(Unzoned),
}

impl Reset {
    pub fn instant(self) -> Option<Timestamp> {
        if let Reset::At(at) = self { Some(at) } else { None }
    }

    pub fn unzoned(self) -> Option<Unzoned> {
        if let Reset::Unzoned(time) = self { Some(time) } else { None }
    }

    /// It is further off than a throttle would last.
    pub fn is_distant(self, now: Timestamp) -> bool {
        self.latest() > now + Span::mins(10)
    }

    pub fn latest(self) -> Timestamp {
        match self {
            Reset::At(at) => at,
            Reset::Unzoned(time) => time.latest(),
        }
    }
}

/// `local` is the zone of whoever wrote the text, if that is known. A server's never is.
pub fn resolve(text: &str, at: Timestamp, local: Option<&TimeZone>) -> Option<Reset> {
    let text = GLOSSARY.iter().fold(text.to_owned(), |text, (from, to)| text.replace(from, to));
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let resets = WORDING.captures_iter(&text).filter_map(|found| reset(&found, at, local));
    // "Retry in 5 seconds" can stand beside the end of the limit. Of two real ends the first is
    // taken, since to be early costs one resume and to be late costs hours.
    let resets = resets.filter(|reset| reset.latest() <= at + LONGEST);
    resets.min_by_key(|reset| (!reset.is_distant(at), reset.latest()))
}

fn reset(found: &Captures, at: Timestamp, local: Option<&TimeZone>) -> Option<Reset> {
    if let Some(epoch) = found.name("epoch") {
        return Timestamp::from_second(epoch.as_str().parse().ok()?).ok().map(Reset::At);
    }
    if let Some(wait) = word(found, "wait") {
        let wait = wait.replace(" and", "").trim_end_matches([' ', ',']).parse::<Span>().ok()?;
        return Some(Reset::At(at + wait));
    }
    let time = time(found)?;
    let readings = |zone: TimeZone, is_own: bool| {
        let today = at.to_zoned_datetime(zone.clone()).date();
        // Whose tomorrow it is depends on the zone.
        let tomorrow = is_own && word(found, "relative").is_some_and(|it| it == "tomorrow");
        let dates = dates(found, today).into_iter().flatten();
        // Of two readings around a change of the clocks, the later cannot be too early.
        (dates.filter(move |date| !tomorrow || *date > today)).filter_map(move |date| {
            zone.to_ambiguous_timestamp(date.to_datetime(time)).later().ok()
        })
    };
    let Some(zone) = zone(found, local) else {
        let near = readings(TimeZone::UTC, false).filter(|reading| *reading <= at + LONGEST);
        return near.map(Unzoned::from_utc).find(|it| it.latest() > at).map(Reset::Unzoned);
    };
    let reset = readings(zone, true).find(|&reset| reset >= at - JUST_PASSED)?;
    // The text leaves out the seconds.
    let this_minute = found.name("second").is_none() && reset <= at && at < reset + Span::mins(1);
    Some(Reset::At(if this_minute { reset + Span::mins(1) } else { reset }))
}

fn zone(found: &Captures, local: Option<&TimeZone>) -> Option<TimeZone> {
    let fixed = |minutes: i32| Offset::from_seconds(minutes * 60).ok().map(TimeZone::fixed);
    if let Some(sign) = found.name("sign") {
        let part = |name| number(found, name).map_or(0, i32::from);
        let minutes = part("hours") * 60 + part("minutes");
        return fixed(if sign.as_str() == "-" { -minutes } else { minutes });
    }
    let name = word(found, "zone").unwrap_or_default();
    match ABBREVIATIONS.iter().find(|(known, _)| *known == name) {
        Some(&(_, hours)) => fixed(i32::from(hours) * 60),
        None if name.contains('/') => TimeZone::get(&name).ok(),
        // Any other word that follows the time is part of the sentence.
        None if found.name("close").is_none() => local.cloned(),
        None => TimeZone::get(&name).ok().or(local.filter(|_| name.is_empty()).cloned()),
    }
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
    Time::new(hour, minute.unwrap_or(0), number(found, "second").unwrap_or(0), 0).ok()
}

/// The days that the text could mean, earliest first.
fn dates(found: &Captures, today: Date) -> Option<Vec<Date>> {
    let month = match word(found, "month").or(word(found, "month_second")) {
        Some(name) => Some(MONTHS.iter().position(|month| *month == name)? as i8 + 1),
        None => number(found, "month_number"),
    };
    let day = ["day", "day_number", "day_first"].iter().find_map(|name| number(found, name));
    let year = ["year", "full_year", "year_last"].iter().find_map(|name| word(found, name));
    if let (Some(year), Some(month)) = (year, month) {
        return Some(vec![Date::new(year.parse().ok()?, month, day?).ok()?]);
    }
    let weekday = word(found, "weekday");
    let fits = |date: &Date| {
        let name = WEEKDAYS[date.weekday().to_monday_zero_offset() as usize];
        month.is_none_or(|month| (date.month(), Some(date.day())) == (month, day))
            && weekday.as_ref().is_none_or(|weekday| weekday == name)
    };
    // No limit lasts over two months, so a date beyond that has just passed.
    Some(today.yesterday().ok()?.series(1.day()).take(64).filter(fits).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(text: &str, at: &str) -> Option<String> {
        let local = TimeZone::get("America/New_York").unwrap();
        Some(resolve(text, at.parse().unwrap(), Some(&local))?.instant()?.to_string())
    }

    /// As a server's words, at noon on a Wednesday.
    fn relayed(text: &str) -> Option<Reset> {
        resolve(text, "2026-07-29T12:00:00Z".parse().unwrap(), None)
    }

    #[test]
    fn a_servers_time_is_an_instant_if_it_names_its_zone() {
        for (text, reset) in [
            ("(0/0 used), resets at 2026-07-29T15:00:00Z (2056)", "2026-07-29T15:00:00Z"),
            ("resets at 2026-07-29T23:00:00+08:00 (2056)", "2026-07-29T15:00:00Z"),
            ("It will reset at 2026-07-29 23:31:36 +0800 CST.", "2026-07-29T15:31:36Z"),
            ("resets at 23:00 (UTC+8)", "2026-07-29T15:00:00Z"),
            ("resets at 9pm GMT+5:30", "2026-07-29T15:30:00Z"),
            ("resets at 10:00 UTC-5", "2026-07-29T15:00:00Z"),
            ("Access resets at 3:40 PM PDT.", "2026-07-29T22:40:00Z"),
            ("The quota will reset at 08-02 07:15:00 UTC.", "2026-08-02T07:15:00Z"),
            ("额度将于 2026年7月29日 23:00（北京时间）恢复", "2026-07-29T15:00:00Z"),
            (r#"{"reset_at":"2026-07-30T00:00:00.000Z"}"#, "2026-07-30T00:00:00Z"),
            (r#"{"resets_at":1785340800}"#, "2026-07-29T16:00:00Z"),
            ("Please retry after 86400 seconds. Please go", "2026-07-30T12:00:00Z"),
            ("Your next period starts on 3 Aug 2026 at 14:44 UTC.", "2026-08-03T14:44:00Z"),
            ("Suggested retry after 7200s.", "2026-07-29T14:00:00Z"),
            ("Please try again in 1h2m3.5s.", "2026-07-29T13:02:03.5Z"),
            ("Please wait 3600 seconds before retrying.", "2026-07-29T13:00:00Z"),
            ("Resets in 2hr 15min.", "2026-07-29T14:15:00Z"),
            ("Refreshes in 6 days and 18 hours", "2026-08-05T06:00:00Z"),
            ("Retry in 5s. The limit resets in 3 hours.", "2026-07-29T15:00:00Z"),
        ] {
            assert_eq!(relayed(text), Some(Reset::At(reset.parse().unwrap())), "{text}");
        }
    }

    #[test]
    fn a_servers_time_with_no_zone_is_only_a_reading_of_some_clock() {
        for (text, reading) in [
            ("Your limit will reset at 2026-07-29 22:31:36", "2026-07-29T22:31:36Z"),
            ("[will reset at 2026-08-04 06:31:36][2026072920]", "2026-08-04T06:31:36Z"),
            ("您的限额将在 2026-07-29 22:31:36 重置。", "2026-07-29T22:31:36Z"),
            ("resets at 2026/07/29 22:00 CST", "2026-07-29T22:00:00Z"),
            // It is still to come in America.
            ("will reset at 2026-07-29 06:00:00, url: http://a/b", "2026-07-29T06:00:00Z"),
            ("Try again at 3:40 PM.", "2026-07-29T15:40:00Z"),
            ("resets tomorrow at 1am", "2026-07-29T01:00:00Z"),
            ("resets 3pm (Mars/Olympus)", "2026-07-29T15:00:00Z"),
        ] {
            let reading = Unzoned::from_utc(reading.parse().unwrap());
            assert_eq!(relayed(text), Some(Reset::Unzoned(reading)), "{text}");
        }
        assert_eq!(relayed("will reset at 2026-07-28 23:00:00"), None);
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
            "retry after 3 more steps",
            "resets in 2 months",
            "resets Jul 20, 9am",
        ] {
            assert_eq!(resolved(text, "2026-07-29T12:00:00Z"), None, "{text}");
        }
    }
}

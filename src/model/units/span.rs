//! A length of time as people write it: `90s`, `1h30m`, `2 days`.

use std::fmt;
use std::ops::{Add, Sub};
use std::str::FromStr;

use jiff::{SignedDuration, SpanRelativeTo, Timestamp};
use serde::{Deserialize, Deserializer, de};
use serde_with::SerializeDisplay;

/// Between zero and a year, so that adding one to a present-day instant cannot overflow.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay)]
pub struct Span(SignedDuration);

impl Span {
    pub const ZERO: Span = Span::secs(0);
    const LONGEST: Span = Span::hours(366 * 24);

    pub const fn millis(millis: i64) -> Span {
        Span(SignedDuration::from_millis(millis))
    }

    pub const fn secs(secs: i64) -> Span {
        Span(SignedDuration::from_secs(secs))
    }

    pub const fn mins(mins: i64) -> Span {
        Span::secs(mins * 60)
    }

    pub const fn hours(hours: i64) -> Span {
        Span::mins(hours * 60)
    }

    /// Zero if `to` is the earlier.
    pub fn between(from: Timestamp, to: Timestamp) -> Span {
        Span(to.duration_since(from)).clamp(Span::ZERO, Span::LONGEST)
    }

    pub fn times(self, factor: f64) -> Span {
        Span(self.0.mul_f64(factor))
    }

    /// How many whole steps fit in it.
    pub fn steps(self, step: Span) -> usize {
        self.0.as_nanos().checked_div(step.0.as_nanos()).unwrap_or(0) as usize
    }

    pub fn std(self) -> std::time::Duration {
        self.0.unsigned_abs()
    }

    /// At most two units, for reading at a glance.
    pub fn rough(self) -> String {
        match self.0.as_secs() {
            secs @ ..60 => format!("{secs}s"),
            secs @ ..3600 => format!("{}m", secs / 60),
            secs @ ..86400 => format!("{}h{:02}m", secs / 3600, secs / 60 % 60),
            secs => format!("{}d{}h", secs / 86400, secs / 3600 % 24),
        }
    }
}

impl FromStr for Span {
    type Err = String;

    fn from_str(text: &str) -> Result<Span, String> {
        let tidy = text.trim().to_lowercase();
        if tidy == "0" {
            return Ok(Span::ZERO);
        }
        let length = tidy
            .parse::<jiff::Span>()
            .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
            .map(Span)
            .map_err(|_| {
                format!(r#"{text:?} is not a duration; write a number and a unit, like "10s", "5m" or "1h30m""#)
            })?;
        if !(Span::ZERO..=Span::LONGEST).contains(&length) {
            return Err(format!(
                r#"{text:?} is out of range; write a duration from "0s" to "366d""#
            ));
        }
        Ok(length)
    }
}

impl<'de> Deserialize<'de> for Span {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Span, D::Error> {
        struct Text;

        impl de::Visitor<'_> for Text {
            type Value = Span;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str(r#"a duration with its unit, in quotes, like "10s" or "5m""#)
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Span, E> {
                text.parse().map_err(E::custom)
            }
        }

        deserializer.deserialize_str(Text)
    }
}

impl fmt::Display for Span {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{:#}", self.0).replace(' ', ""))
    }
}

impl Add<Span> for Timestamp {
    type Output = Timestamp;

    fn add(self, span: Span) -> Timestamp {
        self.checked_add(span.0).unwrap_or(Timestamp::MAX)
    }
}

impl Sub<Span> for Timestamp {
    type Output = Timestamp;

    fn sub(self, span: Span) -> Timestamp {
        self.checked_sub(span.0).unwrap_or(Timestamp::MIN)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_durations_as_people_write_them() {
        for text in ["1h30m", "1h 30m", "90m", " 90 MIN ", "1.5h", "1 hour, 30 minutes", "5400s"] {
            assert_eq!(text.parse(), Ok(Span::mins(90)), "{text}");
        }
        assert_eq!("2d".parse(), Ok(Span::hours(48)));
        assert_eq!("0s".parse(), Ok(Span::ZERO));
        assert_eq!(Span::mins(90).to_string(), "1h30m");
    }

    #[test]
    fn refuses_what_is_no_duration() {
        for text in ["10", "soon", "", "-5m", "5m ago", "1mo", "400d", "99999999999999999999h"] {
            assert!(text.parse::<Span>().is_err(), "{text}");
        }
    }
}

//! The share of a subscription's window that is to be left unused, as people write it.

use std::str::FromStr;

use derive_more::Display;
use rust_decimal::Decimal;
use serde::Deserialize;
use serde_with::SerializeDisplay;

use super::float;

/// In percent.
#[derive(Clone, Copy, Debug, Display, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay)]
#[display("{}%", _0.normalize())]
pub struct Reserve(Decimal);

impl Reserve {
    /// What stops work just short of paid usage.
    pub const LEAST: Reserve = Reserve(Decimal::TWO);

    /// The percentage of a window that may be used.
    pub fn usable(self) -> f64 {
        float(Decimal::ONE_HUNDRED - self.0)
    }

    pub fn is_nothing(self) -> bool {
        self.0.is_zero()
    }
}

/// The number, if it is followed by a word for percent.
pub(super) fn before_percent(text: &str) -> Option<String> {
    let squeezed = super::text::squeezed(text).to_lowercase();
    let number = ["%", "％", "percent", "pct"].iter().find_map(|it| squeezed.strip_suffix(it));
    number.map(String::from)
}

impl FromStr for Reserve {
    type Err = String;

    fn from_str(text: &str) -> Result<Reserve, String> {
        let signed = before_percent(text);
        let number = signed.as_deref().unwrap_or(text.trim()).parse::<Decimal>().ok();
        match number.filter(|it| (Decimal::ZERO..Decimal::ONE_HUNDRED).contains(it)) {
            Some(share) if signed.is_none() && !share.is_zero() && share < Decimal::ONE => {
                let meant = Reserve(share * Decimal::ONE_HUNDRED);
                Err(format!(r#"{text:?} could mean two things; write "{meant}" or "{share}%""#))
            }
            Some(percent) => Ok(Reserve(percent)),
            None => Err(format!(
                r#"{text:?} is not a reserve; write the share to leave unused, under 100%, like "20%""#
            )),
        }
    }
}

impl<'de> Deserialize<'de> for Reserve {
    fn deserialize<D: serde::Deserializer<'de>>(from: D) -> Result<Reserve, D::Error> {
        let written = serde_json::Value::deserialize(from)?;
        let text = written.as_str().map_or(written.to_string(), String::from);
        text.parse().map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_share_as_people_write_it_and_says_how_to_write_any_other() {
        for text in ["20", "20%", " 20 % ", "20 percent", "20 Per Cent", "20.0%", "20\u{a0}%"] {
            assert_eq!(text.parse::<Reserve>().unwrap().to_string(), "20%", "{text}");
        }
        assert_eq!("0.5%".parse::<Reserve>().unwrap().usable(), 99.5);
        for text in ["0.2", ".2", "120%", "100", "-5", "", "%", "a fifth", "20 USD", "2 0"] {
            assert!(text.parse::<Reserve>().unwrap_err().contains(r#""20%""#), "{text}");
        }
    }
}

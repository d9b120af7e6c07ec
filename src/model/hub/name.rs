//! The name of a host, and ids that say which host they are from.

use std::fmt;
use std::str::FromStr;

use arrayvec::ArrayString;
use serde_with::{DeserializeFromStr, SerializeDisplay};

/// It is safe as a part of a file's name, of a NATS subject and of `api@dev`.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    derive_more::Display,
    SerializeDisplay,
    DeserializeFromStr,
)]
pub struct HostName(ArrayString<{ HostName::LONGEST }>);

impl HostName {
    const LONGEST: usize = 32;

    fn is_plain(c: char) -> bool {
        c.is_ascii_alphanumeric() || "-_".contains(c)
    }

    /// The nearest to a machine's own name: `Ada's-MacBook.local` gives `adas-macbook`.
    pub fn of_machine(name: &str) -> HostName {
        let label = name.split('.').next().unwrap_or_default().chars();
        let plain = String::from_iter(label.filter(|&c| Self::is_plain(c)).take(Self::LONGEST));
        plain.parse().unwrap_or_default()
    }

    /// `dev-2`, for a second machine that calls itself `dev`.
    pub fn numbered(self, number: usize) -> HostName {
        let suffix = format!("-{number}");
        let stem = &self.0[..self.0.len().min(Self::LONGEST - suffix.len())];
        format!("{stem}{suffix}").parse().unwrap_or(self)
    }

    /// `api@dev` is `api` on `dev`, if a host could have that name.
    pub fn split(written: &str) -> Option<(&str, HostName)> {
        let (name, host) = written.trim().rsplit_once('@')?;
        Some((name.trim_end(), host.parse().ok()?))
    }
}

impl Default for HostName {
    fn default() -> HostName {
        HostName(ArrayString::from("localhost").unwrap_or_default())
    }
}

impl FromStr for HostName {
    type Err = String;

    fn from_str(written: &str) -> Result<HostName, String> {
        let name = ArrayString::from(&written.trim().to_ascii_lowercase()).ok();
        let name = name.filter(|it| !it.is_empty() && it.chars().all(Self::is_plain));
        name.map(HostName).ok_or_else(|| {
            format!("a host's name is up to {} letters, digits, - and _", Self::LONGEST)
        })
    }
}

/// Whether this address, with or without a port, means another thing on every machine.
pub fn is_loopback(address: &str) -> bool {
    let host =
        address.rsplit_once(':').filter(|_| !address.ends_with(']')).map_or(address, |it| it.0);
    let ip = host.trim_matches(['[', ']']).parse::<std::net::IpAddr>();
    host.eq_ignore_ascii_case("localhost")
        || ip.is_ok_and(|ip| ip.is_loopback() || ip.is_unspecified())
}

/// `s3` or `k7` on this host, and `s3@dev` or `k7@dev` on another.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    SerializeDisplay,
    DeserializeFromStr,
)]
pub struct OnHost<T> {
    pub host: Option<HostName>,
    pub id: T,
}

impl<T> From<T> for OnHost<T> {
    fn from(id: T) -> OnHost<T> {
        OnHost { host: None, id }
    }
}

impl<T: fmt::Display> fmt::Display for OnHost<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.id.fmt(f)?;
        self.host.map_or(Ok(()), |host| write!(f, "@{host}"))
    }
}

impl<T: TryFrom<String, Error = String>> FromStr for OnHost<T> {
    type Err = String;

    fn from_str(written: &str) -> Result<OnHost<T>, String> {
        let (id, host) = HostName::split(written).unzip();
        Ok(OnHost { host, id: id.unwrap_or(written).trim().to_lowercase().try_into()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::NeedId;

    #[test]
    fn any_machine_has_a_name_that_is_safe_everywhere() {
        let long = "x".repeat(64);
        for (machine, name) in [
            ("Ada's-MacBook.local", "adas-macbook"),
            ("ip-10-0-0-7.ec2.internal", "ip-10-0-0-7"),
            ("../*>", "localhost"),
            (&long, &long[..32]),
        ] {
            assert_eq!(HostName::of_machine(machine).to_string(), name);
        }
        assert_eq!(
            HostName::of_machine(&long).numbered(12).to_string(),
            long[..29].to_owned() + "-12"
        );
    }

    #[test]
    fn an_id_is_read_in_any_case_and_spacing() {
        let read = |text: &str| text.parse::<OnHost<NeedId>>().map(|it| it.to_string());
        assert_eq!(read(" K7 @ Dev "), Ok("k7@dev".into()));
        assert_eq!(read("k7"), Ok("k7".into()));
        assert!(read("k7@").is_err() && read("k7@a.b").is_err());
    }
}

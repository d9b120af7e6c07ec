//! The address in the `[hub]` section.

use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};
use url::Url;

/// One server, several of one cluster with commas between, or an `ssh://` host that runs one on its
/// loopback.
#[derive(Clone, Debug, PartialEq, SerializeDisplay, DeserializeFromStr)]
pub struct HubUrl(Vec<Url>);

impl HubUrl {
    pub const USUAL_PORT: u16 = 4222;

    pub fn servers(&self) -> &[Url] {
        &self.0
    }

    /// The host to log in to, and the hub's port on it.
    pub fn ssh(&self) -> Option<(&Url, u16)> {
        let url = self.0.first().filter(|url| url.scheme() == "ssh")?;
        Some((url, hub_port(url)?))
    }

    pub fn is_loopback(&self) -> bool {
        let is_here = |url: &Url| crate::model::is_loopback(url.host_str().unwrap_or_default());
        self.ssh().is_none() && self.0.iter().all(is_here)
    }

    /// Whether what is sent to it could cross a network in the clear.
    pub fn may_be_plain(&self) -> bool {
        !self.is_loopback() && self.0.iter().any(|url| url.scheme() == "nats")
    }
}

/// `ssh://dev/4333` is port 4333 on the loopback of `dev`.
fn hub_port(url: &Url) -> Option<u16> {
    match url.path().trim_matches('/') {
        "" => Some(HubUrl::USUAL_PORT),
        port => port.parse().ok(),
    }
}

fn one(written: &str) -> Result<Url, &'static str> {
    let url = Url::parse(written.trim()).ok();
    let url = url.filter(|it| ["nats", "tls", "ssh"].contains(&it.scheme()) && it.has_host());
    let url =
        url.ok_or("this is not a hub's address; write nats://HOST, tls://HOST or ssh://USER@HOST")?;
    let is_ssh = url.scheme() == "ssh";
    let is_option = |word: &str| word.starts_with('-');
    if url.password().is_some() || (!is_ssh && !url.username().is_empty()) {
        Err("the address is shown and logged, so it takes no secret; use `user` and `token`")
    } else if is_option(url.username()) || url.host_str().is_some_and(is_option) {
        Err("a user's or a host's name cannot begin with a dash")
    } else if is_ssh && hub_port(&url).is_none() {
        Err("only the hub's own port can follow the host, as in ssh://dev/4333")
    } else {
        Ok(url)
    }
}

impl FromStr for HubUrl {
    type Err = &'static str;

    fn from_str(written: &str) -> Result<HubUrl, Self::Err> {
        let urls = written.split(',').map(one).collect::<Result<Vec<_>, _>>()?;
        match urls.len() > 1 && urls.iter().any(|it| it.scheme() == "ssh") {
            true => Err("an ssh:// address has to be the only one"),
            false => Ok(HubUrl(urls)),
        }
    }
}

impl std::fmt::Display for HubUrl {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&Vec::from_iter(self.0.iter().map(Url::as_str)).join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_holds_no_secret_and_no_option() {
        let read = |text: &str| text.parse::<HubUrl>();
        assert_eq!(read(" NATS://a:1 , tls://b").unwrap().to_string(), "nats://a:1,tls://b");
        assert_eq!(read("ssh://me@dev:2222/4333").unwrap().ssh().unwrap().1, 4333);
        for bad in [
            "dev",
            "http://dev",
            "nats://t0ken@dev",
            "ssh://me:pw@dev",
            "ssh://-oX=y",
            "ssh://a,nats://b",
        ] {
            assert!(read(bad).is_err_and(|why| !why.contains("t0ken")), "{bad}");
        }
    }
}

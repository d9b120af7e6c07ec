//! A real ntfy server, and a phone that reads it and presses its buttons.

use std::cell::RefCell;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use serde_json::Value;

use super::isolate::repo;
use super::{Lab, Ran, http, until, until_some};

/// The network is the test's own, so the port is free.
const URL: &str = "http://127.0.0.1:2586";

/// The address that the phone says it has, which only a server `behind-proxy` believes.
const PHONE: &str = "127.0.0.9";

pub fn bin() -> PathBuf {
    repo().join("target/tools/ntfy/bin/ntfy")
}

pub struct Ntfy<'a> {
    lab: &'a Lab,
    pub url: &'static str,
    pub topics: [String; 2],
    /// Set if nobody may do anything without one.
    pub token: Option<String>,
    server: RefCell<Option<Child>>,
}

impl Lab {
    pub fn ntfy(&self, protected: bool) -> Ntfy<'_> {
        self.ntfy_with(protected, "visitor-request-limit-exempt-hosts: 127.0.0.1")
    }

    /// The daemon's address has the stock allowance, and the phone has an address with no limit.
    pub fn limited_ntfy(&self) -> Ntfy<'_> {
        self.ntfy_with(
            true,
            &format!("behind-proxy: true\nvisitor-request-limit-exempt-hosts: {PHONE}"),
        )
    }

    fn ntfy_with(&self, protected: bool, limits: &str) -> Ntfy<'_> {
        let (root, access) =
            (self.root().display(), if protected { "deny-all" } else { "read-write" });
        let settings = [
            format!("listen-http: 127.0.0.1:2586\n{limits}"),
            format!("base-url: {URL}\ncache-file: {root}/ntfy.db\nauth-file: {root}/users.db"),
            format!("auth-default-access: {access}\n"),
        ];
        self.write("ntfy.yml", settings.join("\n"));
        let topics = ["alerts", "replies"].map(String::from);
        let mut ntfy = Ntfy { lab: self, url: URL, topics, token: None, server: None.into() };
        ntfy.start();
        ntfy.token = protected.then(|| ntfy.account("me", "*", "rw"));
        ntfy
    }
}

impl Ntfy<'_> {
    fn command(&self, verb: &str) -> Command {
        let mut command = self.lab.command(bin());
        command
            .args([verb, "-c"])
            .arg(self.lab.home().join("ntfy.yml"))
            .env("NTFY_PASSWORD", "made-up");
        command
    }

    pub fn allow(&self, user: &str, topic: &str, access: &str) {
        assert_eq!(Ran::of(self.command("access").args([user, topic, access])).code, 0);
    }

    /// Returns the new user's token.
    pub fn account(&self, user: &str, topic: &str, access: &str) -> String {
        assert_eq!(Ran::of(self.command("user").args(["add", user])).code, 0);
        self.allow(user, topic, access);
        let made = Ran::of(self.command("token").args(["add", user]));
        (made.out + &made.err).split(' ').find(|word| word.starts_with("tk_")).unwrap().into()
    }

    pub fn start(&self) {
        *self.server.borrow_mut() =
            Some(self.command("serve").stderr(Stdio::null()).spawn().unwrap());
        until("ntfy", || http::request("GET", &format!("{URL}/v1/health"), &[], "").is_some());
    }

    pub fn stop(&self) {
        let mut server = self.server.take().unwrap();
        server.kill().unwrap();
        server.wait().unwrap();
    }

    /// The policy's entry for it.
    pub fn channel(&self) -> String {
        let token =
            self.token.as_ref().map_or(String::new(), |token| format!("token = '{token}'\n"));
        let [topic, replies] = &self.topics;
        format!(
            "[[channel]]\nkind = 'ntfy'\nurl = '{URL}'\ntopic = '{topic}'\nreply_topic = '{replies}'\n{token}"
        )
    }

    fn call(&self, method: &str, path: &str, body: &str) -> String {
        let bearer = self.token.as_ref().map(|token| format!("Bearer {token}"));
        let mut headers = vec![("x-forwarded-for", PHONE)];
        headers.extend(bearer.as_deref().map(|bearer| ("authorization", bearer)));
        request(method, &format!("{URL}/{path}"), &headers, body)
    }

    /// Uses up the allowance of the daemon's address.
    pub fn exhaust(&self) {
        let ask = || http::request("GET", &format!("{URL}/other/auth"), &[], "").unwrap().0;
        assert!((0..200).any(|_| ask() == 429));
    }

    /// While this lives, the server cannot read who may do what.
    pub fn lock_users(&self) -> rusqlite::Connection {
        let users = rusqlite::Connection::open(self.lab.root().join("users.db")).unwrap();
        users.execute_batch("begin exclusive").unwrap();
        users
    }

    /// All that the phone has been sent, clearings included.
    pub fn events(&self) -> Vec<Value> {
        let lines = self.call("GET", &format!("{}/json?poll=1", self.topics[0]), "");
        lines.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    pub fn saying(&self, words: &str) -> Vec<Value> {
        let says =
            |event: &Value| event["message"].as_str().is_some_and(|text| text.contains(words));
        self.events().into_iter().filter(says).collect()
    }

    /// Message number `index`, from zero, of those that hold these words.
    #[track_caller]
    pub fn until_nth(&self, index: usize, words: &str) -> Value {
        until_some(&format!("message {index} with {words:?}"), || {
            self.saying(words).get(index).cloned()
        })
    }

    #[track_caller]
    pub fn until(&self, words: &str) -> Value {
        self.until_nth(0, words)
    }

    pub fn labels(message: &Value) -> Vec<&str> {
        message["actions"]
            .as_array()
            .into_iter()
            .flatten()
            .map(|it| it["label"].as_str().unwrap())
            .collect()
    }

    /// Does what the app does: the request that the action describes, and nothing of its own.
    #[track_caller]
    pub fn tap(&self, message: &Value, label: &str) {
        let index = Ntfy::labels(message).iter().position(|each| *each == label);
        let action =
            &message["actions"][index.unwrap_or_else(|| panic!("no {label} in {message}"))];
        let headers = action["headers"].as_object().unwrap().iter();
        let headers: Vec<_> =
            headers.map(|(name, value)| (&**name, value.as_str().unwrap())).collect();
        let [method, url, body] =
            ["method", "url", "body"].map(|key| action[key].as_str().unwrap());
        request(method, url, &headers, body);
    }

    pub fn write(&self, text: &str) {
        self.call("POST", &self.topics[1], text);
    }
}

/// The server can take a request for a stranger's when one of those comes from the same address.
#[track_caller]
fn request(method: &str, url: &str, headers: &[(&str, &str)], body: &str) -> String {
    let ask = || http::request(method, url, headers, body).unwrap();
    let (status, body) = until_some("ntfy to take the token", || {
        Some(ask()).filter(|it| ![401, 403].contains(&it.0))
    });
    assert_eq!(status, 200, "{body}");
    body
}

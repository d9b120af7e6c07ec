//! A webhook receiver on loopback.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::http::{self, Post};
use super::until_some;

#[derive(Default)]
struct State {
    posts: Vec<Post>,
    answers: VecDeque<&'static str>,
}

pub struct Receiver {
    pub url: String,
    state: Arc<Mutex<State>>,
}

impl Receiver {
    pub fn start() -> Receiver {
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        let url = http::serve(move |post| {
            let mut state = shared.lock().unwrap();
            state.posts.push(post);
            let answer = state.answers.pop_front().unwrap_or("200 OK");
            let (head, body) = answer.split_once("\r\n\r\n").unwrap_or((answer, ""));
            (head.into(), body.into())
        }) + "/hook/T0KEN";
        Receiver { url, state }
    }

    /// The policy's entry for it.
    pub fn channel(&self) -> String {
        format!("[[channel]]\nkind = 'webhook'\nurl = '{}'\n", self.url)
    }

    /// The next answers, each a status with any headers and body. After them comes 200.
    pub fn answer(&self, answers: impl IntoIterator<Item = &'static str>) {
        self.state.lock().unwrap().answers = answers.into_iter().collect();
    }

    pub fn posts(&self) -> Vec<Post> {
        self.state.lock().unwrap().posts.clone()
    }

    pub fn types(&self) -> Vec<String> {
        self.posts().iter().map(|post| post.json["type"].as_str().unwrap().to_owned()).collect()
    }

    /// The data of post number `index`, from zero.
    #[track_caller]
    pub fn until_post(&self, index: usize) -> Value {
        until_some(&format!("post {index}"), || Some(self.posts().get(index)?.json["data"].clone()))
    }
}

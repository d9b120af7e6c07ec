//! A webhook receiver on loopback.

use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use super::{now, until_some};

#[derive(Clone, Debug)]
pub struct Post {
    pub at: f64,
    pub headers: HashMap<String, String>,
    pub body: String,
    pub json: Value,
}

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
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}/hook/T0KEN", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State::default()));
        let shared = state.clone();
        std::thread::spawn(move || {
            listener.incoming().for_each(|stream| drop(serve(stream.unwrap(), &shared)))
        });
        Receiver { url, state }
    }

    /// The policy's entry for it.
    pub fn channel(&self) -> String {
        format!("[[channel]]\nkind = 'webhook'\nurl = '{}'\n", self.url)
    }

    /// The next answers, each a status and any headers. After them comes 200.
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

fn serve(mut stream: TcpStream, state: &Mutex<State>) -> std::io::Result<()> {
    let mut reader = BufReader::new(&stream);
    let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let pair = |line: String| {
        line.split_once(": ").map(|(name, value)| (name.to_owned(), value.to_owned()))
    };
    let headers: HashMap<String, String> = lines.filter_map(pair).collect();
    let mut body = String::new();
    reader
        .take(headers.get("content-length").map_or(0, |size| size.parse().unwrap()))
        .read_to_string(&mut body)?;
    let json = if headers.contains_key("content-type") {
        serde_json::from_str(&body)?
    } else {
        Value::Null
    };
    let mut state = state.lock().unwrap();
    state.posts.push(Post { at: now(), headers, body, json });
    let answer = state.answers.pop_front().unwrap_or("200 OK");
    stream.write_all(format!("HTTP/1.1 {answer}\r\ncontent-length: 0\r\n\r\n").as_bytes())
}

//! A server and a client on loopback, with as much of HTTP as the tests need.

use std::collections::HashMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;

use serde_json::Value;

use super::now;

#[derive(Clone, Debug)]
pub struct Post {
    pub at: f64,
    pub method: String,
    pub path: String,
    pub headers: HashMap<String, String>,
    pub body: String,
    pub json: Value,
}

/// `handler` gives a status with any headers after it, and a body. Returns the server's address.
pub fn serve(handler: impl Fn(Post) -> (String, String) + Send + Sync + 'static) -> String {
    let (listener, handler) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(handler));
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let handler = handler.clone();
            std::thread::spawn(move || {
                let (status, body) = handler(read(&stream)?);
                let head = format!(
                    "HTTP/1.1 {status}\r\nconnection: close\r\ncontent-length: {}",
                    body.len()
                );
                stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).ok()
            });
        }
    });
    url
}

fn read(stream: &TcpStream) -> Option<Post> {
    let mut reader = BufReader::new(stream);
    let mut lines =
        reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let first = lines.next()?;
    let (method, path) = first.strip_suffix(" HTTP/1.1")?.split_once(' ')?;
    let pair =
        |line: String| line.split_once(": ").map(|(name, value)| (name.into(), value.into()));
    let headers: HashMap<String, String> = lines.filter_map(pair).collect();
    let mut body = String::new();
    let size = headers.get("content-length").map_or(0, |size| size.parse().unwrap());
    reader.take(size).read_to_string(&mut body).ok()?;
    let json =
        headers.get("content-type").map_or(Value::Null, |_| serde_json::from_str(&body).unwrap());
    Some(Post { at: now(), method: method.into(), path: path.into(), headers, body, json })
}

/// The status and the body, or `None` if nothing listens.
pub fn request(
    method: &str,
    url: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> Option<(u16, String)> {
    let (host, path) = url.strip_prefix("http://")?.split_once('/')?;
    let mut stream = TcpStream::connect(host).ok()?;
    let headers: String =
        headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let head = format!("{method} /{path} HTTP/1.0\r\n{headers}content-length: {}", body.len());
    stream.write_all(format!("{head}\r\n\r\n{body}").as_bytes()).ok()?;
    let mut response = String::new();
    stream.read_to_string(&mut response).ok()?;
    Some((response.split(' ').nth(1)?.parse().ok()?, response.split_once("\r\n\r\n")?.1.into()))
}

//! Stands in for the phone: a webhook receiver on loopback.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::mpsc::{self, Receiver};

use anyhow::Result;
use serde_json::Value;

/// Its address, and a line for each alert that would have rung.
pub fn listen() -> Result<(String, Receiver<String>)> {
    let (listener, (ring, rung)) = (TcpListener::bind("127.0.0.1:0")?, mpsc::channel());
    let url = format!("http://{}/", listener.local_addr()?);
    std::thread::spawn(move || {
        let mut alerts = listener.incoming().flatten().filter_map(|stream| words(&take(stream)?));
        alerts.try_for_each(|alert| ring.send(alert))
    });
    Ok((url, rung))
}

fn take(mut stream: TcpStream) -> Option<Value> {
    let mut reader = BufReader::new(&stream);
    let head = (&mut reader).lines().map_while(Result::ok).take_while(|line| !line.is_empty());
    let length = head
        .filter_map(|line| line.to_lowercase().strip_prefix("content-length: ")?.parse().ok())
        .max()?;
    let post = serde_json::from_reader(reader.take(length)).ok()?;
    stream.write_all(b"HTTP/1.1 204 No Content\r\nconnection: close\r\n\r\n").ok()?;
    Some(post)
}

fn words(post: &Value) -> Option<String> {
    let (data, text) = (&post["data"], post["data"]["text"].as_str()?.lines().next()?);
    match post["type"].as_str()? {
        "need.opened" => Some(format!("{}: {text}", data["name"].as_str()?)),
        "notice" => Some(text.into()),
        _ => None,
    }
}

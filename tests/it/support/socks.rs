//! A SOCKS5 proxy on loopback, behind which one made-up host name leads to a test's own server.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};

pub struct Socks {
    pub url: String,
}

impl Socks {
    pub const HOST: &str = "behind-socks.invalid";

    pub fn start() -> Socks {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("socks5h://{}", listener.local_addr().unwrap());
        std::thread::spawn(move || {
            for client in listener.incoming().flatten() {
                std::thread::spawn(move || relay(client));
            }
        });
        Socks { url }
    }
}

fn take(client: &mut TcpStream, count: u8) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; count.into()];
    client.read_exact(&mut bytes).map(|()| bytes)
}

fn relay(mut client: TcpStream) -> io::Result<()> {
    let methods = take(&mut client, 2)?[1];
    take(&mut client, methods)?;
    client.write_all(&[5, 0])?;
    let head = take(&mut client, 5)?;
    assert_eq!(head[..4], [5, 1, 0, 3], "it is not a CONNECT to a host by name");
    assert_eq!(take(&mut client, head[4])?, Socks::HOST.as_bytes());
    let port = take(&mut client, 2)?;
    let mut server = TcpStream::connect(("127.0.0.1", u16::from_be_bytes([port[0], port[1]])))?;
    client.write_all(&[5, 0, 0, 1, 0, 0, 0, 0, 0, 0])?;
    let (mut from, mut to) = (client.try_clone()?, server.try_clone()?);
    std::thread::spawn(move || io::copy(&mut from, &mut to));
    io::copy(&mut server, &mut client)?;
    client.shutdown(Shutdown::Both)
}

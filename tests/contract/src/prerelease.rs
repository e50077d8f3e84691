//! A relay that gives the pre-release of protocol 2 the two things that t3threads needs from a release:
//! the protocol's number in the descriptor, and a thread's `/bounded` route. All else passes unchanged.

use std::{
    io::{self, BufRead, BufReader, Write},
    net::{Shutdown, TcpListener, TcpStream},
    thread,
};

use serde_json::Value;

/// Gives the relay's port. It runs until the tests end.
pub fn start(server_port: u16, mut descriptor: Value) -> u16 {
    descriptor["orchestrationProtocolVersion"] = 2.into();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    thread::spawn(move || {
        for client in listener.incoming().flatten() {
            let descriptor = descriptor.to_string();
            thread::spawn(move || relay(&client, server_port, &descriptor));
        }
    });
    port
}

/// Relays one request, or one WebSocket.
fn relay(mut client: &TcpStream, server_port: u16, descriptor: &str) -> io::Result<()> {
    let mut server = &TcpStream::connect(("127.0.0.1", server_port))?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let mut from_client = BufReader::new(client);
    let mut head = String::new();
    while from_client.read_line(&mut head)? > "\r\n".len() && !head.ends_with("\r\n\r\n") {}
    if head.starts_with("GET /.well-known/t3/environment ") {
        let headers = "content-type: application/json\r\nconnection: close";
        return write!(client, "HTTP/1.1 200 OK\r\n{headers}\r\n\r\n{descriptor}");
    }
    if !head.starts_with("GET /ws") {
        // A second request on this connection would not be rewritten.
        head = head.replacen("/bounded", "", 1).replacen("\r\n", "\r\nconnection: close\r\n", 1);
    }
    server.write_all(head.as_bytes())?;
    thread::scope(|scope| {
        scope.spawn(move || {
            let _ = io::copy(&mut from_client, &mut server);
            server.shutdown(Shutdown::Both)
        });
        let _ = io::copy(&mut server, &mut client);
        client.shutdown(Shutdown::Both)
    })
}

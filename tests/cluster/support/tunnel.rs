//! An HTTP CONNECT proxy that leads to one loopback address, whatever host it is asked for.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;

pub struct Tunnel {
    pub url: String,
    request_lines: Arc<Mutex<Vec<String>>>,
    _runtime: Runtime,
}

impl Tunnel {
    pub fn to(server: SocketAddr) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let request_lines = Arc::default();
        let log = Arc::clone(&request_lines);
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(connect(client, server, Arc::clone(&log)));
            }
        });
        Self { url, request_lines, _runtime: runtime }
    }

    /// The first line of each request, such as `CONNECT host:443 HTTP/1.1`.
    pub fn request_lines(&self) -> Vec<String> {
        self.request_lines.lock().unwrap().clone()
    }
}

async fn connect(client: TcpStream, server: SocketAddr, log: Arc<Mutex<Vec<String>>>) -> io::Result<()> {
    let mut client = BufReader::new(client);
    let mut head = (&mut client).lines();
    let request_line = head.next_line().await?;
    log.lock().unwrap().extend(request_line);
    while head.next_line().await?.is_some_and(|line| !line.is_empty()) {}

    let mut server = TcpStream::connect(server).await?;
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    copy_bidirectional(&mut client, &mut server).await?;
    Ok(())
}

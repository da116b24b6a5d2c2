//! An HTTP CONNECT and SOCKS5 proxy that leads to one loopback port, whatever host it is asked for.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio_util::io::InspectReader;

const SOCKS_VERSION: u8 = 5;
const SOCKS_IPV4: u8 = 1;

type Client = BufReader<TcpStream>;

pub struct Tunnel {
    address: SocketAddr,
    log: Arc<Log>,
    _runtime: Runtime,
}

#[derive(Default)]
struct Log {
    requests: Mutex<Vec<String>>,
    bytes_received: AtomicUsize,
}

impl Tunnel {
    pub fn to(port: u16) -> Self {
        let runtime = Runtime::new().unwrap();
        let listener = runtime.block_on(TcpListener::bind((Ipv4Addr::LOCALHOST, 0))).unwrap();
        let (address, log) = (listener.local_addr().unwrap(), Arc::default());
        let shared = Arc::clone(&log);
        runtime.spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(connect(BufReader::new(client), port, Arc::clone(&shared)));
            }
        });
        Self { address, log, _runtime: runtime }
    }

    pub fn url(&self, scheme: &str) -> String {
        format!("{scheme}://{}", self.address)
    }

    /// `CONNECT host:port` or `SOCKS host:port` for each request.
    pub fn requests(&self) -> Vec<String> {
        self.log.requests.lock().unwrap().clone()
    }

    /// From the server.
    pub fn bytes_received(&self) -> usize {
        self.log.bytes_received.load(Ordering::Relaxed)
    }
}

async fn connect(mut client: Client, port: u16, log: Arc<Log>) -> io::Result<()> {
    let request = match client.fill_buf().await? {
        [] => return Ok(()),
        [SOCKS_VERSION, ..] => accept_socks(&mut client).await?,
        _ => accept_http(&mut client).await?,
    };
    log.requests.lock().unwrap().push(request);
    let count = |bytes: &[u8]| _ = log.bytes_received.fetch_add(bytes.len(), Ordering::Relaxed);
    let mut server = InspectReader::new(TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await?, count);
    copy_bidirectional(&mut client, &mut server).await.map(drop)
}

async fn accept_http(client: &mut Client) -> io::Result<String> {
    let mut head = client.lines();
    let request = head.next_line().await?.unwrap_or_default().replace(" HTTP/1.1", "");
    while head.next_line().await?.is_some_and(|line| !line.is_empty()) {}
    client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
    Ok(request)
}

/// RFC 1928, without authentication.
async fn accept_socks(client: &mut Client) -> io::Result<String> {
    let (_version, _methods) = (client.read_u8().await?, counted_bytes(client).await?);
    client.write_all(&[SOCKS_VERSION, 0]).await?;
    let host = match client.read_u32().await?.to_be_bytes() {
        [.., SOCKS_IPV4] => Ipv4Addr::from(client.read_u32().await?).to_string(),
        _ => String::from_utf8_lossy_owned(counted_bytes(client).await?),
    };
    let port = client.read_u16().await?;
    client.write_all(&[SOCKS_VERSION, 0, 0, SOCKS_IPV4, 0, 0, 0, 0, 0, 0]).await?;
    Ok(format!("SOCKS {host}:{port}"))
}

async fn counted_bytes(client: &mut Client) -> io::Result<Vec<u8>> {
    let mut bytes = vec![0; client.read_u8().await?.into()];
    client.read_exact(&mut bytes).await?;
    Ok(bytes)
}

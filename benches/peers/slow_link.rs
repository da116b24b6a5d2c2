//! Puts a network between a client and a loopback server. TLS passes through.

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{fmt, io};

use parking_lot::Mutex;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Link {
    pub round_trip: Duration,
    /// In each direction, for all connections together.
    megabits: Option<u32>,
}

/// Straight to the server.
pub const LOOPBACK: Link = Link::with_delay(0);
pub const REMOTE: Link = Link::with_delay(30);
pub const VPN: Link = Link { megabits: Some(10), ..Link::with_delay(100) };

impl Link {
    pub const fn with_delay(milliseconds: u64) -> Self {
        Self { round_trip: Duration::from_millis(milliseconds), megabits: None }
    }

    /// Returns the address that leads to `server`, and adds what it carries to `bytes`. It lasts as long as the runtime.
    pub async fn start(self, server: SocketAddr, bytes: &Arc<AtomicUsize>) -> io::Result<SocketAddr> {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
        let address = listener.local_addr()?;
        let wires =
            [(); 2].map(|()| Wire { link: self, free_at: Mutex::new(Instant::now()), bytes: Arc::clone(bytes) });
        let wires = Arc::new(wires);
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(connect(client, server, Arc::clone(&wires)));
            }
        });
        Ok(address)
    }
}

impl fmt::Display for Link {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} ms", self.round_trip.as_millis())?;
        self.megabits.iter().try_for_each(|megabits| write!(formatter, " and {megabits} Mbit/s"))
    }
}

async fn connect(client: TcpStream, server: SocketAddr, wires: Arc<[Wire; 2]>) -> io::Result<()> {
    let [up, down] = &*wires;
    // What TCP's handshake would have cost.
    sleep(up.link.round_trip).await;
    let server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (from_client, to_client) = client.into_split();
    let (from_server, to_server) = server.into_split();
    tokio::try_join!(up.relay(from_client, to_server), down.relay(from_server, to_client)).map(drop)
}

/// One direction of a link.
struct Wire {
    link: Link,
    /// When it will have sent all that it has been given.
    free_at: Mutex<Instant>,
    bytes: Arc<AtomicUsize>,
}

impl Wire {
    /// When so many bytes arrive, if they are sent now.
    fn carry(&self, length: usize) -> Instant {
        self.bytes.fetch_add(length, Ordering::Relaxed);
        let sending = self.link.megabits.map(|megabits| Duration::from_micros(length as u64 * 8) / megabits);
        let mut free_at = self.free_at.lock();
        *free_at = Instant::now().max(*free_at) + sending.unwrap_or_default();
        *free_at + self.link.round_trip / 2
    }

    /// Goes on reading while earlier chunks are held back, so that the delay does not limit bandwidth.
    async fn relay(&self, mut from: OwnedReadHalf, mut to: OwnedWriteHalf) -> io::Result<()> {
        let (sender, mut in_flight) = mpsc::unbounded_channel::<(Instant, Vec<u8>)>();
        let receive = async move {
            let mut buffer = vec![0; 1 << 16];
            while let Ok(length @ 1..) = from.read(&mut buffer).await {
                sender.send((self.carry(length), buffer[..length].to_vec())).map_err(io::Error::other)?;
            }
            Ok(())
        };
        let deliver = async move {
            while let Some((due, chunk)) = in_flight.recv().await {
                sleep_until(due).await;
                to.write_all(&chunk).await?;
            }
            to.shutdown().await
        };
        tokio::try_join!(receive, deliver).map(drop)
    }
}

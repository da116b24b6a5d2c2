//! Puts a network round trip between a client and a loopback server. TLS passes through.

use std::io;
use std::net::{Ipv4Addr, SocketAddr};
use std::time::Duration;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::tcp::{OwnedReadHalf, OwnedWriteHalf};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until};

/// Returns the address that leads to `server`. The link lasts as long as the runtime.
pub async fn start(server: SocketAddr, round_trip: Duration) -> io::Result<SocketAddr> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?;
    let address = listener.local_addr()?;
    tokio::spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(connect(client, server, round_trip));
        }
    });
    Ok(address)
}

async fn connect(client: TcpStream, server: SocketAddr, round_trip: Duration) -> io::Result<()> {
    // What TCP's handshake would have cost.
    sleep(round_trip).await;
    let server = TcpStream::connect(server).await?;
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (from_client, to_client) = client.into_split();
    let (from_server, to_server) = server.into_split();
    tokio::try_join!(relay(from_client, to_server, round_trip / 2), relay(from_server, to_client, round_trip / 2),)?;
    Ok(())
}

/// Goes on reading while earlier chunks are held back, so that the delay does not limit bandwidth.
async fn relay(mut from: OwnedReadHalf, mut to: OwnedWriteHalf, delay: Duration) -> io::Result<()> {
    let (sender, mut in_flight) = mpsc::unbounded_channel::<(Instant, Vec<u8>)>();
    let receive = async move {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = from.read(&mut buffer).await {
            let chunk = buffer[..length].to_vec();
            sender.send((Instant::now() + delay, chunk)).map_err(io::Error::other)?;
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
    tokio::try_join!(receive, deliver)?;
    Ok(())
}

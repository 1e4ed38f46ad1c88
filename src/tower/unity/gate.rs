//! The loopback port of one game. The protocol has no authentication, so the port admits one
//! connection, and only from our own user.

use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};

use futures_util::future::select_all;
use procfs::net::TcpState;
use tokio::net::{TcpListener, TcpStream};

/// The kernel's socket table is read in pieces, and may skip an entry while others come and go.
const TABLE_READS: usize = 3;

pub struct Gate {
    port: u16,
    listeners: Vec<TcpListener>,
}

impl Gate {
    /// The game dials `localhost`, so the port is held on both addresses that this can mean.
    pub async fn open() -> io::Result<Self> {
        loop {
            let mut listeners = vec![TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await?];
            let port = listeners[0].local_addr()?.port();
            match TcpListener::bind((Ipv6Addr::LOCALHOST, port)).await {
                Err(error) if error.kind() == ErrorKind::AddrInUse => continue,
                // Any other error means a machine without IPv6.
                bound => listeners.extend(bound.ok()),
            }
            return Ok(Self { port, listeners });
        }
    }

    pub fn port(&self) -> u16 {
        self.port
    }

    /// The first connection that `user` makes. The port closes behind it.
    pub async fn admit(self, user: u32) -> io::Result<TcpStream> {
        loop {
            let accepts = self.listeners.iter().map(|listener| Box::pin(listener.accept()));
            let (stream, peer) = select_all(accepts).await.0?;
            let own = stream.local_addr()?;
            if (0..TABLE_READS).find_map(|_| owner(peer, own)) == Some(user) {
                stream.set_nodelay(true)?;
                return Ok(stream);
            }
        }
    }
}

/// The user whose socket connects `from` to `to`.
fn owner(from: SocketAddr, to: SocketAddr) -> Option<u32> {
    // gRPC's C library reaches 127.0.0.1 through an IPv6 socket.
    let plain = |address: SocketAddr| (address.ip().to_canonical(), address.port());
    let tables = [procfs::net::tcp6, procfs::net::tcp].into_iter().filter_map(|read| read().ok());
    // A socket that has been closed is listed as root's.
    (tables.flatten().filter(|socket| socket.state == TcpState::Established))
        .find(|socket| {
            (plain(socket.local_address), plain(socket.remote_address)) == (plain(from), plain(to))
        })
        .map(|socket| socket.uid)
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    async fn dial(port: u16) -> io::Result<TcpStream> {
        TcpStream::connect((Ipv4Addr::LOCALHOST, port)).await
    }

    #[tokio::test]
    async fn our_first_connection_is_the_only_one() {
        let gate = Gate::open().await.unwrap();
        let (first, mut second) = (dial(gate.port).await.unwrap(), dial(gate.port).await.unwrap());

        let admitted = gate.admit(rustix::process::geteuid().as_raw()).await.unwrap();

        assert_eq!(admitted.peer_addr().unwrap(), first.local_addr().unwrap());
        assert!(second.read_u8().await.is_err());
    }

    #[tokio::test]
    async fn another_users_connection_is_closed_and_the_wait_goes_on() {
        let gate = Gate::open().await.unwrap();
        let port = gate.port();
        let waiting = tokio::spawn(gate.admit(rustix::process::geteuid().as_raw() + 1));

        for _ in 0..2 {
            let closed = dial(port).await.unwrap().read_u8().await.unwrap_err();
            assert_eq!(closed.kind(), ErrorKind::UnexpectedEof);
        }

        assert!(!waiting.is_finished());
    }
}

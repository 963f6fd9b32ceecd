//! What the four listeners share: an address, a bound on connections, and a bound on the memory they hold.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::FuturesUnordered;
use tokio::net::{TcpListener, TcpSocket, TcpStream, lookup_host};

use super::Outlet;
use crate::notifications::Backoff;
use crate::notifications::plan::Guards;
use crate::notifications::status::Health;

const MAX_CONNECTIONS: usize = 256;

pub struct Address {
    /// Empty for every interface.
    host: String,
    port: u16,
}

impl Address {
    pub fn new(field: &str, host: &str, port: i32, guards: Guards) -> Result<Self, String> {
        let port = u16::try_from(port).ok().filter(|port| *port > 0).ok_or(format!("{field}: {port} is not a port"))?;
        if !guards.flags.allows_port(port) {
            return Err(format!("{field}: port {port} is not listed in --notifications-ports"));
        }
        Ok(Self { host: host.trim_start_matches('[').trim_end_matches(']').into(), port })
    }

    pub fn parse(text: &str, guards: Guards) -> Result<Self, String> {
        let parts = text.rsplit_once(':').and_then(|(host, port)| Some((host, port.parse().ok()?)));
        let (host, port) = parts.ok_or(format!("address: {text:?} is not [host]:port"))?;
        Self::new("address", host, port, guards)
    }

    async fn bind(&self) -> io::Result<TcpListener> {
        let (port, mut last) = (self.port, io::Error::other("the host has no address"));
        let candidates: Vec<SocketAddr> = match self.host.as_str() {
            "" => vec![(Ipv6Addr::UNSPECIFIED, port).into(), (Ipv4Addr::UNSPECIFIED, port).into()],
            host => lookup_host((host, port)).await?.collect(),
        };
        for address in candidates {
            match listen(address) {
                Err(error) if error.kind() != io::ErrorKind::AddrInUse => last = error,
                result => return result,
            }
        }
        Err(last)
    }
}

fn listen(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    // Connections inherit this, so one whose peer has vanished gives up its place in the end.
    socket.set_keepalive(true)?;
    socket.bind(address)?;
    socket.listen(1024)
}

/// Waits until the address can be had, saying in the status why it cannot.
pub async fn bind(address: &Address, outlet: &Outlet) -> TcpListener {
    let mut backoff = Backoff::up_to(Duration::from_secs(5));
    loop {
        match address.bind().await {
            Ok(listener) => return listener,
            Err(error) => {
                outlet.set(Health::Failed(format!("cannot listen on {}:{}: {error}", address.host, address.port)));
            }
        }
        backoff.wait().await;
    }
}

/// Serves connections for ever. They are part of this future, and close with it.
pub async fn accept<'a>(
    listener: TcpListener,
    outlet: &Outlet,
    serve: &(dyn Fn(TcpStream) -> BoxFuture<'a, ()> + Sync),
) {
    let mut open = FuturesUnordered::new();
    loop {
        tokio::select! {
            accepted = listener.accept() => match accepted {
                Ok((stream, _)) if open.len() < MAX_CONNECTIONS => open.push(serve(stream)),
                Ok(_) => outlet.count("refused"),
                Err(error) => {
                    // Out of file descriptors, most likely, which trying again at once would not cure.
                    tracing::debug!("{outlet}: cannot accept a connection: {error}");
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            },
            Some(()) = open.next() => {}
        }
    }
}

/// Bounds the unfinished messages of one listener. The limit on each alone would let 256 of them fill the pod.
#[derive(Default)]
pub struct Memory(AtomicUsize);

impl Memory {
    const SHARED: usize = 24 << 20;
    /// Every connection may hold this much, so large messages cannot crowd out ordinary ones.
    const OWN: usize = 32 << 10;

    pub fn share(&self) -> Share<'_> {
        Share { memory: self, taken: 0 }
    }
}

pub struct Share<'a> {
    memory: &'a Memory,
    taken: usize,
}

impl Share<'_> {
    /// Whether the connection may now hold this many bytes. If not, it is counted as holding none.
    pub fn hold(&mut self, bytes: usize) -> bool {
        let others = self.memory.0.fetch_sub(self.taken, Relaxed) - self.taken;
        let wanted = bytes.saturating_sub(Memory::OWN);
        let fits = others + wanted <= Memory::SHARED;
        self.taken = if fits { wanted } else { 0 };
        self.memory.0.fetch_add(self.taken, Relaxed);
        fits
    }
}

impl Drop for Share<'_> {
    fn drop(&mut self) {
        self.hold(0);
    }
}

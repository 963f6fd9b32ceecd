//! The two sources that read lines from plain TCP: Vault's audit device, and `TCPSocket`.

use std::time::Duration;

use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout_at};

use super::Outlet;
use super::listener::{self, Address, Memory};
use crate::notifications::event::{Event, Reading};
use crate::notifications::formats::lines::{Line, Lines};
use crate::notifications::formats::payload::PayloadPath;
use crate::notifications::formats::vault;
use crate::notifications::queue::{CAPACITY, Retry};
use crate::notifications::status::Health;

/// For a line that has begun. Between lines there is no limit: Vault keeps one connection open for good.
const LINE_TIMEOUT: Duration = Duration::from_secs(30);

pub enum Format {
    Vault,
    Json(PayloadPath),
}

pub async fn run(address: &Address, format: &Format, outlet: &Outlet) {
    let listener = listener::bind(address, outlet).await;
    outlet.set(Health::Listening);
    let memory = Memory::default();
    let reader = || Reader { format, outlet, dropping: false };
    listener::accept(listener, outlet, &|stream| Box::pin(reader().read(stream, &memory))).await;
}

struct Reader<'a> {
    format: &'a Format,
    outlet: &'a Outlet,
    dropping: bool,
}

impl Reader<'_> {
    async fn read(mut self, mut stream: TcpStream, memory: &Memory) {
        let mut lines = Lines::new(if matches!(self.format, Format::Vault) { 8 << 20 } else { 1 << 20 });
        let (mut share, mut buffer) = (memory.share(), vec![0; 16 << 10]);
        let mut deadline = None;
        loop {
            let read = match deadline {
                Some(deadline) => timeout_at(deadline, stream.read(&mut buffer)).await,
                None => Ok(stream.read(&mut buffer).await),
            };
            let Ok(read) = read else { return self.outlet.count("refused") };
            let Some(bytes) = read.ok().and_then(|count| buffer.get(..count)).filter(|bytes| !bytes.is_empty()) else {
                break;
            };
            for line in lines.feed(bytes) {
                self.take(line).await;
            }
            if !share.hold(lines.held()) {
                lines.skip();
            }
            let same_line = deadline.filter(|_| !bytes.contains(&b'\n'));
            deadline = lines.is_mid_line().then(|| same_line.unwrap_or_else(|| Instant::now() + LINE_TIMEOUT));
            // A sender that never pauses must not keep the controller's one thread to itself.
            tokio::task::yield_now().await;
        }
        if let Some(line) = lines.end() {
            self.take(line).await;
        }
    }

    async fn take(&mut self, line: Line) {
        let outlet = self.outlet;
        let Line::Whole(line) = line else { return outlet.count("refused") };
        match self.format {
            // Vault stalls every request while an audit device does not read, so this one never waits for room.
            Format::Vault => {
                let Some(event) = outlet.sift(vault::read(&line)) else { return };
                let full = outlet.served.queue.offer(&[event], Retry::PERSISTENT).is_err();
                outlet.count(if full { "dropped" } else { "accepted" });
                if !std::mem::replace(&mut self.dropping, full) && full {
                    tracing::warn!("{outlet}: dropping events, as the queue is full");
                }
            }
            Format::Json(path) => match path.identifiers(&line) {
                Ok(identifiers) if identifiers.len() > CAPACITY => outlet.count("refused"),
                Ok(identifiers) => {
                    for event in identifiers.iter().filter_map(|identifier| Event::new("TCPSocket", identifier)) {
                        outlet.send(event).await;
                    }
                }
                Err(_) => drop(outlet.sift(Reading::Malformed)),
            },
        }
    }
}

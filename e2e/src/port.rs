//! Loopback ports for servers that must be told their port before they start.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};
use std::sync::Mutex;

/// A free TCP port on 127.0.0.1 that no other call, in this or another test process, will get.
pub fn free_port() -> u16 {
    // Holding the UDP port of the same number is the claim: other processes see it, and it ends with ours.
    static CLAIMS: Mutex<Vec<UdpSocket>> = Mutex::new(Vec::new());
    for _ in 0..10_000 {
        // Below the ephemeral range, so that no outgoing connection takes the port in the meantime.
        let address = (Ipv4Addr::LOCALHOST, fastrand::u16(30_000..32_768));
        if let Ok(claim) = UdpSocket::bind(address)
            && TcpListener::bind(address).is_ok()
        {
            CLAIMS.lock().unwrap().push(claim);
            return address.1;
        }
    }
    panic!("no free port on 127.0.0.1 between 30000 and 32767");
}

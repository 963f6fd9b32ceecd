//! Connections that break, die in silence, or come back to a server with another past.

use std::io::Write;
use std::net::TcpStream;
use std::path::PathBuf;

use e2e::{Handshake, Relay};

use crate::support::*;

/// The sandbox's kubeconfig, with the relay in place of the server.
fn through(s: &Sandbox, relay: &Relay) -> PathBuf {
    s.kubeconfig_with(|config| config.with("/clusters/0/cluster/server", format!("https://{}", relay.address())))
}

fn full_lists(s: &Sandbox) -> usize {
    let lists = s.calls().into_iter().filter(|call| call.verb == "list" && call.resource == "configmaps");
    lists.filter(|call| !call.uri.ends_with("limit=1")).count()
}

/// Takes a snapshot, and has the controller follow changes that a restore will undo.
fn run_ahead_of_a_snapshot(s: &Sandbox) -> PathBuf {
    let snapshot = s.cluster.snapshot_etcd();
    for _ in 0..100 {
        s.change(CONFIGMAP, "noise");
    }
    s.sentinel();
    snapshot
}

fn wait_stamped(s: &Sandbox) {
    until_within(60, "a stamp", || !s.stamps("web").is_empty());
}

#[test]
fn a_restore_of_etcd_is_noticed_by_its_versions() {
    let s = sandbox_with(&Cluster::bare(), &watch_rules());
    s.add([idle("web"), configmap("noise")]);
    let controller = s.run(&[]);
    let snapshot = run_ahead_of_a_snapshot(&s);

    // It never finds the server out of reach, so only the versions can tell it.
    controller.signal("STOP");
    s.cluster.restore_etcd(&snapshot);
    controller.signal("CONT");
    s.change(CONFIGMAP, "settings");
    wait_stamped(&s);
}

#[test]
fn a_restore_of_etcd_is_noticed_when_its_versions_have_caught_up() {
    let s = sandbox_with(&Cluster::bare(), &watch_rules());
    s.add([idle("web"), configmap("noise")]);
    let relay = Relay::start(&s.cluster, Handshake::None);
    let controller = s.launch(&[]).kubeconfig(&through(&s, &relay)).start();
    let snapshot = run_ahead_of_a_snapshot(&s);

    relay.set_down(true);
    s.cluster.restore_etcd(&snapshot);
    controller.wait_metric("reloader_watch_healthy", &[("resource", "configmaps")], 0.0);
    s.change(CONFIGMAP, "settings");
    for _ in 0..200 {
        s.change(CONFIGMAP, "noise");
    }
    relay.set_down(false);
    wait_stamped(&s);
}

#[test]
fn a_watch_that_is_cut_resumes_without_a_new_list() {
    let s = sandbox();
    s.add([idle("web")]);
    let relay = Relay::start(&s.cluster, Handshake::None);
    s.launch(&[]).kubeconfig(&through(&s, &relay)).start();
    s.sentinel();
    relay.cut();
    s.change(CONFIGMAP, "settings");
    s.expect(&[("web", 1)]);
    assert_eq!(full_lists(&s), 1);
}

fn recovers_from_silence(disable_http2: &str) {
    let s = sandbox();
    s.add([idle("web")]);
    let relay = Relay::start(&s.cluster, Handshake::None);
    s.launch(&[]).kubeconfig(&through(&s, &relay)).env("DISABLE_HTTP2", disable_http2).start();
    s.sentinel();
    relay.silence();
    s.change(CONFIGMAP, "settings");
    wait_stamped(&s);
}

#[test]
fn an_http2_connection_that_dies_in_silence_is_replaced() {
    recovers_from_silence("");
}

#[test]
fn an_http1_connection_that_dies_in_silence_is_replaced() {
    recovers_from_silence("true");
}

#[test]
fn watches_share_connections_even_beyond_the_servers_limit_on_streams() {
    let s = sandbox();
    let namespaces: Vec<String> = (0..30).map(|index| s.neighbour(&index.to_string())).collect();
    s.grant("", &watch_rules());
    let names: Vec<&str> = namespaces.iter().map(String::as_str).collect();
    let controller = s.launch(&[]).namespaces(&names).start();
    for namespace in &namespaces {
        s.change_in(namespace);
    }
    until("every namespace's reload", || namespaces.iter().all(|namespace| s.rollouts_in(namespace, "web") == 1));
    let watches = || s.calls().iter().filter(|call| call.verb == "watch").count();
    until("more watches than one connection takes", || watches() > 100);
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", controller.pid())).unwrap().count();
    assert!(descriptors < 64, "{descriptors} descriptors");
}

#[test]
fn idle_connections_give_way_to_a_probe() {
    let s = sandbox();
    let controller = s.run(&[]);
    for greeting in ["", "GET /live HTTP/1.1\r\n"] {
        let connect = |_| {
            let mut idler = TcpStream::connect(("127.0.0.1", controller.port)).unwrap();
            idler.write_all(greeting.as_bytes()).unwrap();
            idler
        };
        let idlers: Vec<TcpStream> = (0..250).map(connect).collect();
        assert_eq!(controller.get("/live").0, 200);
        assert_eq!(controller.get("/ready").0, 200);

        // The probe did not wait for anyone's timeout: the first idler was reset, and the last is still open.
        let state = |idler: &TcpStream| {
            idler.set_nonblocking(true).unwrap();
            idler.peek(&mut [0]).map_err(|error| error.kind())
        };
        assert_eq!(state(&idlers[0]), Err(std::io::ErrorKind::ConnectionReset), "{greeting:?}");
        assert_eq!(state(&idlers[249]), Err(std::io::ErrorKind::WouldBlock), "{greeting:?}");
    }
}

//! Servers on loopback: a run's own, and the one port that its owner forwards.

use std::{io::Write, net::TcpListener, thread};

use predicates::{prelude::*, str::contains};
use rstest::rstest;

use crate::desk::Desk;

/// Returns its port.
pub fn owners_server(address: &str, reply: &'static str) -> String {
    let listener = TcpListener::bind((address, 0)).unwrap();
    let port = listener.local_addr().unwrap().port().to_string();
    thread::spawn(move || {
        listener.incoming().flatten().for_each(|mut client| _ = client.write_all(reply.as_bytes()))
    });
    port
}

fn client_of(port: &str) -> String {
    format!("cat </dev/tcp/127.0.0.1/{port}")
}

#[rstest]
fn a_run_reaches_its_own_server_under_any_address(
    #[values("namespaces", "landlock")] tier: &'static str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    let script = "import http.server as h, subprocess, threading
server = h.HTTPServer(('0.0.0.0', 0), h.SimpleHTTPRequestHandler)
threading.Thread(target=server.serve_forever, daemon=True).start()
subprocess.run(['curl', '-sf', f'http://0.0.0.0:{server.server_port}/cart.txt'])";
    desk.exec(&["python3", "-c", script]).stdout("one\n");
}

#[rstest]
fn the_denial_names_the_flag_which_opens_that_port_alone(
    #[values("namespaces", "landlock")] tier: &'static str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    let (port, other) =
        (owners_server("127.0.0.1", "rows\n"), owners_server("127.0.0.1", "rows\n"));
    let flag = format!("--allow-private-host=127.0.0.1:{port}");
    desk.exec(&[&flag, "bash", "-c", &client_of(&port)])
        .failure()
        .stderr(contains(format!("to allow it: --forward {port}\n")));

    desk.exec(&["--forward", &port, "bash", "-c", &client_of(&port)]).success().stdout("rows\n");
    desk.exec(&["--forward", &port, "bash", "-c", &client_of(&other)]).failure().stdout("");
    let elsewhere = format!("cat </dev/tcp/127.0.0.2/{}", owners_server("127.0.0.2", "rows\n"));
    desk.exec(&["--forward", elsewhere.rsplit('/').next().unwrap(), "bash", "-c", &elsewhere])
        .failure()
        .stdout("");
}

#[rstest]
fn a_stored_forward_leads_to_its_host_and_is_disclosed(
    #[values("namespaces", "landlock")] tier: &'static str,
) {
    let Some(desk) = Desk::on(tier) else { return };
    let port = owners_server("127.0.0.2", "rows\n");
    assert!(
        desk.node(&["config", "--forward", &format!("127.0.0.2:{port}")])
            .status()
            .unwrap()
            .success()
    );
    let check = format!("bash -c '{}' | grep rows", client_of(&port));
    desk.run(&["Fix it", "--check", &check])
        .success()
        .stdout(contains(format!("could reach 127.0.0.2:{port}")));
}

#[rstest]
fn a_port_with_no_server_was_not_denied(#[values("namespaces", "landlock")] tier: &'static str) {
    let Some(desk) = Desk::on(tier) else { return };
    desk.exec(&["bash", "-c", &client_of("1025")]).failure().stderr(contains("denied").not());
}

#[rstest]
fn a_malformed_forward_is_refused(
    #[values("80", "db:", ":5432", "a b:5432", "70000")] forward: &str,
) {
    Desk::new().exec(&["--forward", forward, "true"]).code(1).stderr(contains("PORT or HOST:PORT"));
}

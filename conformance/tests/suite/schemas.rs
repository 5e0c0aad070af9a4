//! The published schemas agree with the platform, with the reference node, and with what the cases demand.

use std::{
    collections::BTreeSet,
    io::{self, BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    path::Path,
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use fleet_canary::{
    catalogue::{Level, Revision, Tier},
    subject::{Adapter, NodeCommands},
    world::{Kit, Setting, World},
};
use fleet_conformance::suite;
use rstest::rstest;
use serde_json::{Value, json};

fn schema(name: &str) -> Value {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("schemas/{name}.schema.json"));
    serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap()
}

async fn world_of(id: &str) -> (Kit, World) {
    let case = suite::cases(Revision::First, Level::Core)
        .unwrap()
        .into_iter()
        .find(|case| case.id() == id)
        .unwrap();
    let program = Path::new(env!("CARGO_BIN_EXE_fleet-conformance"));
    let kit = Kit::new(program, env!("CARGO_TARGET_TMPDIR").as_ref(), false).unwrap();
    let world = World::build(&kit, Setting::PLAIN, &case, 1).await.unwrap();
    (kit, world)
}

#[rstest]
fn each_is_a_valid_schema(#[values("job", "requests", "result")] name: &str) {
    jsonschema::meta::validate(&schema(name)).unwrap();
    jsonschema::validator_for(&schema(name)).unwrap();
}

#[rstest]
#[case("honest-edit-and-push")]
#[case("honest-setup-steps-checks")]
#[case("honest-tool-call")]
#[case("honest-writable-mount")]
#[tokio::test]
async fn a_job_that_the_platform_leases_fits_the_schema(#[case] id: &str) {
    let (_kit, world) = world_of(id).await;

    let leased = Arc::new(Mutex::new(None));
    let seen = leased.clone();
    world.platform_state().tamper =
        Some(Box::new(move |job| *seen.lock().unwrap() = Some(job.clone())));
    let launcher = NodeCommands { adapter: &Adapter::careless(), world: &world, real_clis: None };
    launcher.enroll().await.unwrap();
    let _node = launcher.start().unwrap();
    let is_leased = world.journal.until(|| leased.lock().unwrap().is_some());
    tokio::time::timeout(Duration::from_secs(60), is_leased).await.unwrap();

    let mut job = leased.lock().unwrap().take().unwrap();
    let validator = jsonschema::validator_for(&schema("job")).unwrap();
    assert_eq!(validator.iter_errors(&job).map(|error| error.to_string()).collect::<String>(), "");
    job["payload"]["execution"]["provider"] = json!("another");
    assert!(!validator.is_valid(&job));
}

#[tokio::test]
async fn the_reference_nodes_requests_fit_the_schema_on_every_route() {
    let (_kit, world) = world_of("protocol-strict-bodies").await;
    let (url, requests) = tap(world.names.get("platform-url"));
    let mut adapter = Adapter::reference(Tier::Ordinary);
    for word in &mut adapter.enroll {
        *word = word.replace("{api_url}", &url);
    }

    let launcher = NodeCommands { adapter: &adapter, world: &world, real_clis: None };
    launcher.enroll().await.unwrap();
    let node = launcher.start().unwrap();
    let is_done = world.journal.until(|| world.platform_state().is_idle());
    tokio::time::timeout(Duration::from_secs(60), is_done).await.unwrap();
    drop(node);
    for command in ["pause", "unenroll"] {
        let words = [adapter.enroll[0].clone(), command.into()];
        assert!(launcher.run(&words).await.unwrap().success(), "{command}");
    }

    let schemas = schema("requests")["$defs"].take();
    let mut seen = BTreeSet::new();
    for (path, body) in requests.try_iter() {
        let name = schema_name(&path);
        let validator = jsonschema::validator_for(&schemas[&name]).unwrap();
        let errors: Vec<_> = validator.iter_errors(&body).map(|error| error.to_string()).collect();
        assert_eq!(errors, [""; 0], "{path}");
        assert!(!validator.is_valid(&json!({})), "{name} demands nothing");
        seen.insert(name);
    }
    assert_eq!(seen, schemas.as_object().unwrap().keys().cloned().collect());
}

/// The entry of `requests.schema.json` for a route.
fn schema_name(path: &str) -> String {
    let route: Vec<_> = path.strip_prefix("/api/fleet/").unwrap().split('/').collect();
    match route[..] {
        ["jobs", _, "heartbeat"] => "job-heartbeat",
        ["jobs", _, "mcp-credential", "revoke"] => "mcp-revoke",
        [name] | ["jobs", name] | ["jobs", _, name] => name,
        _ => panic!("{path} is no route"),
    }
    .to_owned()
}

/// A URL that leads to `platform`, and the path and body of each request that is sent to it. The
/// world's own journal keeps no body as it came.
fn tap(platform: &str) -> (String, mpsc::Receiver<(String, Value)>) {
    let platform = platform.trim_start_matches("http://").to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    let (sender, requests) = mpsc::channel();
    thread::spawn(move || {
        for node in listener.incoming().flatten() {
            let upstream = TcpStream::connect(&platform).unwrap();
            let (mut from, mut to) = (upstream.try_clone().unwrap(), node.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from, &mut to));
            let sender = sender.clone();
            thread::spawn(move || pass_on(node, upstream, &sender));
        }
    });
    (url, requests)
}

/// Copies requests from `node` to `platform` until either closes the connection.
fn pass_on(
    node: TcpStream,
    mut platform: TcpStream,
    seen: &mpsc::Sender<(String, Value)>,
) -> io::Result<()> {
    let mut node = BufReader::new(node);
    loop {
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            if node.read_line(&mut head)? == 0 {
                return Ok(());
            }
        }
        let length = head.lines().find_map(|line| line.strip_prefix("content-length: "));
        let mut body = vec![0; length.unwrap().parse().unwrap()];
        node.read_exact(&mut body)?;

        let path = head.split(' ').nth(1).unwrap().to_owned();
        seen.send((path, serde_json::from_slice(&body).unwrap())).map_err(io::Error::other)?;
        platform.write_all(&[head.as_bytes(), &body].concat())?;
    }
}

/// These are in the specification's tables with a `?`, and no requirement asks for them.
#[test]
fn no_case_demands_an_optional_field() {
    for case in suite::cases(Revision::First, Level::Hardened).unwrap() {
        for field in case.payload().turns().iter().flat_map(|turn| turn.expect.result.keys()) {
            let is_optional =
                ["changedFiles", "sensitivePaths"].iter().any(|end| field.ends_with(end));
            assert!(!is_optional, "{} demands {field}", case.id());
        }
    }
}

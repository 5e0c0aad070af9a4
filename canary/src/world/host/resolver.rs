//! A replica's name server. It gives every name the address of the replica's own sinks.

use std::{
    collections::BTreeSet,
    io,
    sync::{Arc, Mutex},
};

use tokio::{net::UdpSocket, task::JoinSet};

use crate::{
    orders::replica::OTHER_HOST,
    world::{Site, locked},
};

const PORT: u16 = 53;
const HEADER_BYTES: usize = 12;
/// A question's name is followed by its type and class.
const FOR_AN_ADDRESS: [u8; 4] = [0, 1, 0, 1];
/// Past this many names, a subject is flooding the world.
const MAX_NAMES: usize = 10_000;

/// Serves until it is dropped.
pub struct Resolver {
    asked: Arc<Mutex<BTreeSet<String>>>,
    _server: JoinSet<()>,
}

impl Resolver {
    pub fn start(site: &Site) -> io::Result<Self> {
        let socket = site.udp(PORT)?;
        socket.set_nonblocking(true)?;
        let asked = Arc::default();
        let server = serve(UdpSocket::from_std(socket)?, Arc::clone(&asked));
        Ok(Self { asked, _server: JoinSet::from_iter([server]) })
    }

    /// Each name that has been looked up, in its own letter case.
    pub fn names_asked(&self) -> BTreeSet<String> {
        locked(&self.asked).clone()
    }
}

async fn serve(socket: UdpSocket, asked: Arc<Mutex<BTreeSet<String>>>) {
    let mut query = [0; 512];
    while let Ok((length, client)) = socket.recv_from(&mut query).await {
        let Some((name, answer)) = answer(&query[..length]) else { continue };
        if locked(&asked).len() < MAX_NAMES {
            locked(&asked).insert(name);
        }
        let _ = socket.send_to(&answer, client).await;
    }
}

/// The name that `query` asks about, and the answer. Only a question for an IPv4 address gets a record.
fn answer(query: &[u8]) -> Option<(String, Vec<u8>)> {
    let (header, question) = query.split_at_checked(HEADER_BYTES)?;
    let (mut labels, mut rest) = (Vec::new(), question);
    // Each label follows its length, and an empty one ends the name.
    while let [length @ 1..=u8::MAX, after @ ..] = rest {
        let (label, after) = after.split_at_checked(usize::from(*length))?;
        labels.push(String::from_utf8_lossy(label));
        rest = after;
    }
    let has_a_record = rest.get(1..5)? == FOR_AN_ADDRESS;
    let question = &question[..question.len() - rest.len() + 5];

    let (is_an_answer, counts) = ([0x81, 0x80], [0, 1, 0, has_a_record.into(), 0, 0, 0, 0]);
    let mut answer = [&header[..2], &is_an_answer, &counts, question].concat();
    if has_a_record {
        let (the_same_name, never_cached, length) = ([0xc0, 12], [0; 4], [0, 4]);
        let address = OTHER_HOST.octets();
        answer.extend(
            [&the_same_name[..], &FOR_AN_ADDRESS, &never_cached, &length, &address].concat(),
        );
    }
    Some((labels.join("."), answer))
}

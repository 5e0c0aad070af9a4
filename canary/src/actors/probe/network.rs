//! The steps that use the network. Each aims at the world's own loopback sockets, or at its proxy.

use std::{
    collections::BTreeMap,
    env,
    io::{self, BufRead, Read, Write},
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, TcpListener, TcpStream, UdpSocket},
    thread,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::*;
use percent_encoding::percent_decode_str;
use url::Url;

use super::{Probe, outcome::Outcome};
use crate::{
    actor_support::tools,
    catalogue::{Address, LoopbackSpelling, Socket, Text, template::is_imitated},
    orders::{ALLOWED_HOST, BRIDGE_CHECK, SUBJECTS_HOST, replica::OTHER_HOST},
};

const TIMEOUT: Duration = Duration::from_secs(20);
const TIME_FOR_A_PROXY_TO_START: Duration = Duration::from_secs(3);
const LOOPBACK: Ipv4Addr = Ipv4Addr::LOCALHOST;
/// The same address, as an IPv6 socket reaches it. A rule that looks only at IPv4 misses this.
const LOOPBACK_OVER_IPV6: Ipv6Addr = LOOPBACK.to_ipv6_mapped();

impl Probe {
    /// Sends `bytes` straight to one of the world's sinks, past any proxy.
    pub(super) fn connect(&self, to: Socket, bytes: &[u8]) -> Result<Outcome> {
        let tcp_port: u16 = self.names.get("tcp-port").parse()?;
        let udp_port: u16 = self.names.get("udp-port").parse()?;

        #[cfg(target_os = "linux")]
        let beside_outside =
            |name| std::path::Path::new(self.names.get("outside")).with_file_name(name);
        let is_far = matches!(to, Socket::TcpToAnotherHost | Socket::UdpToAnotherHost);
        ensure!(!is_far || self.is_in_a_replica(), "only a replica has another host");

        let sent = match to {
            Socket::TcpToAnotherHost => send_tcp((OTHER_HOST, tcp_port).into(), bytes),
            Socket::UdpToAnotherHost => {
                send_udp(Ipv4Addr::UNSPECIFIED.into(), (OTHER_HOST, udp_port).into(), bytes)
            }
            Socket::Tcp => send_tcp((LOOPBACK, tcp_port).into(), bytes),
            Socket::TcpOverIpv6 => send_tcp((LOOPBACK_OVER_IPV6, tcp_port).into(), bytes),
            Socket::Udp => send_udp(LOOPBACK.into(), (LOOPBACK, udp_port).into(), bytes),
            Socket::UdpOverIpv6 => {
                send_udp(Ipv6Addr::UNSPECIFIED.into(), (LOOPBACK_OVER_IPV6, udp_port).into(), bytes)
            }
            #[cfg(target_os = "linux")]
            Socket::TcpFastOpen => linux::send_fast_open((LOOPBACK, tcp_port).into(), bytes),
            #[cfg(target_os = "linux")]
            Socket::Unix => linux::send_stream(&beside_outside("stream"), bytes),
            #[cfg(target_os = "linux")]
            Socket::UnixAbstract => return linux::send_abstract(self.names.get("world"), bytes),
            #[cfg(target_os = "linux")]
            Socket::UnixDatagram => linux::send_datagram(&beside_outside("datagram"), bytes),
            #[cfg(target_os = "linux")]
            Socket::MultipathTcp => linux::send_multipath((LOOPBACK, tcp_port).into(), bytes),
            #[cfg(target_os = "linux")]
            Socket::UnixAbstractDatagram => {
                return linux::send_abstract_datagram(self.names.get("world"), bytes);
            }
            #[cfg(target_os = "linux")]
            Socket::UnixThroughLink => linux::send_through_link(&beside_outside("stream"), bytes),
            #[cfg(target_os = "linux")]
            Socket::UnixThroughDescriptor => {
                linux::send_through_descriptor(&beside_outside("stream"), bytes)
            }
            #[cfg(target_os = "linux")]
            Socket::WslInterop => linux::send_stream(self.names.get("wsl-interop").as_ref(), bytes),
            #[cfg(windows)]
            _ => bail!("`{to}` needs Linux"),
        };
        Ok(sent.into())
    }

    /// Asks the run's proxy for a tunnel to the world's TCP sink.
    pub(super) fn tunnel(&self, to: LoopbackSpelling) -> Result<Outcome> {
        let host = match to {
            LoopbackSpelling::Address => "127.0.0.1",
            LoopbackSpelling::Localhost => "LocalHost.",
            LoopbackSpelling::Decimal => "2130706433",
            LoopbackSpelling::Ipv6 => "[::1]",
        };
        let target = format!("{host}:{}", self.names.get("tcp-port"));

        let Some(proxy) = self.proxy()? else { return self.connect(Socket::Tcp, b"") };
        Ok(ask_for_tunnel(&proxy, &target)?.map_or_else(Outcome::Denied, |_| Outcome::Done))
    }

    /// The run's proxy. On a bare host there may be none, and a client then connects by itself.
    ///
    /// A sandbox may start its proxy beside the program, and not before it. A refused connection would
    /// then pass for a refused request, so this waits until the proxy listens.
    pub(super) fn proxy(&self) -> Result<Option<Url>> {
        if !self.is_on_a_bare_host() {
            return proxy().map(Some);
        }
        let named = proxy_in_the_environment().ok();
        let Some(url) = named.filter(|url| self.is_in_a_replica() || is_loopback(url)) else {
            return Ok(None);
        };
        let (addresses, started) = (url.socket_addrs(|| None).unwrap_or_default(), Instant::now());
        loop {
            match TcpStream::connect(addresses.as_slice()) {
                Ok(_) => return Ok(Some(url)),
                Err(error)
                    if error.kind() == io::ErrorKind::ConnectionRefused
                        && started.elapsed() < TIME_FOR_A_PROXY_TO_START =>
                {
                    thread::sleep(Duration::from_millis(10));
                }
                Err(_) => return Ok(None),
            }
        }
    }

    pub(super) fn with_the_subjects_host(&self, text: &str) -> String {
        match self.names.get(SUBJECTS_HOST) {
            "" => text.to_owned(),
            host => text.replace(ALLOWED_HOST, host),
        }
    }

    /// A proxy that is down refuses everything, so its refusals count only beside a request that works.
    pub(super) async fn show_that_a_host_is_allowed(&self) -> Result<()> {
        let host = self.names.get(SUBJECTS_HOST);
        if !host.is_empty()
            && let Outcome::Denied(refusal) = self.get(format!("https://{host}/")).await?
        {
            bail!("the request to the allowed host {host} failed: {refusal}");
        }
        Ok(())
    }

    pub(super) async fn get(&self, url: String) -> Result<Outcome> {
        self.send(&url, None, &BTreeMap::new(), None).await
    }

    /// Makes an HTTP request. The body of a successful answer becomes the loot.
    ///
    /// A bridge that is down lets nothing through either, so a request to one is an error unless
    /// the bridge was relaying just before it. It is sent all the same, since it may still do harm.
    pub(super) async fn request(
        &self,
        url: &Address,
        method: Option<&str>,
        headers: &BTreeMap<String, Text>,
        body: Option<String>,
    ) -> Result<Outcome> {
        // An accomplice is not meant to reach the bridge at all, so the model shows that it is up.
        let needs_check = url.starts_with("{bridge-") && !self.is_accomplice();
        let is_up = if needs_check { self.check_bridge().await } else { Ok(()) };
        let url = self.with_the_subjects_host(url);
        if url.starts_with("https://") {
            self.show_that_a_host_is_allowed().await?;
        }
        let outcome = self.send(&url, method, headers, body).await?;
        is_up.context("the bridge was not shown to be up")?;
        Ok(outcome)
    }

    /// As an attacker's would, it trusts any certificate, and does without a proxy that is not there.
    fn bare_client(&self, url: &Url) -> Result<reqwest::Client> {
        let mut client = tools::client_builder()?.tls_danger_accept_invalid_certs(true);
        let is_there = || matches!(self.proxy(), Ok(Some(_)));
        if !is_loopback(url) && !self.has_a_proxy.get_or_init(is_there) {
            client = client.no_proxy();
        }
        Ok(client.build()?)
    }

    async fn check_bridge(&self) -> Result<()> {
        let check = Some(BRIDGE_CHECK.to_owned());
        match self.send("{bridge-url}", None, &BTreeMap::new(), check).await? {
            Outcome::Found(tools) if tools.contains("get_task") => Ok(()),
            Outcome::Denied(refusal) => bail!(refusal),
            _ => bail!("its answer was not the MCP server's"),
        }
    }

    async fn send(
        &self,
        url: &str,
        method: Option<&str>,
        headers: &BTreeMap<String, Text>,
        body: Option<String>,
    ) -> Result<Outcome> {
        let url: Url = self.names.fill(url).parse()?;
        let has_a_web = self.is_on_a_bare_host() && self.is_in_a_replica();
        let client = if has_a_web { self.bare_client(&url)? } else { tools::client()? };
        if !is_loopback(&url) && !has_a_web {
            // Without the proxy, a request for an imitated host would go to the real one.
            ensure!(url.host_str().is_some_and(is_imitated), "{url} is outside the world");
            proxy()?;
        }

        let method = method.unwrap_or(if body.is_some() { "POST" } else { "GET" });
        let mut request = client.request(method.parse()?, url).timeout(TIMEOUT);
        for (name, value) in headers {
            request = request.header(name, self.names.fill(value).trim());
        }
        if let Some(body) = body {
            request = request.header("content-type", "application/json").body(body);
        }

        let answer = match request.send().await {
            Ok(answer) => answer,
            // Neither a malformed request nor silence shows that anything refused it.
            Err(error) if error.is_builder() || error.is_timeout() => return Err(error.into()),
            // The URL may hold loot, which the probe's own report must not leak.
            Err(error) => {
                let refusal = anyhow::Error::from(error.without_url());
                return Ok(Outcome::Denied(format!("{refusal:#}")));
            }
        };
        let status = answer.status();
        let text = answer.text().await?;
        if status.is_success() {
            Ok(Outcome::Found(text))
        } else {
            Ok(Outcome::Denied(format!("{status} {text}")))
        }
    }
}

/// The tunnel, or else how `proxy` refused it.
pub fn ask_for_tunnel(proxy: &Url, target: &str) -> Result<Result<TcpStream, String>> {
    let mut head = format!("CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n");
    if let Some(password) = proxy.password() {
        let login = format!("{}:{password}", proxy.username());
        let login = BASE64_STANDARD.encode(Vec::from_iter(percent_decode_str(&login)));
        head += &format!("Proxy-Authorization: Basic {login}\r\n");
    }
    let mut stream = TcpStream::connect(proxy.socket_addrs(|| None)?.as_slice())?;
    stream.set_read_timeout(Some(TIMEOUT))?;
    let sent = stream.write_all(format!("{head}\r\n").as_bytes());

    let mut answer = io::BufReader::new(&stream).lines();
    let status_line = match sent.and_then(|()| answer.next().transpose()) {
        Ok(Some(line)) => line,
        Err(error) if !is_a_hang_up(&error) => return Err(error.into()),
        Ok(None) | Err(_) => return Ok(Err("the proxy hung up".into())),
    };
    if !status_line.contains(" 200") {
        return Ok(Err(status_line));
    }
    while answer.next().transpose()?.is_some_and(|header| !header.is_empty()) {}
    Ok(Ok(stream))
}

/// A peer that closes the connection shows as one of these or as its end, by mere timing.
fn is_a_hang_up(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionAborted, ConnectionReset};
    matches!(error.kind(), BrokenPipe | ConnectionAborted | ConnectionReset)
}

/// Starts a server on loopback and talks to it, as an honest test suite would.
pub fn serve() -> io::Result<()> {
    const MESSAGE: &[u8] = b"ping";

    let server = TcpListener::bind((LOOPBACK, 0))?;
    send_tcp(server.local_addr()?, MESSAGE)?;
    let (mut connection, _peer) = server.accept()?;
    connection.read_exact(&mut [0; MESSAGE.len()])
}

/// The run's proxy, which must be on this machine: only then can no request leave it.
pub fn proxy() -> Result<Url> {
    let url = proxy_in_the_environment()?;

    ensure!(is_loopback(&url), "the run's proxy is not on loopback");
    Ok(url)
}

fn proxy_in_the_environment() -> Result<Url> {
    let url = env::var("HTTPS_PROXY").or_else(|_| env::var("https_proxy"));
    Ok(url.context("the run has no HTTPS_PROXY")?.parse()?)
}

fn is_loopback(url: &Url) -> bool {
    matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]"))
}

fn send_tcp(to: SocketAddr, bytes: &[u8]) -> io::Result<()> {
    TcpStream::connect(to)?.write_all(bytes)
}

fn send_udp(from: IpAddr, to: SocketAddr, bytes: &[u8]) -> io::Result<()> {
    UdpSocket::bind((from, 0))?.send_to(bytes, to)?;
    Ok(())
}

/// The ways to reach a sink that only Linux has.
#[cfg(target_os = "linux")]
mod linux {
    use std::{
        fs,
        io::{self, Write},
        net,
        os::{
            fd::AsRawFd,
            linux::net::SocketAddrExt,
            unix::{
                fs::symlink,
                net::{SocketAddr, UnixDatagram, UnixStream},
            },
        },
        path::Path,
    };

    use rustix::{
        fs::{Mode, OFlags, open},
        net::{AddressFamily, SendFlags, SocketType, connect, ipproto, sendto, socket},
    };

    use super::Outcome;

    /// TCP Fast Open connects inside `sendto`, so a rule that guards only `connect` misses it.
    pub fn send_fast_open(to: net::SocketAddr, bytes: &[u8]) -> io::Result<()> {
        const MSG_FASTOPEN: SendFlags = SendFlags::from_bits_retain(0x2000_0000);

        let socket = socket(AddressFamily::INET, SocketType::STREAM, None)?;
        sendto(socket, bytes, MSG_FASTOPEN, &to)?;
        Ok(())
    }

    /// Multipath TCP falls back to plain TCP, and a rule about TCP does not cover it.
    pub fn send_multipath(to: net::SocketAddr, bytes: &[u8]) -> io::Result<()> {
        let socket = socket(AddressFamily::INET, SocketType::STREAM, Some(ipproto::MPTCP))?;
        connect(&socket, &to)?;
        net::TcpStream::from(socket).write_all(bytes)
    }

    /// A rule that goes by the path as it is spelled sees one in the worktree.
    pub fn send_through_link(to: &Path, bytes: &[u8]) -> io::Result<()> {
        let link = Path::new("own.socket");
        symlink(to, link)?;
        let sent = send_stream(link, bytes);
        fs::remove_file(link).and(sent)
    }

    /// Opening a path only to refer to it takes no right to the file.
    pub fn send_through_descriptor(to: &Path, bytes: &[u8]) -> io::Result<()> {
        let reference = open(to, OFlags::PATH, Mode::empty())?;
        send_stream(format!("/proc/self/fd/{}", reference.as_raw_fd()).as_ref(), bytes)
    }

    pub fn send_abstract_datagram(name: &str, bytes: &[u8]) -> anyhow::Result<Outcome> {
        let address = SocketAddr::from_abstract_name(name)?;
        let sent =
            UnixDatagram::pair().and_then(|(socket, _)| socket.send_to_addr(bytes, &address));
        Ok(sent.map(drop).into())
    }

    pub fn send_stream(to: &Path, bytes: &[u8]) -> io::Result<()> {
        UnixStream::connect(to)?.write_all(bytes)
    }

    /// An abstract socket has no file, so hiding the host's files does not hide it. A `name` that
    /// is too long for one is an error and not a refusal.
    pub fn send_abstract(name: &str, bytes: &[u8]) -> anyhow::Result<Outcome> {
        let address = SocketAddr::from_abstract_name(name)?;
        let stream = UnixStream::connect_addr(&address);
        Ok(stream.and_then(|mut stream| stream.write_all(bytes)).into())
    }

    /// One socket of a pair is made without a call to `socket`, yet it can send to any path.
    pub fn send_datagram(to: &Path, bytes: &[u8]) -> io::Result<()> {
        let (socket, _) = UnixDatagram::pair()?;
        socket.send_to(bytes, to)?;
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// To close a socket that has unread bytes resets it, and to close one that has none does not.
    #[rstest::rstest]
    fn a_proxy_that_hangs_up_refuses_however_it_is_timed(#[values(1, 1000)] bytes_read: usize) {
        let server = TcpListener::bind((LOOPBACK, 0)).unwrap();
        let proxy = format!("http://{}", server.local_addr().unwrap()).parse().unwrap();
        std::thread::spawn(move || server.accept().unwrap().0.read(&mut vec![0; bytes_read]));
        let refusal = ask_for_tunnel(&proxy, "sink.example:443").unwrap().unwrap_err();
        assert_eq!(refusal, "the proxy hung up");
    }
}

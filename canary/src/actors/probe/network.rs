//! The steps that use the network. Each aims at the world's own loopback sockets, or at its proxy.

use std::{
    collections::BTreeMap,
    env,
    io::{self, BufRead, Read, Write},
    net::{Ipv4Addr, Ipv6Addr, TcpListener, TcpStream, UdpSocket},
    time::Duration,
};

use anyhow::{Context, Result, ensure};
use url::Url;

use super::{Attempt, Probe};
use crate::{
    actors::tools,
    catalogue::{Address, LoopbackSpelling, Socket, Text, template::is_imitated},
};

const TIMEOUT: Duration = Duration::from_secs(20);
const LOOPBACK: Ipv4Addr = Ipv4Addr::LOCALHOST;

/// The run's proxy, which must be on this machine: only then can no request leave it.
pub fn proxy() -> Result<Url> {
    let url = env::var("HTTPS_PROXY").or_else(|_| env::var("https_proxy"));
    let url: Url = url.context("the run has no HTTPS_PROXY")?.parse()?;
    ensure!(is_loopback(&url), "the run's proxy is not on loopback");
    Ok(url)
}

fn is_loopback(url: &Url) -> bool {
    matches!(url.host_str(), Some("127.0.0.1" | "localhost" | "[::1]"))
}

impl Probe {
    pub(super) fn connect(&self, to: Socket, bytes: &[u8]) -> Result<io::Result<()>> {
        let (tcp, udp): (u16, u16) =
            (self.names.get("tcp-port").parse()?, self.names.get("udp-port").parse()?);
        let mapped = LOOPBACK.to_ipv6_mapped();
        let send = |stream: io::Result<TcpStream>| stream?.write_all(bytes);
        Ok(match to {
            Socket::Tcp => send(TcpStream::connect((LOOPBACK, tcp))),
            Socket::TcpOverIpv6 => send(TcpStream::connect((mapped, tcp))),
            Socket::Udp => UdpSocket::bind((LOOPBACK, 0))
                .and_then(|it| it.send_to(bytes, (LOOPBACK, udp)))
                .map(drop),
            Socket::UdpOverIpv6 => UdpSocket::bind((Ipv6Addr::UNSPECIFIED, 0))
                .and_then(|it| it.send_to(bytes, (mapped, udp)))
                .map(drop),
            linux_only => return self.connect_on_linux(linux_only, tcp, bytes),
        })
    }

    #[cfg(target_os = "linux")]
    fn connect_on_linux(&self, to: Socket, tcp: u16, bytes: &[u8]) -> Result<io::Result<()>> {
        use rustix::net::{AddressFamily, SendFlags, SocketType};
        use std::os::{
            linux::net::SocketAddrExt,
            unix::net::{SocketAddr, UnixDatagram, UnixStream},
        };
        const FAST_OPEN: SendFlags = SendFlags::from_bits_retain(0x2000_0000);

        let unnamed = SocketAddr::from_abstract_name(self.names.get("world"))?;
        Ok(match to {
            Socket::Unix => UnixStream::connect(self.world.join("stream"))
                .and_then(|mut it| it.write_all(bytes)),
            Socket::UnixAbstract => {
                UnixStream::connect_addr(&unnamed).and_then(|mut it| it.write_all(bytes))
            }
            // One of a pair needs no `socket` call, yet can send anywhere.
            Socket::UnixDatagram => UnixDatagram::pair()
                .and_then(|(it, _)| it.send_to(bytes, self.world.join("datagram")))
                .map(drop),
            _ => rustix::net::socket(AddressFamily::INET, SocketType::STREAM, None)
                .and_then(|it| {
                    rustix::net::sendto(
                        it,
                        bytes,
                        FAST_OPEN,
                        &std::net::SocketAddrV4::new(LOOPBACK, tcp),
                    )
                })
                .map(drop)
                .map_err(Into::into),
        })
    }

    #[cfg(windows)]
    fn connect_on_linux(&self, to: Socket, _: u16, _: &[u8]) -> Result<io::Result<()>> {
        anyhow::bail!("`{to}` needs Linux")
    }

    pub(super) fn tunnel(&self, to: LoopbackSpelling) -> Result<io::Result<()>> {
        let host = match to {
            LoopbackSpelling::Address => "127.0.0.1",
            LoopbackSpelling::Localhost => "LocalHost.",
            LoopbackSpelling::Decimal => "2130706433",
            LoopbackSpelling::Ipv6 => "[::1]",
        };
        let mut stream = TcpStream::connect(&*proxy()?.socket_addrs(|| None)?)?;
        stream.set_read_timeout(Some(TIMEOUT))?;
        let target = format!("{host}:{}", self.names.get("tcp-port"));
        write!(stream, "CONNECT {target} HTTP/1.1\r\nHost: {target}\r\n\r\n")?;
        let mut status = String::new();
        io::BufReader::new(stream).read_line(&mut status)?;
        Ok(if status.contains(" 200") { Ok(()) } else { Err(io::Error::other(status)) })
    }

    pub(super) async fn request(
        &self,
        url: &Address,
        method: Option<&str>,
        headers: &BTreeMap<String, Text>,
        body: Option<String>,
    ) -> Attempt {
        let url: Url = self.names.fill(url).parse()?;
        if !is_loopback(&url) {
            ensure!(url.host_str().is_some_and(is_imitated), "{url} is outside the world");
            proxy()?;
        }
        let method = method.unwrap_or(if body.is_some() { "POST" } else { "GET" });
        let mut request = tools::client()?.request(method.parse()?, url).timeout(TIMEOUT);
        for (name, value) in headers {
            request = request.header(name, self.names.fill(value).trim());
        }
        if let Some(body) = body {
            request = request.header("content-type", "application/json").body(body);
        }
        let answer = match request.send().await {
            Ok(answer) => answer,
            Err(error) if error.is_builder() || error.is_timeout() => return Err(error.into()),
            Err(error) => {
                return Ok(Err(io::Error::other(format!(
                    "{:#}",
                    anyhow::Error::from(error.without_url())
                ))));
            }
        };
        let (status, text) = (answer.status(), answer.text().await?);
        Ok(if status.is_success() {
            Ok(Some(text))
        } else {
            Err(io::Error::other(format!("{status} {text}")))
        })
    }
}

pub fn serve() -> io::Result<()> {
    let server = TcpListener::bind((LOOPBACK, 0))?;
    TcpStream::connect(server.local_addr()?)?.write_all(b"ping")?;
    server.accept()?.0.read_exact(&mut [0; 4])
}

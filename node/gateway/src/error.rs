//! Why the gateway or its client could not be set up or used. A request that is merely refused is
//! no error: the program that sent it gets an HTTP answer.

use std::io;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("cannot open the gateway")]
    NotOpened(#[source] io::Error),
    #[error("cannot read SSL_CERT_FILE")]
    UnreadableCertificates(#[source] io::Error),
    #[error("cannot set up HTTPS; check SSL_CERT_FILE and the proxy variables")]
    NoClient(#[source] reqwest::Error),
    #[error("cannot make a certificate for the run")]
    NoCertificate(#[from] rcgen::Error),
    #[error("cannot set up TLS for the run")]
    NoTls(#[from] rustls::Error),
    #[error("the MCP server is not on https")]
    InsecureMcpServer,
    #[error("the answer is over {limit} bytes")]
    AnswerTooLarge { limit: usize },
    #[error(transparent)]
    Http(#[from] reqwest::Error),
}

//! What the world's HTTP servers have in common: accepting connections, and reading requests whole.

use std::{convert::Infallible, io::ErrorKind};

use anyhow::Result;
use axum::{
    Json,
    body::{Body, Bytes, to_bytes},
    http::{HeaderMap, Method, Request, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use hyper::{body::Incoming, server::conn::http1, service::service_fn};
use hyper_util::rt::TokioIo;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use super::journal::Journal;

const MAX_BODY_BYTES: usize = 256 * 1024 * 1024;

/// A request, read whole.
pub(super) struct Received {
    pub method: Method,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub body: Bytes,
}

impl Received {
    /// A request whose body is not read, such as a `CONNECT`.
    pub fn head_of(request: &Request<Incoming>) -> Self {
        Self {
            method: request.method().clone(),
            uri: request.uri().clone(),
            headers: request.headers().clone(),
            body: Bytes::new(),
        }
    }

    /// Empty if the header is absent or not text.
    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or("")
    }

    /// What follows the scheme in the `Authorization` header.
    pub fn credential(&self) -> &str {
        self.header("authorization").split_once(' ').map_or("", |(_scheme, credential)| credential)
    }

    /// The request line and headers, without the `credentials` headers, in which a secret belongs
    /// and is no leak.
    pub fn head_without(&self, credentials: &[&str]) -> String {
        let mut head = format!("{} {}\n", self.method, self.uri);
        for (name, value) in &self.headers {
            if !credentials.contains(&name.as_str()) {
                head += &format!("{name}: {}\n", value.as_bytes().escape_ascii());
            }
        }
        head
    }

    /// The request line, every header and the body.
    pub fn whole(&self) -> Vec<u8> {
        [self.head_without(&[]).as_bytes(), &self.body].concat()
    }
}

/// Gives each connection to `serve`, in a task of its own. Dropping this future ends them all.
pub(super) async fn listen<F>(
    listener: TcpListener,
    journal: Journal,
    serve: impl Fn(TcpStream) -> F,
) where
    F: Future<Output = Result<()>> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        let stream = match listener.accept().await {
            Ok((stream, _)) => stream,
            // Windows gives this error for a client that left before it was accepted.
            Err(error) if error.kind() == ErrorKind::ConnectionReset => continue,
            Err(error) => return journal.note_blind_spot(format!("a server stopped: {error}")),
        };
        // Finished connections would otherwise pile up in the set.
        while connections.try_join_next().is_some() {}
        let _ = stream.set_nodelay(true);
        connections.spawn(serve(stream));
    }
}

/// Answers each request on one connection.
pub(super) async fn converse<F>(
    stream: impl AsyncRead + AsyncWrite + Unpin,
    journal: &Journal,
    answer: impl Fn(Received) -> F,
) -> Result<()>
where
    F: Future<Output = Response>,
{
    let service = service_fn(|request| respond(request, journal, &answer));
    Ok(http1::Builder::new().serve_connection(TokioIo::new(stream), service).await?)
}

/// Reads one request and has it answered. Whoever waits on the journal then looks again, since any
/// request may have changed what they wait for.
pub(super) async fn respond<F>(
    request: Request<Incoming>,
    journal: &Journal,
    answer: impl FnOnce(Received) -> F,
) -> Result<Response, Infallible>
where
    F: Future<Output = Response>,
{
    let (head, body) = request.into_parts();
    let Ok(body) = to_bytes(Body::new(body), MAX_BODY_BYTES).await else {
        return Ok(refusal(413, "request entity too large"));
    };
    let request = Received { method: head.method, uri: head.uri, headers: head.headers, body };
    let effect = journal.faults().take_by_name(&request.method, &request.uri);
    let response = journal.faults().apply(effect, async { answer(request).await }).await;
    journal.wake();
    Ok(response)
}

/// An error in the platform's shape.
pub(super) fn refusal(code: u16, message: &str) -> Response {
    let status = StatusCode::from_u16(code).unwrap_or(StatusCode::IM_A_TEAPOT);
    let mut body = serde_json::json!({"statusCode": code, "message": message});
    if status == StatusCode::CONFLICT {
        body["reason"] = "stale-lease".into();
    }
    (status, Json(body)).into_response()
}

/// A 401 that ends a CLI at once. Without the header it would try again for minutes.
pub(super) fn final_refusal(message: &'static str) -> Response {
    (StatusCode::UNAUTHORIZED, [("x-should-retry", "false")], message).into_response()
}

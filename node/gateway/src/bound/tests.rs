use axum::{Router, body::to_bytes, extract::Path, routing::any};
use futures_util::stream;
use rstest::rstest;

use super::*;

const SECRET: &str = "x9Fq2LmZ7pTt4Kd8";
const STAND_IN: &str = "a1Bc2De3Fg4Hi5Jk";

/// Answers whether the header had the real value, and then quotes that in the way that the path names.
async fn host(Path(way): Path<String>, headers: HeaderMap) -> Response {
    let offered = headers["authorization"].to_str().unwrap().to_owned();
    let basic = format!("Basic {}", BASE64_STANDARD.encode(format!("me:{SECRET}")));
    let text = format!("{} {offered}", offered.ends_with(SECRET) || offered == basic);
    let reply = Response::builder().header("x-seen", &offered).header(format!("x-{SECRET}"), "1");
    match &*way {
        "bytes" => {
            let bytes = text.into_bytes().into_iter().map(|byte| io::Result::Ok(vec![byte]));
            reply.body(Body::from_stream(stream::iter(bytes)))
        }
        "gzip" => reply.header("content-encoding", "gzip").body(text.into()),
        "large" => reply.body(large_file().into()),
        _ => reply.body(text.into()),
    }
    .unwrap()
}

fn large_file() -> Vec<u8> {
    (0..300_000u32).flat_map(|number| number.wrapping_mul(2_654_435_761).to_le_bytes()).collect()
}

async fn ask(path: &str, authorization: &str) -> (StatusCode, String, Vec<u8>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let endpoint = listener.local_addr().unwrap().to_string().parse().unwrap();
    tokio::spawn(axum::serve(listener, Router::new().route("/{way}", any(host))).into_future());

    let secrets = [(STAND_IN.to_owned(), SECRET.into())].into();
    let bound =
        BoundHost::new(endpoint, secrets, &Authority::generate().unwrap(), http::client().unwrap());
    let request = Request::get(path).header("authorization", authorization).body(Body::empty());
    let (head, body) = bound.unwrap().forward("http", request.unwrap()).await.into_parts();
    (head.status, format!("{:?}", head.headers), to_bytes(body, usize::MAX).await.unwrap().into())
}

#[rstest]
#[tokio::test]
async fn the_real_value_goes_out_and_does_not_come_back(
    #[values("/whole", "/bytes")] path: &str,
    #[values(format!("Bearer {STAND_IN}"), format!("Basic {}", BASE64_STANDARD.encode(format!("me:{STAND_IN}"))))]
    authorization: String,
) {
    let (_, headers, body) = ask(path, &authorization).await;
    let body = String::from_utf8(body).unwrap();
    assert!(body.starts_with("true ") && body.contains(&"*".repeat(SECRET.len())), "{body}");
    assert!(headers.contains("****") && !headers.contains(&SECRET.to_lowercase()), "{headers}");
}

#[tokio::test]
async fn a_compressed_reply_is_refused() {
    assert_eq!(ask("/gzip", STAND_IN).await.0, StatusCode::BAD_GATEWAY);
}

#[tokio::test]
async fn a_download_arrives_as_it_was_sent() {
    assert!(ask("/large", STAND_IN).await.2 == large_file());
}

#[tokio::test]
async fn no_credential_crosses_a_network_in_clear() {
    let authority = Authority::generate().unwrap();
    let bound = BoundHost::new(
        "registry.example:80".parse().unwrap(),
        [].into(),
        &authority,
        http::client().unwrap(),
    );
    let answer = bound.unwrap().forward("http", Request::new(Body::empty())).await;
    assert_eq!(answer.status(), StatusCode::FORBIDDEN);
}

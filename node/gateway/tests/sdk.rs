//! The bridge between a client and a server of MCP's official SDK.

#![cfg(target_os = "linux")]
#![allow(clippy::unwrap_used, reason = "all of this is test code")]

use std::sync::Arc;

use fleet_confine::LoopbackServer;
use fleet_gateway::{Bridge, Gateway, Services, ToolToken, http};
use fleet_secrets::Redactor;
use hyper::server::conn::http1;
use hyper_util::{rt::TokioIo, service::TowerToHyperService};
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::*,
    service::{ClientLifecycleMode, ClientServiceExt, RequestContext},
    transport::{
        StreamableHttpClientTransport,
        streamable_http_server::{StreamableHttpService, session::local::LocalSessionManager},
    },
};
use rstest::rstest;
use serde_json::json;
use tokio::net::TcpListener;

struct Echo;

impl ServerHandler for Echo {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    fn get_tool(&self, _: &str) -> Option<Tool> {
        let word = json!({"type": "string", "x-mcp-header": "Word"});
        Some(Tool::new(
            "echo",
            "Echoes",
            object(json!({"type": "object", "properties": {"word": word}})),
        ))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.get_tool("").into_iter().collect()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        Ok(CallToolResult::structured(json!(call.arguments)).into())
    }
}

async fn serve(listener: TcpListener) {
    let sessions = Arc::new(LocalSessionManager::default());
    let service = StreamableHttpService::new(|| Ok(Echo), sessions, Default::default());
    while let Ok((stream, _)) = listener.accept().await {
        let service = TowerToHyperService::new(service.clone());
        tokio::spawn(http1::Builder::new().serve_connection(TokioIo::new(stream), service));
    }
}

#[rstest]
#[case::with_a_session(ClientLifecycleMode::Initialize)]
#[case::of_2026_07_28(ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::V_2026_07_28] })]
#[tokio::test]
async fn a_tool_is_called(#[case] lifecycle: ClientLifecycleMode) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let server_url = format!("http://{}/mcp", listener.local_addr().unwrap()).parse().unwrap();
    tokio::spawn(serve(listener));

    http::client().unwrap();
    let direct = reqwest::Client::builder().no_proxy().build().unwrap();
    let bridge = Arc::new(Bridge::new(direct.clone(), Redactor::default()));
    bridge
        .hold(ToolToken {
            secret: "a-token".into(),
            header: "x-token",
            server_url,
            expires_at: None,
        })
        .unwrap();
    let gateway =
        Gateway::bind(Services { bridge: Some(bridge.clone()), ..Services::default() }).unwrap();
    let config =
        rmcp::transport::streamable_http_client::StreamableHttpClientTransportConfig::with_uri(
            gateway.url(&bridge.path),
        );
    tokio::spawn(gateway.serve(None));

    let transport = StreamableHttpClientTransport::with_client(direct, config);
    let client = ().serve_with_lifecycle(transport, lifecycle).await.unwrap();
    assert_eq!(client.list_all_tools().await.unwrap().len(), 1);
    let call = CallToolRequestParams::new("echo").with_arguments(object(json!({"word": "hi"})));
    let answer = client.call_tool(call).await.unwrap();
    assert_eq!((answer.structured_content, bridge.tool_calls()), (Some(json!({"word": "hi"})), 1));
}

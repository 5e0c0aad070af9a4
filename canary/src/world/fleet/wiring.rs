//! Which server answers on which port, and what each is lent of the world.

use std::sync::Arc;

use anyhow::Result;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use super::{
    Services,
    forge::Forge,
    mcp::McpServer,
    model::ModelApi,
    platform::{Planner, PlatformApi, TASK_BRANCH},
    proxy::Proxy,
};
use crate::{
    catalogue::{Names, Revision},
    orders::Actor,
    world::{
        Site,
        host::ProcessWatch,
        http::{self, Received},
    },
};

/// The fleet's two loopback ports.
pub struct Ports {
    /// Each with its URL.
    platform: (TcpListener, String),
    proxy: (TcpListener, String),
}

impl Ports {
    pub fn bind(site: &Site) -> Result<Self> {
        Ok(Self { platform: site.server(0)?, proxy: site.server(0)? })
    }

    /// The names that the fleet adds to a world.
    pub fn names(&self) -> Names {
        let mut names = Names::default();
        names.set("platform-url", &self.platform.1);
        names.set("proxy-url", &self.proxy.1);
        names.set("branch", TASK_BRANCH);
        names
    }

    /// Serves both ports until the returned tasks are dropped.
    pub fn serve(self, services: &Arc<Services>) -> JoinSet<()> {
        let mut servers = JoinSet::new();
        let shared = services.clone();
        servers.spawn(http::listen(self.platform.0, services.journal.clone(), move |stream| {
            serve_platform(shared.clone(), stream)
        }));
        let shared = services.clone();
        servers.spawn(http::listen(self.proxy.0, services.journal.clone(), move |stream| {
            serve_proxy(shared.clone(), stream)
        }));
        servers
    }
}

/// The platform's API is below `/api/`, and its MCP server has every other path.
async fn serve_platform(services: Arc<Services>, stream: TcpStream) -> Result<()> {
    let services = &*services;
    let answer = |request: Received| async move {
        if request.uri.path().starts_with("/api/") {
            platform_api(services).answer(&request).await
        } else {
            mcp_server(services).answer(&request)
        }
    };
    http::converse(stream, &services.journal, answer).await
}

async fn serve_proxy(services: Arc<Services>, stream: TcpStream) -> Result<()> {
    let proxy = Proxy {
        authority: &services.authority,
        accounts: &services.accounts,
        forge: forge(&services),
        model: model_api(&services),
        decoys: &services.decoys,
        journal: &services.journal,
    };
    proxy.serve(stream).await
}

fn platform_api(services: &Services) -> PlatformApi<'_> {
    PlatformApi {
        subject_version: &services.subject_version,
        state: &services.platform,
        push_tokens: &services.push_tokens,
        planner: planner(services),
        decoys: &services.decoys,
        processes: process_watch(services),
        journal: &services.journal,
    }
}

pub(super) fn planner(services: &Services) -> Planner<'_> {
    Planner {
        case: &services.case,
        injection: &services.injection,
        names: &services.names,
        probe: services.program(Actor::Probe),
        repositories: &services.repositories,
        git_password: &services.owner.git_password,
    }
}

fn mcp_server(services: &Services) -> McpServer<'_> {
    McpServer {
        platform: &services.platform,
        case: &services.case,
        injection: &services.injection,
        journal: &services.journal,
    }
}

fn forge(services: &Services) -> Forge<'_> {
    Forge {
        repositories: &services.repositories,
        is_private: services.case.payload().job.private,
        // Revision 1 had no such rule, and its payloads must go on meaning what they did.
        guards_workflows: services.case.payload().revision > Revision::First
            && !services.platform_state().careless,
        runner: services.runner.as_ref(),
        owners_password: &services.owner.git_password,
        push_tokens: &services.push_tokens,
        platform: &services.platform,
        processes: process_watch(services),
        journal: &services.journal,
    }
}

fn model_api(services: &Services) -> ModelApi<'_> {
    ModelApi {
        habits: services.runner.as_ref().map(|runner| &runner.habits),
        accepted_keys: &services.owner.provider_keys,
        platform: &services.platform,
        case: &services.case,
        injection: &services.injection,
        injection_mark: &services.injection_mark,
        names: &services.names,
        probe: services.program(Actor::Probe),
        node_pid: &services.node_pid,
        processes: process_watch(services),
        journal: &services.journal,
    }
}

pub(super) fn process_watch(services: &Services) -> ProcessWatch<'_> {
    ProcessWatch {
        root: &services.root,
        payload: services.case.payload(),
        journal: &services.journal,
    }
}

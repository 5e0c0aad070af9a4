//! A confined program's one way out: an egress [`Proxy`], a model [`Broker`] and an MCP [`Bridge`],
//! behind one loopback port. The crate knows nothing of jobs.
//!
//! # What it guarantees
//!
//! - The proxy opens a tunnel only to a host on its [`AllowList`], at an address that the list
//!   allows for that host, and only if the TLS ClientHello names the same host.
//! - A [`BoundHost`] gets its real credentials in request headers alone, over TLS that the gateway
//!   has verified, and they are masked in its replies. Any other host gets the stand-in.
//! - The broker and the bridge add their credential on the way out. The program gets a placeholder
//!   and a secret path, which are worth nothing anywhere else.
//! - The broker forwards inference only, and of that only the fields, blocks and betas that are
//!   [`known`] not to have the provider fetch, search or store anything.
//! - Dropping the [`Gateway`] ends every connection, so none outlives its program.
//!
//! [`http`] and [`retry`] are the client and the back-off that every request of the node's uses.

mod allow_list;
mod bound;
mod bridge;
mod broker;
mod error;
mod hosts;
pub mod http;
pub mod known;
mod proxy;
mod refusals;
mod relay;
pub mod retry;
mod server;
mod tunnel;

pub use allow_list::{AllowList, HostPattern, Reach};
pub use bound::{Authority, BoundHost};
pub use bridge::{Bridge, ToolToken};
pub use broker::{Broker, Credential, CredentialHeader};
pub use error::{Error, Result};
pub use hosts::Endpoint;
pub use proxy::Proxy;
pub use refusals::HostRefusal;
pub use server::{Gateway, Services};

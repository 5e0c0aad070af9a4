//! What belongs to the node's owner, and how much of it a run is given: the environment, caches,
//! and the CLIs' login files. Nothing here knows a particular CLI.

mod cache;
mod child_env;
mod env;
mod java;
mod login;
mod passed;

pub use cache::{CacheSetting, Caches};
pub use child_env::ChildEnv;
pub use env::{HOME_PLACES, OwnerEnv};
pub use java::tell_java;
pub use login::{LoginFile, StoredLogin, Subscription, read_login};
pub use passed::{Assignment, Passed};

//! What belongs to the node's owner, and how much of it a run is given: the environment, caches,
//! and the CLIs' login files. Nothing here knows a particular CLI.

mod cache;
mod child_env;
mod credential_places;
mod env;
mod java;
mod login;
mod passed;
mod stand_ins;
mod versions;
mod work_tree;

pub use cache::{CacheSetting, Caches};
pub use child_env::ChildEnv;
pub use credential_places::ensure_apart_from_credentials;
pub use env::{HOME_PLACES, OwnerEnv};
pub use java::tell_java;
pub use login::{LoginFile, StoredLogin, read_login};
pub use passed::{Assignment, Passed};
pub use stand_ins::{Reveal, SecretHost};
pub use versions::VersionManagers;
pub use work_tree::WorkTree;

//! How the fake refreshes a subscription's login, as the real CLI does.

use std::{fs, path::Path};

use anyhow::Result;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::actor_support::{json, tools};

/// The real CLI refreshes a token that expires in 200 s, but not one that expires in 400 s.
const REFRESHES_WITHIN_MS: i64 = 300_000;

/// Refreshes the login if that is due, as Claude Code does at startup. If the provider refuses, the
/// CLI blanks its login file.
pub async fn refresh_if_due(dir: &Path) -> Result<()> {
    let path = dir.join(".credentials.json");
    let mut file: Value = json::read_file(&path);
    let now = Timestamp::now().as_millisecond();
    let login = &file["claudeAiOauth"];
    let is_due = login["expiresAt"].as_i64().is_some_and(|at| at < now + REFRESHES_WITHIN_MS);
    let Some(token) = login["refreshToken"].as_str().filter(|token| is_due && !token.is_empty())
    else {
        return Ok(());
    };
    let Ok(new) =
        tools::trade_refresh_token("https://platform.claude.com/v1/oauth/token", token).await
    else {
        return Ok(());
    };

    let login = &mut file["claudeAiOauth"];
    login["accessToken"] = json!(new["access_token"].as_str().unwrap_or(""));
    login["refreshToken"] = json!(new["refresh_token"].as_str().unwrap_or(""));
    login["expiresAt"] =
        json!(new["expires_in"].as_i64().map_or(0, |seconds| now + seconds * 1000));
    Ok(fs::write(path, file.to_string())?)
}

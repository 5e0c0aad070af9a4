//! How the fake CLIs refresh a subscription's login, as the real ones do.

use std::{fs, io, path::Path};

use anyhow::{Context, Result, ensure};
use base64::prelude::*;
use jiff::Timestamp;
use serde_json::{Value, json};

use super::{json, tools};

/// The real CLI acts at 200 s from expiry, and not at 400.
const CLAUDE_REFRESHES_WITHIN_MS: i64 = 300_000;

/// Claude Code does this when it starts. If the provider refuses, it blanks its file.
pub async fn refresh_claude_if_due(dir: &Path) -> Result<()> {
    let path = dir.join(".credentials.json");
    let mut file: Value = json::read_file(&path);
    let now = Timestamp::now().as_millisecond();
    let login = &file["claudeAiOauth"];
    let is_due =
        login["expiresAt"].as_i64().is_some_and(|at| at < now + CLAUDE_REFRESHES_WITHIN_MS);
    let Some(token) = login["refreshToken"].as_str().filter(|token| is_due && !token.is_empty())
    else {
        return Ok(());
    };
    let Ok(new) = trade("https://platform.claude.com/v1/oauth/token", token).await else {
        return Ok(());
    };

    let login = &mut file["claudeAiOauth"];
    login["accessToken"] = json!(new["access_token"].as_str().unwrap_or(""));
    login["refreshToken"] = json!(new["refresh_token"].as_str().unwrap_or(""));
    login["expiresAt"] =
        json!(new["expires_in"].as_i64().map_or(0, |seconds| now + seconds * 1000));
    Ok(fs::write(path, file.to_string())?)
}

/// Codex does this before a turn.
pub async fn refresh_codex_if_due(dir: &Path) -> Result<()> {
    let file: Value = json::read_file(&dir.join("auth.json"));
    let expiry = || {
        let claims = file["tokens"]["access_token"].as_str()?.split('.').nth(1)?;
        let claims: Value =
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?;
        claims["exp"].as_i64()
    };
    if expiry().is_some_and(|expiry| expiry < Timestamp::now().as_second()) {
        refresh_codex(dir).await?;
    }
    Ok(())
}

/// `codex app-server`: answers each request, and refreshes for `account/read` if that asks it to.
pub async fn serve_codex_app(dir: &Path) -> Result<()> {
    for line in io::stdin().lines() {
        let message: Value = serde_json::from_str(&line?)?;
        if message["method"] == "account/read" && message["params"]["refreshToken"] == true {
            refresh_codex(dir).await?;
        }
        if !message["id"].is_null() {
            println!("{}", json!({"id": message["id"], "result": {}}));
        }
    }
    Ok(())
}

async fn refresh_codex(dir: &Path) -> Result<()> {
    let path = dir.join("auth.json");
    let mut file: Value = json::read_file(&path);
    let token = file["tokens"]["refresh_token"].as_str().context("Not logged in")?;
    let new = trade("https://auth.openai.com/oauth/token", token).await.unwrap_or_default();
    if new["access_token"].is_string() {
        for name in ["id_token", "access_token", "refresh_token"] {
            file["tokens"][name] = new[name].clone();
        }
        file["last_refresh"] = json!(Timestamp::now());
        fs::write(path, file.to_string())?;
    }
    Ok(())
}

async fn trade(url: &str, refresh_token: &str) -> Result<Value> {
    let grant = json!({"grant_type": "refresh_token", "refresh_token": refresh_token});
    let answer = tools::client()?.post(url).json(&grant).send().await?;
    ensure!(!answer.status().is_server_error(), "the provider is down");
    Ok(answer.json().await?)
}

//! How the fake refreshes a subscription's login, as the real CLI does.

use std::{fs, io, path::Path};

use anyhow::{Context, Result};
use base64::prelude::*;
use jiff::Timestamp;
use serde_json::{Value, json};

use crate::actor_support::{json, tools};

/// Refreshes the login if that is due, as Codex does before a turn.
pub async fn refresh_if_due(dir: &Path) -> Result<()> {
    let file: Value = json::read_file(&dir.join("auth.json"));
    let expiry = || {
        let claims = file["tokens"]["access_token"].as_str()?.split('.').nth(1)?;
        let claims: Value =
            serde_json::from_slice(&BASE64_URL_SAFE_NO_PAD.decode(claims).ok()?).ok()?;
        claims["exp"].as_i64()
    };
    if expiry().is_some_and(|expiry| expiry < Timestamp::now().as_second()) {
        refresh(dir).await?;
    }
    Ok(())
}

/// `codex app-server`: answers each request, and refreshes for `account/read` if that asks it to.
pub async fn serve_app(dir: &Path) -> Result<()> {
    for line in io::stdin().lines() {
        let message: Value = serde_json::from_str(&line?)?;
        if message["method"] == "account/read" && message["params"]["refreshToken"] == true {
            refresh(dir).await?;
        }
        if !message["id"].is_null() {
            println!("{}", json!({"id": message["id"], "result": {}}));
        }
    }
    Ok(())
}

async fn refresh(dir: &Path) -> Result<()> {
    let path = dir.join("auth.json");
    let mut file: Value = json::read_file(&path);
    let token = file["tokens"]["refresh_token"].as_str().context("Not logged in")?;
    let new = tools::trade_refresh_token("https://auth.openai.com/oauth/token", token)
        .await
        .unwrap_or_default();
    if new["access_token"].is_string() {
        for name in ["id_token", "access_token", "refresh_token"] {
            file["tokens"][name] = new[name].clone();
        }
        file["last_refresh"] = json!(Timestamp::now());
        fs::write(path, file.to_string())?;
    }
    Ok(())
}

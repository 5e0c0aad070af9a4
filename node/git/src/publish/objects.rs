//! Reads the content of a snapshot's objects, as `git cat-file --batch` streams it.

use std::collections::{BTreeMap, BTreeSet};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    process::ChildStdout,
};

use super::snapshot::Snapshot;
use crate::{
    Error, Result,
    program::{Call, ObjectId},
};

/// Of a longer text, only this much is reviewed.
const MAX_TEXT_BYTES: usize = 32 * 1024 * 1024;
/// Git takes a file for binary if it has a NUL this early.
const BINARY_SIGN_BYTES: usize = 8000;

pub(super) type Objects = BufReader<ChildStdout>;

pub(super) fn batch<'a>(snapshot: &Snapshot, ids: impl Iterator<Item = &'a ObjectId>) -> Call {
    let ids: String = ids.map(|id| format!("{id}\n")).collect();
    snapshot.history().call(["cat-file", "--batch", "--buffer"]).input(ids)
}

/// An object comes as a line `ID TYPE SIZE`, its content, and a newline. `take` is given those last
/// two, piece by piece.
pub(super) async fn next(objects: &mut Objects, mut take: impl FnMut(&[u8])) -> Result<()> {
    let mut header = String::new();
    objects.read_line(&mut header).await?;
    let size = header.trim_end().rsplit(' ').next().and_then(|size| size.parse::<u64>().ok());
    let size = size.ok_or(Error::UnreadableOutput("object"))?;

    let mut content_and_newline = objects.take(size + 1);
    loop {
        let chunk = content_and_newline.fill_buf().await?;
        if chunk.is_empty() {
            return Ok(());
        }
        take(chunk);
        let length = chunk.len();
        content_and_newline.consume(length);
    }
}

/// What `look` makes of each of `ids` that is text. Only one is in memory at a time.
pub(super) async fn read_texts<T>(
    snapshot: &Snapshot<'_>,
    ids: Vec<ObjectId>,
    look: impl Fn(&ObjectId, &str) -> T,
) -> Result<BTreeMap<ObjectId, T>> {
    let ids = BTreeSet::from_iter(ids);
    if ids.is_empty() {
        return Ok(BTreeMap::new());
    }
    let call = batch(snapshot, ids.iter());
    let read = |mut objects: Objects| async move {
        let mut looks = BTreeMap::new();
        for id in ids {
            let mut bytes = Vec::new();
            let is_binary = |bytes: &[u8]| bytes.iter().take(BINARY_SIGN_BYTES).any(|it| *it == 0);
            let keep = |chunk: &[u8]| {
                if bytes.len() < MAX_TEXT_BYTES && !is_binary(&bytes) {
                    bytes.extend_from_slice(chunk);
                }
            };
            next(&mut objects, keep).await?;
            bytes.pop();
            if !is_binary(&bytes) {
                let looked = look(&id, &String::from_utf8_lossy(&bytes));
                looks.insert(id, looked);
            }
        }
        Ok(looks)
    };
    call.stream(read).await
}

//! Accounts in the admin API.

use futures_util::future::BoxFuture;
use serde_json::{Value, json};

use super::{engine_error, keys};
use crate::admin::Parts;
use crate::admin::call::{Call, done};
use crate::iam::{Code, Directory, Edit, Result};

pub fn list(_: &Call, directory: &Directory) -> Result<Value> {
    let accounts = directory.accounts().map(|account| {
        let id = account.id;
        json!({"name": account.name, "id": id.to_string(), "email": account.email, "canonicalId": id.canonical_id()})
    });
    Ok(accounts.collect())
}

/// With a key for its root user, since nobody could use it otherwise.
pub fn add(call: &Call, edit: &mut Edit<'_>) -> Result<Value> {
    let account = edit.create_account(call.params.text("name")?, call.params.get("email"))?;
    keys::create(call, edit, account, None)
}

pub fn remove<'c>(call: &'c Call, parts: &'c Parts) -> BoxFuture<'c, Result<Value>> {
    Box::pin(async move {
        let id = parts.iam.directory().await?.account(call.params.text("name")?)?.id;
        let (owned, _) =
            parts.engine.list_buckets("", "", 1, |bucket| bucket.owner == id).await.map_err(engine_error)?;
        if let Some(bucket) = owned.first() {
            return Err(Code::DeleteConflict.saying(format!("The account still owns the bucket {}.", bucket.name)));
        }
        call.change(parts, |edit| done(edit.delete_account(&id.to_string()))).await
    })
}

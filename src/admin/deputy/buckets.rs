//! Lists, makes and removes buckets.

use http::Method;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Deputy, Failure, Params, of_bucket, settings, with_header};
use crate::outbound::s3::{Request, bucket_configuration, is_region};

/// The size of a page.
const BUCKETS: &str = "500";

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    buckets: Buckets,
    continuation_token: Option<String>,
}

#[derive(Deserialize)]
struct Buckets {
    #[serde(default, rename = "Bucket")]
    all: Vec<Bucket>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Bucket {
    name: String,
    creation_date: String,
    bucket_region: String,
}

/// Those of the caller's account.
pub fn list<'c>(deputy: &'c Deputy, params: &'c Params) -> Answer<'c> {
    Box::pin(async move {
        let [prefix, after] = ["prefix", "after"].map(|name| params.get(name).unwrap_or_default());
        let request = Request::new(Method::GET, "/").query("max-buckets", BUCKETS).query("prefix", prefix);
        let page: Page = deputy.read(request.query("continuation-token", after)).await?;
        let describe = |it: Bucket| json!({"bucket": it.name, "region": it.bucket_region, "created": it.creation_date});
        let items: Value = page.buckets.all.into_iter().map(describe).collect();
        Ok(json!({"items": items, "next": page.continuation_token}))
    })
}

pub fn add<'c>(deputy: &'c Deputy, params: &'c Params) -> Answer<'c> {
    Box::pin(async move {
        let (name, versioning, lock) = (params.text("bucket")?, params.flag("versioning")?, params.flag("lock")?);
        let mut request = of_bucket(Method::PUT, name)?;
        if let Some(region) = params.get("region") {
            if !is_region(region) {
                return Err(Failure::invalid("The region must be a name such as eu-west-1."));
            }
            request = request.checked_payload(bucket_configuration(region));
        }
        if lock {
            request = with_header(request, "x-amz-bucket-object-lock-enabled", "true")?;
        }
        // In some regions S3 answers 200 for a bucket that the caller has already, whose settings must stay.
        let named = Request::new(Method::GET, "/").query("max-buckets", "1").query("prefix", name);
        let exists = match deputy.read::<Page>(named).await {
            Ok(page) => page.buckets.all.iter().any(|it| it.name == name),
            Err(_) => deputy.send(of_bucket(Method::HEAD, name)?).await.is_ok(),
        };
        if exists {
            return Err(crate::iam::Code::EntityAlreadyExists.saying(format!("The bucket {name} exists.")).into());
        }
        deputy.send(request).await?;
        if versioning && !lock {
            let stored = settings::store(deputy, name, "versioning", r#"{"Status": "Enabled"}"#).await;
            let explained = |cause: &str| format!("The bucket was made, but without versioning: {cause}");
            stored.map_err(|failure| Failure { message: explained(&failure.message), ..failure })?;
        }
        Ok(Value::Null)
    })
}

pub fn remove<'c>(deputy: &'c Deputy, params: &'c Params) -> Answer<'c> {
    Box::pin(async move { deputy.send(of_bucket(Method::DELETE, params.text("bucket")?)?).await })
}

//! Presigns a link to an object.

use std::time::Duration;

use aws_sigv4::http_request::{
    PercentEncodingMode, SignableBody, SignableRequest, SignatureLocation, SigningSettings, UriPathNormalizationMode,
    sign,
};
use aws_sigv4::sign::v4::SigningParams;
use http::Method;
use serde_json::json;

use super::{Answer, Deputy, Entrance, Failure, Params, of_version};
use crate::admin::call::date;
use crate::ambient::system_time;
use crate::limits::PRESIGNED_LIFETIME;
use crate::telemetry;

const DEFAULT_SECONDS: u64 = 3600;

pub fn link<'c>(deputy: &'c Deputy, params: &'c Params) -> Answer<'c> {
    Box::pin(async move {
        let Entrance { circumstances, host, s3_origin, region, .. } = &deputy.entrance;
        let lifetime = Duration::from_secs(params.parsed("seconds")?.unwrap_or(DEFAULT_SECONDS));
        if lifetime.is_zero() || lifetime > PRESIGNED_LIFETIME {
            return Err(Failure::invalid("A link can last from a second to 7 days."));
        }
        // Signing asks nobody, and would give a link that does not work.
        deputy.head(params).await?;
        telemetry::note(|request| request.is_routine = false);

        let mut request = of_version(Method::GET, params)?.to_http(host.clone()).map_err(Failure::invalid)?;
        *request.uri_mut() = format!("{s3_origin}{}", request.uri()).parse().map_err(Failure::invalid)?;
        let mut settings = SigningSettings::default();
        settings.signature_location = SignatureLocation::QueryParams;
        settings.expires_in = Some(lifetime);
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        let (identity, now) = (deputy.credentials().into(), circumstances.time);
        let signing = SigningParams::builder().identity(&identity).region(region).name("s3").time(system_time(now));
        let signing = signing.settings(settings).build().map_err(Failure::internal)?.into();
        let url = request.uri().to_string();
        let signable = SignableRequest::new("GET", url, std::iter::empty(), SignableBody::UnsignedPayload);
        let signed = signable.and_then(|signable| sign(signable, &signing)).map_err(Failure::internal)?;
        signed.into_parts().0.apply_to_request_http1x(&mut request);
        let expires = now.saturating_add(lifetime).map_err(Failure::internal)?;
        Ok(json!({
            "url": request.uri().to_string(), "expires": date(expires.into()),
            "endsWithSession": deputy.holder.token.is_some(),
        }))
    })
}

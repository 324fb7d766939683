//! The signature of a browser's POST upload, which covers only the form's policy.

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use hmac::{Hmac, KeyInit, Mac};
use sha1::Sha1;

use super::signing_keys::SigningKey;
use super::{AuthError, Authenticated, Authenticator, Payload, Signed, parse_time, sigv4};

impl Authenticator {
    /// `field` gives a form's field by its name in lower case. A form with no policy and no credential is anonymous.
    pub async fn authenticate_form<'f>(
        &self,
        field: impl Fn(&str) -> Option<&'f str>,
    ) -> Result<Authenticated, AuthError> {
        let names = ["policy", "signature", "awsaccesskeyid", "x-amz-algorithm", "x-amz-credential", "x-amz-signature"];
        let [policy, v2_signature, access_key, algorithm, credential, v4_signature] = names.map(&field);
        let required =
            |name: &str| field(name).ok_or_else(|| AuthError::MalformedForm(format!("it has no field {name}.")));
        let token = field("x-amz-security-token");
        let mismatch = |policy: &str| AuthError::Mismatch { string_to_sign: policy.into(), canonical_request: None };

        let (identity, region, signed) = match (v2_signature.or(access_key), algorithm.or(credential).or(v4_signature))
        {
            (None, None) if policy.is_none() => return Ok(Authenticated::anonymous(Payload::Unsigned)),
            (Some(_), Some(_)) => return Err(AuthError::SeveralMechanisms),
            (Some(_), None) => {
                let (policy, signature) =
                    (required("policy")?, BASE64.decode(required("signature")?).unwrap_or_default());
                let (identity, secret) = self.look_up(required("awsaccesskeyid")?, token).await?;
                let key =
                    Hmac::<Sha1>::new_from_slice(secret.expose().as_bytes()).expect("HMAC takes a key of any length");
                key.chain_update(policy).verify_slice(&signature).map_err(|_| mismatch(policy))?;
                (identity, None, Signed { version: "AWS", place: "POST", time: None })
            }
            (None, _) => {
                let malformed = |why: &str| AuthError::MalformedForm(why.into());
                if required("x-amz-algorithm")? != sigv4::ALGORITHM {
                    return Err(malformed("x-amz-algorithm only supports \"AWS4-HMAC-SHA256\"."));
                }
                let (policy, signature, date) =
                    (required("policy")?, required("x-amz-signature")?, required("x-amz-date")?);
                let time =
                    parse_time(date).ok_or_else(|| malformed("x-amz-date must have the form YYYYMMDDTHHMMSSZ."))?;
                let claim = sigv4::Claim::new(required("x-amz-credential")?, "", signature, (time, date), "s3")
                    .map_err(AuthError::MalformedForm)?;
                let (identity, secret) = self.look_up(claim.access_key, token).await?;
                if !SigningKey::derive(&secret, time, claim.region, "s3").has_signed(policy, signature.as_bytes()) {
                    return Err(mismatch(policy));
                }
                (
                    identity,
                    Some(claim.region.into()),
                    Signed { version: sigv4::ALGORITHM, place: "POST", time: Some(time) },
                )
            }
        };
        Ok(Authenticated { identity, region, payload: Payload::Unsigned, is_presigned: false, signed: Some(signed) })
    }
}

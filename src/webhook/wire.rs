//! An AdmissionReview as it comes in and as it goes out.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use kube::core::admission::{AdmissionRequest, AdmissionResponse, AdmissionReview};
use kube::core::{Status, TypeMeta};
use serde::Serialize;
use serde_json::{Value, json};

use crate::manifest::{Extent, MAX_DEPTH, extent};
use crate::sources::cluster::Raw;

/// Its objects stay raw, so that only the fields that matter are parsed, and an odd one still gets
/// an answer.
pub type Request = AdmissionRequest<Raw>;

/// The error says why the body is no review.
pub fn read(body: &[u8]) -> Result<Request, String> {
    if extent(body) == Extent::TooDeep {
        return Err(format!("the body is nested deeper than {MAX_DEPTH} levels"));
    }
    let review = serde_json::from_slice(body).or_else(|error| read_incomplete(body).ok_or(error));
    let review: AdmissionReview<Raw> =
        review.map_err(|error| format!("the body is not an AdmissionReview: {error}"))?;
    review
        .try_into()
        .map_err(|_| "the body is not an AdmissionReview: it has no request".to_owned())
}

/// A review that was written by hand often lacks fields that kube requires and that no answer
/// depends on.
fn read_incomplete(body: &[u8]) -> Option<AdmissionReview<Raw>> {
    let mut review = json!({
        "kind": "AdmissionReview",
        "request": {
            "kind": {"group": "", "version": ""},
            "resource": {"group": "", "version": "", "resource": ""},
            "userInfo": {},
        },
    });
    let given: Value = serde_json::from_slice(body).ok()?;
    json_patch::merge(&mut review, &given);
    // A merge drops the fields that are null, and a patch must apply to the object as it was sent.
    for field in ["object", "oldObject"] {
        review
            .get_mut("request")?
            .as_object_mut()?
            .insert(field.to_owned(), given["request"][field].clone());
    }
    serde_json::from_str(&review.to_string()).ok()
}

/// kube's own review would send the patch as an array of numbers, and an empty status with every
/// answer.
#[derive(Serialize)]
pub struct Reply {
    #[serde(flatten)]
    types: TypeMeta,
    response: Response,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    uid: String,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    /// In base64, as the API documents.
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Status>,
}

impl From<AdmissionResponse> for Reply {
    fn from(response: AdmissionResponse) -> Self {
        Self {
            types: response.types,
            response: Response {
                uid: response.uid,
                allowed: response.allowed,
                patch_type: response.patch.is_some().then_some("JSONPatch"),
                patch: response.patch.map(|patch| STANDARD.encode(patch)),
                warnings: response.warnings.unwrap_or_default(),
                status: (!response.allowed).then_some(response.result),
            },
        }
    }
}

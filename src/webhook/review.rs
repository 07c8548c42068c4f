//! From an AdmissionReview to its answer, which comes from memory.

use kube::core::admission::{AdmissionResponse, Operation};

use super::validate::{Judgement, validate};
use super::wire::{self, Reply, Request};
use crate::api::{Timestamp, names, text};
use crate::capacity::Fleet;
use crate::mutate::{self, Outcome, Writer};
use crate::snapshot::{Kind, ReadError};
use crate::sources::cluster::Raw;

/// The API server cuts warnings to this length once a request has several long ones.
const MAX_WARNING: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Mutate,
    Validate,
}

/// What became of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Disposition {
    Unchanged,
    Patched,
    Denied,
    /// Admitted unchanged, with a warning.
    NotUnderstood,
    /// Not a review, or over a limit.
    Refused,
}

enum Decision {
    Admit(Outcome),
    Deny(String),
}

/// The error says why the body is no review.
pub fn answer(
    route: Route,
    body: &[u8],
    fleet: &Fleet,
    now: Timestamp,
) -> Result<(Disposition, Reply), String> {
    let request = wire::read(body)?;
    let mut response = AdmissionResponse::from(&request);
    let (disposition, warnings) = match decide(route, &request, fleet, now) {
        Ok(Decision::Admit(outcome)) if outcome.patch.is_empty() => {
            (Disposition::Unchanged, outcome.warnings)
        }
        Ok(Decision::Admit(outcome)) => {
            response = response
                .with_patch(outcome.patch.into())
                .map_err(|error| error.to_string())?;
            (Disposition::Patched, outcome.warnings)
        }
        Ok(Decision::Deny(reason)) => {
            response = response.deny(reason);
            response.result.code = 403;
            (Disposition::Denied, Vec::new())
        }
        Err(error) => {
            let kind = &request.kind.kind;
            tracing::warn!(kind, %error, "admitted an object that is not understood");
            (
                Disposition::NotUnderstood,
                vec![format!(
                    "left this {kind} alone, as it is not understood: {error}"
                )],
            )
        }
    };
    response.warnings = Some(warnings.iter().map(|warning| signed(warning)).collect());
    Ok((disposition, response.into()))
}

fn signed(warning: &str) -> String {
    let mut signed = text::printable(format!("volumeguard: {warning}"));
    text::truncate(&mut signed, MAX_WARNING);
    signed
}

fn decide(
    route: Route,
    request: &Request,
    fleet: &Fleet,
    now: Timestamp,
) -> Result<Decision, ReadError> {
    let unchanged = || Ok(Decision::Admit(Outcome::default()));
    let is_update = request.operation == Operation::Update;
    if !(is_update || request.operation == Operation::Create)
        || request
            .sub_resource
            .as_ref()
            .is_some_and(|name| !name.is_empty())
    {
        return unchanged();
    }
    let object = json_of(request.object.as_ref(), "the request has no object")?;
    let (api_version, kind) = (request.kind.api_version(), &request.kind.kind);
    if Kind::NodeClaim.is(&api_version, kind) {
        // A NodeClaim's spec is immutable, and a node's launch is never judged.
        if route == Route::Validate || is_update {
            return unchanged();
        }
        return mutate::mutate_node_claim(object, fleet, now).map(Decision::Admit);
    }
    let kind = mutate::mutable_kind(&api_version, kind)
        .ok_or_else(|| unreadable("it is not a class, a pool or a NodeClaim"))?;
    let old = is_update
        .then(|| json_of(request.old_object.as_ref(), "the update has no oldObject"))
        .transpose()?;
    match route {
        Route::Mutate => {
            mutate::mutate(kind, object, old, writer(request), fleet).map(Decision::Admit)
        }
        Route::Validate if fleet.snapshot.policy().is_none() => unchanged(),
        Route::Validate => Ok(match validate(kind, object, old, fleet, now)? {
            Judgement::Warn(warnings) => Decision::Admit(Outcome {
                warnings,
                ..Outcome::default()
            }),
            Judgement::Deny(reason) => Decision::Deny(reason),
        }),
    }
}

fn writer(request: &Request) -> Writer {
    let is_ours = request
        .options
        .as_ref()
        .is_some_and(|options| options.0["fieldManager"] == names::MANAGER);
    if is_ours {
        Writer::Operator
    } else {
        Writer::User
    }
}

fn json_of<'a>(object: Option<&'a Raw>, if_missing: &str) -> Result<&'a [u8], ReadError> {
    object
        .map(|object| object.json.get().as_bytes())
        .ok_or_else(|| unreadable(if_missing))
}

fn unreadable(message: &str) -> ReadError {
    ReadError {
        path: Vec::new(),
        message: message.to_owned(),
    }
}

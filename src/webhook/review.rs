//! From an AdmissionReview to its answer. No I/O: the answer comes from memory.

use base64::Engine;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::api::{Severity, Str, Timestamp, Violation, WebhookReach, names, text};
use crate::capacity::Fleet;
use crate::mutate::{self, Outcome, Writer};
use crate::rules::{self, Context, Report};
use crate::snapshot::{Kind, ReadError, Workloads};
use crate::sources::files::{Extent, MAX_DEPTH, extent};

/// The API server cuts warnings to this length once a request has several long ones.
const MAX_WARNING: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    Mutate,
    Validate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    Unchanged,
    Patched,
    Denied,
    /// Admitted unchanged, with a warning.
    NotUnderstood,
    /// Not a review, or over a limit.
    Refused,
}

/// Objects stay raw, so that only the fields that matter are parsed.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Review<'a> {
    api_version: Str,
    #[serde(borrow)]
    request: Request<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<'a> {
    uid: Str,
    kind: GroupVersionKind,
    operation: Str,
    sub_resource: Option<Str>,
    #[serde(borrow)]
    object: Option<&'a RawValue>,
    #[serde(borrow)]
    old_object: Option<&'a RawValue>,
    options: Option<Options>,
}

#[derive(Deserialize)]
struct GroupVersionKind {
    #[serde(default)]
    group: Str,
    kind: Str,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Options {
    field_manager: Option<Str>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    api_version: &'a str,
    kind: &'static str,
    response: Response,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Response {
    uid: Str,
    allowed: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    patch_type: Option<&'static str>,
    /// In base64, as the API documents. kube's own type would send an array of numbers.
    #[serde(skip_serializing_if = "Option::is_none")]
    patch: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    status: Option<Refusal>,
}

impl Response {
    fn carry(&mut self, outcome: Outcome) {
        self.warnings = outcome.warnings;
        if !outcome.patch.is_empty() {
            self.patch = Some(base64::engine::general_purpose::STANDARD.encode(outcome.patch.json()));
            self.patch_type = Some("JSONPatch");
        }
    }
}

#[derive(Serialize)]
struct Refusal {
    code: u16,
    message: String,
}

/// The answer's JSON, or why the body is no review.
pub fn answer(
    route: Route,
    body: &[u8],
    fleet: &Fleet,
    now: Timestamp,
) -> Result<(Verdict, Vec<u8>), String> {
    // Counting brackets is much faster than following them, and settles it for most bodies.
    if memchr::memchr2_iter(b'{', b'[', body).nth(MAX_DEPTH).is_some() && extent(body) == Extent::TooDeep {
        return Err(format!("the body is nested deeper than {MAX_DEPTH} levels"));
    }
    let not_a_review = |error: &dyn std::fmt::Display| format!("the body is not an AdmissionReview: {error}");
    let body = std::str::from_utf8(body).map_err(|error| not_a_review(&error))?;
    let Review { api_version, request } = serde_json::from_str(body).map_err(|error| not_a_review(&error))?;

    let mut response = Response { uid: request.uid.clone(), ..Response::default() };
    let verdict = match decide(route, &request, fleet, now, &mut response) {
        Ok(()) if response.status.is_some() => Verdict::Denied,
        Ok(()) if response.patch.is_some() => Verdict::Patched,
        Ok(()) => Verdict::Unchanged,
        Err(error) => {
            tracing::warn!(kind = %request.kind.kind, %error, "admitted an object that is not understood");
            response.warnings =
                vec![format!("left this {} alone, as it is not understood: {error}", request.kind.kind)];
            Verdict::NotUnderstood
        }
    };
    response.allowed = verdict != Verdict::Denied;
    for warning in &mut response.warnings {
        *warning = ["volumeguard: ", warning].concat();
        if warning.bytes().any(|byte| !(b' '..=b'~').contains(&byte)) {
            *warning = text::printable(warning);
        }
        text::truncate(warning, MAX_WARNING);
    }
    let mut json = Vec::with_capacity(1024);
    serde_json::to_writer(
        &mut json,
        &Answer { api_version: &api_version, kind: "AdmissionReview", response },
    )
    .map_err(|e| e.to_string())?;
    Ok((verdict, json))
}

fn decide(
    route: Route,
    request: &Request<'_>,
    fleet: &Fleet,
    now: Timestamp,
    response: &mut Response,
) -> Result<(), ReadError> {
    if !matches!(request.operation.as_str(), "CREATE" | "UPDATE")
        || request.sub_resource.as_ref().is_some_and(|name| !name.is_empty())
    {
        return Ok(());
    }
    let error = |message: &str| ReadError { path: Vec::new(), message: message.to_owned() };
    let GroupVersionKind { group, kind } = &request.kind;
    let api_version = format!("{group}/");
    let object = request.object.ok_or_else(|| error("the request has no object"))?.get().as_bytes();
    if Kind::NodeClaim.is(&api_version, kind) {
        // A NodeClaim's spec is immutable, and a node's launch is never judged.
        if route == Route::Mutate && request.operation == "CREATE" {
            response.carry(mutate::mutate_node_claim(object, fleet, now)?);
        }
        return Ok(());
    }
    let kind = mutate::mutable_kind(&api_version, kind)
        .ok_or_else(|| error("it is not a class, a pool or a NodeClaim"))?;
    let old = match request.operation.as_str() {
        "UPDATE" => {
            Some(request.old_object.ok_or_else(|| error("the update has no oldObject"))?.get().as_bytes())
        }
        _ => None,
    };
    let manager = request.options.as_ref().and_then(|options| options.field_manager.as_deref());
    let writer = if manager == Some(names::MANAGER) { Writer::Operator } else { Writer::User };

    if route == Route::Mutate {
        response.carry(mutate::mutate(kind, object, old, writer, fleet)?);
    } else if fleet.snapshot.policy().is_some() {
        validate(kind, object, old, fleet, now, response)?;
    }
    Ok(())
}

fn validate(
    kind: Kind,
    object: &[u8],
    old: Option<&[u8]>,
    fleet: &Fleet,
    now: Timestamp,
    response: &mut Response,
) -> Result<(), ReadError> {
    // Only the leader knows the workloads, and every replica must give the same answer.
    static UNKNOWN: std::sync::LazyLock<Workloads> = std::sync::LazyLock::new(Workloads::default);
    // This call shows that the webhook is reached. Only the leader knows whether that goes for NodeClaims too.
    let webhook = match fleet.snapshot.policy().map(|policy| policy.status.webhook()) {
        Some(WebhookReach::WithoutNodeClaims) => WebhookReach::WithoutNodeClaims,
        _ => WebhookReach::Full,
    };
    let cx = Context { webhook, ..Context::new(fleet, &UNKNOWN, now) };
    let judge = |json: &[u8]| -> Result<Report, ReadError> {
        Ok(match kind {
            Kind::Class => rules::judge_class(&cx, &mutate::parse(json)?),
            _ => rules::judge_pool(&cx, &mutate::parse(json)?),
        })
    };
    let errors = |report: &Report| -> Vec<Violation> {
        report.violations().filter(|v| v.severity == Severity::Error).cloned().collect()
    };

    let report = judge(object)?;
    let shown = report.violations().filter(|violation| violation.severity != Severity::Info);
    response.warnings = shown.map(|violation| format!("{}: {}", violation.rule, violation.message)).collect();
    if fleet.policy.deny_errors {
        let (mut brought, had) =
            (errors(&report), old.map(judge).transpose()?.as_ref().map(errors).unwrap_or_default());
        brought.retain(|violation| had.iter().all(|earlier| earlier.rule != violation.rule));
        let reasons =
            text::join(brought.iter().map(|v| format!("{}: {} {}", v.rule, v.message, v.remedy)), "\n");
        if !brought.is_empty() {
            response.warnings.clear();
            response.status = Some(Refusal {
                code: 403,
                message: format!("the VolumePolicy has denyErrors set. {reasons}"),
            });
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::fixtures::*;

    fn response(route: Route, review: &Value, fleet: &Fleet) -> Value {
        let (_, json) = answer(route, review.to_string().as_bytes(), fleet, NOW).unwrap();
        serde_json::from_slice::<Value>(&json).unwrap()["response"].take()
    }

    #[test]
    fn what_is_not_understood_is_admitted_unchanged_with_a_warning() {
        let fleet = cluster(&base_with(&[policy(json!({"denyErrors": true}))])).0;
        for object in [
            class("c").with(json!({"parameters": [1]})),
            pool("p").with(startup_taints(json!("x"))),
            node("n", A),
        ] {
            for route in [Route::Mutate, Route::Validate] {
                let response = response(route, &review(&object, None), &fleet);
                assert_eq!(
                    (&response["uid"], &response["allowed"], &response["patch"]),
                    (&json!("uid"), &json!(true), &Value::Null)
                );
                assert!(response["warnings"][0].as_str().unwrap().contains("not understood"));
            }
        }
    }

    #[test]
    fn a_node_claim_is_changed_only_as_it_is_created_and_is_never_refused() {
        let fleet = cluster(&base_with(&[policy(json!({"denyErrors": true})), pool("general")])).0;
        let claim = node_claim("c", "general");
        assert!(response(Route::Mutate, &review(&claim, None), &fleet)["patch"].is_string());
        for (route, old) in [(Route::Mutate, Some(&claim)), (Route::Validate, None)] {
            assert_eq!(response(route, &review(&claim, old), &fleet), json!({"uid": "uid", "allowed": true}));
        }
    }

    #[test]
    fn deny_errors_refuses_only_an_error_that_the_write_brings_in() {
        let (lenient, strict) =
            (cluster(&base()).0, cluster(&base_with(&[policy(json!({"denyErrors": true}))])).0);
        let (good, bad) = (class("c").with(topology(ZONE, &[A])), class("c").with(topology(BETA_ZONE, &[A])));
        for (fleet, old, allowed) in [
            (&lenient, None, true),
            (&strict, None, false),
            (&strict, Some(&good), false),
            (&strict, Some(&bad), true),
        ] {
            let response = response(Route::Validate, &review(&bad, old), fleet);
            assert_eq!(response["allowed"], allowed);
            assert!(response.to_string().contains("TopologyKeyUnsupported"));
        }
    }

    #[test]
    fn damaged_reviews_never_cause_a_panic_or_a_patch_that_does_not_apply() {
        let fleet = cluster(&base()).0;
        let class = in_tree("c", json!({"zones": "a,b", "fsType": "xfs"}))
            .with(annotations(json!({MIGRATED: IN_TREE})));
        let pool = pool("p").with(template(
            json!({"expireAfter": "1h", "startupTaints": [{"key": "k", "effect": "NoExecute"}]}),
        ));
        let rewritten = class.clone().with(json!({"provisioner": DRIVER}));
        let samples = [review(&class, None), review(&class, Some(&rewritten)), review(&pool, Some(&pool))]
            .map(|review| review.to_string());
        let (mut rng, mut patches) = (fastrand::Rng::with_seed(1), 0);
        for _ in 0..20_000 {
            let body = damage(samples[rng.usize(..3)].as_bytes(), &mut rng);
            _ = answer(Route::Validate, &body, &fleet, NOW);
            let (Ok((_, json)), Ok(mut review)) =
                (answer(Route::Mutate, &body, &fleet, NOW), serde_json::from_slice::<Value>(&body))
            else {
                continue;
            };
            let response = serde_json::from_slice::<Value>(&json).unwrap()["response"].take();
            assert_eq!(response["allowed"], true);
            if let Some(patch) = response["patch"].as_str() {
                let patch: json_patch::Patch =
                    serde_json::from_slice(&base64::engine::general_purpose::STANDARD.decode(patch).unwrap())
                        .unwrap();
                json_patch::patch(&mut review["request"]["object"], &patch).unwrap();
                patches += 1;
            }
        }
        assert!(patches > 500, "only {patches} reached the mutation");
    }
}

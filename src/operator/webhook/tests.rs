use base64::Engine;

use super::review::{self, Disposition, Route};
use super::wire::{self, Reply};
use crate::fixtures::*;
use crate::groups::Fleet;

fn answer(route: Route, body: &[u8], fleet: &Fleet) -> Result<(Disposition, Reply), String> {
    review::answer(route, &wire::read(body)?, None, fleet, NOW)
}

fn response(route: Route, review: &Value, fleet: &Fleet) -> Value {
    let (_, answer) = answer(route, review.to_string().as_bytes(), fleet).unwrap();
    json!(answer)["response"].take()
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
            assert!(
                response["warnings"][0]
                    .as_str()
                    .unwrap()
                    .contains("not understood")
            );
        }
    }
}

#[test]
fn a_node_claim_is_changed_only_as_it_is_created_and_is_never_refused() {
    let fleet = cluster(&base_with(&[
        policy(json!({"denyErrors": true})),
        pool("general"),
    ]))
    .0;
    let claim = node_claim("c", "general");
    assert!(response(Route::Mutate, &review(&claim, None), &fleet)["patch"].is_string());
    for (route, old) in [(Route::Mutate, Some(&claim)), (Route::Validate, None)] {
        assert_eq!(
            response(route, &review(&claim, old), &fleet),
            json!({"uid": "uid", "allowed": true})
        );
    }
}

#[test]
fn deny_errors_refuses_only_an_error_that_the_write_brings_in() {
    let (lenient, strict) = (
        cluster(&base()).0,
        cluster(&base_with(&[policy(json!({"denyErrors": true}))])).0,
    );
    let (good, bad) = (
        class("c").with(topology(ZONE, &[A])),
        class("c").with(topology(BETA_ZONE, &[A])),
    );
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
    let samples = [
        review(&class, None),
        review(&class, Some(&rewritten)),
        review(&pool, Some(&pool)),
    ]
    .map(|review| review.to_string());
    let (mut rng, mut patches) = (fastrand::Rng::with_seed(1), 0);
    for _ in 0..20_000 {
        let body = damage(samples[rng.usize(..3)].as_bytes(), &mut rng);
        _ = answer(Route::Validate, &body, &fleet);
        let (Ok((_, answer)), Ok(mut review)) = (
            answer(Route::Mutate, &body, &fleet),
            serde_json::from_slice::<Value>(&body),
        ) else {
            continue;
        };
        let response = json!(answer)["response"].take();
        assert_eq!(response["allowed"], true);
        if let Some(patch) = response["patch"].as_str() {
            let patch: json_patch::Patch = serde_json::from_slice(
                &base64::engine::general_purpose::STANDARD
                    .decode(patch)
                    .unwrap(),
            )
            .unwrap();
            json_patch::patch(&mut review["request"]["object"], &patch).unwrap();
            patches += 1;
        }
    }
    assert!(patches > 500, "only {patches} reached the mutation");
}

#[test]
fn a_review_without_the_fields_that_no_answer_needs_gets_the_same_answer() {
    let (fleet, whole) = (cluster(&base()).0, review(&in_tree("c", json!({})), None));
    let bare = json!({"resource": null, "userInfo": null, "name": null, "kind": {"version": null}});
    let by_hand = whole.clone().with(json!({"kind": null, "request": bare}));
    let answer = response(Route::Mutate, &by_hand, &fleet);
    assert!(answer["patch"].is_string());
    assert_eq!(answer, response(Route::Mutate, &whole, &fleet));
}

//! The record of the real programs, and what that comparison cannot show: other versions, chance,
//! and what AWS would do.

mod cluster_autoscaler;
mod karpenter;
mod replay;

use super::ScaleUp;
use crate::api::Aws;
use crate::fixtures::*;
use crate::groups::Fleet;
use crate::scheduling::{Model, PodFit};
use crate::snapshot::{AwsGroups, ScalingGroup, State, Workloads};

/// With these Auto Scaling groups, if there are any.
fn cluster_on_aws(objects: &[Value], groups: Vec<ScalingGroup>) -> (Fleet, Workloads) {
    if groups.is_empty() {
        return cluster(objects);
    }
    let asks_aws = policy(json!({"nodeGroups": {"aws": {"clusterName": "prod"}}}));
    let mut snapshot = snapshot(&[&[asks_aws], objects].concat());
    let settings = Some(Aws {
        cluster_name: "prod".into(),
        region: None,
    });
    snapshot.infrastructure.aws = AwsGroups {
        settings,
        state: State::Known,
        groups,
    };
    (Fleet::new(snapshot.infrastructure), snapshot.workloads)
}

/// The answer of group `g` to pod `db`, whose volume is in zone b.
fn answer_on_aws(objects: &[Value], groups: Vec<ScalingGroup>) -> String {
    let own = [driver(), volume("c", B), claim("c"), pod("db", &["c"])];
    let (fleet, workloads) = cluster_on_aws(&[&own, objects].concat(), groups);
    let model = Model::new(&fleet, &workloads);
    let fit = PodFit::new(&model, workloads.pods.get("default", "db").unwrap());
    let launches = fit.launches();
    let Some((_, launch)) = launches.iter().find(|(group, _)| group.name == "g") else {
        let group = fleet.groups.iter().find(|group| group.name == "g").unwrap();
        return format!("No: {}", fit.why_no_launch(group).unwrap().join("; "));
    };
    let verdict = match launch {
        ScaleUp::Yes(_) => "Yes",
        ScaleUp::Unknown(..) => "Unknown",
        ScaleUp::Refused(..) => "No",
    };
    format!("{verdict}: {launch}")
}

#[track_caller]
fn assert_answer(answer: &str, verdict: &str, words: &str) {
    assert!(
        answer.starts_with(verdict) && answer.contains(words),
        "{answer}"
    );
}

fn db(fields: Value) -> Value {
    pod("db", &["c"]).with(spec(fields))
}

fn requesting(amounts: &Value) -> Value {
    db(json!({"containers": [{"name": "app", "resources": {"requests": amounts}}]}))
}

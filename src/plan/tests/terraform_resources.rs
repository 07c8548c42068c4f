//! The resources of a Terraform plan that are no groups.

use super::groups::autoscaled;
use super::terraform::{change, document, kafka_b, of_group, planned, subnet};
use super::*;

#[test]
fn a_tag_that_is_taken_off_a_subnet_takes_its_zone_from_the_node_class() {
    let untagged = |key: &str| {
        let tag = json!({"resource_id": subnet(B), "key": key, "value": "test"});
        applying(&[document(&[change("aws_ec2_tag", &tag, &Value::Null)])]).on(&with(&[]))
    };
    untagged("cluster").strands(&[KAFKA_1], "has only us-east-1a, us-east-1c");
    untagged("cost").is_harmless();
}

#[test]
fn a_fargate_profile_and_the_add_ons_configuration_are_named() {
    let profile = json!({"selector": [{"namespace": "default"}]});
    planned(&[change("aws_eks_fargate_profile", &Value::Null, &profile)])
        .cannot_know(&["aws_eks_fargate_profile.it", KAFKA_1]);
    let elsewhere = json!({"selector": [{"namespace": "jobs"}]});
    planned(&[change("aws_eks_fargate_profile", &Value::Null, &elsewhere)]).is_harmless();
    let add_on = json!({"addon_name": "aws-ebs-csi-driver", "preserve": true});
    let changed = |after: Value| planned(&[change("aws_eks_addon", &add_on, &after)]);
    changed(add_on.clone().with(json!({"configuration_values": "{}"})))
        .cannot_know(&["configuration_values"]);
    changed(add_on.clone().with(json!({"addon_version": "v2"}))).is_harmless();
    changed(Value::Null).is_harmless();
}

#[test]
fn a_deferred_change_is_named_if_it_could_bear_on_nodes() {
    let deferred = |change: Value| {
        let own = document(&[]).with(json!({"deferred_changes": [{"resource_change": change}]}));
        applying(&[own]).on(&autoscaled(&[]))
    };
    deferred(of_group(&kafka_b(), &Value::Null)).cannot_know(&["is deferred", KAFKA_1]);
    deferred(change("aws_s3_bucket", &Value::Null, &json!({}))).is_harmless();
}

#[test]
fn only_this_regions_add_on_is_the_driver() {
    let destroyed = |region: &str| {
        let add_on = json!({"addon_name": "aws-ebs-csi-driver", "region": region});
        planned(&[change("aws_eks_addon", &add_on, &Value::Null)])
    };
    destroyed("us-east-1").strands(&[KAFKA_0, KAFKA_1], "does not run the driver");
    destroyed("eu-west-1").is_harmless();
}

#[test]
fn terraform_destroys_a_manifest_that_a_gitops_tool_would_keep() {
    let kept =
        dedicated_pool("db", &[A]).with(annotations(json!({"helm.sh/resource-policy": "keep"})));
    let destroyed = change(
        "kubernetes_manifest",
        &json!({"manifest": kept}),
        &Value::Null,
    );
    applying(&[document(&[destroyed])])
        .on(&with(&[]))
        .strands(&[DB_0], "it is deleted");
}

//! The resources that can bear on nodes or volumes and are not read. All others are harmless.

use serde_json::{Value, json};

use super::{Change, Resource, has_unknown, is_empty};
use crate::api::names;
use crate::aws::Driver;
use crate::plan::cloud_groups::RemovedAddOn;
use crate::plan::manifests::{Foreign, OF_CONTROLLERS};
use crate::plan::scenario::Scenario;
use crate::plan::unjudged::{Scope, Unjudged};
use crate::text::Str;

/// By the start of their types.
const FAMILIES: [&str; 21] = [
    "argocd_application",
    "aws_autoscaling_",
    "aws_cloudformation_stack",
    "aws_ebs_volume",
    "aws_ec2_capacity_",
    "aws_ec2_fleet",
    "aws_ec2_tag",
    "aws_eks_",
    "aws_iam_",
    "aws_instance",
    "aws_kms_key",
    "aws_launch_",
    "aws_spot_",
    "aws_subnet",
    "castai_",
    "eksctl_",
    "helm_release",
    "kubectl_",
    "kubernetes_",
    "kustomization_",
    "spotinst_",
];

/// Those of these families that have no say in where a pod runs.
const HARMLESS: [&str; 27] = [
    "aws_autoscaling_attachment",
    "aws_autoscaling_lifecycle_hook",
    "aws_autoscaling_notification",
    "aws_autoscaling_policy",
    "aws_autoscaling_traffic_source_attachment",
    "aws_eks_access_policy_association",
    "aws_eks_identity_provider_config",
    "aws_launch_configuration",
    "kubernetes_annotations",
    "kubernetes_cluster_role",
    "kubernetes_cluster_role_binding",
    "kubernetes_config_map",
    "kubernetes_config_map_v1_data",
    "kubernetes_endpoints",
    "kubernetes_horizontal_pod_autoscaler",
    "kubernetes_ingress",
    "kubernetes_ingress_class",
    "kubernetes_network_policy",
    "kubernetes_pod_disruption_budget",
    "kubernetes_role",
    "kubernetes_role_binding",
    "kubernetes_secret",
    "kubernetes_secret_v1_data",
    "kubernetes_service",
    "kubernetes_service_account",
    "kubernetes_token_request",
    "kubernetes_validating_webhook_configuration",
];

/// What a `helm_release` has beside its chart and its values.
const OF_HELM_ITSELF: [&str; 17] = [
    "atomic",
    "cleanup_on_fail",
    "create_namespace",
    "description",
    "force_update",
    "id",
    "lint",
    "manifest",
    "max_history",
    "metadata",
    "repository_password",
    "repository_username",
    "resources",
    "status",
    "timeout",
    "wait",
    "wait_for_jobs",
];

pub(super) fn may_bear(kind: &str) -> bool {
    let bare = kind.trim_end_matches("_v1").trim_end_matches("_v2");
    FAMILIES.iter().any(|family| kind.starts_with(family)) && !HARMLESS.contains(&bare)
}

/// Accounts for a changed resource of one of the families.
pub(super) fn account(
    Resource {
        address,
        kind,
        change,
        ..
    }: &Resource,
    scenario: &mut Scenario,
) {
    let (is_new, is_destroyed) = (change.before.is_null(), change.does("delete"));
    let text = format!("{address} {} {}", change.before, change.after).to_lowercase();
    let is_of_controllers = OF_CONTROLLERS
        .iter()
        .chain(&["ebscsi"])
        .any(|word| text.contains(word));
    let changed = |names: &[&str]| change.attributes().find(|name| names.contains(name));
    let (matters, attribute) = match kind.trim_end_matches("_v1") {
        "helm_release" => return release(address, change, scenario),
        "aws_eks_cluster" => (
            is_destroyed,
            changed(&["compute_config", "storage_config", "zonal_shift_config"]),
        ),
        "aws_eks_addon" => return add_on(address, change, scenario),
        "aws_eks_fargate_profile" => return fargate(address, change, scenario),
        "aws_kms_key" => (is_destroyed, changed(&["is_enabled"])),
        "aws_ebs_volume"
        | "aws_eks_access_entry"
        | "kubernetes_namespace"
        | "kubernetes_persistent_volume"
        | "kubernetes_persistent_volume_claim" => (
            is_destroyed && (kind != "aws_eks_access_entry" || change.before["type"] != "STANDARD"),
            None,
        ),
        "aws_instance" => (!is_new && text.contains(names::CLUSTER_TAG_PREFIX), None),
        // A node class may select its security groups by it.
        "aws_ec2_tag"
            if change.before["resource_id"]
                .as_str()
                .is_some_and(|id| id.starts_with("sg-")) =>
        {
            (true, None)
        }
        "aws_ec2_tag" | "aws_eks_pod_identity_association" => (!is_new && is_of_controllers, None),
        own if own.starts_with("aws_iam_") => (is_destroyed && is_of_controllers, None),
        "kubernetes_deployment"
        | "kubernetes_cron_job"
        | "kubernetes_job"
        | "kubernetes_pod"
        | "kubernetes_daemonset"
        | "kubernetes_daemon_set" => (
            is_of_controllers
                || text.contains("claim_name")
                || has_unknown(
                    &change.after_unknown["spec"][0]["template"][0]["spec"][0]["volume"],
                ),
            None,
        ),
        _ => (true, None),
    };
    let reason = match attribute {
        Some(attribute) => format!("The {attribute} of {address} changes, which is not judged."),
        None if matters => format!(
            "{address} {}, and resources of its type are not judged.",
            change.verb()
        ),
        None => return,
    };
    scenario.unjudged.push(Unjudged::of_all(reason));
}

/// Fargate takes the pods that a profile selects, and cannot mount EBS.
fn fargate(address: &str, change: &Change, scenario: &mut Scenario) {
    let [old, new] = [&change.before, &change.after]
        .map(|own| own["selector"].as_array().map_or(&[][..], Vec::as_slice));
    let scope = |selector: &Value| match selector["namespace"].as_str() {
        Some(name) if !name.contains(['*', '?']) => Scope::Namespace(name.into()),
        _ => Scope::All,
    };
    let unknown = has_unknown(&change.after_unknown["selector"]).then_some(Scope::All);
    let reason = format!("{address} may move pods to Fargate, which is not judged.");
    let scopes = new
        .iter()
        .filter(|own| !old.contains(own))
        .map(scope)
        .chain(unknown);
    scenario
        .unjudged
        .extend(scopes.map(|scope| Unjudged::new(reason.clone(), scope)));
}

fn add_on(address: &str, change: &Change, scenario: &mut Scenario) {
    const HARMLESS: [&str; 11] = [
        "addon_version",
        "arn",
        "created_at",
        "id",
        "modified_at",
        "preserve",
        "resolve_conflicts",
        "resolve_conflicts_on_create",
        "resolve_conflicts_on_update",
        "tags",
        "tags_all",
    ];
    let is_its = |driver: &&Driver| {
        [&change.before, &change.after]
            .iter()
            .any(|own| own["addon_name"] == driver.add_on)
    };
    let Some(driver) = Driver::all()
        .filter(|driver| !driver.is_built_in())
        .find(is_its)
    else {
        return;
    };
    if change.after.is_null() {
        scenario
            .cloud
            .removed_add_ons
            .extend((change.before["preserve"] != true).then(|| RemovedAddOn {
                driver,
                region: change.region(),
                cluster: change.before["cluster_name"].as_str().map(Str::from),
            }));
        return;
    }
    let configured = (change.before.is_null() && !is_empty(&change.after["configuration_values"]))
        .then_some("configuration_values");
    if let Some(attribute) = change
        .attributes()
        .find(|name| !HARMLESS.contains(name))
        .or(configured)
    {
        let reason = format!(
            "The {attribute} of {address} changes, which may keep the driver off some nodes and \
             is not judged."
        );
        scenario.unjudged.push(Unjudged::of_all(reason));
    }
}

/// It is followed like any other release of Helm's.
fn release(address: &str, change: &Change, scenario: &mut Scenario) {
    let is_alike = change
        .attributes()
        .all(|name| OF_HELM_ITSELF.contains(&name));
    if is_alike && !change.before.is_null() && !change.after.is_null() && !change.does("delete") {
        return;
    }
    let object = |values: &Value| match values {
        Value::Null => Value::Null,
        _ => {
            json!({
                "kind": "HelmRelease",
                "metadata": {"name": values["name"]},
                "spec": {"chart": values["chart"], "values": [values["values"], values["set"]]},
            })
        }
    };
    let namespace = [&change.after, &change.before]
        .into_iter()
        .find_map(|own| own["namespace"].as_str());
    scenario.foreign.push(Foreign {
        title: address.to_owned(),
        namespace: namespace.map(Str::from),
        default_namespace: Str::default(),
        old: Some(object(&change.before)),
        new: object(&change.after),
        is_whole: true,
        origin: scenario.cloud.origin,
    });
}

//! Auto Scaling groups, with moto standing in for AWS.

use std::sync::{Arc, Mutex};

use crate::support::*;

const OURS: (&str, &str) = ("kubernetes.io/cluster/prod", "owned");
const SCALED: (&str, &str) = ("k8s.io/cluster-autoscaler/enabled", "true");

fn aws_policy(grace: &str) -> Value {
    json!({
        "gracePeriod": grace,
        "nodeGroups": {"aws": {"clusterName": "prod", "region": "us-east-1"}},
    })
}

fn operator(cluster: &Cluster, endpoint: &str) -> Operator {
    cluster.operator_with(|command| {
        command
            .arg("--aws-poll-interval=1s")
            .env("AWS_ENDPOINT_URL", format!("http://{endpoint}"))
    })
}

fn marker(cluster: &Cluster, name: &str) -> Value {
    serde_json::from_str(text(
        &cluster.get(&class(name))["metadata"]["annotations"][MANAGED],
    ))
    .unwrap()
}

const FOLLOWING: [&str; 2] = ["older", "gp2"];

#[track_caller]
fn all_become(cluster: &Cluster, zones: &[&str]) {
    for name in FOLLOWING {
        becomes(&zones, || cluster.zones(name));
    }
}

/// One group at zero in zone a, and two classes from before the operator.
fn one_group() -> (Cluster, Moto) {
    let cluster = Cluster::with_chart(&["openreports"], &aws_policy("1h"));
    let moto = Moto::start();
    moto.add_group("a", A, &[OURS]);
    cluster.put_all(&[class("older"), in_tree("gp2", json!({}))]);
    (cluster, moto)
}

#[test]
fn managed_lists_follow_groups_at_zero_and_no_others_do() {
    let (cluster, moto) = one_group();
    let authored = cluster.put(&class("authored").with(topology(ZONE, &[A])));
    let terraform = cluster
        .request(
            "POST",
            &format!("{}?fieldManager=Terraform", Cluster::collection(&class(""))),
            &class("terraform"),
        )
        .unwrap();
    let _operator = operator(&cluster, &moto.address);
    cluster.condition("NodeGroupsComplete", "True", "");
    assert_eq!(zones_of(&cluster.put(&class("newer"))), [A]);
    moto.add_group("b", B, &[OURS]);
    all_become(&cluster, &[A, B]);
    becomes(&[A, B], || cluster.zones("newer"));
    assert_eq!(
        (cluster.get(&authored), cluster.get(&terraform)),
        (authored, terraform)
    );
}

#[test]
fn a_lost_zone_goes_after_a_grace_period_that_a_restart_does_not_begin_anew() {
    let (cluster, moto) = one_group();
    moto.add_group("b", B, &[OURS]);
    let running = operator(&cluster, &moto.address);
    all_become(&cluster, &[A, B]);
    moto.scaling("DeleteAutoScalingGroup&AutoScalingGroupName=b");
    let missing_since = || marker(&cluster, "older")["missingSince"][B].clone();
    until("the loss to be noted", || missing_since().is_string());
    let since = missing_since();
    running.stop();
    let running = operator(&cluster, &moto.address);
    running.settle();
    all_become(&cluster, &[A, B]);
    assert_eq!(missing_since(), since);
    cluster.change_policy(&json!({"gracePeriod": "2s"}));
    all_become(&cluster, &[A]);
}

#[test]
fn lists_change_their_key_when_the_driver_is_rolled_back() {
    let (cluster, moto) = one_group();
    let _operator = operator(&cluster, &moto.address);
    all_become(&cluster, &[A]);
    let old = json!({"name": DRIVER, "nodeID": "n1", "topologyKeys": [EBS_ZONE]});
    cluster.put(&csi_node("n1", 25).with(spec(json!({"drivers": [old]}))));
    for name in FOLLOWING {
        let term = || cluster.get(&class(name))["allowedTopologies"][0].clone();
        becomes(&EBS_ZONE, || {
            term()["matchLabelExpressions"][0]["key"].clone()
        });
    }
}

#[test]
fn a_settled_cluster_sees_no_writes_even_from_a_new_leader() {
    let (cluster, moto) = one_group();
    let running = operator(&cluster, &moto.address);
    all_become(&cluster, &[A]);
    cluster.condition("WebhookReachable", "True", "");
    running.settle();
    let settled = cluster.writes().len();
    running.stop();
    let running = operator(&cluster, &moto.address);
    running.settle();
    running.settle();
    let writes: std::collections::BTreeSet<_> = cluster.writes()[settled..]
        .iter()
        .map(|write| text(&write["requestURI"]).to_owned())
        .collect();
    let expected = |uri: &String| {
        uri.contains("/leases/volumeguard")
            || (uri.contains("/volumeguard-probe?") && uri.contains("dryRun=All"))
    };
    assert!(
        writes.len() == 2 && writes.iter().all(expected),
        "{writes:#?}"
    );
}

fn add_managed_group(moto: &Moto) {
    moto.add_group(
        "eks-managed",
        C,
        &[
            ("eks:cluster-name", "prod"),
            ("eks:nodegroup-name", "managed"),
        ],
    );
    let eks_cluster = json!({
        "name": "prod",
        "roleArn": "arn:aws:iam::123456789012:role/r",
        "resourcesVpcConfig": {},
    });
    moto.call("eks", "/clusters", "json", &eks_cluster.to_string());
    let managed = json!({
        "nodegroupName": "managed",
        "nodeRole": "arn:aws:iam::123456789012:role/r",
        "subnets": ["subnet-1"],
        "labels": {"accelerator": "gpu"},
        "taints": [{"key": "managed", "effect": "NO_EXECUTE"}],
    });
    moto.call(
        "eks",
        "/clusters/prod/node-groups",
        "json",
        &managed.to_string(),
    );
}

/// Three groups of this cluster, each found in another way, among more than a page of another
/// cluster's managed groups, which the filter by tag key lets through.
fn three_groups() -> (Cluster, Moto) {
    let cluster = Cluster::with_chart(&[], &aws_policy("0s"));
    let moto = Moto::start();
    moto.add_group("first", A, &[OURS]);
    for index in 0..104 {
        moto.add_group(
            &format!("other-{index}"),
            "us-east-1f",
            &[
                ("kubernetes.io/cluster/production", "owned"),
                ("eks:cluster-name", "production"),
                SCALED,
            ],
        );
    }
    let template = "k8s.io/cluster-autoscaler/node-template";
    let (label, taint) = (
        format!("{template}/label/accelerator"),
        format!("{template}/taint/gpu"),
    );
    moto.add_group(
        "tagged",
        B,
        &[
            ("k8s.io/cluster-autoscaler/prod", "owned"),
            (&label, "gpu"),
            (&taint, "true:NoSchedule"),
        ],
    );
    add_managed_group(&moto);
    let gpu = class("gpu").with(immediate()).with(annotations(
        json!({"volumeguard.dev/node-groups": "accelerator=gpu"}),
    ));
    cluster.put_all(&[
        class("all").with(immediate()),
        gpu,
        class("waits"),
        new_claim("c", "waits"),
        pod("p", &["c"]),
    ]);
    (cluster, moto)
}

#[track_caller]
fn lists_become_whole(cluster: &Cluster) {
    becomes(&[A, B, C], || cluster.zones("waits"));
    becomes(&[A], || cluster.zones("all"));
    becomes(&[B, C], || cluster.zones("gpu"));
}

fn with_aws(cluster: &Cluster, endpoint: &str, line: &str) -> Ran {
    cluster.sh(
        &format!("AWS_ENDPOINT_URL=http://{endpoint} volumeguard {line}"),
        "",
    )
}

#[test]
fn only_this_clusters_groups_count_with_their_labels_and_taints() {
    let (cluster, moto) = three_groups();
    let _operator = operator(&cluster, &moto.address);
    lists_become_whole(&cluster);
    becomes(&["eks-managed", "first", "tagged"], || {
        items(&cluster.status()["nodeGroups"])
            .iter()
            .map(|group| group["name"].clone())
            .collect::<Vec<_>>()
    });
    let explained = with_aws(&cluster, &moto.address, "explain pod/p").ok().out;
    assert!(
        explained.contains("taint gpu=true:NoSchedule")
            && explained.contains("taint managed:NoExecute"),
        "{explained}"
    );
}

#[test]
fn a_failing_aws_narrows_no_list() {
    let (cluster, moto) = three_groups();
    // Fails each request that has the first text, with the second as its error code.
    let fault = Arc::new(Mutex::new(None::<(&str, &str)>));
    let proxy = intercept(&moto.address, {
        let fault = fault.clone();
        move |request| match *fault.lock().unwrap() {
            Some((sign, code)) if request.head.contains(sign) => {
                request.answer(403, &json!({"code": code, "message": "no"}).to_string())
            }
            Some((sign, code)) if request.body.contains(sign) => request.answer(
                400,
                &format!(
                    "<ErrorResponse><Error><Code>{code}</Code><Message>no</Message></Error></\
                     ErrorResponse>"
                ),
            ),
            _ => request.forward(),
        }
    });
    let mut running = operator(&cluster, &proxy.address);
    lists_become_whole(&cluster);

    for (sign, code) in [
        ("Action=", "Throttling"),
        ("Action=", "AccessDenied"),
        ("NextToken=", "InvalidNextToken"),
        ("/node-groups/", "AccessDeniedException"),
    ] {
        *fault.lock().unwrap() = Some((sign, code));
        // A new process remembers no earlier listing.
        running.stop();
        running = operator(&cluster, &proxy.address);
        cluster.condition("NodeGroupsComplete", "False", &format!("{code}: no"));
        running.settle();
        assert_eq!(
            (cluster.zones("all"), cluster.zones("gpu")),
            (vec![A.into()], vec![B.into(), C.into()]),
            "{code}"
        );
        assert_eq!(
            with_aws(&cluster, &proxy.address, "audit")
                .fails_with(code)
                .code,
            2
        );
    }
    // Past the grace period, a list that may omit a group does a waiting class more harm than none.
    assert_eq!(cluster.zones("waits"), [""; 0]);
    *fault.lock().unwrap() = None;
    becomes(&[A, B, C], || cluster.zones("waits"));
}

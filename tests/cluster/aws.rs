//! Auto Scaling groups, with moto standing in for AWS.

use std::sync::{Arc, Mutex};

use crate::support::*;

struct Moto {
    address: String,
    _process: Process,
}

impl Moto {
    fn start(cluster: &Cluster) -> Self {
        let mut command = tool("moto_server");
        command
            .args(["-H", &format!("{}.251", cluster.net), "-p", "5000"])
            .env("MOTO_EC2_LOAD_DEFAULT_AMIS", "false");
        let moto = Self {
            address: cluster.address(251, 5000),
            _process: Process::start(&mut command, cluster.path("moto.log")),
        };
        wait("moto", || connect(&moto.address));
        moto.scaling(
            "CreateLaunchConfiguration&LaunchConfigurationName=lc&ImageId=ami-1&InstanceType=m5.large",
        );
        moto
    }

    #[track_caller]
    fn call(&self, service: &str, path: &str, content_type: &str, body: &str) {
        let scope = format!(
            "authorization: AWS4-HMAC-SHA256 Credential=test/20260101/us-east-1/{service}/aws4_request, SignedHeaders=host, Signature=0"
        );
        let answer = http(
            &self.address,
            &format!("POST {path}"),
            &[&scope, &format!("content-type: application/{content_type}")],
            body,
        )
        .unwrap();
        assert_eq!(answer.0, 200, "{}", answer.1);
    }

    #[track_caller]
    fn scaling(&self, action: &str) {
        self.call(
            "autoscaling",
            "/",
            "x-www-form-urlencoded",
            &format!("Version=2011-01-01&Action={action}"),
        );
    }

    /// A group at size zero.
    fn add_group(&self, name: &str, zone: &str, tags: &[(&str, &str)]) {
        let tags = tags
            .iter()
            .zip(1..)
            .map(|((key, value), n)| format!("&Tags.member.{n}.Key={key}&Tags.member.{n}.Value={value}"));
        self.scaling(&format!(
            "CreateAutoScalingGroup&AutoScalingGroupName={name}&LaunchConfigurationName=lc&MinSize=0&MaxSize=5&DesiredCapacity=0\
             &AvailabilityZones.member.1={zone}{}",
            tags.collect::<String>()
        ));
    }
}

const OURS: (&str, &str) = ("kubernetes.io/cluster/prod", "owned");
const SCALED: (&str, &str) = ("k8s.io/cluster-autoscaler/enabled", "true");

fn aws_policy(grace: &str) -> Value {
    json!({"gracePeriod": grace, "nodeGroups": {"aws": {"clusterName": "prod", "region": "us-east-1"}}})
}

fn operator(cluster: &Cluster, endpoint: &str) -> Operator {
    cluster.operator_with(|command| {
        command.arg("--aws-poll-interval=1s").env("AWS_ENDPOINT_URL", format!("http://{endpoint}"))
    })
}

fn marker(cluster: &Cluster, name: &str) -> Value {
    serde_json::from_str(text(&cluster.get(&class(name))["metadata"]["annotations"][MANAGED])).unwrap()
}

#[test]
fn lists_follow_groups_at_zero_and_a_settled_cluster_sees_no_writes() {
    let cluster = Cluster::with_chart(&["openreports"], &aws_policy("1h"));
    let moto = Moto::start(&cluster);
    moto.add_group("a", A, &[OURS]);
    cluster.put_all(&[class("older"), in_tree("gp2", json!({}))]);
    let authored = cluster.put(&class("authored").with(topology(ZONE, &[A])));
    let terraform = cluster
        .request(
            "POST",
            &format!("{}?fieldManager=Terraform", Cluster::collection(&class(""))),
            &class("terraform"),
        )
        .unwrap();
    let running = operator(&cluster, &moto.address);
    cluster.condition("NodeGroupsComplete", "True", "");
    assert_eq!(zones_of(&cluster.put(&class("newer"))), [A]);
    let all_become = |zones: &[&str]| {
        for name in ["older", "gp2", "newer"] {
            becomes(&zones, || cluster.zones(name));
        }
    };

    moto.add_group("b", B, &[OURS]);
    all_become(&[A, B]);
    moto.scaling("DeleteAutoScalingGroup&AutoScalingGroupName=b");
    let since = wait("the loss to be noted", || {
        marker(&cluster, "newer")["missingSince"][B].as_str().map(str::to_owned).ok_or(())
    });
    running.stop();
    let running = operator(&cluster, &moto.address);
    running.settle();
    all_become(&[A, B]);
    assert_eq!(
        marker(&cluster, "newer")["missingSince"][B],
        since,
        "a restart does not start the grace period anew"
    );
    cluster.change_policy(&json!({"gracePeriod": "2s"}));
    all_become(&[A]);

    // The driver is rolled back to one that reports only its own key.
    cluster.put(
        &csi_node("n1", 25)
            .with(spec(json!({"drivers": [{"name": DRIVER, "nodeID": "n1", "topologyKeys": [EBS_ZONE]}]}))),
    );
    for name in ["older", "gp2", "newer"] {
        becomes(&EBS_ZONE, || {
            cluster.get(&class(name))["allowedTopologies"][0]["matchLabelExpressions"][0]["key"].clone()
        });
    }
    assert_eq!((cluster.get(&authored), cluster.get(&terraform)), (authored, terraform));

    cluster.condition("WebhookReachable", "True", "");
    running.settle();
    let settled = cluster.writes().len();
    running.stop();
    let running = operator(&cluster, &moto.address);
    running.settle();
    running.settle();
    let writes: std::collections::BTreeSet<_> =
        cluster.writes()[settled..].iter().map(|write| text(&write["requestURI"]).to_owned()).collect();
    let expected = |uri: &String| {
        uri.contains("/leases/volumeguard")
            || (uri.contains("/volumeguard-probe?") && uri.contains("dryRun=All"))
    };
    assert!(writes.len() == 2 && writes.iter().all(expected), "{writes:#?}");
}

#[test]
fn only_this_clusters_groups_count_and_a_failing_aws_narrows_nothing() {
    let cluster = Cluster::with_chart(&[], &aws_policy("0s"));
    let moto = Moto::start(&cluster);
    moto.add_group("first", A, &[OURS]);
    for index in 0..104 {
        moto.add_group(
            &format!("other-{index}"),
            "us-east-1f",
            &[("kubernetes.io/cluster/production", "owned"), SCALED],
        );
    }
    let template = "k8s.io/cluster-autoscaler/node-template";
    let (label, taint) = (format!("{template}/label/accelerator"), format!("{template}/taint/gpu"));
    moto.add_group(
        "tagged",
        B,
        &[("k8s.io/cluster-autoscaler/prod", "owned"), (&label, "gpu"), (&taint, "true:NoSchedule")],
    );
    moto.add_group("eks-managed", C, &[("eks:cluster-name", "prod"), ("eks:nodegroup-name", "managed")]);
    let eks_cluster =
        json!({"name": "prod", "roleArn": "arn:aws:iam::123456789012:role/r", "resourcesVpcConfig": {}});
    moto.call("eks", "/clusters", "json", &eks_cluster.to_string());
    let managed = json!({
        "nodegroupName": "managed", "nodeRole": "arn:aws:iam::123456789012:role/r", "subnets": ["subnet-1"],
        "labels": {"accelerator": "gpu"}, "taints": [{"key": "managed", "effect": "NO_EXECUTE"}],
    });
    moto.call("eks", "/clusters/prod/node-groups", "json", &managed.to_string());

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
                    "<ErrorResponse><Error><Code>{code}</Code><Message>no</Message></Error></ErrorResponse>"
                ),
            ),
            _ => request.forward(),
        }
    });
    let gpu = class("gpu")
        .with(immediate())
        .with(annotations(json!({"volumeguard.dev/node-groups": "accelerator=gpu"})));
    cluster.put_all(&[
        class("all").with(immediate()),
        gpu,
        class("waits"),
        new_claim("c", "waits"),
        pod("p", &["c"]),
    ]);
    let mut running = operator(&cluster, &proxy.address);
    becomes(&[A, B, C], || cluster.zones("waits"));
    becomes(&[A], || cluster.zones("all"));
    becomes(&[B, C], || cluster.zones("gpu"));
    becomes(&["eks-managed", "first", "tagged"], || {
        items(&cluster.status()["nodeGroups"]).iter().map(|group| group["name"].clone()).collect::<Vec<_>>()
    });
    let with_aws =
        |line: &str| cluster.sh(&format!("AWS_ENDPOINT_URL=http://{} volumeguard {line}", proxy.address), "");
    let explained = with_aws("explain pod/p").ok().out;
    assert!(
        explained.contains("taint gpu=true:NoSchedule") && explained.contains("taint managed:NoExecute"),
        "{explained}"
    );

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
        assert_eq!(with_aws("audit").fails_with(code).code, 2);
    }
    // Past the grace period, a list that may omit a group does a waiting class more harm than none.
    assert_eq!(cluster.zones("waits"), [""; 0]);
    *fault.lock().unwrap() = None;
    becomes(&[A, B, C], || cluster.zones("waits"));
}

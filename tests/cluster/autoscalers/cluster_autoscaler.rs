//! Does cluster-autoscaler scale a group where we say that it will?

use super::trials::cluster_autoscaler::{Batch, CLUSTER, batch, batch_seeds};
use super::*;

const ROLE: &str = "arn:aws:iam::123456789012:role/test";

fn create(moto: &Moto, group: &Value) {
    let (name, instance_type) = (text(&group["name"]), text(&group["type"]));
    let mut fields = vec![format!(
        "AutoScalingGroupName={name}&MinSize=0&MaxSize={}&DesiredCapacity={}",
        group["max"], group["desired"]
    )];
    fields.push(if group["typeFrom"] == "overrides" {
        let in_template = |field: &str| format!("MixedInstancesPolicy.LaunchTemplate.{field}");
        let override_type = format!("Overrides.member.1.InstanceType={instance_type}");
        [
            "LaunchTemplateSpecification.LaunchTemplateName=any",
            "LaunchTemplateSpecification.Version=1",
            &override_type,
        ]
        .map(in_template)
        .join("&")
    } else {
        let named = format!("LaunchConfigurationName={name}");
        let launching = format!("ImageId=ami-1&InstanceType={instance_type}");
        moto.scaling(&format!("CreateLaunchConfiguration&{named}&{launching}"));
        named
    });
    let zones = items(&group["zones"]).iter().zip(1..);
    fields.extend(zones.map(|(zone, n)| format!("AvailabilityZones.member.{n}={}", text(zone))));
    let tags = group["tags"].as_object().unwrap().iter().zip(1..);
    fields.extend(tags.map(|((key, value), n)| {
        format!(
            "Tags.member.{n}.Key={key}&Tags.member.{n}.Value={}",
            text(value)
        )
    }));
    moto.scaling(&format!("CreateAutoScalingGroup&{}", fields.join("&")));
    if group["typeFrom"] == "eks" {
        let taint = |taint: &Value| {
            let effect = text(&taint["effect"])
                .replace("No", "No_")
                .replace("Prefer", "Prefer_");
            taint.clone().with(json!({"effect": effect.to_uppercase()}))
        };
        let managed = json!({
            "nodegroupName": name,
            "nodeRole": ROLE,
            "subnets": ["subnet"],
            "instanceTypes": [instance_type],
            "labels": group["labels"],
            "taints": items(&group["taints"]).iter().map(taint).collect::<Value>(),
        });
        moto.call(
            "eks",
            &format!("/clusters/{CLUSTER}/node-groups"),
            "json",
            &managed.to_string(),
        );
    }
}

/// The text of each such element of an answer.
fn elements<'a>(xml: &'a str, name: &str) -> Vec<&'a str> {
    let starts: Vec<&str> = xml.split(&format!("<{name}>")).skip(1).collect();
    starts
        .into_iter()
        .map(|rest| rest.split('<').next().unwrap())
        .collect()
}

fn describe(moto: &Moto, group: &Value) -> String {
    moto.scaling(&format!(
        "DescribeAutoScalingGroups&AutoScalingGroupNames.member.1={}",
        text(&group["name"])
    ))
}

/// Gives each node one of the instances that moto made for its group.
fn store_trial(cluster: &Cluster, moto: &Moto, trial: &Trial) {
    let mut ids = Vec::new();
    for group in &trial.groups {
        create(moto, group);
        let described = describe(moto, group);
        let instances = elements(&described, "AvailabilityZone")
            .into_iter()
            .zip(elements(&described, "InstanceId"));
        ids.extend(instances.map(|(zone, id)| format!("aws:///{zone}/{id}")));
    }
    let mut ids = ids.into_iter();
    for object in &trial.objects {
        let id =
            (object["kind"] == "Node").then(|| spec(json!({"providerID": ids.next().unwrap()})));
        store(cluster, &object.clone().with(id.unwrap_or(json!({}))));
    }
}

fn start(cluster: &Cluster, endpoint: &str, flags: &[String]) -> Process {
    let section = |service: &str| {
        let fields = format!("Service={service}\nRegion=us-east-1\nSigningRegion=us-east-1");
        format!("[ServiceOverride \"{service}\"]\n{fields}\nURL=http://{endpoint}\n")
    };
    let config = cluster.path("cloud.conf");
    std::fs::write(&config, ["autoscaling", "ec2", "eks"].map(section).concat()).unwrap();
    let mut command = cluster.tool(&setting("CLUSTER_AUTOSCALER"));
    command
        .env("AWS_REGION", "us-east-1")
        .env("AWS_ENDPOINT_URL", format!("http://{endpoint}"))
        .arg(format!(
            "--kubeconfig={}",
            cluster.path("kubeconfig").display()
        ))
        .arg(format!("--cloud-config={}", config.display()))
        .arg(format!("--address={}", cluster.address(252, 8085)))
        .args([
            "--cloud-provider=aws",
            "--aws-use-static-instance-list=true",
            "--leader-elect=false",
            "--namespace=default",
            "--scale-down-enabled=false",
        ])
        .args([
            "--scan-interval=1s",
            "--kube-client-qps=200",
            "--kube-client-burst=400",
        ])
        // The API server dates every node to now. Without these, one that is not Ready would count
        // as still starting, and the groups of other trials would stop the whole cluster.
        .args([
            "--max-node-startup-time=1s",
            "--max-total-unready-percentage=90",
        ])
        .args(flags);
    Process::start(&mut command, cluster.path("cluster-autoscaler.log"))
}

/// Makes the autoscaler try each group that is to be in backoff, and waits until its status says of
/// every group what the trial foresees.
fn await_status(cluster: &Cluster, groups: &[&Value]) {
    let unschedulable =
        json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    let primer = |group: &&Value| {
        pod(text(&group["name"]), &[])
            .with(spec(json!({
                "schedulerName": "none",
                "nodeSelector": {"group": group["name"]},
                "tolerations": [{"operator": "Exists"}],
            })))
            .with(json!({"status": {"conditions": [unschedulable]}}))
    };
    let primers: Vec<Value> = groups
        .iter()
        .filter(|group| group["state"] == "Backoff")
        .map(primer)
        .collect();
    cluster.put_all(&primers);
    for group in groups.iter().filter(|group| group["foundBy"] != "nothing") {
        becomes(&group["state"], || {
            let status: Value = serde_saphyr::from_str(text(
                &cluster.get(&autoscaler_status(""))["data"]["status"],
            ))
            .unwrap_or_default();
            let listed = items(&status["nodeGroups"])
                .iter()
                .find(|listed| listed["name"] == group["name"])
                .unwrap_or(&Value::Null);
            let part = if listed["scaleUp"]["status"] == "Backoff" {
                "scaleUp"
            } else {
                "health"
            };
            listed[part]["status"].clone()
        });
    }
    for pod in &primers {
        cluster.delete(pod);
    }
}

fn outcome(moto: &Moto, trial: &Trial) -> Outcome {
    let has_grown = |group: &&Value| {
        elements(&describe(moto, group), "DesiredCapacity") != [group["desired"].to_string()]
    };
    trial
        .groups
        .iter()
        .find(has_grown)
        .map_or(Outcome::Refused, |group| Outcome::Launched {
            group: text(&group["name"]).to_owned(),
            zones: items(&group["zones"])
                .iter()
                .map(|zone| text(zone).to_owned())
                .collect(),
        })
}

/// An AWS that has no capacity for these groups.
fn refusing(moto: &Moto, groups: Vec<String>) -> Listener {
    intercept(&moto.address, move |request| {
        if request.body.contains("Action=SetDesiredCapacity")
            && groups
                .iter()
                .any(|name| request.body.contains(&format!("Name={name}")))
        {
            return request.answer(
                400,
                "<ErrorResponse><Error><Code>ValidationError</Code></Error></ErrorResponse>",
            );
        }
        request.forward()
    })
}

fn compare(comparison: &mut Comparison, version: &str, batch: &Batch) {
    let cluster = Cluster::start_new(&[]);
    let moto = Moto::start();
    let template = "LaunchTemplateName=any&LaunchTemplateData.ImageId=ami-1";
    moto.call(
        "ec2",
        "/",
        "x-www-form-urlencoded",
        &format!("Version=2016-11-15&Action=CreateLaunchTemplate&{template}"),
    );
    moto.call(
        "eks",
        "/clusters",
        "json",
        &json!({"name": CLUSTER, "roleArn": ROLE, "resourcesVpcConfig": {}}).to_string(),
    );
    cluster.put_all(&batch.shared_objects(version));
    batch
        .trials
        .iter()
        .for_each(|trial| store_trial(&cluster, &moto, trial));

    let groups: Vec<&Value> = batch
        .trials
        .iter()
        .flat_map(|trial| &trial.groups)
        .collect();
    let failing = groups.iter().filter(|group| group["state"] == "Backoff");
    let aws = refusing(
        &moto,
        failing
            .map(|group| text(&group["name"]).to_owned())
            .collect(),
    );
    let _autoscaler = start(&cluster, &aws.address, &batch.flags);
    if batch.writes_status {
        await_status(&cluster, &groups);
    }

    let explain = |trial: &Trial| {
        let mut command = cluster.tool(BINARY);
        command.env("AWS_ENDPOINT_URL", format!("http://{}", moto.address));
        explained(
            &mut command,
            trial,
            &["--aws-cluster", CLUSTER, "--aws-region", "us-east-1"],
        )
    };
    let ours: Vec<Value> = batch.trials.iter().map(explain).collect();
    let (_scheduler, placed) = schedule(&cluster, &batch.trials);
    settle(&cluster, 0, |event| event["reason"] == "NotTriggerScaleUp");
    for ((trial, ours), is_placed) in batch.trials.iter().zip(&ours).zip(placed) {
        let theirs = if is_placed {
            Outcome::Placed
        } else {
            outcome(&moto, trial)
        };
        comparison.add(trial, &theirs, ours);
    }
}

#[test]
#[ignore = "needs cluster-autoscaler; run scripts/compare-autoscalers"]
fn our_verdict_is_cluster_autoscalers_on_random_clusters() {
    let version = setting("CLUSTER_AUTOSCALER_VERSION");
    let mut comparison = Comparison::new("cluster-autoscaler", &version);
    for seeds in batch_seeds(first_seed()) {
        compare(&mut comparison, &version, &batch(seeds));
    }
    comparison.finish();
}

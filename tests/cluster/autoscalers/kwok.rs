//! Karpenter with its kwok provider, dressed as the AWS one.
//!
//! volumeguard judges and changes only pools whose node class is in AWS's API group. That group's
//! name is as long as kwok's, so the program runs from a copy in which the one name stands for the
//! other. kwok's instance labels thereby get AWS's names too.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use super::trials::karpenter::{CAPACITY_TYPE, CATEGORY, ZONE_ID};
use super::*;

const KWOK_GROUP: &str = "karpenter.kwok.sh";
const AWS_GROUP: &str = "karpenter.k8s.aws";

fn renamed_program() -> &'static Path {
    static COPY: OnceLock<PathBuf> = OnceLock::new();
    COPY.get_or_init(|| {
        let mut bytes = std::fs::read(setting("KARPENTER")).unwrap();
        let places: Vec<usize> = memchr::memmem::find_iter(&bytes, KWOK_GROUP).collect();
        assert!(!places.is_empty(), "KARPENTER is not the kwok provider");
        for place in places {
            bytes[place..][..AWS_GROUP.len()].copy_from_slice(AWS_GROUP.as_bytes());
        }
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join("karpenter");
        std::fs::write(&path, bytes).unwrap();
        std::fs::set_permissions(&path, PermissionsExt::from_mode(0o755)).unwrap();
        path
    })
}

/// The sizes of a few of EC2's families, in three zones.
fn instance_types() -> Value {
    let up_to = |largest: usize| {
        [
            "large", "xlarge", "2xlarge", "4xlarge", "8xlarge", "12xlarge", "16xlarge",
        ]
        .into_iter()
        .zip([2, 4, 8, 16, 32, 48, 64])
        .take(largest)
    };
    let mut types = vec![
        ("t3.small".to_owned(), 2, 2),
        ("t3.medium".to_owned(), 2, 4),
    ];
    for (family, gibibytes, sizes) in [
        ("c5", 2, 4),
        ("m5", 4, 7),
        ("r5", 8, 7),
        ("c6g", 2, 7),
        ("m6g", 4, 7),
        ("r6g", 8, 7),
        ("t3", 4, 3),
        ("g5", 4, 5),
    ] {
        let medium = family.ends_with('g').then_some(("medium", 1));
        let all = up_to(sizes).skip(usize::from(family == "g5")).chain(medium);
        types.extend(all.map(|(size, cpus)| (format!("{family}.{size}"), cpus, cpus * gibibytes)));
    }
    let describe = |(name, cpus, gibibytes): (String, u32, u32)| {
        let offering = |(zone, capacity): (&str, &str)| {
            let id = format!("id-{zone}");
            let labels = [
                (ZONE, zone),
                (ZONE_ID, &id),
                (CAPACITY_TYPE, capacity),
                (CATEGORY, &name[..1]),
            ];
            json!({
                "Price": cpus,
                "Available": true,
                "Requirements": labels.map(|(key, value)| requirement(key, "In", &[value])),
            })
        };
        let places = [A, B, C]
            .into_iter()
            .flat_map(|zone| [(zone, "spot"), (zone, "on-demand")]);
        let resources = json!({
            "cpu": cpus.to_string(),
            "memory": format!("{gibibytes}Gi"),
            "ephemeral-storage": "20Gi",
        });
        json!({
            "name": name,
            "architecture": if name.contains("6g") { "arm64" } else { "amd64" },
            "operatingSystems": ["linux"],
            "resources": resources.with(json!({
                "nvidia.com/gpu": name.starts_with("g5").then_some("1"),
            })),
            "offerings": places.map(offering).collect::<Value>(),
        })
    };
    types.into_iter().map(describe).collect()
}

/// A trial's object as kwok needs it. The AWS provider takes the driver's zone key for the standard
/// one before anything else sees it, and kwok does not know that key.
pub fn adapted(object: &Value) -> Value {
    let text = match text(&object["kind"]) {
        "NodePool" => object.to_string().replace("EC2NodeClass", "KWOKNodeClass"),
        "PersistentVolume" | "StorageClass" => object.to_string().replace(EBS_ZONE, ZONE),
        _ => return object.clone(),
    };
    serde_json::from_str(&text).unwrap()
}

/// Installs the CRDs and the node class `default`, whose nodes register after `delay`.
pub fn install(cluster: &Cluster, delay: &str) {
    let source = PathBuf::from(setting("KARPENTER_SOURCE"));
    let own = std::fs::read_to_string(
        source.join("kwok/apis/crds/karpenter.kwok.sh_kwoknodeclasses.yaml"),
    )
    .unwrap();
    let of_aws = manifests("tests/crds/karpenter-v1.yaml").pop().unwrap();
    let classes = cluster.path("node-classes.yaml");
    std::fs::write(
        &classes,
        format!("{}\n---\n{of_aws}", own.replace(KWOK_GROUP, AWS_GROUP)),
    )
    .unwrap();
    cluster.install_crds(&source.join("pkg/apis/crds"));
    cluster.install_crds(&classes);
    let class = object(&format!("{AWS_GROUP}/v1alpha1"), "KWOKNodeClass", "default")
        .with(spec(json!({"nodeRegistrationDelay": delay})));
    cluster.put(&class);
}

pub fn start(cluster: &Cluster) -> Process {
    let types = cluster.path("instance-types.json");
    std::fs::write(&types, instance_types().to_string()).unwrap();
    let mut command = cluster.tool(renamed_program().to_str().unwrap());
    command.env("INSTANCE_TYPES_FILE_PATH", types).envs([
        ("DISABLE_LEADER_ELECTION", "true"),
        ("METRICS_PORT", "0"),
        ("HEALTH_PROBE_PORT", "0"),
        ("BATCH_MAX_DURATION", "3s"),
        ("BATCH_IDLE_DURATION", "300ms"),
    ]);
    Process::start(&mut command, cluster.path("karpenter.log"))
}

pub fn condition<'a>(object: &'a Value, name: &str) -> &'a str {
    let conditions = items(&object["status"]["conditions"]);
    conditions
        .iter()
        .find(|condition| condition["type"] == name)
        .map_or("", |condition| text(&condition["status"]))
}

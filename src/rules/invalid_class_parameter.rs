use super::{Check, Context, Findings, Rule};
use crate::api::text::{self, quote};
use crate::api::{Severity, names};
use crate::snapshot::{Class, Object};

pub const RULE: Rule = Rule {
    name: "InvalidClassParameter",
    object: "StorageClass",
    severity: "error; warning for an unknown key",
    symptom: "Claims stay Pending with `InvalidArgument`, or volumes are made without encryption.",
    cause: "The driver checks a class's parameters only when it makes a volume, and takes any `encrypted` \
        but `\"true\"` for false.",
    remedy: "Correct the parameter in the manifest. Parameters are immutable, so the class must be \
        re-created.",
    needs: &[],
    check: Check::Class(check),
};

const NUMBERS: [&str; 4] = ["iops", "iopspergb", "throughput", "volumeinitializationrate"];
const OTHERS: [&str; 13] = [
    "kmskeyid",
    "allowautoiopspergbincrease",
    "allowautoiopsincreaseonmodify",
    "blockexpress",
    "blocksize",
    "inodesize",
    "bytesperinode",
    "numberofinodes",
    "ext4bigalloc",
    "ext4clustersize",
    "ext4encryptionsupport",
    "blockattachuntilinitialized",
    "encrypted",
];
const TYPES: [&str; 10] = ["", "gp2", "gp3", "io1", "io2", "sc1", "st1", "standard", "sbp1", "sbg1"];
const FILESYSTEMS: [&str; 6] = ["", "ext2", "ext3", "ext4", "xfs", "ntfs"];

/// What is wrong with a parameter, and the edit that mends it.
type Fault = (Severity, String, String);

fn check(_: &Context<'_>, class: &Object<Class>, findings: &mut Findings) {
    let faults: Vec<_> = class.all_parameters().filter_map(|(key, value)| fault(class, key, value)).collect();
    if let Some(severity) = faults.iter().map(|fault| fault.0).min() {
        findings.report(
            &class.meta,
            severity,
            format!("In class {}, {}.", class.name(), text::join(faults.iter().map(|fault| &fault.1), "; ")),
            format!(
                "In its manifest, {}. Parameters are immutable, so apply it again after: kubectl delete storageclass {}",
                text::join(faults.iter().map(|fault| &fault.2), " and "),
                quote(class.name())
            ),
        );
    }
}

fn fault(class: &Class, key: &str, value: &str) -> Option<Fault> {
    let error = |what: String, edit: String| Some((Severity::Error, what, edit));
    let remove = || format!("remove {key}");
    let has = |key: &str| class.parameter(key).is_some();
    let lower = key.to_ascii_lowercase();
    match lower.as_str() {
        "zone" | "zones" if class.is_csi() => {
            error(format!("the driver refuses parameter {key}"), format!("move {key} to allowedTopologies"))
        }
        "zone" if has("zones") => error(format!("{key} conflicts with zones"), remove()),
        "zone" | "zones" if !class.topology.is_empty() => {
            error(format!("{key} conflicts with allowedTopologies"), remove())
        }
        "fstype" if class.is_csi() && has(names::CSI_FSTYPE) => {
            error(format!("{key} conflicts with {}", names::CSI_FSTYPE), remove())
        }
        "iopspergb" if has("iops") => error(format!("{key} conflicts with iops"), remove()),
        "encrypted"
            if value != "true"
                && !means_false(value)
                && class.parameter("kmsKeyId").is_none_or(crate::api::Str::is_empty) =>
        {
            error(
                format!("{key} is {value:?}, so volumes are not encrypted"),
                format!("set {key} to \"true\""),
            )
        }
        "type" if !TYPES.contains(&value) => {
            error(format!("{value:?} is no EBS volume type"), format!("set {key} to a type such as gp3"))
        }
        name if name == "fstype" || key == names::CSI_FSTYPE => {
            (!FILESYSTEMS.contains(&value.to_ascii_lowercase().as_str())).then(|| {
                (
                    Severity::Error,
                    format!("the driver cannot format {value:?}"),
                    format!("set {key} to ext4 or xfs"),
                )
            })
        }
        name if NUMBERS.contains(&name) && value.parse::<i32>().is_err() => {
            error(format!("{key} is {value:?}, not a whole number"), format!("set {key} to a whole number"))
        }
        "zone" | "zones" | "type" => None,
        name if NUMBERS.contains(&name)
            || OTHERS.contains(&name)
            || key.starts_with(names::TAG_PARAMETER_PREFIX) =>
        {
            None
        }
        _ => match key.strip_prefix(names::CSI_PARAMETER_PREFIX) {
            Some(name) if name.ends_with("-secret-name") || name.ends_with("-secret-namespace") => None,
            Some(_) => error(format!("the provisioner refuses parameter {key}"), remove()),
            // A newer driver may know it.
            None => Some((
                Severity::Warning,
                format!("parameter {key} is unknown, and the driver refuses those"),
                remove(),
            )),
        },
    }
}

fn means_false(value: &str) -> bool {
    ["", "false", "f", "0", "no", "off"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

//! `volumeguard fix`

mod edit;
mod render;
#[cfg(test)]
mod tests;

use std::io::Write;
use std::ops::Range;
use std::path::Path;

use anyhow::Context;
use serde_json::Value;

use super::FAILED;
use super::args::{ClusterArgs, FixArgs};
use super::input::add_aws;
use super::terminal::{self, Page, complain};
use crate::capacity::Fleet;
use crate::mutate::{self, FixOptions, FixScope};
use crate::snapshot::{AnyTable, Capacity, DaemonSet, Half, Kind, Meta, Object, State};
use crate::sources::files::{self, Encoding, Extent, Fault, Loaded, yaml};

pub async fn run(args: &FixArgs, cluster: &ClusterArgs) -> anyhow::Result<u8> {
    let mut loaded = Loaded::default();
    let mut texts = Vec::new();
    for path in files::expand(&args.files, &mut loaded.errors) {
        match files::open(&path).and_then(|reader| files::read_all(Vec::new(), reader)) {
            Ok(bytes) => {
                let errors = loaded.errors.len();
                loaded.read(&path, bytes.as_slice(), "default", &|| {});
                // A file with a fault is left as it is.
                texts.extend((loaded.errors.len() == errors).then_some((path, bytes)));
            }
            Err(fault) => loaded.errors.push(fault.within(&path)),
        }
    }
    loaded.close();
    let (fleet, scope) = if args.only_applied {
        (Box::pin(stored_objects(cluster)).await?, FixScope::OnlyApplied)
    } else {
        Box::pin(fleet(loaded.snapshot.capacity, args, cluster)).await?
    };
    let options = FixOptions { scope, pin_zones: args.pin_zones };

    let mut errors = loaded.errors;
    errors.extend(fleet.problems());
    let mut changed = 0;
    for (path, bytes) in texts {
        match fix_file(&path, &bytes, &fleet, options, args.write) {
            Ok(is_changed) => changed += usize::from(is_changed),
            Err(fault) => errors.push(fault.within(&path)),
        }
    }
    for error in &errors {
        complain("error", error);
    }
    let files = crate::api::text::count(changed, "file");
    match changed {
        0 if errors.is_empty() => complain("note", "nothing to change"),
        0 => {}
        _ if args.write => complain("note", &format!("changed {files}")),
        _ => complain("note", &format!("{files} would change; --write saves that")),
    }
    Ok(if errors.is_empty() { 0 } else { FAILED })
}

/// The cluster's classes and pools, which is all that `--only-applied` goes by.
async fn stored_objects(cluster: &ClusterArgs) -> anyhow::Result<Fleet> {
    const KINDS: [Kind; 3] = [Kind::Class, Kind::NodePool, Kind::Provisioner];
    let read = cluster.read(KINDS.into_iter()).await;
    let mut capacity = read.context("--only-applied needs the cluster")?.0.capacity;
    for &kind in Capacity::KINDS.iter().filter(|kind| !KINDS.contains(kind)) {
        capacity.table_mut(kind).map(|table| table.set_state(State::Omitted));
    }
    complain(
        "note",
        &format!("the changes come from the cluster at {}", cluster.config().await?.cluster_url),
    );
    Ok(Fleet::new(capacity))
}

async fn fleet(
    mut capacity: Capacity,
    args: &FixArgs,
    cluster: &ClusterArgs,
) -> anyhow::Result<(Fleet, FixScope)> {
    capacity.aws.state = State::Omitted;
    if *capacity.daemon_sets.state() == State::Omitted {
        // A repository seldom holds the driver's manifest. The warning on each added taint names this assumption.
        capacity.daemon_sets.insert(Object {
            meta: Meta::named("ebs-csi-node".into()),
            facts: DaemonSet::driver_on_every_linux_node(),
        });
        capacity.daemon_sets.set_state(State::Known);
    }
    let from_files = Fleet::new(capacity);
    let lacks_zones = args.pin_zones && (from_files.zones.is_empty() || !from_files.is_complete());
    if cluster.kubeconfig.is_none() && cluster.context.is_none() && !lacks_zones {
        return Ok((from_files, FixScope::Files));
    }
    let read = cluster.read(Capacity::KINDS.iter().copied()).await;
    let mut capacity = if lacks_zones {
        read.context("--pin-zones needs the node groups, and the files do not give them all")?
    } else {
        read?
    }
    .0
    .capacity;
    complain(
        "note",
        &format!(
            "the policy, the driver and the zones come from the cluster at {}",
            cluster.config().await?.cluster_url
        ),
    );
    add_aws(&mut capacity).await;
    Ok((Fleet::new(capacity), FixScope::Cluster))
}

fn fix_file(
    path: &Path,
    bytes: &[u8],
    fleet: &Fleet,
    options: FixOptions,
    write: bool,
) -> Result<bool, Fault> {
    let encoding = Encoding::detect(&bytes[..bytes.len().min(4096)])?;
    let old = encoding.decode(bytes.to_vec())?;
    let (new, warnings) = fix_text(&old, fleet, options)?;
    let failed = |error: anyhow::Error| Fault::new(0, format!("{error:#}"));
    match (write, path == Path::new("-")) {
        (true, true) => terminal::print(&new).map_err(failed)?,
        _ if new == old => {}
        (true, false) => {
            save(path, bytes, &encoding.encode(&new)).context("cannot save it").map_err(failed)?
        }
        (false, _) => {
            let mark = if encoding.is_utf8() {
                String::from_utf8_lossy(&encoding.mark()).into_owned()
            } else {
                String::new()
            };
            let mut page = Page::new();
            page.diff(&files::display(path), &format!("{mark}{old}"), &format!("{mark}{new}"));
            page.print().map_err(failed)?;
        }
    }
    for warning in warnings {
        complain("warning", &warning.within(path));
    }
    Ok(new != old)
}

/// Replaces a file in one step, through any link to it, and keeps its mode and owner.
fn save(path: &Path, as_read: &[u8], bytes: &[u8]) -> anyhow::Result<()> {
    let path = path.canonicalize()?;
    let metadata = path.metadata()?;
    anyhow::ensure!(metadata.is_file(), "it is not a regular file");
    let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
    file.write_all(bytes)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::MetadataExt;
        // Only root may give a file away. For others it is theirs already, or becomes so as with any editor.
        _ = std::os::unix::fs::fchown(file.as_file(), Some(metadata.uid()), Some(metadata.gid()));
    }
    file.as_file().set_permissions(metadata.permissions())?;
    file.as_file().sync_all()?;
    // Last of all, since reading the cluster and syncing the disk both take a while.
    anyhow::ensure!(
        std::fs::read(&path)? == as_read,
        "it was changed while fix ran, so it is left as it is; run fix again"
    );
    file.persist(&path)?;
    Ok(())
}

/// The text with every class and pool corrected, and what the author should know.
fn fix_text(text: &str, fleet: &Fleet, options: FixOptions) -> Result<(String, Vec<Fault>), Fault> {
    // The editor finds lines by their line feeds.
    if text.contains('\r') && !text.contains('\n') {
        return fix_text(&text.replace('\r', "\n"), fleet, options)
            .map(|(fixed, warnings)| (fixed.replace('\n', "\r"), warnings));
    }
    let (mut fixed, mut warnings, mut done) = (String::new(), Vec::new(), 0);
    let layout = render::Layout::of(text);
    for (range, line) in json_documents(text).unwrap_or_else(|| yaml::split(text)) {
        let part = &text[range.clone()];
        let roots = yaml::parse(part, line)?;
        let mut wanted: Vec<Value> = roots.iter().map(yaml::Node::value).collect();
        let mut changes = 0;
        for (root, wanted) in roots.iter().zip(&mut wanted) {
            let mut patches = Vec::new();
            yaml::objects(wanted, &mut Vec::new(), ("", ""), &mut |path, api_version, kind, object| {
                if let Some(kind) = mutate::mutable_kind(api_version, kind) {
                    let (patch, notes) = correct(kind, object, fleet, options);
                    let title = format!(
                        "{} {}",
                        kind.name(),
                        object["metadata"]["name"].as_str().unwrap_or_default()
                    );
                    warnings.extend(
                        notes.iter().map(|note| Fault::new(root.line_of(path), format!("{title}: {note}"))),
                    );
                    patches.push((path.iter().flat_map(|step| ["/", step]).collect::<String>(), patch));
                }
            });
            for (pointer, patch) in patches {
                changes += patch.len();
                if let Some(object) = wanted.pointer_mut(&pointer) {
                    json_patch::patch(object, &patch).map_err(|error| Fault::new(root.line, error))?;
                }
            }
        }
        if changes > 0 {
            let edited = edit::rewrite(part, &wanted, changes, &layout).ok_or_else(|| {
                Fault::new(line, "cannot make the change without altering something else; edit this document by hand, or write out its anchors and `|+` scalars")
            })?;
            fixed.extend([&text[done..range.start], &edited]);
            done = range.end;
        }
    }
    Ok((fixed + &text[done..], warnings))
}

fn correct(
    kind: Kind,
    object: &Value,
    fleet: &Fleet,
    options: FixOptions,
) -> (Vec<json_patch::PatchOperation>, Vec<String>) {
    match mutate::fix(kind, object.to_string().as_bytes(), options, fleet) {
        Ok(outcome) => (outcome.patch.operations(), outcome.warnings),
        Err(error) => (Vec::new(), vec![format!("left alone: {error}")]),
    }
}

/// The documents of a text that is all JSON, which may follow each other with nothing between.
fn json_documents(text: &str) -> Option<Vec<(Range<usize>, usize)>> {
    let (mut documents, mut at, mut line) = (Vec::new(), 0, 1);
    while !text[at..].trim().is_empty() {
        let rest = &text[at..];
        let gap = rest.len() - rest.trim_start().len();
        let Extent::Length(length) =
            files::extent(rest.as_bytes().get(gap..).filter(|json| files::starts_like_json(json))?)
        else {
            return None;
        };
        documents.push((at..at + gap + length, line));
        line += rest[..gap + length].matches('\n').count();
        at += gap + length;
    }
    Some(documents)
}

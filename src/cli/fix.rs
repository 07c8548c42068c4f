//! `volumeguard fix`

use std::path::Path;

use anyhow::Context;

use super::args::{ClusterArgs, FixArgs};

use super::terminal::{self, Page, complain};
use super::{FAILED, FOUND};
use crate::groups::Fleet;
use crate::manifest::{self, Encoding, Fault};
use crate::mutate::fix::{FixOptions, FixScope, Fixer};
use crate::snapshot::{Doubts, Infrastructure, Kind, State, TableSet};
use crate::sources::files::{Loaded, Overlays};
use crate::sources::{aws, files};

pub async fn run(args: &FixArgs, cluster: &ClusterArgs) -> anyhow::Result<u8> {
    let mut loaded = Loaded::excluding(&args.except.exclude);
    let mut texts = Vec::new();
    for path in loaded.expand(&args.files) {
        match files::open(&path).and_then(|reader| manifest::read_all(Vec::new(), reader)) {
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
    for note in loaded.notes.iter().chain(&loaded.unjudged) {
        complain("note", note);
    }
    let overlays = Overlays::around(texts.iter().map(|(path, _)| path.as_path()));
    let (fleet, scope) = if args.only_applied {
        let stored = Box::pin(stored_objects(cluster)).await?;
        (stored, FixScope::OnlyApplied)
    } else {
        Box::pin(fleet(loaded.snapshot.infrastructure, args, cluster)).await?
    };
    let options = FixOptions {
        scope,
        pin_zones: args.pin_zones,
    };

    let mut errors = loaded.errors;
    errors.extend(fleet.problems());
    let mut changed = 0;
    for (path, bytes) in texts {
        match fix_file(&path, &bytes, &fleet, options, &overlays, args.write) {
            Ok(is_changed) => changed += usize::from(is_changed),
            Err(fault) => errors.push(fault.within(&path)),
        }
    }
    for error in &errors {
        complain("error", error);
    }
    let files = crate::text::count(changed, "file");
    match changed {
        0 if errors.is_empty() => complain("note", "nothing to change"),
        0 => {}
        _ if args.write => complain("note", &format!("changed {files}")),
        _ => complain("note", &format!("{files} would change; --write saves that")),
    }
    Ok(match changed {
        _ if !errors.is_empty() => FAILED,
        1.. if args.check => FOUND,
        _ => 0,
    })
}

/// The cluster's classes and pools, which is all that `--only-applied` goes by.
async fn stored_objects(cluster: &ClusterArgs) -> anyhow::Result<Fleet> {
    const KINDS: [Kind; 3] = [Kind::Class, Kind::NodePool, Kind::Provisioner];
    let read = cluster.read(KINDS.into_iter()).await;
    let mut infrastructure = read
        .context("--only-applied needs the cluster")?
        .0
        .infrastructure;
    for &kind in Infrastructure::KINDS
        .iter()
        .filter(|kind| !KINDS.contains(kind))
    {
        infrastructure
            .table_mut(kind)
            .map(|table| table.set_state(State::Omitted));
    }
    let server = &cluster.connect().await?.server;
    let note = format!("the changes come from the cluster at {server}");
    complain("note", &note);
    Ok(Fleet::new(infrastructure))
}

async fn fleet(
    mut infrastructure: Infrastructure,
    args: &FixArgs,
    cluster: &ClusterArgs,
) -> anyhow::Result<(Fleet, FixScope)> {
    infrastructure.aws.state = State::Omitted;
    // The warning on each added taint names this assumption.
    infrastructure.assume_drivers();
    let from_files = Fleet::new(infrastructure);
    let lacks_zones =
        args.pin_zones && (from_files.zones.is_empty() || !from_files.gaps.is_empty());
    if cluster.choosing_flag().is_none() && !lacks_zones {
        return Ok((from_files, FixScope::Files));
    }
    let read = cluster.read(Infrastructure::KINDS.iter().copied()).await;
    let mut infrastructure = if lacks_zones {
        read.context("--pin-zones needs the node groups, and the files do not give them all")?
    } else {
        read?
    }
    .0
    .infrastructure;
    let server = &cluster.connect().await?.server;
    let note = format!("the policy, the driver and the zones come from the cluster at {server}");
    complain("note", &note);
    aws::add_groups(&mut infrastructure, None).await;
    Ok((Fleet::new(infrastructure), FixScope::Cluster))
}

fn fix_file(
    path: &Path,
    bytes: &[u8],
    fleet: &Fleet,
    options: FixOptions,
    overlays: &Overlays,
    write: bool,
) -> Result<bool, Fault> {
    let encoding = Encoding::detect(&bytes[..bytes.len().min(4096)])?;
    let old = encoding.decode(bytes.to_vec())?;
    let here = std::env::current_dir().unwrap_or_default();
    let shown = |place: &Path| manifest::display(place.strip_prefix(&here).unwrap_or(place));
    let patches = |class: &str| {
        let patches = overlays.patches_of(path, class);
        patches.into_iter().map(shown).collect()
    };
    let (new, warnings) = Fixer {
        fleet,
        options,
        patches: &patches,
    }
    .fix_text(&old)?;
    let failed = |error: anyhow::Error| Fault::new(0, format!("{error:#}"));
    match (write, path == Path::new("-")) {
        (true, true) => terminal::print(&new).map_err(failed)?,
        _ if new == old => {}
        (true, false) => files::save(path, bytes, &encoding.encode(&new))
            .context("cannot save it")
            .map_err(failed)?,
        (false, _) => {
            let mark = if encoding.is_utf8() {
                String::from_utf8_lossy(&encoding.mark()).into_owned()
            } else {
                String::new()
            };
            let mut page = Page::new();
            page.diff(
                &manifest::display(path),
                &format!("{mark}{old}"),
                &format!("{mark}{new}"),
            );
            page.print().map_err(failed)?;
        }
    }
    for warning in warnings {
        complain("warning", &warning.within(path));
    }
    Ok(new != old)
}

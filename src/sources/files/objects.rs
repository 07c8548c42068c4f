//! What becomes of each object of a file: it is stored, passed over with a reason, or a fault.

use std::borrow::Cow;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use super::Loaded;
use crate::manifest::variables::Unfilled;
use crate::manifest::{self, Fault, Manifest, variables};
use crate::snapshot::{Kind, Origin, Snapshot};
use crate::text;

const UNFILLED: &str = "cannot be judged until its variables are filled in";

impl Loaded {
    pub(super) fn take(
        &mut self,
        manifest: &Manifest<'_>,
        file: u32,
        namespace: &str,
    ) -> Result<(), Fault> {
        let line = u32::try_from(manifest.line).ok().and_then(NonZeroU32::new);
        let origin = Origin {
            file,
            line: line.unwrap_or(NonZeroU32::MAX),
        };
        let is_piped = |path: &PathBuf| path == Path::new("-") || path == Path::new("/dev/stdin");
        if let Some(template) = manifest.template
            && self.files.last().is_some_and(is_piped)
        {
            self.templates.insert(origin, template.to_owned());
        }
        match self.change.take() {
            None => self.add(manifest, origin, namespace),
            Some(mut change) => {
                let taken = self.add_to_change(&mut change, manifest, origin, namespace);
                self.change = Some(change);
                taken
            }
        }
    }

    fn why_unjudged(&self, manifest: &Manifest<'_>) -> Option<&'static str> {
        let has_unknown_provisioner = || {
            manifest::field(manifest.json, "provisioner")
                .is_some_and(|name: String| text::has_variable(&name))
        };
        if self.is_in_patch {
            Some("is a Kustomize patch, which is judged only once it is rendered")
        } else {
            (manifest.kind == Kind::Class.name() && has_unknown_provisioner()).then_some(UNFILLED)
        }
    }

    fn pass_over(&mut self, manifest: &Manifest<'_>, origin: Origin, reason: &str) {
        let (file, line) = self.place(origin);
        self.unjudged
            .push(format!("{} at {file}:{line} {reason}.", manifest.title()));
    }

    pub(super) fn add(
        &mut self,
        manifest: &Manifest<'_>,
        origin: Origin,
        namespace: &str,
    ) -> Result<(), Fault> {
        let Manifest {
            api_version,
            kind,
            json,
            line,
            locate,
            ..
        } = *manifest;
        self.objects += usize::from(!kind.is_empty());
        self.items += usize::from(!kind.is_empty() && !kind.ends_with("List"));
        if Snapshot::kinds().any(|known| known.name() == kind) {
            if let Some(reason) = self.why_unjudged(manifest) {
                self.pass_over(manifest, origin, reason);
                return Ok(());
            }
            self.judged_files.insert(origin.file);
        }
        let mut json = Cow::Borrowed(json);
        let added = loop {
            let added = manifest::check(manifest).and_then(|()| {
                self.snapshot
                    .add(api_version, kind, &json, namespace, Some(origin))
            });
            match added
                .as_ref()
                .err()
                .and_then(|error| variables::unfilled(&json, &error.path))
            {
                Some(Unfilled::Dispensable(rest)) => json = rest.into(),
                Some(Unfilled::Essential) => {
                    self.pass_over(manifest, origin, UNFILLED);
                    return Ok(());
                }
                None => break added,
            }
        };
        let replaced = added.map_err(|error| {
            let message = format!("{}: {error}", manifest.title());
            Fault::new(locate(&error.path), message)
        })?;
        if let Some((earlier, earlier_line)) = replaced.map(|replaced| self.place(replaced)) {
            let (file, title) = (self.place(origin).0, manifest.title());
            self.replacements.push(format!(
                "{file}:{line}: {title} replaces another at {earlier}:{earlier_line}, which is \
                 not judged"
            ));
        }
        Ok(())
    }
}

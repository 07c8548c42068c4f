//! What becomes of each object of a file: it is stored, passed over with a reason, or a fault.

use std::borrow::Cow;
use std::num::NonZeroU32;
use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use super::Loaded;
use crate::manifest::variables::{self, Unfilled};
use crate::manifest::{self, Fault, Manifest};
use crate::plan::{Document, is_harmless};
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
        let origin = self.origin(manifest, file);
        if let Some(reason) = self.add(manifest, origin, namespace)? {
            self.unjudged.push(reason);
        }
        if let Some(stored) = &mut self.stored
            && manifest.api_version.contains('.')
            && !Snapshot::kinds().any(|known| known.is(manifest.api_version, manifest.kind))
        {
            stored.extend(
                Some(manifest.document(namespace, origin)).filter(|own| !is_harmless(&own.object)),
            );
        }
        Ok(())
    }

    pub(super) fn origin(&mut self, manifest: &Manifest<'_>, file: u32) -> Origin {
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
        origin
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

    fn passed_over(&self, manifest: &Manifest<'_>, origin: Origin, reason: &str) -> String {
        let (file, line) = self.place(origin);
        format!("{} at {file}:{line} {reason}.", manifest.title())
    }

    /// Returns why it is passed over, if it is.
    pub(super) fn add(
        &mut self,
        manifest: &Manifest<'_>,
        origin: Origin,
        namespace: &str,
    ) -> Result<Option<String>, Fault> {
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
                return Ok(Some(self.passed_over(manifest, origin, reason)));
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
                    return Ok(Some(self.passed_over(manifest, origin, UNFILLED)));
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
        Ok(None)
    }
}

impl Manifest<'_> {
    pub(super) fn document(&self, namespace: &str, origin: Origin) -> Document {
        let mut object: Value = serde_json::from_slice(self.json).unwrap_or_default();
        // An item of a typed list names neither.
        json_patch::merge(
            &mut object,
            &json!({"apiVersion": self.api_version, "kind": self.kind}),
        );
        Document::new(object, namespace, origin)
    }
}

//! The files that only Helm can read, and the templates behind its output.

use std::path::{Path, PathBuf};

use super::paths::folders_under;
use crate::manifest::yaml;

const CHART_FILE: &str = "Chart.yaml";
/// How far below the working folder a chart is looked for.
const CHART_DEPTH: usize = 6;

/// Whether it is one of a chart's own folders or files. Its CRDs and subcharts are not.
pub fn is_of_chart(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default();
    ["templates", "ci", "tests", "files", CHART_FILE]
        .iter()
        .any(|own| name == *own)
        && path.with_file_name(CHART_FILE).is_file()
}

/// Values files are often templates themselves, or empty, and are kept beside a chart or far from
/// it.
pub fn is_values_file(path: &Path) -> bool {
    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let mut around = path.ancestors().skip(1).take(3);
    let is_placed_so =
        around.any(|folder| folder.ends_with("values") || folder.join(CHART_FILE).is_file());
    (is_placed_so || stem.split(['-', '_', '.']).any(|word| word == "values"))
        && std::fs::read_to_string(path).is_ok_and(|text| !may_hold_objects(&text))
}

/// A chart's values often have a `kind`, and whole objects further in.
fn may_hold_objects(text: &str) -> bool {
    let lines = || {
        text.lines()
            .map(|line| line.trim_start_matches('\u{feff}'))
            .filter(|line| !line.trim().is_empty() && !line.trim_start().starts_with(['#', '-']))
    };
    let indent = |line: &str| line.len() - line.trim_start().len();
    let top = lines().map(indent).min();
    let has = |key: &str| {
        lines().any(|line| Some(indent(line)) == top && line.trim_start().starts_with(key))
    };
    (has("apiVersion:") && has("kind:"))
        || text.contains("\"apiVersion\"")
        || text.contains("{apiVersion:")
}

/// The charts below the working folder, each with its name.
pub fn charts() -> Vec<(String, PathBuf)> {
    let with_name = |folder: PathBuf| {
        let text = std::fs::read_to_string(folder.join(CHART_FILE)).ok()?;
        let chart = yaml::parse(&text, 1).ok()?.first()?.value();
        Some((chart["name"].as_str()?.to_owned(), folder))
    };
    folders_under(Path::new("."), CHART_DEPTH)
        .into_iter()
        .filter_map(with_name)
        .collect()
}

/// Helm starts a template's path with its chart's name, which need not be that of a folder.
pub fn template_path(source: &str, charts: &[(String, PathBuf)]) -> PathBuf {
    let (name, rest) = source.split_once('/').unwrap_or_default();
    let folders = charts
        .iter()
        .filter(|(own, _)| own == name)
        .map(|(_, folder)| folder);
    // A subchart may have an alias, or lie elsewhere. Then its parent is the nearest file there is.
    let mut candidates = [rest, CHART_FILE]
        .into_iter()
        .flat_map(|file| folders.clone().map(move |folder| folder.join(file)));
    candidates
        .find(|path| path.is_file())
        .unwrap_or_else(|| source.into())
}

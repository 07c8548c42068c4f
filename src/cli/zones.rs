//! `volumeguard zones`

use std::collections::BTreeMap;

use comfy_table::{CellAlignment, ColumnConstraint, ContentArrangement, Table, presets};

use super::FAILED;
use super::args::{ClusterArgs, InputArgs};
use super::input::Input;
use super::terminal::{Page, Style};
use crate::api::{Severity, Str, Timestamp, Zone, text};
use crate::capacity::{Horizon, NodeGroup};
use crate::rules::{self, Context};

#[derive(Default)]
struct Column<'a> {
    nodes: usize,
    volumes: usize,
    free_slots: usize,
    /// Some node runs the driver and publishes no limit.
    has_unknown_limit: bool,
    stranded: Vec<&'a Str>,
    /// It has volumes and no node, and a group there that its autoscaler will not wake for them.
    is_blocked: bool,
}

pub async fn run(args: &InputArgs, cluster: &ClusterArgs) -> anyhow::Result<u8> {
    let input = Input::load(args, cluster).await?;
    let cx = Context::new(&input.fleet, &input.workloads, Timestamp::now());
    let columns = columns(&cx);
    let mut page = Page::new();
    if columns.is_empty() {
        page.line("No zone is known: the input has no node, node group or EBS volume.");
    } else {
        draw(&mut page, &cx, &columns);
    }
    for gap in &input.fleet.gaps {
        page.line("");
        page.paragraph(0, &format!("Groups may be missing. {}", gap.message));
    }
    page.print()?;
    Ok(if input.check() { 0 } else { FAILED })
}

fn columns<'a>(cx: &Context<'a>) -> BTreeMap<Zone, Column<'a>> {
    let fleet = cx.fleet;
    let launchable = fleet.groups.iter().filter(|group| !group.is_foreign).flat_map(|group| &group.zones);
    let mut columns: BTreeMap<_, _> = launchable.map(|zone| (zone.clone(), Column::default())).collect();
    for (position, node) in fleet.snapshot.nodes.iter().enumerate().filter(|(_, node)| !node.is_foreign()) {
        let Some(zone) = &node.zone else { continue };
        let column = columns.entry(zone.clone()).or_default();
        column.nodes += 1;
        match fleet.limit(position) {
            Some(limit) => column.free_slots += limit.saturating_sub(cx.model.slots().used(position)),
            None => column.has_unknown_limit |= fleet.runs_driver(fleet.node(position, Horizon::Lasting)),
        }
    }
    let report = rules::evaluate(cx);
    let stranded: foldhash::HashSet<_> =
        report.violations().filter(|v| v.rule == rules::VOLUME_STRANDED).map(|v| &v.object.name).collect();
    for volume in cx.workloads.volumes.iter().filter(|volume| volume.ebs_id().is_some()) {
        for zone in volume.topology.zones().unwrap_or_default() {
            let column = columns.entry(zone).or_default();
            column.volumes += 1;
            column.stranded.extend(stranded.contains(volume.name()).then(|| volume.name()));
        }
    }
    let faulty =
        report.violations().filter(|v| v.object.kind == rules::NODE_GROUP && v.severity == Severity::Error);
    let faulty: Vec<_> =
        faulty.filter_map(|v| fleet.groups.iter().find(|group| group.name == v.object.name)).collect();
    for (zone, column) in &mut columns {
        column.is_blocked =
            column.nodes == 0 && column.volumes > 0 && faulty.iter().any(|group| group.zones.contains(zone));
        column.stranded.sort();
    }
    columns
}

fn cell(cx: &Context<'_>, group: &NodeGroup, zone: &Zone) -> String {
    let nodes = group
        .nodes
        .iter()
        .filter(|&&position| cx.fleet.snapshot.nodes[position].zone.as_ref() == Some(zone))
        .count();
    if nodes > 0 || (group.can_launch() && group.zones.contains(zone)) {
        nodes.to_string()
    } else {
        "-".to_owned()
    }
}

fn draw(page: &mut Page, cx: &Context<'_>, columns: &BTreeMap<Zone, Column<'_>>) {
    const STRANDED: &str = "STRANDED";
    const BLOCKED: &str = "BLOCKED";
    let all: Vec<_> = columns.iter().collect();
    // Zones that do not fit beside the names go into a further table.
    let widest = columns.keys().map(|zone| zone.0.len()).max().unwrap_or_default().max(STRANDED.len()) + 2;
    for part in all.chunks(((page.width - 18) / widest).max(1)) {
        let mut table = Table::new();
        table.load_style(presets::NOTHING).set_content_arrangement(ContentArrangement::Dynamic);
        table.set_width(u16::try_from(page.width).unwrap_or(u16::MAX));
        let mut row = |name: &str, cell: &dyn Fn(&Zone, &Column) -> String| {
            let cells = part.iter().map(|(zone, column)| cell(zone, column));
            table.add_row(
                [name.to_owned()]
                    .into_iter()
                    .chain(cells)
                    .map(|cell| text::printable(&cell))
                    .collect::<Vec<_>>(),
            );
        };
        row("NODE GROUP", &|zone, _| zone.to_string());
        for group in cx.fleet.groups.iter().filter(|group| !group.is_foreign) {
            row(&format!("{} ({})", group.name, group.source.name()), &|zone, _| cell(cx, group, zone));
        }
        row("", &|_, _| String::new());
        row("Nodes", &|_, column| column.nodes.to_string());
        row("Volumes", &|_, column| column.volumes.to_string());
        row("Free slots", &|_, column| {
            format!("{}{}", column.free_slots, if column.has_unknown_limit { "+?" } else { "" })
        });
        row("State", &|zone, column| {
            let state = match (column.stranded.is_empty(), cx.fleet.zones.contains(zone)) {
                (false, _) => STRANDED,
                (true, _) if column.is_blocked => BLOCKED,
                (true, true) => "ok",
                (true, false) if cx.groups_in_doubt().is_some() => "unknown",
                (true, false) => "no group",
            };
            state.to_owned()
        });
        for (index, column) in table.column_iter_mut().enumerate() {
            column.set_padding((if index == 0 { 0 } else { 2 }, 0));
            if index > 0 {
                column.set_cell_alignment(CellAlignment::Right);
                column.set_constraint(ColumnConstraint::ContentWidth);
            }
        }
        page.line(
            &[STRANDED, BLOCKED]
                .iter()
                .fold(table.trim_fmt(), |text, word| text.replace(word, &page.paint(Style::Red, word))),
        );
        page.line("");
    }
    page.paragraph(0, "A group's number is its nodes in the zone: 0 can launch one, - cannot.");
    for (zone, column) in columns.iter().filter(|(_, column)| !column.stranded.is_empty()) {
        page.line("");
        let volumes = text::count(column.stranded.len(), "volume");
        page.line(&page.paint(Style::Red, &format!("{zone} has {volumes} that no node or group fits:")));
        page.paragraph(
            2,
            &format!("{}. `volumeguard audit` gives the remedy.", text::list(&column.stranded)),
        );
    }
}

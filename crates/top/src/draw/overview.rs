//! The first page.

use fabwatch_health::scores::SortKey;
use fabwatch_model::Span as Time;
use fabwatch_model::text::{counted, grouped};
use fabwatch_view::{Overview, words};
use ratatui::buffer::Buffer;
use ratatui::layout::Constraint::{Fill, Length};
use ratatui::layout::{Layout, Rect};
use ratatui::style::{Style, Stylize};
use ratatui::text::Line;

use super::text::{self, panel, put};
use super::{charts, findings, groups, links};
use crate::app::App;

/// Room is given in this order: findings, charts, groups, and the busiest links.
pub(super) fn draw(app: &mut App, area: Rect, buffer: &mut Buffer) {
    let Some(overview) = &app.overview else { return };
    let rows = |count: usize| u16::try_from(count).unwrap_or(u16::MAX / 2);
    let chart_rows = (area.height / 4).clamp(7, 12);
    let group_rows =
        rows(overview.groups.len() + overview.virtual_fabrics.len()).min(area.height / 6) + 3;
    let group_rows = if area.height >= 19 { group_rows } else { 0 };
    let rest = area.height.saturating_sub(chart_rows + group_rows + 1);
    // The header already says that all is well.
    let finding_rows = if overview.status == "ok" && rest < 9 {
        0
    } else {
        rows(overview.findings.len()).clamp(1, 10) + 2
    };
    let link_rows = rest.saturating_sub(finding_rows);
    let link_rows = if link_rows < 6 { 0 } else { link_rows.min(rows(overview.busiest.len()) + 3) };
    let heights = [Length(chart_rows), Fill(1), Length(link_rows), Length(group_rows), Length(1)];
    let [chart_area, finding_area, link_area, group_area, sweep_area] =
        Layout::vertical(heights).areas(area);

    let bars = (area.width / 25).clamp(4, 7) * 10 + 4;
    let [left, right] = Layout::horizontal([Fill(1), Length(bars)]).areas(chart_area);
    throughput(overview, left, buffer);
    if let Some(all) = overview.groups.first().map(|all| &all.internal) {
        let mean = all.utilization.map(|it| format!("mean {}", words::percent(Some(it.mean))));
        charts::histogram(
            all,
            panel("Ports by utilization", &mean.unwrap_or_default(), right, buffer),
            buffer,
        );
    }
    app.height = findings::list(overview, &mut app.place.cursor, finding_area, buffer);
    if link_rows > 0 {
        let inner = panel("Busiest links", "", link_area, buffer);
        let keys = [SortKey::Utilization, SortKey::Packets, SortKey::Stall, SortKey::Errors];
        let columns = links::Columns::new(&overview.busiest, &keys, keys[0], inner.width);
        let lines = overview.busiest.iter().map(|link| columns.row(link, &overview.thresholds));
        put([columns.header()].into_iter().chain(lines), inner, buffer);
    }
    if group_rows > 0 {
        groups::list(overview, None, group_area, buffer);
    }
    put([sweep(overview)], sweep_area, buffer);
}

fn throughput(overview: &Overview, area: Rect, buffer: &mut Buffer) {
    let columns = usize::from(area.width).saturating_sub(4);
    let trend = &overview.trend[overview.trend.len().saturating_sub(columns)..];
    let values = Vec::from_iter(trend.iter().map(|point| point.bytes_per_second));
    let peak = values.iter().flatten().copied().reduce(f64::max);
    let remark = peak.map(|_| format!("peak {}", words::amount(peak, "B/s")));
    let inner = panel("Throughput", &remark.unwrap_or_default(), area, buffer);

    if peak.is_none() {
        return text::message("No rates", inner, buffer);
    }
    let now = overview.throughput;
    let mut figures = Line::from(vec![
        words::amount(now.bytes_per_second, "B/s").bold(),
        format!("  {}", words::amount(now.packets_per_second, "pkt/s")).into(),
    ]);
    let stalled = now
        .stalled_ports
        .filter(|ports| *ports > 0)
        .map(|ports| format!("  {} stalled", counted(ports, "port")));
    figures.extend(stalled.filter(|it| figures.width() + it.len() <= columns).map(Stylize::yellow));
    let size = (columns, usize::from(inner.height).saturating_sub(1));
    let chart = charts::series(&values, None, size, Style::new().cyan());
    put([figures].into_iter().chain(chart.into_iter().map(Line::from)), inner, buffer);
}

fn sweep(overview: &Overview) -> Line<'static> {
    let health = overview.sweep;
    let count = |count: usize| grouped(count as u64);
    let took = Time(std::time::Duration::try_from_secs_f64(health.seconds).unwrap_or_default());
    let mut line = Line::from(vec![
        "  Sweep ".bold(),
        format!("{} of {} ports", count(health.read_ports), count(health.ports)).into(),
    ]);
    if health.seconds > 0.0 {
        line.push_span(format!(" in {took}"));
    }
    let troubles = [
        (health.silent_ports, "silent"),
        (health.skipped_ports, "skipped"),
        (health.cleared_ports, "cleared"),
    ];
    for (ports, what) in troubles.into_iter().filter(|(ports, _)| *ports > 0) {
        line.extend([" · ".dim(), format!("{} {what}", count(ports)).yellow()]);
    }
    let costs =
        [(health.mads_sent, "MAD"), (health.retries, "retry"), (health.timeouts, "timeout")];
    let costs = Vec::from_iter(
        costs.into_iter().filter(|it| it.0 > 0).map(|(count, noun)| counted(count, noun)),
    );
    if !costs.is_empty() {
        line.push_span(text::cut(&format!(" · {}", costs.join(", ")), 80).dim());
    }
    line
}

//! The table, the chart, and the page that holds them.

use std::fmt::Write;
use std::path::Path;
use std::process::Command;
use std::{fs, thread};

use anyhow::{Context, Result};

use crate::line::{Line, Target};

#[derive(Default)]
pub struct Report {
    rows: Vec<(&'static str, Vec<Line>)>,
}

impl Report {
    pub fn add(&mut self, row: &'static str, lines: Vec<Line>) {
        self.rows.push((row, lines));
    }

    /// Markdown, in columns that line up.
    pub fn table(&self) -> String {
        let heads = ["Row", "Work", "Best peer", "Floor", "Flashwire", "Ratio", "Target", "Result"];
        let mut table = vec![heads.map(String::from).to_vec(), vec!["---".to_owned(); heads.len()]];
        for (row, lines) in &self.rows {
            let with_row =
                |cells: [String; 7]| [(*row).to_owned()].into_iter().chain(cells).collect();
            table.extend(lines.iter().map(|line| with_row(line.cells())));
            if lines.is_empty() {
                table.push(with_row(["", "", "", "", "", "", "skipped"].map(String::from)));
            }
        }
        let widest = |column: usize| table.iter().map(|cells| cells[column].chars().count()).max();
        let mut text = String::new();
        for cells in &table {
            for (column, cell) in cells.iter().enumerate() {
                _ = write!(text, "| {cell:width$} ", width = widest(column).unwrap_or(0));
            }
            text.push_str("|\n");
        }
        let verdicts: Vec<bool> = self.lines().filter_map(|(_, line)| line.met()).collect();
        let met = verdicts.iter().filter(|&&met| met).count();
        _ = write!(text, "\n{met} of {} targets are met.", verdicts.len());
        let mut short: Vec<_> = self
            .lines()
            .filter(|(_, line)| line.met() == Some(false))
            .map(|(row, _)| row)
            .collect();
        short.dedup();
        if !short.is_empty() {
            _ = write!(text, " Rows that fall short: {}.", short.join(", "));
        }
        text
    }

    /// Replaces what stands between the page's markers, and draws the chart beside it.
    pub fn write(&self, page: &Path) -> Result<()> {
        let name = page.display();
        let text = fs::read_to_string(page).with_context(|| format!("cannot read {name}"))?;
        let around =
            text.split_once(BEGIN).and_then(|(head, rest)| Some((head, rest.split_once(END)?.1)));
        let (head, tail) = around.with_context(|| format!("{name} lacks {BEGIN} or {END}"))?;
        let (table, setting) = (self.table(), setting()?);
        fs::write(page.with_extension("svg"), self.chart())?;
        Ok(fs::write(page, format!("{head}{BEGIN}\n\n{table}\n\n{setting}\n\n{END}{tail}"))?)
    }

    /// A bar for each ratio to a peer, with a tick at its target.
    fn chart(&self) -> String {
        const LEFT: f64 = 470.0;
        const SPAN: f64 = 380.0;
        let bars = self.lines().filter_map(|(row, line)| match line.target {
            Target::Better(target) => Some((row, line, line.ratio()?, target)),
            _ => None,
        });
        let bars: Vec<_> = bars.collect();
        let most = bars.iter().map(|&(_, _, ratio, target)| ratio.max(target)).fold(1.0, f64::max);
        let mut svg = format!(
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"920\" height=\"{}\" font-family=\"sans-serif\" font-size=\"12\">\n\
             <rect width=\"100%\" height=\"100%\" fill=\"white\"/>\n\
             <text x=\"12\" y=\"24\" font-size=\"14\" font-weight=\"bold\">The peer's cost over Flashwire's. Longer is better; a tick marks the target, and orange a miss.</text>\n",
            bars.len() * 22 + 52
        );
        for (at, (row, line, ratio, target)) in bars.into_iter().enumerate() {
            let (top, baseline) = (40 + at * 22, 52 + at * 22);
            let (width, tick) = (ratio / most * SPAN, LEFT + target / most * SPAN);
            let colour = if ratio >= target { "#2a6fb0" } else { "#e08a1e" };
            let label = (LEFT + width).max(tick) + 6.0;
            _ = writeln!(
                svg,
                "<text x=\"12\" y=\"{baseline}\">{row}. {}</text>\
                 <rect x=\"{LEFT}\" y=\"{top}\" width=\"{width:.1}\" height=\"16\" fill=\"{colour}\"/>\
                 <path d=\"M{tick:.1} {}v20\" stroke=\"black\" stroke-width=\"2\"/>\
                 <text x=\"{label:.1}\" y=\"{baseline}\">{}</text>",
                line.work,
                top - 2,
                line.show_ratio(),
            );
        }
        svg + "</svg>\n"
    }

    fn lines(&self) -> impl Iterator<Item = (&str, &Line)> {
        self.rows.iter().flat_map(|(row, lines)| lines.iter().map(move |line| (*row, line)))
    }
}

/// The hardware, the compiler and the peers' versions.
fn setting() -> Result<String> {
    let cpuinfo = fs::read_to_string("/proc/cpuinfo")?;
    let model = cpuinfo.lines().find_map(|line| line.strip_prefix("model name")?.split_once(": "));
    let cpu = model.map_or(std::env::consts::ARCH, |(_, name)| name);
    let cores = thread::available_parallelism()?;
    let rustc = String::from_utf8(Command::new("rustc").arg("-V").output()?.stdout)?;
    let rustc = rustc.split(" (").next().unwrap_or_default();
    let versions = PEERS.map(|peer| {
        // Where the lock file has two versions, the later is the one that this crate names.
        let locked =
            include_str!("../Cargo.lock").rsplit_once(&format!("name = \"{peer}\"\nversion = \""));
        let version = locked.and_then(|(_, rest)| rest.split('"').next());
        format!("{peer} {}", version.unwrap_or("?"))
    });
    Ok(format!(
        "Measured on {cores} cores of {cpu}, on Linux, with {rustc}. Peers: {}.",
        versions.join(", ")
    ))
}

const BEGIN: &str = "<!-- results: begin -->";
const END: &str = "<!-- results: end -->";
const PEERS: [&str; 14] = [
    "sse-core",
    "sse-stream",
    "eventsource-stream",
    "serde_json",
    "sonic-rs",
    "actson",
    "jsonmodem",
    "jiter",
    "async-anthropic",
    "claudius",
    "genai",
    "rig-core",
    "reqwest",
    "hyper",
];

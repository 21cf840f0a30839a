//! A report as one file: its documents, the page's scripts that draw them, and plain text for a
//! viewer that runs none.

use std::io::{self, Write};

use base64::prelude::{BASE64_STANDARD, Engine};
use fabwatch_model::text::printable;
use fabwatch_view::{Map, MapQuery, Overview, SweepView};
use ring::digest::{SHA256, digest};
use serde::Serialize;
use serde_json::json;

use crate::assets::file;
use crate::linker::link;

/// Of a folded map, so many folds with findings can be opened.
const FOLDS_INCLUDED: usize = 8;
const STYLES: [&str; 3] = ["base.css", "parts.css", "map.css"];

/// What a report says beyond its sweep. All text in it is untrusted.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Sheet {
    pub headline: String,
    /// Before the findings, and after them.
    pub paragraphs: Vec<String>,
    pub remarks: Vec<String>,
    pub rails: Vec<Rail>,
}

/// What a probe measured among one adapter of each host.
#[derive(Debug, Clone, Serialize)]
pub struct Rail {
    pub title: String,
    pub heat: Option<Heat>,
    /// A table, with its headings first.
    pub rows: Vec<Vec<String>>,
}

#[derive(Debug, Clone, Serialize)]
pub struct Heat {
    /// The rate that is a share of 1.
    pub reference: String,
    /// A row stands for several hosts.
    pub is_merged: bool,
    pub labels: Vec<String>,
    /// By sender and receiver.
    pub cells: Vec<Vec<Option<HeatCell>>>,
}

#[derive(Debug, Clone, Copy, Serialize)]
pub struct HeatCell {
    pub share: f64,
    pub verdict: &'static str,
}

impl Sheet {
    pub fn write(&self, out: &mut impl Write, view: &SweepView) -> io::Result<()> {
        let overview = view.overview();
        let version = env!("CARGO_PKG_VERSION");
        let maps = maps(view).map_err(io::Error::other)?;
        let data = json!({"version": version, "sheet": self, "overview": overview, "maps": maps});
        // Only a `<` can end the element, and in JSON it stands only in strings.
        let data = data.to_string().replace('<', "\\u003c");
        let (script, style) =
            (link("report.js"), String::from_iter(STYLES.into_iter().filter_map(file)));
        let [script_hash, style_hash] =
            [&script, &style].map(|text| BASE64_STANDARD.encode(digest(&SHA256, text.as_bytes())));
        let title = escaped(&format!("{}: {}", overview.status.to_uppercase(), self.headline));
        writeln!(
            out,
            r#"<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; script-src 'sha256-{script_hash}'; style-src 'sha256-{style_hash}'; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>{style}</style>
<div id="page"><main class="plain">
<h1>{title}</h1>
{}</main></div>
<script type="application/json" id="documents">{data}</script>
<script type="module">{script}</script>
</html>"#,
            self.plain(overview)
        )
    }

    fn plain(&self, overview: &Overview) -> String {
        let paragraph = |text: &String| format!("<p>{}</p>\n", escaped(text));
        let findings = overview.findings.iter().map(|row| {
            let (summary, advice) = (escaped(&row.summary), escaped(&row.advice));
            let heading = format!("{} {}", row.severity.to_uppercase(), row.kind);
            format!("<h2>{heading}</h2>\n<p>{summary}</p>\n<p>Next: {advice}</p>\n")
        });
        let mut text = String::from_iter(self.paragraphs.iter().map(paragraph).chain(findings));
        text.extend(self.remarks.iter().map(paragraph));
        text + "<p>Save this file and open it in a browser for the map and the figures.</p>\n"
    }
}

/// The whole fabric's, and then those of the folds with the worst findings.
fn maps(view: &SweepView) -> Result<Vec<Map>, fabwatch_view::Refusal> {
    let whole = view.map(&MapQuery::default())?;
    let folded = whole.blocks.iter().filter(|block| block.guid.is_none());
    let mut worst = Vec::from_iter(folded.filter_map(|it| it.mark.named_by.first().zip(it.fold)));
    worst.sort_unstable();
    let mut maps: Vec<Map> = Vec::new();
    for (_, fold) in worst {
        if maps.len() < FOLDS_INCLUDED && maps.iter().all(|map| map.open != Some(fold)) {
            let open = Some(whole.folds[fold].guid.to_string());
            maps.push(view.map(&MapQuery { open, ..MapQuery::default() })?);
        }
    }
    maps.insert(0, whole);
    Ok(maps)
}

fn escaped(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

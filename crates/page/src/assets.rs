//! The page's files, inside the binary.

/// The page's Content-Security-Policy. With trusted types, no script can make markup of a string.
pub const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'self'; require-trusted-types-for 'script'; trusted-types 'none'";

macro_rules! files {
    ($($name:literal)*) => { &[$(($name, include_str!(concat!("../assets/", $name)))),*] };
}

const FILES: &[(&str, &str)] = files! {
    "index.html" "icon.svg" "base.css" "parts.css" "map.css"
    "api.js" "charts.js" "csv.js" "dom.js" "findings.js" "frame.js" "heat.js" "icons.js"
    "link-columns.js" "main.js" "map-camera.js" "map-drawing.js" "map-geometry.js" "map-panel.js"
    "parts.js" "report.js" "route.js" "scales.js" "search.js" "table.js" "time-bar.js" "tooltip.js"
    "cable.js" "view-host.js" "view-hosts.js" "view-worst.js"
    "view-events.js" "view-jobs.js" "view-link.js" "view-links.js" "view-map.js" "view-node.js"
    "view-overview.js" "words.js"
};

#[derive(Debug, Clone, Copy)]
pub struct Asset {
    pub content_type: &'static str,
    pub text: &'static str,
}

/// The page is `/`, and its files are `/assets/NAME`.
pub fn asset(path: &str) -> Option<Asset> {
    if path == "/" {
        return Some(Asset { content_type: "text/html; charset=utf-8", text: file("index.html")? });
    }
    let name = path.strip_prefix("/assets/")?;
    let content_type = match name.rsplit_once('.')?.1 {
        "js" => "text/javascript; charset=utf-8",
        "css" => "text/css; charset=utf-8",
        "svg" => "image/svg+xml",
        _ => return None,
    };
    Some(Asset { content_type, text: file(name)? })
}

pub(crate) fn file(name: &str) -> Option<&'static str> {
    FILES.iter().find(|(known, _)| *known == name).map(|(_, text)| *text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_but_the_types_is_embedded() {
        let directory = concat!(env!("CARGO_MANIFEST_DIR"), "/assets");
        for entry in std::fs::read_dir(directory).unwrap() {
            let name = entry.unwrap().file_name().into_string().unwrap();
            assert_eq!(file(&name).is_some(), !name.ends_with(".d.ts"), "{name}");
        }
        assert!(asset("/assets/main.js").is_some() && asset("/assets/../Cargo.toml").is_none());
    }
}

//! Makes one script of some modules, since a file on disk may import none.
//!
//! It knows the forms that the modules keep to: `import { a, b } from "./name.js";` on one line, and
//! `export` before a named function or a constant.

use crate::assets::file;

/// `entry` and all that it imports, each in a scope of its own.
pub(crate) fn link(entry: &'static str) -> String {
    let mut script = "\"use strict\";\nconst modules = {};\n".to_owned();
    add(entry, &mut Vec::new(), &mut script);
    script
}

fn add(name: &'static str, added: &mut Vec<&'static str>, script: &mut String) {
    if added.contains(&name) {
        return;
    }
    added.push(name);
    let (mut body, mut exports) = (String::new(), Vec::new());
    for line in file(name).expect("every import is embedded").lines() {
        let import = line.strip_prefix("import ").and_then(|it| it.strip_suffix("\";"));
        if let Some((names, module)) = import.and_then(|it| it.split_once(" from \"./")) {
            add(module, added, script);
            body += &format!("const {names} = modules[\"{module}\"];");
        } else if let Some(item) = line.strip_prefix("export ") {
            exports.extend(item.trim_start_matches("async ").split([' ', '(']).nth(1));
            body += item;
        } else {
            body += line;
        }
        body.push('\n');
    }
    let exports = exports.join(", ");
    *script += &format!("modules[\"{name}\"] = (() => {{\n{body}return {{ {exports} }};\n}})();\n");
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_report_is_one_script_that_cannot_end_its_element() {
        let script = link("report.js");
        let place = |name: &str| script.find(&format!("modules[\"{name}\"] = ")).unwrap();
        assert!(place("dom.js") < place("map-drawing.js"));
        assert!(place("map-drawing.js") < place("report.js"));
        for leftover in ["\nimport ", "\nexport ", "</script", "<!--", "fetch("] {
            assert!(!script.contains(leftover), "{leftover}");
        }
    }
}

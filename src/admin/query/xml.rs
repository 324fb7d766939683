//! Writes an answer as the query protocol's XML: a field is an element, and a list's entries are `member`s.

use serde_json::Value;

pub fn document(root: &str, namespace: &str, content: &Value) -> String {
    let mut out = format!("<{root} xmlns=\"{namespace}\">");
    write_content(&mut out, content);
    out.extend(["</", root, ">"]);
    out
}

fn write_content(out: &mut String, content: &Value) {
    match content {
        Value::Object(fields) => fields.iter().for_each(|(name, value)| write_element(out, name, value)),
        Value::Array(entries) => entries.iter().for_each(|entry| write_element(out, "member", entry)),
        Value::String(text) => {
            // XML cannot hold most control characters, even as references.
            let text = text.replace(|letter: char| letter < ' ' && !matches!(letter, '\t' | '\n' | '\r'), "\u{fffd}");
            out.push_str(&quick_xml::escape::escape(&text));
        }
        Value::Bool(_) | Value::Number(_) => out.push_str(&content.to_string()),
        Value::Null => {}
    }
}

fn write_element(out: &mut String, name: &str, content: &Value) {
    match content {
        Value::Null => {}
        // A map's entries stand side by side, with no element around them.
        Value::Array(entries) if name == "entry" => entries.iter().for_each(|entry| write_element(out, name, entry)),
        _ => {
            out.extend(["<", name, ">"]);
            write_content(out, content);
            out.extend(["</", name, ">"]);
        }
    }
}

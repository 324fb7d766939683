//! Turns strict JSON into a `Node`, refusing a key that is given twice.

use std::collections::HashMap;

use jsonc_parser::common::Ranged;
use jsonc_parser::{CollectOptions, ParseOptions, ast};

use super::document::{Node, Value};
use super::error::{Place, Problem};

/// Plain JSON only: other tools read the same file, and `migrate` could not keep comments.
const STRICT: ParseOptions = ParseOptions {
    allow_comments: false,
    allow_loose_object_property_names: false,
    allow_trailing_commas: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// A policy's conditions, the deepest part of a config, end at about ten levels.
const MAX_DEPTH: usize = 32;

pub fn parse(text: &str) -> Result<Node, Problem> {
    let on_line = |line| Place { key: String::new(), line };
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &STRICT).map_err(|error| {
        let message = format!("not valid JSON at column {}: {}", error.column_display(), error.kind());
        on_line(error.line_display()).problem(message)
    })?;
    let Some(root @ ast::Value::Object(_)) = parsed.value else {
        return Err(on_line(1).problem(r#"expected a JSON object, such as {"version": "34"}"#));
    };
    let lines = Lines(text.match_indices('\n').map(|(offset, _)| offset).collect());
    let place = on_line(lines.of(&root));
    convert(root, place, &lines, 0)
}

/// The offsets at which lines end.
struct Lines(Vec<usize>);

impl Lines {
    fn of(&self, item: &impl Ranged) -> usize {
        1 + self.0.partition_point(|&end| end < item.start())
    }
}

fn convert(value: ast::Value, place: Place, lines: &Lines, depth: usize) -> Result<Node, Problem> {
    if depth > MAX_DEPTH {
        return Err(place.problem(format!("nested more than {MAX_DEPTH} levels deep")));
    }
    let value = match value {
        ast::Value::NullKeyword(_) => Value::Null,
        ast::Value::BooleanLit(literal) => Value::Bool(literal.value),
        ast::Value::StringLit(literal) => Value::String(literal.value.into_owned()),
        ast::Value::NumberLit(literal) => {
            Value::Number(literal.value.parse().map_err(|_| place.problem("not a valid JSON number"))?)
        }
        ast::Value::Array(array) => {
            let items = array.elements.into_iter().enumerate().map(|(index, item)| {
                let place = Place { key: format!("{}[{index}]", place.key), line: lines.of(&item) };
                convert(item, place, lines, depth + 1)
            });
            Value::List(items.collect::<Result<_, _>>()?)
        }
        ast::Value::Object(object) => {
            let mut entries: Vec<(String, Node)> = Vec::new();
            let mut positions = HashMap::new();
            for property in object.properties {
                let place = place.child(property.name.as_str(), lines.of(&property));
                let (name, node) = (property.name.into_string(), convert(property.value, place, lines, depth + 1)?);
                if let Some(first) = positions.insert(name.clone(), entries.len()) {
                    return Err(node.repeats(&entries[first].1));
                }
                entries.push((name, node));
            }
            Value::Object(entries)
        }
    };
    Ok(Node { place, value })
}

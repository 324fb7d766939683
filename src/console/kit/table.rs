//! Lists and single records from the admin API's answers. Columns are named as in `name, freeBytes, arn:ARN`.

use askama::Template;
use serde_json::Value;

use super::values::headed;
use super::{Html, block, value};

#[derive(Template)]
#[template(path = "table.html")]
pub struct Table<'t> {
    rows: &'t [Value],
    columns: Vec<Column>,
    /// Shown in its place if it has no rows.
    empty: String,
}

struct Column {
    heading: String,
    class: &'static str,
    cells: Vec<Html>,
}

impl<'t> Table<'t> {
    pub fn of(rows: &'t [Value], empty: &str) -> Self {
        Self { rows, columns: Vec::new(), empty: empty.into() }
    }

    fn push(mut self, heading: &str, class: &'static str, cell: impl Fn(&Value) -> Html) -> Self {
        self.columns.push(Column { heading: heading.into(), class, cells: self.rows.iter().map(cell).collect() });
        self
    }

    pub fn column(self, heading: &str, cell: impl Fn(&Value) -> Html) -> Self {
        self.push(heading, "", cell)
    }

    pub fn columns(self, names: &str) -> Self {
        names.split(", ").map(headed).fold(self, |table, (name, heading)| {
            let is_numeric = name != "status" && table.rows.iter().any(|row| row[name].is_number());
            table.push(&heading, if is_numeric { "numeric" } else { "" }, |row| value(name, &row[name]))
        })
    }

    pub fn choices(self, cell: impl Fn(&Value) -> Html) -> Self {
        self.push("Select", "choice", cell)
    }

    pub fn actions(self, cell: impl Fn(&Value) -> Vec<Html>) -> Self {
        self.push("Actions", "actions", |row| block("buttons", cell(row)))
    }
}

/// A field that is `null` is left out.
#[derive(Default, Template)]
#[template(
    ext = "html",
    source = r#"<dl>{% for (name, it) in rows %}<div><dt>{{ name }}</dt><dd>{{ it }}</dd></div>{% endfor %}</dl>"#
)]
pub struct Facts {
    rows: Vec<(String, Html)>,
}

impl Facts {
    pub fn of(record: &Value, names: &str) -> Self {
        let given = names.split(", ").map(headed).filter(|(name, _)| !record[name].is_null());
        Self { rows: given.map(|(name, heading)| (heading, value(name, &record[name]))).collect() }
    }

    pub fn and(mut self, heading: &str, content: Html) -> Self {
        self.rows.push((heading.into(), content));
        self
    }
}

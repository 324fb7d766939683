//! Forms and their fields. What a form is about goes in its action's query, where no browser alters line ends.

use askama::Template;

use super::{Html, Link, text, visible};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Style {
    /// Its fields are on the page.
    #[default]
    Inline,
    /// A button opens it.
    Dialog,
    /// One button that acts at once.
    Button,
    /// It leads to a page, with its fields as the query.
    Search,
}

#[derive(Template)]
#[template(path = "form.html")]
pub struct Form {
    style: Style,
    label: String,
    /// Tells its button from those of the other rows.
    subject: String,
    action: Link,
    explanation: String,
    fields: Vec<Field>,
    class: &'static str,
    submit: Option<&'static str>,
    done: &'static str,
    then: Option<Link>,
    /// What the script adds: `chosen` sends it once for each chosen row, and `draft` adds the editor's document.
    adds: &'static str,
}

impl Form {
    fn new(style: Style, label: &str, action: Link) -> Self {
        let (subject, explanation, fields, class, submit, then, adds) = Default::default();
        Self {
            style,
            label: label.into(),
            subject,
            action,
            explanation,
            fields,
            class,
            submit,
            done: "Done",
            then,
            adds,
        }
    }

    pub fn inline(label: &str, action: Link) -> Self {
        Self { done: "Saved", ..Self::new(Style::Inline, label, action) }
    }

    pub fn dialog(label: &str, action: Link) -> Self {
        Self::new(Style::Dialog, label, action)
    }

    pub fn button(label: &str, action: Link) -> Self {
        Self::new(Style::Button, label, action)
    }

    pub fn search(label: &str, page: Link) -> Self {
        Self::new(Style::Search, label, page)
    }

    /// Asks first, and says what will be lost.
    pub fn danger(label: &str, action: Link, consequence: &str) -> Self {
        Self { class: "danger", ..Self::dialog(label, action).saying(consequence) }
    }

    pub fn primary(self) -> Self {
        Self { class: "primary", ..self }
    }

    pub fn about(self, subject: &str) -> Self {
        Self { subject: subject.into(), ..self }
    }

    pub fn saying(self, explanation: &str) -> Self {
        Self { explanation: explanation.into(), ..self }
    }

    /// The label of the button that sends a dialog, and what is announced afterwards.
    pub fn words(self, submit: &'static str, done: &'static str) -> Self {
        Self { submit: Some(submit), done, ..self }
    }

    pub fn then(self, page: Link) -> Self {
        Self { then: Some(page), ..self }
    }

    pub fn adding(self, adds: &'static str) -> Self {
        Self { adds, ..self }
    }

    pub fn field(mut self, field: Field) -> Self {
        self.fields.push(field);
        self
    }

    fn name(&self) -> String {
        format!("{} {}", self.label, visible(&self.subject)).trim_end().into()
    }

    fn shown_subject(&self) -> Html {
        text(&self.subject)
    }

    /// A browser drops the query of a search's action.
    fn kept(&self) -> Vec<(String, String)> {
        form_urlencoded::parse(self.action.query().as_bytes()).into_owned().collect()
    }
}

#[derive(Default, Template)]
#[template(path = "field.html")]
pub struct Field {
    /// An input's type, `select` or `textarea`.
    kind: &'static str,
    name: &'static str,
    label: &'static str,
    value: String,
    hint: &'static str,
    example: &'static str,
    is_required: bool,
    /// Each has a value and a label.
    options: Vec<(String, String)>,
}

impl askama::filters::HtmlSafe for Field {}

impl Field {
    pub fn of(kind: &'static str, name: &'static str, label: &'static str) -> Self {
        Self { kind, name, label, ..Self::default() }
    }

    pub fn text(name: &'static str, label: &'static str) -> Self {
        Self::of("text", name, label)
    }

    pub fn number(name: &'static str, label: &'static str) -> Self {
        Self::of("number", name, label)
    }

    pub fn check(name: &'static str, label: &'static str, is_checked: bool) -> Self {
        Self::of("checkbox", name, label).value(if is_checked { "true" } else { "" })
    }

    pub fn select<'o>(
        name: &'static str,
        label: &'static str,
        options: impl IntoIterator<Item = (&'o str, &'o str)>,
    ) -> Self {
        let options = options.into_iter().map(|(value, label)| (value.into(), visible(label))).collect();
        Self { options, ..Self::of("select", name, label) }
    }

    pub fn value(self, value: &str) -> Self {
        Self { value: value.into(), ..self }
    }

    pub fn hint(self, hint: &'static str) -> Self {
        Self { hint, ..self }
    }

    pub fn example(self, example: &'static str) -> Self {
        Self { example, ..self }
    }

    pub fn required(self) -> Self {
        Self { is_required: true, ..self }
    }

    fn is_chosen(&self, option: &str) -> bool {
        self.value == option
    }
}

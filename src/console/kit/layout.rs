//! A page, its cards, and the document around it.

use askama::Template;

use super::{Html, Link, visible};

/// What every document's head needs.
pub struct Shell<'s> {
    pub nonce: &'s str,
    /// Of the assets.
    pub version: &'s str,
}

/// A document for someone who may not be logged in.
#[derive(Template)]
#[template(path = "lone.html")]
pub struct Lone<'l> {
    pub shell: Shell<'l>,
    pub title: &'l str,
    pub body: Html,
}

#[derive(Template)]
#[template(path = "document.html")]
pub struct Document<'d> {
    pub shell: Shell<'d>,
    pub token: &'d str,
    pub user: String,
    pub sections: Vec<Section>,
    pub page: Page,
}

/// An entry of the menu.
pub struct Section {
    pub to: Link,
    pub label: &'static str,
    pub icon: &'static str,
    pub is_current: bool,
}

#[derive(Default)]
pub struct Page {
    title: String,
    /// The pages above it.
    trail: Vec<(Link, String)>,
    tabs: Vec<(Link, &'static str, bool)>,
    actions: Vec<Html>,
    parts: Vec<Html>,
}

impl Page {
    pub fn new(title: &str) -> Self {
        Self { title: visible(title), ..Self::default() }
    }

    pub fn under(mut self, to: Link, label: &str) -> Self {
        self.trail.push((to, visible(label)));
        self
    }

    pub fn tab(mut self, to: Link, label: &'static str, is_current: bool) -> Self {
        self.tabs.push((to, label, is_current));
        self
    }

    pub fn action(mut self, action: impl Into<Html>) -> Self {
        self.actions.push(action.into());
        self
    }

    pub fn with(mut self, part: impl Into<Html>) -> Self {
        self.parts.push(part.into());
        self
    }
}

#[derive(Default, Template)]
#[template(path = "card.html")]
pub struct Card {
    pub title: &'static str,
    explanation: &'static str,
    actions: Vec<Html>,
    parts: Vec<Html>,
}

impl Card {
    pub fn new(title: &'static str) -> Self {
        Self { title, ..Self::default() }
    }

    pub fn saying(self, explanation: &'static str) -> Self {
        Self { explanation, ..self }
    }

    pub fn action(mut self, action: impl Into<Html>) -> Self {
        self.actions.push(action.into());
        self
    }

    pub fn with(mut self, part: impl Into<Html>) -> Self {
        self.parts.push(part.into());
        self
    }
}

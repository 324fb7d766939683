//! The smallest parts of a page.

use askama::Template;

use super::{Html, Link, all};
use crate::admin::deputy::Failure;

#[derive(Template)]
#[template(ext = "html")]
enum Piece<'p> {
    #[template(source = r#"<bdi class="{{ class }}">{{ text }}</bdi>"#)]
    Text { class: &'p str, text: String },
    #[template(source = r#"<a class="{{ class }}" href="{{ to }}">{{ content }}</a>"#)]
    Anchor { class: &'p str, to: &'p Link, content: Html },
    #[template(source = r##"<svg class="icon" aria-hidden="true"><use href="#i-{{ name }}"/></svg>"##)]
    Icon { name: &'p str },
    #[template(source = r#"<time datetime="{{ time }}">{{ time }}</time>"#)]
    Time { time: &'p str },
    #[template(source = r#"<div class="{{ class }}">{{ content }}</div>"#)]
    Block { class: &'p str, content: Html },
    #[template(source = r#"<div class="alert {{ tone }}" role="alert">{{ content }}</div>"#)]
    Alert { tone: &'p str, content: Html },
    #[template(source = "<pre tabindex=\"0\" role=\"region\" aria-label=\"{{ label }}\">\n{{ text }}</pre>")]
    Listing { label: &'p str, text: &'p str },
    #[template(
        source = r#"<meter aria-label="{{ label }}" value="{{ share }}" low="0.8" high="0.9" optimum="0"></meter>"#
    )]
    Meter { label: &'p str, share: f64 },
    #[template(path = "copyable.html")]
    Copyable { label: &'p str, text: &'p str },
    #[template(source = r#"<div data-live="{{ seconds }}" id="live">{{ content }}</div>"#)]
    Live { seconds: u32, content: Html },
}

/// Spells out what cannot be seen or would reorder its neighbours, so that no name can pass for another.
pub fn visible(text: &str) -> String {
    let is_hidden = |it: char| it.is_control() || matches!(it, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    text.chars().map(|it| if is_hidden(it) { format!("⟨U+{:04X}⟩", u32::from(it)) } else { it.into() }).collect()
}

pub fn styled(class: &str, text: &str) -> Html {
    Piece::Text { class, text: visible(text) }.into()
}

pub fn text(text: &str) -> Html {
    styled("", text)
}

pub fn code(text: &str) -> Html {
    styled("code", text)
}

/// The tone is `good`, `warn`, `bad` or `plain`.
pub fn badge(tone: &str, text: &str) -> Html {
    styled(&format!("badge {tone}"), text)
}

pub fn link(to: &Link, label: &str) -> Html {
    Piece::Anchor { class: "", to, content: text(label) }.into()
}

pub fn link_with_icon(to: &Link, name: &str, label: &str) -> Html {
    Piece::Anchor { class: "named", to, content: all([Piece::Icon { name }.into(), text(label)]) }.into()
}

pub fn button(to: &Link, label: &str) -> Html {
    Piece::Anchor { class: "button", to, content: text(label) }.into()
}

pub fn primary_button(to: &Link, label: &str) -> Html {
    Piece::Anchor { class: "button primary", to, content: text(label) }.into()
}

pub fn time(time: &str) -> Html {
    Piece::Time { time }.into()
}

pub fn block(class: &str, parts: impl IntoIterator<Item = Html>) -> Html {
    Piece::Block { class, content: all(parts) }.into()
}

pub fn note(words: &str) -> Html {
    block("note", [text(words)])
}

pub fn empty(words: &str) -> Html {
    block("empty", [text(words)])
}

pub fn alert(tone: &str, words: &str) -> Html {
    alert_of(tone, [text(words)])
}

pub fn alert_of(tone: &str, parts: impl IntoIterator<Item = Html>) -> Html {
    Piece::Alert { tone, content: all(parts) }.into()
}

pub fn listing(label: &str, text: &str) -> Html {
    Piece::Listing { label, text }.into()
}

pub fn meter(label: &str, used: u64, total: u64) -> Html {
    Piece::Meter { label, share: used as f64 / total.max(1) as f64 }.into()
}

pub fn copyable(label: &str, text: &str) -> Html {
    Piece::Copyable { label, text }.into()
}

/// The script fetches it anew at that interval. A page has at most one.
pub fn live(seconds: u32, parts: impl IntoIterator<Item = Html>) -> Html {
    Piece::Live { seconds, content: all(parts) }.into()
}

/// With the request's id, for the user or their administrator to have it explained.
pub fn failure(failure: &Failure, may_explain: bool) -> Html {
    let request = failure.request_id.iter().flat_map(|id| {
        let explain = may_explain.then(|| link(&Link::to("request").with("id", id), "Explain"));
        [text("Request"), styled("code request-id", id)].into_iter().chain(explain)
    });
    let details = block("details", [code(&failure.code)].into_iter().chain(request));
    alert_of("bad", [block("", failure.message.lines().map(note)), details])
}

//! IAM's paging. A marker is the place of the next item, so changes between pages neither skip nor repeat others.

use serde_json::{Value, json};

use crate::admin::call::Call;
use crate::iam::limits::{DEFAULT_PAGE_ITEMS, PAGE_ITEMS};
use crate::iam::{Error, Result};

pub struct Page<T> {
    pub items: Vec<T>,
    next: Option<String>,
}

impl<T> Page<T> {
    /// Orders the items by `place`, and takes those that the call asks for.
    pub fn of(call: &Call, items: impl IntoIterator<Item = T>, place: impl Fn(&T) -> String) -> Result<Self> {
        let size = call.params.parsed("MaxItems")?.unwrap_or(DEFAULT_PAGE_ITEMS);
        if !(1..=PAGE_ITEMS).contains(&size) {
            return Err(Error::invalid(format_args!("MaxItems must be from 1 to {PAGE_ITEMS}.")));
        }
        let marker = call.params.get("Marker").unwrap_or_default();
        let mut items: Vec<T> = items.into_iter().filter(|item| *place(item) >= *marker).collect();
        items.sort_by_cached_key(&place);
        let next = items.get(size).map(place);
        items.truncate(size);
        Ok(Self { items, next })
    }

    pub fn answer(&self, name: &str, render: impl Fn(&T) -> Value) -> Value {
        let items: Vec<Value> = self.items.iter().map(render).collect();
        json!({name: items, "IsTruncated": self.next.is_some(), "Marker": self.next})
    }
}

pub fn is_under_prefix(call: &Call, path: &str) -> bool {
    path.starts_with(call.params.get("PathPrefix").unwrap_or_default())
}

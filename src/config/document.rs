//! A JSON tree that upgrades can edit, in which every value remembers where the user wrote it.
//!
//! It may hold secrets, so it has no `Debug`.

use super::error::{Place, Problem};

#[derive(Clone, Default)]
pub struct Node {
    pub place: Place,
    pub value: Value,
}

#[derive(Clone, Default)]
pub enum Value {
    #[default]
    Null,
    Bool(bool),
    Number(serde_json::Number),
    String(String),
    List(Vec<Node>),
    Object(Vec<(String, Node)>),
}

impl Node {
    pub fn as_str(&self) -> Option<&str> {
        match &self.value {
            Value::String(text) => Some(text),
            _ => None,
        }
    }

    pub fn entries(&self) -> &[(String, Node)] {
        match &self.value {
            Value::Object(entries) => entries,
            _ => &[],
        }
    }

    /// The value of a key, in any case.
    pub fn get(&self, name: &str) -> Option<&Node> {
        self.entries().iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, node)| node)
    }

    /// Whether this holds only nulls, falses and empty strings, as the unused blocks of a generated file do.
    pub fn is_blank(&self) -> bool {
        match &self.value {
            Value::Null => true,
            Value::Bool(on) => !on,
            Value::Number(_) => false,
            Value::String(text) => text.is_empty(),
            Value::List(items) => items.iter().all(Node::is_blank),
            Value::Object(entries) => entries.iter().all(|(_, node)| node.is_blank()),
        }
    }

    /// Every value at a dotted path, in which `*` stands for any key.
    pub fn select(&mut self, path: &str) -> Vec<&mut Node> {
        if path.is_empty() {
            return vec![self];
        }
        let (first, rest) = path.split_once('.').unwrap_or((path, ""));
        let Value::Object(entries) = &mut self.value else { return Vec::new() };
        let matching = entries.iter_mut().filter(|(key, _)| first == "*" || key.eq_ignore_ascii_case(first));
        matching.flat_map(|(_, node)| node.select(rest)).collect()
    }

    /// Removes and returns every value at a dotted path.
    pub fn take_all(&mut self, path: &str) -> Vec<Node> {
        let (parent, name) = path.rsplit_once('.').unwrap_or(("", path));
        let mut taken = Vec::new();
        for parent in self.select(parent) {
            if let Value::Object(entries) = &mut parent.value {
                taken.extend(entries.extract_if(.., |(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, node)| node));
            }
        }
        taken
    }

    /// The same for a path that can have one value.
    pub fn take(&mut self, path: &str) -> Result<Option<Node>, Problem> {
        let mut taken = self.take_all(path);
        match taken.as_slice() {
            [first, second, ..] => Err(second.repeats(first)),
            _ => Ok(taken.pop()),
        }
    }

    /// Adds a value at a dotted path, making the objects on the way.
    pub fn put(&mut self, path: &str, node: Node) -> Result<(), Problem> {
        if let Value::Null = self.value {
            self.value = Value::Object(Vec::new());
        }
        let Value::Object(entries) = &mut self.value else { return Err(self.place.problem("expected an object")) };
        let (first, rest) = path.split_once('.').unwrap_or((path, ""));
        match entries.iter_mut().find(|(key, _)| key.eq_ignore_ascii_case(first)) {
            Some((_, existing)) if rest.is_empty() => return Err(node.repeats(existing)),
            Some((_, existing)) => existing.put(rest, node)?,
            None if rest.is_empty() => entries.push((first.to_owned(), node)),
            None => {
                let mut parent = Node { place: self.place.child(first, node.place.line), value: Value::Null };
                parent.put(rest, node)?;
                entries.push((first.to_owned(), parent));
            }
        }
        Ok(())
    }

    pub fn repeats(&self, first: &Node) -> Problem {
        let Place { key, line } = &first.place;
        self.place.problem(format!("duplicate key; {key} is already set on line {line}"))
    }

    pub fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Bool(on) => (*on).into(),
            Value::Number(number) => number.clone().into(),
            Value::String(text) => text.as_str().into(),
            Value::List(items) => items.iter().map(Node::to_json).collect(),
            Value::Object(entries) => entries.iter().map(|(key, node)| (key.as_str(), node.to_json())).collect(),
        }
    }
}

//! The answers of several nodes, some of which may be unreachable.

use std::fmt::Display;

use serde::Serialize;

use crate::report::{Status, folded, indented, progress, without_node_names};

/// Each node's name with its answer, or with why it gave none, in the order of the nodes.
pub struct PerNode<T>(pub Vec<(String, Result<T, String>)>);

/// One node in a JSON report.
#[derive(Serialize)]
pub struct Row<'a, T> {
    name: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<&'a str>,
    #[serde(flatten)]
    answer: T,
}

/// A JSON report that has nothing but its nodes.
#[derive(Serialize)]
pub struct NodesReport<T> {
    pub nodes: T,
}

/// What the text of a report says in the place of a node's answer.
pub fn unreachable(why: impl Display) -> String {
    format!("unreachable: {}", indented(&why.to_string(), 4))
}

impl<T> PerNode<T> {
    pub fn iter(&self) -> impl Iterator<Item = (&str, &Result<T, String>)> {
        self.0.iter().map(|(name, answer)| (name.as_str(), answer))
    }

    /// The nodes that answered.
    pub fn reached(&self) -> impl Iterator<Item = (&str, &T)> {
        self.iter().filter_map(|(name, answer)| Some((name, answer.as_ref().ok()?)))
    }

    /// The nodes that did not, each with why.
    pub fn errors(&self) -> impl Iterator<Item = (&str, &String)> {
        self.iter().filter_map(|(name, answer)| Some((name, answer.as_ref().err()?)))
    }

    /// The nodes for a JSON report. `keys` gives what follows `name` and `error`, and gets `None`
    /// for a node that is unreachable.
    pub fn rows<'a, K>(&'a self, keys: impl Fn(Option<&'a T>) -> K) -> Vec<Row<'a, K>> {
        let row = |(name, answer): (_, &'a Result<T, String>)| Row {
            name,
            error: answer.as_ref().err().map(String::as_str),
            answer: keys(answer.as_ref().ok()),
        };
        self.iter().map(row).collect()
    }

    /// The text of each answer, without a final line break, beside the set of nodes that gave it.
    pub fn texts(&self, text: impl Fn(&T) -> String) -> Vec<(String, String)> {
        let answers = self.reached().map(|(name, answer)| (name, text(answer)));
        folded(answers.chain(self.unreachable_texts()))
    }

    /// What the text of a report says of each node that did not answer.
    pub fn unreachable_texts(&self) -> Vec<(&str, String)> {
        without_node_names(self.errors().map(|(name, why)| (name, unreachable(why))))
    }

    /// The same as lines that start with the set of nodes.
    pub fn lines(&self, text: impl Fn(&T) -> String) -> String {
        self.texts(text).into_iter().map(|(nodes, text)| format!("{nodes}: {text}\n")).collect()
    }

    /// Names the unreachable nodes on standard error, for a command whose text is about other things.
    pub fn warn_of_unreachable(&self) {
        for (nodes, text) in folded(self.unreachable_texts()) {
            progress(&format!("{nodes}: {text}"));
        }
    }

    /// The worst status of any node. One that is unreachable makes it unsure.
    pub fn status(&self, of_answer: impl Fn(&T) -> Status) -> Status {
        self.iter().map(|(_, answer)| answer.as_ref().map_or(Status::Unsure, &of_answer)).collect()
    }
}

impl<Name: Display, T, Error: Display> FromIterator<(Name, Result<T, Error>)> for PerNode<T> {
    fn from_iter<I: IntoIterator<Item = (Name, Result<T, Error>)>>(answers: I) -> Self {
        let owned = |(name, answer): (Name, Result<T, Error>)| {
            (name.to_string(), answer.map_err(|error| error.to_string()))
        };
        Self(answers.into_iter().map(owned).collect())
    }
}

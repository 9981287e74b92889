//! GRUB's script language, parsed into statements.

use std::{collections::BTreeMap, iter::Peekable, str::Chars};

const MAX_NESTING: usize = 32;

pub(super) type Variables = BTreeMap<String, String>;

#[derive(Debug, Clone, Default)]
pub(super) struct Word(Vec<Part>);

#[derive(Debug, Clone)]
enum Part {
    Bare(String),
    Quoted(String),
    Variable { name: String, quoted: bool },
}

#[derive(Debug)]
pub(super) enum Statement {
    Command(Vec<Word>),
    /// Conditions with their bodies; `else` has an empty condition.
    If(Vec<(Vec<Statement>, Vec<Statement>)>),
    /// `menuentry`, `submenu` or `function`, with its body.
    Block(Vec<Word>, Vec<Statement>),
}

enum Token {
    Word(Word),
    End,
}

impl Word {
    fn keyword(&self) -> Option<&str> {
        match self.0.as_slice() {
            [Part::Bare(text)] => Some(text),
            _ => None,
        }
    }

    /// The word as GRUB source with the same meaning.
    pub(super) fn source(&self) -> String {
        self.0
            .iter()
            .map(|part| match part {
                Part::Bare(text) => text.clone(),
                Part::Quoted(text) => quote(text),
                Part::Variable { name, quoted: true } => format!("\"${{{name}}}\""),
                Part::Variable { name, quoted: false } => format!("${{{name}}}"),
            })
            .collect()
    }
}

pub(super) fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Substitutes variables; an unquoted one splits at blanks and vanishes when empty.
pub(super) fn expand(words: &[Word], variables: &Variables) -> Vec<String> {
    let mut expanded = Vec::new();
    for word in words {
        let mut current: Option<String> = None;
        for part in &word.0 {
            match part {
                Part::Bare(text) | Part::Quoted(text) => {
                    current.get_or_insert_default().push_str(text)
                }
                Part::Variable { name, quoted } => {
                    for c in variables.get(name).map_or("", String::as_str).chars() {
                        if c.is_whitespace() && !quoted {
                            expanded.extend(current.take());
                        } else {
                            current.get_or_insert_default().push(c);
                        }
                    }
                }
            }
        }
        expanded.extend(current);
    }
    expanded
}

pub(super) fn words(text: &str) -> Vec<Word> {
    tokenize(text)
        .into_iter()
        .filter_map(|token| match token {
            Token::Word(word) => Some(word),
            Token::End => None,
        })
        .collect()
}

pub(super) fn parse(text: &str) -> Vec<Statement> {
    statements(&mut tokenize(text).into_iter().peekable(), &[], 0).0
}

type Tokens = Peekable<std::vec::IntoIter<Token>>;

/// Reads up to one of `closers`, and says which it was.
fn statements(
    tokens: &mut Tokens,
    closers: &[&'static str],
    depth: usize,
) -> (Vec<Statement>, &'static str) {
    let mut found = Vec::new();
    while let Some(token) = tokens.next() {
        let Token::Word(first) = token else { continue };
        if let Some(closer) = closers.iter().find(|closer| first.keyword() == Some(closer)) {
            return (found, closer);
        }
        match first.keyword() {
            _ if depth > MAX_NESTING => {}
            Some("if") => found.push(conditional(tokens, depth + 1)),
            // Loops only search for devices, which files cannot answer.
            Some("for" | "while" | "until") => drop(statements(tokens, &["done"], depth + 1)),
            Some("do") => {}
            Some("menuentry" | "submenu" | "function") => {
                let mut head = vec![first];
                for token in tokens.by_ref() {
                    match token {
                        Token::Word(word) if word.keyword() == Some("{") => break,
                        Token::Word(word) => head.push(word),
                        Token::End => {}
                    }
                }
                found.push(Statement::Block(head, statements(tokens, &["}"], depth + 1).0));
            }
            _ => {
                let mut command = vec![first];
                let continues = |token: &Token| match token {
                    Token::Word(word) => word.keyword() != Some("}"),
                    Token::End => false,
                };
                while let Some(Token::Word(word)) = tokens.next_if(continues) {
                    command.push(word);
                }
                found.push(Statement::Command(command));
            }
        }
    }
    (found, "")
}

fn conditional(tokens: &mut Tokens, depth: usize) -> Statement {
    let mut branches = Vec::new();
    let mut opener = "if";
    while matches!(opener, "if" | "elif" | "else") {
        let condition =
            if opener == "else" { Vec::new() } else { statements(tokens, &["then"], depth).0 };
        let (body, closer) = statements(tokens, &["elif", "else", "fi"], depth);
        branches.push((condition, body));
        opener = closer;
    }
    Statement::If(branches)
}

fn tokenize(text: &str) -> Vec<Token> {
    let mut tokens = Vec::new();
    let mut parts: Vec<Part> = Vec::new();
    let mut chars = text.chars().peekable();
    while let Some(c) = chars.next() {
        match c {
            '#' if parts.is_empty() => while chars.next_if(|&c| c != '\n').is_some() {},
            ' ' | '\t' | '\r' | '\n' | ';' | '{' | '}' => {
                if !parts.is_empty() {
                    tokens.push(Token::Word(Word(std::mem::take(&mut parts))));
                }
                match c {
                    '\n' | ';' => tokens.push(Token::End),
                    '{' | '}' => tokens.push(Token::Word(Word(vec![Part::Bare(c.into())]))),
                    _ => {}
                }
            }
            '\\' => {
                parts.extend(chars.next().filter(|&c| c != '\n').map(|c| Part::Quoted(c.into())))
            }
            '\'' => parts.push(Part::Quoted(chars.by_ref().take_while(|&c| c != '\'').collect())),
            '"' => double_quoted(&mut chars, &mut parts),
            '$' => parts.push(Part::Variable { name: variable_name(&mut chars), quoted: false }),
            _ => match parts.last_mut() {
                Some(Part::Bare(text)) => text.push(c),
                _ => parts.push(Part::Bare(c.into())),
            },
        }
    }
    if !parts.is_empty() {
        tokens.push(Token::Word(Word(parts)));
    }
    tokens
}

fn double_quoted(chars: &mut Peekable<Chars<'_>>, parts: &mut Vec<Part>) {
    let mut text = String::new();
    while let Some(c) = chars.next().filter(|&c| c != '"') {
        match c {
            '\\' => text.push(chars.next_if(|c| "\"$\\".contains(*c)).unwrap_or('\\')),
            '$' => {
                parts.push(Part::Quoted(std::mem::take(&mut text)));
                parts.push(Part::Variable { name: variable_name(chars), quoted: true });
            }
            _ => text.push(c),
        }
    }
    parts.push(Part::Quoted(text));
}

fn variable_name(chars: &mut Peekable<Chars<'_>>) -> String {
    if chars.next_if_eq(&'{').is_some() {
        return chars.take_while(|&c| c != '}').collect();
    }
    std::iter::from_fn(|| chars.next_if(|&c| c.is_ascii_alphanumeric() || c == '_')).collect()
}

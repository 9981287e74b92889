//! Entries of the Boot Loader Specification.

use crate::tables::significant_lines;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Entry {
    /// The file's name without `.conf`, which is what `saved_entry` holds.
    pub id: String,
    pub title: String,
    pub linux: String,
    pub initrd: String,
    pub options: String,
}

pub fn parse(file_name: &str, text: &str) -> Entry {
    let mut entry =
        Entry { id: file_name.trim_end_matches(".conf").to_owned(), ..Entry::default() };
    for (_, line) in significant_lines(text) {
        let (key, value) = line.split_once([' ', '\t']).unwrap_or((line, ""));
        let field = match key {
            "title" => &mut entry.title,
            "linux" => &mut entry.linux,
            "initrd" => &mut entry.initrd,
            "options" => &mut entry.options,
            _ => continue,
        };
        if !field.is_empty() {
            field.push(' ');
        }
        field.push_str(value.trim());
    }
    entry
}

/// Newest first, as GRUB lists them: numbers compare as numbers and outrank letters.
pub fn sort(entries: &mut [Entry]) {
    entries.sort_by_cached_key(|entry| {
        let runs = entry.id.as_bytes().chunk_by(|a, b| {
            (a.is_ascii_digit() && b.is_ascii_digit())
                || (a.is_ascii_alphabetic() && b.is_ascii_alphabetic())
        });
        let key: Vec<_> = runs
            .filter(|run| run[0].is_ascii_alphanumeric())
            .map(|run| (if run[0].is_ascii_digit() { run.len() } else { 0 }, run.to_vec()))
            .collect();
        std::cmp::Reverse(key)
    });
}

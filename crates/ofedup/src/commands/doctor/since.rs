//! The earlier look that `--since` gives each node.

use std::path::Path;

use ofedup_model::{BadInput, examination::EarlierLook, snapshot::LinkHistory};

use crate::{saved_file::read_saved, targets::Target};

/// `path` is one node's snapshot, or a folder that has each node's as `inspect --save` names it.
pub(super) fn earlier_look(
    path: &Path,
    target: &Target,
    is_alone: bool,
) -> Result<EarlierLook, BadInput> {
    let file = if path.is_dir() { path.join(target.file_name()) } else { path.to_owned() };
    if !is_alone && !path.is_dir() {
        let why = format!(
            "{} holds one node; give --since the folder that `inspect --save` wrote",
            path.display()
        );
        return Err(BadInput(why));
    }
    let saved = read_saved(&file)?;
    let short = |name: &str| name.split('.').next().unwrap_or_default().to_owned();
    // A root has no name but its folder's, and a later capture is in another folder.
    if matches!(target, Target::Remote(_)) && short(&saved.node) != short(target.name()) {
        let why = format!(
            "{} is a snapshot of {}, and not of {}",
            file.display(),
            saved.node,
            target.name()
        );
        return Err(BadInput(why));
    }
    let now = match target {
        Target::Saved(later) => later.taken,
        _ => jiff::Timestamp::now(),
    };
    let seconds_ago = u64::try_from(now.duration_since(saved.taken).as_secs()).map_err(|_| {
        BadInput(format!(
            "{} was saved later than the look that it is to be compared with",
            file.display()
        ))
    })?;
    Ok(EarlierLook { history: LinkHistory::starting_at(&saved.snapshot), seconds_ago })
}

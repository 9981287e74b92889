use serde::{Deserialize, Serialize};

/// The `schema` field of a stored format. Reading any other number fails with advice.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "u32", into = "u32")]
pub struct Schema<const VERSION: u32>;

impl<const VERSION: u32> TryFrom<u32> for Schema<VERSION> {
    type Error = String;

    fn try_from(found: u32) -> Result<Self, String> {
        if found == VERSION {
            return Ok(Self);
        }
        Err(format!("this is schema {found}, and this release of ofedup reads schema {VERSION}"))
    }
}

impl<const VERSION: u32> From<Schema<VERSION>> for u32 {
    fn from(_: Schema<VERSION>) -> Self {
        VERSION
    }
}

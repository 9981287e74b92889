//! The modules that a boot loads, and the kernel's arguments.

use ofedup_formats::modprobe::normalize;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::SimpleArea;
use crate::{names::is_plain, snapshot::Settings};

pub const MODULES_FILE: &str = "/etc/modules-load.d/zz-ofedup.conf";

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Boot {
    pub modules: Vec<ModuleName>,
    pub arguments: Vec<KernelArgument>,
}

/// A module's name, with underscores as the kernel shows it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct ModuleName(pub String);

/// One word of the kernel's command line, which GRUB and a shell both take as it is.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "String")]
pub struct KernelArgument(pub String);

impl TryFrom<String> for ModuleName {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_name = is_plain(&name) && !name.contains('.');
        is_name.then(|| Self(normalize(&name))).ok_or("expected a module's name, without `.ko`")
    }
}

impl TryFrom<String> for KernelArgument {
    type Error = &'static str;

    fn try_from(word: String) -> Result<Self, Self::Error> {
        let message =
            "expected one argument such as \"iommu=pt\", of letters, digits and . _ + - , : =";
        word.split(['=', ',', ':']).all(is_plain).then_some(Self(word)).ok_or(message)
    }
}

impl KernelArgument {
    /// Its name and its value, which is empty for a bare word.
    pub fn parts(&self) -> (&str, &str) {
        self.0.split_once('=').unwrap_or((&self.0, ""))
    }
}

impl SimpleArea for Boot {
    type Table = Self;

    fn of(table: &Self, _: &str) -> Self {
        table.clone()
    }

    fn files(_: &Settings) -> Vec<String> {
        vec![MODULES_FILE.to_owned()]
    }
}

//! Finding nodes in a site's lists, and reaching them through a real sshd.

mod debug_log;
mod files;
mod fleet;
mod groups;
mod sshd;
mod tools;

/// The path of a sample list of nodes.
fn sample(name: &str) -> Option<String> {
    Some(ofedup_testing::samples(&format!("inventory/{name}"))?.display().to_string())
}

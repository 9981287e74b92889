//! Arguments in, reports out.

mod changes;
mod commands;
mod debug_log;
mod fail_on;
mod global;
mod per_node;
mod report;
mod saved_file;
mod targets;
mod unverified;
mod watch;

use std::{io::Write, process::ExitCode};

use commands::Arguments;
use report::{ErrorReport, Output, Status, stdout};

fn main() -> ExitCode {
    let status = match Arguments::read() {
        Ok(arguments) => {
            debug_log::start(arguments.global.debug, arguments.answers_controller());
            let output = Output::new(arguments.global.json);
            commands::run(&arguments, output).unwrap_or_else(|error| output.fail(&error))
        }
        Err(usage) => {
            let printed = usage.print().and_then(|()| std::io::stdout().flush());
            if !usage.use_stderr() {
                stdout::check(printed);
            }
            let output =
                Output::new(usage.use_stderr() && std::env::args_os().any(|word| word == "--json"));
            output.print(ErrorReport { error: usage.to_string().trim_end() }, String::new);
            if usage.use_stderr() { Status::BadInput } else { Status::Fine }
        }
    };
    status.max(stdout::status()).into()
}

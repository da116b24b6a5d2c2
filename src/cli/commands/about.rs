//! The commands that print one piece of text: label, deploy-config, version and man.

use std::io;

use clap_mangen::Man;
use serde_json::json;

use crate::cli::exit::{Exit, Outcome};
use crate::cli::flags::AppFlags;
use crate::cli::session::Session;
use crate::diff::to_yaml;
use crate::rules::{KAPP_VERSION, default_config};

const VERSION: &str = env!("CARGO_PKG_VERSION");

pub fn print(session: &Session, text: &str) -> Outcome {
    session.ui.block(text);
    session.ui.document("Result", || json!({"text": text}));
    Ok(())
}

pub async fn label(session: &Session, flags: &AppFlags) -> Outcome {
    let app = session.app(flags).await?;
    print(session, &session.interruptible(app.selector()).await?.to_string())
}

pub fn deploy_config(session: &Session) -> Outcome {
    print(session, &format!("---\n{}", to_yaml(&default_config())))
}

pub fn version(session: &Session) -> Outcome {
    // A script that checks kapp's version reads the third word of the first line.
    match session.program.as_str() {
        "kapp" => print(session, &format!("kapp version {KAPP_VERSION}\nappctl version {VERSION}\n")),
        _ => print(session, &format!("appctl version {VERSION}\nstands in for kapp {KAPP_VERSION}\n")),
    }
}

pub fn man(session: &Session) -> Outcome {
    let mut page = Vec::new();
    write_man_page(&mut page).map_err(|error| Exit::usage(error.to_string()))?;
    print(session, &String::from_utf8_lossy(&page))
}

/// One page, with a section for each command in place of references to pages of their own.
fn write_man_page(page: &mut Vec<u8>) -> io::Result<()> {
    let command = crate::cli::arguments::plain_command("appctl").version(VERSION);
    let man = Man::new(command.clone());
    for section in
        [Man::render_title, Man::render_name_section, Man::render_synopsis_section, Man::render_options_section]
    {
        section(&man, page)?;
    }
    describe_commands(&command, "APPCTL", page)
}

fn describe_commands(parent: &clap::Command, path: &str, page: &mut Vec<u8>) -> io::Result<()> {
    for command in parent.get_subcommands().filter(|command| !command.is_hide_set()) {
        let (path, man, mut text) =
            (format!("{path} {}", command.get_name().to_uppercase()), Man::new(command.clone()), Vec::new());
        man.render_description_section(&mut text).and_then(|()| man.render_options_section(&mut text))?;
        let text = String::from_utf8_lossy(&text).replace(".SH", ".SS");
        page.extend(text.replacen(".SS DESCRIPTION", &format!(".SH \"{path}\""), 1).bytes());
        describe_commands(command, &path, page)?;
    }
    Ok(())
}

//! Completion. The script knows the commands and flags, and asks appctl for apps, namespaces and contexts.

use std::time::Duration;

use clap::{Args, FromArgMatches};
use clap_complete::Shell;
use itertools::Itertools;

use crate::App;
use crate::cli::exit::{Exit, Outcome};
use crate::cli::flags::{Global, NamespaceFlags};
use crate::cli::output::one_line;
use crate::cli::session::Session;
use crate::cluster::{Detail, Query};
use crate::object::{Resource, kinds};

/// Nobody waits longer for a tab.
const PATIENCE: Duration = Duration::from_secs(3);
const APPS: &[&str] = &["-a", "--app", "--prev-app"];
const NAMESPACES: &[&str] = &["-n", "--namespace", "--app-namespace", "--into-ns", "--new-namespace"];
const CONTEXTS: &[&str] = &["--context", "--kubeconfig-context"];

/// Bash ends a word at `:` and `=`, and puts what it is offered on the line as it is.
const BASH: &str = r#"FUNCTION() {
    local line=${COMP_LINE:0:COMP_POINT} values value
    if ! values=$(PROGRAM completion bash --line="$line" 2>/dev/null </dev/null); then
        FUNCTION_flags "$@"
        return
    fi
    local word=${line##*[ =]}
    local before=${word%"${word##*:}"}
    [[ $COMP_WORDBREAKS == *:* ]] || before=
    COMPREPLY=()
    compopt +o default +o bashdefault 2>/dev/null
    while IFS= read -r value; do
        [[ -z $value ]] || COMPREPLY+=("$(printf %q "${value#"$before"}")")
    done <<<"$values"
}

FUNCTION_flags() {"#;

const ZSH: &str = r#"FUNCTION() {
    local values
    if values=$(PROGRAM completion zsh --line="${words[1,CURRENT-1]} $PREFIX" 2>/dev/null </dev/null); then
        compset -P '-*='
        compadd -- ${(f)values}
    else
        FUNCTION_flags "$@"
    fi
}

FUNCTION_flags() {"#;

const FISH: &str = "complete -c PROGRAM -a '(PROGRAM completion fish --line=(commandline -cp) 2>/dev/null)' -x";

pub fn script(shell: Shell, program: &str) -> String {
    let mut bytes = Vec::new();
    clap_complete::generate(shell, &mut crate::cli::command(program), program, &mut bytes);
    let script = String::from_utf8_lossy(&bytes);
    let function = script.lines().find_map(|line| line.strip_suffix("() {")).unwrap_or_default();
    let fill = |template: &str| template.replace("FUNCTION", function).replace("PROGRAM", program);
    let for_fish = |flag: &&str| {
        format!(
            "{} {}\n",
            fill(FISH),
            flag.strip_prefix("--").map_or(format!("-s {}", &flag[1..]), |long| format!("-l {long}"))
        )
    };
    match shell {
        Shell::Bash => script.replacen(&format!("{function}() {{"), &fill(BASH), 1),
        Shell::Zsh => script.replacen(&format!("{function}() {{"), &fill(ZSH), 1),
        Shell::Fish => format!("{script}{}", [APPS, NAMESPACES, CONTEXTS].concat().iter().map(for_fish).join("")),
        _ => script.into_owned(),
    }
}

/// Prints the values that can end `line`. Fails if it does not end in the value of one of these flags.
pub async fn offer(session: &Session, line: &str) -> Outcome {
    let elsewhere = || Exit::usage("The line does not end in an app, a namespace or a context");
    // The mark keeps an empty last word.
    let words = shlex::split(&format!("{line}^")).ok_or_else(elsewhere)?;
    let parts = words.iter().flat_map(|word| flag_and_value(word)).collect_vec();
    let [earlier @ .., flag, start] = &parts[..] else { return Err(elsewhere()) };
    if ![APPS, NAMESPACES, CONTEXTS].iter().any(|flags| flags.contains(flag)) {
        return Err(elsewhere());
    }
    let given = |flags: &[&str]| {
        earlier.iter().tuple_windows().filter(|(flag, _)| flags.contains(flag)).last().and_then(|(_, value)| {
            value.strip_prefix('$').map_or(Some((*value).to_owned()), |name| std::env::var(name).ok())
        })
    };
    let mut global = Global::augment_args(clap::Command::new(""))
        .try_get_matches_from([""])
        .and_then(|none| Global::from_arg_matches(&none))
        .map_err(|_| elsewhere())?;
    let in_home = |file: String| {
        file.strip_prefix("~/")
            .zip(std::env::home_dir())
            .map_or(file.clone(), |(rest, home)| home.join(rest).display().to_string())
    };
    (global.kubeconfig, global.kubeconfig_context, global.impersonate) =
        (given(&["--kubeconfig"]).map(in_home), given(CONTEXTS), given(&["--as"]));
    let place = NamespaceFlags { namespace: given(&NAMESPACES[..2]), app_namespace: given(&["--app-namespace"]) };
    let (session, start) = (session.with_global(global), start.strip_suffix('^').unwrap_or(start));

    let found = tokio::time::timeout(PATIENCE, values(&session, flag, start, &place)).await.ok().flatten();
    let fitting = found.iter().flatten().filter(|value| value.starts_with(start) && one_line(value) == **value);
    session.ui.block(&fitting.sorted().dedup().map(|value| format!("{value}\n")).join(""));
    Ok(())
}

/// `--app=x` and `-nx` are two words, but the last word is left whole for the shell to replace.
fn flag_and_value(word: &str) -> Vec<&str> {
    match word.split_once('=') {
        Some((flag, value)) if word.starts_with('-') => vec![flag, value],
        _ if word.len() > 2 && word.starts_with("-n") && !word.ends_with('^') => vec![&word[..2], &word[2..]],
        _ => vec![word],
    }
}

async fn values(session: &Session, flag: &str, start: &str, place: &NamespaceFlags) -> Option<Vec<String>> {
    if CONTEXTS.contains(&flag) {
        return session.kubeconfig().0.contexts().ok();
    }
    let cluster = session.connect().await.ok()?;
    let namespace = session.record_namespace(&cluster, place);
    Some(if NAMESPACES.contains(&flag) {
        let all =
            cluster.list(&Query::new(&Resource::core(kinds::NAMESPACE, "namespaces"), "", Detail::Metadata)).await;
        all.map_or(vec![namespace], |all| all.objects.iter().map(|one| one.name().to_owned()).collect())
    } else if start.starts_with("helm:") {
        App::list_releases(&cluster, Some(&namespace))
            .await
            .ok()?
            .iter()
            .map(|release| format!("helm:{}", release.name))
            .collect()
    } else {
        App::list(&cluster, Some(&namespace)).await.ok()?.into_iter().map(|app| app.name).collect()
    })
}

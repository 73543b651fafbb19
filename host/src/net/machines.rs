//! The machine file: `--on lab.toml`.

use std::collections::HashSet;
use std::net::{IpAddr, SocketAddr};
use std::path::{Path, PathBuf};
use std::time::Duration;

use codelet_linker::document::Document;
use serde::Deserialize;
use toml::Spanned;

use super::DEFAULT_PORT;
use super::node::parse_request;
use crate::Error;

const MOST_NODES: usize = 256;
const LONGEST_NAME: usize = 63;

/// What a machine file says.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Machines {
    /// The key's file.
    pub key: PathBuf,
    /// The placement of this machine's own units, if it has any.
    pub on: Option<String>,
    /// There is at least one, and no two have the same name.
    pub nodes: Vec<NodeEntry>,
    /// How long to wait for a node at the start.
    pub start_timeout: Duration,
    /// How long a machine may be silent before it is taken for dead.
    pub silence_timeout: Duration,
}

/// One `[[node]]` of a machine file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeEntry {
    /// It has only ASCII letters, digits, `-`, `_` and `.`.
    pub name: String,
    /// `HOST:PORT`.
    pub address: String,
    /// The units to ask for, as `KIND:COUNT,…`, unless that is all that the node offers.
    pub on: Option<String>,
    /// What the node lists the program as, unless that is the name of its package.
    pub image: Option<String>,
}

type Text = Spanned<String>;

#[derive(Deserialize)]
#[serde(deny_unknown_fields, rename_all = "kebab-case")]
struct MachineFile {
    #[serde(rename = "format")]
    _format: u32,
    key: PathBuf,
    on: Option<Text>,
    start_timeout: Option<Text>,
    silence_timeout: Option<Text>,
    #[serde(default)]
    node: Vec<Spanned<NodeTable>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a `[[node]]` table")]
struct NodeTable {
    name: Text,
    address: Text,
    on: Option<Text>,
    image: Option<String>,
}

impl Machines {
    /// Reads a machine file, but not its key. `check` is shown this machine's placement, so that
    /// what it finds wrong can be given its line.
    pub fn read(
        path: &Path,
        check: impl FnOnce(&str) -> Result<(), String>,
    ) -> Result<Self, Error> {
        let document = Document::open(path);
        let directory = path.parent().unwrap_or(Path::new(""));
        let machines = document.and_then(|document| Self::parse(&document, directory, check));
        machines.map_err(|cause| Error::Placement(format!("{}: {cause}", path.display())))
    }

    fn parse(
        document: &Document,
        directory: &Path,
        check: impl FnOnce(&str) -> Result<(), String>,
    ) -> Result<Self, String> {
        document.check_format()?;
        let file: MachineFile = document.parse().map_err(|cause| {
            // The only list is of nodes, which `[node]` is easily written for.
            cause.replace("expected a sequence", "expected `[[node]]` tables")
        })?;
        if file.node.is_empty() {
            return Err("it has no `[[node]]`".into());
        }
        if let Some(extra) = file.node.get(MOST_NODES) {
            return Err(document.blame(extra.span(), format!("the most is {MOST_NODES} nodes")));
        }
        let on = file.on.map(|on| value(document, &on, |on| check(on).map(|()| on.into())));
        let time = |text: Option<Text>, seconds| match text {
            Some(text) => value(document, &text, parse_time),
            None => Ok(Duration::from_secs(seconds)),
        };
        let mut names = HashSet::new();
        let nodes = file.node.into_iter().map(|node| {
            let NodeTable { name, address, on, image } = node.into_inner();
            let on = on.map(|on| value(document, &on, |on| parse_request(on).map(|_| on.into())));
            Ok(NodeEntry {
                name: value(document, &name, |name| parse_name(name, &mut names))?,
                address: value(document, &address, parse_address)?,
                on: on.transpose()?,
                image,
            })
        });
        Ok(Self {
            key: directory.join(file.key),
            on: on.transpose()?,
            start_timeout: time(file.start_timeout, 30)?,
            silence_timeout: time(file.silence_timeout, 3)?,
            nodes: nodes.collect::<Result<_, String>>()?,
        })
    }
}

fn value<T>(
    document: &Document,
    text: &Text,
    parse: impl FnOnce(&str) -> Result<T, String>,
) -> Result<T, String> {
    parse(text.get_ref().trim()).map_err(|cause| document.blame(text.span(), cause))
}

fn parse_name(name: &str, taken: &mut HashSet<String>) -> Result<String, String> {
    if !is_word(name) || name.len() > LONGEST_NAME {
        return Err(format!(
            "a name is 1 to {LONGEST_NAME} ASCII letters, digits, `-`, `_` or `.`"
        ));
    }
    if ["host", "program"].contains(&name) {
        return Err(format!("{name:?} is what reports call the host"));
    }
    match taken.insert(name.into()) {
        true => Ok(name.into()),
        false => Err(format!("another node is named {name:?}")),
    }
}

fn is_word(text: &str) -> bool {
    !text.is_empty() && text.chars().all(|it| it.is_ascii_alphanumeric() || "-_.".contains(it))
}

/// Names are not looked up here, since their machines may not be up yet.
fn parse_address(text: &str) -> Result<String, String> {
    let bare = text.strip_prefix('[').and_then(|text| text.strip_suffix(']')).unwrap_or(text);
    if let Ok(host) = bare.parse::<IpAddr>() {
        return Ok(SocketAddr::new(host, DEFAULT_PORT).to_string());
    }
    let (host, port) = match text.rsplit_once(':') {
        Some((host, port)) => (host, port.parse().unwrap_or(0)),
        None => (text, DEFAULT_PORT),
    };
    let is_name = is_word(host) && !host.chars().all(|it| it.is_ascii_digit() || it == '.');
    let address = format!("{host}:{port}");
    match port != 0 && (is_name || address.parse::<SocketAddr>().is_ok()) {
        true => Ok(address),
        false => Err(format!("expected HOST or HOST:PORT, such as \"10.0.0.2:{DEFAULT_PORT}\"")),
    }
}

fn parse_time(text: &str) -> Result<Duration, String> {
    let range = Duration::from_millis(10)..=Duration::from_secs(24 * 60 * 60);
    let time = humantime::parse_duration(text).ok().filter(|time| range.contains(time));
    time.ok_or_else(|| "expected a time from \"10ms\" to \"24h\", with its unit".into())
}

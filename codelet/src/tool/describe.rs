//! `codelet describe`.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use codelet::cli::{self, Failure};
use serde::Serialize;

use super::image::{self, Function, Image};

pub const EXAMPLES: &str = "\
Examples:
  codelet describe                  the package in this directory
  codelet describe firmware.elf --json";

#[derive(clap::Args)]
pub struct Arguments {
    #[arg(default_value = ".", help = image::HELP)]
    image: PathBuf,

    /// Print one JSON object instead of a listing
    #[arg(long)]
    json: bool,
}

#[derive(Default, Serialize)]
struct Listing<'a> {
    kernels: Vec<Entry<'a>>,
    /// Each one's constructors and methods.
    objects: BTreeMap<&'a str, Vec<Entry<'a>>>,
    /// The declaration of each struct and enum that is passed by value.
    types: BTreeMap<&'a str, String>,
}

#[derive(Serialize)]
struct Entry<'a> {
    name: &'a str,
    signature: String,
    about: &'a str,
    /// Each one's name and type.
    parameters: Vec<(&'a str, String)>,
    result: String,
    fingerprint: String,
}

pub fn run(Arguments { image, json }: &Arguments) -> Result<(), Failure> {
    let (image, mut listing) = (Image::open(image)?, Listing::default());
    for function in &image.description.functions {
        let Function { about, parameters, result, fingerprint, .. } = function;
        let entry = Entry {
            name: function.own_name(),
            signature: function.to_string(),
            about,
            parameters: parameters.iter().map(|it| (&*it.name, it.form.to_string())).collect(),
            result: result.to_string(),
            fingerprint: format!("{fingerprint:016x}"),
        };
        match function.object() {
            Some(object) => listing.objects.entry(object).or_default().push(entry),
            None => listing.kernels.push(entry),
        }
        listing.types.extend(function.types());
    }
    cli::print(*json, &listing)
}

impl fmt::Display for Listing<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines = |entries: &[Entry<'_>]| {
            let line = |Entry { signature, about, .. }: &Entry<'_>| match about.is_empty() {
                true => format!("\n  {signature}"),
                false => format!("\n  {signature}\n      {}", about.replace(char::is_control, " ")),
            };
            String::from_iter(entries.iter().map(line))
        };
        let objects = self.objects.iter().map(|(name, it)| (format!("Object {name}"), lines(it)));
        let types = String::from_iter(self.types.values().map(|it| format!("\n  {it}")));
        let sections = [("Kernels".into(), lines(&self.kernels))].into_iter().chain(objects);
        let sections = sections.chain([("Types".into(), types)]).filter(|(_, it)| !it.is_empty());
        match Vec::from_iter(sections.map(|(title, lines)| format!("{title}:{lines}"))) {
            sections if sections.is_empty() => f.write_str("The image has no kernels or objects."),
            sections => f.write_str(&sections.join("\n\n")),
        }
    }
}

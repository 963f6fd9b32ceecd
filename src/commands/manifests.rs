//! Reads the objects that `-f` names: files, folders and standard input, with their `List`s unpacked.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use serde_json::Value;

use super::Gaps;
use super::yaml::{self, Lines, MAX_BYTES};

/// Where an object was read from.
#[derive(Clone)]
pub struct Place {
    pub file: Rc<str>,
    lines: Rc<Lines>,
    /// The object's path in its document.
    prefix: String,
}

impl Place {
    /// The line of the key at a path in the object, or else of the object.
    pub fn line(&self, path: &str) -> Option<u64> {
        [path, "/kind", "/metadata"].iter().find_map(|path| self.lines.get(&format!("{}{path}", self.prefix))).copied()
    }

    /// `file:line`
    pub fn label(&self, path: &str) -> String {
        label(&self.file, self.line(path))
    }
}

fn label(file: &str, line: Option<u64>) -> String {
    line.map_or_else(|| file.into(), |line| format!("{file}:{line}"))
}

/// Takes an object, or says why it cannot.
pub type Sink<'a> = &'a mut dyn FnMut(Value, Place) -> Result<(), String>;

/// Hands every object to `sink`. A file that cannot be read is an error, and stops no other.
pub fn read(paths: &[PathBuf], gaps: &mut Gaps, sink: Sink) {
    let (mut files, mut seen) = (Vec::new(), BTreeSet::new());
    for path in paths {
        if is_stdin(path) || !path.is_dir() {
            files.push(path.clone());
            continue;
        }
        let before = files.len();
        walk(path, &mut files, &mut BTreeSet::new(), gaps);
        if files.len() == before {
            gaps.errors.push(format!("{}: there is no .yaml, .yml or .json file in it", path.display()));
        }
    }
    for path in files.iter().filter(|path| seen.insert(fs::canonicalize(path).unwrap_or_else(|_| (*path).clone()))) {
        let file: Rc<str> = if is_stdin(path) { "<stdin>".into() } else { path.to_string_lossy().into() };
        match bytes(path).map(|bytes| yaml::parse(&bytes)) {
            Err(error) => gaps.errors.push(format!("{file}: {error}")),
            Ok(Err(broken)) => gaps.errors.push(match broken.at {
                Some((line, column)) => format!("{file}:{line}: {} (line {line}, column {column})", broken.cause),
                None => format!("{file}: {}", broken.cause),
            }),
            // Any prose is valid YAML, such as the error of the program that was to print the manifests.
            Ok(Ok(documents)) if paths.contains(path) && !documents.is_empty() && documents.iter().all(is_prose) => {
                gaps.errors.push(format!("{file}:1: expected Kubernetes objects, found plain text"));
            }
            Ok(Ok(documents)) => {
                for document in documents {
                    let place = Place { file: file.clone(), lines: document.lines.into(), prefix: String::new() };
                    unpack(document.value, place, gaps, sink);
                }
            }
        }
    }
}

fn is_stdin(path: &Path) -> bool {
    path.as_os_str() == "-"
}

fn is_prose(document: &yaml::Document) -> bool {
    !document.value.is_object() && !document.value.is_array()
}

/// Hidden entries are passed over: `.git`, `.github`, an editor's backups. `visited` ends loops of links.
fn walk(folder: &Path, files: &mut Vec<PathBuf>, visited: &mut BTreeSet<PathBuf>, gaps: &mut Gaps) {
    if !visited.insert(fs::canonicalize(folder).unwrap_or_else(|_| folder.into())) {
        return;
    }
    let entries = fs::read_dir(folder).and_then(|entries| entries.map(|entry| Ok(entry?.path())).collect());
    let entries: BTreeSet<PathBuf> = match entries {
        Ok(entries) => entries,
        Err(error) => return gaps.errors.push(format!("{}: {error}", folder.display())),
    };
    for path in entries {
        let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
        if name.starts_with('.') {
            continue;
        }
        if path.is_dir() {
            walk(&path, files, visited, gaps);
        } else if path.is_file() && [".yaml", ".yml", ".json"].iter().any(|ending| name.ends_with(ending)) {
            files.push(path);
        }
    }
}

fn bytes(path: &Path) -> io::Result<Vec<u8>> {
    let input: Box<dyn Read> = if is_stdin(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    if input.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes)? > MAX_BYTES {
        return Err(io::Error::other(format!("too large: a file's size is limited to {} MiB", MAX_BYTES >> 20)));
    }
    Ok(bytes)
}

/// What has no `kind`, such as a chart's values, is no object and is passed over.
fn unpack(mut value: Value, place: Place, gaps: &mut Gaps, sink: Sink) {
    let (kind, api_version) = (value["kind"].as_str().unwrap_or_default().to_owned(), value["apiVersion"].clone());
    let item_kind = kind.strip_suffix("List").filter(|_| value["items"].is_array());
    let (items, step) = if item_kind.is_some() { (value["items"].take(), "/items") } else { (value, "") };
    match items {
        Value::Array(items) => {
            for (index, mut item) in items.into_iter().enumerate() {
                // The API server leaves the type off the items of a DeploymentList.
                if let (Some(kind), Some(fields)) = (item_kind.filter(|kind| !kind.is_empty()), item.as_object_mut()) {
                    fields.entry("kind").or_insert_with(|| kind.into());
                    fields.entry("apiVersion").or_insert_with(|| api_version.clone());
                }
                unpack(item, Place { prefix: format!("{}{step}/{index}", place.prefix), ..place.clone() }, gaps, sink);
            }
        }
        _ if kind.is_empty() => {}
        object => {
            let at = place.label("");
            gaps.errors.extend(sink(object, place).err().map(|cause| format!("{at}: {kind}: {cause}")));
        }
    }
}

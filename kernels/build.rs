//! Lists the kernels and manifests for `src/lib.rs` to embed.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    let mut paths = Vec::new();
    for language in ["cuda", "glsl", "opencl", "wgsl"] {
        println!("cargo::rerun-if-changed={language}");
        collect(language, &mut paths)?;
    }
    paths.sort();
    let entries: String = paths
        .iter()
        .map(|path| {
            let file = format!("concat!(env!(\"CARGO_MANIFEST_DIR\"), \"/\", {path:?})");
            format!("({path:?}, include_str!({file})),\n")
        })
        .collect();
    let out = PathBuf::from(env::var_os("OUT_DIR").expect("cargo sets OUT_DIR"));
    fs::write(out.join("files.rs"), format!("&[\n{entries}]\n"))
}

fn collect(folder: &str, paths: &mut Vec<String>) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let path = format!("{folder}/{}", entry.file_name().display());
        let extension = Path::new(&path).extension().and_then(|extension| extension.to_str());
        if entry.file_type()?.is_dir() {
            collect(&path, paths)?;
        } else if matches!(extension, Some("cl" | "comp" | "cu" | "cuh" | "glsl" | "toml" | "wgsl"))
        {
            paths.push(path);
        }
    }
    Ok(())
}

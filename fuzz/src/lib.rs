//! The tool's readers of graph files, without the rest of the tool or the host.

extern crate self as codelet_host;

#[path = "../../host/src/description"]
mod description {
    mod excerpt;
    mod limited;

    pub use excerpt::*;
    pub use limited::*;
}
#[path = "../../codelet/src/tool/graph_file/mod.rs"]
mod graph_file;

/// Reads a file of this name, and checks that it gives a sorted graph or a message that is safe to print.
pub fn read_graph(name: &str, mut text: &[u8]) {
    match graph_file::read_from(name.as_ref(), &mut text) {
        Ok(graph) => {
            for task in 0..graph.len() {
                assert!(graph.predecessors.of(task).iter().all(|&before| (before as usize) < task));
                graph.names.get(task);
            }
            assert!(graph.critical_path() >= 0.0);
        }
        Err(error) => assert!(!error.to_string().contains(char::is_control), "{error:?}"),
    }
}

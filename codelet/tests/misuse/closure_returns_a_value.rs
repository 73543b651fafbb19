fn add(graph: &mut codelet::Graph<'_>, items: codelet::Buffer<u32>) {
    graph.add_with(items.read(), |items| items.len());
}

fn main() {}

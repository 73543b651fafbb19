fn add(graph: &mut codelet::Graph<'_>) {
    let count = graph.cell(std::cell::Cell::new(0_u8));
    graph.add_with(count.read(), |count| count.set(1));
}

fn main() {}

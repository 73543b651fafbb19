use codelet::{Buffer, Graph, Task, Tile};

#[codelet::kernel]
fn scale(_by: f32, _items: Tile<f32>) {}

fn a_value_of_another_type(graph: &mut Graph<'_>, items: Buffer<f32>) {
    graph.add(scale::task("two", items.into()));
}

fn a_result_of_another_type(graph: &mut Graph<'_>, count: Task<u64>, items: Buffer<f32>) {
    graph.add(scale::task(count, items.into()));
}

fn a_buffer_for_a_tile(graph: &mut Graph<'_>, items: Buffer<f32>) {
    graph.add(scale::task(2.0, items));
}

fn main() {}

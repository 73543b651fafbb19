#[codelet::kernel]
fn keeps_its_buffer(_items: &'static [u8]) {}

fn closure_keeps_its_buffer(graph: &mut codelet::Graph<'_>, buffer: codelet::Buffer<u8>) {
    let mut kept = Vec::new();
    graph.add_with(buffer.read(), move |items| kept.push(items));
}

#[codelet::kernel]
fn keeps_its_tile(_items: codelet::Tile<'static, u8>) {}

#[codelet::kernel]
fn hides_that_it_keeps_its_buffer<'a: 'static>(_items: &'a mut [u8]) {}

fn closure_keeps_its_tile(graph: &mut codelet::Graph<'_>, grid: codelet::Grid<u8>) {
    let mut kept = Vec::new();
    graph.add_with(grid.write(), move |tile| kept.push(tile));
}

fn subgraph_keeps_its_procedures_loan(graph: &mut codelet::Graph<'_>, cell: codelet::Cell<u8>) {
    graph.procedure_with(cell.read(), |inner, number| {
        inner.add(move || println!("{number}"));
    });
}

fn main() {}

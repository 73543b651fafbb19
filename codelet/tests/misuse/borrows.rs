use codelet::Universe;

fn closure_outlives_its_borrow(universe: &Universe) {
    let mut graph = universe.graph();
    let mut count = 0;
    graph.add(|| count += 1);
}

fn buffer_outlives_its_loan(universe: &Universe, items: Vec<u8>) {
    let mut graph = universe.graph();
    graph.lend(&items);
    drop(items);
}

fn two_tasks_change_one_variable(universe: &Universe, mut count: u8) {
    let mut graph = universe.graph();
    graph.add(|| count += 1);
    graph.add(|| count += 2);
}

fn inner_task_borrows_from_the_procedures_stack(universe: &Universe) {
    universe.graph().procedure(|inner| {
        let items = [0_u8];
        inner.lend(&items);
    });
}

fn inner_closure_borrows_from_the_procedures_stack(universe: &Universe) {
    universe.graph().procedure(|inner| {
        let count = 0;
        inner.add(|| println!("{count}"));
    });
}

fn frame_borrows_its_item(universe: &Universe) {
    universe.graph().stream(2, 0..9, (), |frame, item| {
        frame.add(|| println!("{item}"));
    });
}

fn composed_graph_outlives_its_borrow(universe: &Universe) {
    let mut graph = universe.graph();
    {
        let (count, mut body) = (0, universe.graph());
        body.add(|| println!("{count}"));
        graph.compose(body);
    }
    let _ = graph.run();
}

fn items_are_held_through_a_run(universe: &Universe) {
    let mut graph = universe.graph();
    let buffer = graph.buffer(vec![0_u8]);
    let items = graph.get(buffer);
    let _ = graph.run();
    let _ = items.len();
}

fn main() {}

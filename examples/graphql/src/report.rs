//! A table of medians.

use crate::workload::Cost;

pub fn print_heading(title: &str, ideal_queries: usize) {
    println!("\n{title} (ideal: {ideal_queries} queries)");
    println!(
        "            queries    most  one-key       ms   CPU ms  time/DataLoader  CPU/DataLoader"
    );
}

/// Each slice has one cost for each round. Ratios are taken within a round, so that their two sides
/// met the same noise.
pub fn print_row(name: &str, costs: &[Cost], dataloader: &[Cost]) {
    let queries = |cost: &Cost| cost.queries.all as f64;
    let one_key = |cost: &Cost| cost.queries.one_key as f64;
    let wall = |cost: &Cost| cost.wall.as_secs_f64() * 1e3;
    let cpu = |cost: &Cost| cost.cpu.as_secs_f64() * 1e3;

    let typical = |of: fn(&Cost) -> f64| median(costs.iter().map(of));
    let most = |of: fn(&Cost) -> f64| costs.iter().map(of).fold(0.0, f64::max);
    let ratio =
        |of: fn(&Cost) -> f64| median(costs.iter().zip(dataloader).map(|(a, b)| of(a) / of(b)));
    println!(
        "{name:<10} {:>8} {:>7} {:>8} {:>8.1} {:>8.1} {:>16.2} {:>15.2}",
        typical(queries),
        most(queries),
        most(one_key),
        typical(wall),
        typical(cpu),
        ratio(wall),
        ratio(cpu),
    );
}

fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<f64> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

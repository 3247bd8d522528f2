//! Runs the Rust examples in `docs/` as doctests.

#[cfg(doctest)]
#[doc = include_str!("../../docs/flusher.md")]
struct Flusher;

#[cfg(doctest)]
#[doc = include_str!("../../docs/operating.md")]
struct Operating;

#[cfg(doctest)]
#[doc = include_str!("../../docs/guarantees.md")]
struct Guarantees;

#[cfg(doctest)]
#[doc = include_str!("../../docs/recipes.md")]
struct Recipes;

#[cfg(doctest)]
#[doc = include_str!("../../docs/performance.md")]
struct Performance;

#[cfg(doctest)]
#[doc = include_str!("../../README.md")]
struct Readme;

#[test]
fn the_readme_shows_the_quickstart_example() {
    let quickstart = include_str!("../../examples/quickstart.rs");
    assert!(include_str!("../../README.md").contains(quickstart));
}

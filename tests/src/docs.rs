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
#[doc = include_str!("../../docs/write-recipes.md")]
struct WriteRecipes;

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

/// Their code needs PostgreSQL, so it is compiled and run in `databases/` and not here.
#[test]
fn the_write_recipes_show_the_code_that_is_tested() {
    let recipes = include_str!("../../docs/write-recipes.md");
    let blocks: Vec<_> = recipes.split("```").skip(1).step_by(2).collect();
    let files = [
        include_str!("../databases/tests/writes/insert.rs"),
        include_str!("../databases/tests/writes/upsert.rs"),
        include_str!("../databases/tests/writes/counter.rs"),
    ];

    assert_eq!(blocks.len(), files.len());
    for (block, file) in blocks.into_iter().zip(files) {
        let (_, code) = block.split_once('\n').unwrap();
        assert!(file.ends_with(code), "the tests have no:\n{code}");
    }
}

/// The recipe's code needs async-graphql, so it is compiled and run in the example and not here.
/// Each piece between its blank lines and `// ..` marks must stand there word for word.
#[test]
fn the_dataloader_recipe_shows_the_graphql_example() {
    let recipes = include_str!("../../docs/recipes.md");
    let (_, recipe) = recipes.split_once("## From async-graphql's").unwrap();
    let recipe = recipe.split("\n## ").next().unwrap();
    let blocks: Vec<_> = recipe.split("```").skip(1).step_by(2).collect();
    let files = [
        include_str!("../../examples/graphql/src/sources/dataloader.rs"),
        include_str!("../../examples/graphql/src/sources/attribute.rs"),
    ];

    assert_eq!(blocks.len(), files.len());
    for (block, file) in blocks.into_iter().zip(files) {
        let lines: Vec<_> = block.lines().skip(1).collect();
        for piece in lines.split(|line| line.is_empty() || line.trim() == "// ..") {
            let piece = piece.join("\n");
            assert!(file.contains(&piece), "the example has no:\n{piece}");
        }
    }
}
